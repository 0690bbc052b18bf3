//! Records a Linux program.

mod earlier;
mod error;
mod on_disk;
mod prepared;
pub mod recorder;
mod rehearsal;
mod set_up;
mod settings;
mod source;

pub use earlier::{EarlierSetUp, SetUpKey};
pub use error::ProgramError;
pub use on_disk::record_on_disk;
pub use prepared::{Held, PreparedProgram, RecordedRun};
pub use settings::Program;

use super::Take;
use crate::files::EPOCH;
use crate::model::{Event, Exit, Sites, Stream};
use crate::ptrace::{GRACE, ptrace_available};
use crate::record::{Origin, ProgramFacts, Recording};
use crate::sandbox::{Environment, Isolation, Job, SharedPaths};
use crate::scheduler::{Dates, Ending, ProgramCommand, Run, RunOptions, Schedule, dates_of, start_of};
use crate::search::{Note, Stop};
use nix::unistd::{AccessFlags, access};
use recorder::{Ignore, RecordError, Recorded, Recorder};
use regex::bytes::Regex;
use set_up::SetUp;
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{io, iter};

/// A note names this many things, and counts the rest.
const NAMED_IN_A_NOTE: usize = 8;

/// The pattern for marks under `--no-marks`. No line matches it.
pub const NO_LINE: &str = r"[^\s\S]";

/// Runs the program once, in a private copy of its folder. A stop is [`TraceError::Stopped`].
pub fn record_program(program: &Program, stopped: &dyn Fn() -> bool) -> Result<Recording, ProgramError> {
    record_run(program, &RunOptions { steps: false, ..RunOptions::default() }, None, stopped).map(|take| take.recording)
}

/// The same, with the run if the program was scheduled. Without namespaces it runs freely, and a note says so.
pub fn record_run(
    program: &Program,
    options: &RunOptions,
    earlier: Option<EarlierSetUp>,
    stopped: &dyn Fn() -> bool,
) -> Result<Take, ProgramError> {
    ptrace_available().map_err(ProgramError::NoPtrace)?;
    let isolation = Isolation::in_namespaces();
    options.progress.tell(Some("setting up".into()));
    let (mut job, mut recorder, fresh) = program.prepare(isolation.clone().unwrap_or(Isolation::Folder), stopped)?;
    recorder.progress = options.progress.clone();
    let mut reused = earlier.zip(fresh.as_ref()).and_then(|(earlier, fresh)| earlier.in_place_of(fresh));
    if let Some((_, base)) = &reused {
        let (again, ..) = program.prepare(job.isolation(), stopped)?;
        let is_chance = earlier::differs_by_chance(base, [&job.state_from_outside(), &again.state_from_outside()])?;
        reused = reused.filter(|_| is_chance);
    }
    if let Some((key, base)) = &reused {
        job = Job::new(job.isolation(), base)?;
        (recorder.command.times, recorder.dates) = (key.times.clone(), dates_of(base));
    }
    options.progress.tell(Some("recording".into()));
    let (recorded, run) = if program.free_running || isolation.is_err() {
        (recorder.clone().record(&mut job, stopped)?, None)
    } else {
        let (recorded, run) =
            recorder.clone().schedule(&mut job, (Schedule::default(), options.clone(), None), stopped)?;
        match run.ending {
            Ending::Exit(Exit::SUCCESS) => (recorded, Some(run)),
            Ending::Exit(exit) => {
                let crossing = recorded.crossings.into_values().next_back();
                return Err(RecordError::Failed { exit, errors: run.stderr.text, crossing }.into());
            }
            ending => {
                return Err(ProgramError::Stuck {
                    ending,
                    stacks: stacks(&run, &recorded.stream.sites).iter().map(|line| format!("\n{line}")).collect(),
                });
            }
        }
    };
    ensure_operation(&recorded)?;
    let has_old_dates = program.dir.is_some() && start_of(&recorder.command.times) >= EPOCH;
    let dated = list(recorded.date_readers.iter()).filter(|_| has_old_dates).map(|names| {
        format!(
            "The run's clock starts in 2033, so a date inside a file of --dir looks years old; --free-running has the \
             real clock. These asked for the date: {names}."
        )
    });
    let mut recording = recording(&recorder, recorded, run.as_ref());
    program.ensure_marked(&recording.stream)?;
    recording.notes.extend(dated.map(Note::Other));
    recording.notes.extend(
        isolation
            .err()
            .map(|why| format!("The program ran freely in a temporary folder, with no namespaces: {why}.").into()),
    );
    let has_threads = |run: &Run| (1..).zip(&run.threads).any(|(number, thread)| thread.process != number);
    if run.as_ref().is_some_and(has_threads) {
        recording
            .notes
            .push("The program has threads, and this is one order of them. `tearline race` tries others.".into());
    }
    let random = "--setup makes other files each time, so the last run's were used again, with their verdicts. \
                  `tearline forget` drops them.";
    recording.notes.extend(reused.is_some().then(|| random.into()));
    Ok(Take { recording, run, set_up: reused.map(|(key, _)| key).or(fresh) })
}

