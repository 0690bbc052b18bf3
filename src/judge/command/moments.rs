//! The kills and the failed calls. Each comes at one moment of the program, and is judged with the one state that has
//! that moment's image.

use super::course::Course;
use super::failed_calls::FailedCalls;
use super::runner::{ExecutionError, StateRunner};
use super::segment::CommandSegment;
use super::{SequelStep, UNSAFE_RECOVERY};
use crate::model::{Bits, Leaf, Mask, Observation, Segment};
use crate::search::Evidence;

/// What makes a state red that passes by itself.
pub(super) struct RedSequel {
    pub step: SequelStep,
    pub bits: Bits,
    pub output: String,
}

impl RedSequel {
    pub fn of_recovery(step: SequelStep, output: &str) -> Self {
        let output = format!("After a further crash, during the recovery:\n{output}");
        Self { step, bits: Bits::only(UNSAFE_RECOVERY), output }
    }
}

/// Those of one segment, each with its state.
pub(super) fn of(course: &Course, segment: &Segment, calls: Option<&FailedCalls>) -> Vec<(SequelStep, Mask)> {
    let kills = (course.crashes_left > 0 && course.can_be_killed).then(|| course.plan.kills(segment));
    let kills = kills.into_iter().flatten().filter(|(events, _)| *events > course.start);
    let faults = calls.and_then(|calls| calls.faults.get(&segment.index)).into_iter().flatten();
    let faults = faults.map(|(fault, mask)| (SequelStep::FailedCall(*fault), mask.clone()));
    kills.map(|(events, mask)| (SequelStep::Kill(events), mask)).chain(faults).collect()
}

impl CommandSegment {
    /// Narrows the class of a state, so that it holds no other state that has a kill or a failed call. Each of those is
    /// then work of its own, which any lane can take and the store keeps.
    pub(super) fn leave_out_moments(&self, mask: &[u32], observations: &mut Vec<Observation>) {
        for (_, other) in &self.moments {
            let is_in_class = observations.iter().all(|it| it.same[other[it.digit] as usize]);
            if let Some(digit) = (0..mask.len()).find(|digit| is_in_class && mask[*digit] != other[*digit]) {
                observations.push(Observation::new(&self.prepared.radices, digit, |value| value != other[digit]));
            }
        }
    }

    /// The first that is red of those that come at a state, which has passed with this leaf.
    pub(super) fn at_its_moments(
        &self,
        mask: &[u32],
        leaf: &Leaf,
        runner: &mut StateRunner,
        evidence: &mut Evidence,
    ) -> Result<Option<RedSequel>, ExecutionError> {
        let mut unjudged = None;
        for (step, _) in self.moments.iter().filter(|(_, own)| own == mask) {
            match self.after(step, leaf, runner, evidence) {
                Ok(None) => {}
                Err(error @ (ExecutionError::Recovery(_) | ExecutionError::FailedCall(_))) => {
                    _ = unjudged.get_or_insert(error)
                }
                decided => return decided,
            }
        }
        unjudged.map_or(Ok(None), Err)
    }

    fn after(
        &self,
        step: &SequelStep,
        leaf: &Leaf,
        runner: &mut StateRunner,
        evidence: &mut Evidence,
    ) -> Result<Option<RedSequel>, ExecutionError> {
        let (judge, stop) = (&self.judge, runner.stop);
        match (step, &self.calls) {
            (SequelStep::Kill(events), _) => {
                let (outcome, executions) =
                    judge.judge_sequel(judge.after_kill(&self.course, *events, stop)?, leaf, stop)?;
                runner.executions += executions;
                self.course.note(&outcome.queries, &outcome.evidence);
                evidence.add(&outcome.evidence);
                Ok(outcome.red.map(|output| RedSequel::of_recovery(step.clone(), &output)))
            }
            (SequelStep::FailedCall(fault), Some(calls)) => {
                runner.executions += judge.ensure_passes_anyway(calls, stop)?;
                let (red, executions) = judge.judge_fault(calls, *fault, evidence, stop)?;
                runner.executions += executions;
                Ok(red.map(|red| RedSequel { step: step.clone(), bits: red.bits, output: red.output }))
            }
            _ => Ok(None),
        }
    }
}
