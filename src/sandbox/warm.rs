//! Lets one job serve state after state, and start each command as a copy of a template.
//!
//! A command must find all as a new job has it, down to its process id. So the job goes on only while the kernel shows
//! no process and no outside file of an earlier state, and the id of the next process is set before each command.

use super::capture::{Capture, CommandResult, Readers};
use super::environment::Environment;
use super::folders::place_of_also;
use super::job::{Job, TimeLimit};
use crate::files::InodeKey;
use crate::model::Image;
use crate::ptrace::{Handler, Template, TraceError, Tracer, cannot, step};
use nix::errno::Errno;
use nix::sys::statvfs::statvfs;
use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A job's first command has this id. The first two go to its init, and to the child that lays out its mounts.
const FIRST_ID: i32 = 3;

/// Templates have the ids from this one on, where no command looks. The kernel's usual limit is 32,768.
pub const FIRST_TEMPLATE_ID: i32 = 32_000;

pub struct Warmth {
    /// The namespace's `ns_last_pid`.
    last_id: File,
    /// How many files the layer had before any command.
    layer_files: u64,
    /// Those that templates and mounts hold on to.
    folders: Vec<InodeKey>,
    starts: BTreeMap<String, FirstStart>,
}

/// How a command was started the first time.
struct FirstStart {
    id: i32,
    environment: Environment,
    template: Arc<Template>,
    readers: Readers,
}

impl Warmth {
    /// For a job in namespaces that has run nothing.
    pub fn of(job: &Job) -> Result<Self, TraceError> {
        let last_id = File::options().write(true).open(job.sandbox.init().root().join("proc/sys/kernel/ns_last_pid"));
        Ok(Self {
            last_id: last_id.map_err(cannot("choose process ids"))?,
            layer_files: layer_files(job)?,
            folders: folders(job)?,
            starts: BTreeMap::new(),
        })
    }

    /// As [`Job::run`], where the job's earlier commands have had `ended` tasks, and have left none and changed no
    /// outside file.
    pub fn run<H: Handler>(
        &mut self,
        (job, tracer): (&mut Job, &mut Tracer<H>),
        ended: i32,
        (command, environment): (&str, &Environment),
        timeout: Duration,
        stopped: &dyn Fn() -> bool,
    ) -> Result<CommandResult, TraceError> {
        let id = FIRST_ID + ended;
        let limit = TimeLimit { started: Instant::now(), timeout, stopped };
        if !self.starts.contains_key(command) {
            self.set_next_id(job, id)?;
            tracer.want_template()?;
            let pipes = job.capture.open()?;
            let readers = job.capture.readers().ok_or_else(|| cannot("make a pipe")(Errno::EPIPE))?;
            let first = job.start_shell(command, environment, pipes, |launch| tracer.start(launch))?;
            if let Some(exit) = job.follow(tracer, first, &limit)? {
                return job.conclude(Some(exit));
            }
            self.set_next_id(job, FIRST_TEMPLATE_ID + self.starts.len() as i32)?;
            let template = tracer.park()?;
            self.starts.insert(command.into(), FirstStart { id, environment: environment.clone(), template, readers });
        }
        self.set_next_id(job, id)?;
        let start = self.starts.get(command).filter(|start| start.id == id && start.environment == *environment);
        let Some(FirstStart { template, readers, .. }) = start else {
            return job.run(Some(tracer), command, environment, timeout, stopped);
        };
        job.sandbox.reusable = false;
        job.capture.listen(readers.clone());
        let first = tracer.start_copy(template.clone(), id)?;
        let exit = job.follow(tracer, first, &limit)?;
        job.conclude(exit)
    }

    /// For a state's first command, if that is not started here.
    pub fn rewind_ids(&self, job: &Job) -> Result<(), TraceError> {
        self.set_next_id(job, FIRST_ID)
    }

    pub fn has_changed_templates(&self) -> bool {
        self.starts.values().any(|start| !start.template.is_as_parked())
    }

    /// Whether the commands have left no process, and no file outside the scratch space.
    pub fn is_as_new(&self, job: &Job) -> bool {
        job.sandbox.init().processes().is_ok_and(|processes| processes.len() == self.starts.len())
            && layer_files(job).is_ok_and(|files| files == self.layer_files)
    }

    /// Gives the job another state. After a failure it is of no use.
    pub fn renew(&self, job: &mut Job, image: &Image) -> Result<(), TraceError> {
        job.capture = Capture::default();
        job.sandbox.patch(image).map_err(cannot("reuse a scratch tree"))?;
        (folders(job)? == self.folders).then_some(()).ok_or_else(|| cannot("keep the state's folders")(Errno::ESTALE))
    }

    /// Only a process in the namespace can.
    fn set_next_id(&self, job: &Job, id: i32) -> Result<(), TraceError> {
        let last = (id - 1).to_string();
        let write = || step("choose a process id", nix::sys::uio::pwrite(&self.last_id, last.as_bytes(), 0)).map(drop);
        job.sandbox.init().among_its_processes().run(&write)
    }
}

fn layer_files(job: &Job) -> Result<u64, TraceError> {
    let space = statvfs(&job.sandbox.init().layer()).map_err(cannot("measure the sandbox's layer"))?;
    Ok(space.files() - space.files_free())
}

fn folders(job: &Job) -> Result<Vec<InodeKey>, TraceError> {
    let folders = job.folders();
    let paths = folders.also.iter().map(|folder| folders.outside.join(place_of_also(folder)));
    let key = |path: std::path::PathBuf| path.symlink_metadata().map(|found| InodeKey::from(&found));
    paths.chain([folders.working_from_outside()]).map(key).collect::<Result<_, _>>().map_err(cannot("find the state"))
}
