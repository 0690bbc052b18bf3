//! Judges one state of a segment, and with it the state's class.

use super::{
    CachedExecution, CommandJudge,
    runner::{ExecutionError, StateRunner},
    settings::CommandKind,
};
use crate::model::{Block, Cube, Diagram, Digest, Leaf, Observation, PreparedSegment, Query, Recovery, Verdict};
use crate::ptrace::TraceError;
use crate::search::{Evidence, FLAKY, JudgeError, JudgeOutput, NamedQuery, Resolver, SegmentJudge, Stop, WorkUnit};
use std::sync::{Arc, atomic::Ordering};

pub(super) struct CommandSegment {
    judge: Arc<CommandJudge>,
    scene: Arc<PreparedSegment>,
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
    /// The states that would give this very run.
    pub class: Cube,
}

struct Earlier {
    leaf: Leaf,
    output: String,
}

/// Of a run's green executions the first few are repeated, and then one in so many, with the stream as the seed.
const FIRST_REPEATED: u64 = 8;
const ONE_REPEATED_IN: u8 = 32;

fn passes(leaf: &Leaf) -> bool {
    leaf.verdict().is_some_and(|verdict| !verdict.is_red())
}

impl CommandSegment {
    pub fn new(judge: Arc<CommandJudge>, scene: Arc<PreparedSegment>) -> Self {
        let marks = scene.plan.stream.marks_file(scene.segment().marks);
        Self { resolver: Resolver::new(scene.clone()), marks, judge, scene }
    }

    fn rule(&self, mask: &[u32], trial: &mut StateRunner) -> Result<JudgeOutput, ExecutionError> {
        let (judge, marks) = (&self.judge, self.scene.segment().marks);
        let (known, queries) = judge.recall_or_run(trial, marks)?;
        let leaf = judge.confirmed(&known, marks, trial)?;
        let mut ruling = match judge.profile.unit {
            WorkUnit::Class => self.class_of(mask, &queries, leaf),
            _ => self.only(mask, leaf),
        };
        ruling.evidence = known.evidence.clone();
        ruling.evidence.doubts.extend(known.lapses.iter().filter(|_| passes(ruling.verdicts.get(mask))).cloned());
        ruling.output = ruling.verdicts.get(mask).is_red().then(|| known.output.clone());
        let first = vec![0; mask.len()];
        let latest = ruling.verdicts.get(&first);
        if let Some(earlier) = judge.earlier(&self.scene, latest, &queries, trial, &mut ruling.evidence)? {
            let class = std::mem::replace(&mut ruling.verdicts, self.only(&first, earlier.leaf).verdicts);
            ruling.verdicts.fill(&class);
        }
        Ok(ruling)
    }

    fn class_of(&self, mask: &[u32], queries: &[NamedQuery], leaf: Leaf) -> JudgeOutput {
        let (mut observations, mut causes) = (Vec::new(), Vec::new());
        for (query, call) in queries {
            observations.extend(self.resolver.observe(mask, query));
            if causes.len() < observations.len() {
                causes.resize(observations.len(), format!("{call} of {}", self.judge.atlas.subject(query)).into());
            }
        }
        let verdicts = Diagram::of_cube(&self.scene.radices, &Cube::of(&observations), leaf);
        JudgeOutput { observations, causes, ..JudgeOutput::new(verdicts, 0) }
    }

    fn only(&self, mask: &[u32], leaf: Leaf) -> JudgeOutput {
        let radices = &self.scene.radices;
        JudgeOutput {
            observations: Observation::exactly(radices, mask),
            ..JudgeOutput::new(Diagram::of_state(radices, mask, leaf), 0)
        }
    }
}

impl SegmentJudge for CommandSegment {
    fn judge(&self, block: &Block, stop: &Stop) -> Result<JudgeOutput, JudgeError> {
        let mut trial = self.judge.trial(self.scene.image(&block.first), &self.marks, stop);
        let ruling = self.rule(&block.first, &mut trial).or_else(|error| match error {
            ExecutionError::Trace(TraceError::Stopped) => Ok(self.only(&block.first, Leaf::Open)),
            ExecutionError::Untested(_) | ExecutionError::Trace(TraceError::Refused(_) | TraceError::Unlayered(_)) => {
                Err(JudgeError::Fatal(error.to_string()))
            }
            ExecutionError::Trace(_) => Ok(self.only(&block.first, Leaf::Unjudged(error.to_string()))),
            // Any other state would be judged by the changed file too.
            ExecutionError::Changed(_) => Ok(self.class_of(&block.first, &[], Leaf::Unjudged(error.to_string()))),
        })?;
        Ok(JudgeOutput { executions: trial.executions, ..ruling })
    }
}

