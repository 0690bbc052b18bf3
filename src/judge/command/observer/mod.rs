//! Turns a check's system calls into queries about the state that it was given.
//!
//! A file is known by its inode, so no table of descriptors is kept. A call that depends on a name or a
//! shared offset runs alone, so that what it finds is what was looked at. A change counts once it returned.

mod data;
mod harmless;
mod job;
mod names;
mod outside;
mod programs;
mod query_log;
mod read_set;
mod sharing;
mod sockets;
mod status;

pub use job::ObservedJob;
pub use read_set::{FileUse, ReadSet};

use crate::files::{InodeKey, InodeKeys};
use crate::log::OrLog;
use crate::model::{Exit, FileId, Time};
use crate::ptrace::{
    self, Call, CallAction, Calls, Handler, KnownFolders, OpenedPath, RewrittenDeadline, StatLayout, Task, Timeline,
    TraceError,
};
use crate::sandbox::{Folders, unlayered};
use data::{Offset, Transfer};
use harmless::HARMLESS;
use names::PathArgument;
use nix::errno::Errno;
use nix::sched::CpuSet;
use nix::sys::stat::FileStat;
use outside::OutsideUses;
use query_log::QueryLog;
use read_set::EndedProgram;
use rustc_hash::{FxHashMap, FxHashSet};
use sharing::SideEffects;
use sockets::{Address, Peers};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::mem::take;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

/// Where a job runs.
pub struct ObserverSetting {
    pub keys: Arc<InodeKeys>,
    /// The file of marks, once it is provided.
    pub marks: Arc<OnceLock<InodeKey>>,
    /// The scratch space as commands see it, and its file system.
    pub scratch: PathBuf,
    pub device: u64,
    pub private_network: bool,
    pub folders: Folders,
    /// None for the real clock.
    pub timeline: Option<Timeline>,
    /// Those that its commands would have, if they are kept on one.
    pub cores: Option<CpuSet>,
    /// Its commands may become templates, so they read no clock unseen.
    pub is_warm: bool,
}

pub(super) struct Observer {
    job: ObserverSetting,
    log: QueryLog,
    outside: OutsideUses,
    /// None once a folder or a link may have changed.
    known: Option<KnownFolders>,
    peers: Peers,
    /// Inode numbers of the state that the file system has given to a new file.
    reused: FxHashSet<InodeKey>,
    /// Files whose offset a call that may block is moving.
    moving: Vec<FileId>,
    has_mapped: bool,
    /// Each name that a listing has returned. A directory's offset counts into it from 1.
    cursors: Vec<OsString>,
    calls: u64,
    /// How many commands have ended, and how many had when each running program started, with its name.
    commands: usize,
    running: FxHashMap<Task, (usize, String)>,
    ended: BTreeSet<EndedProgram>,
    ended_tasks: i32,
    /// How often the state had been asked anything when the last command ended.
    asks_before_command: u64,
    unlayered: Option<PathBuf>,
    side_effects: SideEffects,
    chose_cores: FxHashSet<Task>,
    templates: sharing::SeenByTemplates,
}

/// A file on which a run's course can depend.
#[derive(Clone, Copy)]
enum StateFile {
    File(FileId),
    Directory(FileId),
    Symlink(FileId),
    Marks,
}

impl StateFile {
    fn inode(self) -> Option<FileId> {
        match self {
            Self::File(file) | Self::Directory(file) | Self::Symlink(file) => Some(file),
            Self::Marks => None,
        }
    }
}

