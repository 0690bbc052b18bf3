//! The tracer's handler: adds each call to the stream once it has returned.

use super::async_io::AsyncIo;
use super::builder::StreamBuilder;
use super::disk_times::DiskTimes;
use super::error::RecordError;
use super::failing::FailingCalls;
use super::mappings::{self, Mappings};
use super::marks::Lines;
use super::names::{NamedPath, Names};
use super::outside_inodes::{OutsideInodes, Synced};
use super::outside_writes::OutsideWrites;
use super::scan::{data_ranges, read_contents};
use super::size_limit::SizeLimit;
use crate::files::{self, InodeKey};
use crate::model::{Barrier, Body, Contents, Data, Event, Exit, FileId, Inode, Scope, WriteKind};
use crate::ptrace::calls::{self, NewTime, WriteSource, crossing};
use crate::ptrace::stacks::Stacks;
use crate::ptrace::{self, Call, CallAction, Calls, Handler, OpenedPath, Task, Threads, TraceError};
use crate::sandbox::{Folders, Hashed, unlayered};
use crate::search::Stop;
use nix::errno::Errno;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

pub(super) struct RecordingHandler {
    /// The recorded folders, and their file system.
    pub folders: Folders,
    pub device: u64,
    pub builder: StreamBuilder,
    /// Standard output, and then standard error if it can have marks.
    pub outputs: Vec<Lines>,
    pub async_io: AsyncIo,
    pub mappings: Mappings,
    pub outsiders: OutsideInodes,
    pub strays: OutsideWrites,
    pub threads: Threads,
    pub stacks: Stacks,
    /// Whether events get sites.
    pub attributes: bool,
    pub progress: Stop,
    pub printed: Hashed,
    /// The first reason for which the stream cannot be trusted.
    pub failure: Option<RecordError>,
    pub excess: SizeLimit,
    /// Set in a run whose calls are listed, or made to fail.
    pub failing: Option<FailingCalls>,
    pub disk_times: DiskTimes,
}

/// An inode of the model.
pub(super) struct ModelFile {
    pub file: FileId,
    pub node: OpenedPath,
}

/// What a write makes durable before it returns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WriteThrough {
    Nothing,
    Data,
    DataAndAttributes,
    /// It is to sync, and that fails.
    Fails,
}

/// What a running call means if it succeeds.
pub(super) enum PendingCall {
    /// With no offset, it ends where the descriptor stands afterwards.
    Write {
        target: ModelFile,
        descriptor: i32,
        source: WriteSource,
        offset: Option<u64>,
        kind: WriteKind,
        through: WriteThrough,
    },
    Resize(ModelFile, u64),
    Allocate {
        target: ModelFile,
        range: Range<u64>,
        zeros: bool,
    },
    Attributes(ModelFile, NewTime),
    Unnamed {
        modelled: bool,
    },
    Make(NamedPath),
    Link(NamedPath),
    Remove(NamedPath),
    Rename {
        places: Box<[NamedPath; 2]>,
        moving: Option<InodeKey>,
        exchange: bool,
    },
    Barriers {
        barriers: Vec<Barrier>,
        outside: Option<Synced>,
    },
    /// To one of the outputs.
    Print(usize, Vec<Range<u64>>),
    /// A change of attributes outside the model.
    Stray(PathBuf),
    Map(ModelFile),
    Unmap,
    /// We could not follow its arguments, so it had better fail.
    Obscure(RecordError),
    Nothing,
}

impl Handler for RecordingHandler {
    type Pending = PendingCall;

    const SEES_EVERY_CALL: bool = true;

    fn calls() -> Calls {
        Calls::Only(&calls::TRACED)
    }

    fn before_any_call(&mut self, task: Task, is_alone: bool) -> Option<Call> {
        if self.failure.is_some() {
            return None;
        }
        let compared = self.mappings.before_call(&mut self.builder, task, is_alone);
        self.disk_times.catch_up(self.builder.position(), || self.mappings.handles());
        let call = compared.as_ref().ok().copied().flatten();
        self.attempt(compared.map(drop));
        call
    }

    fn divert(&mut self, task: Task, call: &Call) -> Option<Call> {
        let consoles = self.outputs.iter().map(|output| output.key);
        let diverted = self.async_io.divert(task, call, consoles, &mut self.builder);
        let call = diverted.as_ref().ok().copied().flatten();
        self.attempt_or_end(diverted.map(drop));
        call
    }

    fn after_any_call(&mut self, task: Task) {
        let returned = self.async_io.returned(task, &mut self.builder);
        self.attempt_or_end(returned);
    }

