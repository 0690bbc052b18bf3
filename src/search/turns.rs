//! Which segment is judged next: one whose next work is least deep.

use super::segment::SegmentSearch;
use crate::model::Plan;
use std::collections::{BTreeMap, VecDeque};

/// A segment takes this many pieces of work before the others have their turn, and then twice as
/// many each time, so that one that will never finish hides no red in the rest.
const FIRST_TURN: u64 = 64;

pub struct Turns {
    /// By depth, the segments that may have work, the one whose turn it is first.
    queues: BTreeMap<u32, VecDeque<usize>>,
    /// The depth at which each segment is queued. At any other it is passed over.
    queued: Vec<Option<u32>>,
    taken: Vec<u64>,
}

impl Turns {
    /// The smallest of the segments come first.
    pub fn new(plan: &Plan, segments: impl Iterator<Item = usize>) -> Self {
        let mut order: Vec<_> = segments.collect();
        order.sort_by_key(|at| &plan.segments[*at].states);
        let mut queued = vec![None; plan.segments.len()];
        order.iter().for_each(|segment| queued[*segment] = Some(0));
        Self { queues: [(0, order.into())].into(), queued, taken: vec![0; plan.segments.len()] }
    }

    /// The segments that have not had any work yet.
    pub fn untouched(&self) -> impl Iterator<Item = usize> {
        self.queues.get(&0).into_iter().flatten().copied().filter(|segment| self.taken[*segment] == 0)
    }

    /// The segment leaves the queue until it is [offered](Self::offer) again.
    pub fn take(&mut self) -> Option<usize> {
        loop {
            let mut queue = self.queues.first_entry()?;
            match queue.get_mut().pop_front() {
                None => drop(queue.remove()),
                Some(segment) if self.queued[segment] == Some(*queue.key()) => {
                    self.queued[segment] = None;
                    self.taken[segment] += 1;
                    return Some(segment);
                }
                Some(_) => {}
            }
        }
    }

    /// Queues a segment, if it has work.
    pub fn offer(&mut self, segment: usize, search: &SegmentSearch) {
        let Some(depth) = search.next_depth().filter(|depth| self.queued[segment] != Some(*depth)) else { return };
        self.queued[segment] = Some(depth);
        let queue = self.queues.entry(depth).or_default();
        let taken = self.taken[segment];
        if taken >= FIRST_TURN && taken.is_power_of_two() {
            queue.push_back(segment);
        } else {
            queue.push_front(segment);
        }
    }
}
