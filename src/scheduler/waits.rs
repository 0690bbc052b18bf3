//! Who waits for what, and what ends a wait: another thread's call, a signal or the clock.

use super::clock::RunTime;
use super::control::{self, RESTART, RESTART_UNLESS_HANDLED};
use super::step::failure;
use super::thread::{On, State, Wait};
use super::{Halt, Scheduler, StreamHandler, retries};
use crate::ptrace::{Call, request};
use nix::errno::Errno;
use std::thread;
use std::time::Duration;

/// While a process outside the trace may answer, the run's clock goes no faster than the real one, in such steps.
const REAL_TICK: Duration = Duration::from_millis(1);

/// A periodic timer that has fired so often with no thread waking is taken to wake none.
const FRUITLESS_ROUNDS: u32 = 1000;

/// With no deadline, a process outside the trace is waited for so many real ticks.
const OUTSIDER_ROUNDS: u32 = 60_000;

/// The real time that a terminal gets to pass on what was written, before the run's clock jumps.
const TERMINAL_DELAY: Duration = Duration::from_millis(20);

/// What has happened since the waiting threads were last looked at.
#[derive(Default)]
pub(super) struct WakeCauses {
    /// A call that often ends another's wait.
    stirred: bool,
    /// Any call, which is checked for that only once no thread can run.
    called: bool,
    /// A signal or a death.
    signalled: bool,
    pub idle_rounds: u32,
    /// A write to a terminal, which the kernel passes on and echoes in its own time.
    pub typed: bool,
}

impl WakeCauses {
    pub fn note_activity(&mut self) {
        self.stirred = true;
    }

    pub fn signalled(&mut self) {
        (self.stirred, self.signalled) = (true, true);
    }

    #[rustfmt::skip]
    pub fn note(&mut self, call: &Call) {
        self.called = true;
        match call.number {
            libc::SYS_kill | libc::SYS_tkill | libc::SYS_tgkill | libc::SYS_rt_sigqueueinfo
            | libc::SYS_rt_tgsigqueueinfo | libc::SYS_pidfd_send_signal => self.signalled(),
            libc::SYS_close | libc::SYS_close_range | libc::SYS_dup2 | libc::SYS_dup3 | libc::SYS_shutdown
            | libc::SYS_epoll_ctl | libc::SYS_fcntl | libc::SYS_futex | libc::SYS_execve => self.note_activity(),
            _ => {}
        }
    }
}

impl<H: StreamHandler> Scheduler<H> {
    /// Makes a thread wait, unless a signal is there for it already.
    pub(super) fn park(&mut self, index: usize, wait: Wait) -> Result<(), Halt> {
        self.threads[index].state = State::Waiting(wait);
        if wait.deadline == Some(self.now) {
            self.slice = 0;
        }
        self.take_signal(index)
    }

    /// Ends every wait that can end now.
    pub(super) fn settle(&mut self) -> Result<(), Halt> {
        self.fire_timers()?;
        while self.news.stirred {
            if self.news.signalled {
                self.collect_dead()?;
            }
            let WakeCauses { signalled, .. } = self.news;
            self.news =
                WakeCauses { idle_rounds: self.news.idle_rounds, typed: self.news.typed, ..WakeCauses::default() };
            self.living.clone().into_iter().try_for_each(|index| self.look_at(index, signalled))?;
        }
        for index in self.living.clone() {
            if let Some(wait) = self.threads[index].wait().filter(|it| it.deadline.is_some_and(|at| at <= self.now)) {
                let value = self.time_out(index, &wait);
                self.end_wait(index, &wait, value);
            }
        }
        Ok(())
    }

    fn look_at(&mut self, index: usize, signalled: bool) -> Result<(), Halt> {
        let Some(wait) = self.threads[index].wait() else { return Ok(()) };
        let for_children = matches!(wait.call.number, libc::SYS_wait4 | libc::SYS_waitid);
        match wait.on {
            On::Retry { .. } if signalled || !for_children => self.retry(index, wait)?,
            On::Partner => {
                if let Some(value) = self.await_rest(index)? {
                    self.threads[index].state = State::Returning(wait.call, value);
                }
            }
            _ => {}
        }
        if signalled { self.take_signal(index) } else { Ok(()) }
    }

    /// The kernel then runs the handler, and makes the call again or fails it, as it would have.
    fn take_signal(&mut self, index: usize) -> Result<(), Halt> {
        let Some(wait) = self.threads[index].wait() else { return Ok(()) };
        let value = match wait.on {
            On::Partner | On::Child(_) => return Ok(()),
            On::Retry { done: done @ 1.. } => done as i64,
            On::Futex(_) if wait.deadline.is_none() => RESTART,
            On::Retry { .. } if wait.deadline.is_none() && retries::restarts(&wait.call) => RESTART,
            _ => RESTART_UNLESS_HANDLED,
        };
        if self.threads[index].task.signals()?.would_wake() {
            self.end_wait(index, &wait, value);
        }
        Ok(())
    }

