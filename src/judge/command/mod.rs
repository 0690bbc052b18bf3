//! Judges states by running the user's commands in a private copy of each, or of one in each class.

mod course;
mod dump_diff;
mod earlier;
mod examine;
mod failed_calls;
mod failed_promises;
mod hidden_failures;
mod learning;
mod legal;
mod moments;
mod observer;
mod outside;
mod promises;
mod repeats;
mod runner;
mod segment;
mod sequel;
mod sequel_stream;
mod settings;
mod trees;
mod untested;
mod version;
mod vet;
mod warm;

pub use dump_diff::DumpDiff;
pub use examine::Examination;
pub use failed_calls::{FailedRun, THEN_A_CRASH};
pub use learning::Learning;
pub use observer::{FileUse, ObservedJob, ReadSet};
pub use sequel::{Sequel, SequelJudge, SequelStep};
pub use settings::Commands;
pub use trees::{Tree, TreeVerdict};

use crate::files::DateShift;
use crate::judge::changed_file;
use crate::model::{
    Action, Attribute, BitName, Digest, Event, FileId, Image, Operation, Plan, PreparedSegment, Query, Segment, Time,
};
use crate::record::{Origin, ProgramFacts};
use crate::sandbox::{Isolation, SandboxPool, SharedPaths};
use crate::search::failed_marks::Held;
use crate::search::{Evidence, Judge, JudgeError, NamedQuery, Note, Profile, SegmentJudge, Stop, WorkUnit};
use course::Course;
use failed_calls::FailedCalls;
use hidden_failures::CrashFreeBehaviour;
use legal::LegalVersions;
use parking_lot::{Mutex, RwLock};
use runner::{Execution, ExecutionResult, Runner, StateRunner};
use segment::CommandSegment;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use untested::UntestedWrites;
use version::VersionParts;

const CORRUPT: usize = 0;
const LOST: usize = 1;
const UNREPAIRED: usize = 2;
const UNSAFE_RECOVERY: usize = 3;
const MISHANDLED: usize = 4;
const HANGS: usize = 5;

/// The names of the bits that blame what comes after a state, and not the state itself.
pub const UNREPAIRED_NAME: &str = "unrepaired";
pub const UNSAFE_RECOVERY_NAME: &str = "unsafe-recovery";
pub const MISHANDLED_NAME: &str = "mishandled";
pub const HANGS_NAME: &str = "hangs";

/// How much of each command's output is remembered, in characters.
const KEPT_OUTPUT: usize = 2000;

pub struct CommandJudge {
    runner: Arc<Runner>,
    plan: Arc<Plan>,
    origin: Origin,
    profile: Profile,
    parts: VersionParts,
    notes: Vec<Note>,
    /// The stream itself, as against those of its recoveries.
    first: Arc<Course>,
    versions: LegalVersions,
    /// For each mark that is empty, the version that follows. They are known once the judge is vetted.
    changes: Vec<Option<Digest>>,
    crash_free: CrashFreeBehaviour,
    /// The budget ran out before every legal version was known, so it judges nothing.
    is_cut_short: bool,
    repeats: Arc<repeats::Repeats>,
    /// Some execution has read `$TEARLINE_MARKS`, in any of its streams.
    reads_marks: AtomicBool,
    /// The calls that are to fail, once they are listed.
    failed_calls: Mutex<Option<Arc<FailedCalls>>>,
    /// For a run in which a call has failed: the judge of the usual run, and what each count of marks holds a state to.
    usual: Option<(Arc<Self>, Vec<Held>)>,
    trees: trees::TreeCache,
}

/// An execution, as it is remembered for other states that would give the same.
struct CachedExecution {
    ending: ExecutionResult,
    output: String,
    evidence: Evidence,
    /// What to say of the judge if the state passes.
    suspicions: BTreeSet<Note>,
    /// A second execution ended alike, or none is due.
    confirmed: AtomicBool,
    /// A second execution ended otherwise.
    flaky: OnceLock<String>,
}

