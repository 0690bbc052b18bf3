//! Notes a run in the store before it records, so that an earlier result cannot pass for it.
//!
//! A new name that the user did not choose is noted only once its run has been recorded. A mistake in a script's or a
//! program's name gives a name of its own, which the corrected command would never clear.

use super::Request;
use crate::log::OrLog;
use crate::pipeline::{PendingJob, StreamJob};
use crate::search::Stop;
use crate::store::{Attempt, read_if_any};
use anyhow::{Result, anyhow};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The names that a store has results under, each with whether it is a race's. None if it is empty.
type StoredNames = Option<BTreeSet<(String, bool)>>;

fn held(path: &Path) -> Result<StoredNames> {
    let Some(store) = read_if_any(path)? else { return Ok(None) };
    let streams = store.names()?.into_iter().map(|(name, _)| (name, false));
    Ok(Some(streams.chain(store.races()?.into_iter().map(|race| (race.name, true))).collect()))
}

/// An attempt, which may not be in its store yet.
pub struct OpenAttempt {
    attempt: Attempt,
    pub store: PathBuf,
    is_noted: bool,
}

impl OpenAttempt {
    fn new(name: String, race: bool, is_chosen: bool, held: &StoredNames, store: &Path) -> Result<Self> {
        let is_due = is_chosen || held.as_ref().is_some_and(|held| held.contains(&(name.clone(), race)));
        let mut open_attempt = Self { attempt: Attempt::new(name, race), store: store.into(), is_noted: false };
        is_due.then(|| open_attempt.noted()).transpose()?;
        Ok(open_attempt)
    }

    pub fn noted(&mut self) -> Result<Attempt> {
        if !std::mem::replace(&mut self.is_noted, true) {
            self.attempt.keep(&self.store)?;
        }
        Ok(self.attempt.clone())
    }

    pub fn during<T>(mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let result = work(&mut self);
        if let Err(error) = &result
            && self.attempt.stands(&self.store).unwrap_or(false)
        {
            // It stands without its reason too, and the first error is the one to tell.
            self.attempt.failed(format!("{error:#}")).keep(&self.store).or_log("note why a run failed");
        }
        result
    }

    fn job(&mut self, request: &Request, stop: &Stop) -> Result<StreamJob> {
        let job = request.prepare_after(read_if_any(&self.store)?, stop)?;
        Ok(StreamJob { attempt: (!request.is_demo).then(|| self.noted()).transpose()?, ..job })
    }
}

impl Request {
    /// Records the stream, and only then has `start` lock the store, so that another tearline can write meanwhile.
    pub fn start<T>(&self, store: &Path, stop: &Stop, start: impl FnOnce(StreamJob) -> Result<T>) -> Result<T> {
        or_refused(self.validate(), self.name.as_deref(), false, store)?;
        self.begin(self.name(), false, store)?.during(|attempt| start(attempt.job(self, stop)?))
    }

    /// A mistyped file makes no store.
    pub fn begin(&self, name: String, race: bool, store: &Path) -> Result<OpenAttempt> {
        let held = held(store)?;
        let is_chosen = self.name.is_some() && (held.is_some() || self.source.has_its_files());
        OpenAttempt::new(name, race, is_chosen, &held, store)
    }
}

/// Options that are refused are an attempt too, if they name one and there is a store.
pub fn or_refused<T>(options: Result<T>, name: Option<&str>, race: bool, store: &Path) -> Result<T> {
    match (options, name) {
        (Err(error), Some(name)) if held(store).is_ok_and(|held| held.is_some()) => {
            OpenAttempt::new(name.into(), race, true, &None, store)?.during(|_| Err(error))
        }
        (options, _) => options,
    }
}

/// The streams of a refused suite are not known, so the file stands for them until it can be read.
pub fn or_refused_suite<T>(streams: Result<T>, file: &Path, store: &Path) -> Result<T> {
    let Ok(file) = file.canonicalize() else { return streams };
    let name = format!("suite {}", file.display());
    let streams = or_refused(streams, Some(&name), false, store)?;
    Attempt::clear(store, &name, false)?;
    Ok(streams)
}

/// All are noted now, since some may never get their turn. One that cannot be noted fails when its turn comes.
pub fn pending_jobs(requests: Vec<Request>, store: &Path) -> Vec<PendingJob> {
    let held = held(store);
    let source = |request: Request| {
        let name = request.name();
        let held = held.as_ref().map_err(|error| anyhow!("{error:#}"));
        let is_chosen = request.name.is_some() && !request.is_demo;
        let open_attempt = held.and_then(|held| OpenAttempt::new(name.clone(), false, is_chosen, held, store));
        let record = move |stop: &_| open_attempt?.during(|open_attempt| open_attempt.job(&request, stop));
        PendingJob { name, record: Box::new(|stop| record(stop).map_err(|error| format!("{error:#}"))) }
    };
    requests.into_iter().map(source).collect()
}
