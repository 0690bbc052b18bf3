//! Alarms, POSIX timers and timer descriptors. The kernel's own are never armed: they fire by the run's clock.

use super::clock::{self, RunTime, TimeUnit, read_span, write_span};
use super::step::{Emulated, value};
use super::{Halt, Scheduler, StreamHandler};
use crate::ptrace::Call;
use nix::errno::Errno;
use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

/// `_IOW('T', 0, u64)`.
const TFD_IOC_SET_TICKS: u64 = 0x4008_5400;

pub(super) struct Timer {
    pub process: usize,
    name: TimerId,
    pub due: Option<RunTime>,
    pub period: Duration,
    /// It measures processor time, which passes with steps and not while every thread waits.
    pub counts_work: bool,
    notice: TimerSignal,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum TimerId {
    /// One of `ITIMER_*`.
    Interval(i32),
    Posix(i32),
    Descriptor(i32),
}

#[derive(Clone, Copy)]
enum TimerSignal {
    /// To the process, or to the thread with that inner id.
    Signal {
        signal: i32,
        value: u64,
        thread: Option<i32>,
    },
    Ticks(i32),
    Nothing,
}

impl Timer {
    pub fn outlasts_exec(&self) -> bool {
        matches!(self.name, TimerId::Interval(_))
    }
}

impl<H: StreamHandler> Scheduler<H> {
    pub(super) fn timer_call(&mut self, index: usize, call: &Call) -> Emulated {
        let (task, process) = (self.threads[index].task, self.threads[index].process);
        let [_, second, third, fourth, ..] = call.arguments;
        let unit = if call.int(1) & libc::TIMER_ABSTIME != 0 { TimeUnit::Moment } else { TimeUnit::Timespec };
        let (name, new, old, unit) = match call.number {
            libc::SYS_alarm => (TimerId::Interval(libc::ITIMER_REAL), 0, 0, TimeUnit::Timeval),
            libc::SYS_setitimer => (TimerId::Interval(call.int(0)), second, third, TimeUnit::Timeval),
            libc::SYS_getitimer => (TimerId::Interval(call.int(0)), 0, second, TimeUnit::Timeval),
            libc::SYS_timer_settime => (TimerId::Posix(call.int(0)), third, fourth, unit),
            libc::SYS_timer_gettime => (TimerId::Posix(call.int(0)), 0, second, TimeUnit::Timespec),
            libc::SYS_timerfd_settime => (TimerId::Descriptor(call.int(0)), third, fourth, unit),
            libc::SYS_timerfd_gettime => (TimerId::Descriptor(call.int(0)), 0, second, TimeUnit::Timespec),
            _ => return Ok(None),
        };
        let at = self.timer(index, name)?;
        let Timer { due, period, counts_work, .. } = self.timers[at];
        let left = due.map_or(Duration::ZERO, |due| due.saturating_sub(self.now));
        let setting = match call.number {
            libc::SYS_alarm => Some((Duration::ZERO, Duration::from_secs((call.int(0) as u32).into()))),
            _ if new == 0 => None,
            _ => Some((read_span(task, new, unit)?, read_span(task, new + 16, unit)?)),
        };
        if old != 0 {
            write_span(task, old, period, unit).and(write_span(task, old + 16, left, unit))?;
        }
        if let Some((period, first)) = setting {
            let span = match unit {
                TimeUnit::Moment if counts_work => first.saturating_sub(self.now),
                TimeUnit::Moment => self.until(first),
                _ => first,
            };
            self.timers[at].due = clock::after(self.now, span).filter(|_| !first.is_zero());
            self.timers[at].period = period;
            if let TimerId::Descriptor(descriptor) = name {
                take_ticks(&self.threads[process].task.borrow_descriptor(descriptor)?.into())?;
            }
        }
        value(if call.number == libc::SYS_alarm { left.as_millis().div_ceil(1000) as i64 } else { 0 })
    }

    fn timer(&mut self, index: usize, name: TimerId) -> nix::Result<usize> {
        let (task, process) = (self.threads[index].task, self.threads[index].process);
        if let Some(at) = self.timers.iter().position(|timer| timer.process == process && timer.name == name) {
            return Ok(at);
        }
        let notice = match name {
            TimerId::Interval(libc::ITIMER_REAL) => {
                TimerSignal::Signal { signal: libc::SIGALRM, value: 0, thread: None }
            }
            TimerId::Interval(libc::ITIMER_VIRTUAL) => {
                TimerSignal::Signal { signal: libc::SIGVTALRM, value: 0, thread: None }
            }
            TimerId::Interval(libc::ITIMER_PROF) => {
                TimerSignal::Signal { signal: libc::SIGPROF, value: 0, thread: None }
            }
            TimerId::Descriptor(descriptor)
                if task.path(descriptor).is_ok_and(|path| path.ends_with("anon_inode:[timerfd]")) =>
            {
                TimerSignal::Ticks(descriptor)
            }
            _ => return Err(Errno::EINVAL),
        };
        let counts_work = matches!(name, TimerId::Interval(libc::ITIMER_VIRTUAL | libc::ITIMER_PROF));
        self.timers.push(Timer { process, name, due: None, period: Duration::ZERO, counts_work, notice });
        Ok(self.timers.len() - 1)
    }

