//! How far a run has come, and what is left of it.

use crate::model::{Count, Totals, decimal};
use crate::search::WorkUnit;
use crate::store::{Effort, StreamEntry, WorkerStats};
use crate::text::words;
use num_integer::Integer;
use num_traits::{FromPrimitive, ToPrimitive};

/// The share of states that are judged, rounded down, so that 100 means all.
pub fn percent_judged(totals: &Totals) -> u64 {
    (totals.judged() * 100u32 / &totals.states).to_u64().unwrap_or(0)
}

pub(super) fn rate(per_second: &Count) -> String {
    format!("{} states/s", decimal::short(per_second))
}

/// States that are settled by class are no measure of throughput, and say so.
pub fn live_rate(entry: &StreamEntry, per_second: &Count) -> String {
    rate(per_second) + if matches!(entry.profile.unit, WorkUnit::Block(_)) { "" } else { " by class" }
}

/// That of its latest run, if that settled any state.
pub fn mean_rate(entry: &StreamEntry) -> Option<String> {
    let settled = &entry.effort.enumerated + &entry.effort.by_class;
    (settled != Count::ZERO).then(|| live_rate(entry, &decimal::per_second(&settled, entry.effort.seconds)))
}

/// What is left of a run that settles states at a rate.
pub fn left(StreamEntry { totals, effort, .. }: &StreamEntry, per_second: &Count) -> String {
    if let Some(waiting) = waiting(effort) {
        return waiting;
    }
    match executions_left(effort).zip(effort.executions_left) {
        Some((left, least)) => {
            format!("{left} runs left, {}+", time_left(least * effort.seconds / effort.executions.max(1) as f64))
        }
        None => {
            let seconds = (*per_second != Count::ZERO).then(|| totals.unjudged().div_ceil(per_second));
            format!("time left {}", time_left(seconds.and_then(|seconds| seconds.to_f64()).unwrap_or(f64::INFINITY)))
        }
    }
}

/// The estimate of executions left, as a range.
pub(super) fn executions_left(effort: &Effort) -> Option<String> {
    let text = |left: f64| {
        let left = Count::from_f64(left).unwrap_or_default();
        if left < Count::from(1_000_000u32) { decimal::grouped(&left) } else { decimal::power_of_ten(&left) }
    };
    let least = text(effort.executions_left?);
    Some(
        effort
            .executions_left_at_most
            .map(text)
            .filter(|most| *most != least)
            .map_or(least.clone(), |most| format!("{least} to {most}")),
    )
}

/// The call and file at which the search for classes branched most.
pub fn branches_most(effort: &Effort) -> Option<&String> {
    effort.branches.iter().max_by_key(|(_, times)| **times).map(|(cause, _)| cause)
}

fn time_left(seconds: f64) -> String {
    match seconds {
        seconds if seconds < 100.0 => format!("{:.0} s", seconds.ceil()),
        seconds if seconds < 6e3 => format!("{:.0} min", seconds / 60.0),
        seconds if seconds < 2e5 => format!("{:.0} h", seconds / 3600.0),
        seconds if seconds < 3e7 => format!("{:.0} days", seconds / 86400.0),
        _ => "unknown".into(),
    }
}

/// Set while a run through a server has nobody to judge for it.
pub fn waiting(effort: &Effort) -> Option<String> {
    let workers = effort.workers.as_ref().filter(|workers| !workers.iter().any(WorkerStats::is_working))?;
    let refusal = workers.iter().find_map(|it| Some(format!("; {} is refused: {}", it.name, it.refused.as_ref()?)));
    Some(format!("waiting for a worker{}", words::printable(&refusal.unwrap_or_default())))
}
