//! Decides, as a call is about to run, what it will mean for the stream.
//!
//! Changes run alone, so the offsets and names that are read here still hold when they happen.

use super::error::RecordError;
use super::handler::{ModelFile, PendingCall, RecordingHandler, WriteThrough};
use super::mappings::{MappedRange, windows};
use super::names::NamedPath;
use super::outside_inodes::Synced;
use crate::files::InodeKey;
use crate::model::{FileId, Scope, WriteKind};
use crate::ptrace::calls::{Edit, FileCall, NewTime, PathAt, WriteCall, WriteSource};
use crate::ptrace::{Call, CallAction, OpenedPath, Resolved, Task};
use nix::errno::Errno;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;

type Decision = Result<CallAction<PendingCall>, RecordError>;

impl RecordingHandler {
    pub(super) fn prepare(&mut self, task: Task, request: FileCall) -> Decision {
        let alone = |pending| Ok(CallAction::Alone(pending));
        match request {
            FileCall::Edit(descriptor, Edit::Write(write)) => self.prepare_write(task, descriptor, write),
            FileCall::Edit(descriptor, edit) => self.prepare_edit(node(task, descriptor)?, edit),
            FileCall::Truncate(path, size) => {
                self.prepare_edit(existing(path.resolve(task, true)?)?, Edit::Resize(size))
            }
            FileCall::Open(path, flags) => self.prepare_open(task, path, flags),
            FileCall::Make(path) => alone(PendingCall::Make(self.vacant(task, path)?)),
            FileCall::Link(path) => alone(PendingCall::Link(self.vacant(task, path)?)),
            FileCall::Remove(path) => alone(PendingCall::Remove(self.place(path.resolve(task, false)?)?)),
            FileCall::Rename { flags, .. } if flags & libc::RENAME_WHITEOUT != 0 => {
                Ok(CallAction::Refuse(Errno::EINVAL))
            }
            FileCall::Rename { from, to, flags } => {
                let (from, to) = (self.place(from.resolve(task, false)?)?, self.place(to.resolve(task, false)?)?);
                let moving = from.key();
                let exchange = flags & libc::RENAME_EXCHANGE != 0;
                alone(PendingCall::Rename { places: Box::new([from, to]), moving, exchange })
            }
            FileCall::Attributes { path, follow, time } => {
                self.prepare_attributes(existing(path.resolve(task, follow)?)?, time)
            }
            FileCall::SyncFile { descriptor, data_only } => {
                self.prepare_sync(task, &node(task, descriptor)?, data_only)
            }
            FileCall::SyncAll(Some(descriptor)) if task.status(descriptor)?.st_dev != self.device => {
                Ok(CallAction::Run)
            }
            FileCall::SyncAll(_) => {
                self.prepare_barriers(task, vec![Scope::Everything], Some(self.outsiders.sync(None, false)))
            }
            FileCall::SyncMemory { address, length } => {
                let mapped =
                    self.mapped(task, address, length)?.into_iter().filter(|(_, it)| it.mapping.can_sync(task));
                self.prepare_barriers(
                    task,
                    mapped.map(|(file, window)| Scope::Range(file, window.offsets)).collect(),
                    None,
                )
            }
            FileCall::MapShared { descriptor, writable } => self.prepare_mapping(task, descriptor, writable),
            FileCall::MakeWritable { address, length } if !self.mappings.watches_all() => {
                self.mapped(task, address, length)?.into_iter().for_each(|(file, _)| self.mappings.watch(file));
                Ok(CallAction::Run)
            }
            FileCall::Unmap { address, length } if !self.mappings.is_empty() => {
                let mapped = self.mapped(task, address, length)?;
                mapped.iter().try_for_each(|(file, _)| self.mappings.compare(&mut self.builder, *file))?;
                Ok(if mapped.is_empty() { CallAction::Run } else { CallAction::Await(PendingCall::Unmap) })
            }
            FileCall::MakeWritable { .. } | FileCall::Unmap { .. } | FileCall::Nothing => Ok(CallAction::Run),
        }
    }

