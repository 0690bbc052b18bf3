//! How far a state is from one that a kill could leave.
//!
//! A segment's moments are the points of the crash-free run since its last barrier or mark. At each, the operations so
//! far have landed whole and the rest not at all. A state's depth is the fewest units in which it differs from one.

use super::{Cube, Diagram, Digits, Event, Leaf, Mask, MissingCounts, OperationDigits, Plan, Radices, Segment, When};
use std::sync::Arc;

pub struct Moments {
    radices: Radices,
    /// For each digit, each moment at which it takes a new value, in order and with that value. It starts at 0.
    changes: Vec<Vec<(usize, u32)>>,
    /// Such a digit counts names that land in order, and each name is a unit. Any other digit is one unit.
    is_chain: Vec<bool>,
    pub count: usize,
}

impl Plan {
    pub fn moments(&self, segment: &Segment) -> Moments {
        let earlier = &self.stream.events[..segment.cut];
        let since = earlier.iter().rposition(|event| !matches!(event, Event::Operation(_))).map_or(0, |at| at + 1);
        Moments::new(&self.digits(segment), since)
    }

    /// The least depth at which a segment has an unjudged state.
    pub fn shallowest_unjudged(&self, segment: &Segment, verdicts: &Diagram) -> Option<u32> {
        let found = verdicts.shallowest(&Cube::default(), &self.moments(segment), u32::MAX, Leaf::lacks_verdict);
        found.map(|(depth, _)| depth)
    }
}

impl Moments {
    /// The operations before the event `since` are in every moment.
    fn new(Digits { radices, operations, .. }: &Digits, since: usize) -> Self {
        let mut moments = Self {
            radices: radices.clone(),
            changes: vec![Vec::new(); radices.len()],
            is_chain: vec![false; radices.len()],
            count: 1,
        };
        let mut landed = vec![Landed::default(); radices.len()];
        for operation in operations.iter().filter(|it| it.digits().next().is_some()) {
            moments.count += usize::from(operation.event >= since);
            moments.add(operation, &mut landed);
        }
        moments
    }

    fn add<'a>(&mut self, operation: &'a OperationDigits, landed: &mut [Landed<'a>]) {
        for (digit, share) in operation.shares() {
            share.conditions().for_each(|when| landed[digit].add(when));
            let from = self.changes[digit].last().map_or(0, |(_, value)| *value);
            // A page's tears come before the version that they are tears of.
            let value = (from..self.radices[digit]).find(|value| landed[digit].holds_at(*value));
            let value = value.expect("a digit's highest value has everything persisted");
            self.changes[digit].pop_if(|(moment, _)| *moment == self.count - 1);
            self.changes[digit].push((self.count - 1, value));
            self.is_chain[digit] |= operation.is_chained;
        }
    }

    pub fn value(&self, digit: usize, moment: usize) -> u32 {
        let changes = &self.changes[digit];
        changes[..changes.partition_point(|(at, _)| *at <= moment)].last().map_or(0, |(_, value)| *value)
    }

    /// In how many units two values of a digit differ.
    pub fn distance(&self, digit: usize, one: u32, other: u32) -> u32 {
        if self.is_chain[digit] { one.abs_diff(other) } else { u32::from(one != other) }
    }

    pub fn depth(&self, mask: &[u32]) -> u32 {
        let sums = self.sums((0..mask.len()).zip(0..), |digit, at| self.distance(*digit, mask[*digit], at));
        sums.into_iter().min().unwrap_or(0)
    }

    /// For each moment, how near to it a state of a cube can be. The cube must not be empty.
    pub fn distances_to(&self, cube: &Cube) -> Vec<u32> {
        self.sums(cube.narrowed().map(|digit| (digit, self.gaps(cube, digit))), |gaps, at| gaps[at as usize])
    }

    /// For each value of a digit, its distance from the nearest that a cube allows.
    pub fn gaps(&self, cube: &Cube, digit: usize) -> Vec<u32> {
        let radix = self.radices[digit];
        let outside = if self.is_chain[digit] { radix } else { 1 };
        let mut gaps: Vec<_> = (0..radix).map(|value| if cube.allows(digit, value) { 0 } else { outside }).collect();
        (1..gaps.len()).for_each(|value| gaps[value] = gaps[value].min(gaps[value - 1] + 1));
        (1..gaps.len()).rev().for_each(|value| gaps[value - 1] = gaps[value - 1].min(gaps[value] + 1));
        gaps
    }

    /// The state of a cube that is nearest to a moment.
    pub fn nearest_mask(&self, cube: &Cube, moment: usize) -> Mask {
        (0..self.radices.len()).map(|digit| self.nearest(cube, digit, self.value(digit, moment))).collect()
    }

    /// Of two values that are as near, the one with more landed.
    fn nearest(&self, cube: &Cube, digit: usize, at: u32) -> u32 {
        let radix = self.radices[digit];
        let around = (0..radix).flat_map(|step| [Some(at + step).filter(|it| *it < radix), at.checked_sub(step)]);
        around.flatten().find(|value| cube.allows(digit, *value)).unwrap_or(at)
    }

    /// The distance of each value of each digit from a moment.
    pub fn costs(&self, moment: usize) -> MissingCounts {
        let of_digit = |digit: usize| {
            let at = self.value(digit, moment);
            (0..self.radices[digit]).map(|value| self.distance(digit, value, at)).collect()
        };
        MissingCounts((0..self.radices.len()).map(of_digit).collect())
    }

    /// For each moment, the sum over some digits of a cost of the value that each has then. A digit comes with
    /// what its cost needs.
    fn sums<T>(&self, digits: impl Iterator<Item = (usize, T)>, cost: impl Fn(&T, u32) -> u32) -> Vec<u32> {
        let mut sums = vec![0u32; self.count];
        for (digit, own) in digits {
            let mut before = 0;
            for &(moment, value) in [(0, 0)].iter().chain(&self.changes[digit]) {
                let now = cost(&own, value);
                sums[moment] = sums[moment].wrapping_add(now).wrapping_sub(std::mem::replace(&mut before, now));
            }
        }
        (1..self.count).for_each(|moment| sums[moment] = sums[moment].wrapping_add(sums[moment - 1]));
        sums
    }
}

/// The conditions of one digit's operations so far. Of those that compare the same ranks, the last implies the rest.
#[derive(Clone, Default)]
struct Landed<'a>(Vec<&'a When>);

impl<'a> Landed<'a> {
    fn add(&mut self, when: &'a When) {
        let parts = |when: &When| match when {
            When::Always => (None, 0),
            When::AtLeast { value, .. } => (None, *value),
            When::Ranked { ranks, least, .. } => (Some(Arc::as_ptr(ranks)), *least),
        };
        match self.0.iter_mut().find(|known| parts(known).0 == parts(when).0) {
            Some(known) if parts(known).1 < parts(when).1 => *known = when,
            Some(_) => {}
            None => self.0.push(when),
        }
    }

    fn holds_at(&self, value: u32) -> bool {
        self.0.iter().all(|when| when.holds_at(value))
    }
}
