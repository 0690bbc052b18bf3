//! Executions in a job that has served other states. Whenever one might differ from a cold start, it is run cold.

use super::observer::ObservedJob;
use super::runner::{Execution, ExecutionError, StateRunner};
use super::settings::CommandKind;
use crate::log::OrLog;
use crate::ptrace::{OneCore, TraceError, ptrace_available};
use crate::sandbox::namespaces_available;
use parking_lot::Mutex;

/// So many more jobs may be spoiled than were kept, before the commands are taken to spoil every one.
const PATIENCE: u64 = 2;

#[derive(Default)]
pub(super) struct WarmJobs(Mutex<Stock>);

#[derive(Default)]
struct Stock {
    /// Each with how many changes of outside files had been seen when it began.
    idle: Vec<(ObservedJob, u64)>,
    kept: u64,
    spoiled: u64,
}

impl super::CommandJudge {
    /// How many executions have left their job fit for another.
    pub fn warm_executions(&self) -> u64 {
        self.runner.warm.0.lock().kept
    }
}

impl StateRunner<'_> {
    /// None if only a cold start will do.
    pub(super) fn run_warm(&mut self) -> Result<Option<Execution>, ExecutionError> {
        let runner = self.runner;
        let is_possible = runner.commands.share.is_empty() && namespaces_available().and(ptrace_available()).is_ok();
        let Some(changes) = runner.watch.changes().filter(|_| is_possible) else { return Ok(None) };
        let idle = match &mut *runner.warm.0.lock() {
            stock if stock.spoiled > stock.kept + PATIENCE => return Ok(None),
            stock => stock.idle.pop(),
        };
        let core = OneCore::take().or_log("keep to one core");
        let cores = core.as_ref().map(|core| core.all);
        let job = match idle.filter(|(_, since)| *since == changes) {
            Some((job, _)) => job.renew(&runner.sandboxes, &self.image, cores),
            None => ObservedJob::start_warm(&runner.sandboxes, &self.image, cores),
        };
        let ran = job.map_err(Into::into).and_then(|mut job| Ok((self.once(CommandKind::Recover, &mut job)?, job)));
        let (execution, job) = match ran {
            Err(error @ ExecutionError::Trace(TraceError::System { .. })) => Err(error).or_log("start warm").unzip(),
            ran => Some(ran?).unzip(),
        };
        let execution = execution.filter(|it| !it.read_set.side_effects.met_templates && !it.was_touched);
        let kept = job.filter(|job| job.is_warm() && execution.is_some());
        let mut stock = runner.warm.0.lock();
        *(if kept.is_some() { &mut stock.kept } else { &mut stock.spoiled }) += 1;
        stock.idle.extend(kept.map(|job| (job, changes)));
        Ok(execution.filter(|_| runner.watch.changes() == Some(changes)))
    }
}