/// What is left to do when a call returns.
pub(super) enum AfterCall {
    None,
    Transfer(Transfer),
    Truncate(FileId, u64),
    Allocate {
        file: FileId,
        zeroed: Range<u64>,
        size: u64,
    },
    /// A new file gets this name in this directory.
    Create(Box<OpenedPath>, Vec<u8>),
    Status {
        address: u64,
        layout: StatLayout,
        /// Of a file of the state.
        size: Option<u64>,
        time: Time,
    },
    Space(u64),
    /// The task goes back to these.
    Cores(Box<CpuSet>),
    Deadline(RewrittenDeadline),
    Bind(Address),
    /// A doubt, unless the call fails in one of these ways.
    Doubt(String, &'static [Errno]),
}

type CallDecision = io::Result<CallAction<AfterCall>>;

impl Observer {
    pub fn new(job: ObserverSetting) -> Self {
        Self {
            outside: OutsideUses::new(job.scratch.clone(), job.folders.clone()),
            known: Some(KnownFolders::new(job.folders.also.is_empty().then_some(job.device))),
            job,
            log: QueryLog::default(),
            peers: Peers::default(),
            reused: FxHashSet::default(),
            moving: Vec::new(),
            has_mapped: false,
            cursors: Vec::new(),
            calls: 0,
            commands: 0,
            running: FxHashMap::default(),
            ended: BTreeSet::new(),
            ended_tasks: 0,
            asks_before_command: 0,
            unlayered: None,
            side_effects: SideEffects::default(),
            chose_cores: FxHashSet::default(),
            templates: Default::default(),
        }
    }

    /// Starts again, for the job's next state.
    fn renew(&mut self, job: ObserverSetting) {
        let templates = take(&mut self.templates);
        *self = Self::new(job);
        templates.used.iter().for_each(|used| self.outside = used.clone());
        self.templates = templates;
    }

    /// It is of no more use until it is renewed.
    fn conclude_state(&mut self) -> Result<ReadSet, TraceError> {
        // The tree's keys are changed in place if no one else holds them.
        self.job.keys = Arc::default();
        self.known = None;
        self.unlayered.take().map_or(Ok(()), |path| Err(TraceError::Unlayered(path)))?;
        let side_effects = self.all_side_effects();
        let QueryLog { queries, doubt, .. } = take(&mut self.log);
        let OutsideUses { used, absent, written, reached, .. } = take(&mut self.outside);
        let ended = take(&mut self.ended);
        Ok(ReadSet { queries, doubt, outside: used, absent, written, reached, ended, calls: self.calls, side_effects })
    }

    fn all_side_effects(&self) -> SideEffects {
        let is_known = self.log.doubt.is_none();
        SideEffects {
            changed_the_job: self.side_effects.changed_the_job || !self.outside.written.is_empty() || !is_known,
            met_templates: self.side_effects.met_templates || !is_known,
        }
    }

    fn state_file(&self, status: &FileStat) -> Option<StateFile> {
        let key = InodeKey::from(status);
        if self.job.marks.get() == Some(&key) {
            return Some(StateFile::Marks);
        }
        let file = *self.job.keys.get(&key).filter(|_| !self.reused.contains(&key))?;
        match status.st_mode & libc::S_IFMT {
            libc::S_IFREG => Some(StateFile::File(file)),
            libc::S_IFDIR => Some(StateFile::Directory(file)),
            libc::S_IFLNK => Some(StateFile::Symlink(file)),
            _ => None,
        }
    }

    /// What a descriptor is open on, and its size now.
    fn opened(&self, task: Task, descriptor: i32) -> io::Result<Option<(StateFile, u64)>> {
        let status = task.status(descriptor)?;
        Ok(self.state_file(&status).map(|state_file| (state_file, status.st_size as u64)))
    }

    fn doubt(&mut self, reason: impl Into<String>) -> CallDecision {
        self.log.doubt(reason);
        Ok(CallAction::Run)
    }

