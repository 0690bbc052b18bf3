//! Judges a stream with barriers added.

use super::diagnosis::diagnose;
use super::error::ExplainError;
use super::fix::{Fix, FixedStream};
use crate::model::{Bound, Count, Digest, Plan, Totals};
use crate::search::{Driver, Judge, JudgeError, Stop};
use std::sync::Arc;

pub type MakeJudge<'a> = dyn Fn(&Arc<Plan>, &FixedStream) -> Result<Arc<dyn Judge>, JudgeError> + 'a;

pub struct ProofAttempt<'a> {
    pub plan: &'a Plan,
    /// Makes the judge of a stream with barriers added.
    pub judge_of: &'a MakeJudge<'a>,
    /// The stream has unjudged states, so the barriers may not be enough, and are best added to at the first red.
    pub partial: bool,
    /// Only the states within it are judged.
    pub bound: Bound,
    pub stop: &'a Stop,
}

pub struct Proved {
    /// The barriers that were judged, in stream order.
    pub fixes: Vec<Fix>,
    /// Of the stream with them.
    pub totals: Totals,
    /// Every state within the bound is judged, and no barrier could remove any that is still red.
    pub settled: bool,
    pub executions: u64,
    /// Of the judge that gave the totals, if it came to any state.
    pub version: Option<Digest>,
}

impl ProofAttempt<'_> {
    /// States that were unjudged before may turn out red. Each that a barrier can remove adds one, and the judging
    /// starts again. That ends, since a barrier is only ever dropped for an earlier one.
    pub fn prove(&self, mut fixes: Vec<Fix>) -> Result<Proved, ExplainError> {
        let mut driver = Driver::default();
        (driver.fail_fast, driver.bound) = (self.partial, self.bound);
        let mut executions = 0;
        loop {
            let fixed = FixedStream::new(&self.plan.stream, &fixes);
            let plan = Arc::new(Plan::new(fixed.stream.clone(), self.plan.model)?);
            let judge = match (self.judge_of)(&plan, &fixed) {
                Err(_) if self.stop.requested() => {
                    let totals = Totals::unjudged_only(plan.states.clone());
                    return Ok(Proved { fixes, totals, settled: false, executions, version: None });
                }
                judge => judge?,
            };
            let searched = driver.judge(&judge, &plan, self.stop)?;
            executions += searched.executions;
            let totals = searched.totals.clone();
            let version = Some(judge.profile().version);
            let more = match diagnose(&searched, &plan, None, self.stop) {
                Err(ExplainError::Stopped) => return Ok(Proved { fixes, totals, settled: false, executions, version }),
                diagnosis => diagnosis?.fixes,
            };
            let whole = searched.is_covered;
            let cut_short = driver.fail_fast && !whole && totals.red != Count::ZERO;
            if self.stop.requested() || more.is_empty() && !cut_short {
                return Ok(Proved { fixes, totals, settled: whole && more.is_empty(), executions, version });
            }
            driver.fail_fast &= !more.is_empty();
            let more: Vec<_> = more.iter().map(|fix| fixed.in_original(fix)).collect();
            fixes.retain(|fix| !more.iter().any(|earlier| earlier.does_for(fix)));
            fixes.extend(more);
            fixes.sort_by_key(|fix| (fix.before, fix.after));
        }
    }
}
