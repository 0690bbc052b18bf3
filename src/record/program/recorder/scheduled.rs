//! Records a program under the scheduler.

use super::{Recorded, Recorder, console::Console, error::RecordError, handler::RecordingHandler, wait};
use crate::files::InodeKey;
use crate::model::{Digest, SiteId};
use crate::ptrace::{Filter, Task, TraceError, Tracer, cannot};
use crate::sandbox::Job;
use crate::scheduler::{
    self, CALLS, Debugger, Run, RunOptions, Schedule, Scheduler, SchedulerError, SchedulerSetting, StreamHandler,
    Watchdog,
};
use nix::sys::stat::fstat;
use std::time::Duration;

impl StreamHandler for RecordingHandler {
    fn events(&self) -> usize {
        self.ledger.position()
    }

    fn set_time(&mut self, now: Duration) {
        self.ledger.calendar.set(now);
    }

    fn watches_memory(&self) -> bool {
        self.mappings.watches_any()
    }

    fn site(&mut self, task: Task, in_call: bool) -> Option<SiteId> {
        self.stacks.take(task, self.threads.number(task), in_call)
    }
}

impl Recorder {
    /// The job must have namespaces. A program that fails has an ending like any other.
    pub fn schedule(
        self,
        job: &mut Job,
        (schedule, options, debugger): (Schedule, RunOptions, Option<Debugger>),
        stopped: &dyn Fn() -> bool,
    ) -> Result<(Recorded, Run), RecordError> {
        job.confine(&self.sandbox)?;
        let mut console = Console::open().map_err(cannot("open a pseudo-terminal"))?;
        let scribe = self.scribe(job, &console, Some(&options))?;
        let (base, excess) = (scribe.ledger.identity(), scribe.excess.clone());
        let surroundings = SchedulerSetting {
            scratch: job.scratch().into(),
            folders: job.folders(),
            start: scheduler::start_of(&self.command.times),
            device: scribe.device,
            times: self.command.times.clone(),
            console: [InodeKey::from(&fstat(&console.terminal)?), InodeKey::from(&fstat(&console.errors)?)],
            has_outsider: job.has_processes(),
        };
        scheduler::arrange(job, options.stand_ins.as_deref())?;
        let watchdog = Watchdog::new(options.patience);
        let watched = watchdog.clone();
        let mut tracer = Tracer::driven(Filter::new(CALLS), move |roster| {
            Scheduler::new(scribe, (roster, watched), (schedule, options, debugger), surroundings)
        })?;
        self.start(job, &mut tracer, &console, &scheduler::prepare_child)?;
        excess.guard(|exceeded| {
            wait(&tracer, &mut console, Duration::MAX, &|| {
                watchdog.check();
                exceeded() || stopped()
            })
        })?;
        tracer.answer()?;
        job.vouch()?;

        let (mut scribe, course) = tracer.finish()?;
        scribe.failure.take().map_or(Ok(()), Err)?;
        let ending = course.ending.map_err(|failure| match failure {
            SchedulerError::Unschedulable(why) => RecordError::Unschedulable(why),
            SchedulerError::Stopped => TraceError::Stopped.into(),
            SchedulerError::System(errno) => cannot("schedule the program")(errno).into(),
        })?;
        let mut run = Run {
            id: Digest::of(&(&self.command, base, &course.inputs, &course.preemptions)),
            command: self.command,
            inputs: course.inputs,
            preemptions: course.preemptions,
            ending,
            halted: course.halted,
            threads: course.threads,
            steps: course.steps,
            step_count: course.step_count,
            trace: course.trace,
            stdout: scribe.printed.printed(),
            stderr: console.printed_errors.printed(),
            met_outsider: course.met_outsider,
        };
        let recorded = scribe.conclude(job, &self.sandbox, course.ended)?;
        for at in &recorded.late_marks {
            run.steps.iter_mut().for_each(|step| step.events += usize::from(step.events >= *at));
        }
        Ok((Recorded { date_readers: course.date_readers, ..recorded }, run))
    }
}