    fn enter(&mut self, task: Task, call: &Call) -> CallAction<PendingCall> {
        if self.failure.is_some() {
            return CallAction::Run;
        }
        if call.number == libc::SYS_mmap && call.int(2) & libc::PROT_EXEC != 0 {
            self.stacks.code_changed();
        }
        self.threads.number(task);
        self.mappings.busy = None;
        self.mappings.tasks.insert(task);
        let entry =
            calls::decode(task, call).map_err(RecordError::from).and_then(|request| self.prepare(task, request));
        let entry = entry.map(|entry| match (entry, ptrace::allocation(call)) {
            (CallAction::Alone(pending), Some(allocation)) => CallAction::Instead(allocation, pending),
            (CallAction::Run, Some(allocation))
                if task.status(call.int(0)).is_ok_and(|it| it.st_dev == self.device) =>
            {
                CallAction::Instead(allocation, PendingCall::Nothing)
            }
            (entry, _) => entry,
        });
        let action = entry.unwrap_or_else(|error| match error {
            // No name may come or go between our look and the kernel's.
            RecordError::Call(ref cause)
                if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::AlreadyExists) =>
            {
                CallAction::Alone(PendingCall::Obscure(error))
            }
            error => CallAction::Await(PendingCall::Obscure(error)),
        });
        self.fail(task, call, action)
    }

    fn amend(&mut self, task: Task, call: &Call, value: i64) -> i64 {
        let value = self.folders.bridge(task, call, value);
        self.attempt(unlayered(task, call, value).map_or(Ok(()), |path| Err(TraceError::Unlayered(path).into())));
        if let Some([from, to]) = crossing(task, call, value) {
            self.strays.crossings.extend(self.folders.within(&to).map(|to| (to, from)));
        }
        self.failing.as_mut().map_or(value, |failing| failing.amend(task, value))
    }

    fn exit(&mut self, task: Task, call: &Call, pending: PendingCall, result: Result<u64, Errno>) {
        self.release(&pending);
        let real = self.failing.as_mut().and_then(|failing| failing.returned(task, call, &pending));
        let Some(value) = real.or(result.ok()) else { return };
        let first = self.builder.position();
        self.builder.calendar.read_stamp(|| pending.stamped());
        let recorded = match ptrace::finish(task, call)
            .map_err(RecordError::from)
            .and_then(|()| self.record(task, &pending, value))
        {
            // It was killed as we read its memory.
            Err(RecordError::Call(error)) if error.raw_os_error() == Some(libc::ESRCH) => {
                self.recover_killed_call(task, &pending)
            }
            recorded => recorded,
        };
        self.builder.calendar.read_stamp(|| None);
        self.async_io.flights.made(task, first..self.builder.position());
        // What these two find in mappings was stored at some other place.
        if !matches!(pending, PendingCall::Print(..) | PendingCall::Unmap) {
            self.attribute(task, first);
        }
        self.disk_times
            .catch_up(self.builder.position(), || Vec::from_iter(pending.target().map(|it| it.node.handle())));
        self.attempt(if let PendingCall::Obscure(error) = pending { Err(error) } else { recorded });
    }

    fn abandoned(&mut self, task: Task, _: &Call, pending: PendingCall) {
        self.release(&pending);
        let salvaged = self.recover_killed_call(task, &pending);
        self.attempt(salvaged);
    }

    fn foreign(&mut self, _: Task) {
        self.attempt(Err(RecordError::ForeignCall));
    }

    fn spawned(&mut self, _: Task, child: Task) {
        self.threads.number(child);
        self.mappings.tasks.insert(child);
    }

    fn executed(&mut self, task: Task) {
        self.stacks.program_ended(task);
        self.mappings.forget_pages();
        self.compare_mappings();
    }

    fn exiting(&mut self, _: Task) {
        let compared = self.mappings.compare_all(&mut self.builder);
        self.attempt(compared);
    }

    fn ended(&mut self, task: Task, exit: Exit, first: bool) {
        self.threads.ended(task);
        self.async_io.ended(task);
        self.stacks.program_ended(task);
        self.mappings.ended(task, exit);
        self.compare_mappings();
        // A program whose call has failed may fail too, and then promises nothing.
        if first && (exit == Exit::SUCCESS || self.failing.is_none()) {
            self.builder.mark("exit".into());
        }
        self.disk_times.catch_up(self.builder.position(), Vec::new);
    }
}

impl RecordingHandler {
    fn attempt(&mut self, result: Result<(), RecordError>) {
        let data_bytes = self.builder.data_bytes + self.outputs.iter().map(Lines::unfinished_bytes).sum::<u64>();
        let result = result.and_then(|()| self.excess.weigh(self.builder.position(), data_bytes));
        self.failure = self.failure.take().or(result.err());
    }

