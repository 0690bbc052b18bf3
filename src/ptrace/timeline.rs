//! Gives traced commands that run freely the date of a scheduled program, so that all agree on the time.
//!
//! Moments are nanoseconds since 1970.

use super::handler::{Call, CallAction};
use super::task::Task;
use crate::files::{EPOCH, SECOND};
use crate::model::Time;
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::time::ClockId;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

/// A set-up computes this many times faster than its clock goes, so a slow one ends at the same second as a quick one.
const SLOWDOWN: i128 = 1000;

/// What a reading adds to that clock, so that a loop that only reads it ends.
const READING: i128 = 10_000;

/// The calls that read the date, or wait until one.
#[rustfmt::skip]
pub const DATE_CALLS: [libc::c_long; 7] = [
    libc::SYS_clock_gettime, libc::SYS_gettimeofday, libc::SYS_time,
    libc::SYS_clock_nanosleep, libc::SYS_futex, libc::SYS_timerfd_settime, libc::SYS_timer_settime,
];

#[derive(Clone)]
pub struct Timeline {
    /// The real moment at which it began, and what it read then.
    began: i128,
    start: i128,
    slowdown: i128,
    /// Real moments at which it leapt, each with the sum of the leaps so far.
    leaps: Vec<(i128, i128)>,
    /// The times of a recording. Its clock may have run ahead, so the real one can pass through them.
    recorded: Arc<BTreeSet<Time>>,
}

/// A `timespec` in a task's memory that holds a real moment for the length of a call, with what it held before.
pub struct RewrittenDeadline(u64, Vec<u8>);

fn read(clock: ClockId) -> i128 {
    clock.now().map(Duration::from).unwrap_or_default().as_nanos() as i128
}

pub fn real_now() -> i128 {
    read(ClockId::CLOCK_REALTIME)
}

impl Timeline {
    /// It goes as fast as the real clock.
    pub fn starting_at((start, recorded): (Time, Arc<BTreeSet<Time>>)) -> Self {
        Self { start: start.in_nanoseconds(), recorded, ..Self::real() }
    }

    pub fn real() -> Self {
        // No file that changes from now on gets an earlier time.
        let began = read(ClockId::CLOCK_REALTIME_COARSE);
        Self { began, start: began, slowdown: 1, leaps: Vec::new(), recorded: Arc::default() }
    }

    /// It starts a second before [`EPOCH`], and little but waiting moves it.
    pub fn for_set_up() -> Self {
        Self { start: EPOCH.as_nanos() as i128 - SECOND, slowdown: SLOWDOWN, ..Self::real() }
    }

    pub fn is_real(&self) -> bool {
        self.start == self.began
    }

    fn at(&self, real: i128) -> i128 {
        let leapt = self.leaps[..self.leaps.partition_point(|(at, _)| *at <= real)].last().map_or(0, |it| it.1);
        self.start + (real - self.began) / self.slowdown + leapt
    }

    pub fn now(&self) -> i128 {
        self.at(real_now())
    }

    /// It skips ahead, if that moment is still to come.
    pub fn advance_to(&mut self, moment: i128) {
        self.start += (moment - self.now()).max(0);
    }

    pub fn beginning(&self) -> Duration {
        Duration::from_nanos(self.start as u64)
    }

    /// The next whole second.
    pub fn next_second(&self) -> Duration {
        Duration::from_secs((self.now() / SECOND + 1) as u64)
    }

    /// What the kernel has dated since the beginning is dated anew. Any other time was given, and stays.
    pub fn file_time(&self, real: Time) -> Time {
        let moment = real.in_nanoseconds();
        let is_new = (self.began..=real_now()).contains(&moment) && !self.recorded.contains(&real);
        if is_new { Time::from_nanoseconds(self.at(moment)) } else { real }
    }

    /// The time that gives a copy the age of a real file.
    pub fn of_same_age(&self, real: Time) -> Time {
        Time::from_nanoseconds(real.in_nanoseconds() + self.start - self.began)
    }

    /// A wait that began at the real moment `since` has just run its whole length.
    pub fn waited(&mut self, since: i128) {
        let length = real_now() - since;
        self.leap(since + length / 2, self.at(since) + length - self.now());
    }

    fn leap(&mut self, real: i128, by: i128) {
        let (last, leapt) = self.leaps.last().copied().unwrap_or_default();
        self.leaps.extend((self.slowdown > 1 && by > 0).then_some((real.max(last), leapt + by)));
    }

