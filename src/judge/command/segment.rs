//! Judges one state of a segment, and with it the state's class.

use super::course::Course;
use super::failed_calls::FailedCalls;
use super::moments::{self, RedSequel};
use super::runner::{ExecutionError, StateRunner};
use super::settings::CommandKind;
use super::{CachedExecution, CommandJudge, SequelStep};
use crate::model::{Bits, Block, Cube, Diagram, Leaf, Mask, Observation, PreparedSegment, Query, Verdict};
use crate::ptrace::TraceError;
use crate::search::{
    Evidence, FLAKY, JudgeError, JudgeOutput, NamedQuery, Pass, Resolver, SegmentJudge, Stop, WorkUnit,
};
use std::sync::Arc;
use std::sync::atomic::Ordering;

pub(super) struct CommandSegment {
    pub judge: Arc<CommandJudge>,
    pub course: Arc<Course>,
    pub prepared: Arc<PreparedSegment>,
    pub resolver: Resolver,
    /// How many of the first stream's marks its states are held to, and the file of those.
    pub marks: usize,
    pub marks_file: Vec<u8>,
    /// The kills and failed calls that come at the moment of one of its states, each with that state.
    pub moments: Vec<(SequelStep, Mask)>,
    pub calls: Option<Arc<FailedCalls>>,
    inherited: Option<Cube>,
}

pub(super) fn passes(leaf: &Leaf) -> bool {
    leaf.verdict().is_some_and(|verdict| !verdict.is_red())
}

/// A state's leaf once its sequels are judged, with the first that is red.
pub(super) fn with_sequel(
    own: &Leaf,
    red: Result<Option<RedSequel>, ExecutionError>,
) -> Result<(Leaf, Option<RedSequel>), ExecutionError> {
    use ExecutionError::{FailedCall, Postponed, Recovery, RedAnyway};
    match (red, own) {
        (Ok(Some(red)), Leaf::Judged(verdict)) => Ok((Leaf::Judged(Verdict { bits: red.bits, ..*verdict }), Some(red))),
        (Ok(_), _) => Ok((own.clone(), None)),
        (Err(error @ (Recovery(_) | FailedCall(_) | Postponed | RedAnyway)), _) => {
            Ok((Leaf::Unjudged(error.to_string()), None))
        }
        (Err(error), _) => Err(error),
    }
}

impl CommandSegment {
    pub fn new(
        judge: Arc<CommandJudge>,
        course: Arc<Course>,
        prepared: Arc<PreparedSegment>,
        calls: Option<Arc<FailedCalls>>,
    ) -> Self {
        let marks = course.marks(prepared.segment().marks);
        Self {
            resolver: Resolver::new(prepared.clone()),
            marks,
            marks_file: judge.plan.stream.marks_file(marks),
            moments: moments::of(&course, prepared.segment(), calls.as_deref()),
            inherited: course.inherited(prepared.segment()),
            calls,
            judge,
            course,
            prepared,
        }
    }

    fn judge_class(&self, mask: &[u32], pass: Pass, runner: &mut StateRunner) -> Result<JudgeOutput, ExecutionError> {
        let judge = &self.judge;
        let (cached, mut queries) = judge.recall_or_run(&self.course, runner, self.marks)?;
        let (own, mut evidence) = (judge.confirmed(&cached, self.marks, runner)?, cached.evidence.clone());
        evidence.doubts.extend(cached.suspicions.iter().filter(|_| passes(&own)).cloned());
        let postpones = pass == Pass::FirstCrashes && passes(&own);
        let red = match postpones && self.course.crashes_left > 0 {
            true => Err(ExecutionError::Postponed),
            false => self.after_power_cut((mask, self.marks), &own, &mut queries, runner, &mut evidence),
        };
        let (leaf, broken) = with_sequel(&own, red)?;
        let mut judged = match judge.profile.unit {
            WorkUnit::Class => self.class_of(mask, &queries, leaf.clone()),
            _ => self.only(mask, leaf.clone()),
        };
        judged.output = leaf.is_red().then(|| broken.map_or_else(|| cached.output.clone(), |red| red.output));
        if passes(&leaf) {
            let red = match postpones && self.moments.iter().any(|(_, state)| state == mask) {
                true => Err(ExecutionError::Postponed),
                false => self.at_its_moments(mask, &own, runner, &mut evidence),
            };
            let (leaf, broken) = with_sequel(&own, red)?;
            if leaf != own {
                self.except(&mut judged.verdicts, mask, leaf);
            }
            self.keep_output(broken.map(|red| red.output));
        }
        let first = vec![0; mask.len()];
        if passes(&own)
            && let Some(earlier) = self.earlier(judged.verdicts.get(&first), &queries, runner, &mut evidence)?
        {
            self.except(&mut judged.verdicts, &first, earlier.leaf);
        }
        Ok(JudgeOutput { evidence, ..judged })
    }

