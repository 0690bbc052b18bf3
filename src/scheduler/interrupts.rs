//! Stops a thread in its own code. That takes an exact machine, where a moment is a count of instructions.

use super::control::TaskStop;
use super::run::Halted;
use super::schedule::{Preemption, PreemptionKind};
use super::survey::{Survey, Surveyor};
use super::table::ScheduleTable;
use super::thread::State;
use super::watchdog::ALONE_FACTOR;
use super::{Halt, Scheduler, StreamHandler};
use crate::ptrace::Task;
use libc::c_uint;
use nix::sys::ptrace;
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A thread that computes for this long gives way. The first slice is long, so that most programs have none.
const FIRST_SLICE: Duration = Duration::from_millis(400);
const LATER_SLICE: Duration = Duration::from_millis(20);

const SYSCALL: [u8; 2] = [0x0f, 0x05];

/// What only a run in an exact machine has. Every thread of the process must block `SIGCHLD`.
#[derive(Clone, Debug)]
pub struct ExactOptions {
    /// It takes the place of the schedule.
    pub table: ScheduleTable,
    /// Set if the run is to note where it could be preempted, from this step on.
    pub survey_from: Option<u64>,
    /// That is put here.
    pub survey: Arc<Mutex<Survey>>,
}

pub(super) struct Interrupts {
    pub table: ScheduleTable,
    pub surveyor: Option<Surveyor>,
    found: Arc<Mutex<Survey>>,
    slice: Duration,
    /// Of the own code in hand: the preemption that is to come, and what is left until that or the end of the slice.
    due: Option<PreemptionKind>,
    instructions: u64,
    time: Option<Duration>,
    used: Duration,
}

impl Interrupts {
    pub fn new(ExactOptions { table, survey_from, survey }: ExactOptions) -> Self {
        let surveyor = survey_from.map(|from| Surveyor::new(from, survey.clone()));
        Self {
            table,
            surveyor,
            found: survey,
            slice: FIRST_SLICE,
            due: None,
            instructions: 0,
            time: None,
            used: Duration::ZERO,
        }
    }

    /// Whether the thread in hand goes an instruction at a time.
    pub fn is_counting(&self) -> bool {
        self.instructions > 0
    }
}

/// A program's own `int3` is no such trap.
fn is_single_step(task: Task) -> nix::Result<bool> {
    Ok((libc::TRAP_BRKPT..=libc::SIGTRAP).contains(&ptrace::getsiginfo(task.0)?.si_code))
}

impl<H: StreamHandler> Scheduler<H> {
    /// The thread has made the call of a step, and is about to go on.
    pub(super) fn start_own_code(&mut self, index: usize) {
        let has_rival = self.has_rival(index);
        let Some(interrupts) = &mut self.interrupts else { return };
        let (thread, has_company) = (&self.threads[index], self.living.len() > 1);
        let due = has_company.then(|| interrupts.table.within_step(&thread.lineage, thread.steps - 1)).flatten();
        let slice = (has_company || self.timers.iter().any(|timer| timer.due.is_some())).then_some(interrupts.slice);
        let surveyed = interrupts.surveyor.as_mut().map_or(0, |surveyor| surveyor.start_own_code(has_rival));
        (interrupts.instructions, interrupts.time) = match due {
            Some(PreemptionKind::Instructions(count)) => (count, slice),
            Some(PreemptionKind::Nanoseconds(count)) => (0, Some(Duration::from_nanos(count))),
            _ => (surveyed, slice),
        };
        (interrupts.due, interrupts.used) = (due, Duration::ZERO);
    }

    /// Lets a thread go on in its own code, by a `PTRACE_*` request. Gives [`TaskStop::Preempted`] once its time is up.
    pub(super) fn go_on(&mut self, index: usize, how: c_uint, mut signal: i32) -> Result<TaskStop, Halt> {
        let task = self.threads[index].task;
        let Some(interrupts) = &mut self.interrupts else { return self.control.run(task, how, signal) };
        while interrupts.is_counting() {
            // The handler must see the start of each call, and a single step would take it past that.
            if how == libc::PTRACE_SYSCALL
                && task.read(ptrace::getregs(task.0)?.rip, SYSCALL.len()).is_ok_and(|it| it == SYSCALL)
            {
                (interrupts.instructions, interrupts.due) = (0, None);
                break;
            }
            let stop = self.control.run(task, libc::PTRACE_SINGLESTEP, std::mem::take(&mut signal))?;
            if stop != TaskStop::Signal(libc::SIGTRAP) || !is_single_step(task)? {
                return Ok(stop);
            }
            interrupts.instructions -= 1;
            match (&interrupts.due, &mut interrupts.surveyor) {
                (Some(_), _) if interrupts.instructions == 0 => return Ok(TaskStop::Preempted),
                (None, Some(surveyor)) => {
                    let goes_on = surveyor.stands_at(index, ptrace::getregs(task.0)?.rip);
                    interrupts.instructions = if goes_on { interrupts.instructions } else { 0 };
                }
                _ => {}
            }
            if how == libc::PTRACE_SINGLESTEP {
                return Ok(stop);
            }
        }
        let Some(time) = interrupts.time else { return self.control.run(task, how, signal) };
        let started = Instant::now();
        let stop = self.control.run_for(task, how, signal, time.saturating_sub(interrupts.used));
        interrupts.used += started.elapsed();
        interrupts.surveyor.iter_mut().for_each(|surveyor| surveyor.has_taken(interrupts.used));
        stop
    }

    /// The thread's time is up. The run's clock moves on by as much, so that one that sleeps can end a spin.
    pub(super) fn interrupt(&mut self, index: usize) -> Result<(), Halt> {
        let Some(interrupts) = &mut self.interrupts else { return Ok(()) };
        let thread = &mut self.threads[index];
        let due = interrupts.due.take();
        if !matches!(due, Some(PreemptionKind::Instructions(_))) {
            let time = interrupts.time.unwrap_or_default();
            (self.now, thread.computed) = (self.now.saturating_add(time), thread.computed + time);
            interrupts.found.lock().is_timed = true;
        }
        interrupts.slice = if due.is_none() { LATER_SLICE } else { interrupts.slice };
        let is_preemption = due.is_some();
        self.preemptions.extend(due.map(|action| Preemption {
            thread: thread.lineage.clone(),
            step: thread.steps - 1,
            action,
        }));
        (thread.state, self.slice) = (State::Interrupted, 0);
        if self.options.steps && self.options.stacks {
            thread.site = self.handler.site(thread.task, false);
            let stopped = Halted { thread: index as u32 + 1, call: None, site: thread.site, killed: None };
            self.unresumed.extend(is_preemption.then_some(stopped));
        }
        if thread.computed > self.options.patience.saturating_mul(ALONE_FACTOR) { Err(Halt::Spin) } else { Ok(()) }
    }
}
