//! One step: a thread's call is emulated or made, and the thread runs on to its next.

use super::control::{self, TaskStop};
use super::run::Phase;
use super::thread::{State, Wait};
use super::{Halt, Scheduler, StreamHandler};
use crate::files::EPOCH;
use crate::ptrace::{Call, CallAction, Task, interject, is_entering, native_call, outcome};
use nix::errno::Errno;
use nix::sys::ptrace;
use std::time::Duration;

pub(super) const FAULTS: [i32; 5] = [libc::SIGSEGV, libc::SIGABRT, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];

/// What the scheduler makes of a call that it answers itself.
pub(super) enum EmulatedResult {
    Value(i64),
    Wait(Wait),
}

/// Nothing, if the call is for the kernel. An error is the call's own.
pub(super) type Emulated = nix::Result<Option<EmulatedResult>>;

pub(super) fn value(value: i64) -> Emulated {
    Ok(Some(EmulatedResult::Value(value)))
}

pub(super) fn failure(errno: Errno) -> i64 {
    -(errno as i64)
}

impl<H: StreamHandler> Scheduler<H> {
    pub(super) fn step(&mut self, index: usize) -> Result<(), Halt> {
        self.threads[index].steps += 1;
        self.news.idle_rounds = 0;
        match std::mem::replace(&mut self.threads[index].state, State::Running) {
            State::Calling(call) => {
                self.tick(&call);
                self.threads[index].computed = Duration::ZERO;
                self.handler.set_time(EPOCH + self.now);
                self.open_step(index, Some(&call), Phase::Whole);
                match self.call(index, &call)? {
                    Some(value) => self.close_step(index, &call, value),
                    None => {
                        self.leave_step_waiting(index);
                        return Ok(());
                    }
                }
            }
            State::Returning(call, value) => {
                self.open_step(index, Some(&call), Phase::Returns);
                self.hear(index, value);
                control::set_result(self.threads[index].task, value)?;
                self.close_step(index, &call, value);
            }
            State::Interrupted => self.open_rest_of_step(index)?,
            _ => self.open_step(index, None, Phase::Whole),
        }
        self.advance(index)
    }

    /// Gives the result, unless the thread has been left in another state.
    fn call(&mut self, index: usize, call: &Call) -> Result<Option<i64>, Halt> {
        let task = self.threads[index].task;
        let emulators = [
            Self::clock_call,
            Self::futex_call,
            Self::machine_call,
            Self::timer_call,
            Self::socket_call,
            Self::copy_call,
        ];
        match emulators.iter().find_map(|emulate| emulate(self, index, call).transpose()) {
            Some(Err(Errno::ESRCH)) => return Err(Errno::ESRCH.into()),
            Some(Err(errno)) => return Ok(control::skip(task, failure(errno)).map(|()| Some(failure(errno)))?),
            Some(Ok(EmulatedResult::Value(woken @ 1..))) if call.number == libc::SYS_futex => {
                control::skip(task, woken)?;
                self.pause_after_wake(index, call, woken);
                return Ok(None);
            }
            Some(Ok(EmulatedResult::Value(value))) => return Ok(control::skip(task, value).map(|()| Some(value))?),
            Some(Ok(EmulatedResult::Wait(wait))) => {
                self.control.perform(task, call, &Call { number: libc::SYS_pause, ..*call }, true)?;
                return self.park(index, wait).map(|()| None);
            }
            None => {}
        }
        self.news.note(call);
        let opens_fifo = self.inputs.before(task, call);
        match call.number {
            libc::SYS_exit | libc::SYS_exit_group => self.exit_call(index, call).map(|()| None),
            libc::SYS_clone | libc::SYS_clone3 | libc::SYS_fork | libc::SYS_vfork => self.spawn_call(index, call),
            libc::SYS_execve | libc::SYS_execveat => self.exec_call(index, call).map(Some),
            libc::SYS_getdents64 => self.list_call(index, call).map(Some),
            libc::SYS_fsync
            | libc::SYS_fdatasync
            | libc::SYS_sync
            | libc::SYS_syncfs
            | libc::SYS_msync
            | libc::SYS_sched_yield => {
                // The handler hears of a sync's return in the next step, so it covers nothing that others do meanwhile.
                let value = self.attempt(index, call, call, false)?;
                Ok(self.give_way(index, call, value))
            }
            libc::SYS_futex => self.inheriting_futex_call(index, call),
            _ if opens_fifo => self.meet(index, call),
            _ if self.may_wait(index, call) => self.first_try(index, call),
            _ => {
                let value = self.attempt(index, call, call, false)?;
                self.hear(index, value);
                self.amend(index, call, value).map(|()| Some(value))
            }
        }
    }

