//! `explain` and `compare`.

use super::common::{Common, exit_status};
use super::progress::while_showing;
use crate::app;
use crate::explain::explanation::{self, FINDINGS_TOLD, KernelSearch, Line, PROOF_BUDGET};
use crate::judge::command::SequelStep;
use crate::model::{Conclusion, Count};
use crate::record::guest::FileSystem;
use crate::search::{Stop, all_cores};
use crate::store::{Store, StoredStream};
use crate::text::words::{parse_duration, printable};
use anyhow::{Result, bail};
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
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
        /// Give up the proof, or the search of one file system, after this long [default: 10m]
        #[arg(long, value_name = "TIME", value_parser = parse_duration)]
        budget: Option<Duration>,
        /// How many states the proof judges at once [default: all cores]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=512))]
        jobs: Option<u16>,
        /// Tell every finding in full, and not only the three worst
        #[arg(long)]
        all: bool,
        /// Run the program on these real file systems, and say on which each finding is seen: ext4, xfs, btrfs
        #[arg(long, value_name = "FS,...", value_delimiter = ',')]
        on: Vec<String>,
        /// Write the disk on which each finding is seen to this folder
        #[arg(long, value_name = "DIR", requires = "on")]
        images: Option<PathBuf>,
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
        ExplainCommand::Explain { stream, state, budget, jobs, all, on, images } => {
            let opened = common.open(&stream)?;
            let stop = app::interrupts()?;
            let state = state.map(|state| opened.parse_state(&state)).transpose()?;
            let told = if all { usize::MAX } else { FINDINGS_TOLD };
            let (budget, jobs) = (budget.unwrap_or(PROOF_BUDGET), jobs.map_or_else(all_cores, usize::from));
            let mut file_systems: Vec<_> = on.iter().map(|name| FileSystem::named(name)).collect();
            file_systems.dedup();
            if let Some(problem) = file_systems.iter().find_map(FileSystem::problem) {
                bail!("{}", problem.replace("--fs", "--on"));
            }
            for file_system in file_systems.into_iter().filter(|_| opened.status.first_red().is_some()) {
                let search = KernelSearch { file_system, images: images.as_deref(), budget, jobs };
                for note in while_showing(&stop, || opened.look_on(search, &stop))? {
                    writeln!(io::stderr(), "{}", printable(&note)).ok();
                }
            }
            explain(common, &opened, state.as_ref(), (budget, jobs, told), &stop).map(exit_status)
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
