//! A crash during recovery. The recovery is a stream of its own, a **sequel**, all of whose states are held to the legal
//! versions and marks of the first crash. A state is red if a sequel of it has a red one.
//!
//! After a power cut, a sequel starts from the state's image. After a kill it starts with all that came before,
//! since what was not synced is still pending.

use super::course::{Course, Gathered};
use super::runner::ExecutionError;
use super::segment::CommandSegment;
use super::sequel_stream::RecordedRecovery;
use super::{CommandJudge, Examination, FailedRun};
use crate::model::{
    CallFault, Change, Count, Digest, Event, Exit, FileId, Image, Leaf, Plan, PreparedSegment, Query, Recovery,
    Segment, Stream, decimal,
};
use crate::ptrace::TraceError;
use crate::search::{Driver, Evidence, Judge, JudgeError, NamedQuery, Profile, Searched, SegmentJudge, Stop};
use std::fmt;
use std::sync::Arc;

/// What a sequel's judge must know besides the stream.
#[derive(Clone, Debug)]
pub struct Sequel {
    /// How many marks of the first stream came before the first crash.
    pub(super) marks: usize,
    /// How many of its own marks come before the recovery. The last of them stands for the crash.
    pub(super) opening_marks: usize,
    /// How many of those are the first stream's own.
    pub(super) shared_marks: usize,
    pub(super) crashes_left: u32,
}

/// What a further stream follows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SequelStep {
    /// It leaves this state. That is held to its segment's marks, or to so many of them.
    PowerCut(Count, Option<usize>),
    /// After so many events.
    Kill(usize),
    FailedCall(CallFault),
}

pub(super) struct SequelOutcome {
    /// What the commands printed on a red state, if there is one.
    pub red: Option<String>,
    /// All that it rests on in the image that it started from.
    pub queries: Vec<NamedQuery>,
    pub evidence: Evidence,
}

impl SequelStep {
    pub fn parse(text: &str) -> Option<Self> {
        match (text.strip_prefix("kill-"), text.split_once("-mark-")) {
            (Some(events), _) => events.parse().ok().map(Self::Kill),
            (_, Some((state, marks))) => Some(Self::PowerCut(decimal::parse(state)?, Some(marks.parse().ok()?))),
            _ => CallFault::parse(text)
                .map(Self::FailedCall)
                .or_else(|| Some(Self::PowerCut(decimal::parse(text)?, None))),
        }
    }
}

impl fmt::Display for SequelStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PowerCut(state, None) => write!(f, "{state}"),
            Self::PowerCut(state, Some(marks)) => write!(f, "{state}-mark-{marks}"),
            Self::Kill(events) => write!(f, "kill-{events}"),
            Self::FailedCall(fault) => fault.fmt(f),
        }
    }
}

/// Judges the states of a sequel. With no sequel, those of the first stream.
pub struct SequelJudge {
    judge: Arc<CommandJudge>,
    course: Arc<Course>,
    profile: Profile,
}

impl SequelJudge {
    pub fn new(judge: Arc<CommandJudge>, sequel: Option<(Arc<Plan>, Sequel)>) -> Self {
        let of_sequel = |(plan, sequel)| Arc::new(Course::of_sequel(plan, sequel, false));
        Self::of_course(judge.clone(), sequel.map_or(judge.first.clone(), of_sequel), judge.profile.lanes)
    }

    pub(super) fn of_course(judge: Arc<CommandJudge>, course: Arc<Course>, lanes: usize) -> Self {
        Self { profile: Profile { lanes, ..judge.profile.clone() }, judge, course }
    }

    pub(super) fn until_red(self, stop: &Stop) -> Result<Searched, JudgeError> {
        let mut driver = Driver::default();
        (driver.fail_fast, driver.bound) = (true, self.judge.runner.commands.later_bound);
        let plan = self.course.plan.clone();
        driver.judge(&(Arc::new(self) as Arc<dyn Judge>), &plan, stop)
    }

