//! Makes one stream of a program's runs under every timing, and tells each block operation in the program's terms.

use super::facts::{DISK, GuestFacts, Moment, TimedRun};
use super::file_system::FileSystem;
use super::orders::{DiskEvent, Played};
use super::timing::Timing;
use crate::model::{
    Barrier, Binding, Body, Change, Contents, Data, Digest, Event, FileId, Inode, Scope, SiteId, Stream, WriteKind,
};
use crate::record::{Describer, EventKind, Origin, Recording};
use crate::search::Note;
use anyhow::{Context, Result};
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

/// Each run has a device of its own, which starts as a copy of `formatted`.
pub(super) fn assemble(
    formatted: &Contents,
    runs: Vec<Played>,
    (file_system, kernel, token): (&FileSystem, &str, Digest),
) -> Result<Recording> {
    let mut base = vec![Inode::new(0o755, Body::Directory([(DISK.into(), FileId::device(0))].into()))];
    let mut facts = GuestFacts {
        file_system: file_system.name.clone(),
        kernel: kernel.into(),
        token,
        runs: Vec::new(),
        moments: Vec::new(),
    };
    let (mut stream, mut notes) = (Stream::new(Arc::new([])), BTreeSet::new());
    for (index, (timing, Played { mounting, log, recording, spans })) in Timing::ALL.into_iter().zip(runs).enumerate() {
        let (file, mut disk) = (FileId::device(index), formatted.clone());
        mounting.apply(&mut disk);
        base.push(Inode::new(0o644, Body::File(disk)));
        if index > 0 {
            let bindings = vec![Binding { directory: FileId::ROOT, name: DISK.into(), target: Some(file) }];
            stream.barrier(Scope::Everything);
            stream.operate(Change::Names { bindings, moves_directory: false }, format!("start again, with {timing}"));
            stream.barrier(Scope::Everything);
        }
        let program = recording.origin.program_facts().context("the guest did not record a program")?.clone();
        let run = TimedRun { timing, stream: recording.stream, program };
        append(&mut stream, &mut facts.moments, (file, log), (&run, &spans));
        notes.extend(recording.notes);
        facts.runs.push(run);
    }
    let timings: Vec<_> = Timing::ALL.iter().map(ToString::to_string).collect();
    let note =
        format!("Recorded on Linux {kernel}, once with each of: {}. Other timings are not tested.", timings.join("; "));
    let notes = [Note::Other(note)].into_iter().chain(notes).collect();
    Ok(Recording { stream: Stream { base: base.into(), ..stream }, origin: Origin::Guest(facts.into()), notes })
}

/// Adds a run's log, with the program's marks where they came.
fn append(
    stream: &mut Stream,
    moments: &mut Vec<Moment>,
    (file, log): (FileId, Vec<DiskEvent>),
    (TimedRun { timing, stream: calls, .. }, spans): (&TimedRun, &[Range<usize>]),
) {
    let first_site = stream.sites.distinct.len() as u32;
    stream.sites.distinct.extend(calls.sites.distinct.iter().cloned());
    stream.sites.build_ids.extend(calls.sites.build_ids.clone());
    stream.sites.texts.extend(calls.sites.texts.clone());
    stream.sites.digests.extend(calls.sites.digests.clone());
    let mut describer = Describer::new(calls, "sync");
    let named: Vec<_> = (0..calls.events.len())
        .map(|at| match describer.describe(at) {
            (EventKind::Mark, words) => words,
            (_, words) => format!("`{words}`"),
        })
        .collect();
    // Says that the stream's next event is of this call, and gives the words for that.
    let mut blame = |stream: &mut Stream, call: Option<usize>, word: &str| {
        let (from, words) =
            (stream.events.len(), call.map_or("at the start".into(), |at| format!("{word} {}", named[at])));
        let site = call.and_then(|at| calls.sites.of_events.get(&at));
        stream.sites.of_events.extend(site.map(|site| (from, SiteId(first_site + site.0))));
        if moments.last().is_none_or(|last| (last.timing, &last.words) != (*timing, &words)) {
            moments.push(Moment { from, timing: *timing, words: words.clone() });
        }
        words
    };

    // How many of the program's events have happened, and where in the stream each of the log's is.
    let (mut returned, mut places) = (0, Vec::new());
    for (at, event) in log.into_iter().map(Some).chain([None]).enumerate() {
        while spans.get(returned).is_some_and(|span| span.start <= at) {
            if let Event::Mark(text) = &calls.events[returned] {
                blame(stream, Some(returned), "after");
                stream.mark(text.clone());
            }
            returned += 1;
        }
        let Some(event) = event else { break };
        let last = returned.checked_sub(1);
        let is_forced = last.is_some_and(|last| at < spans[last].end);
        let moment = match calls.events.get(returned) {
            Some(Event::Barrier(_)) if !is_forced => blame(stream, Some(returned), "during"),
            _ => blame(stream, last, "after"),
        };
        places.push(stream.events.len());
        match event {
            DiskEvent::Write { offset, data } => {
                let (verb, kind) = if let Data::Zeros(_) = data {
                    ("discard", WriteKind::Discard)
                } else {
                    ("write", WriteKind::Direct)
                };
                let purpose = format!("{verb} {offset}+{} ({})", data.length(), moment.replace('`', ""));
                stream.operate(Change::Write { file, offset, data, kind }, purpose);
            }
            DiskEvent::Flush { called_after } => {
                stream
                    .events
                    .push(Event::Barrier(Barrier { scope: Scope::File(file), called_after: places[called_after] }));
            }
            DiskEvent::WrittenThrough(write) => stream.barrier(Scope::Operation(places[write])),
        }
    }
}
