//! Notes a run in the store before it records, so that an earlier result cannot pass for it.
//!
//! A name that the user did not choose is noted only if the store has it. A slip in a script's or a
//! program's name gives a name of its own, which the corrected command would never clear.

use super::{PoolJudges, Request, catalog::read_if_any};
use crate::{pipeline::Source, store::Attempt};
use anyhow::{Result, anyhow};
use std::{collections::BTreeSet, path::Path, sync::Arc};

/// The names that a store has results under, each with whether it is a race's. None if it is empty.
type Held = Option<BTreeSet<(String, bool)>>;

fn held(path: &Path) -> Result<Held> {
    let Some(store) = read_if_any(path)? else { return Ok(None) };
    let streams = store.names()?.into_iter().map(|(name, _)| (name, false));
    Ok(Some(streams.chain(store.races()?.into_iter().map(|race| (race.name, true))).collect()))
}

fn begin(name: String, race: bool, is_chosen: bool, held: &Held, store: &Path) -> Result<Option<Attempt>> {
    let is_noted = is_chosen || held.as_ref().is_some_and(|held| held.contains(&(name.clone(), race)));
    is_noted.then_some(Attempt { name, race, error: None }).map(|it| Ok(it.keep(store).map(|()| it)?)).transpose()
}

fn end<T>(attempt: Option<Attempt>, store: &Path, result: Result<T>) -> Result<T> {
    if let (Some(attempt), Err(error)) = (attempt, &result) {
        // It stands without its reason too, and the first error is the one to tell.
        Attempt { error: Some(format!("{error:#}")), ..attempt }.keep(store).ok();
    }
    result
}

impl Request {
    /// `start` is to record the stream and hand it to the pipeline, whose entering it clears the attempt.
    pub fn attempt<T>(&self, store: &Path, start: impl FnOnce() -> Result<T>) -> Result<T> {
        self.validate()?;
        self.attempt_as(self.name(), false, store, start)
    }

    /// A mistyped file makes no store.
    pub(super) fn attempt_as<T>(
        &self,
        name: String,
        race: bool,
        store: &Path,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let held = held(store)?;
        let is_chosen = self.name.is_some() && (held.is_some() || self.has_its_files());
        end(begin(name, race, is_chosen, &held, store)?, store, work())
    }
}

/// All are noted now, since some may never get their turn. One that cannot be noted fails when its turn comes.
pub(super) fn sources(requests: Vec<Request>, judges: &Arc<PoolJudges>, store: &Path) -> Vec<Source> {
    let held = held(store);
    let source = |request: Request| {
        let (name, judges, store) = (request.name(), judges.clone(), store.to_owned());
        let held = held.as_ref().map_err(|error| anyhow!("{error:#}"));
        let attempt = held.and_then(|held| begin(name.clone(), false, request.name.is_some(), held, &store));
        let record = move |stop: &_| attempt.and_then(|attempt| end(attempt, &store, request.prepare(&judges, stop)));
        Source { name, record: Box::new(|stop| record(stop).map_err(|error| format!("{error:#}"))) }
    };
    requests.into_iter().map(source).collect()
}
