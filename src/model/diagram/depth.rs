//! Finds the mask of least depth among those with a wanted leaf.

use super::{Diagram, Leaf, Node, NodeId};
use crate::model::{Cube, Mask, Moments};
use rustc_hash::FxHashMap;
use std::array;
use std::cmp::Reverse;

/// One walk of the diagram serves this many moments.
const AT_ONCE: usize = 32;

/// A distance for each of those moments.
type Distances = [u32; AT_ONCE];

const UNREACHED: u32 = u32::MAX;

impl Diagram {
    /// Of the masks in a cube whose leaf is wanted, one of least depth, with that depth. None deeper than `most`.
    pub fn shallowest(
        &self,
        cube: &Cube,
        moments: &Moments,
        most: u32,
        wanted: impl Fn(&Leaf) -> bool,
    ) -> Option<(u32, Mask)> {
        let least = moments.distances_to(cube);
        let mut order: Vec<_> = (0..moments.count).filter(|moment| least[*moment] <= most).collect();
        order.sort_by_key(|moment| (least[*moment], Reverse(*moment)));
        let nearest = moments.nearest_mask(cube, *order.first()?);
        if cube.holds(&nearest) && wanted(self.get(&nearest)) {
            return Some((least[order[0]], nearest));
        }
        let nodes = self.nodes_within(cube);
        if !nodes.iter().any(|node| matches!(self.node(*node), Node::Leaf(leaf) if wanted(leaf))) {
            return None;
        }
        let mut best: Option<(u32, usize)> = None;
        for some in order.chunks(AT_ONCE) {
            if best.is_some_and(|(depth, _)| depth <= least[some[0]]) {
                break;
            }
            let beyond = self.distances_beyond(&nodes, cube, moments, some, &wanted);
            let depths = some.iter().zip(beyond).map(|(moment, more)| (least[*moment].saturating_add(more), *moment));
            best = best.into_iter().chain(depths).min_by_key(|(depth, _)| *depth);
        }
        let (depth, moment) = best.filter(|(depth, _)| *depth <= most)?;
        Some((depth, self.least_missing(cube, &moments.costs(moment), wanted)?))
    }

    /// The nodes that a cube's masks come to, each after its children.
    fn nodes_within(&self, cube: &Cube) -> Vec<NodeId> {
        let mut is_reached = vec![false; self.nodes.len()];
        let mut nodes = vec![self.root];
        let mut next = 0;
        while let Some(&node) = nodes.get(next) {
            if let Node::Branch { digit, children } = self.node(node) {
                let allowed = (0..).zip(children).filter(|(value, _)| cube.allows(*digit, *value));
                let children = allowed.map(|(_, child)| *child);
                nodes.extend(children.filter(|child| !std::mem::replace(&mut is_reached[child.0 as usize], true)));
            }
            next += 1;
        }
        nodes.sort_unstable();
        nodes
    }

    /// For each of some moments, how much further from it the nearest wanted mask is than the cube's nearest.
    fn distances_beyond(
        &self,
        nodes: &[NodeId],
        cube: &Cube,
        moments: &Moments,
        some: &[usize],
        wanted: impl Fn(&Leaf) -> bool,
    ) -> Distances {
        let costs_of = |digit: usize| -> Vec<Option<Distances>> {
            let at: Distances = array::from_fn(|lane| moments.value(digit, some[lane.min(some.len() - 1)]));
            let gaps = moments.gaps(cube, digit);
            let least = at.map(|at| gaps[at as usize]);
            let beyond = |value| array::from_fn(|lane| moments.distance(digit, value, at[lane]) - least[lane]);
            (0..self.radices[digit]).map(|value| cube.allows(digit, value).then(|| beyond(value))).collect()
        };
        let mut costs = FxHashMap::default();
        let mut found = Vec::<Distances>::with_capacity(nodes.len());
        let mut places = vec![0u32; self.nodes.len()];
        for &node in nodes {
            let mut best = [UNREACHED; AT_ONCE];
            match self.node(node) {
                Node::Leaf(leaf) if wanted(leaf) => best.fill(0),
                Node::Leaf(_) => {}
                Node::Branch { digit, children } => {
                    for (child, cost) in children.iter().zip(costs.entry(*digit).or_insert_with(|| costs_of(*digit))) {
                        let Some(cost) = cost else { continue };
                        let below = &found[places[child.0 as usize] as usize];
                        best = array::from_fn(|lane| best[lane].min(below[lane].saturating_add(cost[lane])));
                    }
                }
            }
            places[node.0 as usize] = found.len() as u32;
            found.push(best);
        }
        found[places[self.root.0 as usize] as usize]
    }
}
