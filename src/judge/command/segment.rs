//! Judges one state of a segment, and with it the state's class.

use super::runner::{ExecutionError, StateRunner};
use super::settings::CommandKind;
use super::{CachedExecution, CommandJudge, DumpDiff};
use crate::model::{Block, Cube, Diagram, Leaf, Observation, PreparedSegment, Query, Recovery, Verdict};
use crate::ptrace::TraceError;
use crate::search::{Evidence, FLAKY, JudgeError, JudgeOutput, NamedQuery, Resolver, SegmentJudge, Stop, WorkUnit};
use std::sync::Arc;
use std::sync::atomic::Ordering;

pub(super) struct CommandSegment {
    judge: Arc<CommandJudge>,
    prepared: Arc<PreparedSegment>,
    resolver: Resolver,
    marks: Vec<u8>,
}

/// A close look at one state.
#[derive(Clone, Debug)]
pub struct Examination {
    /// As judging stores it, with no second recovery outcome.
    pub verdict: Verdict,
    pub without_recover: Recovery,
    /// How each command ended, and what it printed.
    pub output: String,
    pub diff: Option<DumpDiff>,
    /// The states that would give this very run.
    pub class: Cube,
}

struct Earlier {
    leaf: Leaf,
    output: String,
}

fn passes(leaf: &Leaf) -> bool {
    leaf.verdict().is_some_and(|verdict| !verdict.is_red())
}

impl CommandSegment {
    pub fn new(judge: Arc<CommandJudge>, prepared: Arc<PreparedSegment>) -> Self {
        let marks = prepared.plan.stream.marks_file(prepared.segment().marks);
        Self { resolver: Resolver::new(prepared.clone()), marks, judge, prepared }
    }

    fn judge_class(&self, mask: &[u32], runner: &mut StateRunner) -> Result<JudgeOutput, ExecutionError> {
        let judge = &self.judge;
        let marks = self.prepared.segment().marks;
        let (cached, queries) = judge.recall_or_run(runner, marks)?;
        let leaf = judge.confirmed(&cached, marks, runner)?;
        let mut judged = match judge.profile.unit {
            WorkUnit::Class => self.class_of(mask, &queries, leaf),
            _ => self.only(mask, leaf),
        };
        judged.evidence = cached.evidence.clone();
        judged.evidence.doubts.extend(cached.suspicions.iter().filter(|_| passes(judged.verdicts.get(mask))).cloned());
        judged.output = judged.verdicts.get(mask).is_red().then(|| cached.output.clone());
        let first = vec![0; mask.len()];
        let latest = judged.verdicts.get(&first);
        if let Some(earlier) = judge.earlier(&self.prepared, latest, &queries, runner, &mut judged.evidence)? {
            let class = std::mem::replace(&mut judged.verdicts, self.only(&first, earlier.leaf).verdicts);
            judged.verdicts.fill(&class);
        }
        Ok(judged)
    }

