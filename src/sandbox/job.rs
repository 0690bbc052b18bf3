//! One private copy of an image, and the commands that run in it one after another.

use super::capture::{Capture, CommandResult};
use super::environment::Environment;
use super::folders::Folders;
use super::init::{Isolation, NamespaceInit, STATE, c_path};
use super::lockdown::Lockdown;
use super::overlay::{MountStep, SharedPaths};
use super::pool::{Sandbox, SandboxPool};
use crate::files::{InodeKey, InodeKeys};
use crate::model::{Exit, Image};
use crate::ptrace::{
    Activity, ChildFailure, Launch, NewNames, Process, Task, TraceError, Tracer, WriteGuard, cannot, ptrace_available,
    step,
};
use nix::errno::Errno;
use nix::sys::statvfs::{Statvfs, statvfs};
use nix::unistd::chdir;
use std::ffi::{CStr, CString};
use std::fs::{self, File, Permissions};
use std::io::PipeWriter;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// With no namespaces, the folder of the scratch space that `$TMPDIR` names.
const TEMPORARY: &str = "tmp";

/// With less free space than this, a command may have failed for the lack of it.
const LOW_SPACE_BYTES: u64 = 1 << 20;

/// For [`Job::run`].
pub const UNTRACED: Option<&mut Tracer<()>> = None;

/// What a command leaves running lives until the job is finished or dropped, and no longer.
pub struct Job {
    /// These are dropped before the sandbox, whose init as process 1 cannot end while one of them is unreaped.
    untraced: Vec<Process>,
    pub(super) sandbox: Sandbox,
    /// What stands in for the layer where there are no namespaces. It goes after all that could use its files.
    guard: Option<Arc<WriteGuard>>,
    new_names: NewNames,
    lockdown: Option<Lockdown>,
    also: Vec<PathBuf>,
    pub(super) capture: Capture,
}

pub(super) struct TimeLimit<'a> {
    pub started: Instant,
    pub timeout: Duration,
    pub stopped: &'a dyn Fn() -> bool,
}

/// A program to start in the state, with `/dev/null` as its input.
pub struct Invocation<'a> {
    /// The first is the path of the executable, as the job sees it.
    pub arguments: &'a [&'a CStr],
    pub environment: &'a Environment,
    pub output: BorrowedFd<'a>,
    pub errors: BorrowedFd<'a>,
    /// Runs in the child, as [`Launch::prepare`] does.
    pub prepare: &'a dyn Fn() -> Result<(), ChildFailure>,
}

impl Job {
    /// A confined job in one of a pool's trees. Its commands are to be traced, if they can be.
    pub fn from_pool(pool: &SandboxPool, image: &Image) -> Result<Self, TraceError> {
        let mut job = match ptrace_available() {
            Ok(()) => Self::at(pool.take(image)?),
            Err(_) => Self::new(pool.isolation, image)?,
        };
        job.new_names = if pool.is_crowded { NewNames::Beside } else { NewNames::Alone };
        job.confine(&pool.paths)?;
        Ok(job)
    }

    /// A job in a tree of its own.
    pub fn new(isolation: Isolation, image: &Image) -> Result<Self, TraceError> {
        Sandbox::alone(isolation, image).map(Self::at)
    }

    fn at(sandbox: Sandbox) -> Self {
        let capture = Capture::default();
        Self {
            untraced: Vec::new(),
            sandbox,
            guard: None,
            new_names: NewNames::Alone,
            lockdown: None,
            also: Vec::new(),
            capture,
        }
    }

    /// Which inode of the image each real file is.
    pub fn keys(&self) -> Arc<InodeKeys> {
        self.sandbox.keys()
    }

    pub fn isolation(&self) -> Isolation {
        self.sandbox.init().isolation
    }

    /// Lets a later job have this one's tree. Every process must have ended, and have done nothing unaccounted for.
    pub fn allow_reuse(&mut self) {
        self.sandbox.reusable = true;
    }

    /// Commands start in the working folder of a state that has the sandbox's other folders too.
    pub fn lay_out(&mut self, paths: &SharedPaths) {
        self.also = paths.also.clone();
    }