    /// Judges an inner stream up to its first red state. Also gives how many executions that took.
    pub(super) fn outcome(
        self,
        unjudged: impl Fn(String) -> ExecutionError,
        stop: &Stop,
    ) -> Result<(SequelOutcome, u64), ExecutionError> {
        let course = self.course.clone();
        let searched = self.until_red(stop).map_err(|error| unjudged(error.to_string()))?;
        let Gathered { queries, evidence, output, .. } = std::mem::take(&mut *course.gathered.lock());
        let red = match searched.totals.by_reason.into_keys().next() {
            _ if searched.totals.red != Count::ZERO => Some(output.unwrap_or_default()),
            Some(reason) => return Err(unjudged(reason)),
            None if searched.is_covered => None,
            None => return Err(TraceError::Stopped.into()),
        };
        Ok((SequelOutcome { red, queries, evidence }, searched.executions))
    }

    /// Runs that very state, and also without `--recover`.
    pub fn examine(
        &self,
        prepared: Arc<PreparedSegment>,
        mask: &[u32],
        stop: &Stop,
    ) -> Result<Examination, JudgeError> {
        let calls = self.course.sequel.is_none().then(|| self.judge.failed_calls(stop)).transpose();
        let calls = calls.map_err(|error| JudgeError::Unjudged(error.to_string()))?.flatten();
        CommandSegment::new(self.judge.clone(), self.course.clone(), prepared, calls).examine(mask, stop)
    }

    /// The run in which one call fails.
    pub fn failed_run(&self, fault: CallFault, stop: &Stop) -> Result<(Stream, FailedRun), JudgeError> {
        let run = self.course.sequel.is_none().then(|| self.judge.record_failed_run(fault, stop)).transpose();
        let run = run.map_err(|error| JudgeError::Fatal(error.to_string()))?.flatten();
        run.ok_or_else(|| JudgeError::Fatal(format!("the stream has no failed call {fault}; see --fail-calls")))
    }

    /// The recovery from one crash of this stream.
    pub fn sequel(&self, step: &SequelStep, stop: &Stop) -> Result<(Stream, Sequel), JudgeError> {
        let Course { plan, crashes_left, can_be_killed, .. } = &*self.course;
        let recorded = match step {
            _ if *crashes_left == 0 => {
                return Err(JudgeError::Fatal("no further crash was asked for; see --crashes".into()));
            }
            SequelStep::PowerCut(state, marks)
                if let Some(segment) = plan.locate(state)
                    && marks
                        .is_none_or(|marks| *state == segment.first && segment.earlier_marks().contains(&marks)) =>
            {
                let prepared = PreparedSegment::new(plan.clone(), segment.index);
                let image = prepared.image(&prepared.radices.mask(&(state - &segment.first)));
                self.judge.after_power_cut(
                    &self.course,
                    &image,
                    self.course.marks(marks.unwrap_or(segment.marks)),
                    stop,
                )
            }
            SequelStep::Kill(events)
                if *can_be_killed && (self.course.start..=plan.stream.events.len()).contains(events) =>
            {
                self.judge.after_kill(&self.course, *events, stop)
            }
            _ => return Err(JudgeError::Fatal(format!("the stream has no crash {step}"))),
        };
        recorded
            .map(|(recovery, sequel)| (recovery.stream, sequel))
            .map_err(|error| JudgeError::Fatal(error.to_string()))
    }
}

impl Judge for SequelJudge {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    /// Its verdicts are kept in no store that outlasts it.
    fn context(&self, _: &Segment) -> Digest {
        Digest::of(&())
    }

    fn open(self: Arc<Self>, prepared: Arc<PreparedSegment>) -> Result<Box<dyn SegmentJudge>, JudgeError> {
        Ok(Box::new(CommandSegment::new(self.judge.clone(), self.course.clone(), prepared, None)))
    }
}

