//! Finds the variables that a run needs.
//!
//! Reading a variable takes no system call, so only a replay without its value shows that a run does not need it.

use super::divergence::divergence;
use super::shrink::fewest;
use crate::log::OrLog;
use crate::model::Stream;
use crate::record::program::PreparedProgram;
use crate::scheduler::{Run, RunOptions, Schedule, withhold};
use crate::search::Stop;
use std::ffi::OsString;

/// The variables, besides the plain ones, without whose values a run goes otherwise. Nothing, if it does so even
/// with them all. `stage` has the whole environment.
pub fn needed(
    stage: &PreparedProgram,
    (run, stream): (&Run, &Stream),
    options: &RunOptions,
    stop: &Stop,
) -> Option<Vec<OsString>> {
    let schedule = Schedule::of(run.preemptions.clone());
    let options = RunOptions { stacks: false, ..options.clone() };
    let repeats = |names: Vec<OsString>| {
        let mut stage = stage.clone();
        withhold(&mut stage.command.environment, &names);
        let again = stage.play(&schedule, &options, &|| stop.requested()).or_log("replay without a variable")?;
        divergence(run, stream, &again).is_none().then_some(names)
    };
    repeats(Vec::new()).or_else(|| {
        let all = repeats(withhold(&mut stage.command.environment.clone(), &[]))?;
        Some(fewest(all, 1, repeats).0).filter(|_| !stop.requested())
    })
}
