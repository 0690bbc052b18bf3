//! Exact counts over parts of a segment: a range of states, or the states with some digits fixed.
//!
//! A node's weight is the number of wanted masks that the whole segment would have with that node
//! as its root. On that common scale a skipped digit needs no care, and every division is exact.

use super::{Diagram, Leaf, Node, NodeId};
use crate::model::Count;
use std::ops::Range;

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

    /// Each group is a run of digits, and some settings of them. For every setting, this gives how many
    /// masks have it and a wanted leaf. Groups must not overlap, and one pass serves them all.
    pub fn counts_given(
        &self,
        groups: &[(Range<usize>, Vec<Vec<u32>>)],
        wanted: impl Fn(&Leaf) -> bool,
    ) -> Vec<Vec<Count>> {
        let (weights, masks) = (self.weights(wanted), self.radices.product());
        let mut group_of = vec![None; self.radices.len()];
        groups.iter().enumerate().for_each(|(group, (digits, _))| group_of[digits.clone()].fill(Some(group)));
        let group_at = |node| self.tested(node).and_then(|digit| group_of[digit]);

        // The masks that reach each node, and those of them for which it is the first node of its group.
        let (mut reaching, mut entering) = (vec![Count::ZERO; weights.len()], vec![Count::ZERO; weights.len()]);
        (reaching[self.root.0 as usize], entering[self.root.0 as usize]) = (masks.clone(), masks.clone());
        let mut tested = vec![Count::ZERO; groups.len()];
        let mut given: Vec<_> = groups.iter().map(|(_, settings)| vec![Count::ZERO; settings.len()]).collect();
        for (at, node) in self.nodes.iter().enumerate().rev() {
            let (reached, entered) = (std::mem::take(&mut reaching[at]), std::mem::take(&mut entering[at]));
            let Node::Branch { digit, children } = node else { continue };
            let each = reached / children.len();
            for child in children {
                reaching[child.0 as usize] += &each;
                if group_at(*child) != group_of[*digit] {
                    entering[child.0 as usize] += &each;
                }
            }
            let Some(group) = group_of[*digit].filter(|_| entered != Count::ZERO) else { continue };
            let (digits, settings) = &groups[group];
            tested[group] += &entered * &weights[at];
            for (sum, setting) in given[group].iter_mut().zip(settings) {
                let fixed = digits.clone().zip(setting).rev();
                let exit = fixed.fold(NodeId(at as u32), |node, (digit, value)| self.child(node, digit, *value));
                *sum += &entered * &weights[exit.0 as usize];
            }
        }
        for ((sums, tested), (digits, _)) in given.iter_mut().zip(tested).zip(groups) {
            // Masks whose path never tests the group are spread evenly over its settings.
            let untested = &weights[self.root.0 as usize] - tested / &masks;
            let settings: Count = self.radices[digits.clone()].iter().product();
            sums.iter_mut().for_each(|sum| *sum = (&*sum / &masks + &untested) / &settings);
        }
        given
    }

    fn weights(&self, wanted: impl Fn(&Leaf) -> bool) -> Vec<Count> {
        let (masks, mut weights) = (self.radices.product(), Vec::<Count>::with_capacity(self.nodes.len()));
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
