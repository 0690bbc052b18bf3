//! Turns what a program does in a job's folder into a stream.

mod audit;
mod calls;
mod console;
mod dates;
mod entry;
mod excess;
mod ignore;
mod ledger;
mod mappings;
mod marks;
mod names;
mod outsiders;
mod resident;
mod room;
mod scan;
mod scheduled;
mod scribe;

pub use ignore::Ignore;
pub use mappings::MAPPED_WRITE;

pub use room::{NoRoom, Room};

use super::{
    Job, TraceError, cannot,
    job::Program,
    scheduler::{Command, Dates},
    spawn::Failure,
    stacks::{Scratch, Stacks},
    tracer::Tracer,
    tree::Key,
};
use crate::model::{Exit, Inode, Stream, TooLarge};
use console::Console;
use excess::Excess;
use ledger::Ledger;
use marks::Lines;
use nix::errno::Errno;
use regex::bytes::Regex;
use scan::{Treatment, Tree, unreadable};
use scribe::Scribe;
use std::{
    collections::BTreeSet,
    ffi::CString,
    fs, io,
    os::{
        fd::AsFd,
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

/// How long the processes that a program leaves behind may go on.
pub const GRACE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error(transparent)]
    Trace(#[from] TraceError),
    #[error(transparent)]
    NoRoom(#[from] NoRoom),
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error("cannot read {path}: {error}")]
    Unreadable { path: PathBuf, error: io::Error },
    #[error("the program {exit}{}", quoted(errors))]
    Failed { exit: Exit, errors: String },
    #[error("cannot follow one of the program's system calls: {0}")]
    Call(io::Error),
    #[error("the program makes 32-bit system calls, which cannot be recorded")]
    ForeignCall,
    #[error("the program cannot be scheduled: {0}. --free-running records it without a schedule")]
    Unschedulable(String),
    #[error(
        "the recording is incomplete: {path} {how}. Something outside the trace may have changed it; \
         --ignore leaves it out"
    )]
    Unfaithful { path: PathBuf, how: String },
}

impl From<io::Error> for RecordError {
    fn from(error: io::Error) -> Self {
        Self::Call(error)
    }
}

impl From<Errno> for RecordError {
    fn from(errno: Errno) -> Self {
        Self::Call(errno.into())
    }
}

/// What a command printed, as the end of a message about it.
pub fn quoted(output: &impl ToString) -> String {
    match output.to_string().trim_end() {
        "" => String::new(),
        text => format!(":\n{text}"),
    }
}

pub struct Recorder {
    pub command: Command,
    pub dates: Dates,
    pub ignore: Ignore,
    /// Only the lines that match it are marks.
    pub mark: Option<Regex>,
}

/// A stream that has passed its self-check, and what was noticed on the way.
pub struct Recorded {
    pub stream: Stream,
    /// The files that were written through a shared mapping.
    pub mapped: BTreeSet<PathBuf>,
    pub ignored: BTreeSet<PathBuf>,
    /// The files that were moved or linked into the model from outside it.
    pub arrived: BTreeSet<PathBuf>,
    pub written_outside: BTreeSet<PathBuf>,
    /// How many writes held more than one mark.
    pub crowded_writes: u64,
    /// No line matched the pattern for marks.
    pub unmatched: bool,
    /// The output ends within a line.
    pub unfinished_line: bool,
    /// The names of the programs that outlasted the grace period.
    pub ended: BTreeSet<String>,
    /// Those of the programs that were given the scheduler's date.
    pub date_readers: BTreeSet<String>,
}

/// Reads a folder, leaving out `except` if it lies there.
pub fn read_tree(folder: &Path, except: &Path) -> Result<Vec<Inode>, RecordError> {
    let except = fs::metadata(except).ok().map(|metadata| Key::from(&metadata));
    let tree = Tree::read(folder, &|_, key| if Some(key) == except { Treatment::Skip } else { Treatment::Read })?;
    Ok(tree.inodes)
}

