//! Which segment is judged next.

use super::segment::SegmentSearch;
use crate::model::Plan;
use std::collections::VecDeque;

/// A segment takes this many pieces of work before the others have their turn, and then twice as
/// many each time, so that one that will never finish hides no red in the rest.
const FIRST_TURN: u64 = 64;

pub struct Turns {
    /// Segments that may have work, the one whose turn it is first.
    queue: VecDeque<usize>,
    queued: Vec<bool>,
    taken: Vec<u64>,
}

impl Turns {
    /// The smallest of the segments come first.
    pub fn new(plan: &Plan, segments: impl Iterator<Item = usize>) -> Self {
        let mut order: Vec<_> = segments.collect();
        order.sort_by_key(|at| &plan.segments[*at].states);
        let mut queued = vec![false; plan.segments.len()];
        order.iter().for_each(|segment| queued[*segment] = true);
        Self { queue: order.into(), queued, taken: vec![0; plan.segments.len()] }
    }

    /// How many segments have not had any work yet.
    pub fn untouched(&self) -> usize {
        self.queue.iter().filter(|segment| self.taken[**segment] == 0).count()
    }

    /// The segment leaves the queue until it is [offered](Self::offer) again.
    pub fn take(&mut self) -> Option<usize> {
        let segment = self.queue.pop_front()?;
        self.queued[segment] = false;
        self.taken[segment] += 1;
        Some(segment)
    }

    /// Queues a segment, if it has work.
    pub fn offer(&mut self, segment: usize, search: &SegmentSearch) {
        if search.has_work() && !std::mem::replace(&mut self.queued[segment], true) {
            let taken = self.taken[segment];
            if taken >= FIRST_TURN && taken.is_power_of_two() {
                self.queue.push_back(segment);
            } else {
                self.queue.push_front(segment);
            }
        }
    }
}