    /// Others run before the call returns. After it, the thread might take back the very lock that they wait for.
    pub(super) fn give_way(&mut self, index: usize, call: &Call, value: i64) -> Option<i64> {
        (self.threads[index].state, self.slice) = (State::Returning(*call, value), 0);
        None
    }

    pub(super) fn ask_handler(&mut self, task: Task, call: &Call) -> CallAction<H::Pending> {
        if self.handler.wants(call) { self.handler.enter(task, call) } else { CallAction::Run }
    }

    /// Tells the handler of a call, and makes `with` in its place.
    pub(super) fn attempt(&mut self, index: usize, call: &Call, with: &Call, interrupted: bool) -> Result<i64, Halt> {
        let task = self.threads[index].task;
        let (with, result) = match self.ask_handler(task, call) {
            CallAction::Run => (*with, None),
            CallAction::Await(pending) | CallAction::Alone(pending) => {
                self.threads[index].pending = Some((*call, pending));
                (*with, None)
            }
            CallAction::Instead(with, pending) => {
                self.threads[index].pending = Some((*call, pending));
                (with, None)
            }
            CallAction::Refuse(errno) => (Call { number: libc::SYS_getpid, ..*call }, Some(failure(errno))),
            CallAction::Answer(value) => (Call { number: libc::SYS_getpid, ..*call }, Some(value as i64)),
            CallAction::Replace { with, result } => (with, Some(result as i64)),
        };
        let value = self.control.perform(task, call, &with, interrupted)?;
        let amended = self.threads[index].pending.is_some().then(|| self.handler.amend(task, call, value));
        match result.filter(|_| value >= 0).or(amended.filter(|amended| *amended != value)) {
            Some(value) => Ok(control::set_result(task, value).map(|()| value)?),
            None => Ok(value),
        }
    }

    /// Tells the handler of a call's result, if it asked.
    pub(super) fn hear(&mut self, index: usize, value: i64) {
        if let Some((call, pending)) = self.threads[index].pending.take() {
            self.handler.exit(self.threads[index].task, &call, pending, outcome(value));
        }
    }

    /// Fixes what the kernel's answer has of this machine and this moment.
    pub(super) fn amend(&mut self, index: usize, call: &Call, value: i64) -> Result<(), Halt> {
        if value >= 0 {
            self.amend_files(index, call, value)?;
            self.amend_machine(index, call, value)?;
            self.amend_timers(index, call)?;
            self.amend_sockets(index, call, value);
        }
        Ok(())
    }

    /// Runs a thread's own code, and its signal handlers, up to its next call.
    pub(super) fn advance(&mut self, index: usize) -> Result<(), Halt> {
        let task = self.threads[index].task;
        let mut signal = 0;
        self.handler.after_any_call(task);
        self.start_own_code(index);
        loop {
            match self.run_own_code(index, std::mem::take(&mut signal))? {
                TaskStop::Entry => {
                    let Some(call) = native_call(task)? else { return Err(self.foreign(index)) };
                    self.threads[index].state = State::Calling(self.handler.divert(task, &call).unwrap_or(call));
                    if self.options.steps && self.options.stacks {
                        self.threads[index].site = self.handler.site(task, true);
                    }
                    return Ok(());
                }
                TaskStop::Exit if is_entering(task)? => {
                    if let Some(call) = self.handler.before_any_call(task, true) {
                        let own = interject(task, &call)?;
                        self.control.finish(task)?;
                        ptrace::setregs(task.0, own)?;
                    }
                }
                TaskStop::Signal(libc::SIGSEGV) if self.read_time_stamp(task)? => {}
                TaskStop::Signal(delivered) => {
                    if FAULTS.contains(&delivered) {
                        self.halted = self.standing(index).into_iter().collect();
                        if !self.debug_signal(index, delivered)? {
                            continue;
                        }
                    }
                    signal = delivered;
                }
                TaskStop::Group => return Err(Halt::job_control()),
                TaskStop::Preempted => return self.interrupt(index),
                _ => {}
            }
        }
    }

    pub(super) fn foreign(&mut self, index: usize) -> Halt {
        self.handler.foreign(self.threads[index].task);
        Halt::Unschedulable("it makes 32-bit system calls".into())
    }
}
