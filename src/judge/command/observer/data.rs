//! Calls on the bytes and the size of an open file.

use super::{AfterCall, CallDecision, Observer, StateFile};
use crate::model::{FileId, Query};
use crate::ptrace::{self, Call, CallAction, PAGE_BYTES, Task};
use nix::errno::Errno;
use std::io;
use std::ops::Range;

const FIBMAP: u32 = 1;
const FIEMAP: u32 = 0xc020_660b;
const FIDEDUPERANGE: u32 = 0xc018_9436;

/// The second byte of every request to a loop device.
const LOOP_REQUESTS: u32 = 0x4c;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Offset {
    /// That of the open file, which other tasks may move.
    Shared,
    At(u64),
}

impl Offset {
    pub fn given(argument: u64) -> Self {
        if argument == u64::MAX { Self::Shared } else { Self::At(argument) }
    }

    fn pointed_at(task: Task, address: u64) -> io::Result<Self> {
        Ok(if address == 0 { Self::Shared } else { Self::At(task.read_word(address)?) })
    }
}

/// A write under way.
pub struct Transfer {
    target: Option<(FileId, u64)>,
    /// What it added to [`Observer::moving`].
    moving: Vec<FileId>,
}

impl Observer {
    pub(super) fn ask_bytes(&mut self, state_file: StateFile, range: Range<u64>, size: u64) {
        match state_file {
            StateFile::File(file) => self.log.read(file, range, size),
            StateFile::Marks => self.log.ask(Query::Marks),
            StateFile::Directory(_) | StateFile::Symlink(_) => {}
        }
    }

    pub(super) fn ask_size(&mut self, state_file: StateFile, within: Range<u64>) {
        match state_file {
            StateFile::File(file) => self.log.ask_size(file, within),
            StateFile::Marks => self.log.ask(Query::Marks),
            StateFile::Directory(_) | StateFile::Symlink(_) => {}
        }
    }

    fn locate(&mut self, task: Task, descriptor: i32, state_file: StateFile, offset: Offset) -> io::Result<u64> {
        if let Offset::At(offset) = offset {
            return Ok(offset);
        }
        self.rely_on_offset(state_file);
        Ok(task.position(descriptor)?.offset)
    }

    fn rely_on_offset(&mut self, state_file: StateFile) {
        if matches!(state_file, StateFile::File(file) if self.moving.contains(&file)) {
            self.log.doubt(format!("{} while another call moved the file's offset", self.log.call));
        }
    }

    pub(super) fn read(
        &mut self,
        task: Task,
        descriptor: i32,
        offset: Offset,
        length: &dyn Fn() -> io::Result<u64>,
    ) -> CallDecision {
        let Some((state_file, size)) = self.opened(task, descriptor)? else { return Ok(CallAction::Run) };
        let start = self.locate(task, descriptor, state_file, offset)?;
        self.ask_bytes(state_file, start..start.saturating_add(length()?), size);
        Ok(if offset == Offset::Shared { CallAction::Alone(AfterCall::None) } else { CallAction::Run })
    }

    pub(super) fn write(&mut self, task: Task, descriptor: i32, offset: Offset, flags: i32) -> CallDecision {
        Ok(match self.target(task, descriptor, offset, flags)? {
            None => CallAction::Run,
            target => CallAction::Alone(AfterCall::Transfer(Transfer { target, moving: Vec::new() })),
        })
    }

    /// Where in the state a write will land. `flags` are those of `pwritev2`.
    fn target(&mut self, task: Task, descriptor: i32, offset: Offset, flags: i32) -> io::Result<Option<(FileId, u64)>> {
        let Some((state_file, size)) = self.opened(task, descriptor)? else { return Ok(None) };
        let open_flags = task.position(descriptor)?.flags;
        let appends =
            flags & libc::RWF_APPEND != 0 || open_flags & libc::O_APPEND != 0 && flags & libc::RWF_NOAPPEND == 0;
        if appends {
            self.ask_size(state_file, 0..u64::MAX);
        }
        let start = if appends { size } else { self.locate(task, descriptor, state_file, offset)? };
        Ok(if let StateFile::File(file) = state_file { Some((file, start)) } else { None })
    }

