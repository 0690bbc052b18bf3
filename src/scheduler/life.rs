//! Threads' births, new programs and deaths. Each is seen through to its end within one step.

use super::control::{self, TaskStop};
use super::run::Halted;
use super::step::{FAULTS, failure};
use super::thread::{On, State, Thread, Wait};
use super::{Halt, Scheduler, StreamHandler};
use crate::model::Exit;
use crate::ptrace::{Call, CallAction, Task, exit_of, native_call, next_report, request};
use nix::errno::Errno;
use nix::sys::ptrace;

/// The code segment of a 64-bit program.
const NATIVE_SEGMENT: u64 = 0x33;

impl<H: StreamHandler> Scheduler<H> {
    /// Up to its `execve`, the first task is tearline's own child.
    pub(super) fn begin(&mut self, first: Task) -> Result<(), Halt> {
        self.threads.push(Thread::new(first, 0, "1".into()));
        self.living.push(0);
        self.handler.spawned(first, first);
        let mut stop = self.control.wait(first)?;
        while !matches!(stop, TaskStop::Executed(_)) {
            if let Some(call) = (stop == TaskStop::Entry).then(|| native_call(first)).transpose()?.flatten() {
                self.inputs.before(first, &call);
            }
            stop = self.control.run(
                first,
                libc::PTRACE_CONT,
                if let TaskStop::Signal(signal) = stop { signal } else { 0 },
            )?;
        }
        self.date_files();
        self.executed(0)
    }

    pub(super) fn spawn_call(&mut self, index: usize, call: &Call) -> Result<Option<i64>, Halt> {
        let task = self.threads[index].task;
        let TaskStop::Spawned { child, vfork } = self.control.run(task, libc::PTRACE_SYSCALL, 0)? else {
            return Ok(Some(control::result(task)?));
        };
        let flags = match call.number {
            libc::SYS_clone => call.arguments[0],
            libc::SYS_clone3 => task.read_word(call.arguments[0])?,
            _ => 0,
        };
        let born = self.threads.len();
        let parent = &mut self.threads[index];
        parent.children += 1;
        let process = if flags & libc::CLONE_THREAD as u64 != 0 { parent.process } else { born };
        let thread = Thread::new(child, process, format!("{}.{}", parent.lineage, parent.children));
        self.threads.push(thread);
        self.living.push(born);
        self.handler.spawned(task, child);
        self.control.wait(child)?;
        if self.options.steps && self.options.stacks {
            self.threads[born].site = self.handler.site(child, true);
        }
        if vfork {
            self.threads[index].state = State::Waiting(Wait { call: *call, on: On::Child(born), deadline: None });
            return Ok(None);
        }
        self.threads[born].inner_id = self.control.finish(task)?;
        Ok(Some(self.threads[born].inner_id))
    }

    pub(super) fn exec_call(&mut self, index: usize, call: &Call) -> Result<i64, Halt> {
        let former = self.threads[index].task;
        match self.ask_handler(former, call) {
            CallAction::Refuse(errno) => {
                return Ok(control::skip(former, failure(errno)).map(|()| failure(errno))?);
            }
            // If it succeeds, the task that the handler knows may be gone.
            CallAction::Await(pending) => {
                self.handler.amend(former, call, 0);
                self.handler.exit(former, call, pending, Ok(0));
            }
            _ => {}
        }
        let TaskStop::Executed(task) = self.control.run(former, libc::PTRACE_SYSCALL, 0)? else {
            return Ok(control::result(former)?);
        };
        if task != former {
            // The process's first thread is gone with no report, and this one has its id.
            let first = self.living.iter().copied().find(|other| self.threads[*other].task == task);
            self.control.live.lock().tasks.remove(&former);
            self.handler.ended(former, Exit::SUCCESS, false);
            self.threads[index].task = task;
            first.into_iter().for_each(|first| self.retire(first));
        }
        self.executed(index)?;
        self.collect_dead()?;
        self.release_parent(index)?;
        self.debug_exec(index)?;
        Ok(0)
    }

    fn executed(&mut self, index: usize) -> Result<(), Halt> {
        let (task, process) = (self.threads[index].task, self.threads[index].process);
        if ptrace::getregs(task.0)?.cs != NATIVE_SEGMENT {
            return Err(self.foreign(index));
        }
        self.threads[index].name = task.name()?;
        self.handler.executed(task);
        self.timers.retain(|timer| timer.process != process || timer.outlasts_exec());
        self.inputs.loaded(task);
        Ok(self.fix_auxiliary_vector(index)?)
    }

