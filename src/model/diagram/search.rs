//! Finds masks in a diagram by their leaves.

use super::{Diagram, Leaf, Node, NodeId};
use crate::model::{Cube, Mask, MissingCounts};
use rustc_hash::FxHashMap;

impl Diagram {
    /// Of the masks in a cube whose leaf is wanted, one with the fewest operations missing.
    pub fn least_missing(&self, cube: &Cube, missing: &MissingCounts, wanted: impl Fn(&Leaf) -> bool) -> Option<Mask> {
        let allowed = |digit: usize| (0..self.radices[digit]).rev().filter(move |&value| cube.allows(digit, value));
        let least = |digit| allowed(digit).min_by_key(|value| missing.at(digit, *value));
        let mut mask = (0..self.radices.len()).map(least).collect::<Option<Mask>>()?;
        // For each node, what its best path misses beyond that mask, and the value that starts the path.
        let mut best = FxHashMap::<NodeId, Option<(u32, u32)>>::default();
        let mut stack = vec![self.root];
        while let Some(&node) = stack.last() {
            let found = match self.node(node) {
                Node::Leaf(leaf) => wanted(leaf).then_some((0, 0)),
                &Node::Branch { digit, ref children } => {
                    let child = |value: u32| children[value as usize];
                    if let Some(unseen) = allowed(digit).map(child).find(|child| !best.contains_key(child)) {
                        stack.push(unseen);
                        continue;
                    }
                    let beyond = |value| missing.at(digit, value) - missing.at(digit, mask[digit]);
                    let paths =
                        allowed(digit).filter_map(|value| Some((best[&child(value)]?.0 + beyond(value), value)));
                    paths.min_by_key(|(beyond, _)| *beyond)
                }
            };
            best.insert(node, found);
            stack.pop();
        }
        let mut node = self.root;
        while let (Some(digit), (_, value)) = (self.tested(node), best[&node]?) {
            mask[digit] = value;
            node = self.child(node, digit, value);
        }
        Some(mask)
    }

    /// The first mask at or after `from` whose leaf is wanted.
    pub fn next(&self, from: &[u32], wanted: impl Fn(&Leaf) -> bool) -> Option<Mask> {
        self.search(from, wanted, |rank, _| rank)
    }

    /// The last mask at or before `from` whose leaf is wanted.
    pub fn previous(&self, from: &[u32], wanted: impl Fn(&Leaf) -> bool) -> Option<Mask> {
        self.search(from, wanted, |rank, radix| radix - 1 - rank)
    }

    /// `order` maps a value to its rank in the direction of the search, and back.
    fn search(&self, from: &[u32], wanted: impl Fn(&Leaf) -> bool, order: fn(u32, u32) -> u32) -> Option<Mask> {
        let mut mask = from.to_vec();
        if wanted(self.get(from)) {
            return Some(mask);
        }
        let mut leads = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            leads.push(match node {
                Node::Leaf(leaf) => wanted(leaf),
                Node::Branch { children, .. } => children.iter().any(|child| leads[child.0 as usize]),
            });
        }
        let first_leading = |node, digit: usize, rank| {
            let mut values = (rank..self.radices[digit]).map(|rank| order(rank, self.radices[digit]));
            values.find(|&value| leads[self.child(node, digit, value).0 as usize])
        };
        let mut path = vec![self.root; from.len()];
        for digit in (1..from.len()).rev() {
            path[digit - 1] = self.child(path[digit], digit, from[digit]);
        }
        let (turn, value) = (0..from.len()).find_map(|digit| {
            Some((digit, first_leading(path[digit], digit, order(from[digit], self.radices[digit]) + 1)?))
        })?;
        mask[turn] = value;
        let mut node = self.child(path[turn], turn, value);
        for digit in (0..turn).rev() {
            mask[digit] = first_leading(node, digit, 0)?;
            node = self.child(node, digit, mask[digit]);
        }
        Some(mask)
    }
}
