//! Runs a program one thread at a time, so that what it does is a function of its inputs and a schedule.
//!
//! But in an exact machine, threads are switched only at system calls. No thread waits in the kernel behind our back: a wait is emulated, or
//! the call is interrupted and tried again. So between two steps everything stands still, and it is known who can run.

#![allow(unsafe_code)]

mod clock;
mod control;
mod files;
mod futex;
mod gdb;
mod inputs;
mod interrupts;
mod life;
mod machine;
mod random;
mod retries;
mod run;
mod schedule;
mod signatures;
mod sockets;
mod stand_ins;
mod step;
mod step_log;
mod survey;
mod table;
mod thread;
mod timers;
mod times;
mod variables;
mod waits;
mod watchdog;

pub use gdb::Debugger;
pub use inputs::{INPUT_CALLS, InputReader};
pub use interrupts::ExactOptions;
pub use machine::prepare_child;
pub use run::{Ending, Input, Inputs, Phase, ProgramCommand, Run, RunOptions, RunStep, StandIns};
pub use schedule::{Preemption, PreemptionKind, Schedule};
pub use stand_ins::arrange;
pub use survey::Survey;
pub use table::ScheduleTable;
pub use times::{Dates, LAG, MtimeRebase, Times, dates_of, start_of};
pub use variables::{restore, shown_variables, withhold};
pub use watchdog::Watchdog;

use crate::files::InodeKey;
use crate::model::{Digest, Exit, SiteId};
use crate::ptrace::{Call, Calls, GRACE, Handler, KERNEL_FOLDERS, LiveTasks, Task, TaskDriver};
use crate::sandbox::Folders;
use clock::RunTime;
use control::Control;
use files::FileIdentities;
use gdb::Stub;
use interrupts::Interrupts;
use nix::errno::Errno;
use nix::sys::ptrace;
use random::SeededRandom;
use run::{Halted, ThreadName};
use schedule::{Chooser, Turn};
use sockets::Sockets;
use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;
use step_log::StepLog;
use thread::{On, State, Thread, Wait};
use timers::Timer;
use waits::WakeCauses;

/// After so many steps in a row a thread gives way, or one that polls would never see another's work. The number
/// varies, or a loop could be cut at the same place each time, with the same lock held.
const SLICE_STEPS: Range<u64> = 200..300;

/// The calls that concern their own process alone, and give the same on every run, are no steps.
#[rustfmt::skip]
pub const CALLS: Calls = Calls::AllBut(&[
    libc::SYS_brk, libc::SYS_madvise, libc::SYS_rt_sigaction, libc::SYS_rt_sigprocmask, libc::SYS_rt_sigreturn,
    libc::SYS_sigaltstack, libc::SYS_set_robust_list, libc::SYS_set_tid_address, libc::SYS_arch_prctl,
]);

/// A handler that makes a stream.
pub trait StreamHandler: Handler {
    fn events(&self) -> usize;

    /// Whether it is to hear of this call.
    fn wants(&self, call: &Call) -> bool;

    /// The run's clock has moved to this time since 1970.
    fn set_time(&mut self, now: Duration);

    /// Whether it wants [`Handler::before_any_call`] now.
    fn watches_memory(&self) -> bool;

    /// No thread can run, until a deadline or for good. Says whether it has done what one may be waiting for.
    fn when_idle(&mut self, is_for_good: bool) -> bool;

    /// Whether the kernel may end a wait by its own clock.
    fn has_real_timers(&self) -> bool;

    /// `in_call` says that the task stands just past the instruction of a system call.
    fn site(&mut self, task: Task, in_call: bool) -> Option<SiteId>;
}

pub struct SchedulerSetting {
    /// The scratch space, as the program sees it, and its file system.
    pub scratch: PathBuf,
    pub device: u64,
    pub folders: Folders,
    /// The date at which the run begins.
    pub start: Duration,
    pub times: Times,
    /// Standard output and standard error, which the owner drains.
    pub console: [InodeKey; 2],
    /// The set-up left a process running.
    pub has_outsider: bool,
}

