//! The stream so far, and the tree that it gives with no crash.
//!
//! `base` and `now` number their inodes alike. Paths here start from the working folder.

use super::{
    Ignore, RecordError,
    scan::{Treatment, Tree, to_name},
};
use crate::{
    model::{
        Barrier, Binding, Body, Change, Contents, Data, Digest, Event, FileId, Inode, Name, Operation, Scope, SiteId,
        Sites, Stream,
    },
    trace::tree::Key,
};
use bytes::Bytes;
use rustc_hash::FxHashMap;
use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

pub(super) struct Ledger {
    pub ignore: Ignore,
    /// The ignored paths that were met.
    pub ignored: BTreeSet<PathBuf>,
    /// How many bytes the writes and marks hold.
    pub data_bytes: u64,
    base: Vec<Inode>,
    now: Vec<Body>,
    /// The inodes from here on were created by the stream.
    first_created: usize,
    /// Each inode's latest name, for purposes.
    labels: FxHashMap<FileId, (FileId, Name)>,
    /// The regular files whose data is in the model. One stays here when it loses its names, since
    /// a crash may bring them back.
    files: FxHashMap<Key, FileId>,
    events: Vec<Event>,
    sites: BTreeMap<usize, SiteId>,
}

/// A name in a directory of the model. It need not exist.
#[derive(Clone, Debug)]
pub(super) struct Slot {
    pub directory: FileId,
    pub name: Name,
}

impl Slot {
    pub fn bound_to(&self, target: Option<FileId>) -> Binding {
        Binding { directory: self.directory, name: self.name.clone(), target }
    }
}

impl Ledger {
    pub fn open(folder: &Path, ignore: Ignore) -> Result<Self, RecordError> {
        let tree = Tree::read(folder, &|path, _| if ignore.covers(path) { Treatment::Copy } else { Treatment::Read })?;
        let mut ledger = Self {
            ignore,
            ignored: BTreeSet::new(),
            data_bytes: 0,
            now: tree.inodes.iter().map(|inode| inode.body.clone()).collect(),
            first_created: tree.inodes.len(),
            base: tree.inodes,
            labels: FxHashMap::default(),
            files: FxHashMap::default(),
            events: Vec::new(),
            sites: BTreeMap::new(),
        };
        for (file, (key, path)) in (0..).map(FileId).zip(tree.origins) {
            if let Some(slot) = ledger.slot(&path) {
                ledger.labels.insert(file, (slot.directory, slot.name));
                ledger.identify(key, file);
            }
        }
        Ok(ledger)
    }

    /// Of the base, before any inode is created.
    pub fn identity(&self) -> Digest {
        Digest::of(&self.base)
    }

