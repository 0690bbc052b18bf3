//! Records a Linux program.

use super::{Origin, Recording};
use crate::{
    model::{Event, Exit, FileId, Image, Inode, Sites},
    trace::{
        Environment, Isolation, Job, Output, TraceError, inherited_environment, ptrace_available,
        recorder::{GRACE, Ignore, RecordError, Recorded, Recorder, quoted, read_tree},
        scheduler::{Command, Dates, Dating, Ending, Options, Run, Schedule},
    },
};
use nix::unistd::{AccessFlags, access};
use regex::bytes::Regex;
use std::{
    collections::BTreeSet,
    env,
    ffi::{OsStr, OsString},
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
    #[error("cannot copy the folder {path}: {error}")]
    Folder { path: PathBuf, error: io::Error },
    #[error("bad --ignore: {0}")]
    Glob(globset::Error),
    #[error("bad --mark: {0}")]
    Pattern(regex::Error),
    #[error("programs cannot be recorded here, for lack of ptrace: {0}")]
    NoPtrace(String),
    #[error("programs cannot be scheduled here, for lack of namespaces: {0}")]
    NoNamespaces(String),
    #[error("the program {ending} under the scheduler. --free-running records it without a schedule{stacks}")]
    Stuck { ending: Ending, stacks: String },
    #[error("there is no step {step}: the run ends after {steps}")]
    NoSuchStep { step: u64, steps: u64 },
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
    record_run(program, &Options { steps: false, ..Options::default() }, stopped).map(|(recording, _)| recording)
}

/// The same, with the run if the program was scheduled. Without namespaces it runs freely, and a note says so.
pub fn record_run(
    program: &Program,
    options: &Options,
    stopped: &dyn Fn() -> bool,
) -> Result<(Recording, Option<Run>), ProgramError> {
    ptrace_available().map_err(ProgramError::NoPtrace)?;
    let isolation = Isolation::in_namespaces();
    let (job, command, dates) = program.set_up(isolation.clone().unwrap_or(Isolation::Folder), stopped)?;
    let (recorded, run) = if program.free_running || isolation.is_err() {
        (recorder(command, dates)?.record(&job, stopped)?, None)
    } else {
        let (recorded, run) =
            recorder(command, dates)?.schedule(&job, (Schedule::default(), options.clone(), None), stopped)?;
        match run.ending {
            Ending::Exit(Exit::SUCCESS) => (recorded, Some(run)),
            Ending::Exit(exit) => return Err(RecordError::Failed { exit, errors: run.stderr.text }.into()),
            ending => {
                return Err(ProgramError::Stuck {
                    ending,
                    stacks: stacks(&run, &recorded.stream.sites).iter().map(|line| format!("\n{line}")).collect(),
                });
            }
        }
    };
    if !recorded.stream.events.iter().any(|event| matches!(event, Event::Operation(_))) {
        let outside = list(recorded.written_outside.iter().map(|path| path.display()));
        return Err(ProgramError::NoOperation(outside.map(|paths| format!(", but wrote {paths}")).unwrap_or_default()));
    }
    let mut recording = recording(recorded, run.as_ref());
    recording.notes.extend(
        isolation.err().map(|why| format!("The program ran freely in a temporary folder, with no namespaces: {why}.")),
    );
    let has_threads = |run: &Run| (1..).zip(&run.threads).any(|(number, thread)| thread.process != number);
    if run.as_ref().is_some_and(has_threads) {
        recording
            .notes
            .push("The program has threads, and this is one order of them. `tearline race` tries others.".into());
    }
    Ok((recording, run))
}

/// The threads that a run's ending is about, each with its stack, as lines that may hold any character.
pub fn stacks(run: &Run, sites: &Sites) -> Vec<String> {
    let mut lines = Vec::new();
    for halted in &run.halted {
        let name = run.thread(halted.thread).map_or("", |thread| &thread.name);
        let site = halted.site.and_then(|site| sites.get(site));
        let call = halted.call.as_ref().map(|call| format!(" in {call}")).unwrap_or_default();
        let place = site.and_then(|site| site.place()).map(|place| format!(" at {place}")).unwrap_or_default();
        lines.push(format!("thread {} ({name}){call}{place}", halted.thread));
        lines.extend(site.iter().flat_map(|site| &site.frames).map(|frame| format!("    {frame}")));
    }
    lines
}

