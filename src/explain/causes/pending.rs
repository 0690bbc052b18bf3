//! A segment's states in terms of events: which operations landed, and when the crash came.
//!
//! A **crash point** is the number of events before a crash. A state in which every operation from some point on is
//! absent could have come from a crash at that point, unless a mark or a durable operation lies beyond it.

use super::states::States;
use crate::model::{Cube, Digits, Fate, Mask, MissingCounts, Observation, OperationDigits, Plan, Radices, Segment};
use std::sync::Arc;

/// A tear costs one more than this, so that an example has a tear only where an absence would not do.
const MISSING_COST: u32 = 1 << 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WantedFate {
    Any,
    Absent,
    Persisted,
    /// With at least those of its pieces that it has in some mask.
    AsOrPersisted,
}

pub struct PendingOperations<'a> {
    pub plan: &'a Plan,
    pub segment: &'a Segment,
    pub radices: Radices,
    digits: Arc<Digits>,
    missing: MissingCounts,
    /// The segment's earliest crash point.
    pub floor: usize,
}

impl<'a> PendingOperations<'a> {
    pub fn new(plan: &'a Plan, segment: &'a Segment) -> Self {
        let digits = plan.digits(segment);
        let floor = plan.earliest_crash(segment);
        let mut missing = MissingCounts::new(&digits);
        for (value, cost) in missing.0.iter_mut().flat_map(|costs| costs.iter_mut().enumerate()) {
            *cost = *cost * MISSING_COST + u32::from(*cost > 0 && value > 0);
        }
        Self { plan, segment, missing, radices: digits.radices.clone(), digits, floor }
    }

    pub fn operations(&self) -> &[OperationDigits] {
        &self.digits.operations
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
        self.plan.moment(self.segment, point)
    }

    /// The same mask with one operation absent, and with it those that cannot land without it.
    pub fn without(&self, mask: &[u32], pending: &OperationDigits) -> Mask {
        let mut mask = mask.to_vec();
        pending.set(&self.radices, &mut mask, false);
        mask
    }

    /// The states in which all of these operations that are pending here have one fate.
    pub fn all(&self, events: &[usize], want: WantedFate) -> States {
        self.such_that(|event| if events.binary_search(&event).is_ok() { want } else { WantedFate::Any })
    }

    pub fn such_that(&self, want: impl Fn(usize) -> WantedFate) -> States {
        self.cube(&[], want).map_or_else(|| States::none(&self.radices), |cube| States::of_cube(&self.radices, &cube))
    }

    /// Of the states that are as wanted, one with the fewest operations missing. `like` serves [`WantedFate::AsOrPersisted`].
    pub fn least_missing(&self, states: &States, like: &[u32], want: impl Fn(usize) -> WantedFate) -> Option<Mask> {
        states.least_missing(&self.cube(like, want)?, &self.missing)
    }

    /// The same, to be shown. An operation has landed in part only where its absence would not do.
    pub fn example(&self, states: &States, like: &[u32], want: impl Fn(usize) -> WantedFate) -> Option<Mask> {
        let cube = self.cube(like, want)?;
        let mut mask = states.least_missing(&cube, &self.missing)?;
        let short = |mask: &[u32]| self.operations().iter().filter(|it| it.fate(mask) != Fate::Persisted).count();
        for pending in self.operations().iter().rev() {
            if let Fate::Torn | Fate::Zeros = pending.fate(&mask) {
                let plainer = self.without(&mask, pending);
                if states.has(&plainer) && cube.holds(&plainer) && short(&plainer) == short(&mask) {
                    mask = plainer;
                }
            }
        }
        Some(mask)
    }

    /// None if an operation is to be absent that cannot be.
    fn cube(&self, like: &[u32], want: impl Fn(usize) -> WantedFate) -> Option<Cube> {
        let mut conditions = Vec::new();
        for pending in self.operations() {
            match want(pending.event) {
                WantedFate::Any => {}
                WantedFate::Absent if pending.is_partly_durable() => return None,
                WantedFate::AsOrPersisted => {
                    conditions.extend(pending.conditions().filter(|it| it.holds(like)).map(|it| (it, true)))
                }
                want => conditions.extend(pending.conditions().map(|when| (when, want == WantedFate::Persisted))),
            }
        }
        Some(Cube::of(&Observation::of_conditions(&self.radices, conditions)))
    }
}
