//! A program that is set up once, and then run under any number of schedules.

use super::error::ProgramError;
use super::recorder::{FailingCalls, Recorder, read_tree};
use super::settings::Program;
use super::{new_recorder, recording};
use crate::files::EPOCH;
use crate::model::{FileId, Image, Inode, Stream};
use crate::ptrace::{TraceError, ptrace_available};
use crate::record::exact::Machine;
use crate::record::{Origin, ProgramFacts, Recording};
use crate::sandbox::{Folders, Isolation, Job, SharedPaths};
use crate::scheduler::{Dates, Debugger, ProgramCommand, Run, RunOptions, Schedule, dates_of};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;

/// Any number of threads can run it at once.
#[derive(Clone)]
pub struct PreparedProgram {
    pub command: ProgramCommand,
    pub base: Image,
    /// If there is one, it plays every schedule.
    pub machine: Option<Arc<Machine>>,
    dates: Dates,
    sandbox: SharedPaths,
    /// Those of the usual schedule, once they have been needed.
    usual_loose_ends: OnceLock<BTreeSet<String>>,
}

#[derive(Serialize, Deserialize)]
pub struct RecordedRun {
    /// Its stream holds the sites of the run's steps, and may have no operation.
    pub recording: Recording,
    pub run: Run,
}

/// A run that stands just before a step.
pub struct Held<'a> {
    /// Where it waits for gdb.
    pub socket: &'a Path,
    /// Its folders, and a process in its namespaces.
    pub folders: Folders,
    pub init_id: i32,
}

impl PreparedProgram {
    /// Runs the set-up. Only the files that it leaves are kept, and no process, socket or FIFO.
    pub fn prepare(program: &Program, stopped: &dyn Fn() -> bool) -> Result<Self, ProgramError> {
        let (job, Recorder { command, dates, sandbox, .. }, _) = program.prepare(isolation()?, stopped)?;
        Ok(Self {
            command,
            base: Image::new(read_tree(&job.state_from_outside(), Path::new(""))?.into()),
            machine: None,
            dates,
            sandbox,
            usual_loose_ends: OnceLock::new(),
        })
    }

    /// The one on which a run was played, with nothing shared.
    pub fn of(command: ProgramCommand, stream: &Stream, origin: &Origin) -> Self {
        let also = origin.program_facts().map(ProgramFacts::also_folders).unwrap_or_default();
        Self { sandbox: SharedPaths::new(Vec::new(), also), ..Self::on(command, Image::new(stream.base.clone())) }
    }

    /// `base` has the times of a stream.
    pub fn on(command: ProgramCommand, base: Image) -> Self {
        let (dates, sandbox) = (dates_of(&base), SharedPaths::default());
        Self { command, dates, base, machine: None, sandbox, usual_loose_ends: OnceLock::new() }
    }

    /// Its files, with the times that a stream gives them.
    pub fn dated_base(&self) -> Vec<Inode> {
        let mut inodes: Vec<_> = self.base.files().map(|file| self.base.inode(file).clone()).collect();
        let mut waiting = vec![(PathBuf::new(), FileId::ROOT)];
        let mut seen = BTreeSet::new();
        while let Some((path, file)) = waiting.pop() {
            let children = self.base.entries(file).iter().rev().filter(|(_, child)| !seen.contains(*child));
            waiting.extend(children.map(|(name, child)| (path.join(OsStr::from_bytes(name)), *child)));
            if seen.insert(file) {
                let (time, steady) = self.dates.get(&path).copied().unwrap_or((EPOCH.into(), None));
                let attributes = &mut inodes[file.0 as usize].attributes;
                (attributes.modified, attributes.steady_time) = (Some(time), steady);
            }
        }
        // Those that the stream creates have no name yet.
        inodes.truncate(seen.len());
        inodes
    }

    /// A stop is [`TraceError::Stopped`].
    pub fn play(
        &self,
        schedule: &Schedule,
        options: &RunOptions,
        stopped: &dyn Fn() -> bool,
    ) -> Result<RecordedRun, ProgramError> {
        if let Some(machine) = &self.machine {
            return machine.play(self, schedule, options);
        } else if schedule.preemptions.iter().any(|it| it.action.is_within_a_step()) {
            return Err(ProgramError::NeedsVm);
        }
        let mut job = Job::new(isolation()?, &self.base)?;
        let recorder = self.recorder()?;
        let (recorded, run) =
            recorder.clone().schedule(&mut job, (schedule.clone(), options.clone(), None), stopped)?;
        Ok(RecordedRun { recording: recording(&recorder, recorded, Some(&run)), run })
    }

