//! A close look at one state, for what judging does not store.

use super::runner::ExecutionError;
use super::segment::{CommandSegment, passes, unsafe_to_recover};
use super::settings::CommandKind;
use super::{DumpDiff, SequelStep};
use crate::model::{Bits, Cube, Leaf, Observation, Recovery, Verdict};
use crate::search::{Evidence, JudgeError, Stop};

#[derive(Clone, Debug)]
pub struct Examination {
    /// As judging stores it, with no second recovery outcome.
    pub verdict: Verdict,
    pub without_recover: Recovery,
    /// How each command ended, and what it printed.
    pub output: String,
    pub diff: Option<DumpDiff>,
    /// The crash whose recovery has a red state.
    pub sequel: Option<SequelStep>,
    /// The states that would give this very run.
    pub class: Cube,
}

impl CommandSegment {
    /// Runs that very state, and also without `--recover`.
    pub fn examine(&self, mask: &[u32], stop: &Stop) -> Result<Examination, JudgeError> {
        let unjudged = |error: ExecutionError| JudgeError::Unjudged(error.to_string());
        let (judge, marks, radices) = (&self.judge, self.marks, &self.prepared.radices);
        if let Some(class) = self.untouched.clone().filter(|untouched| untouched.holds(mask)) {
            let output = "The recovery has left no trace, so this state is judged in the stream that crashed.".into();
            let verdict = Verdict::of_bits(Bits::NONE);
            return Ok(Examination {
                verdict,
                without_recover: Recovery::NotRun,
                output,
                diff: None,
                sequel: None,
                class,
            });
        }
        let evidence = &mut Evidence::default();
        let mut runner = judge.runner(self.prepared.image(mask), &self.marks_file, stop);
        let execution = runner.run_alone_if_needed(CommandKind::Recover).map_err(unjudged)?;
        let (cached, mut queries) = judge.learn(&self.course, &execution, &runner.image, marks);
        let mut leaf = judge.confirmed(&cached, marks, &mut runner).map_err(unjudged)?;
        let (mut output, mut sequel) = (execution.transcript(), None);
        if let Some(broken) = self.after_power_cut(&leaf, &mut queries, &mut runner, evidence).map_err(unjudged)? {
            let state = radices.offset(mask) + &self.prepared.segment().first;
            (leaf, output, sequel) = (unsafe_to_recover(&leaf), broken, Some(SequelStep::PowerCut(state)));
        }
        let mut observations: Vec<_> =
            queries.iter().flat_map(|(query, _)| self.resolver.observe(mask, query)).collect();
        if mask.iter().all(|value| *value == 0)
            && let Some(earlier) = self.earlier(&leaf, &queries, &mut runner, evidence).map_err(unjudged)?
        {
            (leaf, output, observations) = (earlier.leaf, earlier.output, Observation::exactly(radices, mask));
        }
        for (events, _) in self.kills.iter().filter(|(_, killed)| killed == mask) {
            if passes(&leaf)
                && let Some(broken) = self.after_kill(*events, &leaf, &mut runner, evidence).map_err(unjudged)?
            {
                (leaf, output, sequel) = (unsafe_to_recover(&leaf), broken, Some(SequelStep::Kill(*events)));
                observations = Observation::exactly(radices, mask);
            }
        }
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
        Ok(Examination { verdict, without_recover, output, diff, sequel, class: Cube::of(&observations) })
    }
}
