//! Records a Linux program.

use super::{Origin, Recording};
use crate::{
    model::{Event, Exit, Image, Inode},
    trace::{
        Environment, Isolation, Job, Output, TraceError, ptrace_available,
        recorder::{GRACE, Ignore, RecordError, Recorded, Recorder, quoted, read_tree},
    },
};
use nix::unistd::{AccessFlags, access};
use regex::bytes::Regex;
use std::{
    env,
    ffi::{CString, NulError, OsStr, OsString},
    fs, io, iter,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::Duration,
};

/// A note names this many things, and counts the rest.
const NAMED_IN_A_NOTE: usize = 8;

#[derive(Clone, Debug)]
pub struct Program {
    pub arguments: Vec<OsString>,
    /// The folder in a copy of which it runs. A relative one is found from `root`.
    pub dir: Option<PathBuf>,
    /// A shell command that runs first, and is not recorded.
    pub setup: Option<String>,
    /// Globs of the paths that are outside the model.
    pub ignore: Vec<String>,
    /// A regular expression that a line must match to be a mark.
    pub mark: Option<String>,
    /// Its threads run as the kernel lets them, with the real time and real random numbers.
    pub free_running: bool,
    /// Where tearline started, which commands know as `$TEARLINE_ROOT`.
    pub root: PathBuf,
    /// Never copied, if it lies in `dir`.
    pub store: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum ProgramError {
    #[error("no program was given")]
    NoProgram,
    #[error("cannot find the program {0} on $PATH")]
    NotOnPath(PathBuf),
    #[error("cannot run {path}: {error}")]
    NotRunnable { path: PathBuf, error: io::Error },
    #[error("an argument of the program holds a zero byte")]
    ZeroByte(#[from] NulError),
    #[error("cannot copy the folder {path}: {error}")]
    Folder { path: PathBuf, error: io::Error },
    #[error("bad --ignore: {0}")]
    Glob(globset::Error),
    #[error("bad --mark: {0}")]
    Pattern(regex::Error),
    #[error("programs cannot be recorded here, for lack of ptrace: {0}")]
    NoPtrace(String),
    #[error("--setup {exit}{}", quoted(output))]
    Setup { exit: Exit, output: Output },
    #[error(
        "the program changed nothing in its working folder{0}. Only that folder is recorded, \
         so give the program relative paths, and its files with --dir or --setup"
    )]
    NoOperation(String),
    #[error(transparent)]
    Record(RecordError),
    #[error(transparent)]
    Trace(#[from] TraceError),
}

impl From<RecordError> for ProgramError {
    fn from(error: RecordError) -> Self {
        match error {
            RecordError::Trace(error) => Self::Trace(error),
            error => Self::Record(error),
        }
    }
}

/// Runs the program once, in a private copy of its folder. A stop is [`TraceError::Stopped`].
pub fn record(program: &Program, stopped: &dyn Fn() -> bool) -> Result<Recording, ProgramError> {
    let ignore = Ignore::new(&program.ignore).map_err(ProgramError::Glob)?;
    let mark = program.mark.as_deref().map(Regex::new).transpose().map_err(ProgramError::Pattern)?;
    let (name, rest) = program.arguments.split_first().ok_or(ProgramError::NoProgram)?;
    ptrace_available().map_err(ProgramError::NoPtrace)?;

    let isolation = Isolation::in_namespaces();
    let mut job = Job::unobserved(isolation.clone().unwrap_or(Isolation::Folder), &program.image()?)?;
    let environment = program.environment(&job);
    if let Some(setup) = &program.setup {
        let ran = job.run(setup, &environment, Duration::MAX, stopped)?;
        if ran.exit != Exit::SUCCESS {
            return Err(ProgramError::Setup { exit: ran.exit, output: ran.output });
        }
    }

    // Only now, since the set-up may build it.
    let executable = program.find(name)?;
    let arguments = iter::once(executable.as_os_str()).chain(rest.iter().map(OsString::as_os_str));
    let arguments = arguments.map(|argument| CString::new(argument.as_bytes())).collect::<Result<_, _>>()?;
    let recorded = Recorder { arguments, environment, ignore, mark }.record(&job, stopped)?;
    if !recorded.stream.events.iter().any(|event| matches!(event, Event::Operation(_))) {
        let outside = list(recorded.written_outside.iter().map(|path| path.display()));
        return Err(ProgramError::NoOperation(outside.map(|paths| format!(", but wrote {paths}")).unwrap_or_default()));
    }
    let mut notes = notes(&recorded);
    notes.extend(
        isolation.err().map(|why| format!("The program ran in a temporary folder, with no namespaces: {why}.")),
    );
    Ok(Recording { stream: recorded.stream, origin: Origin::Program, notes })
}

impl Program {
    fn image(&self) -> Result<Image, ProgramError> {
        let Some(path) = &self.dir else { return Ok(Image::new(Inode::devices(Vec::new()))) };
        let folder = fs::canonicalize(self.root.join(path)).and_then(|folder| fs::read_dir(&folder).map(|_| folder));
        let folder = folder.map_err(|error| ProgramError::Folder { path: path.clone(), error })?;
        Ok(read_tree(&folder, &self.root.join(&self.store))?)
    }

