//! A segment's states in terms of events: which operations landed, and when the crash came.
//!
//! A **crash point** is the number of events before a crash. A state in which every operation from some point on is
//! absent could have come from a crash at that point, unless a mark or a durable operation lies beyond it.

use super::states::States;
use crate::model::{Change, Cube, Event, Landing, Mask, Missing, Observation, Plan, Radices, Segment};

/// A tear costs one more than this, so that an example has a tear only where an absence would not do.
const MISSING_COST: u32 = 1 << 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Want {
    Any,
    Absent,
    Persisted,
    /// Persisted, or with its digits as they are in some mask.
    AsOrPersisted,
}

pub struct Pending<'a> {
    pub plan: &'a Plan,
    pub segment: &'a Segment,
    pub radices: Radices,
    pub landings: Vec<Landing>,
    missing: Missing,
    /// The segment's earliest crash point.
    pub floor: usize,
}

impl<'a> Pending<'a> {
    pub fn new(plan: &'a Plan, segment: &'a Segment) -> Self {
        let (radices, landings) = plan.digits(&segment.pending);
        let happened = |at: &usize| match plan.stream.events[*at] {
            Event::Operation(_) => segment.pending.binary_search(at).is_err(),
            Event::Barrier(_) => false,
            Event::Mark(_) => true,
        };
        let floor = (0..segment.cut).rfind(happened).map_or(0, |at| at + 1);
        let mut missing = Missing::new(&radices, &landings);
        for (value, cost) in missing.0.iter_mut().flat_map(|costs| costs.iter_mut().enumerate()) {
            *cost = *cost * MISSING_COST + u32::from(*cost > 0 && value > 0);
        }
        Self { plan, segment, missing, radices, landings, floor }
    }

    pub fn has(&self, event: usize) -> bool {
        self.segment.pending.binary_search(&event).is_ok()
    }

    /// In order. Each but 0 comes just after an operation or a mark.
    pub fn crash_points(&self) -> Vec<usize> {
        let later = self.segment.pending.iter().filter(|event| **event >= self.floor).map(|event| event + 1);
        std::iter::once(self.floor).chain(later).collect()
    }

    /// The state that the program itself was in at a crash point.
    pub fn crash_free(&self, point: usize) -> Mask {
        let mut mask = vec![0; self.radices.len()];
        for landing in self.landings.iter().take_while(|landing| landing.event < point) {
            landing.digits.clone().for_each(|digit| mask[digit] = landing.persisted(digit));
        }
        mask
    }

    /// The same mask with one operation absent, and with it those that follow it in a chain.
    pub fn without(&self, mask: &[u32], landing: &Landing) -> Mask {
        let mut mask = mask.to_vec();
        landing.digits.clone().for_each(|digit| mask[digit] = mask[digit].min(self.absent_up_to(landing, digit)));
        mask
    }

    /// The states in which all of these operations that are pending here have one fate.
    pub fn all(&self, events: &[usize], want: Want) -> States {
        self.such_that(|event| if events.binary_search(&event).is_ok() { want } else { Want::Any })
    }

    pub fn such_that(&self, want: impl Fn(usize) -> Want) -> States {
        States::of_cube(&self.radices, &self.cube(&[], want))
    }

    /// Of the states that are as wanted, one with the fewest operations missing. `like` serves [`Want::AsOrPersisted`].
    pub fn least_missing(&self, states: &States, like: &[u32], want: impl Fn(usize) -> Want) -> Option<Mask> {
        states.least_missing(&self.cube(like, want), &self.missing)
    }

    fn cube(&self, like: &[u32], want: impl Fn(usize) -> Want) -> Cube {
        let mut observations = Vec::new();
        for landing in &self.landings {
            let want = want(landing.event);
            for digit in landing.digits.clone().filter(|_| want != Want::Any) {
                observations.push(Observation::new(&self.radices, digit, |value| match want {
                    Want::Absent => value <= self.absent_up_to(landing, digit),
                    Want::AsOrPersisted => value >= landing.persisted(digit) || self.alike(landing, value, like[digit]),
                    _ => value >= landing.persisted(digit),
                }));
            }
        }
        Cube::of(&observations)
    }

    /// Whether two values of one of an operation's digits do the same to it.
    fn alike(&self, landing: &Landing, value: u32, other: u32) -> bool {
        value == other || value.max(other) <= self.absent_up_to(landing, landing.digits.start)
    }

    /// A chain of names shares a digit, which counts the links that landed.
    fn absent_up_to(&self, landing: &Landing, digit: usize) -> u32 {
        match self.plan.stream.operation(landing.event).change {
            Change::Names { .. } => landing.persisted(digit) - 1,
            _ => 0,
        }
    }
}
