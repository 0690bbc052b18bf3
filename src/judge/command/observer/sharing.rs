//! What executions can share: the start of a command, and the job that it runs in.

use super::outside::OutsideUses;
use super::{AfterCall, CallDecision, Observer};
use crate::ptrace::calls::{self, FileCall};
use crate::ptrace::{Call, CallAction, OpenedPath, Task, Timeline};
use crate::sandbox::FIRST_TEMPLATE_ID;
use libc::*;
use nix::errno::Errno;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// Calls whose whole effect `fork` carries over, and whose result is as good at any later time and in any state.
/// No descriptor is open on the state while they are shared.
#[rustfmt::skip]
const SHARED: &[c_long] = &[
    SYS_brk, SYS_munmap, SYS_mprotect, SYS_mremap, SYS_arch_prctl, SYS_set_tid_address, SYS_set_robust_list, SYS_rseq,
    SYS_read, SYS_pread64, SYS_lseek, SYS_fstat, SYS_getdents64, SYS_fadvise64, SYS_close, SYS_dup, SYS_dup2, SYS_dup3,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_sigaltstack, SYS_umask, SYS_getcwd, SYS_getrandom, SYS_uname, SYS_sysinfo,
    SYS_getpid, SYS_getppid, SYS_gettid, SYS_getpgrp, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getgroups,
    SYS_getrlimit, SYS_sched_getaffinity,
];

/// To a copy of a template that has read a clock, one call seems to have taken as long as the template has waited.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

const SHARED_REQUESTS: [Ioctl; 4] = [TCGETS, TIOCGWINSZ, FIOCLEX, FIONCLEX];
const SHARED_CONTROLS: [c_int; 5] = [F_GETFD, F_SETFD, F_GETFL, F_DUPFD, F_DUPFD_CLOEXEC];

/// How a run has differed from one that only works on the state.
#[derive(Clone, Copy, Debug, Default)]
pub struct SideEffects {
    /// It may have changed its job outside the scratch space: a file, the network, or System V objects.
    pub changed_the_job: bool,
    /// It looked at all processes, signalled them, or locked a file that a template has open.
    pub met_templates: bool,
}

/// What a job's templates have seen, and so every later state's commands too.
#[derive(Default)]
pub(super) struct SeenByTemplates {
    pub used: Option<OutsideUses>,
    /// Of the one that is being made.
    has_read_a_clock: bool,
    /// For each command whose template has read a clock, when that was paused, and its date then.
    clocks: BTreeMap<usize, (Instant, i128)>,
}

impl Observer {
    /// Whether the next command may start as a copy.
    pub(super) fn is_ready_for_copy(&mut self) -> bool {
        if let Some(&(paused, date)) = self.templates.clocks.get(&self.commands) {
            self.job.timeline.iter_mut().for_each(|timeline| timeline.advance_to(date));
            self.side_effects.changed_the_job |= paused.elapsed() > LONGEST_PAUSE;
        }
        !self.all_side_effects().changed_the_job
    }

    pub(super) fn make_template(&mut self) -> bool {
        self.templates.used = Some(self.outside.clone());
        if std::mem::take(&mut self.templates.has_read_a_clock) {
            let date = self.job.timeline.as_ref().map_or(0, Timeline::now);
            self.templates.clocks.insert(self.commands, (Instant::now(), date));
        }
        self.log.asks == self.asks_before_command && !self.all_side_effects().changed_the_job
    }