    /// Plays the usual schedule, in which calls are listed, and fail as `failing` says.
    pub fn play_failing(
        &self,
        failing: FailingCalls,
        options: RunOptions,
        stopped: &dyn Fn() -> bool,
    ) -> Result<(Stream, Run, FailingCalls), ProgramError> {
        let mut job = Job::new(isolation()?, &self.base)?;
        let recorder = Recorder { failing: Some(failing), ..self.recorder()? };
        let (recorded, run) = recorder.schedule(&mut job, (Schedule::default(), options, None), stopped)?;
        Ok((recorded.stream, run, recorded.failing.unwrap_or_default()))
    }

    fn recorder(&self) -> Result<Recorder, ProgramError> {
        new_recorder(self.command.clone(), self.dates.clone(), self.sandbox.clone())
    }

    /// Why a run that exits 0 is no pass: a fault killed one of its processes, or one had to be ended, and the usual
    /// schedule has no such thing.
    pub fn doubt(&self, run: &Run, options: &RunOptions, stopped: &dyn Fn() -> bool) -> Option<String> {
        let usual = || {
            let options = RunOptions { steps: false, stacks: false, ..options.clone() };
            self.play(&Schedule::default(), &options, stopped).map(|it| it.run.loose_ends()).unwrap_or_default()
        };
        let mut loose_ends = run.loose_ends().into_iter().filter(|_| !run.preemptions.is_empty());
        let unusual = loose_ends.find(|end| !self.usual_loose_ends.get_or_init(usual).contains(end))?;
        Some(format!("{unusual}, which is not so under the usual schedule"))
    }

    /// Plays up to a step, and calls `attach` with the arguments that make gdb connect. The run ends when that returns.
    pub fn debug<T>(
        &self,
        (schedule, options): (&Schedule, &RunOptions),
        step: u64,
        attach: impl FnOnce(&[OsString]) -> T,
    ) -> Result<T, ProgramError> {
        let connect = |socket: &Path| ["-ex".into(), format!("target remote {}", socket.display()).into()];
        if let Some(machine) = &self.machine {
            return machine.debug(self, (schedule, options), step, |socket| attach(&connect(socket)));
        }
        let options = RunOptions { steps: false, stacks: false, ..options.clone() };
        let held = self.hold(isolation()?, (schedule, &options), step, |Held { socket, folders, .. }| {
            let (inside, outside) = (folders.inside.display(), folders.outside.display());
            attach(
                &[["-ex".into(), format!("set substitute-path {inside} {outside}").into()], connect(socket)].concat(),
            )
        })?;
        held.map_err(|played| ProgramError::NoSuchStep { step, steps: played.run.step_count })
    }

    /// Plays up to a step, and calls `visit`. The run ends when that returns. One that ends sooner is given in its place.
    pub fn hold<T>(
        &self,
        isolation: Isolation,
        (schedule, options): (&Schedule, &RunOptions),
        step: u64,
        visit: impl FnOnce(Held) -> T,
    ) -> Result<Result<T, Box<RecordedRun>>, ProgramError> {
        let mut job = Job::new(isolation, &self.base)?;
        let system = |error| TraceError::System { doing: "make a socket for gdb", error };
        let folder = tempfile::tempdir().map_err(system)?;
        let socket = &folder.path().join("gdb");
        let (reached, arrival) = mpsc::channel();
        let debugger = Debugger { step, listener: UnixListener::bind(socket).map_err(system)?, reached };
        let held = Held { socket, folders: job.folders(), init_id: job.init_id() };

        let (recorder, left) = (self.recorder()?, &AtomicBool::new(false));
        let (player, direction) = (recorder.clone(), (schedule.clone(), options.clone(), Some(debugger)));
        thread::scope(|scope| {
            let playing = scope.spawn(move || player.schedule(&mut job, direction, &|| left.load(Ordering::Relaxed)));
            if arrival.recv().is_err() {
                let (recorded, run) = playing.join().map_err(|_| TraceError::Stopped)??;
                return Ok(Err(RecordedRun { recording: recording(&recorder, recorded, Some(&run)), run }.into()));
            }
            let result = visit(held);
            left.store(true, Ordering::Relaxed);
            // The run may still be waiting for a gdb that never came.
            let _ = UnixStream::connect(socket);
            Ok(Ok(result))
        })
    }
}

fn isolation() -> Result<Isolation, ProgramError> {
    ptrace_available().map_err(ProgramError::NoPtrace)?;
    Isolation::in_namespaces().map_err(ProgramError::NoNamespaces)
}
