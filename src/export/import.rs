//! Merges exports into a store.
//!
//! Verdicts that were judged here are read and never written. The merge goes under keys of its own,
//! and the stream's entry points there until the stream is next judged here.

use super::container::STREAM;
use super::limits::ImportLimits;
use super::packing::Sections;
use super::runs::ExportedRuns;
use super::stream::ExportedStream;
use super::verdicts;
use crate::judge::changed_file;
use crate::judge::command::Commands;
use crate::model::{Diagram, Digest, Totals};
use crate::search::Outputs;
use crate::store::{
    Arrival, Effort, SegmentOutline, Status, Store, StoredRun, StreamEntry, add_bookmarks, needs_consent, terms,
};
use anyhow::{Context, Result, ensure};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct ImportOptions {
    /// The name to take, even from another stream.
    pub name: Option<String>,
    pub allow_commands: bool,
    /// The most that one file may unpack to. It limits the work on it as well.
    pub limit_mebibytes: u32,
}

pub struct ImportSummary {
    pub streams: Vec<Imported>,
    pub runs: Vec<StoredRun>,
}

/// A stream as it stands after an import.
pub struct Imported {
    pub status: Status,
    pub bookmarks: usize,
    /// Its commands may run, or it has none.
    pub may_run: bool,
    pub warnings: Vec<String>,
}

/// One stream, with what the store and the files have of it.
struct Merged {
    export: ExportedStream,
    status: Status,
    /// The store has the stream as it was judged here, so its commands are the user's own.
    is_own: bool,
}

/// Takes every file, or none.
pub fn import(store: &Path, files: &[PathBuf], options: &ImportOptions) -> Result<ImportSummary> {
    let (mut parcels, mut runs): (Vec<(&PathBuf, ExportedStream)>, _) = (Vec::new(), Vec::new());
    for file in files {
        let (export, its_runs) = read(file, options.limit_mebibytes).with_context(|| cannot_import(file))?;
        runs.push(its_runs);
        let Some(export) = export else { continue };
        match parcels.iter_mut().find(|(_, known)| known.entry.id == export.entry.id) {
            Some((_, known)) => combine(known, export).with_context(|| cannot_import(file))?,
            None => parcels.push((file, export)),
        }
    }
    ensure!(
        options.name.is_none() || parcels.len() == 1,
        "--name names one stream, and the files hold {}",
        if parcels.is_empty() { "none" } else { "several" }
    );
    let store = Arc::new(Store::open(store)?);
    let mut names: BTreeMap<_, _> = store.names()?.into_iter().collect();
    let mut streams = Vec::new();
    for (file, export) in parcels {
        let mut merged = merge(&store, export).with_context(|| cannot_import(file))?;
        take_name(&mut merged, &mut names, options).with_context(|| cannot_import(file))?;
        streams.push(merged);
    }
    store.import(streams.iter().map(|Merged { export, status, .. }| Arrival {
        status,
        recording: &export.recording,
        verdicts: status.entry.imported.then_some(&export.verdicts),
    }))?;
    let finish = |Merged { export, status, is_own }: Merged| {
        let entry = &status.entry;
        if needs_consent(entry) && (options.allow_commands || is_own) {
            store.set_consent(terms(entry), true)?;
        }
        let bookmarks = store.edit_bookmarks(entry.id, |known| add_bookmarks(known, export.bookmarks))?;
        let may_run = !needs_consent(entry) || store.has_consent(terms(entry));
        Ok(Imported { status, bookmarks, may_run, warnings: export.warnings })
    };
    let streams = streams.into_iter().map(finish).collect::<Result<_>>()?;
    let runs = runs.into_iter().map(|runs| runs.admit(&store, options.allow_commands)).collect::<Result<Vec<_>>>()?;
    Ok(ImportSummary { streams, runs: runs.into_iter().flatten().collect() })
}

fn read(file: &Path, limit_mebibytes: u32) -> Result<(Option<ExportedStream>, ExportedRuns)> {
    let mut sections = Sections::unpack(File::open(file)?, limit_mebibytes)?;
    let limits = ImportLimits::new(limit_mebibytes);
    let unchecked = ExportedRuns::take(&mut sections, &limits)?;
    let has_stream = sections.0.contains_key(STREAM) || unchecked.is_empty();
    let export = has_stream.then(|| ExportedStream::read(sections, limits)).transpose()?;
    let runs = unchecked.check(export.as_ref())?;
    Ok((export, runs))
}

fn cannot_import(file: &Path) -> String {
    format!("cannot import {}", file.display())
}

/// What an id stands for besides the stream, and cannot be checked against it.
fn judge_of(entry: &StreamEntry) -> Digest {
    let commands = entry.commands.clone().map(Commands::for_elsewhere);
    Digest::of(&(commands, entry.is_program, entry.profile.version, &entry.profile.bits))
}

fn ensure_same_judge(known: &StreamEntry, new: &StreamEntry) -> Result<()> {
    ensure!(judge_of(known) == judge_of(new), "it has the id of {}, and another judge", known.name);
    Ok(())
}

/// Shares can have one judge's version and yet differ in a file that only some crash states lead to.
fn join_outside(mut known: BTreeSet<(Digest, Digest)>, new: &StreamEntry) -> Result<BTreeSet<(Digest, Digest)>> {
    let files: BTreeSet<_> = known.iter().map(|(file, _)| *file).collect();
    let agrees = new.outside.iter().all(|used| known.contains(used) || !files.contains(&used.0));
    ensure!(agrees, "its commands used an outside file that differs from the one behind the rest of {}", new.name);
    known.extend(&new.outside);
    Ok(known)
}