impl CommandJudge {
    /// A judge that can examine states. To judge a stream it must first be [vetted](Self::vet).
    pub fn new(commands: Commands, plan: Arc<Plan>, origin: &Origin, jobs: usize) -> Result<Self, JudgeError> {
        let commands = Commands { shader: None, file_system: None, ..commands };
        commands.validate()?;
        let mut notes = Vec::new();
        let isolation = Isolation::in_namespaces().unwrap_or_else(|why| {
            notes.push(
                format!(
                    "There are no namespaces here ({why}), so each execution runs in a temporary folder, \
                 $TEARLINE_JOB, and all share the machine's network."
                )
                .into(),
            );
            Isolation::Folder
        });
        let environment = version::environment(&commands);
        let lanes = jobs.max(1);
        let parts = version::parts(&commands, &environment, isolation);
        let place = if isolation == Isolation::Folder { "temporary folders" } else { "namespaces" };
        let bits = [
            ("corrupt", "The check fails, the dump shows no version ever promised, or a command times out even alone"),
            ("lost", "The dump shows a version older than the last mark's"),
            (UNREPAIRED_NAME, "It seems to recover, but what --then does next fails, or does not last"),
            (UNSAFE_RECOVERY_NAME, "It recovers, but not from a further crash during that recovery"),
            (MISHANDLED_NAME, "If the program's next call fails, it goes on to a state that is red"),
            (HANGS_NAME, "If the program's next call fails, it never ends"),
        ];
        let bits = bits.into_iter().take(if commands.has_sequels() { bits.len() } else { UNREPAIRED });
        let profile = Profile {
            backend: "command".into(),
            adapter: format!("{lanes} job{} in {place}", if lanes == 1 { "" } else { "s" }),
            version: Digest::of(&parts),
            bits: bits.map(|(name, meaning)| BitName { name: name.into(), meaning: meaning.into() }).collect(),
            unit: WorkUnit::Class,
            lanes,
        };
        let is_device = origin.is_log();
        let sandboxes = sandboxes(&commands, &plan, origin.program_facts(), isolation)?;
        let untested = origin.program_facts().map(UntestedWrites::of).unwrap_or_default();
        let runner = Runner {
            commands,
            environment,
            sandboxes,
            is_device,
            untested,
            machine: RwLock::new(()),
            watch: Default::default(),
            warm: Default::default(),
        };
        let first = Arc::new(Course::first(plan.clone(), origin.is_program(), runner.commands.later_crashes));
        let versions = LegalVersions::new(&plan.stream, origin);
        Ok(Self {
            runner: Arc::new(runner),
            plan,
            origin: origin.clone(),
            profile,
            parts,
            notes,
            first,
            versions,
            changes: Default::default(),
            crash_free: Default::default(),
            is_cut_short: false,
            repeats: Default::default(),
            reads_marks: false.into(),
            failed_calls: Default::default(),
            usual: None,
            trees: Default::default(),
        })
    }

    /// Runs every state, and shares no verdict with a judge that uses classes.
    pub fn state_by_state(mut self) -> Self {
        self.profile.unit = WorkUnit::Block(1);
        self
    }

    /// What a reader of the verdicts should know about the judge, a sentence each.
    pub fn notes(&self) -> Vec<Note> {
        self.notes.clone()
    }

    fn runner<'a>(&'a self, image: Image, marks: &'a [u8], stop: &'a Stop) -> StateRunner<'a> {
        StateRunner { runner: &self.runner, image, marks, stop, timeout: self.runner.commands.timeout, executions: 0 }
    }

    /// Boils an execution down, and remembers it. A time-out might not be the same another time.
    fn learn(
        &self,
        course: &Course,
        execution: &Execution,
        image: &Image,
        marks: usize,
    ) -> (Arc<CachedExecution>, Vec<NamedQuery>) {
        let read_set = &execution.read_set;
        let queries = course.varying.narrow(&execution.read_set.queries);
        self.reads_marks.fetch_or(earlier::asks_for_marks(&queries), Ordering::Relaxed);
        let read = queries.iter().flat_map(|(query, _)| match query {
            Query::Bytes { file, .. } | Query::Size { file, .. } => vec![*file],
            Query::Everything => course.varying.written_files().collect(),
            _ => Vec::new(),
        });
        let cached = self.boil_down(execution, read.collect());
        course.note(&read_set.queries, &cached.evidence);
        if self.profile.unit == WorkUnit::Class && !cached.ending.timed_out() {
            course.cache.remember(image, marks, &queries, cached.clone());
        }
        (cached, queries)
    }

    fn boil_down(&self, execution: &Execution, read: BTreeSet<FileId>) -> Arc<CachedExecution> {
        let doubts = execution.read_set.doubt.iter().cloned().map(Note::EverythingRead).collect();
        Arc::new(CachedExecution {
            ending: execution.ending(),
            output: execution.short_transcript(KEPT_OUTPUT),
            evidence: Evidence { read, doubts, outside: execution.outside.clone() },
            suspicions: self.crash_free.suspicions(execution),
            confirmed: AtomicBool::new(false),
            flaky: OnceLock::new(),
        })
    }
}

