//! Starts and stops single tasks. Every other task is stopped meanwhile, or dying.

use super::Halt;
use super::watchdog::{Alarm, Watchdog};
use crate::model::Exit;
use crate::ptrace::{Call, LiveTasks, Task, exit_of, next_report, request, set_call};
use libc::{c_int, c_uint};
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::time::TimeSpec;
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use rustc_hash::FxHashMap;
use std::time::{Duration, Instant};

/// What the kernel makes of these at the end of a call: it is made again, unless a handler runs that does not ask
/// for that, or in the second case any handler.
pub(super) const RESTART: i64 = -512;
pub(super) const RESTART_UNLESS_HANDLED: i64 = -514;
pub(super) const RESTART_BY_BLOCK: i64 = -516;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TaskStop {
    Entry,
    Exit,
    Signal(c_int),
    /// Job control has stopped its process.
    Group,
    Spawned {
        child: Task,
        vfork: bool,
    },
    /// It has a new program, and the id of its process.
    Executed(Task),
    /// A new task's first stop, or an interruption.
    Other,
    /// In an exact machine, its time in its own code is up.
    Preempted,
}

pub(super) struct Control {
    pub live: LiveTasks,
    pub watchdog: Watchdog,
    /// What other tasks reported while one was waited for.
    early: FxHashMap<Task, c_int>,
    pub dead: FxHashMap<Task, Exit>,
}

impl Control {
    pub fn new(live: LiveTasks, watchdog: Watchdog) -> Self {
        Self { live, watchdog, early: FxHashMap::default(), dead: FxHashMap::default() }
    }

    /// Lets a task go on by a `PTRACE_*` request, until its next stop.
    pub fn run(&mut self, task: Task, how: c_uint, signal: c_int) -> Result<TaskStop, Halt> {
        request(how, task, signal)?;
        self.watchdog.watch(task);
        let stop = self.wait(task);
        match self.watchdog.release() {
            Some(Alarm::Spins) if stop.is_ok() => Err(Halt::Spin),
            Some(Alarm::Sleeps) if stop.is_ok() => Err(Halt::Sleeps),
            _ => Ok(stop?),
        }
    }

    /// The same, for a limited time. With one processor and the higher priority, the task stands still whenever we run.
    pub fn run_for(&mut self, task: Task, how: c_uint, signal: c_int, time: Duration) -> Result<TaskStop, Halt> {
        set_policy(libc::SCHED_FIFO, 1)?;
        let end = Instant::now() + time;
        let wait = || {
            request(how, task, signal)?;
            let flags = WaitPidFlag::WSTOPPED | WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
            while waitid(Id::Pid(task.0), flags | WaitPidFlag::__WALL) == Ok(WaitStatus::StillAlive) {
                let Some(left) = end.checked_duration_since(Instant::now()) else {
                    return ptrace::interrupt(task.0).map(|()| true);
                };
                let (signals, left) = (SigSet::from(Signal::SIGCHLD), TimeSpec::from(left));
                // SAFETY: the kernel only reads the set and the time, which outlive the call.
                unsafe { libc::sigtimedwait(signals.as_ref(), std::ptr::null_mut(), left.as_ref()) };
            }
            Ok(false)
        };
        let is_up = wait();
        set_policy(libc::SCHED_OTHER, 0)?;
        Ok(match (is_up?, self.wait(task)?) {
            (true, TaskStop::Other) => TaskStop::Preempted,
            (_, stop) => stop,
        })
    }