    /// Each end is a descriptor and the address of its offset. The copy's bytes count as read.
    pub(super) fn copy(&mut self, task: Task, from: (i32, u64), to: (i32, u64), length: u64) -> CallDecision {
        let source = self.opened(task, from.0)?;
        let mut moving = Vec::new();
        if let Some((state_file, size)) = source {
            let start = self.locate(task, from.0, state_file, Offset::pointed_at(task, from.1)?)?;
            self.ask_bytes(state_file, start..start.saturating_add(length), size);
            if let (StateFile::File(file), 0) = (state_file, from.1) {
                moving.push(file);
            }
        }
        let target = self.target(task, to.0, Offset::pointed_at(task, to.1)?, 0)?;
        if source.is_none() && target.is_none() {
            return Ok(CallAction::Run);
        }
        let is_file = |descriptor| task.status(descriptor).map(|status| status.st_mode & libc::S_IFMT == libc::S_IFREG);
        if is_file(from.0)? && is_file(to.0)? {
            return Ok(CallAction::Alone(AfterCall::Transfer(Transfer { target, moving: Vec::new() })));
        }
        // A pipe or a socket may wait for another task.
        moving.extend(target.filter(|_| to.1 == 0).map(|(file, _)| file));
        self.moving.extend(&moving);
        Ok(CallAction::Await(AfterCall::Transfer(Transfer { target, moving })))
    }

    pub(super) fn transferred(&mut self, transfer: Transfer, length: u64) {
        for file in transfer.moving {
            self.moving.iter().position(|moving| *moving == file).map(|index| self.moving.swap_remove(index));
        }
        if let Some((file, start)) = transfer.target.filter(|_| length > 0) {
            self.log.overwrote(file, start..start.saturating_add(length));
            self.log.grew(file, start.saturating_add(length));
        }
    }

    /// Holes are outside the model, so a file of the state answers as if it had none.
    pub(super) fn seek(&mut self, task: Task, descriptor: i32, offset: u64, whence: i32) -> CallDecision {
        let Some((state_file, size)) = self.opened(task, descriptor)? else { return Ok(CallAction::Run) };
        self.rely_on_offset(state_file);
        let answer = match (state_file, whence) {
            (_, libc::SEEK_SET | libc::SEEK_CUR) => return Ok(CallAction::Alone(AfterCall::None)),
            (StateFile::Directory(_), _) => return Ok(CallAction::Refuse(Errno::EINVAL)),
            (_, libc::SEEK_DATA) => {
                self.ask_size(state_file, offset..offset.saturating_add(1));
                offset
            }
            (_, libc::SEEK_HOLE) => {
                self.ask_size(state_file, offset..u64::MAX);
                size
            }
            _ => {
                self.ask_size(state_file, 0..u64::MAX);
                return Ok(CallAction::Alone(AfterCall::None));
            }
        };
        Ok(if offset < size { seek_instead(descriptor, answer, answer) } else { CallAction::Refuse(Errno::ENXIO) })
    }

    pub(super) fn map(&mut self, task: Task, call: &Call) -> CallDecision {
        if call.int(3) & libc::MAP_ANONYMOUS == 0
            && let Some((state_file, size)) = self.opened(task, call.int(4))?
        {
            self.has_mapped = true;
            self.ask_bytes(state_file, pages(call.arguments[5], call.arguments[1]), size);
        }
        Ok(CallAction::Run)
    }