    fn environment(&self, job: &Job) -> Environment {
        let ours: [(_, OsString); _] = [
            ("TEARLINE_ROOT", self.root.clone().into()),
            ("PWD", job.state().into()),
            // A pager would wait for a key, since the output is a terminal.
            ("PAGER", "cat".into()),
            ("GIT_PAGER", "cat".into()),
        ];
        env::vars_os().chain(ours.map(|(name, value)| (name.into(), value))).collect()
    }

    /// Finds an executable as a shell in `root` would.
    fn find(&self, name: &OsStr) -> Result<PathBuf, ProgramError> {
        if name.as_bytes().contains(&b'/') {
            let path: PathBuf = self.root.join(name).components().collect();
            return runnable(&path).map(|()| path.clone()).map_err(|error| ProgramError::NotRunnable { path, error });
        }
        let folders = env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
        let mut candidates = env::split_paths(&folders).map(|folder| self.root.join(folder).join(name));
        candidates.find(|path| runnable(path).is_ok()).ok_or_else(|| ProgramError::NotOnPath(name.into()))
    }
}

fn runnable(path: &Path) -> io::Result<()> {
    access(path, AccessFlags::X_OK)?;
    if path.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { Ok(()) }
}

fn notes(recorded: &Recorded) -> Vec<String> {
    let about_paths = [
        (
            &recorded.mapped,
            "Writes through a shared mapping were found by comparing at syncs, marks, unmapping and exit",
        ),
        (&recorded.ignored, "Ignored, and left with their base contents in every state"),
        (
            &recorded.arrived,
            "Moved or linked in from an ignored or outside path, so their earlier writes are not tested",
        ),
        (&recorded.written_outside, "Written outside the working folder, and so not tested"),
    ];
    let about_paths = about_paths.into_iter().filter_map(|(paths, sentence)| {
        list(paths.iter().map(|path| path.display())).map(|paths| format!("{sentence}: {paths}."))
    });
    let crowded = (recorded.crowded_writes > 0).then(|| {
        format!(
            "{} of the program's writes held several marks, which may then be late. \
             Flush after each line, or narrow them with --mark.",
            recorded.crowded_writes
        )
    });
    let ended = list(recorded.ended.iter())
        .map(|names| format!("Still running {} s after the program's exit, and so ended: {names}.", GRACE.as_secs()));
    let lost_marks = [
        (recorded.unmatched, "No line of output matches --mark, so the exit is the only promise that was tested."),
        (recorded.unfinished_line, "The last of the output has no line end, and so is no mark."),
    ];
    let lost_marks = lost_marks.into_iter().filter(|(holds, _)| *holds).map(|(_, sentence)| sentence.into());
    about_paths.chain(crowded).chain(lost_marks).chain(ended).collect()
}

/// Nothing, if there is nothing to list.
fn list(items: impl ExactSizeIterator<Item = impl ToString>) -> Option<String> {
    let count = items.len();
    let named = items.take(NAMED_IN_A_NOTE).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match count {
        0 => None,
        1..=NAMED_IN_A_NOTE => Some(named),
        _ => Some(format!("{named} and {} more", count - NAMED_IN_A_NOTE)),
    }
}
