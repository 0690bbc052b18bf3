//! The runs of an export, and the copies of their inputs.
//!
//! A copy is kept under the hash of its contents. The paths in a run are only ever looked at, or made inside a
//! replay's own scratch space.

use super::limits::ImportLimits;
use super::packing::Sections;
use super::recordings;
use super::stream::ExportedStream;
use crate::model::Digest;
use crate::record::Recording;
use crate::scheduler::{self, Run};
use crate::store::{Bookmark, BookmarkPlace, RunEntry, Store, StoredRun, StoredStream, add_bookmarks, input_files};
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::Arc;

const RUNS: &str = "runs";
const INPUTS: &str = "inputs";

#[derive(Serialize, Deserialize)]
struct ExportedRun {
    entry: RunEntry,
    run: Run,
    /// Nothing stands for that of the export's stream.
    recording: Option<Recording>,
    bookmarks: Vec<(usize, String)>,
}

/// The run that was exported, and then its peer.
#[derive(Default)]
pub(super) struct ExportedRuns {
    runs: Vec<ExportedRun>,
    copies: BTreeMap<Digest, Bytes>,
}

/// Verifies a run whose inputs are to be packed, and gives it the values of the variables that it needs.
pub type Settle<'a> = &'a dyn Fn(&mut StoredRun) -> Result<()>;

fn hash(bytes: &[u8]) -> Digest {
    Digest(Sha256::digest(bytes).into())
}

pub(super) fn pack(
    run: StoredRun,
    stream: Option<&StoredStream>,
    inputs: Option<Settle>,
    sections: &mut Sections,
    carried: &mut ExportSummary,
) -> Result<()> {
    let peer = run.peer()?;
    let stream = stream.map(|it| &it.status.entry);
    let mut packed = ExportedRuns::default();
    for mut opened in [run].into_iter().chain(peer) {
        if let Some(settle) = inputs {
            settle(&mut opened)?;
            for (path, contents) in input_files(&opened.run) {
                let from = if opened.entry.packed { opened.store.input_path(contents) } else { path.into() };
                let bytes = fs::read(&from).with_context(|| format!("cannot read {}", from.display()))?;
                ensure!(hash(&bytes) == contents, "{} has changed since the run", from.display());
                packed.copies.insert(contents, bytes.into());
                carried.inputs.insert(path.to_string_lossy().into());
            }
        }
        let bookmarks = opened.bookmarks()?.into_iter().filter_map(|Bookmark { place, note }| match place {
            BookmarkPlace::Step(step) => Some((step, note)),
            BookmarkPlace::State(_) => None,
        });
        let bookmarks = bookmarks.collect();
        let StoredRun { entry, run, recording, .. } = opened;
        recordings::check(&recording, &ImportLimits::new(u32::MAX)).context("an import would refuse its stream")?;
        let variables = scheduler::shown_variables(&run.command.environment);
        carried.variables.extend(variables.map(|(name, _)| name.to_string_lossy().into()));
        carried.runs.push(entry.id);
        let recording = stream.is_none_or(|stream| stream.recording != entry.recording).then_some(recording);
        let stream = stream.map(|stream| stream.id).filter(|_| packed.runs.is_empty());
        packed.runs.push(ExportedRun {
            entry: RunEntry { packed: inputs.is_some(), stream, ..entry },
            run,
            recording,
            bookmarks,
        });
    }
    sections.0.insert(RUNS.into(), postcard::to_stdvec(&packed.runs)?);
    if inputs.is_some() {
        sections.0.insert(INPUTS.into(), postcard::to_stdvec(&Vec::from_iter(packed.copies.values()))?);
    }
    Ok(())
}

