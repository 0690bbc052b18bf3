//! What can vary anywhere in a stream. A query about anything else has one answer in every state.

use super::NamedQuery;
use crate::model::{Action, Attribute, Body, Change, Event, FileId, Name, Query, Stream};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

#[derive(Default)]
pub struct VaryingRanges {
    /// For each file with a data operation, the bytes that those can change, as disjoint ranges
    /// from start to end.
    written: BTreeMap<FileId, BTreeMap<u64, u64>>,
    resized: FxHashSet<FileId>,
    /// The queries of access and time whose answers an operation changes.
    attributes: FxHashSet<Query>,
    /// The inodes whose time an operation sets, and does not only move.
    dated_by_hand: FxHashSet<FileId>,
    /// For each directory, the names that an operation binds.
    bound: FxHashMap<FileId, BTreeSet<Name>>,
    /// Every name that ever leads to an inode, the latest last.
    names: FxHashMap<FileId, Vec<(FileId, Name)>>,
    /// For each directory, the names that ever lead to a directory.
    subdirectories: FxHashMap<FileId, BTreeSet<Name>>,
}

impl VaryingRanges {
    pub fn new(stream: &Stream) -> Self {
        let mut varying = Self::default();
        for (directory, inode) in (0..).map(FileId).zip(stream.base.iter()) {
            if let Body::Directory(entries) = &inode.body {
                entries.iter().for_each(|(name, file)| varying.add_name(stream, directory, name, *file));
            }
        }
        for event in &stream.events {
            let Event::Operation(operation) = event else { continue };
            varying.attributes.extend(operation.effects().into_iter().filter_map(|effect| match effect.action {
                Action::Set(Attribute::Modified(_)) => Some(Query::Time(effect.file)),
                Action::Set(_) => Some(Query::Access(effect.file)),
                _ => None,
            }));
            match &operation.change {
                Change::Attributes { file, set } => {
                    varying
                        .dated_by_hand
                        .extend(set.iter().any(|it| matches!(it, Attribute::Modified(_))).then_some(*file));
                }
                Change::Write { file, offset, data, .. } => {
                    let end = offset + data.length();
                    let within = matches!(&stream.base[file.0 as usize].body, Body::File(base) if end <= base.size());
                    varying.add_write(*file, *offset..end, !within);
                }
                Change::Resize { file, size } => varying.add_write(*file, *size..u64::MAX, true),
                Change::Extend { file, .. } => varying.add_write(*file, 0..0, true),
                Change::Names { bindings, .. } => {
                    for binding in bindings {
                        varying.bound.entry(binding.directory).or_default().insert(binding.name.clone());
                        binding
                            .target
                            .iter()
                            .for_each(|file| varying.add_name(stream, binding.directory, &binding.name, *file));
                    }
                }
            }
        }
        varying
    }

    /// A run's queries, cut down to what can vary, with listings and link counts asked name by name.
    pub fn narrow(&self, queries: &[NamedQuery]) -> Vec<NamedQuery> {
        let (mut narrowed, mut seen) = (Vec::new(), FxHashSet::default());
        for (query, call) in queries {
            let name = |directory: FileId, name: &Name| Query::Name { directory, name: name.clone() };
            let parts: Vec<Query> = match query {
                Query::Bytes { file, range } => {
                    self.written_within(*file, range).map(|range| Query::Bytes { file: *file, range }).collect()
                }
                Query::Size { file, .. } if !self.resized.contains(file) => Vec::new(),
                Query::Listing(of) => self.bound.get(of).into_iter().flatten().map(|it| name(*of, it)).collect(),
                Query::Links(file) => {
                    let inner = self.subdirectories.get(file).into_iter().flatten().map(|it| name(*file, it));
                    inner.chain(self.ways_to(*file).map(|(directory, it)| name(*directory, it))).collect()
                }
                query => vec![query.clone()],
            };
            let varies = |query: &Query| match query {
                Query::Name { directory, name } => self.bound.get(directory).is_some_and(|names| names.contains(name)),
                Query::Access(_) | Query::Time(_) => self.attributes.contains(query),
                _ => true,
            };
            narrowed.extend(parts.into_iter().filter(|it| varies(it) && seen.insert(it.clone())).map(|it| (it, *call)));
        }
        narrowed
    }

    /// Whether a narrowed query is about what the stream's operations are there to change. A shell asks the time of its
    /// folder, which any new name moves.
    pub fn is_telling(&self, query: &Query) -> bool {
        match query {
            Query::Marks => false,
            Query::Time(file) => self.dated_by_hand.contains(file) || self.written.contains_key(file),
            _ => true,
        }
    }

    /// The files that have a data operation, and a name at some time.
    pub fn written_files(&self) -> impl Iterator<Item = FileId> {
        self.written.keys().copied().filter(|file| self.names.contains_key(file))
    }

    /// What a query is about, in words.
    pub fn subject(&self, query: &Query) -> String {
        match query {
            Query::Bytes { file, .. }
            | Query::Size { file, .. }
            | Query::Listing(file)
            | Query::Links(file)
            | Query::Access(file)
            | Query::Time(file) => self.path(*file),
            Query::Name { directory: FileId::ROOT, name } => String::from_utf8_lossy(name).into(),
            Query::Name { directory, name } => format!("{}/{}", self.path(*directory), String::from_utf8_lossy(name)),
            Query::Marks => "the marks".into(),
            Query::Everything => "the whole state".into(),
        }
    }

    /// The last path that a file was given.
    pub fn path(&self, mut file: FileId) -> String {
        let (mut parts, mut seen) = (Vec::new(), FxHashSet::default());
        while let Some((directory, name)) = self.names.get(&file).and_then(|names| names.last())
            && seen.insert(file)
        {
            parts.insert(0, String::from_utf8_lossy(name));
            file = *directory;
        }
        parts.join("/")
    }

    /// Every name on every path to an inode. A name counts as a link only where the root reaches it.
    fn ways_to(&self, file: FileId) -> impl Iterator<Item = &(FileId, Name)> {
        let mut ways = Vec::new();
        let mut waiting = vec![file];
        let mut seen = FxHashSet::default();
        while let Some(file) = waiting.pop() {
            for way in self.names.get(&file).into_iter().flatten() {
                ways.push(way);
                waiting.extend(seen.insert(way.0).then_some(way.0));
            }
        }
        ways.into_iter()
    }

    fn written_within(&self, file: FileId, range: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let before_end = self.written.get(&file).into_iter().flat_map(|written| written.range(..range.end).rev());
        let touching: Vec<_> = before_end.take_while(|(_, end)| **end > range.start).collect();
        touching.into_iter().rev().map(|(start, end)| range.start.max(*start)..range.end.min(*end))
    }

    fn add_write(&mut self, file: FileId, Range { mut start, mut end }: Range<u64>, resizes: bool) {
        self.resized.extend(resizes.then_some(file));
        let written = self.written.entry(file).or_default();
        if start < end {
            while let Some((&from, &to)) = written.range(..=end).next_back().filter(|(_, to)| **to >= start) {
                (start, end) = (start.min(from), end.max(to));
                written.remove(&from);
            }
            written.insert(start, end);
        }
    }

    fn add_name(&mut self, stream: &Stream, directory: FileId, name: &Name, file: FileId) {
        self.names.entry(file).or_default().push((directory, name.clone()));
        if let Body::Directory(_) = stream.base[file.0 as usize].body {
            self.subdirectories.entry(directory).or_default().insert(name.clone());
        }
    }
}