    /// Fails with `ESRCH` once the task is dead. All reports are taken, since a process cannot end, nor start another
    /// program, while one of its threads is unreaped.
    pub fn wait(&mut self, task: Task) -> nix::Result<TaskStop> {
        let (from, status) = loop {
            if self.dead.contains_key(&task) {
                return Err(Errno::ESRCH);
            }
            if let Some(status) = self.early.remove(&task) {
                break (task, status);
            }
            let (from, status) = next_report()?.ok_or(Errno::ECHILD)?;
            if !libc::WIFSTOPPED(status) {
                self.live.lock().tasks.remove(&from);
                self.early.remove(&from);
                self.dead.insert(from, exit_of(status));
            } else if from == task || status >> 16 == libc::PTRACE_EVENT_EXEC {
                break (from, status);
            } else {
                self.live.add(from);
                self.early.insert(from, status);
            }
        };
        Ok(match (status >> 16, libc::WSTOPSIG(status)) {
            (0, signal) if signal == libc::SIGTRAP | 0x80 => TaskStop::Exit,
            (0, signal) => TaskStop::Signal(signal),
            (libc::PTRACE_EVENT_SECCOMP, _) => TaskStop::Entry,
            (libc::PTRACE_EVENT_EXEC, _) => TaskStop::Executed(from),
            (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => TaskStop::Other,
            (libc::PTRACE_EVENT_STOP, _) => TaskStop::Group,
            (event, _) => {
                let child = Task(Pid::from_raw(ptrace::getevent(task.0)? as i32));
                self.live.add(child);
                TaskStop::Spawned { child, vfork: event == libc::PTRACE_EVENT_VFORK }
            }
        })
    }

    /// Makes `with` in place of the call at whose entry the task stands, and leaves it at the exit.
    /// An `interrupted` call does what it can at once, and returns where it would wait.
    pub fn perform(&mut self, task: Task, call: &Call, with: &Call, interrupted: bool) -> Result<i64, Halt> {
        if with != call {
            set_call(task, with)?;
        }
        if interrupted {
            ptrace::interrupt(task.0)?;
        }
        let value = self.finish(task)?;
        if with != call {
            set_call(task, call)?;
        }
        Ok(value)
    }

    /// Runs a task to the exit of the call that it is in.
    pub fn finish(&mut self, task: Task) -> Result<i64, Halt> {
        while self.run(task, libc::PTRACE_SYSCALL, 0)? != TaskStop::Exit {}
        Ok(result(task)?)
    }

    /// Takes a task from the exit of an interrupted call back to its entry. No handler runs on the way.
    pub fn rewind(&mut self, task: Task) -> Result<(), Halt> {
        let mut own = 0;
        signal_mask(libc::PTRACE_GETSIGMASK, task, &mut own)?;
        signal_mask(libc::PTRACE_SETSIGMASK, task, &mut { u64::MAX })?;
        set_result(task, RESTART)?;
        loop {
            match self.run(task, libc::PTRACE_CONT, 0)? {
                TaskStop::Entry => return Ok(signal_mask(libc::PTRACE_SETSIGMASK, task, &mut own)?),
                TaskStop::Signal(_) | TaskStop::Group => return Err(Halt::job_control()),
                _ => {}
            }
        }
    }
}

fn set_policy(policy: c_int, sched_priority: c_int) -> nix::Result<()> {
    // SAFETY: the kernel only reads the parameter.
    Errno::result(unsafe { libc::sched_setscheduler(0, policy, &libc::sched_param { sched_priority }) }).map(drop)
}

pub(super) fn result(task: Task) -> nix::Result<i64> {
    Ok(ptrace::getregs(task.0)?.rax as i64)
}

pub(super) fn set_result(task: Task, value: i64) -> nix::Result<()> {
    ptrace::setregs(task.0, libc::user_regs_struct { rax: value as u64, ..ptrace::getregs(task.0)? })
}

/// At a call's entry: it is not made, and gives `value`.
pub(super) fn skip(task: Task, value: i64) -> nix::Result<()> {
    let own = ptrace::getregs(task.0)?;
    ptrace::setregs(task.0, libc::user_regs_struct { orig_rax: u64::MAX, rax: value as u64, ..own })
}

fn signal_mask(request: c_uint, task: Task, mask: &mut u64) -> nix::Result<()> {
    // SAFETY: the kernel reads or writes the eight bytes that it is told of.
    Errno::result(unsafe { libc::ptrace(request, task.0.as_raw(), size_of::<u64>(), &raw mut *mask) }).map(drop)
}
