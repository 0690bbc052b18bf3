//! Finds a mask that leaves few operations short of persisted, where one operation may have many digits.

use super::{Diagram, Leaf, Node, NodeId};
use crate::model::{Cube, Mask};
use rustc_hash::FxHashSet;

pub struct Shortfall {
    pub most: usize,
    /// For each digit, the values that leave at most that many operations short, in order, each with those operations.
    pub values: Vec<Vec<(u32, Vec<usize>)>>,
    /// For each operation.
    pub lowest_digits: Vec<usize>,
}

/// All of a path from the root on which the rest of the search depends.
#[derive(Clone, PartialEq, Eq, Hash)]
struct PathState {
    node: NodeId,
    /// The digits below this one are still to be chosen.
    below: usize,
    short: usize,
    /// Those of the short operations that have such a digit, in order.
    open: Vec<usize>,
}

impl Diagram {
    pub fn short_of_few(&self, cube: &Cube, shortfall: &Shortfall, wanted: impl Fn(&Leaf) -> bool) -> Option<Mask> {
        // Any other digit that a path does not test can have its highest value, which leaves nothing short.
        let forced: Vec<_> = cube.narrowed().filter(|digit| !cube.allows(*digit, self.radices[*digit] - 1)).collect();
        let (mut seen, mut path) = (FxHashSet::default(), Vec::new());
        let mut waiting =
            vec![(PathState { node: self.root, below: self.radices.len(), short: 0, open: Vec::new() }, 0, None)];
        while let Some((place, depth, choice)) = waiting.pop() {
            path.truncate(depth);
            path.extend(choice);
            if matches!(self.node(place.node), Node::Leaf(leaf) if !wanted(leaf)) || !seen.insert(place.clone()) {
                continue;
            }
            let next_forced = forced[..forced.partition_point(|digit| *digit < place.below)].last().copied();
            let Some(digit) = self.tested(place.node).max(next_forced) else {
                let mut mask = self.radices.all_persisted();
                path.into_iter().for_each(|(digit, value): (usize, u32)| mask[digit] = value);
                return Some(mask);
            };
            for (value, operations) in shortfall.values[digit].iter().filter(|(value, _)| cube.allows(digit, *value)) {
                let mut open = place.open.clone();
                open.extend(operations.iter().filter(|operation| !place.open.contains(operation)));
                let short = place.short + open.len() - place.open.len();
                if short <= shortfall.most {
                    open.retain(|operation| shortfall.lowest_digits[*operation] < digit);
                    open.sort_unstable();
                    let next = PathState { node: self.child(place.node, digit, *value), below: digit, short, open };
                    waiting.push((next, path.len(), Some((digit, *value))));
                }
            }
        }
        None
    }
}