    fn class_of(&self, mask: &[u32], queries: &[NamedQuery], leaf: Leaf) -> JudgeOutput {
        let (mut observations, mut causes) = (Vec::new(), Vec::new());
        for (query, call) in queries {
            observations.extend(self.resolver.observe(mask, query));
            if causes.len() < observations.len() {
                causes.resize(observations.len(), format!("{call} of {}", self.judge.varying.subject(query)).into());
            }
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
        let mut runner = self.judge.runner(self.prepared.image(&block.first), &self.marks, stop);
        let judged = self.judge_class(&block.first, &mut runner).or_else(|error| match error {
            ExecutionError::Trace(TraceError::Stopped) => Ok(self.only(&block.first, Leaf::Open)),
            _ if error.is_usage() => Err(JudgeError::Fatal(error.to_string())),
            // Any other state would be judged by the changed file too.
            ExecutionError::Changed(_) => Ok(self.class_of(&block.first, &[], Leaf::Unjudged(error.to_string()))),
            _ => Ok(self.only(&block.first, Leaf::Unjudged(error.to_string()))),
        })?;
        Ok(JudgeOutput { executions: runner.executions, ..judged })
    }
}

impl CommandJudge {
    /// Runs that very state, and also without `--recover`.
    pub fn examine(
        &self,
        prepared: Arc<PreparedSegment>,
        mask: &[u32],
        stop: &Stop,
    ) -> Result<Examination, JudgeError> {
        let unjudged = |error: ExecutionError| JudgeError::Unjudged(error.to_string());
        let marks = prepared.segment().marks;
        let file = self.plan.stream.marks_file(marks);
        let mut runner = self.runner(prepared.image(mask), &file, stop);
        let execution = runner.run_alone_if_needed(CommandKind::Recover).map_err(unjudged)?;
        let (cached, queries) = self.learn(&execution, &runner.image, marks);
        let mut leaf = self.confirmed(&cached, marks, &mut runner).map_err(unjudged)?;
        let mut output = execution.transcript();
        let resolver = Resolver::new(prepared.clone());
        let mut observations: Vec<_> = queries.iter().flat_map(|(query, _)| resolver.observe(mask, query)).collect();
        if mask.iter().all(|value| *value == 0)
            && let Some(earlier) =
                self.earlier(&prepared, &leaf, &queries, &mut runner, &mut Evidence::default()).map_err(unjudged)?
        {
            (leaf, output, observations) =
                (earlier.leaf, earlier.output, Observation::exactly(&prepared.radices, mask));
        }
        let verdict = match leaf {
            Leaf::Judged(verdict) => verdict,
            Leaf::Unjudged(reason) => return Err(JudgeError::Unjudged(reason)),
            _ => unreachable!("an execution gives a verdict or a reason"),
        };
        let bare = match self.runner.commands.recover {
            Some(_) => {
                runner.run_alone_if_needed(CommandKind::Check).and_then(|bare| self.verdict(bare.ending(), marks, stop))
            }
            None => Ok(verdict),
        };
        let without_recover = bare.map_err(unjudged)?.recoveries[0];
        let class = Cube::of(&observations);
        let diff = self.dump_diff(&execution, &verdict, marks, stop).map_err(unjudged)?;
        Ok(Examination { verdict, without_recover, output, diff, class })
    }

    fn recall_or_run(
        &self,
        runner: &mut StateRunner,
        marks: usize,
    ) -> Result<(Arc<CachedExecution>, Vec<NamedQuery>), ExecutionError> {
        match self.cache.recall(&runner.image, marks) {
            Some(recalled) => Ok(recalled),
            None => Ok(self.learn(&runner.run_quickly()?, &runner.image, marks)),
        }
    }

    /// State 0 may have been on disk, with nothing pending, while marks were given. If its `latest` leaf is green and
    /// its run asked for the marks, it must also pass with each earlier set of them. Gives the first that fails.
    fn earlier(
        &self,
        prepared: &PreparedSegment,
        latest: &Leaf,
        queries: &[NamedQuery],
        own: &mut StateRunner,
        evidence: &mut Evidence,
    ) -> Result<Option<Earlier>, ExecutionError> {
        let asked = queries.iter().any(|(query, _)| matches!(query, Query::Marks | Query::Everything));
        let Some(since) = prepared.segment().settled_since.filter(|_| asked && passes(latest)) else { return Ok(None) };
        let image = prepared.image(&vec![0; prepared.radices.len()]);
        for marks in since..prepared.segment().marks {
            let file = self.plan.stream.marks_file(marks);
            let mut runner = self.runner(image.clone(), &file, own.stop);
            let (cached, _) = self.recall_or_run(&mut runner, marks)?;
            let leaf = self.confirmed(&cached, marks, &mut runner)?;
            own.executions += runner.executions;
            evidence.add(&cached.evidence);
            if leaf.verdict().is_none_or(Verdict::is_red) {
                let output =
                    format!("This image was on disk before mark {} too, and then:\n{}", marks + 1, cached.output);
                return Ok(Some(Earlier { leaf, output }));
            }
        }
        Ok(None)
    }

    /// The leaf of an execution. If it was due for a repeat, that agreed. A time-out has already had one.
    fn confirmed(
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