    /// Later commands change nothing outside the job but what is shared. With no namespaces, they must be traced if
    /// they can be.
    pub fn confine(&mut self, paths: &SharedPaths) -> Result<(), TraceError> {
        self.lay_out(paths);
        let init = self.sandbox.init();
        if init.isolation != Isolation::Folder {
            let steps = paths.steps(init.isolation)?;
            return self.within(&|| steps.iter().try_for_each(MountStep::take));
        }
        let temporary = init.outside.join(TEMPORARY);
        let made =
            fs::create_dir(&temporary).and_then(|()| fs::set_permissions(temporary, Permissions::from_mode(0o1777)));
        made.map_err(cannot("write to the scratch space"))?;
        let open = [&paths.shared[..], std::slice::from_ref(&init.inside)].concat();
        match ptrace_available() {
            _ if paths.shares(Path::new("/")) => {}
            Ok(()) => self.guard = Some(Arc::new(WriteGuard::new(open, self.new_names))),
            Err(_) => self.lockdown = Some(Lockdown::new(&open)?),
        }
        Ok(())
    }

    /// A process that is in all of its namespaces.
    pub fn init_id(&self) -> i32 {
        self.sandbox.init().id()
    }

    pub fn guard(&self) -> Option<Arc<WriteGuard>> {
        self.guard.clone()
    }

    pub fn folders(&self) -> Folders {
        Folders { inside: self.state(), outside: self.state_from_outside(), also: self.also.clone() }
    }

    /// The scratch space, as commands see it.
    pub fn scratch(&self) -> &Path {
        &self.sandbox.init().inside
    }

    /// The copy of the image, as commands see it.
    pub fn state(&self) -> PathBuf {
        self.sandbox.init().inside.join(STATE)
    }

    /// The same, as this process reaches it.
    pub fn state_from_outside(&self) -> PathBuf {
        self.sandbox.init().outside.join(STATE)
    }

    /// Writes a file beside the state. Gives the path at which commands see it, and its inode.
    pub fn provide(&self, name: &str, contents: &[u8]) -> Result<(PathBuf, InodeKey), TraceError> {
        let path = self.sandbox.init().outside.join(name);
        let status = fs::write(&path, contents).and_then(|()| path.metadata());
        Ok((self.scratch().join(name), InodeKey::from(&status.map_err(cannot("write to the scratch space"))?)))
    }

