//! A job whose commands are observed, if ptrace is allowed here.

use super::read_set::ReadSet;
use super::{Observer, ObserverSetting};
use crate::files::InodeKey;
use crate::model::Image;
use crate::ptrace::{Task, Timeline, TraceError, Tracer, cannot, ptrace_available};
use crate::sandbox::{CommandResult, Environment, Isolation, Job, SandboxPool, UNTRACED, Warmth, in_place_of_shell};
use nix::errno::Errno;
use nix::sched::CpuSet;
use nix::sys::stat::stat;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub struct ObservedJob {
    /// The tracer, or why there is none.
    tracer: Result<Tracer<Observer>, String>,
    marks: Arc<OnceLock<InodeKey>>,
    /// Set while it can go on to another state.
    warmth: Option<Warmth>,
    /// What the shell is given for each command.
    lines: BTreeMap<String, String>,
    pub job: Job,
}

impl ObservedJob {
    /// For one state. If the caller is on one core, `cores` are those that it would have had.
    pub fn start(sandboxes: &SandboxPool, image: &Image, cores: Option<CpuSet>) -> Result<Self, TraceError> {
        let job = Job::from_pool(sandboxes, image)?;
        match ptrace_available() {
            Ok(()) => Self::traced(job, None, sandboxes, cores),
            Err(reason) => Ok(Self::untraced(job, reason)),
        }
    }

    /// For as many states as leave it [warm](Self::is_warm). It needs namespaces and ptrace.
    pub fn start_warm(sandboxes: &SandboxPool, image: &Image, cores: Option<CpuSet>) -> Result<Self, TraceError> {
        let job = Job::from_pool(sandboxes, image)?;
        let warmth = Warmth::of(&job)?;
        Self::traced(job, Some(warmth), sandboxes, cores)
    }

    fn traced(job: Job, warmth: Option<Warmth>, pool: &SandboxPool, cores: Option<CpuSet>) -> Result<Self, TraceError> {
        let mut observed = Self::untraced(job, String::new());
        observed.warmth = warmth;
        observed.tracer = Ok(Tracer::new(Observer::new(observed.setting(pool, cores)?), observed.job.guard())?);
        Ok(observed)
    }

    /// Its commands count as having read everything.
    pub fn untraced(job: Job, reason: String) -> Self {
        Self { tracer: Err(reason), marks: Arc::default(), warmth: None, lines: BTreeMap::new(), job }
    }

    fn setting(&self, sandboxes: &SandboxPool, cores: Option<CpuSet>) -> Result<ObserverSetting, TraceError> {
        Ok(ObserverSetting {
            folders: self.job.folders(),
            keys: self.job.keys(),
            marks: self.marks.clone(),
            scratch: self.job.scratch().into(),
            device: stat(&self.job.state_from_outside()).map_err(cannot("find the scratch space"))?.st_dev,
            private_network: self.job.isolation() != Isolation::Folder,
            timeline: sandboxes.now.clone().map(Timeline::starting_at),
            cores,
            is_warm: self.warmth.is_some(),
        })
    }

    /// Whether it can take another state, once it is finished with this one.
    pub fn is_warm(&self) -> bool {
        self.warmth.is_some()
    }

    /// Takes another state, and moves to the caller's cores.
    pub fn renew(mut self, sandboxes: &SandboxPool, image: &Image, cores: Option<CpuSet>) -> Result<Self, TraceError> {
        let warmth = self.warmth.as_ref().ok_or_else(|| cannot("reuse a job")(Errno::ESTALE))?;
        warmth.renew(&mut self.job, image)?;
        self.marks = Arc::default();
        let setting = self.setting(sandboxes, cores)?;
        let own = Task::CALLER.cores().map_err(cannot("find our cores"))?;
        let renew = move |observer: &mut Observer| {
            observer.renew(setting);
            Task::CALLER.set_cores(&own).map_err(cannot("move to a core"))
        };
        self.tracer.as_ref().map_or(Ok(()), |tracer| tracer.with_handler(renew)?)?;
        Ok(self)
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
        let Ok(tracer) = &mut self.tracer else {
            return self.job.run(UNTRACED, command, environment, timeout, stopped);
        };
        let line = self.lines.entry(command.into()).or_insert_with(|| in_place_of_shell(command, environment).into());
        if let Some(warmth) = self.warmth.as_mut().filter(|_| tracer.survivors().is_empty()) {
            let (is_ready, ended) =
                tracer.with_handler(|it: &mut Observer| (it.is_ready_for_copy(), it.ended_tasks))?;
            if is_ready {
                return warmth.run((&mut self.job, tracer), ended, (line, environment), timeout, stopped);
            }
            if ended == 0 {
                warmth.rewind_ids(&self.job)?;
            }
        }
        self.job.run(Some(tracer), line, environment, timeout, stopped)
    }

    /// Kills what the commands left running, such as a server, so that the next must start from the files.
    pub fn end_survivors(&mut self) -> Result<(), TraceError> {
        self.job.end_untraced();
        self.tracer.as_mut().map_or(Ok(()), Tracer::end_survivors)
    }

    /// Ends what the commands left running, and gives what they saw.
    pub fn finish(&mut self) -> Result<ReadSet, TraceError> {
        self.job.end_untraced();
        let met_templates = self.warmth.as_ref().is_some_and(Warmth::has_changed_templates);
        let kept = self.warmth.take().filter(|warmth| !met_templates && warmth.is_as_new(&self.job));
        let mut read_set = match self.tracer.as_ref().ok().filter(|it| kept.is_some() && it.survivors().is_empty()) {
            Some(tracer) => {
                let read_set = tracer.with_handler(Observer::conclude_state)??;
                self.warmth = kept.filter(|_| !read_set.side_effects.changed_the_job);
                read_set
            }
            None => match std::mem::replace(&mut self.tracer, Err("the job was finished before".into())) {
                Ok(tracer) => tracer.finish()?.conclude_state()?,
                Err(reason) => return Ok(ReadSet::blind(reason)),
            },
        };
        read_set.side_effects.met_templates |= met_templates;
        if read_set.doubt.is_none() {
            self.job.allow_reuse();
        }
        Ok(read_set)
    }
}
