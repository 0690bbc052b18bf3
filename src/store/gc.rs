//! Decides what a store can do without. docs/design/store.md gives the rules.

use super::runs::{self, RunEntry};
use super::sweep::{Kept, bytes_in};
use super::{Store, consent, gate, run, run_names};
use crate::model::Digest;
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeSet;
use std::path::Path;

#[derive(Serialize)]
pub struct Collected {
    pub streams: Vec<Removed>,
    pub runs: Vec<Removed>,
    pub bytes_freed: u64,
    pub bytes_left: u64,
    pub dry_run: bool,
}

#[derive(Serialize)]
pub struct Removed {
    pub id: Digest,
    pub name: String,
}

pub fn gc(path: &Path, dry_run: bool) -> Result<Collected> {
    // Reading comes first, so that no store is made where there is none.
    let (reader, before) = (Store::read(path)?, bytes_in(path)?);
    let store = if dry_run {
        reader
    } else {
        drop(reader);
        Store::open(path)?
    };
    let kept = wanted(&store)?;
    let removed = |all: Vec<(Digest, String)>, kept: &BTreeSet<Digest>| {
        all.into_iter().filter(|(id, _)| !kept.contains(id)).map(|(id, name)| Removed { id, name }).collect()
    };
    let streams = removed(store.entries()?.into_iter().map(|it| (it.id, it.name)).collect(), &kept.streams);
    let runs = removed(store.run_entries()?.into_iter().map(|it| (it.id, it.name)).collect(), &kept.runs);
    if !dry_run {
        store.sweep(&kept)?;
    }
    drop(store);
    let bytes_left = bytes_in(path)?;
    Ok(Collected { streams, runs, bytes_freed: before.saturating_sub(bytes_left), bytes_left, dry_run })
}

fn wanted(store: &Store) -> Result<Kept> {
    let entries = store.entries()?;
    let all_runs = run_names::list_runs(store)?;
    let mut kept = Kept::default();
    let is_bookmarked = |id| store.bookmarks(id).map(|bookmarks| !bookmarks.is_empty());
    kept.streams.extend(store.names()?.into_iter().map(|(_, id)| id));
    for (red, _) in gate::standing_reds(store)? {
        (if red.race { &mut kept.runs } else { &mut kept.streams }).extend(red.stream);
    }
    for entry in &entries {
        kept.streams.extend(is_bookmarked(entry.id)?.then_some(entry.id));
    }
    for stream in &kept.streams {
        kept.runs.extend(store.run_of(*stream)?.map(|run| run.id));
    }
    // No name points at a fork's run, or at one that was imported alone, and so nothing ever replaces it.
    let races: Vec<_> = store.races()?.into_iter().map(|race| race.name).collect();
    let is_raced = |run: &RunEntry| races.iter().any(|race| run.race_name() == Some(race));
    for (run, latest) in &all_runs {
        if *latest || run.stream.is_none() && (run.imported || !is_raced(run)) || is_bookmarked(run.id)? {
            kept.runs.insert(run.id);
        }
    }
    let peers = all_runs.iter().filter(|(run, _)| kept.runs.contains(&run.id)).filter_map(|(run, _)| run.peer);
    kept.runs.extend(peers.collect::<Vec<_>>());
    // A run can have one stream under a name, and another under its id.
    kept.streams.extend(all_runs.iter().filter(|(_, latest)| *latest).filter_map(|(run, _)| run.stream));
    for entry in store.run_entries()?.iter().filter(|run| kept.runs.contains(&run.id)) {
        kept.streams.extend(entry.stream);
        if entry.imported || entry.packed {
            let run = store.run(entry.id)?;
            kept.consent.insert(run::run_terms(entry, &run));
            kept.inputs.extend(runs::input_files(&run).filter(|_| entry.packed).map(|(_, contents)| contents));
        }
    }
    kept.consent.extend(entries.iter().filter(|entry| kept.streams.contains(&entry.id)).map(consent::terms));
    Ok(kept)
}
