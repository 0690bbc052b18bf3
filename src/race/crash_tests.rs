//! Puts each distinct stream of a race through the pipeline, once.

use super::search::ScheduleOutcome;
use crate::model::{Conclusion, Digest, Event};
use crate::pipeline::{Limits, Pipeline, StreamJob};
use crate::record::Recording;
use crate::request::Request;
use crate::search::{JudgeError, Stop};
use crate::store::{RaceEntry, Status, Store};
use crate::text::words;
use anyhow::{Result, ensure};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

pub(super) const NO_OPERATION: &str =
    "the program changed nothing in its working folder, so the judge has nothing to judge";

/// For any schedule but the first, where a judge that cannot work is no mistake of the user's.
pub(super) fn outcome_of(judged: Result<ScheduleOutcome>) -> ScheduleOutcome {
    judged.unwrap_or_else(|error| match error.downcast_ref() {
        Some(JudgeError::Rejects(_)) => ScheduleOutcome::Rejected,
        _ => ScheduleOutcome::Unjudged(format!("{error:#}").lines().next().unwrap_or_default().into()),
    })
}

pub(super) struct CrashTests<'a> {
    /// Its name is the race's.
    request: &'a Request,
    path: &'a Path,
    stop: &'a Stop,
    /// It is held while a stream is judged, since one stream takes all the jobs.
    seen: Mutex<SeenStreams>,
}

#[derive(Default)]
struct SeenStreams {
    store: Option<Arc<Store>>,
    streams: BTreeMap<Digest, ScheduleOutcome>,
    deadline: Option<Instant>,
}

impl<'a> CrashTests<'a> {
    pub fn new(request: &'a Request, path: &'a Path, stop: &'a Stop) -> Self {
        Self { request, path, stop, seen: Mutex::default() }
    }

    /// Starts the budget anew, and returns its end.
    pub fn start_budget(&self) -> Option<Instant> {
        let deadline = self.request.limits.budget.and_then(|budget| Instant::now().checked_add(budget));
        self.seen.lock().deadline = deadline;
        deadline
    }

    pub fn store(&self) -> Result<Arc<Store>> {
        self.open(&mut self.seen.lock())
    }

    /// How many distinct streams there were, and how many of them are unjudged.
    pub fn counts(&self) -> (usize, usize) {
        let streams = &self.seen.lock().streams;
        (streams.len(), streams.values().filter(|outcome| matches!(outcome, ScheduleOutcome::Unjudged(_))).count())
    }

    /// For the first schedule, where a judge that cannot work is the user's mistake.
    pub fn first(&self, recording: &Recording) -> Result<()> {
        let mut seen = self.seen.lock();
        let digest = recording.stream.digest();
        let outcome = self.until_red(&mut seen, recording)?;
        seen.streams.insert(digest, outcome);
        Ok(())
    }

    pub fn test(&self, recording: &Recording) -> ScheduleOutcome {
        let digest = recording.stream.digest();
        let mut seen = self.seen.lock();
        if let Some(outcome) = seen.streams.get(&digest) {
            return outcome.clone();
        }
        let outcome = outcome_of(self.until_red(&mut seen, recording));
        seen.streams.insert(digest, outcome.clone());
        outcome
    }

    /// Judges a stream as `tearline run` would, and leaves it as the latest under the race's name.
    pub fn whole(&self, recording: &Recording) -> Result<Arc<Status>> {
        self.judge(&mut self.seen.lock(), recording, self.request.limits)
    }

    /// The race is entered before any stream of it, so that no stop leaves a green stream to speak for the race.
    fn open(&self, seen: &mut SeenStreams) -> Result<Arc<Store>> {
        if let Some(store) = &seen.store {
            return Ok(store.clone());
        }
        let store = Store::open_in_turn(self.path, self.stop)?;
        let name = self.request.name();
        let verdict = Conclusion::Incomplete;
        store.keep_race(&RaceEntry {
            name,
            verdict,
            schedules: 0,
            failing: 0,
            passing_run: None,
            failing_run: None,
            strictness: None,
        })?;
        Ok(seen.store.insert(Arc::new(store)).clone())
    }

    fn until_red(&self, seen: &mut SeenStreams, recording: &Recording) -> Result<ScheduleOutcome> {
        let budget = seen.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let status = self.judge(seen, recording, Limits { budget, fail_fast: true, ..self.request.limits })?;
        Ok(match (status.entry.conclusion(), status.entry.totals.by_reason.keys().next()) {
            (Conclusion::Green | Conclusion::Bounded, _) => ScheduleOutcome::Passed,
            (Conclusion::Red | Conclusion::Accepted, _) => ScheduleOutcome::Red,
            (Conclusion::Incomplete, Some(reason)) => ScheduleOutcome::Unjudged(words::printable(reason)),
            (Conclusion::Incomplete, None) => ScheduleOutcome::Unjudged("its stream was not judged to the end".into()),
        })
    }

    fn judge(&self, seen: &mut SeenStreams, recording: &Recording, limits: Limits) -> Result<Arc<Status>> {
        let operates = recording.stream.events.iter().any(|event| matches!(event, Event::Operation(_)));
        ensure!(operates, NO_OPERATION);
        let request = Request { limits, ..self.request.clone() };
        let job = StreamJob { memory: None, ..request.job(recording.clone(), &[], self.stop)? };
        Pipeline::judge_one(self.open(seen)?, job, self.stop)
    }
}
