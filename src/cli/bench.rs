//! `tearline bench`, for the pool and for a block log.

use super::common::Common;
use super::print;
use crate::app::bench::{self, LogBench};
use crate::app::{self};
use crate::judge::JudgeKind;
use crate::judge::command::Commands;
use crate::model::decimal::{amount, grouped};
use crate::model::{Count, Tear};
use crate::pool::Fault;
use crate::record::Source;
use crate::record::blocklog::{BlockLog, LogOptions};
use crate::report;
use crate::request::Request;
use crate::text::words::parse_duration;
use anyhow::{Context, Result};
use clap::{Args, value_parser};
use std::env;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Args)]
pub struct BenchArgs {
    /// A built-in script or a file; with --base, a block log
    #[arg(default_value = "full", value_name = "SCRIPT|LOG")]
    source: PathBuf,
    /// Put a bug in the writer
    #[arg(long, value_name = "NAME", ignore_case = true, hide_possible_values = true, conflicts_with = "base")]
    fault: Option<Fault>,
    #[command(flatten)]
    log: LogArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Block log")]
struct LogArgs {
    /// The image that the log starts from
    #[arg(long, value_name = "IMAGE", requires = "shader")]
    base: Option<PathBuf>,
    /// A WGSL file, or the built-in qcow2
    #[arg(long, value_name = "FILE.wgsl", requires = "base")]
    shader: Option<PathBuf>,
    /// The real tool, to time beside the shader
    #[arg(long, value_name = "CMD", requires = "base")]
    check: Option<String>,
    /// A bit of the shader that does not count as red
    #[arg(long, value_name = "BIT", requires = "base")]
    allow: Vec<String>,
    /// How a write of several sectors can land
    #[arg(long, value_enum, default_value = "half", requires = "base")]
    tear: Tear,
    /// How many states at most the tool judges one by one
    #[arg(long, value_name = "N", default_value_t = 1024, value_parser = value_parser!(u32).range(1..=1 << 20), requires = "base")]
    sample: u32,
    /// How long the shader may take, and the tool by classes
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = parse_duration, requires = "base")]
    budget: Duration,
}

impl Common {
    pub(super) fn bench(&self, BenchArgs { source, fault, log }: BenchArgs) -> Result<u8> {
        let LogArgs { base, shader, check, allow, tear, sample, budget } = log;
        let stop = app::interrupts()?;
        let Some(base) = base else {
            let bench = bench::bench(source, fault, &stop)?;
            return self.print(&bench, || print::bench(&bench)).map(|()| 0);
        };
        let commands =
            Commands { check, ..Commands::new(env::current_dir().context("cannot find the current folder")?) };
        let commands = commands.with_shader(shader.as_deref(), None, false, &allow)?;
        let log = Source::BlockLog(BlockLog { log: source, base, options: LogOptions::default() });
        let mut request = Request::new(log, JudgeKind::Commands(commands));
        (request.model.tear, request.limits.budget) = (tear, Some(budget));
        let bench = bench::bench_log(&request, sample, &stop)?;
        self.print(&bench, || lines(&bench)).map(|()| 0)
    }
}

fn lines(bench: &LogBench) -> Vec<String> {
    let rows = bench.judges.iter().map(|way| {
        vec![
            way.kind.into(),
            way.adapter.clone(),
            amount(&way.judged),
            amount(&way.red),
            way.executions.filter(|count| *count > 0).map(|count| grouped(&count.into())).unwrap_or_default(),
            format!("{:.3}", way.seconds),
            grouped(&Count::from(way.states_per_second as u128)),
        ]
    });
    let table = report::columns(&["judge", "on", "judged", "red", "executions", "seconds", "states/s"], 2, rows);
    [vec![format!("{}: {} states", bench.name, amount(&bench.states))], table, bench.notes.clone()].concat()
}
