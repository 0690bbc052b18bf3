//! The stream so far, and the tree that it gives with no crash.
//!
//! `base` and `now` number their inodes alike. Paths here start from the working folder.

use super::dates::StreamDates;
use super::error::RecordError;
use super::ignore::Ignore;
use super::mappings::MAPPED_WRITE;
use super::scan::{ScannedTree, Treatment, to_name};
use crate::files::InodeKey;
use crate::model::{
    Attribute, Barrier, Binding, Body, Change, Contents, Data, Digest, Event, FileId, Inode, Name, Operation, Scope,
    SiteId, Sites, Stream, Time, WriteKind,
};
use crate::scheduler::Dates;
use bytes::Bytes;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub(super) struct StreamBuilder {
    pub ignore: Ignore,
    /// The ignored paths that were met.
    pub ignored: BTreeSet<PathBuf>,
    /// How many bytes the writes and marks hold.
    pub data_bytes: u64,
    pub calendar: StreamDates,
    base: Vec<Inode>,
    now: Vec<Inode>,
    /// Each inode's latest name, for purposes.
    labels: FxHashMap<FileId, (FileId, Name)>,
    /// The regular files whose data is in the model. One stays here when it loses its names, since
    /// a crash may bring them back.
    files: FxHashMap<InodeKey, FileId>,
    events: Vec<Event>,
    sites: BTreeMap<usize, SiteId>,
}

/// A name in a directory of the model. It need not exist.
#[derive(Clone, Debug)]
pub(super) struct DirectorySlot {
    pub directory: FileId,
    pub name: Name,
}

impl DirectorySlot {
    pub fn bound_to(&self, target: Option<FileId>) -> Binding {
        Binding { directory: self.directory, name: self.name.clone(), target }
    }
}

impl StreamBuilder {
    pub fn open(folder: &Path, ignore: Ignore, mut calendar: StreamDates, dates: &Dates) -> Result<Self, RecordError> {
        let mut tree =
            ScannedTree::read(folder, &|path, _| if ignore.covers(path) { Treatment::Copy } else { Treatment::Read })?;
        tree.inodes.iter_mut().zip(&tree.origins).for_each(|(inode, (_, path))| calendar.date(inode, path, dates));
        let mut builder = Self {
            ignore,
            ignored: BTreeSet::new(),
            data_bytes: 0,
            calendar,
            now: tree.inodes.clone(),
            base: tree.inodes,
            labels: FxHashMap::default(),
            files: FxHashMap::default(),
            events: Vec::new(),
            sites: BTreeMap::new(),
        };
        for (file, (key, path)) in (0..).map(FileId).zip(tree.origins) {
            if let Some(slot) = builder.slot(&path) {
                builder.labels.insert(file, (slot.directory, slot.name));
                builder.identify(key, file);
            }
        }
        Ok(builder)
    }

    /// Of the base without its times, before any inode is created.
    pub fn identity(&self) -> Digest {
        Digest::of(&self.base.iter().map(Inode::undated).collect::<Vec<_>>())
    }

    pub fn inode(&self, file: FileId) -> &Inode {
        &self.now[file.0 as usize]
    }

    pub fn body(&self, file: FileId) -> &Body {
        &self.inode(file).body
    }

    pub fn contents(&self, file: FileId) -> Option<&Contents> {
        match self.body(file) {
            Body::File(contents) => Some(contents),
            _ => None,
        }
    }

    pub fn size(&self, file: FileId) -> u64 {
        self.contents(file).map_or(0, Contents::size)
    }

    pub fn is_directory(&self, file: FileId) -> bool {
        matches!(self.body(file), Body::Directory(_))
    }

    pub fn file(&self, key: InodeKey) -> Option<FileId> {
        self.files.get(&key).copied()
    }

    pub fn identify(&mut self, key: InodeKey, file: FileId) {
        match self.body(file) {
            Body::File(_) => self.files.insert(key, file),
            _ => self.files.remove(&key),
        };
    }

    /// The kernel has given this key to an inode outside the model.
    pub fn forget(&mut self, key: InodeKey) {
        self.files.remove(&key);
    }

    /// Where a path without symbolic links lies, unless it is ignored.
    pub fn slot(&mut self, path: &Path) -> Option<DirectorySlot> {
        if let Some(matched) = self.ignore.matched(path) {
            self.ignored.insert(matched.to_owned());
            return None;
        }
        Some(DirectorySlot { directory: self.directory(path.parent()?)?, name: to_name(path.file_name()?) })
    }

    pub fn directory(&self, path: &Path) -> Option<FileId> {
        let descend = |directory, name| self.occupant(&DirectorySlot { directory, name: to_name(name) });
        path.iter().try_fold(FileId::ROOT, descend).filter(|&file| self.is_directory(file) && !self.ignore.covers(path))
    }

    pub fn occupant(&self, slot: &DirectorySlot) -> Option<FileId> {
        match self.body(slot.directory) {
            Body::Directory(entries) => entries.get(&slot.name).copied(),
            _ => None,
        }
    }

    /// Adds an inode that the program has just made to the base, unnamed.
    pub fn create(&mut self, key: InodeKey, inode: Inode) -> FileId {
        self.add(key, inode.undated())
    }