impl Recorder {
    /// Lets the program run freely. The job's folder, as it is now, is the stream's base.
    pub fn record(self, job: &Job, stopped: &dyn Fn() -> bool) -> Result<Recorded, RecordError> {
        let mut console = Console::open().map_err(cannot("open a pseudo-terminal"))?;
        let scribe = self.scribe(job, &console, true)?;
        let (excess, mut tracer) = (scribe.excess.clone(), Tracer::new(scribe)?);
        self.start(job, &mut tracer, &console, &|| Ok(()))?;

        excess.guard(|exceeded| wait(&tracer, &mut console, Duration::MAX, &|| exceeded() || stopped()))?;
        let exit = tracer.answer()?.ok_or_else(|| cannot("wait for the program")(Errno::ECHILD))?;
        job.vouch()?;
        if exit != Exit::SUCCESS {
            return Err(RecordError::Failed { exit, errors: console.printed_errors.output.to_string() });
        }
        tracer.linger();
        wait(&tracer, &mut console, GRACE, stopped)?;
        let ended = tracer.survivors().into_iter().filter_map(|task| task.name().ok()).collect();
        tracer.finish()?.conclude(job, ended)
    }

    fn scribe(&self, job: &Job, console: &Console, attributes: bool) -> Result<Scribe, RecordError> {
        let outside = job.state_from_outside();
        Ok(Scribe {
            folder: job.state(),
            device: fs::metadata(&outside).map_err(unreadable(Path::new("")))?.dev(),
            terminal: console.terminal_key,
            ledger: Ledger::open(&outside, self.ignore.clone(), (&self.dates, &self.command.times))?,
            lines: Lines::new(self.mark.clone()),
            mappings: Default::default(),
            outsiders: Default::default(),
            written_outside: BTreeSet::new(),
            threads: Default::default(),
            stacks: Stacks::default(),
            attributes,
            printed: Default::default(),
            failure: None,
            excess: Excess::new(Room::here()?),
        })
    }

    fn start<T: Send + 'static>(
        &self,
        job: &Job,
        tracer: &mut Tracer<T>,
        console: &Console,
        prepare: &dyn Fn() -> Result<(), Failure>,
    ) -> Result<(), TraceError> {
        let Command { arguments, environment, .. } = &self.command;
        let arguments = arguments.iter().map(|argument| CString::new(argument.as_bytes()));
        let arguments = arguments.collect::<Result<Vec<_>, _>>().map_err(cannot("pass the program's arguments"))?;
        let arguments: &Vec<_> = &arguments.iter().map(CString::as_c_str).collect();
        let (output, errors) = (console.terminal.as_fd(), console.errors.as_fd());
        job.trace(tracer, &Program { arguments, environment, output, errors, prepare }).map(drop)
    }
}

impl Scribe {
    /// Checks the stream against the job's folder, once every task has ended.
    fn conclude(self, job: &Job, ended: BTreeSet<String>) -> Result<Recorded, RecordError> {
        let Self { mut ledger, lines, mappings, outsiders, written_outside, stacks, failure, .. } = self;
        let outside = job.state_from_outside();
        failure.map_or(Ok(()), Err)?;
        audit::check(&ledger, &outside)?;
        let sites = stacks.name(&Scratch { inside: &job.state(), outside: &outside });
        Ok(Recorded {
            mapped: mappings.written.iter().map(|&file| ledger.label(file).into()).collect(),
            ignored: std::mem::take(&mut ledger.ignored),
            arrived: outsiders.arrived,
            written_outside,
            crowded_writes: lines.crowded_writes,
            unmatched: lines.match_nothing(),
            unfinished_line: lines.unfinished_bytes() > 0,
            ended,
            date_readers: BTreeSet::new(),
            stream: ledger.into_stream(sites),
        })
    }
}

/// Returns once the tracer has an answer, or `limit` has passed.
fn wait<T>(
    tracer: &Tracer<T>,
    console: &mut Console,
    limit: Duration,
    stopped: &dyn Fn() -> bool,
) -> Result<(), TraceError> {
    let started = Instant::now();
    while !console.wait(tracer.as_fd())? && started.elapsed() < limit {
        if stopped() {
            return Err(TraceError::Stopped);
        }
    }
    Ok(())
}
