//! One private copy of an image, and the commands that run in it one after another.

use super::{
    Bench, Isolation, Output, Sandbox, Sight, Timeline, TraceError,
    bench::Site,
    cannot,
    capture::Capture,
    folders::Folders,
    guard::{Guard, Leeway},
    keeper::{Keeper, STATE, c_path},
    lockdown::Lockdown,
    observer::{Observer, Surroundings},
    ptrace_available,
    sandbox::{LAYER, Step},
    spawn::{Failure, Launch, Process, step},
    task::{Activity, Task},
    tracer::Tracer,
    tree::Key,
};
use crate::model::{Digest, Exit, Image};
use nix::{
    errno::Errno,
    sys::{
        stat::stat,
        statvfs::{Statvfs, statvfs},
    },
    unistd::chdir,
};
use std::{
    collections::BTreeMap,
    ffi::{CStr, CString, OsStr, OsString},
    fs::{self, File, Permissions},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::{ffi::OsStrExt, fs::PermissionsExt},
    },
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

/// The provided file whose reading is [`crate::model::Query::Marks`].
const MARKS: &str = "marks";

/// With no namespaces, the folder of the scratch space that `$TMPDIR` names.
const TEMPORARY: &str = "tmp";

/// With less free space than this, a command may have failed for the lack of it.
const LOW_SPACE_BYTES: u64 = 1 << 20;

pub type Environment = BTreeMap<OsString, OsString>;

/// These differ between two shells of one user. Commands do not get them, so no verdict or run rests on them.
const SHELL_VARIABLES: &str = "_ OLDPWD PWD SHLVL COLUMNS LINES WINDOWID WINDOW STY TMUX TMUX_PANE GPG_TTY \
    SSH_AGENT_PID SSH_AUTH_SOCK SSH_CLIENT SSH_CONNECTION SSH_TTY TERM_SESSION_ID XDG_SESSION_ID \
    GNOME_TERMINAL_SCREEN GNOME_TERMINAL_SERVICE INVOCATION_ID JOURNAL_STREAM";

/// What commands get of our own environment.
pub fn inherited_environment() -> Environment {
    let is_dropped = |name: &OsStr| is_secret_of_ours(name) || SHELL_VARIABLES.split(' ').any(|it| name == it);
    std::env::vars_os().filter(|(name, _)| !is_dropped(name)).collect()
}

/// Whether a variable is one of those that let tearline into a NATS server.
pub fn is_secret_of_ours(name: &OsStr) -> bool {
    name.as_bytes().starts_with(b"TEARLINE_NATS_")
}

/// What a command leaves running lives until the job is finished or dropped, and no longer.
pub struct Job {
    /// The tracer, or why there is none. It and the untraced commands are dropped before the site,
    /// whose keeper as process 1 cannot end while one of their processes is unreaped.
    tracer: Result<Tracer<Observer>, String>,
    untraced: Vec<Process>,
    site: Site,
    /// What stands in for the layer where there are no namespaces. It goes after all that could use its files.
    guard: Option<Arc<Guard>>,
    leeway: Leeway,
    lockdown: Option<Lockdown>,
    also: Vec<PathBuf>,
    marks: Arc<OnceLock<Key>>,
    capture: Capture,
}

#[derive(Debug)]
pub struct Ran {
    pub exit: Exit,
    /// Standard output and standard error, of the command and of what earlier ones left running.
    pub output: Output,
    /// The command's own standard output.
    pub stdout: Output,
    /// SHA-256 of all of it, however long.
    pub stdout_digest: Digest,
    pub stderr_digest: Digest,
}

/// A program to start in the state, with `/dev/null` as its input.
pub(super) struct Program<'a> {
    /// The first is the path of the executable, as the job sees it.
    pub arguments: &'a [&'a CStr],
    pub environment: &'a Environment,
    pub output: BorrowedFd<'a>,
    pub errors: BorrowedFd<'a>,
    /// Runs in the child, as [`Launch::prepare`] does.
    pub prepare: &'a dyn Fn() -> Result<(), Failure>,
}

impl Job {
    /// A job whose commands are observed, if ptrace is allowed here.
    pub fn start(bench: &Bench, image: &Image) -> Result<Self, TraceError> {
        if let Err(reason) = ptrace_available() {
            let mut job = Self::new(Site::alone(bench.isolation, image)?, reason);
            return job.confine(&bench.sandbox).map(|()| job);
        }
        let mut job = Self::new(bench.take(image)?, String::new());
        job.leeway = if bench.is_crowded { Leeway::Beside } else { Leeway::Alone };
        job.confine(&bench.sandbox)?;
        let keeper = job.site.keeper();
        let observer = Observer::new(Surroundings {
            folders: job.folders(),
            keys: job.site.keys(),
            marks: job.marks.clone(),
            scratch: keeper.inside.clone(),
            device: stat(&keeper.outside).map_err(cannot("find the scratch space"))?.st_dev,
            private_network: keeper.isolation != Isolation::Folder,
            timeline: bench.now.clone().map(Timeline::starting_at),
        });
        job.tracer = Ok(Tracer::new(observer, job.guard())?);
        Ok(job)
    }

