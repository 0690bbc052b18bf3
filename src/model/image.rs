//! What storage holds at one moment: a tree of names over inodes.
//!
//! A block device is a file in the root directory. An inode that a stream creates is in the base
//! from the start, empty and unnamed, so that every mask gives a well-defined tree.

use super::attributes::{Attribute, Attributes};
use super::contents::Contents;
use super::effect::Action;
use super::stored::StoredInode;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

/// One component of a path. It need not be UTF-8.
pub type Name = Bytes;

/// An index into a stream's inodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FileId(pub u32);

impl FileId {
    pub const ROOT: Self = Self(0);

    /// The file of a block stream's device, as [`Inode::devices`] numbers it.
    pub fn device(index: usize) -> Self {
        Self(index as u32 + 1)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Body {
    File(Contents),
    Directory(BTreeMap<Name, FileId>),
    Symlink(Bytes),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "StoredInode", into = "StoredInode")]
pub struct Inode {
    pub permissions: u32,
    pub body: Body,
    pub attributes: Attributes,
}

impl Inode {
    pub fn new(permissions: u32, body: Body) -> Self {
        Self { permissions, body, attributes: Attributes::default() }
    }

    pub fn apply(&mut self, action: &Action) {
        match (&mut self.body, action) {
            (_, Action::Set(attribute)) => self.set(attribute),
            (Body::File(contents), Action::Put { offset, data }) => contents.write(*offset, data.clone()),
            (Body::File(contents), Action::Clear(range)) => contents.clear(range.clone()),
            (Body::File(contents), Action::Grow(size)) => contents.resize(contents.size().max(*size)),
            (Body::File(contents), Action::Resize(size)) => contents.resize(*size),
            (Body::Directory(entries), Action::Bind { name, target: Some(target) }) => {
                entries.insert(name.clone(), *target);
            }
            (Body::Directory(entries), Action::Bind { name, target: None }) => {
                entries.remove(name);
            }
            _ => unreachable!("a source gives data operations to files and names to directories"),
        }
    }

    /// The base of a block stream: a root directory that names each device.
    pub fn devices(devices: Vec<(String, Contents)>) -> Arc<[Self]> {
        let names = devices.iter().enumerate();
        let names = names.map(|(index, (name, _))| (name.clone().into(), FileId::device(index)));
        let root = Self::new(0o755, Body::Directory(names.collect()));
        let files = devices.into_iter().map(|(_, contents)| Self::new(0o644, Body::File(contents)));
        std::iter::once(root).chain(files).collect()
    }
}

/// A base and the inodes that differ from it. A clone costs nothing for untouched inodes.
#[derive(Clone, Debug)]
pub struct Image {
    base: Arc<[Inode]>,
    changed: BTreeMap<FileId, Arc<Inode>>,
}

impl Image {
    pub fn new(base: Arc<[Inode]>) -> Self {
        Self { base, changed: BTreeMap::new() }
    }

    /// Every inode, named or not.
    pub fn files(&self) -> impl Iterator<Item = FileId> + use<> {
        (0..self.base.len() as u32).map(FileId)
    }

    pub fn inode(&self, file: FileId) -> &Inode {
        self.changed.get(&file).map_or(&self.base[file.0 as usize], |inode| inode)
    }

    pub fn contents(&self, file: FileId) -> Option<&Contents> {
        match &self.inode(file).body {
            Body::File(contents) => Some(contents),
            _ => None,
        }
    }

    /// The names in a directory. Anything else has none.
    pub fn entries(&self, directory: FileId) -> &BTreeMap<Name, FileId> {
        static NONE: BTreeMap<Name, FileId> = BTreeMap::new();
        match &self.inode(directory).body {
            Body::Directory(entries) => entries,
            _ => &NONE,
        }
    }

    /// The inodes in which two images may differ, if they have one base.
    pub fn may_differ_from(&self, other: &Self) -> Option<Vec<FileId>> {
        let files = self.changed.keys().chain(other.changed.keys().filter(|file| !self.changed.contains_key(file)));
        let files = files.copied().filter(|file| !std::ptr::eq(self.inode(*file), other.inode(*file)));
        Arc::ptr_eq(&self.base, &other.base).then(|| files.collect())
    }

    pub fn apply(&mut self, file: FileId, action: &Action) {
        let inode = self.changed.entry(file).or_insert_with(|| Arc::new(self.base[file.0 as usize].clone()));
        Arc::make_mut(inode).apply(action);
    }
}

impl Inode {
    pub fn set(&mut self, attribute: &Attribute) {
        match attribute.clone() {
            Attribute::Permissions(permissions) => self.permissions = permissions,
            Attribute::Owner(owner) => self.attributes.owner = owner,
            Attribute::Group(group) => self.attributes.group = group,
            Attribute::Extended { name, value: Some(value) } => _ = self.attributes.extended.insert(name, value),
            Attribute::Extended { name, value: None } => _ = self.attributes.extended.remove(&name),
            Attribute::Modified(time) => self.attributes.modified = Some(time),
        }
    }

    pub fn has(&self, attribute: &Attribute) -> bool {
        match attribute {
            Attribute::Permissions(permissions) => self.permissions == *permissions,
            Attribute::Owner(owner) => self.attributes.owner == *owner,
            Attribute::Group(group) => self.attributes.group == *group,
            Attribute::Extended { name, value } => self.attributes.extended.get(name) == value.as_ref(),
            Attribute::Modified(time) => self.attributes.modified == Some(*time),
        }
    }

    /// What must be set to give it the mode, the owner and the extended attributes of another.
    pub fn access_changes(&self, wanted: &Self) -> Vec<Attribute> {
        let Attributes { owner, group, extended, .. } = &wanted.attributes;
        let plain = [Attribute::Permissions(wanted.permissions), Attribute::Owner(*owner), Attribute::Group(*group)];
        let names = extended.keys().chain(self.attributes.extended.keys().filter(|name| !extended.contains_key(*name)));
        let extended = names.map(|name| Attribute::Extended { name: name.clone(), value: extended.get(name).cloned() });
        plain.into_iter().chain(extended).filter(|attribute| !self.has(attribute)).collect()
    }

    /// The same inode with no time.
    pub fn undated(&self) -> Self {
        Self { attributes: Attributes { modified: None, steady_time: None, ..self.attributes.clone() }, ..self.clone() }
    }
}