    pub fn body(&self, file: FileId) -> &Body {
        &self.now[file.0 as usize]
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

    pub fn file(&self, key: Key) -> Option<FileId> {
        self.files.get(&key).copied()
    }

    pub fn identify(&mut self, key: Key, file: FileId) {
        match self.body(file) {
            Body::File(_) => self.files.insert(key, file),
            _ => self.files.remove(&key),
        };
    }

    /// The kernel has given this key to an inode outside the model.
    pub fn forget(&mut self, key: Key) {
        self.files.remove(&key);
    }

    /// Where a path without symbolic links lies, unless it is ignored.
    pub fn slot(&mut self, path: &Path) -> Option<Slot> {
        if let Some(matched) = self.ignore.matched(path) {
            self.ignored.insert(matched.to_owned());
            return None;
        }
        Some(Slot { directory: self.directory(path.parent()?)?, name: to_name(path.file_name()?) })
    }

    pub fn directory(&self, path: &Path) -> Option<FileId> {
        let descend = |directory, name| self.occupant(&Slot { directory, name: to_name(name) });
        path.iter().try_fold(FileId::ROOT, descend).filter(|&file| self.is_directory(file) && !self.ignore.covers(path))
    }

    pub fn occupant(&self, slot: &Slot) -> Option<FileId> {
        match self.body(slot.directory) {
            Body::Directory(entries) => entries.get(&slot.name).copied(),
            _ => None,
        }
    }

    /// Adds an inode to the base, unnamed.
    pub fn add(&mut self, key: Key, inode: Inode) -> FileId {
        let file = FileId(self.base.len() as u32);
        self.now.push(inode.body.clone());
        self.base.push(inode);
        self.identify(key, file);
        file
    }

    /// Permissions are outside the model, so a created inode has its latest ones from the start.
    pub fn permit(&mut self, file: FileId, permissions: u32) {
        if file.0 as usize >= self.first_created {
            self.base[file.0 as usize].permissions = permissions;
        }
    }

    pub fn label(&self, file: FileId) -> String {
        let Some((directory, name)) = self.labels.get(&file) else { return "(unnamed)".into() };
        self.path(&Slot { directory: *directory, name: name.clone() })
    }

    /// Gives an inode a name for purposes, before any operation binds it.
    pub fn christen(&mut self, file: FileId, slot: &Slot) {
        self.labels.insert(file, (slot.directory, slot.name.clone()));
    }

    pub fn path(&self, slot: &Slot) -> String {
        let parents = std::iter::successors(self.labels.get(&slot.directory), |(parent, _)| self.labels.get(parent));
        let names: Vec<_> = std::iter::once(&slot.name).chain(parents.map(|(_, name)| name)).collect();
        names.iter().rev().map(|name| OsStr::from_bytes(name)).collect::<PathBuf>().display().to_string()
    }

    /// Appends a write, and returns its index among the events.
    pub fn write(&mut self, verb: &str, file: FileId, offset: u64, data: Data) -> usize {
        let purpose = format!("{verb} {} {offset}+{}", self.label(file), data.length());
        if let Data::Bytes(bytes) = &data {
            self.data_bytes += bytes.len() as u64;
        }
        if let Body::File(contents) = &mut self.now[file.0 as usize] {
            contents.resize(contents.size().max(offset + data.length()));
            match &data {
                Data::Bytes(bytes) => contents.write(offset, bytes.clone()),
                Data::Zeros(length) => contents.clear(offset..offset + length),
            }
        }
        self.operate(Change::Write { file, offset, data, tear_is_absence: false }, purpose)
    }

    pub fn resize(&mut self, file: FileId, size: u64) {
        if size != self.size(file) {
            self.set_size("truncate", file, size, Change::Resize { file, size });
        }
    }

    pub fn extend(&mut self, file: FileId, size: u64) {
        if size > self.size(file) {
            self.set_size("extend", file, size, Change::Extend { file, size });
        }
    }

    fn set_size(&mut self, verb: &str, file: FileId, size: u64, change: Change) {
        if let Body::File(contents) = &mut self.now[file.0 as usize] {
            contents.resize(size);
        }
        self.operate(change, format!("{verb} {} to {size}", self.label(file)));
    }

    pub fn bind(&mut self, bindings: Vec<Binding>, moves_directory: bool, purpose: String) {
        for Binding { directory, name, target } in bindings.iter().cloned() {
            if let Body::Directory(entries) = &mut self.now[directory.0 as usize] {
                match target {
                    Some(target) => entries.insert(name.clone(), target),
                    None => entries.remove(&name),
                };
            }
            self.labels.extend(target.map(|target| (target, (directory, name))));
        }
        self.operate(Change::Names { bindings, moves_directory }, purpose);
    }

    fn operate(&mut self, change: Change, purpose: String) -> usize {
        self.events.push(Event::Operation(Operation { change, purpose }));
        self.events.len() - 1
    }

    /// How many events there are, which is the `called_after` of a barrier that is called now.
    pub fn position(&self) -> usize {
        self.events.len()
    }

    pub fn barrier(&mut self, scope: Scope, called_after: usize) {
        self.events.push(Event::Barrier(Barrier { scope, called_after }));
    }

    pub fn mark(&mut self, text: Bytes) {
        self.data_bytes += text.len() as u64;
        self.events.push(Event::Mark(text));
    }

    /// Gives a site to the events from `first` on.
    pub fn attribute(&mut self, first: usize, site: Option<SiteId>) {
        self.sites.extend((first..self.events.len()).filter_map(|event| Some((event, site?))));
    }

    pub fn into_stream(self, sites: Sites) -> Stream {
        Stream { base: self.base.into(), events: self.events, sites: Sites { of_events: self.sites, ..sites } }
    }
}