    pub(super) fn amend_timers(&mut self, index: usize, call: &Call) -> nix::Result<()> {
        let (task, process) = (self.threads[index].task, self.threads[index].process);
        let gone = match call.number {
            libc::SYS_close => TimerId::Descriptor(call.int(0)),
            libc::SYS_timer_delete => TimerId::Posix(call.int(0)),
            libc::SYS_timer_create => {
                let id: i32 = bytemuck::pod_read_unaligned(&task.read(call.arguments[2], 4)?);
                let counts_work =
                    matches!(call.int(0), ..0 | libc::CLOCK_PROCESS_CPUTIME_ID | libc::CLOCK_THREAD_CPUTIME_ID);
                let notice = match call.arguments[1] {
                    0 => TimerSignal::Signal { signal: libc::SIGALRM, value: id as u64, thread: None },
                    event => {
                        let value = task.read_word(event)?;
                        match bytemuck::pod_read_unaligned::<[i32; 3]>(&task.read(event + 8, 12)?) {
                            [_, libc::SIGEV_NONE, _] => TimerSignal::Nothing,
                            [signal, how, id] => TimerSignal::Signal {
                                signal,
                                value,
                                thread: (how == libc::SIGEV_THREAD_ID).then_some(id),
                            },
                        }
                    }
                };
                self.timers.push(Timer {
                    process,
                    name: TimerId::Posix(id),
                    due: None,
                    period: Duration::ZERO,
                    counts_work,
                    notice,
                });
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.timers.retain(|timer| timer.process != process || timer.name != gone);
        Ok(())
    }

    pub(super) fn fire_timers(&mut self) -> Result<(), Halt> {
        for timer in &mut self.timers {
            let Some(late) = timer.due.and_then(|due| self.now.checked_sub(due)) else { continue };
            let missed = late.as_nanos().checked_div(timer.period.as_nanos());
            timer.due = missed.and_then(|_| {
                let into_period = Duration::from_nanos((late.as_nanos() % timer.period.as_nanos()) as u64);
                clock::after(self.now, timer.period - into_period)
            });
            let process = self.threads[timer.process].task;
            match timer.notice {
                TimerSignal::Signal { signal, value, thread } => {
                    let target = thread.map(|id| self.threads.iter().rfind(|thread| thread.inner_id == i64::from(id)));
                    let target = target.map(|thread| thread.map_or(process, |thread| thread.task).0.as_raw());
                    let id = if let TimerId::Posix(id) = timer.name { id } else { 0 };
                    // The layout of `siginfo_t` for a timer.
                    let mut info = [0i32; 32];
                    info[..8].copy_from_slice(&[
                        signal,
                        0,
                        libc::SI_TIMER,
                        0,
                        id,
                        0,
                        value as i32,
                        (value >> 32) as i32,
                    ]);
                    // SAFETY: the kernel reads the 128 bytes of `info`. A target that has ended gets nothing.
                    unsafe {
                        match target {
                            Some(thread) => {
                                libc::syscall(libc::SYS_rt_tgsigqueueinfo, process.0.as_raw(), thread, signal, &info)
                            }
                            None => libc::syscall(libc::SYS_rt_sigqueueinfo, process.0.as_raw(), signal, &info),
                        }
                    };
                    self.news.signalled();
                }
                TimerSignal::Ticks(descriptor) => {
                    let refused =
                        |errno| Halt::Unschedulable(format!("its timer descriptor cannot be made to fire: {errno}"));
                    let file = process.borrow_descriptor(descriptor).map_err(refused)?.into();
                    let ticks = take_ticks(&file).map_err(refused)? + 1 + missed.unwrap_or(0) as u64;
                    // SAFETY: the kernel reads the eight bytes of `ticks`.
                    Errno::result(unsafe { libc::ioctl(file.as_raw_fd(), TFD_IOC_SET_TICKS as _, &ticks) })
                        .map_err(refused)?;
                    self.news.note_activity();
                }
                TimerSignal::Nothing => {}
            }
        }
        Ok(())
    }
}

fn take_ticks(mut timer: &File) -> nix::Result<u64> {
    use nix::poll::{PollFd, PollFlags, poll};
    let mut ticks = [0; 8];
    if poll(&mut [PollFd::new(timer.as_fd(), PollFlags::POLLIN)], 0u8)? > 0 {
        timer.read_exact(&mut ticks).map_err(|_| Errno::EINVAL)?;
    }
    Ok(u64::from_ne_bytes(ticks))
}