    /// Answers a call that reads the date. One that waits until a date is lent the real one.
    pub fn enter(&mut self, task: Task, call: &Call) -> nix::Result<CallAction<RewrittenDeadline>> {
        let [first, second, third, fourth, ..] = call.arguments;
        let is_date = matches!(call.int(0), libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE | libc::CLOCK_TAI);
        let is_absolute = call.int(1) & libc::TIMER_ABSTIME != 0;
        let deadline = match call.number {
            libc::SYS_clock_gettime if is_date => return self.answer(task, call, second),
            libc::SYS_gettimeofday | libc::SYS_time => return self.answer(task, call, first),
            libc::SYS_clock_nanosleep if is_absolute => third,
            libc::SYS_timerfd_settime | libc::SYS_timer_settime if is_absolute => third.wrapping_add(16),
            libc::SYS_futex => match call.int(1) & libc::FUTEX_CMD_MASK {
                libc::FUTEX_WAIT_BITSET | libc::FUTEX_LOCK_PI | libc::FUTEX_LOCK_PI2 | libc::FUTEX_WAIT_REQUEUE_PI => {
                    fourth
                }
                _ => return Ok(CallAction::Run),
            },
            _ => return Ok(CallAction::Run),
        };
        // A bad address fails the call too.
        Ok(self.lend(task, deadline).ok().flatten().map_or(CallAction::Run, CallAction::Await))
    }

    fn answer(&mut self, task: Task, call: &Call, address: u64) -> nix::Result<CallAction<RewrittenDeadline>> {
        self.leap(real_now(), READING);
        let Time { seconds, nanoseconds } = Time::from_nanoseconds(self.now());
        let (words, result) = match call.number {
            libc::SYS_time => (vec![seconds], seconds as u64),
            libc::SYS_gettimeofday => (vec![seconds, (nanoseconds / 1000).into()], 0),
            _ => (vec![seconds, nanoseconds.into()], 0),
        };
        if call.number == libc::SYS_gettimeofday && call.arguments[1] != 0 {
            task.write(call.arguments[1], &[0; 8])?;
        }
        match (address != 0).then(|| task.write(address, bytemuck::cast_slice(&words))) {
            Some(Err(Errno::EFAULT)) => Ok(CallAction::Refuse(Errno::EFAULT)),
            written => written.transpose().map(|_| CallAction::Answer(result)),
        }
    }

    /// A moment tells which clock it is of: an uptime is small, and one that another thread has lent is real already.
    fn lend(&self, task: Task, address: u64) -> nix::Result<Option<RewrittenDeadline>> {
        let before = task.read(address, 16)?;
        let [seconds, nanoseconds]: [i64; 2] = bytemuck::pod_read_unaligned(&before);
        let moment = i128::from(seconds) * SECOND + i128::from(nanoseconds);
        let now = self.now();
        let real = real_now();
        let is_lent = (now - real).abs() > 86_400 * SECOND && (moment - real).abs() < (moment - now).abs();
        if is_lent || seconds < EPOCH.as_secs() as i64 / 2 || !(0..SECOND).contains(&nanoseconds.into()) {
            return Ok(None);
        }
        let Time { seconds, nanoseconds } = Time::from_nanoseconds(real + moment - now);
        task.write(address, bytemuck::bytes_of(&[seconds, nanoseconds.into()]))
            .map(|()| Some(RewrittenDeadline(address, before)))
    }
}

impl RewrittenDeadline {
    pub fn restore(&self, task: Task) -> nix::Result<()> {
        task.write(self.0, &self.1)
    }
}

impl Task {
    /// The entries of a new program's auxiliary vector, as addresses with their types.
    pub fn auxiliary_vector(self) -> nix::Result<Vec<(u64, u64)>> {
        let stack = ptrace::getregs(self.0)?.rsp;
        // Past the count of arguments, the arguments and their null, to the null of the environment.
        let mut at = self.read_word(stack)?.wrapping_add(2).wrapping_mul(8).wrapping_add(stack);
        while self.read_word(at)? != 0 {
            at += 8;
        }
        let entries = (at + 8..).step_by(16).map(|entry| Ok((entry, self.read_word(entry)?)));
        entries.take_while(|entry| !matches!(entry, Ok((_, libc::AT_NULL)))).collect()
    }

    /// The vDSO reads the clock with no call.
    pub fn hide_vdso(self) -> nix::Result<()> {
        let mut entries = self.auxiliary_vector()?.into_iter().filter(|(_, kind)| *kind == libc::AT_SYSINFO_EHDR);
        entries.try_for_each(|(entry, _)| self.write(entry, &libc::AT_IGNORE.to_ne_bytes()))
    }
}
