//! What a barrier makes durable.
//!
//! The rules for `ordered` are those of ext4's `fsync.c`. A sync of a directory commits the running transaction. A sync
//! of a file commits only the last one that changed its inode, and for `fdatasync` the last that changed its size or
//! its blocks. That one may have closed just after the change, so no later name is sure to be in it.
//!
//! XFS's `sync` flushes the device only by way of its log. See [`Coverage::spare_overwrites`].

use super::crash_model::{CrashModel, NameModel, Rules};
use super::image::{Body, FileId};
use super::stream::{Barrier, Change, Event, Scope, Stream};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// A barrier, with its scope spelt out.
pub(super) struct Coverage {
    /// It covers no event from this one on.
    pub before: usize,
    /// None for every file.
    pub file: Option<FileId>,
    /// The bytes that it writes back, which are whole pages.
    pub bytes: Range<u64>,
    /// A write that it covers wherever that lies.
    pub own: Option<usize>,
    /// Growth by writing is durable up to here. None if it covers no size at all.
    pub size: Option<u64>,
    attributes: bool,
    /// Under `ordered`, it commits the names and attributes before this event.
    pub commits: usize,
    /// The files whose pages it leaves pending.
    pub spared: FxHashSet<FileId>,
}

/// When each inode changed.
#[derive(Debug, Default)]
pub(super) struct ChangeTimes(FxHashMap<FileId, InodeChanges>);

#[derive(Debug, Default)]
struct InodeChanges {
    any: Vec<usize>,
    /// Those that `fdatasync` must commit.
    of_data: Vec<usize>,
}

impl ChangeTimes {
    pub fn note(&mut self, file: FileId, event: usize, of_data: bool) {
        let changes = self.0.entry(file).or_default();
        changes.any.push(event);
        changes.of_data.extend(of_data.then_some(event));
    }

    /// The first change to an inode from an event on.
    pub fn next_change(&self, file: FileId, from: usize) -> Option<usize> {
        let changes = &self.0.get(&file)?.any;
        changes.get(changes.partition_point(|event| *event < from)).copied()
    }

    fn last_change(&self, file: FileId, before: usize, of_data: bool) -> Option<usize> {
        let changes = self.0.get(&file).map(|it| if of_data { &it.of_data } else { &it.any })?;
        changes[..changes.partition_point(|event| *event < before)].last().copied()
    }
}

impl Coverage {
    pub fn new(stream: &Stream, model: CrashModel, journal: &ChangeTimes, barrier: &Barrier) -> Self {
        let before = barrier.called_after;
        let is_format_1 = model.rules == Rules::Format1;
        let pages = |bytes: &Range<u64>| {
            let Range { start, end } = model.pages(bytes);
            start * model.page_bytes()..end.saturating_mul(model.page_bytes())
        };
        let all = Self {
            before,
            file: None,
            bytes: 0..u64::MAX,
            own: None,
            size: Some(u64::MAX),
            attributes: true,
            commits: before,
            spared: FxHashSet::default(),
        };
        let mut coverage = match &barrier.scope {
            Scope::Everything => return all,
            Scope::Failed(..) => return Self { before: 0, bytes: 0..0, size: None, commits: 0, ..all },
            Scope::File(file) => Self { file: Some(*file), ..all },
            Scope::Data(file) => Self { file: Some(*file), attributes: false, ..all },
            Scope::Range(file, range) if is_format_1 => {
                Self { file: Some(*file), bytes: range.clone(), size: None, ..all }
            }
            Scope::Range(file, range) => {
                Self { file: Some(*file), bytes: pages(range), size: Some(range.end), attributes: false, ..all }
            }
            Scope::Operation(own) | Scope::OperationAndAttributes(own) => {
                let change = &stream.operation(*own).change;
                let alone =
                    Self { file: Some(change.inode()), bytes: 0..0, own: Some(*own), size: None, commits: 0, ..all };
                let attributes = matches!(barrier.scope, Scope::OperationAndAttributes(_));
                match change {
                    Change::Write { offset, data, kind, .. } if !is_format_1 => {
                        let end = offset + data.length();
                        let bytes = if kind.is_cached() { pages(&(*offset..end)) } else { 0..0 };
                        Self { bytes, size: Some(end), attributes, ..alone }
                    }
                    _ => Self { attributes, ..alone },
                }
            }
        };
        let is_file = |file: &FileId| matches!(stream.base[file.0 as usize].body, Body::File(_));
        if let Some(file) = coverage.file.filter(|file| !is_format_1 && is_file(file)) {
            coverage.commits = journal.last_change(file, before, !coverage.attributes).map_or(0, |event| event + 1);
        }
        coverage
    }

    /// A `sync` that follows another barrier finds XFS's log clean. Pages that are only overwritten add nothing to the
    /// log, so they go to the device with no flush after them. `resizes` tells the operations that change a size.
    pub fn spare_overwrites(
        &mut self,
        (stream, model): (&Stream, CrashModel),
        pending: &[usize],
        resizes: impl Fn(usize) -> bool,
    ) {
        let last = || stream.events[..self.before].iter().rfind(|event| !matches!(event, Event::Mark(_)));
        if self.file.is_none()
            && model.splits()
            && model.names == NameModel::Posix
            && matches!(last(), Some(Event::Barrier(_)))
        {
            let change = |event: &usize| &stream.operation(*event).change;
            let cached =
                pending.iter().map(change).filter(|it| matches!(it, Change::Write { kind, .. } if kind.is_cached()));
            let resized = pending.iter().filter(|event| resizes(**event)).map(|event| change(event).inode());
            self.spared = &cached.map(Change::inode).collect::<FxHashSet<_>>() - &resized.collect();
        }
    }

    /// Those of the pending operations that it covers, if they are taken whole. `grows` tells the writes that do.
    pub fn operations(
        &self,
        (stream, model): (&Stream, CrashModel),
        pending: &[usize],
        grows: impl Fn(usize) -> bool,
    ) -> Vec<usize> {
        let change = |event: usize| &stream.operation(event).change;
        let covered = |event: usize| {
            let is_own = self.file.is_none_or(|file| file == change(event).inode());
            event < self.before
                && match change(event) {
                    _ if self.own == Some(event) => true,
                    change if change.is_journaled() && model.names == NameModel::Ordered => event < self.commits,
                    Change::Names { .. } => is_own,
                    Change::Attributes { .. } => is_own && self.attributes,
                    Change::Resize { .. } | Change::Extend { .. } => is_own && self.size.is_some(),
                    Change::Write { offset, data, .. } => {
                        let end = offset + data.length();
                        let has_size = self.size.is_none_or(|size| end <= size || !grows(event));
                        is_own
                            && !self.bytes.is_empty()
                            && self.bytes.start <= *offset
                            && end <= self.bytes.end
                            && has_size
                    }
                }
        };
        // A chain lands in order, so a durable link takes the earlier ones with it.
        let chained = |event: usize| model.chains(change(event));
        let last_link = pending.iter().copied().rfind(|&event| chained(event) && covered(event));
        pending.iter().copied().filter(|&event| covered(event) || chained(event) && Some(event) < last_link).collect()
    }
}
