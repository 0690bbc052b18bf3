//! Judges one state of a segment, and with it the state's class.

use super::{CommandJudge, Known, runner::Trial, settings::Step};
use crate::{
    judge::{
        FLAKY, Grain, JudgeError, Ruling, SegmentJudge, Stop,
        classes::{Asked, Resolver},
    },
    model::{Block, Cube, Diagram, Leaf, Observation, Recovery, Scene, Verdict},
    trace::TraceError,
};
use std::sync::{Arc, atomic::Ordering};

pub(super) struct Opened {
    judge: Arc<CommandJudge>,
    scene: Arc<Scene>,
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

impl Opened {
    pub fn new(judge: Arc<CommandJudge>, scene: Arc<Scene>) -> Self {
        let marks = scene.plan.stream.marks_file(scene.segment().marks);
        Self { resolver: Resolver::new(scene.clone()), marks, judge, scene }
    }

    /// Fails only with a leaf for this one state.
    fn rule(&self, mask: &[u32], trial: &mut Trial) -> Result<Ruling, TraceError> {
        let (judge, marks) = (&self.judge, self.scene.segment().marks);
        let (known, queries) = match judge.memory.recall(&trial.image, marks) {
            Some(recalled) => recalled,
            None => judge.learn(&trial.unhurried(Step::Recover)?, &trial.image, marks),
        };
        let leaf = judge.confirmed(&known, marks, trial)?;
        let mut ruling = match judge.profile.grain {
            Grain::Class => self.class_of(mask, &queries, leaf),
            _ => self.only(mask, leaf),
        };
        ruling.evidence = known.evidence.clone();
        ruling.output = ruling.verdicts.get(mask).is_red().then(|| known.output.clone());
        Ok(ruling)
    }

    fn class_of(&self, mask: &[u32], queries: &[Asked], leaf: Leaf) -> Ruling {
        let (mut observations, mut causes) = (Vec::new(), Vec::new());
        for (query, call) in queries {
            observations.extend(self.resolver.observe(mask, query));
            if causes.len() < observations.len() {
                causes.resize(observations.len(), format!("{call} of {}", self.judge.atlas.subject(query)).into());
            }
        }
        let verdicts = Diagram::of_cube(&self.scene.radices, &Cube::of(&observations), leaf);
        Ruling { observations, causes, ..Ruling::new(verdicts, 0) }
    }

    fn only(&self, mask: &[u32], leaf: Leaf) -> Ruling {
        let radices = &self.scene.radices;
        Ruling {
            observations: Observation::exactly(radices, mask),
            ..Ruling::new(Diagram::of_state(radices, mask, leaf), 0)
        }
    }
}

impl SegmentJudge for Opened {
    fn judge(&self, block: &Block, stop: &Stop) -> Result<Ruling, JudgeError> {
        let mut trial = self.judge.trial(self.scene.image(&block.first), &self.marks, stop);
        let ruling = self.rule(&block.first, &mut trial).unwrap_or_else(|error| match error {
            TraceError::Stopped => self.only(&block.first, Leaf::Open),
            error => self.only(&block.first, Leaf::Unjudged(error.to_string())),
        });
        Ok(Ruling { executions: trial.executions, ..ruling })
    }
}

impl CommandJudge {
    /// Runs that very state, and also without `--recover`.
    pub fn examine(&self, scene: Arc<Scene>, mask: &[u32], stop: &Stop) -> Result<Examination, JudgeError> {
        let unjudged = |error: TraceError| JudgeError::Unjudged(error.to_string());
        let marks = scene.segment().marks;
        let file = self.plan.stream.marks_file(marks);
        let mut trial = self.trial(scene.image(mask), &file, stop);
        let execution = trial.unhurried(Step::Recover).map_err(unjudged)?;
        let (known, queries) = self.learn(&execution, &trial.image, marks);
        let verdict = match self.confirmed(&known, marks, &mut trial).map_err(unjudged)? {
            Leaf::Judged(verdict) => verdict,
            Leaf::Unjudged(reason) => return Err(JudgeError::Unjudged(reason)),
            _ => unreachable!("an execution gives a verdict or a reason"),
        };
        let bare = match self.runner.commands.recover {
            Some(_) => trial.unhurried(Step::Check).and_then(|bare| self.verdict(bare.ending(), marks, stop)),
            None => Ok(verdict),
        };
        let resolver = Resolver::new(scene);
        let observations: Vec<_> = queries.iter().flat_map(|(query, _)| resolver.observe(mask, query)).collect();
        let (without_recover, class) = (bare.map_err(unjudged)?.recoveries[0], Cube::of(&observations));
        Ok(Examination { verdict, without_recover, output: execution.transcript(), class })
    }

    /// The leaf of an execution. If it is red, a second execution agreed; a time-out has already had one.
    fn confirmed(&self, known: &Known, marks: usize, trial: &mut Trial) -> Result<Leaf, TraceError> {
        let verdict = self.verdict(known.ending, marks, trial.stop)?;
        if verdict.is_red() && !known.ending.timed_out() && !known.confirmed.load(Ordering::Relaxed) {
            let again = self.verdict(trial.unhurried(Step::Recover)?.ending(), marks, trial.stop)?;
            if again != verdict {
                let [first, second] = [verdict, again].map(|verdict| verdict.recoveries[0]);
                return Ok(Leaf::Unjudged(format!("{FLAKY}: on one state, first {first}, and then {second}")));
            }
            known.confirmed.store(true, Ordering::Relaxed);
        }
        Ok(Leaf::Judged(verdict))
    }
}