    /// A program whose requests we have taken over in part could wait for ever. A task that was killed is no failure.
    fn attempt_or_end(&mut self, result: Result<(), RecordError>) {
        match result {
            Err(RecordError::Call(error)) if error.raw_os_error() == Some(libc::ESRCH) => {}
            Err(error) => self.excess.give_up(error),
            Ok(()) => {}
        }
    }

    /// The events from `first` on come from the call in which the task is stopped.
    fn attribute(&mut self, task: Task, first: usize) {
        if let Some(Event::Operation(last)) = self.builder.events()[first..].last() {
            self.progress.tell(Some(format!("recording event {}: {}", self.builder.position() - 1, last.purpose)));
        }
        if self.attributes && first < self.builder.position() {
            self.builder.attribute(first, self.stacks.take(task, self.threads.number(task), true));
        }
    }

    fn compare_mappings(&mut self) {
        let compared = self.mappings.compare_all(&mut self.builder);
        let retired = self.mappings.retire_unmapped(&mut self.builder);
        self.attempt(compared.and(retired));
    }

    fn release(&mut self, pending: &PendingCall) {
        self.mappings.busy.take_if(|busy| pending.target().is_some_and(|target| target.file == *busy));
    }

    fn names(&mut self) -> Names<'_> {
        Names { builder: &mut self.builder, outsiders: &mut self.outsiders }
    }

    /// `value` is what the call returned.
    fn record(&mut self, task: Task, pending: &PendingCall, value: u64) -> Result<(), RecordError> {
        for place in pending.places() {
            let path = if place.real.is_dir() { place.path.join("") } else { place.path.clone() };
            self.strays.changed(&path, place.was_vacant);
        }
        match pending {
            PendingCall::Write { target, descriptor, source, offset, kind, through } if value > 0 => {
                let offset = match offset {
                    Some(offset) => *offset,
                    None => task.position(*descriptor)?.offset.saturating_sub(value),
                };
                let bytes = match source {
                    WriteSource::Memory(buffers) => gather(task, buffers, value)?,
                    WriteSource::Descriptor(_) => {
                        read_back(&File::open(target.node.handle())?, offset..offset + value)?
                    }
                };
                self.drop_privileges(target)?;
                let event = self.builder.write(*kind, target.file, offset, Data::Bytes(files::mapped::keep(bytes)?));
                let scope = match through {
                    WriteThrough::Nothing => return Ok(()),
                    WriteThrough::Data => Scope::Operation(event),
                    WriteThrough::DataAndAttributes => Scope::OperationAndAttributes(event),
                    WriteThrough::Fails => Scope::Failed(Some(target.file), offset..offset + value),
                };
                self.async_io.flights.barrier(task, Barrier { scope, called_after: event + 1 }, &mut self.builder);
            }
            PendingCall::Resize(target, size) => {
                self.drop_privileges(target)?;
                self.builder.resize(target.file, *size);
            }
            PendingCall::Allocate { target, range, zeros } => {
                self.drop_privileges(target)?;
                let zeroed = range.start..range.end.min(self.builder.size(target.file));
                if *zeros && !zeroed.is_empty() {
                    self.builder.write(
                        WriteKind::Cached,
                        target.file,
                        zeroed.start,
                        Data::Zeros(zeroed.end - zeroed.start),
                    );
                }
                self.builder.extend(target.file, range.end);
            }
            PendingCall::Attributes(target, time) => {
                let real = target.node.attributes()?;
                let time = match time {
                    NewTime::Kept => None,
                    NewTime::Now => Some(self.builder.calendar.now()),
                    NewTime::Given => real.attributes.modified.map(|given| self.builder.calendar.given(given)),
                };
                self.builder.set_attributes(target.file, &real, time);
            }
            PendingCall::Unnamed { modelled } => {
                let handle = task.handle(value as i32);
                let empty = Body::File(Contents::default());
                let metadata = fs::metadata(&handle)?;
                self.builder.forget(InodeKey::from(&metadata));
                if *modelled {
                    self.builder.create(InodeKey::from(&metadata), files::read(&handle, &metadata, empty)?);
                }
            }
            PendingCall::Make(place) => self.names().made(place)?,
            PendingCall::Link(place) => self.names().linked(place)?,
            PendingCall::Remove(place) => self.names().removed(place),
            PendingCall::Rename { places, exchange, .. } => self.names().renamed(&places[0], &places[1], *exchange)?,
            PendingCall::Barriers { barriers, outside } => {
                outside.iter().for_each(|sync| self.outsiders.succeeded(sync));
                barriers.iter().for_each(|it| self.async_io.flights.barrier(task, it.clone(), &mut self.builder));
            }
            PendingCall::Stray(path) => self.strays.changed(path, false),
            PendingCall::Print(output, buffers) => {
                let bytes = gather(task, buffers, value)?;
                if *output == 0 {
                    self.printed.push(&bytes);
                }
                let marks = self.outputs[*output].push(&bytes);
                if !marks.is_empty() {
                    self.mappings.compare_all(&mut self.builder)?;
                    let first = self.builder.position();
                    marks.into_iter().for_each(|text| self.builder.mark(text));
                    self.attribute(task, first);
                }
                if value > 0 && self.outputs[*output].unfinished_bytes() > 0 {
                    let site = self.attributes.then(|| self.stacks.take(task, self.threads.number(task), true));
                    self.outputs[*output].unfinished_at = (self.builder.position(), site.flatten());
                }
            }
            PendingCall::Unmap => self.mappings.retire_unmapped(&mut self.builder)?,
            PendingCall::Write { .. } | PendingCall::Map(_) | PendingCall::Obscure(_) | PendingCall::Nothing => {}
        }
        Ok(())
    }

    /// A change of data clears a set-uid bit and a capability.
    fn drop_privileges(&mut self, target: &ModelFile) -> io::Result<()> {
        let Inode { permissions, attributes, .. } = self.builder.inode(target.file);
        if permissions & (libc::S_ISUID | libc::S_ISGID) != 0
            || attributes.extended.contains_key(&b"security.capability"[..])
        {
            self.builder.set_attributes(target.file, &target.node.attributes()?, None);
        }
        Ok(())
    }

    /// Finds out from the files what a call did before its task was killed. It was no barrier and no mark.
    fn recover_killed_call(&mut self, task: Task, pending: &PendingCall) -> Result<(), RecordError> {
        let happened = match pending {
            PendingCall::Write { target, .. } => return self.salvage_write(target),
            PendingCall::Resize(target, size) => fs::metadata(target.node.handle())?.len() == *size,
            PendingCall::Allocate { target, range, zeros } => {
                let file = File::open(target.node.handle())?;
                let is_zero =
                    |contents: Contents| contents.extents(range.clone()).flat_map(|(_, data)| data).all(|b| b == 0);
                file.metadata()?.len() >= range.end && (!zeros || is_zero(read_contents(&file)?))
            }
            PendingCall::Attributes(target, _) => {
                let real = target.node.attributes()?;
                real.attributes.modified != Some(target.node.modified())
                    || !self.builder.inode(target.file).access_changes(&real).is_empty()
            }
            PendingCall::Make(place) | PendingCall::Link(place) => place.key().is_some(),
            PendingCall::Remove(place) => place.key().is_none(),
            PendingCall::Rename { places, moving, .. } => moving.is_some() && places[1].key() == *moving,
            _ => false,
        };
        if happened { self.record(task, pending, 0) } else { Ok(()) }
    }

    fn salvage_write(&mut self, target: &ModelFile) -> Result<(), RecordError> {
        let file = File::open(target.node.handle())?;
        let mut changes = mappings::changes(&self.builder, target.file, &file, data_ranges(&file, u64::MAX)?)?;
        let growth = self.builder.size(target.file)..file.metadata()?.len();
        changes.extend(read_contents(&file)?.extents(growth));
        for (offset, bytes) in changes {
            self.builder.write(WriteKind::Cached, target.file, offset, Data::Bytes(bytes));
        }
        Ok(())
    }
}