impl CommandJudge {
    pub(super) fn after_power_cut(
        &self,
        course: &Course,
        image: &Image,
        marks: usize,
        stop: &Stop,
    ) -> Result<(RecordedRecovery, Sequel), ExecutionError> {
        let inodes = (0..course.plan.stream.base.len() as u32).map(|file| image.inode(FileId(file)).clone());
        let start = (image, &self.plan.stream.marks_file(marks)[..]);
        let recovery = self.runner.record_recovery(Stream::new(inodes.collect()), "power cut", start, stop)?;
        Ok((recovery, Sequel { marks, opening_marks: 1, shared_marks: 0, crashes_left: course.crashes_left - 1 }))
    }

    pub(super) fn after_kill(
        &self,
        course: &Course,
        events: usize,
        stop: &Stop,
    ) -> Result<(RecordedRecovery, Sequel), ExecutionError> {
        let mut earlier = course.plan.stream.clone();
        earlier.events.truncate(events);
        earlier.sites.of_events.split_off(&events);
        let own_marks = earlier.marks().count();
        let marks = course.marks(own_marks);
        let start = (&course.plan.crash_free(events), &self.plan.stream.marks_file(marks)[..]);
        let recovery = self.runner.record_recovery(earlier, "kill", start, stop)?;
        let shared_marks = course.sequel.as_ref().map_or(own_marks, |sequel| sequel.shared_marks);
        Ok((
            recovery,
            Sequel { marks, opening_marks: own_marks + 1, shared_marks, crashes_left: course.crashes_left - 1 },
        ))
    }

    /// Judges a sequel up to its first red state. Also gives how many executions that took.
    /// `crashed` is the leaf of the state that it starts from.
    pub(super) fn judge_sequel(
        self: &Arc<Self>,
        (RecordedRecovery { stream, statuses }, sequel): (RecordedRecovery, Sequel),
        crashed: &Leaf,
        stop: &Stop,
    ) -> Result<(SequelOutcome, u64), ExecutionError> {
        if statuses.is_some_and(|recorded| recorded != shell_statuses(crashed)) {
            return Err(ExecutionError::Recovery("the commands end otherwise when they are recorded".into()));
        }
        let plan = Plan::new(stream, self.plan.model).map_err(|error| ExecutionError::Recovery(error.to_string()))?;
        let course = Arc::new(Course::of_sequel(Arc::new(plan), sequel, true));
        course.note(&needs(&course.plan.stream.events[course.start..]), &Evidence::default());
        // The lanes are taken by the first stream's states, and one lane asks its queries in a fixed order.
        let (outcome, executions) =
            SequelJudge::of_course(self.clone(), course, 1).outcome(ExecutionError::Recovery, stop)?;
        Ok((outcome, executions + 1))
    }
}

fn shell_statuses(leaf: &Leaf) -> Vec<i32> {
    let Some(Recovery::Commands { recover, check, dump, .. }) = leaf.verdict().map(|it| it.recoveries[0]) else {
        return Vec::new();
    };
    let status = |exit| match exit {
        Exit::Code(code) => Some(code),
        Exit::Signal(signal) => Some(128 + signal),
        Exit::TimedOut => None,
    };
    [recover, check, dump].into_iter().flatten().filter_map(status).collect()
}

/// What a recovery's operations depend on, though it may never have asked: whether a write grows a file decides how
/// that can tear, and a change of size or mode that changes nothing is no operation.
fn needs(events: &[Event]) -> Vec<NamedQuery> {
    let need = |event: &Event| match event {
        Event::Operation(operation) => match operation.change {
            Change::Write { file, .. } | Change::Resize { file, .. } | Change::Extend { file, .. } => {
                Some(Query::Size { file, within: 0..u64::MAX })
            }
            Change::Attributes { file, .. } => Some(Query::Access(file)),
            Change::Names { .. } => None,
        },
        _ => None,
    };
    events.iter().filter_map(need).map(|query| (query, "recovery's change")).collect()
}