    /// The same for any inode, with its real time if it has one.
    pub fn add(&mut self, key: InodeKey, mut inode: Inode) -> FileId {
        let file = FileId(self.base.len() as u32);
        let attributes = &mut inode.attributes;
        let time = attributes.modified.map(|real| self.calendar.translate(real)).unwrap_or_else(|| self.calendar.now());
        (attributes.modified, attributes.steady_time) = (Some(time), Some(Digest::of(&time.seconds)));
        self.now.push(inode.clone());
        self.base.push(inode);
        self.identify(key, file);
        file
    }

    pub fn label(&self, file: FileId) -> String {
        let unnamed = if file == FileId::ROOT { "." } else { "(unnamed)" };
        let Some((directory, name)) = self.labels.get(&file) else { return unnamed.into() };
        self.path(&DirectorySlot { directory: *directory, name: name.clone() })
    }

    /// Gives an inode a name for purposes, before any operation binds it.
    pub fn name_early(&mut self, file: FileId, slot: &DirectorySlot) {
        self.labels.insert(file, (slot.directory, slot.name.clone()));
    }

    pub fn path(&self, slot: &DirectorySlot) -> String {
        let parents = std::iter::successors(self.labels.get(&slot.directory), |(parent, _)| self.labels.get(parent));
        let names: Vec<_> = std::iter::once(&slot.name).chain(parents.map(|(_, name)| name)).collect();
        names.iter().rev().map(|name| OsStr::from_bytes(name)).collect::<PathBuf>().display().to_string()
    }

    /// Appends a write, and returns its index among the events.
    pub fn write(&mut self, kind: WriteKind, file: FileId, offset: u64, data: Data) -> usize {
        let verb = match &data {
            Data::Zeros(_) => "zero",
            Data::Bytes(bytes) => {
                self.data_bytes += bytes.len() as u64;
                if kind == WriteKind::Mapped { MAPPED_WRITE } else { "write" }
            }
        };
        let purpose = format!("{verb} {} {offset}+{}", self.label(file), data.length());
        self.operate(Change::Write { file, offset, data, kind }, purpose)
    }

    pub fn resize(&mut self, file: FileId, size: u64) {
        if size != self.size(file) {
            self.operate(Change::Resize { file, size }, format!("truncate {} to {size}", self.label(file)));
        }
    }

    pub fn extend(&mut self, file: FileId, size: u64) {
        if size > self.size(file) {
            self.operate(Change::Extend { file, size }, format!("extend {} to {size}", self.label(file)));
        }
    }

    /// Gives an inode the mode, the owner and the extended attributes of `real`, and a time if there is one.
    pub fn set_attributes(&mut self, file: FileId, real: &Inode, time: Option<Time>) {
        let mut set = self.inode(file).access_changes(real);
        set.extend(time.map(Attribute::Modified).filter(|time| !self.inode(file).has(time)));
        if !set.is_empty() {
            let values: Vec<_> = set.iter().map(ToString::to_string).collect();
            self.operate(Change::Attributes { file, set }, format!("give {} {}", self.label(file), values.join(", ")));
        }
    }

    pub fn bind(&mut self, bindings: Vec<Binding>, moves_directory: bool, purpose: String) {
        self.labels.extend(bindings.iter().filter_map(|it| Some((it.target?, (it.directory, it.name.clone())))));
        self.operate(Change::Names { bindings, moves_directory }, purpose);
    }

    fn operate(&mut self, change: Change, purpose: String) -> usize {
        let operation = Operation { change, purpose, time: Some(self.calendar.now()) };
        operation.effects().iter().for_each(|effect| self.now[effect.file.0 as usize].apply(&effect.action));
        self.events.push(Event::Operation(operation));
        self.events.len() - 1
    }

    /// How many events there are, which is the `called_after` of a barrier that is called now.
    pub fn position(&self) -> usize {
        self.events.len()
    }

    pub fn events(&self) -> &[Event] {
        &self.events
    }

    pub fn barrier(&mut self, scope: Scope, called_after: usize) {
        self.events.push(Event::Barrier(Barrier { scope, called_after }));
    }

    pub fn mark(&mut self, text: Bytes) {
        self.data_bytes += text.len() as u64;
        self.events.push(Event::Mark(text));
    }

    /// Puts a mark where the stream stood earlier.
    pub fn insert_mark(&mut self, at: usize, text: Bytes, site: Option<SiteId>) {
        for event in &mut self.events[at..] {
            if let Event::Barrier(Barrier { scope, called_after }) = event {
                *called_after += usize::from(*called_after > at);
                if let Scope::Operation(write) | Scope::OperationAndAttributes(write) = scope {
                    *write += usize::from(*write >= at);
                }
            }
        }
        self.events.insert(at, Event::Mark(text));
        let later = self.sites.split_off(&at).into_iter().map(|(event, site)| (event + 1, site));
        self.sites.extend(later.chain(site.map(|site| (at, site))));
    }

    /// Gives a site to the events from `first` on.
    pub fn attribute(&mut self, first: usize, site: Option<SiteId>) {
        self.sites.extend((first..self.events.len()).filter_map(|event| Some((event, site?))));
    }

    pub fn into_stream(self, sites: Sites) -> Stream {
        Stream { base: self.base.into(), events: self.events, sites: Sites { of_events: self.sites, ..sites } }
    }
}