/// A program's judges start just after it ended, by its own clock.
fn sandboxes(
    commands: &Commands,
    plan: &Plan,
    program: Option<&ProgramFacts>,
    isolation: Isolation,
) -> Result<SandboxPool, JudgeError> {
    let also = program.map(ProgramFacts::also_folders).unwrap_or_default();
    if isolation == Isolation::Folder && !also.is_empty() {
        return Err(JudgeError::Fatal(
            "a stream with --also folders is judged only in namespaces, and there are none here".into(),
        ));
    }
    let sandbox = SharedPaths::sharing(&commands.share, &commands.root, also)
        .map_err(|error| JudgeError::Fatal(error.to_string()))?;
    let sandboxes = SandboxPool::new(isolation).within(sandbox);
    let Some(ProgramFacts { start, end, .. }) = program else { return Ok(sandboxes) };
    let operations =
        || plan.stream.events.iter().filter_map(|it| if let Event::Operation(it) = it { Some(it) } else { None });
    let shift = DateShift::of_start(*start);
    let last = operations().filter_map(|it| Some(shift.shown(it.time?))).fold(Time::from(*start.max(end)), Time::max);
    let set = operations().flat_map(Operation::effects).filter_map(|effect| match effect.action {
        Action::Set(Attribute::Modified(time)) => Some(time),
        _ => None,
    });
    let recorded = plan.stream.base.iter().filter_map(|inode| inode.attributes.modified).chain(set);
    let now = Time { seconds: last.seconds.saturating_add(2), nanoseconds: 0 };
    let of_recovery = (commands.later_crashes > 0).then(|| sequel_stream::just_before(now));
    Ok(sandboxes.starting_at(now, shift, recorded.map(|time| shift.shown(time)).chain(of_recovery).collect()))
}

impl Judge for CommandJudge {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    /// The marks so far are already in a segment's identity.
    fn context(&self, segment: &Segment) -> Digest {
        let versions = (self.versions.identity(segment.marks), self.changes.get(segment.marks).copied().flatten());
        Digest::of(&(self.runner.surroundings(), self.profile.unit, versions))
    }

    fn open(self: Arc<Self>, prepared: Arc<PreparedSegment>) -> Result<Box<dyn SegmentJudge>, JudgeError> {
        if self.is_cut_short {
            return Err(JudgeError::Unjudged("the legal versions are not all known".into()));
        }
        let calls = self.failed_calls.lock().clone();
        Ok(Box::new(CommandSegment::new(self.clone(), self.first.clone(), prepared, calls)))
    }

    fn parts(&self) -> VersionParts {
        self.parts.clone()
    }

    fn still_holds(&self, evidence: &Evidence) -> bool {
        changed_file(evidence, &self.runner.commands.root).is_none()
    }

    fn remarks(&self, evidence: &Evidence, whole: bool) -> Vec<Note> {
        let (mut remarks, calls): (Vec<_>, Vec<_>) = evidence.doubts.iter().cloned().partition(Note::is_warning);
        remarks.extend(calls.into_iter().take(3));
        let unread = self.first.varying.written_files().filter(|file| !evidence.read.contains(file));
        let mut unread: Vec<_> = unread.map(|file| self.first.varying.path(file)).collect();
        unread.sort();
        unread.dedup();
        if whole && !unread.is_empty() {
            remarks.push(Note::NeverRead(unread.join(", ")));
        }
        remarks
    }
}
