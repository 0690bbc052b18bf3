//! Diagrams that were decoded from someone else's bytes.

use super::{Diagram, Leaf, Node};
use rustc_hash::FxHashSet;

impl Diagram {
    /// Decoding keeps no invariant, so nothing else may walk such a diagram first. None if it is malformed.
    pub fn rebuilt(&self) -> Option<Self> {
        let is_sound = |(at, node): (usize, &Node)| match node {
            Node::Leaf(_) => true,
            Node::Branch { digit, children } => {
                self.radices.get(*digit).is_some_and(|radix| *radix as usize == children.len())
                    && children.iter().all(|child| (child.0 as usize) < at && self.tested(*child) < Some(*digit))
            }
        };
        let has_root = (self.root.0 as usize) < self.nodes.len();
        (has_root && self.nodes.iter().enumerate().all(is_sound)).then(|| self.mapped(Leaf::clone))
    }

    /// Gives `pay` the radix of each branch that merging the two could make, since those can be the product of their sizes.
    pub fn price_merge<E>(&self, other: &Self, pay: impl Fn(u32) -> Result<(), E>) -> Result<(), E> {
        let mut waiting = vec![(self.root, other.root)];
        let mut seen = FxHashSet::default();
        while let Some((mine, theirs)) = waiting.pop() {
            let Some(digit) = self.tested(mine).max(other.tested(theirs)) else { continue };
            pay(self.radices[digit])?;
            let pair = |value| (self.child(mine, digit, value), other.child(theirs, digit, value));
            waiting.extend((0..self.radices[digit]).map(pair).filter(|pair| seen.insert(*pair)));
        }
        Ok(())
    }
}