    fn prepare_write(&mut self, task: Task, descriptor: i32, write: WriteCall) -> Decision {
        let node = node(task, descriptor)?;
        if let Some(output) = self.outputs.iter().position(|output| output.key == InodeKey::from(&node.status)) {
            let WriteSource::Memory(buffers) = write.source else { return Ok(CallAction::Refuse(Errno::EINVAL)) };
            return Ok(CallAction::Alone(PendingCall::Print(output, buffers)));
        }
        let Some(target) = self.target(node)? else { return Ok(CallAction::Run) };
        let position = task.position(descriptor)?;
        let appends = write.flags & libc::RWF_APPEND != 0
            || position.flags & libc::O_APPEND != 0 && write.flags & libc::RWF_NOAPPEND == 0;
        // `O_SYNC` includes the bit of `O_DSYNC`.
        let through = match (position.flags & libc::O_SYNC, write.flags) {
            (own, given) if own == libc::O_SYNC || given & libc::RWF_SYNC != 0 => WriteThrough::DataAndAttributes,
            (own, given) if own != 0 || given & libc::RWF_DSYNC != 0 => WriteThrough::Data,
            _ => WriteThrough::Nothing,
        };
        let kind = if position.flags & libc::O_DIRECT != 0 { WriteKind::Direct } else { WriteKind::Cached };
        if through != WriteThrough::Nothing {
            self.mappings.compare_all(&mut self.builder)?;
        }
        let offset = if appends { Some(self.builder.size(target.file)) } else { write.offset };
        // A copy from a pipe may wait for another task, which may move the offset meanwhile.
        if matches!(write.source, WriteSource::Descriptor(from) if self::node(task, from)?.kind() != libc::S_IFREG) {
            return Ok(CallAction::Await(PendingCall::Write {
                target,
                descriptor,
                source: write.source,
                offset,
                kind,
                through,
            }));
        }
        self.mappings.busy = Some(target.file);
        let offset = offset.or(Some(position.offset));
        Ok(CallAction::Alone(PendingCall::Write { target, descriptor, source: write.source, offset, kind, through }))
    }

    fn prepare_edit(&mut self, node: OpenedPath, edit: Edit) -> Decision {
        let Some(target) = self.target(node)? else { return Ok(CallAction::Run) };
        let file = target.file;
        let pending = match edit {
            Edit::Resize(size) => PendingCall::Resize(target, size),
            Edit::Allocate { range, zeros, keep_size } => {
                let end = if keep_size { range.end.min(self.builder.size(file)) } else { range.end };
                PendingCall::Allocate { target, range: range.start..end, zeros }
            }
            Edit::Write(_) | Edit::Unsupported => return Ok(CallAction::Refuse(Errno::EOPNOTSUPP)),
        };
        self.mappings.busy = Some(file);
        Ok(CallAction::Alone(pending))
    }

    fn prepare_open(&mut self, task: Task, path: PathAt, flags: i32) -> Decision {
        let has = |flag| flags & flag == flag;
        if has(libc::O_PATH) || !(has(libc::O_CREAT) || has(libc::O_TRUNC) || has(libc::O_TMPFILE)) {
            return Ok(if flags & libc::O_ACCMODE == 0 {
                CallAction::Run
            } else {
                CallAction::Await(PendingCall::Nothing)
            });
        }
        let resolved = path.resolve(task, !has(libc::O_NOFOLLOW) && !has(libc::O_CREAT | libc::O_EXCL))?;
        match resolved.found {
            Some(node) if has(libc::O_TMPFILE) => {
                Ok(CallAction::Alone(PendingCall::Unnamed { modelled: self.directory(&node)?.is_some() }))
            }
            Some(node) if has(libc::O_TRUNC) => match self.prepare_edit(node, Edit::Resize(0))? {
                CallAction::Run => Ok(CallAction::Await(PendingCall::Nothing)),
                entry => Ok(entry),
            },
            // It runs alone all the same, or it could create the file anew after another task's unlink.
            Some(node) if node.kind() == libc::S_IFREG => Ok(CallAction::Alone(PendingCall::Nothing)),
            Some(_) => Ok(CallAction::Run),
            None => Ok(CallAction::Alone(PendingCall::Make(self.place(resolved)?))),
        }
    }

    fn prepare_attributes(&mut self, node: OpenedPath, time: NewTime) -> Decision {
        let Some(file) = self.inode(&node)? else {
            if node.status.st_dev == self.device {
                self.outsiders.changing_attributes(&node)?;
            }
            let is_stored = matches!(node.kind(), libc::S_IFREG | libc::S_IFDIR | libc::S_IFLNK);
            return Ok(if is_stored { CallAction::Await(PendingCall::Stray(node.path()?)) } else { CallAction::Run });
        };
        self.mappings.compare(&mut self.builder, file)?;
        Ok(CallAction::Alone(PendingCall::Attributes(ModelFile { file, node }, time)))
    }

    fn prepare_sync(&mut self, task: Task, node: &OpenedPath, data_only: bool) -> Decision {
        let scope = self.inode(node)?.map(if data_only { Scope::Data } else { Scope::File });
        self.prepare_barriers(
            task,
            scope.into_iter().collect(),
            Some(self.outsiders.sync(Some(InodeKey::from(&node.status)), data_only)),
        )
    }

    /// A `sync_file_range` makes nothing durable. But if it waits, it takes the error of any writeback of its file, which
    /// no later sync then hears of.
    pub(super) fn prepare_writeback(&mut self, task: Task, call: &Call) -> Option<CallAction<PendingCall>> {
        const WAITS: u32 = libc::SYNC_FILE_RANGE_WAIT_BEFORE | libc::SYNC_FILE_RANGE_WAIT_AFTER;
        if call.number != libc::SYS_sync_file_range || call.int(3) as u32 & WAITS == 0 {
            return None;
        }
        let file = self.inode(&node(task, call.int(0)).ok()?).ok()?;
        self.prepare_barriers(task, Vec::from_iter(file.map(|file| Scope::Range(file, 0..u64::MAX))), None).ok()
    }