    /// A descriptor that is not open fails the call too, and a task that was killed never makes it.
    fn failed(&mut self, error: &io::Error) {
        if !matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH)) {
            self.log.doubt(format!("{}, which could not be inspected: {error}", self.log.call));
        }
    }

    fn dispatch(&mut self, task: Task, call: &Call) -> CallDecision {
        use names::LastLink::{Follow, Keep};
        let [a, b, c, d, e, f] = call.arguments;
        let descriptor = call.int(0);
        let here = |address| PathArgument { from: libc::AT_FDCWD, address, is_root: false };
        let at = |index| PathArgument { from: call.int(index), address: call.arguments[index + 1], is_root: false };
        let last = |flags: u64| if flags as i32 & libc::AT_SYMLINK_NOFOLLOW == 0 { Follow } else { Keep };
        let vectors = || -> io::Result<u64> {
            Ok(task.read_vectors(b, c)?.iter().fold(0, |sum, part| sum.saturating_add(part.end - part.start)))
        };
        macro_rules! calls {
            ($($($number:ident)|+ => $outcome:expr,)*) => {
                match call.number {
                    $($(libc::$number => {
                        self.log.call = &stringify!($number)["SYS_".len()..];
                        $outcome
                    })+)*
                    number => {
                        self.log.call = "an unknown call";
                        self.doubt(format!("system call {number}"))
                    }
                }
            };
        }
        calls! {
            SYS_read => self.read(task, descriptor, Offset::Shared, &|| Ok(c)),
            SYS_readv => self.read(task, descriptor, Offset::Shared, &vectors),
            SYS_pread64 => self.read(task, descriptor, Offset::At(d), &|| Ok(c)),
            SYS_preadv | SYS_preadv2 => self.read(task, descriptor, Offset::given(d), &vectors),
            SYS_write | SYS_writev => self.write(task, descriptor, Offset::Shared, 0),
            SYS_pwrite64 | SYS_pwritev => self.write(task, descriptor, Offset::At(d), 0),
            SYS_pwritev2 => self.write(task, descriptor, Offset::given(d), f as i32),
            SYS_copy_file_range | SYS_splice => self.copy(task, (descriptor, b), (call.int(2), d), e),
            SYS_sendfile => self.copy(task, (call.int(1), c), (descriptor, 0), d),
            SYS_lseek => self.seek(task, descriptor, b, call.int(2)),
            SYS_mmap => self.map(task, call),
            SYS_mremap => self.remap(task, a, b, c),
            SYS_mincore => if self.has_mapped { self.doubt("mincore") } else { Ok(CallAction::Run) },
            SYS_ftruncate => self.truncate(task, descriptor, b),
            SYS_fallocate => self.allocate(task, call),
            SYS_ioctl => self.control(task, descriptor, b as u32),

            SYS_fstat => if descriptor < 0 { Ok(CallAction::Run) } else { self.status_of(task, descriptor, b) },
            SYS_stat => self.status_at(task, here(a), Follow, b, StatLayout::STAT),
            SYS_lstat => self.status_at(task, here(a), Keep, b, StatLayout::STAT),
            SYS_newfstatat => match call.int(3) == libc::AT_EMPTY_PATH && descriptor >= 0 && b != 0 {
                true if task.read(b, 1)? == [0] => self.status_of(task, descriptor, c),
                _ => self.status_at(task, at(0), last(d), c, StatLayout::STAT),
            },
            SYS_statx => self.status_at(task, at(0), last(c), e, StatLayout::STATX),
            SYS_fstatfs => Ok(self.space(&task.status(descriptor)?, b)),
            SYS_statfs => self.space_at(task, here(a), b),
            SYS_getdents64 => self.list(task, descriptor, b, c as u32),

            SYS_open => self.open(task, here(a), b as i32),
            SYS_creat => self.open(task, here(a), libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC),
            SYS_openat => self.open(task, at(0), c as i32),
            SYS_openat2 => self.open_how(task, at(0), c),
            SYS_truncate => self.truncate_at(task, here(a), b),
            SYS_chdir => self.look(task, here(a), Follow).map(|_| self.changes_folder()),
            SYS_fchdir => Ok(self.changes_folder()),
            SYS_access | SYS_chmod | SYS_chown | SYS_utime | SYS_utimes | SYS_getxattr | SYS_setxattr
                | SYS_listxattr | SYS_removexattr => self.look(task, here(a), Follow),
            SYS_unlink => self.unlink(task, here(a)),
            SYS_readlink | SYS_lchown | SYS_lgetxattr | SYS_lsetxattr | SYS_llistxattr
                | SYS_lremovexattr => self.look(task, here(a), Keep),
            SYS_faccessat | SYS_fchmodat | SYS_futimesat => self.look(task, at(0), Follow),
            SYS_faccessat2 | SYS_fchmodat2 | SYS_utimensat => self.look(task, at(0), last(d)),
            SYS_fchownat => self.look(task, at(0), last(e)),
            SYS_readlinkat => self.look(task, at(0), Keep),
            SYS_inotify_add_watch => self.look(task, here(b), Follow),
            SYS_rmdir => self.remove(task, here(a)),
            SYS_unlinkat => match call.int(2) & libc::AT_REMOVEDIR {
                0 => self.unlink(task, at(0)),
                _ => self.remove(task, at(0)),
            },
            SYS_mkdir | SYS_mknod => self.create(task, here(a)),
            SYS_mkdirat | SYS_mknodat => self.create(task, at(0)),
            SYS_symlink => self.create(task, here(b)),
            SYS_symlinkat => self.create(task, at(1)),
            SYS_link => self.link(task, here(a), Keep, here(b)),
            SYS_linkat => {
                self.link(task, at(0), if e as i32 & libc::AT_SYMLINK_FOLLOW == 0 { Keep } else { Follow }, at(2))
            },
            SYS_rename => self.rename(task, here(a), here(b)),
            SYS_renameat | SYS_renameat2 => self.rename(task, at(0), at(2)),

            // These stop only for a guard to see.
            SYS_fchmod | SYS_fchown | SYS_fsetxattr | SYS_fremovexattr => Ok(CallAction::Run),

            SYS_clock_gettime | SYS_gettimeofday | SYS_time | SYS_clock_nanosleep | SYS_futex | SYS_timerfd_settime
                | SYS_timer_settime => match &mut self.job.timeline {
                Some(timeline) => Ok(timeline.enter(task, call)?.map(AfterCall::Deadline)),
                None => Ok(CallAction::Run),
            },

            SYS_execve => self.execute(task, here(a), Follow),
            SYS_execveat => self.execute(task, at(0), last(e)),
            SYS_clone => self.spawn(task, call, a),
            SYS_clone3 => self.spawn(task, call, task.read_word(a)?),
            SYS_sched_getaffinity | SYS_sched_setaffinity => self.free_cores(task, call),
            SYS_setsid | SYS_setpgid => Ok(CallAction::Await(AfterCall::None)),
            SYS_kill | SYS_socket | SYS_shmget | SYS_semget => self.side_effect(call),

            SYS_bind => self.bind(task, b, c as u32),
            SYS_connect => self.connect(task, b, c as u32),
            SYS_sendto => self.connect(task, e, f as u32),
            SYS_sendmsg => self.send(task, b, 1),
            SYS_sendmmsg => self.send(task, b, c as u32),

            SYS_mount | SYS_umount2 | SYS_fsopen | SYS_open_tree | SYS_move_mount | SYS_chroot | SYS_pivot_root
                | SYS_unshare | SYS_setns | SYS_getdents | SYS_remap_file_pages | SYS_name_to_handle_at
                | SYS_open_by_handle_at | SYS_seccomp | SYS_ptrace => self.doubt(self.log.call),
        }
    }

    fn conclude(&mut self, task: Task, effect: AfterCall, result: Result<u64, Errno>) -> io::Result<()> {
        match (effect, result) {
            (AfterCall::Transfer(transfer), _) => self.transferred(transfer, result.unwrap_or(0)),
            (AfterCall::Cores(cores), _) => task.set_cores(&cores)?,
            (AfterCall::Deadline(lent), _) => lent.restore(task)?,
            (AfterCall::Doubt(_, excuses), Err(errno)) if excuses.contains(&errno) => {}
            (AfterCall::Doubt(reason, _), _) => self.log.doubt(reason),
            (AfterCall::None, _) | (_, Err(_)) => {}
            (AfterCall::Truncate(file, size), _) => self.log.truncated(file, size),
            (AfterCall::Allocate { file, zeroed, size }, _) => {
                self.log.overwrote(file, zeroed);
                self.log.grew(file, size);
            }
            (AfterCall::Create(directory, name), _) => {
                self.reused.insert(InodeKey::from(&directory.child(&name)?.status));
            }
            (AfterCall::Status { address, layout, size, time }, _) => layout.settle(task, address, size, time)?,
            (AfterCall::Space(address), _) => status::settle_space(task, address)?,
            (AfterCall::Bind(address), _) => self.bound(task, address)?,
        }
        Ok(())
    }
}

