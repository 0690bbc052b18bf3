//! Reads a system call's arguments, and says what it would do if it succeeded.

use super::handler::Call;
use super::path::Resolved;
use super::task::Task;
use libc::{AT_FDCWD, c_long};
use nix::errno::Errno;
use std::mem::offset_of;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::LazyLock;

/// The calls that can change a file, a name or an attribute, make one durable, or print a mark.
pub static TRACED: LazyLock<Vec<c_long>> = LazyLock::new(|| [DATA_CALLS, ATTRIBUTE_CALLS].concat());

#[rustfmt::skip]
const DATA_CALLS: &[c_long] = &[
    libc::SYS_write, libc::SYS_pwrite64, libc::SYS_writev, libc::SYS_pwritev, libc::SYS_pwritev2,
    libc::SYS_copy_file_range, libc::SYS_sendfile, libc::SYS_splice, libc::SYS_ioctl,
    libc::SYS_truncate, libc::SYS_ftruncate, libc::SYS_fallocate,
    libc::SYS_open, libc::SYS_openat, libc::SYS_openat2, libc::SYS_creat,
    libc::SYS_mknod, libc::SYS_mknodat, libc::SYS_mkdir, libc::SYS_mkdirat, libc::SYS_symlink, libc::SYS_symlinkat,
    libc::SYS_link, libc::SYS_linkat, libc::SYS_unlink, libc::SYS_unlinkat, libc::SYS_rmdir,
    libc::SYS_rename, libc::SYS_renameat, libc::SYS_renameat2, libc::SYS_bind,
    libc::SYS_fsync, libc::SYS_fdatasync, libc::SYS_sync, libc::SYS_syncfs,
    libc::SYS_mmap, libc::SYS_mprotect, libc::SYS_pkey_mprotect, libc::SYS_msync, libc::SYS_munmap,
];

#[rustfmt::skip]
pub const ATTRIBUTE_CALLS: &[c_long] = &[
    libc::SYS_chmod, libc::SYS_fchmod, libc::SYS_fchmodat, libc::SYS_fchmodat2,
    libc::SYS_chown, libc::SYS_fchown, libc::SYS_lchown, libc::SYS_fchownat,
    libc::SYS_setxattr, libc::SYS_fsetxattr, libc::SYS_lsetxattr, SYS_SETXATTRAT,
    libc::SYS_removexattr, libc::SYS_fremovexattr, libc::SYS_lremovexattr, SYS_REMOVEXATTRAT,
    libc::SYS_utime, libc::SYS_utimes, libc::SYS_futimesat, libc::SYS_utimensat,
];

/// Since Linux 6.13.
const SYS_SETXATTRAT: c_long = 463;
const SYS_REMOVEXATTRAT: c_long = 466;

/// The modes of `fallocate` that move no data.
const FALLOCATE_IN_PLACE: i32 =
    libc::FALLOC_FL_KEEP_SIZE | libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_ZERO_RANGE | libc::FALLOC_FL_UNSHARE_RANGE;

/// A path in the task's memory, and the descriptor that it starts from.
#[derive(Clone, Copy)]
pub struct PathAt {
    pub from: i32,
    /// Null for the descriptor itself.
    pub address: u64,
    /// That descriptor stands for the root too.
    pub is_root: bool,
}

impl PathAt {
    pub fn resolve(self, task: Task, follow: bool) -> nix::Result<Resolved> {
        let text = if self.address == 0 { Vec::new() } else { task.read_string(self.address)? };
        task.resolve_within((self.is_root.then_some(self.from), None), self.from, &text, follow, &mut |_, _, _| {})
    }
}

/// What a change of attributes does to the time.
#[derive(Clone, Copy)]
pub enum NewTime {
    Kept,
    Now,
    Given,
}

/// Where a write's bytes come from.
pub enum WriteSource {
    Memory(Vec<Range<u64>>),
    Descriptor(i32),
}

pub struct WriteCall {
    pub source: WriteSource,
    /// Nothing, to write at the descriptor's own offset.
    pub offset: Option<u64>,
    /// `RWF_*` flags.
    pub flags: i32,
}

/// A change to a regular file.
pub enum Edit {
    Write(WriteCall),
    Resize(u64),
    Allocate {
        range: Range<u64>,
        zeros: bool,
        keep_size: bool,
    },
    /// One that the model cannot express.
    Unsupported,
}