/// Why the run goes no further.
enum Halt {
    Deadlock,
    Spin,
    Endless,
    Sleeps,
    Unschedulable(String),
    /// The owner or the debugger has had enough.
    Stopped,
    /// `ESRCH` is no reason to halt: the task in hand has died.
    System(Errno),
}

pub enum SchedulerError {
    Unschedulable(String),
    Stopped,
    System(Errno),
}

/// What the scheduler has of a [`Run`].
pub struct RunProgress {
    pub ending: Result<Ending, SchedulerError>,
    pub halted: Vec<Halted>,
    pub threads: Vec<ThreadName>,
    pub preemptions: Vec<Preemption>,
    pub steps: Vec<RunStep>,
    pub step_count: u64,
    pub trace: Digest,
    pub inputs: Inputs,
    pub met_outsider: bool,
    /// The names of the programs that outlasted the grace period.
    pub ended: BTreeSet<String>,
    pub date_readers: BTreeSet<String>,
}

pub struct Scheduler<H: StreamHandler> {
    handler: H,
    control: Control,
    options: RunOptions,
    surroundings: SchedulerSetting,
    /// Every thread that there has been, by its number less one, and the indices of those not yet dead.
    threads: Vec<Thread<H::Pending>>,
    living: Vec<usize>,
    chooser: Chooser,
    /// Set in an exact machine.
    interrupts: Option<Interrupts>,
    preemptions: Vec<Preemption>,
    /// The thread that ran last, and how many more steps it may take in a row.
    current: usize,
    slice: u64,
    now: RunTime,
    journal: StepLog,
    news: WakeCauses,
    futex_tickets: u64,
    timers: Vec<Timer>,
    files: FileIdentities,
    inputs: InputReader,
    sockets: Sockets,
    stub: Option<Stub>,
    /// How the first process ended, and when.
    exit: Option<(Exit, RunTime)>,
    halt: Option<Halt>,
    halted: Vec<Halted>,
    /// What [`Run::halted`] holds if the run passes.
    loose: Vec<Halted>,
    /// The threads that a preemption has stopped in their own code, until they go on.
    unresumed: Vec<Halted>,
    met_outsider: bool,
    ended: BTreeSet<String>,
    /// The names of the programs that have asked for the date.
    date_readers: BTreeSet<String>,
}

impl Halt {
    fn job_control() -> Self {
        Self::Unschedulable("one of its processes is stopped by a signal".into())
    }
}

impl From<Errno> for Halt {
    fn from(errno: Errno) -> Self {
        Self::System(errno)
    }
}

/// These come from a task's folder in `/proc`, which goes when it does.
impl From<io::Error> for Halt {
    fn from(error: io::Error) -> Self {
        Self::System(error.raw_os_error().map_or(Errno::EIO, Errno::from_raw))
    }
}

impl<H: StreamHandler> Scheduler<H> {
    pub fn new(
        handler: H,
        (live, watchdog): (LiveTasks, Watchdog),
        (schedule, options, debugger): (Schedule, RunOptions, Option<Debugger>),
        surroundings: SchedulerSetting,
    ) -> Self {
        let mut inputs = InputReader::new(
            [
                &surroundings.folders.also[..],
                std::slice::from_ref(&surroundings.scratch),
                &KERNEL_FOLDERS.map(Into::into),
            ]
            .concat(),
            surroundings.start,
        );
        inputs.skips_contents = options.exact.is_some();
        Self {
            handler,
            control: Control::new(live, watchdog),
            threads: Vec::new(),
            living: Vec::new(),
            chooser: Chooser::new(schedule),
            interrupts: options.exact.clone().map(Interrupts::new),
            preemptions: Vec::new(),
            current: 0,
            slice: SLICE_STEPS.start,
            now: RunTime::ZERO,
            journal: StepLog::default(),
            news: WakeCauses::default(),
            futex_tickets: 0,
            timers: Vec::new(),
            files: FileIdentities::default(),
            inputs,
            sockets: Sockets::default(),
            stub: debugger.map(Stub::new),
            exit: None,
            halt: None,
            halted: Vec::new(),
            loose: Vec::new(),
            unresumed: Vec::new(),
            met_outsider: false,
            ended: BTreeSet::new(),
            date_readers: BTreeSet::new(),
            options,
            surroundings,
        }
    }

