//! Reads a system call's arguments, and says what it would do if it succeeded.

use crate::trace::{handler::Call, task::Task};
use libc::{AT_FDCWD, c_long};
use nix::errno::Errno;
use std::ops::Range;

/// The calls that can change a file or a name, make one durable, or print a mark.
#[rustfmt::skip]
pub(super) const TRACED: &[c_long] = &[
    libc::SYS_write, libc::SYS_pwrite64, libc::SYS_writev, libc::SYS_pwritev, libc::SYS_pwritev2,
    libc::SYS_copy_file_range, libc::SYS_sendfile, libc::SYS_splice, libc::SYS_ioctl,
    libc::SYS_truncate, libc::SYS_ftruncate, libc::SYS_fallocate,
    libc::SYS_open, libc::SYS_openat, libc::SYS_openat2, libc::SYS_creat,
    libc::SYS_mknod, libc::SYS_mknodat, libc::SYS_mkdir, libc::SYS_mkdirat, libc::SYS_symlink, libc::SYS_symlinkat,
    libc::SYS_link, libc::SYS_linkat, libc::SYS_unlink, libc::SYS_unlinkat, libc::SYS_rmdir,
    libc::SYS_rename, libc::SYS_renameat, libc::SYS_renameat2,
    libc::SYS_fsync, libc::SYS_fdatasync, libc::SYS_sync, libc::SYS_syncfs,
    libc::SYS_mmap, libc::SYS_mprotect, libc::SYS_pkey_mprotect, libc::SYS_msync, libc::SYS_munmap,
];

/// The modes of `fallocate` that move no data.
const FALLOCATE_IN_PLACE: i32 =
    libc::FALLOC_FL_KEEP_SIZE | libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_ZERO_RANGE | libc::FALLOC_FL_UNSHARE_RANGE;

/// A path in the task's memory, and the descriptor that it starts from.
#[derive(Clone, Copy)]
pub(super) struct PathAt {
    pub from: i32,
    pub address: u64,
}

/// Where a write's bytes come from.
pub(super) enum Source {
    Memory(Vec<Range<u64>>),
    Descriptor(i32),
}

pub(super) struct Write {
    pub source: Source,
    /// Nothing, to write at the descriptor's own offset.
    pub offset: Option<u64>,
    /// `RWF_*` flags.
    pub flags: i32,
}

/// A change to a regular file.
pub(super) enum Edit {
    Write(Write),
    Resize(u64),
    Allocate {
        range: Range<u64>,
        zeros: bool,
        keep_size: bool,
    },
    /// One that the model cannot express.
    Unsupported,
}

pub(super) enum Request {
    Edit(i32, Edit),
    Truncate(PathAt, u64),
    Open(PathAt, i32),
    Make(PathAt),
    Link(PathAt),
    Remove(PathAt),
    Rename {
        from: PathAt,
        to: PathAt,
        flags: u32,
    },
    SyncFile(i32),
    /// Of the file system that holds a descriptor, or of all.
    SyncAll(Option<i32>),
    SyncMemory {
        address: u64,
        length: u64,
    },
    MapShared {
        descriptor: i32,
        writable: bool,
    },
    MakeWritable {
        address: u64,
        length: u64,
    },
    Unmap {
        address: u64,
        length: u64,
    },
    Nothing,
}