/// Adds a file to an earlier one of the same stream.
fn combine(known: &mut ExportedStream, new: ExportedStream) -> Result<()> {
    ensure_same_judge(&known.entry, &new.entry)?;
    known.entry.outside = join_outside(known.entry.outside.clone(), &new.entry)?;
    for ((segment, mine), theirs) in known.plan.segments.iter().zip(&mut known.verdicts).zip(new.verdicts) {
        verdicts::merge(&mut mine.0, &theirs.0, segment, &new.limits)?;
        add_outputs(&mut mine.1, theirs.1);
    }
    known.bookmarks.extend(new.bookmarks);
    known.warnings.extend(new.warnings);
    known.warnings.dedup();
    Ok(())
}

fn merge(store: &Store, mut export: ExportedStream) -> Result<Merged> {
    let ExportedStream { entry, keys, plan, verdicts, limits, recording, .. } = &mut export;
    // Damage there should stop the import before it has changed anything.
    store.bookmarks(entry.id)?;
    let known = store.entry(entry.id)?;
    let is_own = known.as_ref().is_some_and(|known| !known.imported);
    if let Some(known) = known {
        ensure_same_judge(&known, entry)?;
        *recording = store.recording(known.recording)?;
        let outside = join_outside(store.status(known.id)?.outside(), entry)?;
        *entry = StreamEntry { name: entry.name.clone(), outside, imported: true, effort: Effort::default(), ..known };
    }
    let (mut outlines, mut tallies) = (Vec::new(), Vec::new());
    let mut adds = false;
    let mut unjudged_depths = BTreeSet::new();
    let judge = judge_of(entry);
    (entry.totals, entry.bound_covered) = (Totals::default(), true);
    for ((segment, key), theirs) in plan.segments.iter().zip(keys.iter()).zip(verdicts) {
        let local = SegmentOutline::of(segment, *key);
        let outline = SegmentOutline {
            imported: Some(Digest::of(&("imported", entry.id, judge, segment.index))),
            ..local.clone()
        };
        let mut mine: (Diagram, Outputs) = (plan.blank_diagram(segment), Vec::new());
        // Another stream may have judged this segment here, against outside files that have changed since.
        if (is_own || store.tally(&local)?.is_some_and(|tally| changed_file(&tally.evidence, entry.root()).is_none()))
            && let Some(diagram) = store.diagram(&local)?
        {
            verdicts::merge(&mut mine.0, &diagram, segment, limits)?;
            mine.1 = store.outputs(&local)?;
        }
        let judged_here = Totals::of(&mine.0).judged();
        let earlier = store.diagram(&outline)?.map(|diagram| store.outputs(&outline).map(|outputs| (diagram, outputs)));
        for (diagram, outputs) in earlier.transpose()?.iter().chain([&*theirs]) {
            verdicts::merge(&mut mine.0, diagram, segment, limits)?;
            add_outputs(&mut mine.1, outputs.clone());
        }
        let tally = verdicts::tally(&mine.0, plan, segment, entry.profile.bits.len(), limits)?;
        adds |= tally.totals.judged() != judged_here;
        entry.totals.add(&tally.totals);
        entry.bound_covered &= entry.bound.states(plan, segment).is_covered(&mine.0);
        unjudged_depths.extend(plan.shallowest_unjudged(segment, &mine.0));
        outlines.push(outline);
        tallies.push(Arc::new(tally));
        *theirs = mine;
    }
    entry.set_depth(unjudged_depths.first().copied());
    let mut status = Status { entry: entry.clone(), outlines: outlines.into(), tallies };
    if is_own && !adds {
        status = store.status(entry.id)?;
        export.warnings.push("Every verdict in it was judged here too, and they agree.".into());
    }
    Ok(Merged { export, status, is_own })
}

/// The gate goes by names, so a file never takes one from another stream, nor one that would hide an id.
fn take_name(merged: &mut Merged, names: &mut BTreeMap<String, Digest>, options: &ImportOptions) -> Result<()> {
    let (entry, warnings) = (&mut merged.status.entry, &mut merged.export.warnings);
    let id = entry.id;
    let wanted = &merged.export.entry.name;
    let is_like_id = wanted.len() >= 8 && wanted.bytes().all(|byte| byte.is_ascii_hexdigit());
    let held = names.get_key_value(wanted).into_iter().chain(names.iter()).find(|(_, holder)| **holder == id);
    entry.name = match (&options.name, held) {
        (Some(name), _) | (None, Some((name, _))) => name.clone(),
        (None, None) if !names.contains_key(wanted) && !is_like_id => wanted.clone(),
        (None, None) => {
            let name = format!("{wanted}@{}", id.short());
            ensure!(!names.contains_key(&name), "other streams have the names {wanted} and {name}; give it a --name");
            warnings.push(format!("The name {wanted} is not free, so it is {name} here; --name would take a name."));
            name
        }
    };
    if let Some(other) = names.insert(entry.name.clone(), id).filter(|other| *other != id) {
        warnings.push(format!("It replaces {} as the latest result under its name.", other.short()));
    }
    Ok(())
}

fn add_outputs(known: &mut Outputs, new: Outputs) {
    let mut classes: HashSet<_> = known.iter().map(|(class, _)| Digest::of(class)).collect();
    known.extend(new.into_iter().filter(|(class, _)| classes.insert(Digest::of(class))));
}