    fn play(&mut self, first: Task) -> Result<(), Halt> {
        let mut result = self.begin(first);
        loop {
            result = match result {
                Err(Halt::System(Errno::ESRCH)) => self.collect_dead(),
                Err(halt) => return Err(halt),
                Ok(()) if self.control.live.is_doomed() => return Err(Halt::Stopped),
                Ok(()) if self.living.is_empty() || self.exit.is_some_and(|(_, at)| self.now > at + GRACE) => {
                    return Ok(());
                }
                Ok(()) if Some(self.journal.count) == self.options.max_steps => return Err(Halt::Endless),
                Ok(()) => self.turn(),
            };
        }
    }

    fn turn(&mut self) -> Result<(), Halt> {
        self.settle()?;
        let Some(index) = self.pick() else { return self.idle() };
        let is_held_up =
            |other: &Thread<_>| other.has_a_step() || other.wait().is_some_and(|wait| wait.deadline.is_some());
        let holds_up = self.living.iter().any(|other| *other != index && is_held_up(&self.threads[*other]));
        self.control.watchdog.set_alone(!holds_up && self.timers.iter().all(|timer| timer.due.is_none()));
        self.debug_before(index)?;
        self.survey_step(index);
        self.step(index)
    }

    fn pick(&mut self) -> Option<usize> {
        loop {
            // Those that can run, in the order of their turns.
            let can_run =
                |index: &usize| self.threads[*index].has_a_step() && self.threads[*index].stalled_until <= self.now;
            let mut ready: Vec<_> = self.living.iter().copied().filter(can_run).collect();
            let passed = ready.partition_point(|index| *index < self.current + usize::from(self.slice == 0));
            ready.rotate_left(passed);
            let (&usual, others) = ready.split_first()?;

            let lineage = |index: &usize| self.threads[*index].lineage.as_str();
            let turn = Turn {
                run_step: self.journal.count,
                usual: lineage(&usual),
                step: self.threads[usual].steps,
                others: &others.iter().map(lineage).collect::<Vec<_>>(),
                polling: (self.slice == 0).then(|| lineage(&self.current)),
            };
            let action = match &mut self.interrupts {
                _ if self.living.len() == 1 => None,
                Some(interrupts) => interrupts.table.before_step(&turn),
                None => self.chooser.choose(&turn),
            };
            let preemption = |action| Preemption { thread: turn.usual.into(), step: turn.step, action };
            let chosen = match (action, others.first()) {
                (Some(PreemptionKind::Stall(microseconds)), _) => {
                    self.preemptions.push(preemption(PreemptionKind::Stall(microseconds)));
                    self.threads[usual].stalled_until = self.now.saturating_add(Duration::from_micros(microseconds));
                    continue;
                }
                (Some(PreemptionKind::SwitchTo(named)), Some(next)) => {
                    let chosen = others.iter().find(|index| lineage(index) == named).unwrap_or(next);
                    self.preemptions.push(preemption(PreemptionKind::SwitchTo(lineage(chosen).into())));
                    *chosen
                }
                _ => usual,
            };
            if chosen != self.current || self.slice == 0 {
                let extra = SeededRandom(self.threads[chosen].steps).below(SLICE_STEPS.end - SLICE_STEPS.start);
                (self.current, self.slice) = (chosen, SLICE_STEPS.start + extra);
            }
            self.slice -= 1;
            return Some(chosen);
        }
    }