pub(super) fn decode(task: Task, call: &Call) -> Result<Request, Errno> {
    let word = |index: usize| call.arguments[index];
    let has = |index, flag| call.int(index) & flag != 0;
    let span = |start, length| word(start)..word(start).saturating_add(word(length));
    let plain = |index| PathAt { from: AT_FDCWD, address: word(index) };
    let at = |index| PathAt { from: call.int(index), address: word(index + 1) };
    let edit = |edit| Request::Edit(call.int(0), edit);
    let write = |buffers, offset, flags| edit(Edit::Write(Write { source: Source::Memory(buffers), offset, flags }));
    let vectors = || task.read_vectors(word(1), word(2));
    let copy = |to, from, offset| {
        Request::Edit(call.int(to), Edit::Write(Write { source: Source::Descriptor(call.int(from)), offset, flags: 0 }))
    };
    let (address, length) = (word(0), word(1));
    Ok(match call.number {
        libc::SYS_write => write(vec![span(1, 2)], None, 0),
        libc::SYS_pwrite64 => write(vec![span(1, 2)], Some(word(3)), 0),
        libc::SYS_writev => write(vectors()?, None, 0),
        libc::SYS_pwritev => write(vectors()?, Some(word(3)), 0),
        libc::SYS_pwritev2 => write(vectors()?, Some(word(3)).filter(|&offset| offset as i64 != -1), call.int(5)),
        libc::SYS_sendfile => copy(0, 1, None),
        libc::SYS_copy_file_range | libc::SYS_splice => {
            copy(2, 0, (word(3) != 0).then(|| task.read_word(word(3))).transpose()?)
        }
        libc::SYS_ioctl if matches!((word(1) as u32).into(), libc::FICLONE | libc::FICLONERANGE) => {
            edit(Edit::Unsupported)
        }
        libc::SYS_ftruncate => edit(Edit::Resize(word(1))),
        libc::SYS_truncate => Request::Truncate(plain(0), word(1)),
        libc::SYS_fallocate if has(1, !FALLOCATE_IN_PLACE) => edit(Edit::Unsupported),
        libc::SYS_fallocate => edit(Edit::Allocate {
            range: span(2, 3),
            zeros: has(1, libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_ZERO_RANGE),
            keep_size: has(1, libc::FALLOC_FL_KEEP_SIZE),
        }),
        libc::SYS_open => Request::Open(plain(0), call.int(1)),
        libc::SYS_openat => Request::Open(at(0), call.int(2)),
        // The flags come first in `struct open_how`.
        libc::SYS_openat2 => Request::Open(at(0), task.read_word(word(2))? as i32),
        libc::SYS_creat => Request::Open(plain(0), libc::O_CREAT | libc::O_TRUNC),
        libc::SYS_mknod | libc::SYS_mkdir => Request::Make(plain(0)),
        libc::SYS_mknodat | libc::SYS_mkdirat => Request::Make(at(0)),
        libc::SYS_symlink => Request::Make(plain(1)),
        libc::SYS_symlinkat => Request::Make(at(1)),
        libc::SYS_link => Request::Link(plain(1)),
        libc::SYS_linkat => Request::Link(at(2)),
        libc::SYS_unlink | libc::SYS_rmdir => Request::Remove(plain(0)),
        libc::SYS_unlinkat => Request::Remove(at(0)),
        libc::SYS_rename => Request::Rename { from: plain(0), to: plain(1), flags: 0 },
        libc::SYS_renameat => Request::Rename { from: at(0), to: at(2), flags: 0 },
        libc::SYS_renameat2 => Request::Rename { from: at(0), to: at(2), flags: word(4) as u32 },
        libc::SYS_fsync | libc::SYS_fdatasync => Request::SyncFile(call.int(0)),
        libc::SYS_sync => Request::SyncAll(None),
        libc::SYS_syncfs => Request::SyncAll(Some(call.int(0))),
        libc::SYS_msync if has(2, libc::MS_SYNC) => Request::SyncMemory { address, length },
        libc::SYS_mmap if has(3, libc::MAP_SHARED) && !has(3, libc::MAP_ANONYMOUS) => {
            Request::MapShared { descriptor: call.int(4), writable: has(2, libc::PROT_WRITE) }
        }
        libc::SYS_mprotect | libc::SYS_pkey_mprotect if has(2, libc::PROT_WRITE) => {
            Request::MakeWritable { address, length }
        }
        libc::SYS_munmap => Request::Unmap { address, length },
        _ => Request::Nothing,
    })
}