    /// A job in a tree of its own, whose commands are not traced.
    pub fn unobserved(isolation: Isolation, image: &Image) -> Result<Self, TraceError> {
        Ok(Self::new(Site::alone(isolation, image)?, "the commands were not traced".into()))
    }

    fn new(site: Site, why_untraced: String) -> Self {
        let (untraced, guard, lockdown, also, marks, capture) = Default::default();
        Self { tracer: Err(why_untraced), untraced, site, guard, leeway: Leeway::Alone, lockdown, also, marks, capture }
    }

    /// Commands start in the working folder of a state that has the sandbox's other folders too.
    pub fn lay_out(&mut self, sandbox: &Sandbox) {
        self.also = sandbox.also.clone();
    }

    /// Later commands change nothing outside the job but what is shared. With no namespaces, they must be traced if
    /// they can be.
    pub fn confine(&mut self, sandbox: &Sandbox) -> Result<(), TraceError> {
        self.lay_out(sandbox);
        let keeper = self.site.keeper();
        if keeper.isolation != Isolation::Folder {
            let steps = sandbox.steps(keeper.isolation)?;
            return self.within(&|| steps.iter().try_for_each(Step::take));
        }
        let temporary = keeper.outside.join(TEMPORARY);
        let made =
            fs::create_dir(&temporary).and_then(|()| fs::set_permissions(temporary, Permissions::from_mode(0o1777)));
        made.map_err(cannot("write to the scratch space"))?;
        let open = [&sandbox.shared[..], std::slice::from_ref(&keeper.inside)].concat();
        match ptrace_available() {
            _ if sandbox.shares(Path::new("/")) => {}
            Ok(()) => self.guard = Some(Arc::new(Guard::new(open, self.leeway))),
            Err(_) => self.lockdown = Some(Lockdown::new(&open)?),
        }
        Ok(())
    }

    pub(super) fn guard(&self) -> Option<Arc<Guard>> {
        self.guard.clone()
    }

    pub fn folders(&self) -> Folders {
        Folders { inside: self.state(), outside: self.state_from_outside(), also: self.also.clone() }
    }

    /// The scratch space, as commands see it.
    pub(super) fn scratch(&self) -> &Path {
        &self.site.keeper().inside
    }

    /// The copy of the image, as commands see it.
    pub fn state(&self) -> PathBuf {
        self.site.keeper().inside.join(STATE)
    }

    /// The same, as this process reaches it.
    pub fn state_from_outside(&self) -> PathBuf {
        self.site.keeper().outside.join(STATE)
    }

    /// Writes a file beside the state, and gives the path at which commands see it.
    pub fn provide(&self, name: &str, contents: &[u8]) -> Result<PathBuf, TraceError> {
        let path = self.site.keeper().outside.join(name);
        fs::write(&path, contents).map_err(cannot("write to the scratch space"))?;
        if name == MARKS {
            let status = stat(&path).map_err(cannot("write to the scratch space"))?;
            self.marks.get_or_init(|| Key::from(&status));
        }
        Ok(self.site.keeper().inside.join(name))
    }

    /// Runs `sh -c command` until it ends, times out or `stopped` says so.
    pub fn run(
        &mut self,
        command: &str,
        environment: &Environment,
        timeout: Duration,
        stopped: &dyn Fn() -> bool,
    ) -> Result<Ran, TraceError> {
        let command = CString::new(command).map_err(cannot("pass the command"))?;
        // A command after `finish` is not traced, and could leave anything behind.
        self.site.reusable = false;
        let [output, errors] = self.capture.open()?;
        let arguments = &[c"/bin/sh", c"-c", &command];
        let prepare = &|| self.lockdown.iter().try_for_each(Lockdown::enter);
        let program = Program { arguments, environment, output: output.as_fd(), errors: errors.as_fd(), prepare };
        let place = (self.site.keeper(), &*self.folders().working());
        let started = Instant::now();
        // Whether the command ended by itself.
        let mut wait = |done: BorrowedFd| loop {
            match self.capture.wait(done)? {
                _ if stopped() => return Err(TraceError::Stopped),
                false if started.elapsed() < timeout => {}
                ended => return Ok(ended),
            }
        };
        let exit = if let Ok(tracer) = &mut self.tracer {
            let first = launch(place, &program, |launch| tracer.start(launch))?;
            let ended = wait(tracer.as_fd());
            if !matches!(ended, Ok(true)) {
                tracer.end(first);
            }
            let exit = tracer.answer()?;
            if ended? { exit } else { Some(Exit::TimedOut) }
        } else {
            let process = launch(place, &program, |launch| launch.start())?;
            self.site.keeper().watch(&process)?;
            let exit = if wait(process.as_fd())? { process.exit()? } else { Some(Exit::TimedOut) };
            if exit == Some(Exit::TimedOut) {
                process.end();
            }
            self.untraced.push(process);
            exit
        };
        self.vouch()?;
        Ok(self.capture.close(exit.ok_or_else(|| cannot("wait for a command")(Errno::ECHILD))?))
    }