    /// Notes where the threads stand that a halt is about. What a program leaves behind changes a good ending only
    /// if it is stuck on its own locks: a process that waits for anything else may be a server with no client.
    fn conclude(&mut self, halt: Halt) {
        let waits = || self.living.iter().filter_map(|index| self.threads[*index].wait());
        let locks = |wait: Wait| matches!(wait.call.number, libc::SYS_futex | libc::SYS_flock | libc::SYS_fcntl);
        let is_locked = waits().any(locks)
            && waits().all(|wait| locks(wait) || matches!(wait.call.number, libc::SYS_wait4 | libc::SYS_waitid));
        let concerned = match halt {
            Halt::Deadlock if is_locked && matches!(self.exit, Some((Exit::SUCCESS, _))) => self.living.clone(),
            Halt::Deadlock | Halt::Endless | Halt::Spin if self.exit.is_some() => return,
            Halt::Deadlock | Halt::Endless => self.living.clone(),
            Halt::Spin => vec![self.current],
            _ => Vec::new(),
        };
        self.halted = concerned.into_iter().filter_map(|index| self.standing(index)).collect();
        self.debug_halt(&halt);
        self.halt = Some(halt);
    }

    fn standing(&mut self, index: usize) -> Option<Halted> {
        let thread = &self.threads[index];
        let call = match thread.state {
            State::Zombie | State::Dead => return None,
            State::Calling(call) | State::Returning(call, _) => Some(call),
            State::Waiting(wait) => Some(wait.call),
            State::New | State::Running | State::Interrupted => None,
        };
        if thread.wait().is_some_and(|wait| matches!(wait.on, On::Partner)) {
            // Only a stopped task's registers can be read.
            let _ = ptrace::interrupt(thread.task.0).and_then(|()| self.control.wait(thread.task));
        }
        let site = self.handler.site(thread.task, call.is_some());
        Some(Halted {
            thread: index as u32 + 1,
            call: call.map(|call| signatures::name(call.number)),
            site,
            killed: None,
        })
    }
}

impl<H: StreamHandler> TaskDriver for Scheduler<H> {
    type Outcome = (H, RunProgress);

    fn seize(&mut self, task: Task) -> nix::Result<()> {
        self.control.live.seize(task, ptrace::Options::empty())
    }

    /// The first call is the whole run, with its grace period. The second comes once every task is killed.
    fn follow(&mut self, first: Option<Task>) -> nix::Result<Option<Exit>> {
        let Some(first) = first else { return self.reap_all().map(|()| None) };
        if let Err(halt) = self.play(first) {
            self.conclude(halt);
        }
        if self.halt.is_none() {
            self.ended = self.living.iter().filter_map(|index| self.threads[*index].task.name().ok()).collect();
            let survivors: Vec<_> = self.living.clone().into_iter().filter_map(|index| self.standing(index)).collect();
            self.loose.extend(survivors);
        }
        Ok(None)
    }

    fn finish(mut self) -> (H, RunProgress) {
        let ending = match self.halt {
            None => self.exit.map(|(exit, _)| Ending::Exit(exit)).ok_or(SchedulerError::Stopped),
            Some(Halt::Deadlock) => Ok(Ending::Deadlock),
            Some(Halt::Spin) => Ok(Ending::Spin),
            Some(Halt::Endless) => Ok(Ending::Endless),
            Some(Halt::Sleeps) => Err(SchedulerError::Unschedulable(format!(
                "it waits in {}, in a way that the scheduler cannot take over",
                signatures::name(self.journal.last_call)
            ))),
            Some(Halt::Unschedulable(why)) => Err(SchedulerError::Unschedulable(why)),
            Some(Halt::Stopped) => Err(SchedulerError::Stopped),
            Some(Halt::System(errno)) => Err(SchedulerError::System(errno)),
        };
        let name = |thread: Thread<_>| ThreadName {
            lineage: thread.lineage,
            name: thread.name,
            process: thread.process as u32 + 1,
        };
        self.unresumed.retain(|stopped| self.halted.iter().all(|it| it.thread != stopped.thread));
        self.halted.append(&mut self.unresumed);
        let fingerprint = RunProgress {
            halted: if matches!(ending, Ok(Ending::Exit(Exit::SUCCESS))) { self.loose } else { self.halted },
            ending,
            threads: self.threads.into_iter().map(name).collect(),
            preemptions: self.preemptions,
            step_count: self.journal.count,
            trace: self.journal.trace(),
            steps: self.journal.steps,
            inputs: self.inputs.found,
            met_outsider: self.met_outsider,
            ended: self.ended,
            date_readers: self.date_readers,
        };
        (self.handler, fingerprint)
    }
}