    pub(super) fn is_shared(&mut self, task: Task, call: &Call) -> bool {
        // A copy's count of CPU time starts again.
        let is_time_of_day = call.number == SYS_clock_gettime && matches!(call.int(0), 0 | 1 | 4..=7);
        if is_time_of_day || matches!(call.number, libc::SYS_gettimeofday | libc::SYS_time) {
            self.templates.has_read_a_clock = true;
            return true;
        }
        let is_outside = |from, path: usize| self.is_outside(task, from, call.arguments[path]);
        let only_reads = |flags: usize| call.int(flags) & (O_ACCMODE | O_CREAT | O_TRUNC) == 0;
        match call.number {
            libc::SYS_open => only_reads(1) && is_outside(AT_FDCWD, 0),
            libc::SYS_openat => only_reads(2) && is_outside(call.int(0), 1),
            libc::SYS_stat | libc::SYS_lstat | libc::SYS_access | libc::SYS_readlink | libc::SYS_execve => {
                is_outside(AT_FDCWD, 0)
            }
            libc::SYS_newfstatat
            | libc::SYS_statx
            | libc::SYS_faccessat
            | libc::SYS_faccessat2
            | libc::SYS_readlinkat => is_outside(call.int(0), 1),
            // A file that is open only for reading cannot be changed through a shared mapping.
            libc::SYS_mmap => call.int(3) & MAP_TYPE == MAP_PRIVATE || call.int(3) & MAP_ANONYMOUS == 0,
            libc::SYS_prlimit64 => call.int(0) == 0,
            libc::SYS_futex => call.int(1) & FUTEX_CMD_MASK == FUTEX_WAKE,
            libc::SYS_ioctl => SHARED_REQUESTS.contains(&(call.int(1) as Ioctl)),
            libc::SYS_fcntl => SHARED_CONTROLS.contains(&call.int(1)),
            number => SHARED.contains(&number),
        }
    }

    /// Whether a path keeps to the machine's stored files, or names a descriptor that is not the working folder.
    fn is_outside(&self, task: Task, from: i32, address: u64) -> bool {
        let Ok(path) = task.read_string(address) else { return false };
        let is_stored = |node: &OpenedPath| {
            let is_kernels = node.path().is_ok_and(|path| path.starts_with("/proc") || path.starts_with("/sys"));
            node.status.st_dev != self.job.device && !is_kernels && matches!(node.kind(), S_IFREG | S_IFDIR | S_IFLNK)
        };
        let mut stays_outside = true;
        let resolved = task.resolve(from, &path, true, &mut |directory, _, found| {
            stays_outside &= is_stored(directory) && found.is_none_or(is_stored);
        });
        match resolved {
            _ if path.is_empty() => from != AT_FDCWD,
            Ok(_) | Err(Errno::ENOENT | Errno::ENOTDIR) => stays_outside,
            Err(_) => false,
        }
    }

    /// For the calls that stop only because they may spoil a job for the next state.
    pub(super) fn side_effect(&mut self, call: &Call) -> CallDecision {
        match call.number {
            libc::SYS_kill => {
                let target = call.int(0);
                self.side_effects.met_templates |= target == -1 || target.unsigned_abs() >= FIRST_TEMPLATE_ID as u32;
            }
            libc::SYS_socket if call.int(0) == AF_UNIX => {}
            _ => self.side_effects.changed_the_job = true,
        }
        Ok(CallAction::Run)
    }

    /// The layer takes a change to the attributes of some folders with no new file.
    pub(super) fn note_attributes(&mut self, task: Task, call: &Call) {
        if calls::ATTRIBUTE_CALLS.contains(&call.number)
            && let Ok(FileCall::Attributes { path, follow, .. }) = calls::decode(task, call)
            && let Some(node) = path.resolve(task, follow).ok().and_then(|resolved| resolved.found)
        {
            self.side_effects.changed_the_job |= node.status.st_dev != self.job.device;
            self.may_change(Some(&node));
        }
    }

    /// A task on one core is told of all that it would have had. One that makes a thread or chooses its own gets them.
    pub(super) fn free_cores(&mut self, task: Task, call: &Call) -> CallDecision {
        let Some(all) = self.job.cores else { return Ok(CallAction::Run) };
        let own = task.cores()?;
        if own == Task::CALLER.cores()? && !self.chose_cores.contains(&task) {
            task.set_cores(&all)?;
        }
        self.chose_cores.extend((call.number == SYS_sched_setaffinity).then_some(task));
        Ok(match call.number {
            libc::SYS_sched_getaffinity => CallAction::Await(AfterCall::Cores(own.into())),
            _ => CallAction::Run,
        })
    }

    /// A program in the place of its shell leads a session already, which is what it asks for.
    pub(super) fn as_under_a_shell(task: Task, call: &Call, value: i64) -> i64 {
        let is_refused = matches!(call.number, libc::SYS_setsid | libc::SYS_setpgid) && value == -i64::from(EPERM);
        let own_id = is_refused.then(|| task.id_if_our_child()).flatten();
        match (own_id, call.number) {
            (Some(id), libc::SYS_setsid) => id.into(),
            (Some(id), _) if [call.int(0), call.int(1)].iter().all(|it| *it == 0 || *it == id) => 0,
            _ => value,
        }
    }
}