    /// Runs `sh -c command` until it ends, times out or `stopped` says so. A tracer must be dropped before the job.
    pub fn run<H: Send + 'static>(
        &mut self,
        tracer: Option<&mut Tracer<H>>,
        command: &str,
        environment: &Environment,
        timeout: Duration,
        stopped: &dyn Fn() -> bool,
    ) -> Result<CommandResult, TraceError> {
        let limit = TimeLimit { started: Instant::now(), timeout, stopped };
        let pipes = self.capture.open()?;
        let exit = if let Some(tracer) = tracer {
            let first = self.start_shell(command, environment, pipes, |launch| tracer.start(launch))?;
            self.follow(tracer, first, &limit)?
        } else {
            let process = self.start_shell(command, environment, pipes, |launch| launch.start())?;
            self.sandbox.init().watch(&process)?;
            let exit = if self.wait(process.as_fd(), &limit)? { process.exit()? } else { Some(Exit::TimedOut) };
            if exit == Some(Exit::TimedOut) {
                process.end();
            }
            self.untraced.push(process);
            exit
        };
        self.conclude(exit)
    }

    pub(super) fn start_shell<T>(
        &mut self,
        command: &str,
        environment: &Environment,
        [output, errors]: [PipeWriter; 2],
        start: impl FnOnce(&Launch) -> Result<T, TraceError>,
    ) -> Result<T, TraceError> {
        self.sandbox.reusable = false;
        let command = CString::new(command).map_err(cannot("pass the command"))?;
        let arguments = &[c"/bin/sh", c"-c", &command];
        let prepare = &|| self.lockdown.iter().try_for_each(Lockdown::enter);
        let program = Invocation { arguments, environment, output: output.as_fd(), errors: errors.as_fd(), prepare };
        launch((self.sandbox.init(), &self.folders().working()), &program, start)
    }

    /// Gives the tracer's answer about a command that it has started.
    pub(super) fn follow<H: Send + 'static>(
        &mut self,
        tracer: &mut Tracer<H>,
        first: Task,
        limit: &TimeLimit,
    ) -> Result<Option<Exit>, TraceError> {
        let ended = self.wait(tracer.as_fd(), limit);
        if !matches!(ended, Ok(true)) {
            tracer.end(first);
        }
        let exit = tracer.answer()?;
        Ok(if ended? { exit } else { Some(Exit::TimedOut) })
    }

    /// Collects output, and says whether `done` became readable in time.
    fn wait(&mut self, done: BorrowedFd, limit: &TimeLimit) -> Result<bool, TraceError> {
        loop {
            match self.capture.wait(done)? {
                _ if (limit.stopped)() => return Err(TraceError::Stopped),
                false if limit.started.elapsed() < limit.timeout => {}
                ended => return Ok(ended),
            }
        }
    }

    pub(super) fn conclude(&mut self, exit: Option<Exit>) -> Result<CommandResult, TraceError> {
        self.check_sandbox()?;
        Ok(self.capture.close(exit.ok_or_else(|| cannot("wait for a command")(Errno::ECHILD))?))
    }

    /// Ends what untraced commands left running.
    pub fn end_untraced(&self) {
        self.untraced.iter().for_each(Process::end);
    }

    /// Starts a program under the caller's own tracer, which must be dropped before the job.
    pub fn trace<H: Send + 'static>(&self, tracer: &mut Tracer<H>, program: &Invocation) -> Result<Task, TraceError> {
        launch((self.sandbox.init(), &self.folders().working()), program, |launch| tracer.start(launch))
    }

    /// Runs `body` in a child that has every right in the job's namespaces. It keeps to the rule of [`Launch::prepare`].
    pub fn within(&self, body: &dyn Fn() -> Result<(), ChildFailure>) -> Result<(), TraceError> {
        self.sandbox.init().placement().run(body)
    }

    /// Whether an earlier command has left a process running. It is known only in namespaces.
    pub fn has_processes(&self) -> bool {
        let mut processes = self.sandbox.init().processes().into_iter().flatten();
        processes.any(|process| Activity::read(&process.join("stat")).is_ok_and(|it| it.state != b'Z'))
    }

    /// Fails if the way in which a command ended may be our doing.
    pub fn check_sandbox(&self) -> Result<(), TraceError> {
        if !self.sandbox.init().is_alive()? {
            return Err(TraceError::InitKilled);
        }
        if let Some(refusal) = self.guard.as_ref().and_then(|guard| guard.refused.get()) {
            return Err(TraceError::Refused(refusal.clone()));
        }
        let is_full = |space: Statvfs| {
            let no_blocks = space.blocks_available().saturating_mul(space.fragment_size()) < LOW_SPACE_BYTES;
            // A file system that sets no limit reports a total of zero.
            no_blocks && space.blocks() > 0 || space.files_available() == 0 && space.files() > 0
        };
        let init = self.sandbox.init();
        let space = statvfs(&init.outside).map_err(cannot("measure the scratch space"))?;
        if is_full(space) || statvfs(&init.layer()).is_ok_and(is_full) { Err(TraceError::ScratchFull) } else { Ok(()) }
    }
}

fn launch<T>(
    (init, folder): (&NamespaceInit, &Path),
    program: &Invocation,
    start: impl FnOnce(&Launch) -> Result<T, TraceError>,
) -> Result<T, TraceError> {
    let mut environment = program.environment.clone();
    if init.isolation == Isolation::Folder {
        environment.insert("TEARLINE_JOB".into(), init.inside.clone().into());
        let temporary = Some(init.inside.join(TEMPORARY)).filter(|folder| folder.exists());
        environment.extend(temporary.map(|folder| ("TMPDIR".into(), folder.into())));
    }
    let environment =
        environment.iter().map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()));
    let environment = environment.collect::<Result<Vec<_>, _>>().map_err(cannot("pass the environment"))?;
    let input = File::open("/dev/null").map_err(cannot("open /dev/null"))?;
    let state = c_path(folder)?;
    start(&Launch {
        arguments: program.arguments,
        environment: &environment,
        input: input.as_fd(),
        output: program.output,
        errors: program.errors,
        placement: init.placement(),
        prepare: &|| step("enter the state's folder", chdir(state.as_c_str())).and_then(|()| (program.prepare)()),
    })
}

impl Drop for Job {
    /// The init kills by process group, so it goes while unreaped commands still hold those ids.
    fn drop(&mut self) {
        self.end_untraced();
        self.sandbox.sweep();
    }
}
