//! Runs the commands on one image, as often as it takes to trust the result.

use super::{CORRUPT, Commands, Step};
use crate::{
    judge::Stop,
    model::{Bits, Exit, FileId, Image, Recovery, Verdict},
    trace::{Environment, Isolation, Job, Ran, TraceError},
};
use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    sync::{PoisonError, RwLock},
};

pub(super) struct Runner {
    pub commands: Commands,
    pub environment: Environment,
    pub isolation: Isolation,
    /// Whether the image is of a block stream, whose one file `$TEARLINE_IMAGE` names.
    pub is_device: bool,
    /// Executions share it, and one that must run alone takes it whole.
    pub machine: RwLock<()>,
}

/// Why a state has no verdict.
#[derive(Debug, thiserror::Error)]
pub(super) enum NoVerdict {
    #[error(transparent)]
    Trace(#[from] TraceError),
    #[error("the judge is flaky: on one state, first {0}, and then {1}")]
    Flaky(Recovery, Recovery),
}

/// The commands that ran in one copy of a state, in order.
pub(super) struct Execution(pub Vec<(Step, Ran)>);

impl Execution {
    pub fn exit(&self, step: Step) -> Option<Exit> {
        self.0.iter().find(|(ran, _)| *ran == step).map(|(_, ran)| ran.exit)
    }

    fn timed_out(&self) -> bool {
        self.0.iter().any(|(_, ran)| ran.exit == Exit::TimedOut)
    }

    pub fn recovery(&self) -> Recovery {
        let (recover, check) = (self.exit(Step::Recover), self.exit(Step::Check));
        Recovery::Commands { recover, check, dump: None, version: None }
    }

    pub fn verdict(&self) -> Verdict {
        let bits = if self.exit(Step::Check) == Some(Exit::SUCCESS) { Bits::NONE } else { Bits::only(CORRUPT) };
        Verdict { recoveries: [self.recovery(), Recovery::NotRun], bits, allowed: Bits::NONE }
    }

    /// Each command's exit, and what it printed.
    pub fn transcript(&self) -> String {
        let part = |(step, ran): &(Step, Ran)| format!("{step} {}\n{}", ran.exit, ran.output).trim_end().to_owned();
        self.0.iter().map(part).collect::<Vec<_>>().join("\n")
    }
}

/// One image under judgment.
pub(super) struct Trial<'a> {
    pub runner: &'a Runner,
    pub image: Image,
    /// The contents of `$TEARLINE_MARKS`.
    pub marks: &'a [u8],
    pub stop: &'a Stop,
    pub executions: u64,
}

impl Trial<'_> {
    /// An execution of every command. If it is red, a second one agreed with it.
    pub fn confirmed(&mut self) -> Result<Execution, NoVerdict> {
        let first = self.unhurried(Step::Recover)?;
        // A time-out has already been seen twice.
        if first.verdict().is_red() && !first.timed_out() {
            let second = self.unhurried(Step::Recover)?;
            if second.verdict() != first.verdict() {
                return Err(NoVerdict::Flaky(first.recovery(), second.recovery()));
            }
        }
        Ok(first)
    }

    /// An execution of the commands from `from` on, in which a time-out is not owed to other executions.
    pub fn unhurried(&mut self, from: Step) -> Result<Execution, TraceError> {
        let machine = &self.runner.machine;
        let shared = machine.read().unwrap_or_else(PoisonError::into_inner);
        let execution = self.execute(from)?;
        drop(shared);
        if !execution.timed_out() {
            return Ok(execution);
        }
        let _alone = machine.write().unwrap_or_else(PoisonError::into_inner);
        self.execute(from)
    }

    fn execute(&mut self, from: Step) -> Result<Execution, TraceError> {
        if self.stop.requested() {
            return Err(TraceError::Stopped);
        }
        let Runner { commands, isolation, is_device, .. } = self.runner;
        let mut job = Job::start(&crate::trace::Bench::new(*isolation), &self.image)?;
        let mut environment = self.runner.environment.clone();
        environment.insert("TEARLINE_MARKS".into(), job.provide("marks", self.marks)?.into());
        if *is_device && let Some(name) = self.image.entries(FileId::ROOT).keys().next() {
            environment.insert("TEARLINE_IMAGE".into(), job.state().join(OsStr::from_bytes(name)).into());
        }
        self.executions += 1;
        let mut execution = Execution(Vec::new());
        for (step, command) in commands.steps().filter(|(step, _)| *step >= from) {
            execution.0.push((step, job.run(command, &environment, commands.timeout, &|| self.stop.requested())?));
            // A recovery that never ends leaves nothing to check.
            if execution.timed_out() {
                break;
            }
        }
        Ok(execution)
    }
}
