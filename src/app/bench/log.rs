//! A shader beside a real tool on one block log: the tool state by state on a sample, and by classes.

use super::{judge_range, run};
use crate::judge::JudgeKind;
use crate::judge::command::Commands;
use crate::judge::shader::first_dispute;
use crate::model::{Count, Diagram, PreparedSegment, Totals, decimal};
use crate::pipeline::StreamJob;
use crate::request::Request;
use crate::search::{JudgeOptions, Stop};
use crate::store::{Status, Store};
use anyhow::{Context, Result, bail, ensure};
use num_traits::ToPrimitive;
use serde::Serialize;
use std::sync::Arc;

#[derive(Serialize)]
pub struct LogBench {
    pub name: String,
    #[serde(with = "decimal")]
    pub states: Count,
    /// They agree on red or green wherever two of them judged a state.
    pub judges: Vec<JudgeTime>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct JudgeTime {
    /// `shader`, `state by state` or `by classes`.
    pub kind: &'static str,
    pub adapter: String,
    #[serde(with = "decimal")]
    pub judged: Count,
    #[serde(with = "decimal")]
    pub red: Count,
    /// Where its sample starts, if it took one.
    pub first_state: Option<String>,
    /// Unknown for a sample.
    pub executions: Option<u64>,
    pub seconds: f64,
    pub states_per_second: f64,
}

/// The shader and the classes each get the request's budget. The sample is at most `sample` consecutive
/// states from the middle of the largest segment. Fails if a command differs from the shader on any state.
pub fn bench_log(request: &Request, sample: u32, stop: &Stop) -> Result<LogBench> {
    let both = request.judge.commands().filter(|it| it.shader.is_some()).context("a log's benchmark needs --shader")?;
    let alone = JudgeKind::Commands(Commands { recover: None, check: None, dump: None, ..both.clone() });
    let job = Request { judge: alone, ..request.clone() }.prepare(stop)?;
    let (plan, origin) = (job.plan.clone(), job.origin.clone());
    let limits = job.limits;
    let mut bench =
        LogBench { name: job.name.clone(), states: plan.states.clone(), judges: Vec::new(), notes: Vec::new() };
    let folder = tempfile::tempdir().context("cannot make a temporary store")?;
    let store = Arc::new(Store::open(folder.path())?);
    let enumerated = run(&store, job, stop)?;
    bench.add("shader", &enumerated);
    if !both.can_judge() {
        bench.notes.push("There is no --check, so only the shader is timed.".into());
        return Ok(bench);
    }
    let compare = |index: usize, verdicts: &Diagram| {
        let shader = store.diagram(&enumerated.outlines[index])?;
        if let Some(mask) = shader.and_then(|shader| first_dispute(&shader, verdicts)) {
            let state = &plan.segments[index].first + verdicts.radices().offset(&mask);
            bail!("the shader and the command differ on state {}", decimal::grouped(&state));
        }
        Ok(())
    };
    let commands = JudgeKind::Commands(Commands { shader: None, ..both.clone() });
    let tool = |classes| {
        StreamJob::new(
            plan.clone(),
            origin.clone(),
            &commands,
            JudgeOptions { classes, ..request.options },
            limits,
            &[],
            stop,
        )
    };

    let segment = plan.segments.iter().max_by_key(|it| &it.states).context("the log leaves no state")?;
    let prepared = Arc::new(PreparedSegment::new(plan.clone(), segment.index));
    let judge = tool(false)?.judge;
    let range = prepared.radices.block_around(prepared.radices.mask(&(&segment.states / 2u32)), sample);
    let (verdicts, seconds) = judge_range(&judge, &prepared, &range, stop)?;
    ensure!(!stop.requested(), "interrupted");
    compare(segment.index, &verdicts)?;
    let totals = Totals::of(&verdicts);
    let first = &segment.first + prepared.radices.offset(&range.first);
    bench.notes.push(format!("State by state takes {} states from state {}.", range.states, decimal::grouped(&first)));
    bench.judges.push(JudgeTime {
        kind: "state by state",
        adapter: judge.profile().adapter.clone(),
        states_per_second: rate(&totals.judged(), seconds),
        judged: totals.judged(),
        red: totals.red,
        first_state: Some(first.to_string()),
        executions: None,
        seconds,
    });

    let classes = run(&store, StreamJob { name: bench.name.clone(), ..tool(true)? }, stop)?;
    for (index, outline) in classes.outlines.iter().enumerate() {
        store.diagram(outline)?.map_or(Ok(()), |verdicts| compare(index, &verdicts))?;
    }
    bench.add("by classes", &classes);
    bench.notes.push("The command agrees with the shader on red or green wherever both judged.".into());
    Ok(bench)
}

fn rate(states: &Count, seconds: f64) -> f64 {
    states.to_f64().unwrap_or(f64::MAX) / seconds
}

impl LogBench {
    fn add(&mut self, kind: &'static str, status: &Status) {
        let (totals, effort) = (&status.entry.totals, &status.entry.effort);
        if totals.unjudged() != Count::ZERO {
            let why = totals.by_reason.keys().next().map_or("the budget ran out", String::as_str);
            let left = effort.executions_left.map(|left| format!(", with an estimated {left:.0} executions to go"));
            let states = decimal::amount(&totals.unjudged());
            self.notes.push(format!("Unjudged ({kind}): {states} states; {why}{}.", left.unwrap_or_default()));
        }
        self.judges.push(JudgeTime {
            kind,
            adapter: status.entry.profile.adapter.clone(),
            judged: totals.judged(),
            red: totals.red.clone(),
            first_state: None,
            executions: Some(effort.executions),
            seconds: effort.seconds,
            states_per_second: rate(&totals.judged(), effort.seconds),
        });
    }
}
