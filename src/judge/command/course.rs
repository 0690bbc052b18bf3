//! One stream under a command judge: the first, or that of a recovery from one of its crashes.

use super::CachedExecution;
use super::sequel::{Sequel, SequelOutcome};
use crate::model::{Event, Plan, Query, Segment};
use crate::search::{Evidence, ExecutionCache, NamedQuery, VaryingRanges};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use std::sync::Arc;

pub(super) struct Course {
    pub plan: Arc<Plan>,
    pub varying: VaryingRanges,
    pub cache: ExecutionCache<Arc<CachedExecution>>,
    /// How many crashes may follow one in this stream.
    pub crashes_left: u32,
    /// A device's writer is no process, and cannot be killed.
    pub can_be_killed: bool,
    /// None for the first stream.
    pub sequel: Option<Sequel>,
    /// What came of the recoveries from its states, and from kills after so many events.
    pub after_power_cuts: ExecutionCache<Arc<SequelOutcome>>,
    pub after_kills: Mutex<BTreeMap<usize, Arc<SequelOutcome>>>,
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
            after_kills: Default::default(),
            gathered: Default::default(),
        }
    }

    pub fn of_sequel(plan: Arc<Plan>, sequel: Sequel) -> Self {
        let first = Self::first(plan, true, sequel.crashes_left);
        Self { sequel: Some(sequel), ..first }
    }

    /// How many of the first stream's marks a crash is held to, where this stream has had `own` marks.
    pub fn marks(&self, own: usize) -> usize {
        self.sequel.as_ref().map_or(own, |sequel| sequel.marks)
    }

    /// Its first event that no earlier stream has.
    pub fn start(&self) -> usize {
        let Some(sequel) = &self.sequel else { return 0 };
        let marks = self.plan.stream.events.iter().enumerate().filter(|(_, event)| matches!(event, Event::Mark(_)));
        marks.take(sequel.opening_marks).last().map_or(0, |(at, _)| at + 1)
    }

    /// Whether a segment's crashes come before the recovery starts, and so are judged in an earlier stream.
    pub fn is_before_start(&self, segment: &Segment) -> bool {
        self.sequel.as_ref().is_some_and(|sequel| segment.marks < sequel.opening_marks)
    }

    /// Takes queries as they were asked, since what is fixed here may vary in the earlier stream.
    pub fn note(&self, queries: &[NamedQuery], evidence: &Evidence) {
        if self.sequel.is_some() {
            let Gathered { queries: kept, seen, evidence: all, .. } = &mut *self.gathered.lock();
            kept.extend(queries.iter().filter(|(query, _)| seen.insert(query.clone())).cloned());
            all.add(&Evidence { read: Default::default(), ..evidence.clone() });
        }
    }
}
