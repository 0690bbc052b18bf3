//! A job whose commands are observed, if ptrace is allowed here.

use super::read_set::ReadSet;
use super::{Observer, ObserverSetting};
use crate::files::InodeKey;
use crate::log::OrLog;
use crate::model::Image;
use crate::ptrace::{Timeline, TraceError, Tracer, cannot, ptrace_available};
use crate::sandbox::{CommandResult, Environment, Isolation, Job, SandboxPool};
use nix::sys::stat::stat;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub struct ObservedJob {
    /// The tracer, or why there is none.
    tracer: Result<Tracer<Observer>, String>,
    marks: Arc<OnceLock<InodeKey>>,
    pub job: Job,
}

impl ObservedJob {
    pub fn start(sandboxes: &SandboxPool, image: &Image) -> Result<Self, TraceError> {
        let job = Job::from_pool(sandboxes, image)?;
        if let Err(reason) = ptrace_available() {
            return Ok(Self::untraced(job, reason));
        }
        let marks = Arc::<OnceLock<InodeKey>>::default();
        let observer = Observer::new(ObserverSetting {
            folders: job.folders(),
            keys: job.keys(),
            marks: marks.clone(),
            scratch: job.scratch().into(),
            device: stat(&job.state_from_outside()).map_err(cannot("find the scratch space"))?.st_dev,
            private_network: job.isolation() != Isolation::Folder,
            timeline: sandboxes.now.clone().map(Timeline::starting_at),
        });
        Ok(Self { tracer: Ok(Tracer::new(observer, job.guard())?), marks, job })
    }

    /// Its commands count as having read everything.
    pub fn untraced(job: Job, reason: String) -> Self {
        Self { tracer: Err(reason), marks: Arc::default(), job }
    }

    /// Writes the file whose reading is a query of the marks, and gives the path at which commands see it.
    pub fn provide_marks(&self, contents: &[u8]) -> Result<PathBuf, TraceError> {
        let (path, key) = self.job.provide("marks", contents)?;
        self.marks.get_or_init(|| key);
        Ok(path)
    }

    pub fn run(
        &mut self,
        command: &str,
        environment: &Environment,
        timeout: Duration,
        stopped: &dyn Fn() -> bool,
    ) -> Result<CommandResult, TraceError> {
        self.job.run(self.tracer.as_mut().ok(), command, environment, timeout, stopped)
    }

    /// Ends what the commands left running, and gives what they saw.
    pub fn finish(&mut self) -> Result<ReadSet, TraceError> {
        self.job.end_untraced();
        let mut observer = match std::mem::replace(&mut self.tracer, Err("the job was finished before".into())) {
            Ok(tracer) => tracer.finish()?,
            Err(reason) => return Ok(ReadSet::blind(reason)),
        };
        observer.unlayered.take().map_or(Ok(()), |path| Err(TraceError::Unlayered(path)))?;
        let read_set = observer.read_set();
        if read_set.doubt.is_none() {
            self.job.allow_reuse();
        }
        Ok(read_set)
    }
}

impl Drop for ObservedJob {
    fn drop(&mut self) {
        // A failure only keeps the tree from being used again.
        self.finish().or_log("finish a job");
    }
}