    pub(super) fn end_wait(&mut self, index: usize, wait: &Wait, value: i64) {
        self.write_time_left(index, wait, value);
        self.threads[index].state = State::Returning(wait.call, value);
    }

    fn time_out(&self, index: usize, Wait { call, on, .. }: &Wait) -> i64 {
        match (on, call.number) {
            (On::Futex(_), _) => failure(Errno::ETIMEDOUT),
            (On::Retry { done: done @ 1.. }, _) => *done as i64,
            (On::Retry { .. }, libc::SYS_select | libc::SYS_pselect6) => {
                let empty = vec![0; (call.int(0).max(0) as usize).div_ceil(64) * 8];
                // The kernel has read these sets, so the only address that fails is null.
                call.arguments[1..4].iter().for_each(|set| _ = self.threads[index].task.write(*set, &empty));
                0
            }
            (On::Retry { .. }, libc::SYS_io_uring_enter) => failure(Errno::ETIME),
            (On::Retry { .. }, libc::SYS_connect) => failure(Errno::EINPROGRESS),
            (On::Retry { .. }, libc::SYS_mq_timedsend | libc::SYS_mq_timedreceive) => failure(Errno::ETIMEDOUT),
            (On::Retry { .. }, _) if !retries::polls(call) => failure(Errno::EAGAIN),
            _ => 0,
        }
    }

    /// No thread can run: the clock jumps to the next deadline.
    pub(super) fn idle(&mut self) -> Result<(), Halt> {
        if self.news.called || self.handler.when_idle(false) {
            self.news.note_activity();
            return Ok(());
        }
        if std::mem::take(&mut self.news.typed) {
            thread::sleep(TERMINAL_DELAY);
            self.news.note_activity();
            return Ok(());
        }
        self.news.idle_rounds += 1;
        let threads = || self.living.iter().map(|index| &self.threads[*index]);
        let deadlines = threads().filter_map(|thread| match thread.wait() {
            Some(wait) => wait.deadline,
            None => thread.has_a_step().then_some(thread.stalled_until),
        });
        let timers = self
            .timers
            .iter()
            .filter(|timer| !timer.counts_work && (timer.period.is_zero() || self.news.idle_rounds < FRUITLESS_ROUNDS));
        let next: Option<RunTime> = deadlines.chain(timers.filter_map(|timer| timer.due)).min();
        let listens = threads().filter_map(|thread| thread.wait()).any(|wait| {
            matches!(wait.on, On::Retry { .. } | On::Partner)
                && !matches!(wait.call.number, libc::SYS_wait4 | libc::SYS_waitid)
        });
        if next.is_none() && self.handler.when_idle(true) {
            self.news.note_activity();
            return Ok(());
        }
        let before = self.now;
        if (self.surroundings.has_outsider || self.handler.has_real_timers())
            && listens
            && (next.is_some() || self.news.idle_rounds < OUTSIDER_ROUNDS)
        {
            thread::sleep(REAL_TICK);
            (self.now, self.met_outsider) = (self.now + REAL_TICK, true);
            self.news.note_activity();
        } else {
            self.now = self.now.max(next.ok_or(Halt::Deadlock)?);
        }
        for timer in self.timers.iter_mut().filter(|timer| timer.counts_work) {
            timer.due = timer.due.map(|due| due + (self.now - before));
        }
        Ok(())
    }

    /// Lets a thread sleep in its call: an interrupted `open` of a FIFO would never meet the other end's.
    pub(super) fn meet(&mut self, index: usize, call: &Call) -> Result<Option<i64>, Halt> {
        request(libc::PTRACE_SYSCALL, self.threads[index].task, 0)?;
        self.news.note_activity();
        let value = self.await_rest(index)?;
        if value.is_none() {
            self.threads[index].state = State::Waiting(Wait { call: *call, on: On::Partner, deadline: None });
        }
        Ok(value)
    }

    /// Waits until a thread in a call is asleep, or gives the result. Whoever wakes one does so within their own call.
    fn await_rest(&mut self, index: usize) -> Result<Option<i64>, Halt> {
        let task = self.threads[index].task;
        loop {
            match task.activity().map(|activity| activity.state) {
                Ok(b'S') => return Ok(None),
                Ok(b'R' | b'D') => thread::yield_now(),
                _ => return Ok(self.control.wait(task).and_then(|_| control::result(task)).map(Some)?),
            }
        }
    }
}
