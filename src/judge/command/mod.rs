//! Judges states by running the user's commands in a private copy of each, or of one in each class.

mod legal;
mod outside;
mod runner;
mod segment;
mod settings;
mod version;
mod vet;

pub use segment::Examination;
pub use settings::Commands;

use super::{
    Evidence, Grain, Judge, JudgeError, Profile, SegmentJudge, Stop,
    classes::{Asked, Atlas, Memory},
};
use crate::{
    model::{BitName, Digest, Event, Image, Plan, Query, Scene, Segment, Time},
    record::Origin,
    trace::{Bench, Isolation},
};
use legal::Versions;
use runner::{Ending, Execution, Runner, Trial};
use std::sync::{Arc, RwLock, atomic::AtomicBool};

const CORRUPT: usize = 0;
const LOST: usize = 1;

/// How much of an execution's output is remembered, in characters.
const KEPT_OUTPUT: usize = 4000;

pub struct CommandJudge {
    runner: Runner,
    plan: Arc<Plan>,
    profile: Profile,
    parts: version::Parts,
    notes: Vec<String>,
    atlas: Atlas,
    versions: Versions,
    memory: Memory<Arc<Known>>,
}

/// An execution, as it is remembered for other states that would give the same.
struct Known {
    ending: Ending,
    output: String,
    evidence: Evidence,
    /// A second execution ended alike.
    confirmed: AtomicBool,
}

impl CommandJudge {
    /// A judge that can examine states. To judge a stream it must first be [vetted](Self::vet).
    pub fn new(commands: Commands, plan: Arc<Plan>, origin: &Origin, jobs: usize) -> Result<Self, JudgeError> {
        let commands = Commands { shader: None, ..commands };
        commands.validate()?;
        let mut notes = Vec::new();
        let isolation = Isolation::in_namespaces().unwrap_or_else(|why| {
            notes.push(format!(
                "There are no namespaces here ({why}), so each execution runs in a temporary folder, \
                 $TEARLINE_JOB, and all share the machine's network."
            ));
            Isolation::Folder
        });
        let (environment, lanes) = (version::environment(&commands), jobs.max(1));
        let parts = version::parts(&commands, &environment, isolation);
        let place = if isolation == Isolation::Folder { "temporary folders" } else { "namespaces" };
        let bits = [
            ("corrupt", "The check fails, the dump shows no version ever promised, or a command times out even alone"),
            ("lost", "The dump shows a version older than the last mark's"),
        ];
        let profile = Profile {
            backend: "command".into(),
            adapter: format!("{lanes} job{} in {place}", if lanes == 1 { "" } else { "s" }),
            version: Digest::of(&parts),
            bits: bits.map(|(name, meaning)| BitName { name: name.into(), meaning: meaning.into() }).into(),
            grain: Grain::Class,
            lanes,
        };
        let times =
            plan.stream.events.iter().filter_map(|it| if let Event::Operation(it) = it { it.time } else { None });
        let now = times.max().map(|last| Time { seconds: last.seconds.saturating_add(2), nanoseconds: 0 });
        let (is_device, bench) = (origin.is_log(), Bench::new(isolation).starting_at(now));
        let runner =
            Runner { commands, environment, bench, is_device, machine: RwLock::new(()), watch: Default::default() };
        let (atlas, versions) = (Atlas::new(&plan.stream), Versions::new(&plan.stream, origin));
        Ok(Self { runner, plan, profile, parts, notes, atlas, versions, memory: Memory::default() })
    }

    /// Runs every state, and shares no verdict with a judge that uses classes.
    pub fn state_by_state(mut self) -> Self {
        self.profile.grain = Grain::Block(1);
        self
    }

    /// What a reader of the verdicts should know about the judge, a sentence each.
    pub fn notes(&self) -> Vec<String> {
        self.notes.clone()
    }

    fn trial<'a>(&'a self, image: Image, marks: &'a [u8], stop: &'a Stop) -> Trial<'a> {
        Trial { runner: &self.runner, image, marks, stop, timeout: self.runner.commands.timeout, executions: 0 }
    }

    /// Boils an execution down, and remembers it. A time-out might not be the same another time.
    fn learn(&self, execution: &Execution, image: &Image, marks: usize) -> (Arc<Known>, Vec<Asked>) {
        let (sight, queries) = (&execution.sight, self.atlas.narrow(&execution.sight.queries));
        let read = queries.iter().flat_map(|(query, _)| match query {
            Query::Bytes { file, .. } | Query::Size { file, .. } => vec![*file],
            Query::Everything => self.atlas.written_files().collect(),
            _ => Vec::new(),
        });
        let (doubts, outside) = (sight.doubt.iter().cloned().collect(), execution.outside.clone());
        let known = Arc::new(Known {
            ending: execution.ending(),
            output: execution.transcript().chars().take(KEPT_OUTPUT).collect(),
            evidence: Evidence { read: read.collect(), doubts, outside },
            confirmed: AtomicBool::new(false),
        });
        if self.profile.grain == Grain::Class && !known.ending.timed_out() {
            self.memory.remember(image, marks, &queries, known.clone());
        }
        (known, queries)
    }
}

impl Judge for CommandJudge {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    /// The marks so far are already in a segment's identity.
    fn context(&self, segment: &Segment) -> Digest {
        Digest::of(&(self.runner.is_device, self.profile.grain, self.versions.identity(segment.marks)))
    }

    fn open(self: Arc<Self>, scene: Arc<Scene>) -> Result<Box<dyn SegmentJudge>, JudgeError> {
        Ok(Box::new(segment::Opened::new(self, scene)))
    }

    fn parts(&self) -> version::Parts {
        self.parts.clone()
    }

    fn remarks(&self, evidence: &Evidence, whole: bool) -> Vec<String> {
        let doubt = |call| format!("Everything counted as read, so states were run one by one, after: {call}.");
        let mut remarks: Vec<_> = evidence.doubts.iter().take(3).map(doubt).collect();
        remarks.extend(self.runner.watch.restless().map(|file| {
            format!(
                "{file:?} changed, and the commands open it to write. The verdicts hold only if it has no say in them."
            )
        }));
        remarks.extend(self.runner.watch.contested().map(|file| {
            format!("Each execution writes {file:?} and reads it back, so they ran one at a time; mktemp avoids that.")
        }));
        let unread = self.atlas.written_files().filter(|file| !evidence.read.contains(file));
        let mut unread: Vec<_> = unread.map(|file| self.atlas.path(file)).collect();
        unread.sort();
        unread.dedup();
        if whole && !unread.is_empty() {
            remarks.push(format!("Written, and read by no judge: {}.", unread.join(", ")));
        }
        remarks
    }
}