    /// Gives one state of a class a leaf of its own.
    fn except(&self, verdicts: &mut Diagram, state: &[u32], leaf: Leaf) {
        let class = std::mem::replace(verdicts, Diagram::of_state(&self.prepared.radices, state, leaf));
        verdicts.fill(&class);
    }

    /// The recovery from a state after so many marks, if that has a red state. What that rests on joins `queries`.
    pub(super) fn after_power_cut(
        &self,
        (mask, marks): (&[u32], usize),
        leaf: &Leaf,
        queries: &mut Vec<NamedQuery>,
        runner: &mut StateRunner,
        evidence: &mut Evidence,
    ) -> Result<Option<RedSequel>, ExecutionError> {
        let (judge, course) = (&self.judge, &*self.course);
        if course.crashes_left == 0 || !passes(leaf) {
            return Ok(None);
        }
        let outcome;
        (outcome, *queries) = match course.after_power_cuts.recall(&runner.image, marks) {
            Some(recalled) => recalled,
            None => {
                let sequel = judge.after_power_cut(course, &runner.image, marks, runner.stop)?;
                let (outcome, executions) = judge.judge_sequel(sequel, leaf, runner.stop)?;
                runner.executions += executions;
                course.note(&outcome.queries, &outcome.evidence);
                let all = course
                    .varying
                    .narrow(&[&[(Query::Marks, "the legal versions")], &queries[..], &outcome.queries].concat());
                let outcome = Arc::new(outcome);
                if judge.profile.unit == WorkUnit::Class {
                    course.after_power_cuts.remember(&runner.image, marks, &all, outcome.clone());
                }
                (outcome, all)
            }
        };
        evidence.add(&outcome.evidence);
        evidence.read.extend(queries.iter().filter_map(|(query, _)| match query {
            Query::Bytes { file, .. } => Some(*file),
            _ => None,
        }));
        let state = || self.prepared.radices.offset(mask) + &self.prepared.segment().first;
        let step = || SequelStep::PowerCut(state(), (marks != self.marks).then_some(marks));
        Ok(outcome.red.as_ref().map(|output| RedSequel::of_recovery(step(), output)))
    }

    fn keep_output(&self, output: Option<String>) {
        let kept = &mut self.course.gathered.lock().output;
        *kept = kept.take().or(output);
    }

    fn class_of(&self, mask: &[u32], queries: &[NamedQuery], leaf: Leaf) -> JudgeOutput {
        let (mut observations, mut causes) = (Vec::new(), Vec::new());
        for (query, call) in queries {
            observations.extend(self.resolver.observe(mask, query));
            if causes.len() < observations.len() {
                causes.resize(observations.len(), format!("{call} of {}", self.course.varying.subject(query)).into());
            }
        }
        if passes(&leaf) {
            self.leave_out_moments(mask, &mut observations);
        }
        let verdicts = Diagram::of_cube(&self.prepared.radices, &Cube::of(&observations), leaf);
        assert_ne!(*verdicts.get(mask), Leaf::Open, "a class holds the state that was run");
        JudgeOutput { observations, causes, ..JudgeOutput::new(verdicts, 0) }
    }