    fn prepare_barriers(&mut self, task: Task, scopes: Vec<Scope>, outside: Option<Synced>) -> Decision {
        if !scopes.is_empty() {
            self.mappings.compare_all(&mut self.builder)?;
        }
        let barriers = scopes.into_iter().flat_map(|it| self.async_io.flights.covering(task, it, &self.builder));
        Ok(CallAction::Await(PendingCall::Barriers { barriers: barriers.collect(), outside }))
    }

    fn prepare_mapping(&mut self, task: Task, descriptor: i32, writable: bool) -> Decision {
        let node = node(task, descriptor)?;
        match self.builder.file(InodeKey::from(&node.status)) {
            Some(file) if task.position(descriptor)?.flags & libc::O_ACCMODE == libc::O_RDWR => {
                self.mappings.hold(file, File::open(node.handle())?);
                if writable {
                    self.mappings.watch(file);
                }
                self.mappings.busy = Some(file);
                return Ok(CallAction::Alone(PendingCall::Map(ModelFile { file, node })));
            }
            None if task.position(descriptor)?.flags & libc::O_ACCMODE == libc::O_RDWR => {
                self.outsiders.never_synced(InodeKey::from(&node.status));
                if writable {
                    self.note_outsider(&node)?;
                }
            }
            _ => {}
        }
        Ok(CallAction::Run)
    }

    /// The file of the model that is about to change, with what was stored in it so far recorded.
    fn target(&mut self, node: OpenedPath) -> Result<Option<ModelFile>, RecordError> {
        match self.builder.file(InodeKey::from(&node.status)).filter(|_| node.kind() == libc::S_IFREG) {
            Some(file) => self.mappings.compare(&mut self.builder, file).map(|()| Some(ModelFile { file, node })),
            None => Ok(self.note_outsider(&node).map(|()| None)?),
        }
    }

    fn note_outsider(&mut self, node: &OpenedPath) -> io::Result<()> {
        if node.kind() == libc::S_IFREG
            && self.outsiders.writing(InodeKey::from(&node.status))
            && node.status.st_nlink > 0
        {
            self.strays.changed(&node.path()?, false);
        }
        Ok(())
    }

    fn mapped(&self, task: Task, address: u64, length: u64) -> io::Result<Vec<(FileId, MappedRange)>> {
        let windows = windows(task, address, length)?.into_iter();
        Ok(windows.filter_map(|window| Some((self.builder.file(window.mapping.key)?, window))).collect())
    }

    fn directory(&self, node: &OpenedPath) -> io::Result<Option<FileId>> {
        Ok(self.folders.within(&node.path()?).and_then(|path| self.builder.directory(&path)))
    }

    /// The inode of the model that a node is, if any.
    fn inode(&mut self, node: &OpenedPath) -> io::Result<Option<FileId>> {
        Ok(match node.kind() {
            libc::S_IFDIR => self.directory(node)?,
            libc::S_IFLNK => {
                let slot = self.folders.within(&node.path()?).and_then(|path| self.builder.slot(&path));
                slot.and_then(|slot| self.builder.occupant(&slot))
            }
            _ => self.builder.file(InodeKey::from(&node.status)),
        })
    }

    /// A name that the call can only make if nothing has it.
    fn vacant(&mut self, task: Task, path: PathAt) -> Result<NamedPath, RecordError> {
        let resolved = path.resolve(task, false)?;
        if resolved.found.is_some() { Err(Errno::EEXIST.into()) } else { self.place(resolved) }
    }

    fn place(&mut self, resolved: Resolved) -> Result<NamedPath, RecordError> {
        let (directory, name) = resolved.entry.ok_or(Errno::ENOENT)?;
        let name = OsStr::from_bytes(&name);
        let (whole, real) = (directory.path()?.join(name), directory.handle().join(name));
        let (slot, path) = self.folders.within(&whole).map_or((None, whole), |path| (self.builder.slot(&path), path));
        if let Some(file) = slot.as_ref().and_then(|slot| self.builder.occupant(slot)) {
            self.mappings.compare(&mut self.builder, file)?;
        }
        Ok(NamedPath { real, path, slot, was_vacant: resolved.found.is_none(), _directory: Some(directory) })
    }
}

fn existing(resolved: Resolved) -> nix::Result<OpenedPath> {
    resolved.found.ok_or(Errno::ENOENT)
}

fn node(task: Task, descriptor: i32) -> nix::Result<OpenedPath> {
    existing(task.resolve(descriptor, b"", true, &mut |_, _, _| {})?)
}