impl PendingCall {
    /// The file or directory that the kernel dates.
    fn stamped(&self) -> Option<PathBuf> {
        match self {
            Self::Attributes(target, _) => Some(target.node.handle()),
            _ => self.target().map(|it| it.node.handle()).or_else(|| Some(self.places().last()?.real.parent()?.into())),
        }
    }

    fn places(&self) -> &[NamedPath] {
        match self {
            Self::Make(place) | Self::Link(place) | Self::Remove(place) => std::slice::from_ref(place),
            Self::Rename { places, .. } => &places[..],
            _ => &[],
        }
    }

    fn target(&self) -> Option<&ModelFile> {
        match self {
            Self::Write { target, .. }
            | Self::Resize(target, _)
            | Self::Map(target)
            | Self::Allocate { target, .. } => Some(target),
            _ => None,
        }
    }
}

/// The first `length` bytes of a write's buffers.
fn gather(task: Task, buffers: &[Range<u64>], length: u64) -> nix::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length as usize);
    for buffer in buffers {
        let wanted = (buffer.end - buffer.start).min(length - bytes.len() as u64);
        bytes.extend(task.read(buffer.start, wanted as usize)?);
    }
    Ok(bytes)
}

fn read_back(file: &File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.read_exact_at(&mut bytes, range.start).map(|()| bytes)
}
