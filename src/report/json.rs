//! A stream's result, with the keys that `--json` promises. Counts are decimal strings.

use super::progress;
use super::workers::WorkerReport;
use crate::judge::command::Commands;
use crate::model::{Bound, Conclusion, Count, NameModel, Tear};
use crate::pipeline::Snapshot;
use crate::search::Note;
use crate::store::{self, AcceptedFinding, Attempt, ShardEffort, Status};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct Report {
    stream: String,
    name: String,
    verdict: Conclusion,
    imported: bool,
    tear: Tear,
    sector: u32,
    model: NameModel,
    states: String,
    green: String,
    red: String,
    unjudged: String,
    depth_complete: Option<u32>,
    #[serde(flatten)]
    commands: Option<CommandCounts>,
    by_oracle_bit: BTreeMap<String, String>,
    unjudged_by_reason: BTreeMap<String, String>,
    enumerated: String,
    by_class: String,
    reused: String,
    executions: u64,
    backend: String,
    adapter: String,
    judge_version: String,
    seconds: f64,
    first_red: Option<String>,
    notes: Vec<Note>,
    accepted: Vec<AcceptedFinding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    workers: Option<Vec<WorkerReport>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shard: Option<ShardEffort>,
    segments: Vec<SegmentReport>,
}

#[derive(Serialize)]
struct CommandCounts {
    crashes: u32,
    fail_calls: bool,
    corrupt: String,
    lost: String,
    by_status: BTreeMap<String, String>,
    commands: Vec<String>,
    versions: Vec<String>,
    ordered_reaches_red: Option<bool>,
    bound: Option<Bound>,
    executions_left: Option<f64>,
    executions_left_at_most: Option<f64>,
    branches_most: Option<String>,
    try_next: Vec<String>,
}

#[derive(Serialize)]
struct SegmentReport {
    index: usize,
    operations: usize,
    first: String,
    states: String,
    red: String,
    unjudged: String,
}

impl Report {
    pub fn of(status: &Status) -> Self {
        let (entry, totals) = (&status.entry, &status.entry.totals);
        let texts = |counts: &BTreeMap<String, Count>| {
            counts.iter().map(|(key, count)| (key.clone(), count.to_string())).collect::<BTreeMap<_, _>>()
        };
        let bits = totals.by_bit.iter().map(|(bit, count)| (entry.profile.bits[*bit].name.clone(), count.to_string()));
        let by_oracle_bit: BTreeMap<_, _> = bits.collect();
        let bit = |name| by_oracle_bit.get(name).cloned().unwrap_or("0".into());
        let counts = |commands: &Commands| CommandCounts {
            crashes: commands.later_crashes + 1,
            fail_calls: commands.fail_calls,
            corrupt: bit("corrupt"),
            lost: bit("lost"),
            by_status: texts(&totals.by_status),
            commands: store::command_lines(entry),
            versions: entry.versions.clone(),
            ordered_reaches_red: status.ordered_reaches_red(),
            bound: entry.bound.is_set().then_some(entry.bound),
            executions_left: entry.effort.executions_left,
            executions_left_at_most: entry.effort.executions_left_at_most,
            branches_most: progress::branches_most(&entry.effort).cloned(),
            try_next: super::unfinished::try_next(status),
        };
        let segments = status.segments().enumerate().map(|(index, (outline, tally))| SegmentReport {
            index,
            operations: outline.operations,
            first: outline.first.to_string(),
            states: outline.states.to_string(),
            red: tally.totals.red.to_string(),
            unjudged: tally.totals.unjudged().to_string(),
        });
        Self {
            stream: entry.id.to_string(),
            name: entry.name.clone(),
            verdict: entry.conclusion(),
            imported: entry.imported,
            tear: entry.model.tear,
            sector: entry.model.sector_bytes,
            model: entry.model.names,
            states: totals.states.to_string(),
            green: totals.green.to_string(),
            red: totals.red.to_string(),
            unjudged: totals.unjudged().to_string(),
            depth_complete: entry.depth_complete,
            commands: entry.commands.as_ref().map(counts),
            by_oracle_bit,
            unjudged_by_reason: texts(&totals.by_reason),
            enumerated: entry.effort.enumerated.to_string(),
            by_class: entry.effort.by_class.to_string(),
            reused: status.reused().to_string(),
            executions: entry.effort.executions,
            backend: entry.profile.backend.clone(),
            adapter: entry.profile.adapter.clone(),
            judge_version: entry.profile.version.to_string(),
            seconds: entry.effort.seconds,
            first_red: status.first_red().as_ref().map(Count::to_string),
            notes: status.notes(),
            accepted: entry.acceptance.findings.clone(),
            workers: entry.effort.workers.as_ref().map(|workers| workers.iter().map(WorkerReport::of).collect()),
            shard: entry.effort.shard,
            segments: segments.collect(),
        }
    }
}

/// What stands in the place of a report, for a run that did not come to judging.
#[derive(Serialize)]
pub struct NoResult {
    /// Always null.
    stream: (),
    pub name: String,
    verdict: Conclusion,
    race: bool,
    pub error: String,
}

impl NoResult {
    pub fn of(Attempt { name, race, error, .. }: Attempt) -> Self {
        let error =
            error.unwrap_or("it has not come to judging: it was killed or stopped, or is still under way".into());
        Self { stream: (), name, verdict: Conclusion::Incomplete, race, error }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum StreamRow {
    Judged(Box<Report>),
    NoResult(NoResult),
}

/// A row for each of the streams that were asked for.
pub fn suite_rows(names: &[String], snapshot: &Snapshot) -> Vec<StreamRow> {
    let row = |name: &String| match snapshot.of(name) {
        (Some(status), _) => StreamRow::Judged(Report::of(status).into()),
        (None, error) => {
            let error = error.unwrap_or(NOT_REACHED).into();
            StreamRow::NoResult(NoResult::of(Attempt::new(name.clone(), false).failed(error)))
        }
    };
    names.iter().map(row).collect()
}

pub(super) const NOT_REACHED: &str = "the run stopped before this stream";