    pub(super) fn exit_call(&mut self, index: usize, call: &Call) -> Result<(), Halt> {
        let Thread { task, process, .. } = self.threads[index];
        self.threads[index].name = task.name()?;
        self.journal.seal(index, call.int(0).into());
        if call.number == libc::SYS_exit_group || task != self.threads[process].task || !self.has_siblings(index) {
            return self.control.finish(task).map(drop);
        }
        request(libc::PTRACE_CONT, task, 0)?;
        while task.activity()?.state != b'Z' {
            std::thread::yield_now();
        }
        self.threads[index].state = State::Zombie;
        self.wake_changed_futexes();
        Ok(())
    }

    fn has_siblings(&self, index: usize) -> bool {
        self.living.iter().any(|other| *other != index && self.threads[*other].process == self.threads[index].process)
    }

    /// Waits for the end of every thread that is dying, and takes note of the dead in the order of their numbers.
    pub(super) fn collect_dead(&mut self) -> Result<(), Halt> {
        while let Some(index) = self.living.iter().rev().copied().find(|index| self.is_dying(*index)) {
            let Thread { task, process, .. } = self.threads[index];
            let exit = loop {
                match self.control.wait(task) {
                    Err(Errno::ESRCH) if self.control.dead.contains_key(&task) => {
                        break self.control.dead.remove(&task);
                    }
                    Ok(_) | Err(Errno::ESRCH) => {}
                    Err(errno) => return Err(errno.into()),
                }
            };
            let exit = exit.unwrap_or(Exit::SUCCESS);
            let is_first = process == 0 && task == self.threads[0].task;
            self.retire(index);
            self.handler.ended(task, exit, is_first);
            if is_first {
                self.exit = Some((exit, self.now));
            }
            if !self.has_siblings(index) {
                self.timers.retain(|timer| timer.process != process);
                if process != 0 && matches!(exit, Exit::Signal(signal) if FAULTS.contains(&signal)) {
                    let taker = self.halted.iter().find(|it| self.threads[it.thread as usize - 1].process == process);
                    let (thread, site) = taker.map_or((process as u32 + 1, None), |it| (it.thread, it.site));
                    self.loose.push(Halted { thread, call: None, site, killed: Some(exit) });
                }
                self.debug_exit(process, exit)?;
            }
            self.wake_changed_futexes();
            self.release_parent(index)?;
        }
        Ok(())
    }

    /// A killed task is no longer stopped, so ptrace refuses it from the moment that the signal is sent.
    fn is_dying(&self, index: usize) -> bool {
        let thread = &self.threads[index];
        let is_first = thread.task == self.threads[thread.process].task;
        match thread.state {
            _ if self.control.dead.contains_key(&thread.task) => true,
            State::Zombie => !self.has_siblings(index),
            State::Waiting(Wait { on: On::Partner, .. }) => {
                thread.task.signals().is_ok_and(|signals| signals.pending & 1 << (libc::SIGKILL - 1) != 0)
                    || !is_first && thread.task.activity().is_ok_and(|activity| activity.state == b'Z')
            }
            _ => ptrace::getevent(thread.task.0) == Err(Errno::ESRCH),
        }
    }

    fn retire(&mut self, index: usize) {
        if let Some((call, pending)) = self.threads[index].pending.take() {
            self.handler.abandoned(self.threads[index].task, &call, pending);
        }
        self.threads[index].state = State::Dead;
        self.living.retain(|living| *living != index);
        self.news.signalled();
    }

    /// A child of `vfork` has let go of its parent's memory.
    fn release_parent(&mut self, child: usize) -> Result<(), Halt> {
        for index in self.living.clone() {
            if let Some(Wait { call, on: On::Child(awaited), .. }) = self.threads[index].wait()
                && awaited == child
            {
                self.threads[child].inner_id = self.control.finish(self.threads[index].task)?;
                self.threads[index].state = State::Returning(call, self.threads[child].inner_id);
            }
        }
        Ok(())
    }

    /// Every task has been killed.
    pub(super) fn reap_all(&mut self) -> nix::Result<()> {
        while let Some((task, status)) = next_report()? {
            if libc::WIFSTOPPED(status) {
                self.control.live.add(task);
            } else {
                self.control.live.lock().tasks.remove(&task);
                self.control.dead.insert(task, exit_of(status));
            }
        }
        for index in self.living.clone() {
            self.retire(index);
            self.handler.ended(self.threads[index].task, Exit::Signal(libc::SIGKILL), false);
        }
        Ok(())
    }
}
