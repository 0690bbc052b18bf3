//! A close look at one state, for what judging does not store.

use super::earlier::Earlier;
use super::runner::ExecutionError;
use super::segment::{CommandSegment, passes, with_sequel};
use super::settings::CommandKind;
use super::{DumpDiff, HANGS, SequelStep};
use crate::model::{Cube, Leaf, Observation, Recovery, Verdict};
use crate::search::{Evidence, JudgeError, Stop};

#[derive(Clone, Debug)]
pub struct Examination {
    /// As judging stores it, with no second recovery outcome.
    pub verdict: Verdict,
    pub without_recover: Recovery,
    /// How each command ended, and what it printed.
    pub output: String,
    pub diff: Option<DumpDiff>,
    /// The crash or the failed call after which there is a red state.
    pub sequel: Option<SequelStep>,
    /// The call that the program gets wrong if it fails, in words.
    pub failed_call: Option<String>,
    /// The states that would give this very run.
    pub class: Cube,
}

impl CommandSegment {
    /// Runs that very state, and also without `--recover`.
    pub fn examine(&self, mask: &[u32], stop: &Stop) -> Result<Examination, JudgeError> {
        let unjudged = |error: ExecutionError| JudgeError::Unjudged(error.to_string());
        let (judge, marks, radices) = (&self.judge, self.marks, &self.prepared.radices);
        let evidence = &mut Evidence::default();
        let mut runner = judge.runner(self.prepared.image(mask), &self.marks_file, stop);
        let execution = runner.run_alone_if_needed(CommandKind::Recover).map_err(unjudged)?;
        let (cached, mut queries) = judge.learn(&self.course, &execution, &runner.image, marks);
        let own = judge.confirmed(&cached, marks, &mut runner).map_err(unjudged)?;
        let output = execution.transcript();
        let recovery = self.after_power_cut((mask, marks), &own, &mut queries, &mut runner, evidence);
        let (mut leaf, mut red) = with_sequel(&own, recovery).map_err(unjudged)?;
        let mut observations: Vec<_> =
            queries.iter().flat_map(|(query, _)| self.resolver.observe(mask, query)).collect();
        if passes(&leaf) {
            self.leave_out_moments(mask, &mut observations);
            (leaf, red) =
                with_sequel(&leaf, self.at_its_moments(mask, &leaf, &mut runner, evidence)).map_err(unjudged)?;
            observations = if red.is_some() { Observation::exactly(radices, mask) } else { observations };
        }
        let (mut sequel, mut output) = red.map_or((None, output), |red| (Some(red.step), red.output));
        if passes(&own)
            && mask.iter().all(|value| *value == 0)
            && let Some(earlier) = self.earlier(&leaf, &queries, &mut runner, evidence).map_err(unjudged)?
        {
            Earlier { leaf, output, sequel } = earlier;
            observations = Observation::exactly(radices, mask);
        }
        let failed_call = match (&sequel, &self.calls) {
            (Some(SequelStep::FailedCall(fault)), Some(calls)) => Some(calls.in_words(*fault)),
            _ => None,
        };
        let verdict = match leaf {
            Leaf::Judged(verdict) => verdict,
            Leaf::Unjudged(reason) => return Err(JudgeError::Unjudged(reason)),
            _ => unreachable!("an execution gives a verdict or a reason"),
        };
        let bare = match judge.runner.commands.recover {
            Some(_) => runner
                .run_alone_if_needed(CommandKind::Check)
                .and_then(|bare| judge.verdict(bare.ending(), marks, stop)),
            None => Ok(verdict),
        };
        let without_recover = bare.map_err(unjudged)?.recoveries[0];
        let diff = judge.dump_diff(&execution, &verdict, marks, stop).map_err(unjudged)?;
        let sequel = sequel.filter(|_| !verdict.bits.has(HANGS));
        Ok(Examination { verdict, without_recover, output, diff, sequel, failed_call, class: Cube::of(&observations) })
    }
}