pub(super) fn recorder(command: Command, dates: Dates) -> Result<Recorder, ProgramError> {
    let (ignore, mark) = patterns(&command.ignore, command.mark.as_deref())?;
    if command.arguments.is_empty() {
        Err(ProgramError::NoProgram)
    } else {
        Ok(Recorder { command, dates, ignore, mark })
    }
}

fn patterns(ignore: &[String], mark: Option<&str>) -> Result<(Ignore, Option<Regex>), ProgramError> {
    Ok((
        Ignore::new(ignore).map_err(ProgramError::Glob)?,
        mark.map(Regex::new).transpose().map_err(ProgramError::Pattern)?,
    ))
}

pub(super) fn recording(recorded: Recorded, run: Option<&Run>) -> Recording {
    let mut notes = notes(&recorded);
    if run.is_some_and(|run| run.met_outsider) {
        notes.push(
            "The program waited while a process outside the trace could answer, so its run may not repeat.".into(),
        );
    }
    let killed = run.filter(|run| run.passed()).into_iter().flat_map(|run| {
        run.halted.iter().filter_map(|halted| Some(format!("{} {}", run.thread(halted.thread)?.name, halted.killed?)))
    });
    let killed = list(killed.collect::<BTreeSet<_>>().iter());
    notes.extend(killed.map(|killed| format!("The program exits 0, but among its processes {killed}.")));
    Recording { stream: recorded.stream, origin: Origin::Program, notes }
}

impl Program {
    /// A job whose folder is ready, and what to run in it.
    pub(super) fn set_up(
        &self,
        isolation: Isolation,
        stopped: &dyn Fn() -> bool,
    ) -> Result<(Job, Command, Dates), ProgramError> {
        patterns(&self.ignore, self.mark.as_deref())?;
        let (name, rest) = self.arguments.split_first().ok_or(ProgramError::NoProgram)?;
        let mut job = Job::unobserved(isolation, &self.image()?)?;
        let environment = self.environment(&job);
        let undated = |error| TraceError::System { doing: "keep the times of the folder's files", error };
        let dating = Dating::begin(job.state_from_outside()).map_err(undated)?;
        if let Some(setup) = &self.setup {
            let ran = job.run(setup, &environment, Duration::MAX, stopped)?;
            if ran.exit != Exit::SUCCESS {
                return Err(ProgramError::Setup { exit: ran.exit, output: ran.output });
            }
        }
        let (times, dates) = dating.end(self.setup.as_deref()).map_err(undated)?;
        // Only now, since the set-up may build it.
        let arguments = iter::once(self.find(name)?.into()).chain(rest.iter().cloned()).collect();
        Ok((
            job,
            Command { arguments, environment, ignore: self.ignore.clone(), mark: self.mark.clone(), times },
            dates,
        ))
    }

    fn image(&self) -> Result<Image, ProgramError> {
        let Some(path) = &self.dir else { return Ok(Image::new(Inode::devices(Vec::new()))) };
        let folder = fs::canonicalize(self.root.join(path)).and_then(|folder| fs::read_dir(&folder).map(|_| folder));
        let folder = folder.map_err(|error| ProgramError::Folder { path: path.clone(), error })?;
        let mut inodes = read_tree(&folder, &self.root.join(&self.store))?;
        // A copy is the user's own, as `cp` would make it.
        for Inode { attributes, .. } in &mut inodes {
            (attributes.owner, attributes.group) = (None, None);
            attributes.extended.retain(|name, _| name.starts_with(b"user."));
        }
        Ok(Image::new(inodes.into()))
    }

    fn environment(&self, job: &Job) -> Environment {
        let ours: [(_, OsString); _] = [
            ("TEARLINE_ROOT", self.root.clone().into()),
            ("PWD", job.state().into()),
            // A pager would wait for a key, since the output is a terminal.
            ("PAGER", "cat".into()),
            ("GIT_PAGER", "cat".into()),
        ];
        inherited_environment().into_iter().chain(ours.map(|(name, value)| (name.into(), value))).collect()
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
        (&recorded.mapped, "Writes through a shared mapping were found by comparing at each system call"),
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
    // In an empty folder a program finds no date from the real clock to compare its own with.
    let has_files = !Image::new(recorded.stream.base.clone()).entries(FileId::ROOT).is_empty();
    let dated = list(recorded.date_readers.iter()).filter(|_| has_files).map(|names| {
        format!(
            "The scheduler's clock starts in 2033, so a date that --setup or --dir stored looks years old. If \
             that matters, use `run --free-running`. These asked for the date: {names}."
        )
    });
    about_paths.chain(crowded).chain(lost_marks).chain(ended).chain(dated).collect()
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