impl ExportedRuns {
    pub fn take(sections: &mut Sections, limits: &ImportLimits) -> Result<Self> {
        let Some(runs) = sections.0.remove(RUNS) else { return Ok(Self::default()) };
        let runs: Vec<ExportedRun> = limits.decode(RUNS, &runs)?;
        runs.iter().flat_map(|packed| &packed.recording).try_for_each(|it| recordings::check(it, limits))?;
        let copies: Vec<Bytes> = sections.0.remove(INPUTS).map_or(Ok(Vec::new()), |it| limits.decode(INPUTS, &it))?;
        Ok(Self { runs, copies: copies.into_iter().map(|bytes| (hash(&bytes), bytes)).collect() })
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Checks all that other code takes for granted of a run, and gives each its recording.
    pub fn check(mut self, export: Option<&ExportedStream>) -> Result<Self> {
        let ids: Vec<_> = self.runs.iter().map(|packed| packed.entry.id).collect();
        for ExportedRun { entry, run, recording, bookmarks } in &mut self.runs {
            let own = recording.take().or_else(|| export.map(|export| export.recording.clone()));
            let recording = recording.insert(own.context("a run has no recording")?);
            let are_sound = run.steps.iter().all(|step| {
                let has_preemptions = run.preemptions.get(step.preemptions.clone()).is_some();
                has_preemptions && run.thread(step.thread).is_some() && step.events <= recording.stream.events.len()
            });
            let is_whole =
                entry.id == run.id && run.steps.len() as u64 == run.step_count && entry.patience.as_secs() < 1 << 32;
            ensure!(are_sound && is_whole && recording.origin.is_program(), "a run is malformed");
            ensure!(bookmarks.iter().all(|(step, _)| *step < run.steps.len()), "a bookmark is on no step of its run");
            for (path, contents) in input_files(run).filter(|_| entry.packed) {
                ensure!(self.copies.contains_key(&contents), "it has no true copy of {}", path.display());
            }
            *entry = RunEntry {
                steps: run.step_count,
                preemptions: run.preemptions.len(),
                stream: entry.stream.filter(|id| export.is_some_and(|export| export.entry.id == *id)),
                peer: entry.peer.filter(|id| ids.contains(id)),
                recording: Digest::of(recording),
                imported: true,
                ..entry.clone()
            };
        }
        Ok(self)
    }

    /// A run that was made here stays as it is, and gains only bookmarks and copies of its inputs.
    pub fn admit(self, store: &Arc<Store>, allow: bool) -> Result<Vec<StoredRun>> {
        self.copies.iter().try_for_each(|(contents, bytes)| store.keep_input(*contents, bytes))?;
        let mut admitted = Vec::new();
        for ExportedRun { entry, run, recording, bookmarks } in self.runs {
            let recording = recording.context("a run has no recording")?;
            let known = store.run_entry(entry.id)?;
            let keeps = |known: &RunEntry| !known.imported || known.packed && !entry.packed;
            let mut opened = match known.filter(keeps) {
                Some(known) => StoredRun::new(store.clone(), known)?,
                None => StoredRun { store: store.clone(), entry, run, recording },
            };
            let has_copies = input_files(&opened.run).all(|(_, contents)| self.copies.contains_key(&contents));
            opened.entry.packed |= has_copies && !self.copies.is_empty();
            let own = opened.entry.stream.map(|id| store.run_of(id)).transpose()?.flatten().filter(|it| !it.imported);
            opened.entry.stream.take_if(|_| opened.entry.imported && own.is_some());
            store.adopt_run(&opened.entry, &opened.run, &opened.recording)?;
            let bookmarks = bookmarks.into_iter().filter(|(step, _)| *step < opened.run.steps.len());
            let bookmarks = bookmarks.map(|(step, note)| Bookmark { place: BookmarkPlace::Step(step), note });
            store.edit_bookmarks(opened.entry.id, |known| add_bookmarks(known, bookmarks.collect()))?;
            if allow && opened.entry.imported {
                opened.allow(true)?;
            }
            admitted.push(opened);
        }
        Ok(admitted)
    }
}

/// What an export gives away, besides what the program wrote and printed.
#[derive(Default, Serialize)]
pub struct ExportSummary {
    pub bytes: u64,
    pub runs: Vec<Digest>,
    /// The files whose contents it has.
    pub inputs: BTreeSet<String>,
    /// The variables whose values it has.
    pub variables: BTreeSet<String>,
}