pub enum FileCall {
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
    Attributes {
        path: PathAt,
        follow: bool,
        time: NewTime,
    },
    SyncFile {
        descriptor: i32,
        data_only: bool,
    },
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

pub fn decode(task: Task, call: &Call) -> Result<FileCall, Errno> {
    let word = |index: usize| call.arguments[index];
    let has = |index, flag| call.int(index) & flag != 0;
    let span = |start, length| word(start)..word(start).saturating_add(word(length));
    let plain = |index| PathAt { from: AT_FDCWD, address: word(index), is_root: false };
    let at = |index| PathAt { from: call.int(index), address: word(index + 1), is_root: false };
    let own = PathAt { from: call.int(0), address: 0, is_root: false };
    let access = |path, follow| FileCall::Attributes { path, follow, time: NewTime::Kept };
    let follows = |index| !has(index, libc::AT_SYMLINK_NOFOLLOW);
    let given = |index| if word(index) == 0 { NewTime::Now } else { NewTime::Given };
    let edit = |edit| FileCall::Edit(call.int(0), edit);
    let write =
        |buffers, offset, flags| edit(Edit::Write(WriteCall { source: WriteSource::Memory(buffers), offset, flags }));
    let vectors = || task.read_vectors(word(1), word(2));
    let copy = |to, from, offset| {
        FileCall::Edit(
            call.int(to),
            Edit::Write(WriteCall { source: WriteSource::Descriptor(call.int(from)), offset, flags: 0 }),
        )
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
        libc::SYS_truncate => FileCall::Truncate(plain(0), word(1)),
        libc::SYS_fallocate if has(1, !FALLOCATE_IN_PLACE) => edit(Edit::Unsupported),
        libc::SYS_fallocate => edit(Edit::Allocate {
            range: span(2, 3),
            zeros: has(1, libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_ZERO_RANGE),
            keep_size: has(1, libc::FALLOC_FL_KEEP_SIZE),
        }),
        libc::SYS_open => FileCall::Open(plain(0), call.int(1)),
        libc::SYS_openat => FileCall::Open(at(0), call.int(2)),
        libc::SYS_openat2 => {
            let (flags, is_root) = task.read_open_how(word(2))?;
            FileCall::Open(PathAt { is_root, ..at(0) }, flags)
        }
        libc::SYS_creat => FileCall::Open(plain(0), libc::O_CREAT | libc::O_TRUNC),
        libc::SYS_mknod | libc::SYS_mkdir => FileCall::Make(plain(0)),
        libc::SYS_mknodat | libc::SYS_mkdirat => FileCall::Make(at(0)),
        libc::SYS_symlink => FileCall::Make(plain(1)),
        libc::SYS_symlinkat => FileCall::Make(at(1)),
        libc::SYS_link => FileCall::Link(plain(1)),
        libc::SYS_linkat => FileCall::Link(at(2)),
        libc::SYS_unlink | libc::SYS_rmdir => FileCall::Remove(plain(0)),
        libc::SYS_unlinkat => FileCall::Remove(at(0)),
        libc::SYS_rename => FileCall::Rename { from: plain(0), to: plain(1), flags: 0 },
        libc::SYS_renameat => FileCall::Rename { from: at(0), to: at(2), flags: 0 },
        libc::SYS_renameat2 => FileCall::Rename { from: at(0), to: at(2), flags: word(4) as u32 },
        libc::SYS_chmod | libc::SYS_chown | libc::SYS_setxattr | libc::SYS_removexattr => access(plain(0), true),
        libc::SYS_lchown | libc::SYS_lsetxattr | libc::SYS_lremovexattr => access(plain(0), false),
        libc::SYS_fchmod | libc::SYS_fchown | libc::SYS_fsetxattr | libc::SYS_fremovexattr => access(own, true),
        libc::SYS_fchmodat => access(at(0), true),
        libc::SYS_fchmodat2 => access(at(0), follows(3)),
        libc::SYS_fchownat => access(at(0), follows(4)),
        SYS_SETXATTRAT | SYS_REMOVEXATTRAT => access(at(0), follows(2)),
        libc::SYS_utime | libc::SYS_utimes => FileCall::Attributes { path: plain(0), follow: true, time: given(1) },
        libc::SYS_futimesat => FileCall::Attributes { path: at(0), follow: true, time: given(2) },
        libc::SYS_utimensat => {
            // The second of two times is that of the last change.
            let nanoseconds =
                word(2).wrapping_add((size_of::<libc::timespec>() + offset_of!(libc::timespec, tv_nsec)) as u64);
            let time = match (word(2) != 0).then(|| task.read_word(nanoseconds)).transpose()?.map(|it| it as i64) {
                None | Some(libc::UTIME_NOW) => NewTime::Now,
                Some(libc::UTIME_OMIT) => NewTime::Kept,
                Some(_) => NewTime::Given,
            };
            FileCall::Attributes { path: at(0), follow: follows(3), time }
        }
        libc::SYS_fsync => FileCall::SyncFile { descriptor: call.int(0), data_only: false },
        libc::SYS_fdatasync => FileCall::SyncFile { descriptor: call.int(0), data_only: true },
        libc::SYS_sync => FileCall::SyncAll(None),
        libc::SYS_syncfs => FileCall::SyncAll(Some(call.int(0))),
        libc::SYS_msync if has(2, libc::MS_SYNC) => FileCall::SyncMemory { address, length },
        libc::SYS_mmap if has(3, libc::MAP_SHARED) && !has(3, libc::MAP_ANONYMOUS) => {
            FileCall::MapShared { descriptor: call.int(4), writable: has(2, libc::PROT_WRITE) }
        }
        libc::SYS_mprotect | libc::SYS_pkey_mprotect if has(2, libc::PROT_WRITE) => {
            FileCall::MakeWritable { address, length }
        }
        libc::SYS_munmap => FileCall::Unmap { address, length },
        _ => FileCall::Nothing,
    })
}

/// The two ends of a rename or link that has failed with `EXDEV`.
pub fn crossing(task: Task, call: &Call, value: i64) -> Option<[PathBuf; 2]> {
    (value == -(Errno::EXDEV as i64)).then(|| ends(task, call)).flatten()
}

/// The old and the new path of a rename or link, without links.
pub fn ends(task: Task, call: &Call) -> Option<[PathBuf; 2]> {
    let [a, b, _, d, ..] = call.arguments;
    let [old, new] = match call.number {
        libc::SYS_rename | libc::SYS_link => [(libc::AT_FDCWD, a), (libc::AT_FDCWD, b)],
        libc::SYS_renameat | libc::SYS_renameat2 | libc::SYS_linkat => [(call.int(0), b), (call.int(2), d)],
        _ => return None,
    };
    let find = |(from, address), follow| {
        task.resolve(from, &task.read_string(address).ok()?, follow, &mut |_, _, _| {}).ok()?.path()
    };
    Some([find(old, call.number == libc::SYS_linkat && call.int(4) & libc::AT_SYMLINK_FOLLOW != 0)?, find(new, false)?])
}
