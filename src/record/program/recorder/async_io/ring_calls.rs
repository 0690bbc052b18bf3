//! The ordinary call that does what an io_uring's request asks.

use super::call;
use crate::ptrace::{Call, RingEntry, Task};
use libc::c_long;
use std::ops::Range;

/// `IORING_OP_*`, of those that are treated on their own.
const NOTHING: u8 = 0;
pub const TIMEOUT: u8 = 11;
pub const LINK_TIMEOUT: u8 = 15;
pub const CLOSE: u8 = 19;
pub const UPDATE_FILES: u8 = 20;
pub const SPLICE: u8 = 30;

/// What an entry's descriptor is open on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    /// A file, a folder or a disk, on which no call waits for another task.
    Stored,
    /// An output that can have marks.
    Console,
    Other,
}

pub struct RingCall {
    pub call: Call,
    /// It can change a file or make a mark.
    pub changes: bool,
    /// How many bytes it must move for what is linked to it to go on.
    pub length: Option<u64>,
    /// The bytes that a sync is limited to.
    pub range: Option<Range<u64>>,
}

impl RingCall {
    /// Whether it must be recorded.
    pub fn matters(&self) -> bool {
        self.changes || matches!(self.call.number, libc::SYS_fsync | libc::SYS_fdatasync)
    }
}

/// The scratch space cannot be polled, and has no need to say that a call would wait.
pub fn transfer(number: c_long, descriptor: u64, [vectors, count]: [u64; 2], offset: u64, flags: u32) -> Call {
    let flags = flags & !(libc::RWF_HIPRI | libc::RWF_NOWAIT) as u32;
    call(number, [descriptor, vectors, count, offset, 0, flags.into()])
}

/// None for a request that is left to the kernel. `descriptor` takes the place of the entry's own.
pub fn ordinary(task: Task, entry: &RingEntry, descriptor: i32, target: Target) -> nix::Result<Option<RingCall>> {
    let RingEntry { offset, address, third_address, .. } = *entry;
    let (file, length, flags) = (descriptor as u64, u64::from(entry.length), u64::from(entry.own_flags));
    let plain = |changes, call| RingCall { call, changes, length: None, range: None };
    let moving = |number, is_single: bool| -> nix::Result<RingCall> {
        let vectors = if is_single { [task.lend_words([address, length])?, 1] } else { [address, length] };
        let parts = task.read_vectors(vectors[0], vectors[1]).unwrap_or_default();
        let offset = if target == Target::Console { u64::MAX } else { offset };
        let call = transfer(number, file, vectors, offset, entry.own_flags);
        let length = parts.iter().fold(0u64, |sum, part| sum.saturating_add(part.end - part.start));
        Ok(RingCall { length: Some(length), ..plain(number == libc::SYS_pwritev2, call) })
    };
    Ok(Some(match (entry.operation, target) {
        // This call does nothing, and returns 0.
        (NOTHING, _) => plain(false, call(libc::SYS_sched_get_priority_min, [libc::SCHED_OTHER as u64])),
        // With vectors or without, and from a registered buffer or not.
        (1 | 60, Target::Stored) => moving(libc::SYS_preadv2, false)?,
        (4 | 22, Target::Stored) => moving(libc::SYS_preadv2, true)?,
        (2 | 61, Target::Stored | Target::Console) => moving(libc::SYS_pwritev2, false)?,
        (5 | 23, Target::Stored | Target::Console) => moving(libc::SYS_pwritev2, true)?,
        (3, Target::Stored) => {
            let number = if flags & 1 == 0 { libc::SYS_fsync } else { libc::SYS_fdatasync };
            // An end of 0 is the file's.
            let end = offset.saturating_add(length);
            RingCall { range: (end > 0).then_some(offset..end), ..plain(false, call(number, [file])) }
        }
        (8, Target::Stored) => plain(false, call(libc::SYS_sync_file_range, [file, offset, length, flags])),
        (17, Target::Stored) => plain(true, call(libc::SYS_fallocate, [file, length, offset, address])),
        (24, Target::Stored) => plain(false, call(libc::SYS_fadvise64, [file, offset, length, flags])),
        (41, Target::Stored) => plain(true, call(libc::SYS_fsetxattr, [file, address, offset, length, flags])),
        (55, Target::Stored) => plain(true, call(libc::SYS_ftruncate, [file, offset])),
        (CLOSE, Target::Stored) => plain(false, call(libc::SYS_close, [file])),
        (18, _) => plain(true, call(libc::SYS_openat, [file, address, flags, length])),
        (28, _) => plain(true, call(libc::SYS_openat2, [file, address, offset, length])),
        (21, _) => plain(false, call(libc::SYS_statx, [file, address, flags, length, offset])),
        (35, _) => plain(true, call(libc::SYS_renameat2, [file, address, length, offset, flags])),
        (36, _) => plain(true, call(libc::SYS_unlinkat, [file, address, flags])),
        (37, _) => plain(true, call(libc::SYS_mkdirat, [file, address, length])),
        (38, _) => plain(true, call(libc::SYS_symlinkat, [address, file, offset])),
        (39, _) => plain(true, call(libc::SYS_linkat, [file, address, length, offset, flags])),
        (42, _) => plain(true, call(libc::SYS_setxattr, [third_address, address, offset, length, flags])),
        _ => return Ok(None),
    }))
}
