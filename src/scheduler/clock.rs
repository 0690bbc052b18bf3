//! The run's own clock, which moves a little at each step, and jumps when every thread waits.

use super::step::{Emulated, EmulatedResult, value};
use super::thread::{On, Wait};
use super::{Scheduler, StreamHandler, retries};
use crate::files::EPOCH;
use crate::ptrace::{Call, Task};
use nix::errno::Errno;
use nix::sys::ptrace;
use std::time::Duration;

/// Since the run began.
pub(super) type RunTime = Duration;

/// How long the machine has been up by then. The two are so far apart that a moment tells which clock it is of.
const UPTIME: Duration = Duration::from_secs(1000);

/// A longer wait is for ever.
const HORIZON: Duration = Duration::from_secs(20 * 365 * 86_400);

const STEP: Duration = Duration::from_micros(10);

/// After so many steps that only read the clock or yield, each takes a hundred times as long.
const BUSY_WAIT_STEPS: u32 = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TimeUnit {
    /// The argument itself.
    Milliseconds,
    Timeval,
    Timespec,
    /// A `timespec` that holds a clock's reading.
    Moment,
}

pub(super) fn after(now: RunTime, span: Duration) -> Option<RunTime> {
    (span < HORIZON).then(|| now + span)
}

pub(super) fn read_span(task: Task, address: u64, unit: TimeUnit) -> nix::Result<Duration> {
    let [seconds, parts]: [i64; 2] = bytemuck::pod_read_unaligned(&task.read(address, 16)?);
    let nanoseconds = parts.saturating_mul(if unit == TimeUnit::Timeval { 1000 } else { 1 });
    let valid = seconds >= 0 && (0..1_000_000_000).contains(&nanoseconds);
    valid.then(|| Duration::new(seconds as u64, nanoseconds as u32)).ok_or(Errno::EINVAL)
}

/// A null address is one that the program does not want filled.
pub(super) fn write_span(task: Task, address: u64, span: Duration, unit: TimeUnit) -> nix::Result<()> {
    let parts = if unit == TimeUnit::Timeval { span.subsec_micros() } else { span.subsec_nanos() };
    if address == 0 { Ok(()) } else { task.write(address, bytemuck::bytes_of(&[span.as_secs(), parts.into()])) }
}

impl<H: StreamHandler> Scheduler<H> {
    pub(super) fn tick(&mut self, call: &Call) {
        let idles = [libc::SYS_clock_gettime, libc::SYS_gettimeofday, libc::SYS_time, libc::SYS_sched_yield];
        self.journal.idle_steps =
            if idles.contains(&call.number) { self.journal.idle_steps.saturating_add(1) } else { 0 };
        self.now += if self.journal.idle_steps > BUSY_WAIT_STEPS { STEP * 100 } else { STEP };
    }

    pub(super) fn uptime(&self) -> Duration {
        UPTIME + self.now
    }

    /// The time since 1970, for a thread that asks.
    fn date(&mut self, index: usize) -> Duration {
        self.date_readers.insert(self.threads[self.threads[index].process].name.clone());
        self.surroundings.start + self.now
    }

    /// When a time-out that a call was given ends. Nothing, if never.
    pub(super) fn deadline(&self, task: Task, argument: u64, unit: TimeUnit) -> nix::Result<Option<RunTime>> {
        let span = match unit {
            TimeUnit::Milliseconds => u64::try_from(argument as i32).ok().map(Duration::from_millis),
            _ => (argument != 0).then(|| read_span(task, argument, unit)).transpose()?,
        };
        Ok(span.and_then(|span| after(self.now, if unit == TimeUnit::Moment { self.until(span) } else { span })))
    }

    pub(super) fn until(&self, moment: Duration) -> Duration {
        moment.saturating_sub(if moment > EPOCH / 2 { self.surroundings.start + self.now } else { self.uptime() })
    }