    /// Ends what the commands left running, and gives what they saw.
    pub fn finish(&mut self) -> Result<Sight, TraceError> {
        match std::mem::replace(&mut self.tracer, Err("the job was finished before".into())) {
            Ok(tracer) => {
                let mut observer = tracer.finish()?;
                observer.unlayered.take().map_or(Ok(()), |path| Err(TraceError::Unlayered(path)))?;
                let sight = observer.sight();
                self.site.reusable = sight.doubt.is_none();
                Ok(sight)
            }
            Err(reason) => {
                self.untraced.iter().for_each(Process::end);
                Ok(Sight::blind(reason))
            }
        }
    }

    /// Starts a program under the caller's own tracer, which must be dropped before the job.
    pub(super) fn trace<H: Send + 'static>(
        &self,
        tracer: &mut Tracer<H>,
        program: &Program,
    ) -> Result<Task, TraceError> {
        launch((self.site.keeper(), &self.folders().working()), program, |launch| tracer.start(launch))
    }

    /// Runs `body` in a child that has every right in the job's namespaces. It keeps to the rule of [`Launch::prepare`].
    pub(super) fn within(&self, body: &dyn Fn() -> Result<(), Failure>) -> Result<(), TraceError> {
        let null = File::open("/dev/null").map_err(cannot("open /dev/null"))?;
        // SAFETY: `_exit` runs nothing of ours, and the child owns nothing.
        let prepare = &|| body().map(|()| unsafe { libc::_exit(0) });
        let program = Program {
            arguments: &[],
            environment: &Environment::new(),
            output: null.as_fd(),
            errors: null.as_fd(),
            prepare,
        };
        launch((self.site.keeper(), Path::new("/")), &program, |launch| launch.start()).map(drop)
    }

    /// Whether an earlier command has left a process running. It is known only in namespaces.
    pub(super) fn has_processes(&self) -> bool {
        let entries = fs::read_dir(self.site.keeper().root().join("proc")).into_iter().flatten().flatten();
        let mut processes =
            entries.filter(|entry| entry.file_name().to_str().and_then(|id| id.parse().ok()) > Some(1u32));
        processes.any(|process| Activity::read(&process.path().join("stat")).is_ok_and(|it| it.state != b'Z'))
    }

    /// Fails if the way in which a command ended may be our doing.
    pub(super) fn vouch(&self) -> Result<(), TraceError> {
        if !self.site.keeper().is_alive()? {
            return Err(TraceError::KeeperKilled);
        }
        if let Some(refusal) = self.guard.as_ref().and_then(|guard| guard.refused.get()) {
            return Err(TraceError::Refused(refusal.clone()));
        }
        let is_full = |space: Statvfs| {
            let no_blocks = space.blocks_available().saturating_mul(space.fragment_size()) < LOW_SPACE_BYTES;
            // A file system that sets no limit reports a total of zero.
            no_blocks && space.blocks() > 0 || space.files_available() == 0 && space.files() > 0
        };
        let keeper = self.site.keeper();
        let layer = keeper.root().join(keeper.inside.strip_prefix("/").unwrap_or(&keeper.inside)).join(LAYER);
        let space = statvfs(&keeper.outside).map_err(cannot("measure the scratch space"))?;
        if is_full(space) || statvfs(&layer).is_ok_and(is_full) { Err(TraceError::ScratchFull) } else { Ok(()) }
    }
}

fn launch<T>(
    (keeper, folder): (&Keeper, &Path),
    program: &Program,
    start: impl FnOnce(&Launch) -> Result<T, TraceError>,
) -> Result<T, TraceError> {
    let mut environment = program.environment.clone();
    if keeper.isolation == Isolation::Folder {
        environment.insert("TEARLINE_JOB".into(), keeper.inside.clone().into());
        let temporary = Some(keeper.inside.join(TEMPORARY)).filter(|folder| folder.exists());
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
        placement: keeper.placement(),
        prepare: &|| step("enter the state's folder", chdir(state.as_c_str())).and_then(|()| (program.prepare)()),
    })
}

impl Drop for Job {
    /// The keeper kills by process group, so it goes while unreaped commands still hold those ids.
    fn drop(&mut self) {
        // A failure only keeps the tree from being used again.
        let _ = self.finish();
        self.site.sweep();
    }
}
