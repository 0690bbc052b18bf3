//! Exact counts over parts of a segment: a range of states, or the states with some digits fixed.
//!
//! A node's weight is the number of wanted masks that the whole segment would have with that node
//! as its root. On that common scale a skipped digit needs no care, and every division is exact.

use super::{Diagram, Leaf, Node, NodeId};
use crate::model::{Count, Cube};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// How many masks have come to each node, in the order of the digits that those test.
type Flow = BTreeMap<(Option<usize>, NodeId), Count>;

impl Diagram {
    /// For each offset, how many masks before it have a wanted leaf.
    pub fn counts_before(&self, offsets: &[Count], wanted: impl Fn(&Leaf) -> bool) -> Vec<Count> {
        let (weights, masks) = (self.weights(wanted), self.radices.product());
        let weight = |node: NodeId| &weights[node.0 as usize];
        let before = |offset: &Count| {
            if *offset >= masks {
                return weight(self.root).clone();
            }
            let mask = self.radices.mask(offset);
            let mut path = vec![self.root; mask.len()];
            for digit in (1..mask.len()).rev() {
                path[digit - 1] = self.child(path[digit], digit, mask[digit]);
            }
            (0..mask.len()).fold(Count::ZERO, |lower, digit| {
                let earlier = (0..mask[digit]).map(|value| weight(self.child(path[digit], digit, value)));
                earlier.fold(lower, |sum, weight| sum + weight) / self.radices[digit]
            })
        };
        offsets.iter().map(before).collect()
    }

    /// For each cube, how many of its masks have a wanted leaf. One pass serves them all.
    pub fn counts_within(&self, cubes: &[Cube], wanted: impl Fn(&Leaf) -> bool) -> Vec<Count> {
        let (weights, masks) = (self.weights(wanted), self.radices.product());
        let mut order: Vec<_> = (0..cubes.len()).collect();
        order.sort_by_key(|at| Reverse(cubes[*at].narrowed().last()));
        let mut shared = Flow::from([((self.tested(self.root), self.root), masks.clone())]);
        let mut counts = vec![Count::ZERO; cubes.len()];
        for at in order {
            let digits: Vec<_> = cubes[at].narrowed().collect();
            self.descend(&mut shared, digits.last().copied());
            let mut flow = shared.clone();
            for &digit in digits.iter().rev() {
                self.descend(&mut flow, Some(digit));
                for ((_, node), count) in std::mem::take(&mut flow) {
                    self.spread(&mut flow, (node, count), digit, |value| cubes[at].allows(digit, value));
                }
            }
            counts[at] =
                flow.iter().map(|((_, node), count)| count * &weights[node.0 as usize]).sum::<Count>() / &masks;
        }
        counts
    }

    /// Moves the masks on until none is at a node that tests a digit above this one.
    fn descend(&self, flow: &mut Flow, digit: Option<usize>) {
        while let Some(top) = flow.last_entry().filter(|top| top.key().0 > digit) {
            let ((tested, node), count) = top.remove_entry();
            self.spread(flow, (node, count), tested.unwrap_or(0), |_| true);
        }
    }

    fn spread(&self, flow: &mut Flow, (node, count): (NodeId, Count), digit: usize, allows: impl Fn(u32) -> bool) {
        let each = count / self.radices[digit];
        for child in (0..self.radices[digit]).filter(|value| allows(*value)).map(|value| self.child(node, digit, value))
        {
            *flow.entry((self.tested(child), child)).or_default() += &each;
        }
    }

    fn weights(&self, wanted: impl Fn(&Leaf) -> bool) -> Vec<Count> {
        let masks = self.radices.product();
        let mut weights = Vec::<Count>::with_capacity(self.nodes.len());
        for node in &self.nodes {
            weights.push(match node {
                Node::Leaf(leaf) if wanted(leaf) => masks.clone(),
                Node::Leaf(_) => Count::ZERO,
                Node::Branch { children, .. } => {
                    children.iter().map(|child| &weights[child.0 as usize]).sum::<Count>() / children.len()
                }
            });
        }
        weights
    }
}
