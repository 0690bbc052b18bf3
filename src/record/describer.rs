//! A stream's events in words.

use crate::model::{Body, Change, Event, FileId, Inode, Name, Scope, Stream};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Operation,
    Barrier,
    Mark,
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
    /// `verb` is what its source calls a barrier.
    pub fn new(stream: &'a Stream, verb: &'static str) -> Self {
        let mut names = FxHashMap::default();
        for (directory, inode) in (0..).map(FileId).zip(stream.base.iter()) {
            if let Body::Directory(entries) = &inode.body {
                names.extend(entries.iter().map(|(name, file)| (*file, (directory, name))));
            }
        }
        Self { events: &stream.events, base: &stream.base, verb, passed: 0, names }
    }

    pub fn describe(&mut self, event: usize) -> (EventKind, String) {
        match &self.events[event] {
            Event::Operation(operation) => (EventKind::Operation, operation.purpose.clone()),
            Event::Barrier(barrier) => (EventKind::Barrier, self.barrier(&barrier.scope, event)),
            Event::Mark(text) => (EventKind::Mark, format!("mark \"{}\"", String::from_utf8_lossy(text))),
        }
    }

    /// A file's path just before an event. A directory's ends in a slash.
    pub fn label(&mut self, file: FileId, event: usize) -> String {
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
