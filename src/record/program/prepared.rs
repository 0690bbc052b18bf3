//! A program that is set up once, and then run under any number of schedules.

use super::error::ProgramError;
use super::recorder::{FailingCalls, Recorder, read_tree};
use super::settings::Program;
use super::{new_recorder, recording};
use crate::model::{Image, Stream};
use crate::ptrace::{TraceError, ptrace_available};
use crate::record::{Origin, ProgramFacts, Recording};
use crate::sandbox::{Isolation, Job, SharedPaths};
use crate::scheduler::{Dates, Debugger, ProgramCommand, Run, RunOptions, Schedule, dates_of};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{OnceLock, mpsc};
use std::thread;

/// Any number of threads can run it at once.
#[derive(Clone)]
pub struct PreparedProgram {
    pub command: ProgramCommand,
    base: Image,
    dates: Dates,
    sandbox: SharedPaths,
    /// Those of the usual schedule, once they have been needed.
    usual_loose_ends: OnceLock<BTreeSet<String>>,
}

pub struct RecordedRun {
    /// Its stream holds the sites of the run's steps, and may have no operation.
    pub recording: Recording,
    pub run: Run,
}

impl PreparedProgram {
    /// Runs the set-up. Only the files that it leaves are kept, and no process, socket or FIFO.
    pub fn prepare(program: &Program, stopped: &dyn Fn() -> bool) -> Result<Self, ProgramError> {
        let (job, Recorder { command, dates, sandbox, .. }, _) = program.prepare(isolation()?, stopped)?;
        Ok(Self {
            command,
            base: Image::new(read_tree(&job.state_from_outside(), Path::new(""))?.into()),
            dates,
            sandbox,
            usual_loose_ends: OnceLock::new(),
        })
    }

    /// The one on which a run was played, with nothing shared.
    pub fn of(command: ProgramCommand, stream: &Stream, origin: &Origin) -> Self {
        let base = Image::new(stream.base.clone());
        let sandbox =
            SharedPaths::new(Vec::new(), origin.program_facts().map(ProgramFacts::also_folders).unwrap_or_default());
        Self { command, dates: dates_of(&base), base, sandbox, usual_loose_ends: OnceLock::new() }
    }

    /// A stop is [`TraceError::Stopped`].
    pub fn play(
        &self,
        schedule: &Schedule,
        options: &RunOptions,
        stopped: &dyn Fn() -> bool,
    ) -> Result<RecordedRun, ProgramError> {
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
        let mut job = Job::new(isolation()?, &self.base)?;
        let system = |error| TraceError::System { doing: "make a socket for gdb", error };
        let folder = tempfile::tempdir().map_err(system)?;
        let socket = folder.path().join("gdb");
        let (reached, arrival) = mpsc::channel();
        let debugger = Debugger { step, listener: UnixListener::bind(&socket).map_err(system)?, reached };
        let commands = [
            format!("set substitute-path {} {}", job.state().display(), job.state_from_outside().display()),
            format!("target remote {}", socket.display()),
        ];
        let arguments: Vec<OsString> =
            commands.into_iter().flat_map(|command| ["-ex".into(), command.into()]).collect();

        let recorder = self.recorder()?;
        let left = &AtomicBool::new(false);
        let direction =
            (schedule.clone(), RunOptions { steps: false, stacks: false, ..options.clone() }, Some(debugger));
        thread::scope(|scope| {
            let playing = scope.spawn(move || recorder.schedule(&mut job, direction, &|| left.load(Ordering::Relaxed)));
            if arrival.recv().is_err() {
                let (_, run) = playing.join().map_err(|_| TraceError::Stopped)??;
                return Err(ProgramError::NoSuchStep { step, steps: run.step_count });
            }
            let result = attach(&arguments);
            left.store(true, Ordering::Relaxed);
            // The run may still be waiting for a gdb that never came.
            let _ = UnixStream::connect(&socket);
            Ok(result)
        })
    }
}

fn isolation() -> Result<Isolation, ProgramError> {
    ptrace_available().map_err(ProgramError::NoPtrace)?;
    Isolation::in_namespaces().map_err(ProgramError::NoNamespaces)
}
