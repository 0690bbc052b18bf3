//! The runs of a store: listing them, and finding one.

use super::OpenedRun;
use crate::{
    app::{
        Opened,
        catalog::{is_short_for, lookup},
    },
    model::Digest,
    store::{RunEntry, Status, Store},
};
use anyhow::{Context, Result, bail};
use std::{collections::BTreeSet, sync::Arc};

pub enum Found {
    Stream(Box<Status>),
    Run(Box<RunEntry>),
}

/// A stream with the run that gave it, or a run with its stream. There is at least one of them.
pub struct Both {
    pub stream: Option<Opened>,
    pub run: Option<OpenedRun>,
    /// It is the run that was named.
    pub is_run: bool,
}

impl Opened {
    /// The latest run that gave this stream.
    pub fn run(&self) -> Result<Option<OpenedRun>> {
        self.store.run_of(self.status.entry.id)?.map(|entry| OpenedRun::new(self.store.clone(), entry)).transpose()
    }
}

impl Both {
    pub fn find(store: Arc<Store>, wanted: &str) -> Result<Self> {
        let (status, entry, is_run) = match find_either(&store, wanted)? {
            Found::Stream(status) => (Some((*status).clone()), store.run_of(status.entry.id)?, false),
            Found::Run(entry) => (entry.stream.map(|id| store.status(id)).transpose()?, Some(*entry), true),
        };
        let stream = status.map(|status| Opened::new(store.clone(), Arc::new(status))).transpose()?;
        Ok(Self { stream, run: entry.map(|entry| OpenedRun::new(store, entry)).transpose()?, is_run })
    }
}

/// A stream comes before a run.
pub fn find_either(store: &Store, wanted: &str) -> Result<Found> {
    if let Some(status) = lookup(store, wanted)? {
        return Ok(Found::Stream(status.into()));
    }
    let unknown = || format!("no stream has the name or id {wanted:?}, and no run; `tearline ls` lists them");
    Ok(Found::Run(find_run(store, wanted)?.with_context(unknown)?.into()))
}

/// The runs of the latest races and streams, and then the others, each with whether it is such a one.
pub fn list_runs(store: &Store) -> Result<Vec<(RunEntry, bool)>> {
    let mut latest: BTreeSet<_> = names(store)?.into_iter().map(|(_, id)| id).collect();
    for (_, stream) in store.names()? {
        latest.extend(store.run_of(stream)?.map(|entry| entry.id));
    }
    let mut runs: Vec<_> =
        store.run_entries()?.into_iter().map(|entry| (entry.clone(), latest.contains(&entry.id))).collect();
    runs.sort_by_cached_key(|(entry, latest)| (!latest, entry.name.clone()));
    Ok(runs)
}

/// Takes a run's name, or a unique prefix of its id, or the short form of a name, or a stream that a run gave.
fn find_run(store: &Store, wanted: &str) -> Result<Option<RunEntry>> {
    let (names, entries, prefix) = (names(store)?, store.run_entries()?, wanted.to_lowercase());
    let named = |is_it: &dyn Fn(&str) -> bool| -> BTreeSet<Digest> {
        names.iter().filter(|(name, _)| is_it(name)).map(|(_, id)| *id).collect()
    };
    let such = |is_it: &dyn Fn(&RunEntry) -> bool| entries.iter().filter(|it| is_it(it)).map(|it| it.id).collect();
    let mut found = named(&|name| name == wanted);
    if found.is_empty() && !store.names()?.iter().any(|(name, _)| name == wanted) {
        found = such(&|entry| !prefix.is_empty() && entry.id.to_string().starts_with(&prefix));
    }
    if found.is_empty()
        && let Some(status) = lookup(store, wanted)?
    {
        found.extend(store.run_of(status.entry.id)?.map(|entry| entry.id));
    }
    if found.is_empty() {
        found = named(&|name| is_short_for(wanted, name.trim_end_matches(super::racing::SUFFIX)));
    }
    if found.is_empty() {
        found = such(&|entry| entry.name == wanted || is_short_for(wanted, &entry.name));
    }
    let found: Vec<_> = entries.into_iter().filter(|entry| found.contains(&entry.id)).collect();
    if let [_, _, ..] = found[..] {
        let several: Vec<_> = found.iter().map(|entry| format!("{} ({})", entry.id.short(), entry.name)).collect();
        bail!("{wanted:?} could be any of the runs {}", several.join(", "));
    }
    Ok(found.into_iter().next())
}

pub(super) fn require_run(store: &Store, wanted: &str) -> Result<RunEntry> {
    let is_stream = lookup(store, wanted).is_ok_and(|status| status.is_some());
    find_run(store, wanted)?.with_context(|| match is_stream {
        true => format!("{wanted} is a stream with no run: only a program that was scheduled has one"),
        false => format!("no run has the name or id {wanted:?}; `tearline ls` lists them"),
    })
}

/// A race's own name stands for its failing run, if it has one.
fn names(store: &Store) -> Result<Vec<(String, Digest)>> {
    let names = store.races()?.into_iter().flat_map(|race| {
        let ids = [
            ("", race.failing_run.or(race.passing_run)),
            ("/failing", race.failing_run),
            ("/passing", race.passing_run),
        ];
        ids.into_iter().filter_map(move |(role, id)| Some((format!("{}{role}", race.name), id?)))
    });
    Ok(names.collect())
}