fn ensure_operation(recorded: &Recorded) -> Result<(), ProgramError> {
    if recorded.stream.events.iter().any(|event| matches!(event, Event::Operation(_))) {
        return Ok(());
    }
    let outside =
        list(Vec::from_iter(recorded.untested.iter().chain(&recorded.gone)).iter().map(|path| path.display()));
    Err(ProgramError::NoOperation(outside.map(|paths| format!(", but wrote {paths}")).unwrap_or_default()))
}

/// Records a command in a job as it is. Its only mark is its exit. If it could be scheduled, also gives what it printed.
pub fn record_in(
    job: &mut Job,
    command: ProgramCommand,
    sandbox: SharedPaths,
    stopped: &dyn Fn() -> bool,
) -> Result<(Stream, Option<String>), ProgramError> {
    ptrace_available().map_err(ProgramError::NoPtrace)?;
    let recorder = new_recorder(ProgramCommand { mark: Some(NO_LINE.into()), ..command }, Dates::new(), sandbox)?;
    if job.isolation() == Isolation::Folder {
        return Ok((recorder.record(job, stopped)?.stream, None));
    }
    let options = RunOptions { steps: false, ..RunOptions::default() };
    let (recorded, run) = recorder.schedule(job, (Schedule::default(), options, None), stopped)?;
    match run.ending {
        Ending::Exit(_) => Ok((recorded.stream, Some(run.stdout.text))),
        ending => Err(ProgramError::Stuck { ending, stacks: String::new() }),
    }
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

pub(super) fn new_recorder(
    command: ProgramCommand,
    dates: Dates,
    sandbox: SharedPaths,
) -> Result<Recorder, ProgramError> {
    let (mut ignore, mark) = patterns(&command.ignore, command.mark.as_deref())?;
    ignore.has_also = !sandbox.also().is_empty();
    if command.arguments.is_empty() {
        Err(ProgramError::NoProgram)
    } else {
        Ok(Recorder { sandbox, command, dates, ignore, mark, progress: Stop::default(), failing: None, disk: None })
    }
}

fn patterns(ignore: &[String], mark: Option<&str>) -> Result<(Ignore, Option<Regex>), ProgramError> {
    Ok((
        Ignore::new(ignore).map_err(ProgramError::Glob)?,
        mark.map(Regex::new).transpose().map_err(ProgramError::Pattern)?,
    ))
}

pub(super) fn recording(recorder: &Recorder, recorded: Recorded, run: Option<&Run>) -> Recording {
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
    let names = |paths: &BTreeSet<PathBuf>| paths.iter().map(OsString::from).collect();
    let crossings = recorded.crossings.iter().map(|(to, from)| (to.display().to_string(), from.display().to_string()));
    let program_facts = ProgramFacts {
        also: recorder.sandbox.also().iter().map(OsString::from).collect(),
        untested: names(&recorded.untested),
        gone: names(&recorded.gone),
        crossings: crossings.collect(),
        has_declared_marks: recorder.mark.is_some(),
        start: start_of(&recorder.command.times),
        end: run.map_or_else(|| SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), |_| Duration::ZERO),
    };
    Recording {
        stream: recorded.stream,
        origin: Origin::Enclosed(program_facts.into()),
        notes: notes.into_iter().map(Note::Other).collect(),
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
        (&recorded.untested, "Written outside the working folder, and read by no judge"),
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
    about_paths.chain(crowded).chain(ended).collect()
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

impl Program {
    /// A job whose folders are ready, and what records the program in it.
    pub(super) fn prepare(
        &self,
        isolation: Isolation,
        stopped: &dyn Fn() -> bool,
    ) -> Result<(Job, Recorder, Option<SetUpKey>), ProgramError> {
        patterns(&self.ignore, self.mark.as_deref())?;
        if self.no_marks && self.mark.is_some() {
            return Err(ProgramError::MarksAndNone);
        }
        let (name, rest) = self.arguments.split_first().ok_or(ProgramError::NoProgram)?;
        let also = self.also_folders(isolation)?;
        let SetUp { job, environment, times, dates, key } = self.set_up(isolation, &also, stopped)?;
        // Only now, since the set-up may make them.
        let found = if self.vm_root.is_some() { name.clone() } else { self.find(name, &environment)?.into() };
        let arguments = iter::once(found).chain(self.with_root(rest)).collect();
        let sandbox = SharedPaths::sharing(&self.share, &self.root, also)?;
        let mark = self.mark.clone().or(self.no_marks.then(|| NO_LINE.into()));
        let command = ProgramCommand { arguments, environment, ignore: self.ignore.clone(), mark, times };
        Ok((job, new_recorder(command, dates, sandbox)?, key))
    }

    /// For a run that passed, whose exit is a mark too.
    pub fn ensure_marked(&self, stream: &Stream) -> Result<(), ProgramError> {
        let unmatched = self.mark.clone().filter(|_| stream.marks().count() < 2);
        unmatched.map_or(Ok(()), |pattern| Err(ProgramError::Unmatched(pattern)))
    }

    /// Puts the root in each argument that is `$TEARLINE_ROOT/PATH`. What follows `-c` is code, and is left to its shell.
    fn with_root(&self, arguments: &[OsString]) -> Vec<OsString> {
        let put = |(at, argument): (usize, &OsString)| {
            let is_code = at > 0 && matches!(arguments[at - 1].as_bytes(), [b'-', .., b'c']);
            let below = Path::new(argument).strip_prefix("$TEARLINE_ROOT").ok().filter(|_| !is_code);
            below.map_or(argument.clone(), |below| self.root.join(below).into())
        };
        arguments.iter().enumerate().map(put).collect()
    }

    /// An argument that names a file of the root, and that a program which failed complains of.
    pub(super) fn unreached(&self, errors: &str) -> Option<String> {
        let words = self.arguments.iter().skip(1).filter_map(|word| word.to_str());
        let mut named = words.map(|word| word.trim_start_matches("./")).filter(|word| errors.contains(word));
        named.find(|word| Path::new(word).is_relative() && self.root.join(word).is_file()).map(Into::into)
    }

    /// Finds an executable as a shell in `root` would.
    fn find(&self, name: &OsStr, environment: &Environment) -> Result<PathBuf, ProgramError> {
        if name.as_bytes().contains(&b'/') {
            let path: PathBuf = self.root.join(name).components().collect();
            return runnable(&path).map(|()| path.clone()).map_err(|error| ProgramError::NotRunnable { path, error });
        }
        let folders = environment.get(OsStr::new("PATH")).map_or(OsStr::new("/usr/bin:/bin"), OsString::as_os_str);
        which::which_in(name, Some(folders), &self.root).map_err(|_| ProgramError::NotOnPath(name.into()))
    }
}
