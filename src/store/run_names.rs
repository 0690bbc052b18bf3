//! The runs of a store: listing them, and finding one.

use super::Store;
use super::entries::{Status, StreamEntry};
use super::names::{is_short_for, lookup};
use super::run::StoredRun;
use super::runs::{RunEntry, SUFFIX, VM_SUFFIX};
use super::stream::StoredStream;
use anyhow::{Context, Result, bail};
use std::collections::BTreeSet;
use std::sync::Arc;

pub enum StreamOrRun {
    Stream(Box<Status>),
    Run(Box<RunEntry>),
}

/// A stream with the run that gave it, or a run with its stream. There is at least one of them.
pub struct StreamAndRun {
    pub stream: Option<StoredStream>,
    pub run: Option<StoredRun>,
    /// It is the run that was named.
    pub is_run: bool,
}

impl StoredStream {
    /// The run that gave this stream under its name.
    pub fn run(&self) -> Result<Option<StoredRun>> {
        self.store.run_under(&self.status.entry)?.map(|entry| StoredRun::new(self.store.clone(), entry)).transpose()
    }
}

impl StreamAndRun {
    pub fn find(store: Arc<Store>, wanted: &str) -> Result<Self> {
        let (status, entry, is_run) = match find_either(&store, wanted)? {
            StreamOrRun::Stream(status) => (Some((*status).clone()), store.run_under(&status.entry)?, false),
            StreamOrRun::Run(entry) => (entry.stream.map(|id| store.status(id)).transpose()?, Some(*entry), true),
        };
        let stream = status.map(|status| StoredStream::new(store.clone(), Arc::new(status))).transpose()?;
        Ok(Self { stream, run: entry.map(|entry| StoredRun::new(store, entry)).transpose()?, is_run })
    }
}

/// A stream comes before a run.
pub fn find_either(store: &Store, wanted: &str) -> Result<StreamOrRun> {
    if let Some(status) = lookup(store, wanted)? {
        return Ok(StreamOrRun::Stream(status.into()));
    }
    let unknown = || format!("no stream has the name or id {wanted:?}, and no run; `tearline ls` lists them");
    Ok(StreamOrRun::Run(find_run(store, wanted)?.with_context(unknown)?.into()))
}

/// The runs of the latest races and streams, once for each name, and then the others, each with whether it is such a one.
pub fn list_runs(store: &Store) -> Result<Vec<(RunEntry, bool)>> {
    let mut latest: Vec<_> = names(store)?.into_iter().map(|(_, entry)| entry).collect();
    for (name, id) in store.names()? {
        if let Some(stream) = store.entry(id)? {
            latest.extend(store.run_under(&StreamEntry { name, ..stream })?);
        }
    }
    let ids: BTreeSet<_> = latest.iter().map(|entry| entry.id).collect();
    let others = store.run_entries()?.into_iter().filter(|entry| !ids.contains(&entry.id)).map(|entry| (entry, false));
    let mut runs: Vec<_> = latest.into_iter().map(|entry| (entry, true)).chain(others).collect();
    runs.sort_by_cached_key(|(entry, latest)| (!latest, entry.name.clone(), entry.id));
    runs.dedup_by(|(one, _), (other, _)| (one.id, &one.name) == (other.id, &other.name));
    Ok(runs)
}

/// Takes a run's name, or a unique prefix of its id, or the short form of a name, or a stream that a run gave.
fn find_run(store: &Store, wanted: &str) -> Result<Option<RunEntry>> {
    let names = names(store)?;
    let entries = store.run_entries()?;
    let prefix = wanted.to_lowercase();
    let named = |is_it: &dyn Fn(&str) -> bool| -> Vec<RunEntry> {
        names.iter().filter(|(name, _)| is_it(name)).map(|(_, entry)| entry.clone()).collect()
    };
    let such = |is_it: &dyn Fn(&RunEntry) -> bool| entries.iter().filter(|it| is_it(it)).cloned().collect();
    let is_short = |name: &str| is_short_for(wanted, name.trim_end_matches(VM_SUFFIX).trim_end_matches(SUFFIX));
    let mut found = named(&|name| name == wanted);
    // Where `run` and a race share a name, only a failure of the race comes before the stream's own run.
    if store.names()?.iter().any(|(name, _)| name == wanted) {
        let own = lookup(store, wanted)?.map(|status| store.run_under(&status.entry)).transpose()?.flatten();
        if let Some(own) = own.filter(|own| own.name == wanted && found.iter().all(|raced| !raced.failed)) {
            return Ok(Some(own));
        }
    } else if found.is_empty() {
        found = such(&|entry| !prefix.is_empty() && entry.id.to_string().starts_with(&prefix));
    }
    if found.is_empty()
        && let Some(status) = lookup(store, wanted)?
    {
        found.extend(store.run_under(&status.entry)?);
    }
    if found.is_empty() {
        found = named(&is_short);
    }
    if found.is_empty() {
        found = such(&|entry| entry.name == wanted || is_short_for(wanted, &entry.name));
    }
    // An import brings the runs of a race, and not the race.
    for failed in [true, false] {
        if found.is_empty() {
            let is_its = |entry: &RunEntry| entry.race_name().is_some_and(|race| race == wanted || is_short(race));
            found = such(&|entry| entry.imported && entry.failed == failed && is_its(entry));
        }
    }
    if found.windows(2).any(|pair| pair[0].id != pair[1].id) {
        let several: Vec<_> = found.iter().map(|entry| format!("{} ({})", entry.id.short(), entry.name)).collect();
        bail!("{wanted:?} could be any of the runs {}", several.join(", "));
    }
    Ok(found.into_iter().min_by_key(|entry| !entry.failed))
}

pub(super) fn require_run(store: &Store, wanted: &str) -> Result<RunEntry> {
    let is_stream = lookup(store, wanted).is_ok_and(|status| status.is_some());
    find_run(store, wanted)?.with_context(|| match is_stream {
        true => format!("{wanted} is a stream with no run: only a program that was scheduled has one"),
        false => format!("no run has the name or id {wanted:?}; `tearline ls` lists them"),
    })
}

/// A race's own name stands for its failing run, if it has one.
fn names(store: &Store) -> Result<Vec<(String, RunEntry)>> {
    let mut names = Vec::new();
    for race in store.races()? {
        let runs = store.runs_of_race(&race)?;
        names.extend(runs.first().map(|entry| (race.name.clone(), entry.clone())));
        let role = |entry: &RunEntry| if Some(entry.id) == race.failing_run { "failing" } else { "passing" };
        names.extend(runs.into_iter().map(|entry| (format!("{}/{}", race.name, role(&entry)), entry)));
    }
    Ok(names)
}
