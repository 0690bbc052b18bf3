//! `explain` and `compare`.

use super::common::{Common, exit_status};
use crate::app;
use crate::explain::explanation::{self, FINDINGS_TOLD, Line, PROOF_BUDGET};
use crate::judge::command::SequelStep;
use crate::model::{Conclusion, Count};
use crate::search::{Stop, all_cores};
use crate::store::{Store, StoredStream};
use crate::text::words::parse_duration;
use anyhow::Result;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::time::Duration;

#[derive(clap::Subcommand)]
pub enum ExplainCommand {
    /// Group the red states by cause, name the missing barriers, and prove that they are enough
    Explain {
        /// A name, or the start of an id
        stream: String,
        /// Explain only this state: a number, or first-red
        state: Option<String>,
        /// Give up the proof after this long [default: 10m]
        #[arg(long, value_name = "TIME", value_parser = parse_duration)]
        budget: Option<Duration>,
        /// How many states the proof judges at once [default: all cores]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=512))]
        jobs: Option<u16>,
        /// Tell every finding in full, and not only the three worst
        #[arg(long)]
        all: bool,
    },
    /// Compare two states, or two streams up to where they first differ
    Compare {
        /// STREAM, or STREAM:STATE
        a: String,
        /// STREAM, or STREAM:STATE
        b: String,
    },
}

pub fn run(common: &Common, command: ExplainCommand) -> Result<u8> {
    match command {
        ExplainCommand::Explain { stream, state, budget, jobs, all } => {
            let opened = common.open(&stream)?;
            let stop = app::interrupts()?;
            let state = state.map(|state| opened.parse_state(&state)).transpose()?;
            let told = if all { usize::MAX } else { FINDINGS_TOLD };
            let options = (budget.unwrap_or(PROOF_BUDGET), jobs.map_or_else(all_cores, usize::from), told);
            explain(common, &opened, state.as_ref(), options, &stop).map(exit_status)
        }
        ExplainCommand::Compare { a, b } => {
            let store = Arc::new(Store::read(&common.store)?);
            let (a, b) = (explanation::find_side(&store, &a)?, explanation::find_side(&store, &b)?);
            let comparison = explanation::compare((&a.0, a.1.as_ref()), (&b.0, b.1.as_ref()))?;
            common.print(&comparison, || texts(comparison.lines()))?;
            Ok(0)
        }
    }
}

/// The text goes on into the further stream behind the worst finding that has one.
fn explain(
    common: &Common,
    opened: &StoredStream,
    state: Option<&Count>,
    options @ (budget, jobs, told): (Duration, usize, usize),
    stop: &Stop,
) -> Result<Conclusion> {
    let mut explanation = opened.explain(state, stop)?;
    // The findings are worth reading while the proof runs.
    if !common.json {
        common.print(&explanation, || texts(explanation.finding_lines(told)))?;
    }
    if explanation.needs_proof() && io::stderr().is_terminal() {
        writeln!(io::stderr(), "\nJudging the stream with barriers added. Ctrl-C leaves them unproved.").ok();
    }
    opened.prove(&mut explanation, budget, jobs, stop)?;
    common.print(&explanation, || texts(explanation.advice_lines()))?;
    if let Some(step) = explanation.findings.iter().find_map(|finding| finding.sequel.as_ref()).filter(|_| !common.json)
    {
        let further = if matches!(step, SequelStep::FailedCall(_)) { "run" } else { "recovery" };
        common.print(&(), || vec![String::new(), format!("In that {further}:")])?;
        explain(common, &app::open_sequel(opened, step, stop)?, None, options, stop)?;
    }
    Ok(explanation.conclusion())
}

pub(super) fn texts(lines: Vec<Line>) -> Vec<String> {
    lines.into_iter().map(|line| line.text).collect()
}