impl Handler for Observer {
    type Pending = (AfterCall, &'static str);

    fn calls() -> Calls {
        Calls::AllBut(HARMLESS)
    }

    fn enter(&mut self, task: Task, call: &Call) -> CallAction<Self::Pending> {
        self.calls += 1;
        self.note_attributes(task, call);
        let entry = self.dispatch(task, call).unwrap_or_else(|error| {
            self.failed(&error);
            CallAction::Run
        });
        entry.map(|effect| (effect, self.log.call))
    }

    /// The results of calls that write tell of a layer's refusal, or of two mounts.
    fn needs_result(&self, call: &Call, (effect, name): &Self::Pending) -> bool {
        let only_looks = match call.number {
            libc::SYS_openat => call.int(2) & (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) == 0,
            _ => ["read", "lseek", "stat", "lstat", "newfstatat", "statx", "access", "readlink"].contains(name),
        };
        !(only_looks && matches!(effect, AfterCall::None))
    }

    fn amend(&mut self, task: Task, call: &Call, value: i64) -> i64 {
        self.unlayered = self.unlayered.take().or_else(|| unlayered(task, call, value));
        Self::as_under_a_shell(task, call, self.job.folders.bridge(task, call, value))
    }

    fn executed(&mut self, task: Task) {
        self.copied(task);
        // A thread that starts a program takes its process's id.
        self.known.iter_mut().for_each(KnownFolders::forget_working_folders);
        // A program of another ABI is a doubt at its first call.
        if self.job.timeline.is_some() || self.job.is_warm {
            task.hide_vdso().or_log("hide the real clock");
        }
    }

    fn can_share(&mut self, task: Task, call: &Call) -> bool {
        let is_shared = self.is_shared(task, call);
        if !is_shared {
            let path = (call.number == libc::SYS_openat).then(|| task.read_string(call.arguments[1]).ok()).flatten();
            let path = String::from_utf8_lossy(path.as_deref().unwrap_or_default());
            tracing::debug!(call = call.number, ?path, "a template is paused");
        }
        is_shared
    }

    fn becomes_template(&mut self) -> bool {
        self.make_template()
    }

    fn copied(&mut self, task: Task) {
        self.running.extend(task.name().map(|name| (task, (self.commands, name))));
    }

    fn ended(&mut self, task: Task, exit: Exit, first: bool) {
        let was_ended = matches!(exit, Exit::Signal(libc::SIGKILL | libc::SIGTERM | libc::SIGPIPE | libc::SIGHUP));
        let program = self.running.remove(&task).filter(|_| !was_ended);
        self.ended.extend(program.map(|(command, name)| EndedProgram { command, name, failed: exit != Exit::SUCCESS }));
        self.ended_tasks += 1;
        self.known.iter_mut().for_each(KnownFolders::forget_working_folders);
        if first {
            self.commands += 1;
            self.asks_before_command = self.log.asks;
        }
    }

    fn exit(&mut self, task: Task, call: &Call, (effect, name): Self::Pending, result: Result<u64, Errno>) {
        self.log.call = name;
        let zeroed = if result.is_ok() { ptrace::finish(task, call) } else { Ok(()) };
        if let Err(error) = zeroed.and_then(|()| self.conclude(task, effect, result)) {
            self.failed(&error);
        }
    }

    /// A change that is not counted leaves its bytes dependent, which is safe.
    fn abandoned(&mut self, task: Task, call: &Call, pending: Self::Pending) {
        self.exit(task, call, pending, Err(Errno::EINTR));
    }

    fn foreign(&mut self, _: Task) {
        self.calls += 1;
        self.log.call = "a 32-bit call";
        self.log.doubt("a 32-bit system call");
    }
}
