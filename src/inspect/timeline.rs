//! A stream's events in order, with a row for each segment at its cut.

use super::lanes::{Lanes, MissingSync};
use super::window::Window;
use crate::model::{Body, Change, Conclusion, Count, Event, Fate, FileId, Inode, Name, Scope, Segment};
use crate::store::StoredStream;
use anyhow::Result;
use rustc_hash::FxHashMap;

#[derive(Clone, Debug)]
pub struct EventList {
    pub rows: Window<Moment>,
    /// Of the events in `rows`.
    pub lanes: Lanes,
    /// The row of the state's own segment.
    pub crash: usize,
    /// Every segment's row and conclusion.
    pub segments: Vec<(usize, Conclusion)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Moment {
    /// `fate` is what became of it, if it is pending in the state.
    Event { event: usize, kind: EventKind, text: String, fate: Option<Fate> },
    /// The crash point of the segment with this index.
    Cut(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Operation,
    Barrier,
    Mark,
}

impl EventList {
    /// The first segment whose crash comes at or after a row.
    pub fn segment_at(&self, row: usize) -> usize {
        self.segments.partition_point(|(cut, _)| *cut < row)
    }
}

impl StoredStream {
    /// The rows around `row`, or else around the state's segment. For a red state, around the last event before its crash.
    pub fn timeline(&self, state: &Count, row: Option<usize>, missing: &[MissingSync]) -> Result<EventList> {
        let (own, diagram, mask) = self.look_up(state)?;
        let is_red = diagram.get(&mask).is_red();
        let (segments, events) = (&self.plan.segments, &self.plan.stream.events);
        let digits = self.plan.digits(own);
        let row_of = |segment: &Segment| segment.cut + segment.index;
        let mut describer = Describer::of(self);
        let moment = |row: usize| match segments.binary_search_by_key(&row, row_of) {
            Ok(index) => Moment::Cut(index),
            Err(cuts) => {
                let event = row - cuts;
                let fate = own.pending.binary_search(&event).ok().map(|at| digits.operations[at].fate(&mask));
                let (kind, text) = describer.describe(event);
                Moment::Event { event, kind, text, fate }
            }
        };
        let crash = row_of(own);
        let length = events.len() + segments.len();
        let conclusions = self.status.tallies.iter().map(|tally| tally.totals.conclusion());
        let last_event = self.plan.crash_point(own, &mask).checked_sub(1).filter(|_| is_red);
        let last_row = last_event.map(|event| event + segments.partition_point(|segment| segment.cut <= event));
        let rows = Window::around(row.or(last_row).unwrap_or(crash), length, |rows| rows.map(moment).collect());
        let shown =
            rows.rows.iter().filter_map(|row| if let Moment::Event { event, .. } = row { Some(*event) } else { None });
        Ok(EventList {
            lanes: self.lanes(state, &Vec::from_iter(shown), missing)?,
            rows,
            segments: segments.iter().map(row_of).zip(conclusions).collect(),
            crash,
        })
    }
}

/// Puts events in words, moving forward through a stream with each inode's latest name.
pub struct Describer<'a> {
    events: &'a [Event],
    base: &'a [Inode],
    verb: &'static str,
    passed: usize,
    names: FxHashMap<FileId, (FileId, &'a Name)>,
}

impl<'a> Describer<'a> {
    pub fn of(opened: &'a StoredStream) -> Self {
        let mut names = FxHashMap::default();
        for (directory, inode) in (0..).map(FileId).zip(opened.plan.stream.base.iter()) {
            if let Body::Directory(entries) = &inode.body {
                names.extend(entries.iter().map(|(name, file)| (*file, (directory, name))));
            }
        }
        let verb = if opened.status.entry.is_program { "sync" } else { "flush" };
        Self { events: &opened.plan.stream.events, base: &opened.plan.stream.base, verb, passed: 0, names }
    }

    pub fn describe(&mut self, event: usize) -> (EventKind, String) {
        match &self.events[event] {
            Event::Operation(operation) => (EventKind::Operation, operation.purpose.clone()),
            Event::Barrier(barrier) => (EventKind::Barrier, self.barrier(&barrier.scope, event)),
            Event::Mark(text) => (EventKind::Mark, format!("mark \"{}\"", String::from_utf8_lossy(text))),
        }
    }

    /// A file's path just before an event. A directory's ends in a slash.
    pub(super) fn label(&mut self, file: FileId, event: usize) -> String {
        self.advance(event);
        match self.base[file.0 as usize].body {
            _ if file == FileId::ROOT => "./".into(),
            Body::Directory(_) => self.path(file) + "/",
            _ => self.path(file),
        }
    }

    fn advance(&mut self, event: usize) {
        for passed in &self.events[std::mem::replace(&mut self.passed, event)..event] {
            if let Event::Operation(operation) = passed
                && let Change::Names { bindings, .. } = &operation.change
            {
                self.names.extend(bindings.iter().filter_map(|it| Some((it.target?, (it.directory, &it.name)))));
            }
        }
    }

    fn barrier(&mut self, scope: &Scope, event: usize) -> String {
        self.advance(event);
        match scope {
            Scope::File(file) => format!("{} {}", self.verb, self.path(*file)),
            Scope::Range(file, range) => format!("sync {} from {} to {}", self.path(*file), range.start, range.end),
            Scope::Data(file) => format!("sync the data of {}", self.path(*file)),
            Scope::Operation(only) | Scope::OperationAndAttributes(only) => format!("event {only} is written through"),
            Scope::Failed(Some(file), _) => format!("sync {}, which fails", self.path(*file)),
            Scope::Failed(None, _) => "sync everything, which fails".into(),
            Scope::Everything => "sync everything".into(),
        }
    }

    fn path(&self, file: FileId) -> String {
        let steps = std::iter::successors(self.names.get(&file), |(directory, _)| self.names.get(directory));
        let mut parts: Vec<_> = steps.take(self.names.len()).map(|(_, name)| String::from_utf8_lossy(name)).collect();
        parts.reverse();
        match (file, parts.is_empty()) {
            (FileId::ROOT, _) => "the top directory".into(),
            (_, true) => "a file with no name".into(),
            _ => parts.join("/"),
        }
    }
}