    pub(super) fn remap(&mut self, task: Task, address: u64, old_length: u64, new_length: u64) -> CallDecision {
        // It goes by inode alone, since the device may not be that of `stat`, and to ask too much is safe.
        if self.has_mapped
            && new_length > old_length
            && let Some(mapping) = task.mappings()?.iter().find(|it| it.addresses.contains(&address))
            && let Some((_, file)) = self.job.keys.iter().find(|(key, _)| key.inode == mapping.key.inode)
        {
            // With no descriptor the size is not at hand, and bytes past the end are zeros in any state.
            self.log.read(*file, pages(mapping.offset_of(address), new_length), u64::MAX);
        }
        Ok(CallAction::Run)
    }

    pub(super) fn truncate(&mut self, task: Task, descriptor: i32, size: u64) -> CallDecision {
        Ok(match self.opened(task, descriptor)? {
            Some((StateFile::File(file), _)) => CallAction::Alone(AfterCall::Truncate(file, size)),
            _ => CallAction::Run,
        })
    }

    pub(super) fn allocate(&mut self, task: Task, call: &Call) -> CallDecision {
        let mode = call.int(1);
        let range = call.arguments[2]..call.arguments[2].saturating_add(call.arguments[3]);
        let size = if mode & libc::FALLOC_FL_KEEP_SIZE == 0 { range.end } else { 0 };
        let effect = match (self.opened(task, call.int(0))?, mode & !libc::FALLOC_FL_KEEP_SIZE) {
            (Some((StateFile::File(file), _)), 0) => AfterCall::Allocate { file, zeroed: 0..0, size },
            (Some((StateFile::File(file), _)), libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_ZERO_RANGE) => {
                AfterCall::Allocate { file, zeroed: range, size }
            }
            (Some((StateFile::File(_), _)), _) => {
                AfterCall::Doubt(format!("fallocate in mode {mode:#x}"), &[Errno::EOPNOTSUPP])
            }
            _ if task.status(call.int(0))?.st_dev == self.job.device => AfterCall::None,
            _ => return Ok(CallAction::Run),
        };
        Ok(match ptrace::allocation(call) {
            Some(allocation) => CallAction::Instead(allocation, effect),
            None => CallAction::Alone(effect),
        })
    }

    pub(super) fn control(&mut self, task: Task, descriptor: i32, request: u32) -> CallDecision {
        // These name their source in an argument. Programs that try them fall back on copying.
        if [libc::FICLONE as u32, libc::FICLONERANGE as u32, FIDEDUPERANGE].contains(&request) {
            return Ok(CallAction::Refuse(Errno::EOPNOTSUPP));
        }
        let Some((state_file, _)) = self.opened(task, descriptor)? else {
            let is_loop = request >> 8 == LOOP_REQUESTS;
            return Ok(if is_loop {
                CallAction::Await(AfterCall::Doubt("a loop device".into(), &[Errno::ENOTTY]))
            } else {
                CallAction::Run
            });
        };
        Ok(match libc::Ioctl::from(request) {
            libc::FIONREAD => {
                self.ask_size(state_file, 0..u64::MAX);
                CallAction::Run
            }
            libc::FIOCLEX | libc::FIONCLEX | libc::FIONBIO | libc::FS_IOC_GETFLAGS => CallAction::Run,
            _ if request == FIEMAP || request == FIBMAP => CallAction::Refuse(Errno::EOPNOTSUPP),
            // Programs ask whether a file is a terminal or a disk, and the file system knows no such request.
            _ => CallAction::Await(AfterCall::Doubt(format!("ioctl {request:#x}"), &[Errno::ENOTTY])),
        })
    }
}

/// Moves the offset to `offset` in place of the call, which returns `result`.
pub(super) fn seek_instead(descriptor: i32, offset: u64, result: u64) -> CallAction<AfterCall> {
    let arguments = [descriptor as u64, offset, libc::SEEK_SET as u64, 0, 0, 0];
    CallAction::Replace { with: Call { number: libc::SYS_lseek, arguments }, result }
}

/// A mapping shows whole pages.
fn pages(offset: u64, length: u64) -> Range<u64> {
    offset..offset.saturating_add(length.div_ceil(PAGE_BYTES).saturating_mul(PAGE_BYTES))
}
