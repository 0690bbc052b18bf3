//! Turns calls that changed names into operations.
//!
//! Each function runs after its call has succeeded, and before any other change begins.

use super::builder::{DirectorySlot, StreamBuilder};
use super::error::RecordError;
use super::outside_inodes::OutsideInodes;
use super::scan::{self, to_name, unreadable};
use crate::files::{self, InodeKey};
use crate::model::{Body, Contents, Data, FileId, Inode, WriteKind};
use crate::ptrace::OpenedPath;
use std::fs::{self, Metadata};
use std::path::PathBuf;

/// A name that a call was given, with its directory resolved.
pub(super) struct NamedPath {
    /// How we reach it, for as long as the directory is held.
    pub real: PathBuf,
    /// Its path from the working folder, or the whole of it if it lies outside.
    pub path: PathBuf,
    /// Nothing if it is ignored or outside.
    pub slot: Option<DirectorySlot>,
    pub was_vacant: bool,
    pub _directory: Option<OpenedPath>,
}

impl NamedPath {
    /// The inode that it names now.
    pub fn key(&self) -> Option<InodeKey> {
        fs::symlink_metadata(&self.real).ok().map(|metadata| InodeKey::from(&metadata))
    }
}

pub(super) struct Names<'a> {
    pub builder: &'a mut StreamBuilder,
    pub outsiders: &'a mut OutsideInodes,
}

impl Names<'_> {
    /// After `O_CREAT`, `mkdir`, `symlink` or `mknod`.
    pub fn made(&mut self, place: &NamedPath) -> Result<(), RecordError> {
        let Some(slot) = &place.slot else {
            if let Some(key) = place.key() {
                self.builder.forget(key);
                self.outsiders.created(key);
            }
            return Ok(());
        };
        let metadata = metadata(place)?;
        let (verb, body) = if metadata.is_file() {
            ("create", Some(Body::File(Contents::default())))
        } else {
            let body = scan::read_body(&place.real, &metadata).map_err(unreadable(&place.path))?;
            (if metadata.is_dir() { "mkdir" } else { "symlink" }, body)
        };
        if let Some(body) = body {
            let file = self.builder.create(InodeKey::from(&metadata), inode(place, &metadata, body)?);
            self.builder.bind(vec![slot.bound_to(Some(file))], false, format!("{verb} {}", place.path.display()));
        }
        Ok(())
    }

    pub fn removed(&mut self, place: &NamedPath) {
        if let Some(slot) = &place.slot
            && let Some(file) = self.builder.occupant(slot)
        {
            let verb = if self.builder.is_directory(file) { "rmdir" } else { "unlink" };
            self.builder.bind(vec![slot.bound_to(None)], false, format!("{verb} {}", place.path.display()));
        }
    }

    pub fn linked(&mut self, to: &NamedPath) -> Result<(), RecordError> {
        let Some(slot) = &to.slot else { return Ok(()) };
        let known = self.builder.file(InodeKey::from(&metadata(to)?));
        let source = known.map(|file| format!("{} -> ", self.builder.label(file))).unwrap_or_default();
        if let Some(file) = self.adopt(to)? {
            self.builder.bind(vec![slot.bound_to(Some(file))], false, format!("link {source}{}", to.path.display()));
        }
        Ok(())
    }

    pub fn renamed(&mut self, from: &NamedPath, to: &NamedPath, exchange: bool) -> Result<(), RecordError> {
        // Between two names of one inode, a rename succeeds and does nothing.
        if !exchange && from.key().is_some() {
            return Ok(());
        }
        let at_source = if exchange { self.moved(to, from)? } else { None };
        let at_destination = self.moved(from, to)?;
        let sides = [(from, at_source), (to, at_destination)].into_iter();
        let sides: Vec<_> = sides.filter_map(|(place, target)| Some((place.slot.as_ref()?, target))).collect();
        if sides.iter().all(|(slot, target)| self.builder.occupant(slot) == *target) {
            return Ok(());
        }
        let involved = sides.iter().flat_map(|(slot, target)| [self.builder.occupant(slot), *target]);
        let moves_directory = involved.flatten().any(|file| self.builder.is_directory(file));
        let (verb, arrow) = if exchange { ("exchange", "<->") } else { ("rename", "->") };
        let purpose = format!("{verb} {} {arrow} {}", from.path.display(), to.path.display());
        self.builder.bind(
            sides.iter().map(|(slot, target)| slot.bound_to(*target)).collect(),
            moves_directory,
            purpose,
        );
        Ok(())
    }

    /// The inode that went from one place to the other, if the model is to have it there.
    fn moved(&mut self, from: &NamedPath, to: &NamedPath) -> Result<Option<FileId>, RecordError> {
        from.slot.as_ref().map(|slot| self.builder.occupant(slot)).map_or_else(|| self.adopt(to), Ok)
    }

    /// The inode that a place now names. If it is new to the model, it comes with all that it holds.
    /// Data that was synced is in the base, and other data is a write at this moment.
    fn adopt(&mut self, place: &NamedPath) -> Result<Option<FileId>, RecordError> {
        let Some(slot) = &place.slot else { return Ok(None) };
        let metadata = metadata(place)?;
        let key = InodeKey::from(&metadata);
        if let Some(file) = self.builder.file(key).filter(|_| metadata.is_file()) {
            return Ok(Some(file));
        }
        let (is_unsynced, durable) = self.outsiders.take(key);
        let (body, pending) = match scan::read_body(&place.real, &metadata).map_err(unreadable(&place.path))? {
            None => return Ok(None),
            Some(Body::File(data)) if is_unsynced => (Body::File(Contents::default()), data),
            Some(body) => (body, Contents::default()),
        };
        let now = inode(place, &metadata, body)?;
        let file =
            self.builder.add(key, Inode { body: now.body.clone(), ..durable.clone().unwrap_or_else(|| now.clone()) });
        self.builder.name_early(file, slot);
        for (offset, bytes) in pending.extents(0..pending.size()) {
            self.builder.write(WriteKind::Cached, file, offset, Data::Bytes(bytes));
        }
        self.builder.extend(file, pending.size());
        if let Some(durable) = durable {
            let time = now.attributes.modified.filter(|time| Some(*time) != durable.attributes.modified);
            let time = time.map(|time| self.builder.calendar.translate(time));
            self.builder.set_attributes(file, &now, time);
        }
        if metadata.is_dir() {
            self.adopt_entries(file, place)?;
        } else if metadata.is_file() {
            self.outsiders.arrived.insert(place.path.clone());
        }
        Ok(Some(file))
    }

    fn adopt_entries(&mut self, directory: FileId, place: &NamedPath) -> Result<(), RecordError> {
        for name in scan::names(&place.real).map_err(unreadable(&place.path))? {
            let path = place.path.join(&name);
            let slot = DirectorySlot { directory, name: to_name(&name) };
            let kept = (!self.builder.ignore.covers(&path)).then(|| slot.clone());
            let child =
                NamedPath { real: place.real.join(&name), path, slot: kept, was_vacant: true, _directory: None };
            if let Some(file) = self.adopt(&child)? {
                self.builder.bind(vec![slot.bound_to(Some(file))], false, format!("create {}", child.path.display()));
            }
        }
        Ok(())
    }
}

fn inode(place: &NamedPath, metadata: &Metadata, body: Body) -> Result<Inode, RecordError> {
    files::read(&place.real, metadata, body).map_err(unreadable(&place.path))
}

fn metadata(place: &NamedPath) -> Result<Metadata, RecordError> {
    fs::symlink_metadata(&place.real).map_err(unreadable(&place.path))
}