    fn only(&self, mask: &[u32], leaf: Leaf) -> JudgeOutput {
        let radices = &self.prepared.radices;
        JudgeOutput {
            observations: Observation::exactly(radices, mask),
            ..JudgeOutput::new(Diagram::of_state(radices, mask, leaf), 0)
        }
    }
}

impl SegmentJudge for CommandSegment {
    fn judge(&self, block: &Block, stop: &Stop) -> Result<JudgeOutput, JudgeError> {
        self.judge_in(Pass::Whole, block, stop)
    }

    fn judge_first_crash(&self, block: &Block, stop: &Stop) -> Result<JudgeOutput, JudgeError> {
        self.judge_in(Pass::FirstCrashes, block, stop)
    }
}

impl CommandSegment {
    fn judge_in(&self, pass: Pass, block: &Block, stop: &Stop) -> Result<JudgeOutput, JudgeError> {
        let passed = Leaf::Judged(Verdict::of_bits(Bits::NONE));
        let inherited = self.inherited.as_ref().map(|cube| Diagram::of_cube(&self.prepared.radices, cube, passed));
        if let Some(all) = inherited.clone().filter(|it| it.leaves().all(|leaf| *leaf != Leaf::Open)) {
            return Ok(JudgeOutput::new(all, 0));
        }
        let mut runner = self.judge.runner(self.prepared.image(&block.first), &self.marks_file, stop);
        let mut judged = self.judge_class(&block.first, pass, &mut runner).or_else(|error| match error {
            ExecutionError::Trace(TraceError::Stopped) => Ok(self.only(&block.first, Leaf::Open)),
            _ if error.is_usage() => Err(JudgeError::Fatal(error.to_string())),
            // Any other state would be judged by the changed file too.
            ExecutionError::Changed(_) => Ok(self.class_of(&block.first, &[], Leaf::Unjudged(error.to_string()))),
            _ => Ok(self.only(&block.first, Leaf::Unjudged(error.to_string()))),
        })?;
        if let Some(inherited) = inherited {
            let class = std::mem::replace(&mut judged.verdicts, inherited);
            judged.verdicts.fill(&class);
        }
        if judged.verdicts.leaves().any(Leaf::is_red) {
            self.keep_output(judged.output.clone());
        }
        Ok(JudgeOutput { executions: runner.executions, ..judged })
    }
}

impl CommandJudge {
    pub(super) fn recall_or_run(
        &self,
        course: &Course,
        runner: &mut StateRunner,
        marks: usize,
    ) -> Result<(Arc<CachedExecution>, Vec<NamedQuery>), ExecutionError> {
        match course.cache.recall(&runner.image, marks) {
            Some(recalled) => Ok(recalled),
            None => Ok(self.learn(course, &runner.run_quickly()?, &runner.image, marks)),
        }
    }

    /// The leaf of an execution. If it was due for a repeat, that agreed. A time-out has already had one.
    pub(super) fn confirmed(
        &self,
        cached: &CachedExecution,
        marks: usize,
        runner: &mut StateRunner,
    ) -> Result<Leaf, ExecutionError> {
        let verdict = self.verdict(cached.ending, marks, runner.stop)?;
        if let Some(reason) = cached.flaky.get() {
            return Ok(Leaf::Unjudged(reason.clone()));
        }
        let is_due = !cached.ending.timed_out() && !cached.confirmed.load(Ordering::Relaxed);
        if is_due && self.repeats.is_due(verdict.is_red(), self.plan.identity) {
            let again = self.verdict(runner.run_alone_if_needed(CommandKind::Recover)?.ending(), marks, runner.stop)?;
            if again != verdict {
                self.repeats.flaked();
                let [first, second] = [verdict, again].map(|verdict| verdict.recoveries[0]);
                let reason = format!("{FLAKY}: on one state, first {first}, and then {second}");
                return Ok(Leaf::Unjudged(cached.flaky.get_or_init(|| reason).clone()));
            }
        }
        cached.confirmed.store(true, Ordering::Relaxed);
        self.leaf(verdict, cached.ending, marks, runner.stop)
    }
}
