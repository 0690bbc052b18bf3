//! One stream under a command judge: a program's or a log's, or that of a recovery from one of its crashes.

use super::CachedExecution;
use super::sequel::{Sequel, SequelOutcome};
use crate::model::{Cube, Event, Observation, Plan, Query, Segment};
use crate::search::{Evidence, ExecutionCache, NamedQuery, VaryingRanges};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use std::sync::Arc;

pub(super) struct Course {
    pub plan: Arc<Plan>,
    pub varying: VaryingRanges,
    pub cache: ExecutionCache<Arc<CachedExecution>>,
    /// How many crashes may follow one in this stream.
    pub crashes_left: u32,
    /// A device's writer is no process, and cannot be killed.
    pub can_be_killed: bool,
    /// Set for the stream of a recovery.
    pub sequel: Option<Sequel>,
    /// Its first event that no earlier stream has.
    pub start: usize,
    /// It is judged for the sake of an earlier stream's state, so the states that it has from that stream are passed
    /// over, and what its verdicts rest on is gathered.
    pub is_inner: bool,
    /// What came of the recoveries from its states.
    pub after_power_cuts: ExecutionCache<Arc<SequelOutcome>>,
    pub gathered: Mutex<Gathered>,
}

/// What a recovery's verdicts rest on, and with them the verdict of the state that it started from.
#[derive(Default)]
pub(super) struct Gathered {
    /// In the order first asked.
    pub queries: Vec<NamedQuery>,
    seen: FxHashSet<Query>,
    pub evidence: Evidence,
    /// Of the first red state.
    pub output: Option<String>,
}

impl Course {
    pub fn first(plan: Arc<Plan>, can_be_killed: bool, crashes_left: u32) -> Self {
        Self {
            varying: VaryingRanges::new(&plan.stream),
            plan,
            cache: Default::default(),
            crashes_left,
            can_be_killed,
            sequel: None,
            after_power_cuts: Default::default(),
            start: 0,
            is_inner: false,
            gathered: Default::default(),
        }
    }

    pub fn of_sequel(plan: Arc<Plan>, sequel: Sequel, is_inner: bool) -> Self {
        let start = plan.stream.mark_events().take(sequel.opening_marks).last().map_or(0, |at| at + 1);
        let first = Self::first(plan, true, sequel.crashes_left);
        Self { sequel: Some(sequel), start, is_inner, ..first }
    }

    /// How many of the first stream's marks a crash is held to, where this stream has had `own` marks.
    pub fn marks(&self, own: usize) -> usize {
        self.sequel.as_ref().filter(|sequel| own >= sequel.shared_marks).map_or(own, |sequel| sequel.marks)
    }

    /// The states of a segment that an earlier stream has too, with the same marks, if they are to be passed over.
    pub fn inherited(&self, segment: &Segment) -> Option<Cube> {
        if !self.is_inner || segment.cut <= self.start {
            return self.is_inner.then(Cube::default);
        }
        let since = &self.plan.stream.events[self.start..segment.cut];
        let digits = self.plan.digits(segment);
        let own: Vec<_> = digits.operations.iter().filter(|it| it.event >= self.start).collect();
        let can_be_absent = own.len() == since.iter().filter(|it| matches!(it, Event::Operation(_))).count()
            && !own.iter().any(|it| it.is_partly_durable());
        // A recovery's marks promise nothing. After a failed sync, a kill leaves what no earlier one does.
        let is_alike = self.sequel.is_some() || since.iter().all(|it| matches!(it, Event::Operation(_)));
        let absent = own.iter().flat_map(|it| it.conditions().map(|when| (when, false)));
        (can_be_absent && is_alike).then(|| Cube::of(&Observation::of_conditions(&digits.radices, absent)))
    }

    /// Takes queries as they were asked, since what is fixed here may vary in the earlier stream.
    pub fn note(&self, queries: &[NamedQuery], evidence: &Evidence) {
        if self.is_inner {
            let Gathered { queries: kept, seen, evidence: all, .. } = &mut *self.gathered.lock();
            kept.extend(queries.iter().filter(|(query, _)| seen.insert(query.clone())).cloned());
            all.add(&Evidence { read: Default::default(), ..evidence.clone() });
        }
    }
}