impl CommandJudge {
    /// Runs that very state, and also without `--recover`.
    pub fn examine(&self, scene: Arc<PreparedSegment>, mask: &[u32], stop: &Stop) -> Result<Examination, JudgeError> {
        let unjudged = |error: ExecutionError| JudgeError::Unjudged(error.to_string());
        let marks = scene.segment().marks;
        let file = self.plan.stream.marks_file(marks);
        let mut trial = self.trial(scene.image(mask), &file, stop);
        let execution = trial.unhurried(CommandKind::Recover).map_err(unjudged)?;
        let (known, queries) = self.learn(&execution, &trial.image, marks);
        let (mut leaf, mut output) =
            (self.confirmed(&known, marks, &mut trial).map_err(unjudged)?, execution.transcript());
        let resolver = Resolver::new(scene.clone());
        let mut observations: Vec<_> = queries.iter().flat_map(|(query, _)| resolver.observe(mask, query)).collect();
        if mask.iter().all(|value| *value == 0)
            && let Some(earlier) =
                self.earlier(&scene, &leaf, &queries, &mut trial, &mut Evidence::default()).map_err(unjudged)?
        {
            (leaf, output, observations) = (earlier.leaf, earlier.output, Observation::exactly(&scene.radices, mask));
        }
        let verdict = match leaf {
            Leaf::Judged(verdict) => verdict,
            Leaf::Unjudged(reason) => return Err(JudgeError::Unjudged(reason)),
            _ => unreachable!("an execution gives a verdict or a reason"),
        };
        let bare = match self.runner.commands.recover {
            Some(_) => trial.unhurried(CommandKind::Check).and_then(|bare| self.verdict(bare.ending(), marks, stop)),
            None => Ok(verdict),
        };
        let (without_recover, class) = (bare.map_err(unjudged)?.recoveries[0], Cube::of(&observations));
        Ok(Examination { verdict, without_recover, output, class })
    }

    fn recall_or_run(
        &self,
        trial: &mut StateRunner,
        marks: usize,
    ) -> Result<(Arc<CachedExecution>, Vec<NamedQuery>), ExecutionError> {
        match self.memory.recall(&trial.image, marks) {
            Some(recalled) => Ok(recalled),
            None => Ok(self.learn(&trial.unhurried(CommandKind::Recover)?, &trial.image, marks)),
        }
    }

    /// State 0 may have been on disk, with nothing pending, while marks were given. If its `latest` leaf is green and
    /// its run asked for the marks, it must also pass with each earlier set of them. Gives the first that fails.
    fn earlier(
        &self,
        scene: &PreparedSegment,
        latest: &Leaf,
        queries: &[NamedQuery],
        own: &mut StateRunner,
        evidence: &mut Evidence,
    ) -> Result<Option<Earlier>, ExecutionError> {
        let asked = queries.iter().any(|(query, _)| matches!(query, Query::Marks | Query::Everything));
        let Some(since) = scene.segment().settled_since.filter(|_| asked && passes(latest)) else { return Ok(None) };
        let image = scene.image(&vec![0; scene.radices.len()]);
        for marks in since..scene.segment().marks {
            let file = self.plan.stream.marks_file(marks);
            let mut trial = self.trial(image.clone(), &file, own.stop);
            let (known, _) = self.recall_or_run(&mut trial, marks)?;
            let leaf = self.confirmed(&known, marks, &mut trial)?;
            own.executions += trial.executions;
            evidence.add(&known.evidence);
            if leaf.verdict().is_none_or(Verdict::is_red) {
                let output =
                    format!("This image was on disk before mark {} too, and then:\n{}", marks + 1, known.output);
                return Ok(Some(Earlier { leaf, output }));
            }
        }
        Ok(None)
    }

    /// The leaf of an execution. If it is red, or one of a sample of the green, a second execution agreed. A time-out has already had one.
    fn confirmed(
        &self,
        known: &CachedExecution,
        marks: usize,
        trial: &mut StateRunner,
    ) -> Result<Leaf, ExecutionError> {
        let verdict = self.verdict(known.ending, marks, trial.stop)?;
        let is_sampled = || {
            let place = self.greens.fetch_add(1, Ordering::Relaxed);
            place < FIRST_REPEATED || Digest::of(&(self.plan.identity, place)).0[0].is_multiple_of(ONE_REPEATED_IN)
        };
        if let Some(reason) = known.flaky.get() {
            return Ok(Leaf::Unjudged(reason.clone()));
        }
        let is_due = !known.ending.timed_out() && !known.confirmed.load(Ordering::Relaxed);
        if is_due && (verdict.is_red() || is_sampled()) {
            let again = self.verdict(trial.unhurried(CommandKind::Recover)?.ending(), marks, trial.stop)?;
            if again != verdict {
                let [first, second] = [verdict, again].map(|verdict| verdict.recoveries[0]);
                let reason = format!("{FLAKY}: on one state, first {first}, and then {second}");
                return Ok(Leaf::Unjudged(known.flaky.get_or_init(|| reason).clone()));
            }
        }
        known.confirmed.store(true, Ordering::Relaxed);
        self.leaf(verdict, known.ending, marks, trial.stop)
    }
}
