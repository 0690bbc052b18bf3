//! Puts each distinct stream of a race through the pipeline, once.

use crate::app::{PoolJudges, Request, words};
use crate::judge::{JudgeError, Stop};
use crate::model::{Conclusion, Digest, Event};
use crate::pipeline::{Limits, PendingJob, Pipeline};
use crate::race::{Outcome, files_digest};
use crate::record::Recording;
use crate::store::{RaceEntry, Status, Store};
use anyhow::{Context, Result, anyhow, ensure};
use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

pub(super) struct CrashTests<'a> {
    /// Its name is the race's.
    request: &'a Request,
    path: &'a Path,
    stop: &'a Stop,
    /// It is held while a stream is judged, since one stream takes all the jobs.
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    store: Option<Arc<Store>>,
    streams: BTreeMap<Digest, Outcome>,
    deadline: Option<Instant>,
}

impl<'a> CrashTests<'a> {
    pub fn new(request: &'a Request, path: &'a Path, stop: &'a Stop) -> Self {
        Self { request, path, stop, seen: Mutex::default() }
    }

    /// Starts the budget anew, and returns its end.
    pub fn start_budget(&self) -> Option<Instant> {
        let deadline = self.request.limits.budget.and_then(|budget| Instant::now().checked_add(budget));
        self.seen().deadline = deadline;
        deadline
    }

    pub fn store(&self) -> Result<Arc<Store>> {
        self.open(&mut self.seen())
    }

    /// How many distinct streams there were, and how many of them are unjudged.
    pub fn counts(&self) -> (usize, usize) {
        let streams = &self.seen().streams;
        (streams.len(), streams.values().filter(|outcome| matches!(outcome, Outcome::Unjudged(_))).count())
    }

    /// For the first schedule, where a judge that cannot work is the user's mistake.
    pub fn first(&self, recording: &Recording) -> Result<()> {
        let (mut seen, digest) = (self.seen(), files_digest(&recording.stream));
        let outcome = self.until_red(&mut seen, recording)?;
        seen.streams.insert(digest, outcome);
        Ok(())
    }

    pub fn test(&self, recording: &Recording) -> Outcome {
        let (digest, mut seen) = (files_digest(&recording.stream), self.seen());
        if let Some(outcome) = seen.streams.get(&digest) {
            return outcome.clone();
        }
        let outcome = self.until_red(&mut seen, recording).unwrap_or_else(|error| match error.downcast_ref() {
            Some(JudgeError::Rejects(_)) => Outcome::Rejected,
            _ => Outcome::Unjudged(format!("{error:#}").lines().next().unwrap_or_default().into()),
        });
        seen.streams.insert(digest, outcome.clone());
        outcome
    }

    /// Judges a stream as `tearline run` would, and leaves it as the latest under the race's name.
    pub fn whole(&self, recording: &Recording) -> Result<Arc<Status>> {
        self.judge(&mut self.seen(), recording, self.request.limits)
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The race is entered before any stream of it, so that no stop leaves a green stream to speak for the race.
    fn open(&self, seen: &mut Seen) -> Result<Arc<Store>> {
        if let Some(store) = &seen.store {
            return Ok(store.clone());
        }
        let (store, name, verdict) = (Store::open(self.path)?, self.request.name(), Conclusion::Incomplete);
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

    fn until_red(&self, seen: &mut Seen, recording: &Recording) -> Result<Outcome> {
        let budget = seen.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let status = self.judge(seen, recording, Limits { budget, fail_fast: true, ..self.request.limits })?;
        Ok(match (status.entry.conclusion(), status.entry.totals.by_reason.keys().next()) {
            (Conclusion::Green | Conclusion::Bounded, _) => Outcome::Passed,
            (Conclusion::Red, _) => Outcome::Red,
            (Conclusion::Incomplete, Some(reason)) => Outcome::Unjudged(words::printable(reason)),
            (Conclusion::Incomplete, None) => Outcome::Unjudged("its stream was not judged to the end".into()),
        })
    }

    fn judge(&self, seen: &mut Seen, recording: &Recording, limits: Limits) -> Result<Arc<Status>> {
        let operates = recording.stream.events.iter().any(|event| matches!(event, Event::Operation(_)));
        ensure!(operates, "the program changed nothing in its working folder, so the judge has nothing to judge");
        let request = Request { limits, ..self.request.clone() };
        let job = request.job(recording.clone(), &PoolJudges::default(), self.stop)?;
        let run = Pipeline::start(
            self.open(seen)?,
            vec![PendingJob { name: job.name.clone(), record: Box::new(|_| Ok(job)) }],
        )?;
        while !run.snapshot().finished && !self.stop.requested() {
            thread::sleep(Duration::from_millis(2));
        }
        run.cancel();
        let mut snapshot = run.finish();
        match snapshot.errors.pop() {
            Some((_, message)) => Err(anyhow!(message)),
            None => snapshot.streams.pop().context("stopped before any state was judged"),
        }
    }
}