    pub(super) fn clock_call(&mut self, index: usize, call: &Call) -> Emulated {
        let task = self.threads[index].task;
        let [first, second, third, _, _, _] = call.arguments;
        let sleep = |deadline| Ok(Some(EmulatedResult::Wait(Wait { call: *call, on: On::Time, deadline })));
        match call.number {
            libc::SYS_clock_gettime => {
                let reading = match call.int(0) {
                    libc::CLOCK_REALTIME
                    | libc::CLOCK_REALTIME_COARSE
                    | libc::CLOCK_REALTIME_ALARM
                    | libc::CLOCK_TAI => self.date(index),
                    ..0 | libc::CLOCK_PROCESS_CPUTIME_ID | libc::CLOCK_THREAD_CPUTIME_ID => self.now,
                    _ => self.uptime(),
                };
                write_span(task, second, reading, TimeUnit::Timespec).and(value(0))
            }
            libc::SYS_clock_getres => {
                write_span(task, second, Duration::from_nanos(1), TimeUnit::Timespec).and(value(0))
            }
            libc::SYS_gettimeofday => {
                if second != 0 {
                    task.write(second, &[0; 8])?;
                }
                write_span(task, first, self.date(index), TimeUnit::Timeval).and(value(0))
            }
            libc::SYS_time => {
                let seconds = self.date(index).as_secs();
                if first != 0 {
                    task.write(first, &seconds.to_ne_bytes())?;
                }
                value(seconds as i64)
            }
            libc::SYS_times => {
                let ticks = |span: Duration| span.as_millis() as i64 / 10;
                if first != 0 {
                    task.write(first, bytemuck::bytes_of(&[ticks(self.now), 0, 0, 0]))?;
                }
                value(ticks(self.uptime()))
            }
            libc::SYS_getrusage => {
                task.write(second, &[0; size_of::<libc::rusage>()])?;
                write_span(task, second, self.now, TimeUnit::Timeval).and(value(0))
            }
            libc::SYS_nanosleep => sleep(after(self.now, read_span(task, first, TimeUnit::Timespec)?)),
            libc::SYS_clock_nanosleep => {
                let span = read_span(task, third, TimeUnit::Timespec)?;
                sleep(after(self.now, if call.int(1) & libc::TIMER_ABSTIME != 0 { self.until(span) } else { span }))
            }
            _ => Ok(None),
        }
    }

    /// Some calls tell how much of their time-out is left.
    pub(super) fn write_time_left(&self, index: usize, Wait { call, deadline, .. }: &Wait, value: i64) {
        let place = match call.number {
            libc::SYS_nanosleep if value < 0 => Some((1, TimeUnit::Timespec)),
            libc::SYS_clock_nanosleep if value < 0 && call.int(1) & libc::TIMER_ABSTIME == 0 => {
                Some((3, TimeUnit::Timespec))
            }
            libc::SYS_select | libc::SYS_pselect6 | libc::SYS_ppoll => retries::time_limit(call),
            _ => None,
        };
        if let Some((argument, unit)) = place {
            let left = deadline.map_or(HORIZON, |deadline| deadline.saturating_sub(self.now));
            // The kernel too passes over a time-out that is in read-only memory.
            let _ = write_span(self.threads[index].task, call.arguments[argument], left, unit);
        }
    }

    /// Answers `rdtsc` and `rdtscp`, which are set to fault. False if the fault is another.
    pub(super) fn read_time_stamp(&mut self, task: Task) -> nix::Result<bool> {
        let mut registers = ptrace::getregs(task.0)?;
        let is = |code: &[u8]| task.read(registers.rip, code.len()).is_ok_and(|found| found == code);
        (registers.rip, registers.rcx) = match (is(&[0x0f, 0x31]), is(&[0x0f, 0x01, 0xf9])) {
            _ if ptrace::getsiginfo(task.0)?.si_code != libc::SI_KERNEL => return Ok(false),
            (true, _) => (registers.rip + 2, registers.rcx),
            (_, true) => (registers.rip + 3, 0),
            _ => return Ok(false),
        };
        self.now += STEP;
        let cycles = self.uptime().as_nanos() as u64;
        (registers.rax, registers.rdx) = (cycles & 0xffff_ffff, cycles >> 32);
        ptrace::setregs(task.0, registers).map(|()| true)
    }
}
