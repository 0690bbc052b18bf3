//! The command line: it parses, starts the work, prints, and gives the exit status.

mod args;
mod bench;
mod common;
mod explain;
mod gate;
mod gc;
mod judging;
mod manual;
mod print;
mod progress;
mod runs;
mod sharing;
mod suite;
mod worker;

use crate::app::doctor::{self, Severity};
use crate::app::{self};
use crate::log;
use crate::log::OrLog;
use crate::model::Digest;
use crate::pool::{BUILT_IN, Fault};
use crate::ptrace::raise_descriptor_limit;
use crate::record;
use crate::report::{self, Report};
use crate::store::{self, Status, Store, StoredRun, StoredStream, StreamAndRun, StreamOrRun};
use crate::text::words;
use anyhow::{Result, anyhow, ensure};
use args::{Cli, Command};
use clap::{Parser, ValueEnum};
use common::{Common, ERROR, complain, exit_status};
use serde::Serialize;
use serde_json::json;
use std::env;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use tracing::level_filters::LevelFilter;

pub fn main() -> ExitCode {
    let Cli { command, store, json, no_tui, verbose, look } = Cli::parse();
    let run = |level| {
        log::start(level);
        raise_descriptor_limit().or_log("raise the limit on descriptors");
        // The explorer would draw over the log.
        let is_logging_here = level > LevelFilter::WARN && io::stderr().is_terminal();
        let explorer = !json && !no_tui && !is_logging_here && io::stdout().is_terminal() && io::stdin().is_terminal();
        Common { store, json, explorer, look }.run(command)
    };
    // It changes no result, and a refusal here would leave the gate with an older one.
    let level = log_level(verbose).inspect_err(|error| complain(&error.to_string())).unwrap_or(LevelFilter::OFF);
    ExitCode::from(run(level).unwrap_or_else(|error| {
        complain(&format!("{error:#}"));
        ERROR
    }))
}

fn log_level(verbose: u8) -> Result<LevelFilter> {
    match (verbose, env::var("TEARLINE_LOG").unwrap_or_default().trim()) {
        (0, "") => Ok(LevelFilter::OFF),
        (0, level) => level.parse().map_err(|_| anyhow!("TEARLINE_LOG is off, info or debug, and not {level:?}")),
        (1, _) => Ok(LevelFilter::INFO),
        _ => Ok(LevelFilter::DEBUG),
    }
}

impl Common {
    fn run(&self, command: Option<Command>) -> Result<u8> {
        match command {
            None => judging::explore(self),
            Some(Command::Pool(args)) if args.list => self.list_pool(),
            Some(Command::Pool(args)) => judging::judge(self, args.judging.name.clone(), args.request(), false),
            Some(Command::Blocklog(args)) => judging::judge(self, args.judging.name.clone(), args.request(), false),
            Some(Command::Run { run, watch }) => {
                judging::judge(self, run.judging.name.clone(), run.request(self.store.clone()), watch)
            }
            Some(Command::Suite(args)) => suite::run(self, &args),
            Some(Command::Worker(args)) => worker::run(args),
            Some(Command::Extract { stream, state, dir }) => self.extract(&stream, &state, &dir),
            Some(Command::Shell { stream, state, at, with }) => self.shell(&stream, state, at, &with),
            Some(Command::Ls) => self.list(),
            Some(Command::Show { stream, state: None }) => self.show_stream(&stream),
            Some(Command::Show { stream, state: Some(state) }) => self.show_state(&stream, &state),
            Some(Command::Rejudge { stream, state }) => self.rejudge(&stream, &state),
            Some(Command::Explain(command)) => explain::run(self, command),
            Some(Command::Sharing(command)) => sharing::run(self, command),
            Some(Command::Runs(command)) => runs::run(self, command),
            Some(Command::Gate) => self.gate(),
            Some(Command::Forget { name }) => self.forget(&name),
            Some(Command::Gc { dry_run }) => self.gc(dry_run),
            Some(Command::Bench(args)) => self.bench(args),
            Some(Command::Doctor) => self.doctor(),
            Some(Command::GuestAgent { exact: false }) => record::guest::serve(),
            Some(Command::GuestAgent { exact: true }) => record::exact::serve(),
            Some(Command::Manual(command)) => manual::run(self, command),
        }
    }

    /// A reader that has gone away changes no exit status.
    fn print(&self, value: &impl Serialize, lines: impl FnOnce() -> Vec<String>) -> Result<()> {
        let text = if self.json {
            words::printable_json(&serde_json::to_string_pretty(value)?) + "\n"
        } else {
            lines().iter().map(|line| words::printable(line.trim_end()) + "\n").collect()
        };
        match io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn list_pool(&self) -> Result<u8> {
        let scripts: Vec<_> = BUILT_IN.iter().map(|script| script.name).collect();
        let faults: Vec<_> = Fault::value_variants().iter().map(|fault| fault.name()).collect();
        self.print(&json!({"scripts": scripts, "faults": faults}), print::pool_list)?;
        Ok(0)
    }

    fn show_stream(&self, wanted: &str) -> Result<u8> {
        let store = Arc::new(Store::read(&self.store)?);
        let of_recovery = |_| Ok(StreamOrRun::Stream(Status::clone(&self.open(wanted)?.status).into()));
        let found = store::find_either(&store, wanted)
            .or_else(|error| if wanted.contains('/') { of_recovery(error) } else { Err(error) });
        let (run, status) = match found? {
            StreamOrRun::Stream(status) => (store.run_under(&status.entry)?, status),
            StreamOrRun::Run(entry) => return runs::show(self, &StoredRun::new(store, *entry)?),
        };
        self.warn_of_attempt(&status.entry.name)?;
        #[derive(Serialize)]
        struct Shown<'a> {
            #[serde(flatten)]
            report: Report,
            run: Option<Digest>,
            command: Option<&'a str>,
        }
        let (id, command) = run.as_ref().map(|run| (run.id, run.command.as_str())).unzip();
        self.print(&Shown { report: Report::of(&status), run: id, command }, || {
            [print::stream(&status), run.iter().flat_map(runs::origin).collect(), report::segments(&status)].concat()
        })?;
        Ok(exit_status(status.entry.conclusion()))
    }

    fn open_run(&self, run: &str) -> Result<StoredRun> {
        StoredRun::find(Arc::new(Store::read(&self.store)?), run)
    }

    /// A stream with the run that gave it, or a run with its stream. Either may lack the other.
    fn open_both(&self, wanted: &str) -> Result<StreamAndRun> {
        StreamAndRun::find(Arc::new(Store::read(&self.store)?), wanted)
    }

    fn open(&self, stream: &str) -> Result<StoredStream> {
        app::open_address(&Arc::new(Store::read(&self.store)?), stream, &|| Ok(app::interrupts()?))
    }

    fn show_state(&self, stream: &str, state: &str) -> Result<u8> {
        let opened = self.open(stream)?;
        let mut view = opened.state(&opened.parse_state(state)?)?;
        opened.complete(&mut view, &app::interrupts()?)?;
        self.print(&view, || print::state(&opened.status.entry, &view))?;
        Ok(exit_status(view.verdict.verdict.conclusion()))
    }

    fn rejudge(&self, stream: &str, state: &str) -> Result<u8> {
        let opened = self.open(stream)?;
        let rejudged = opened.rejudge(&opened.parse_state(state)?, &app::interrupts()?)?;
        self.print(&rejudged, || print::rejudged(&opened.status.entry, &rejudged))?;
        Ok(exit_status(rejudged.conclusion()))
    }

    fn extract(&self, stream: &str, state: &str, folder: &Path) -> Result<u8> {
        let opened = self.open(stream)?;
        let state = opened.parse_state(state)?;
        opened.extract(&state, folder)?;
        let id = opened.status.entry.id;
        let folder = folder.to_string_lossy();
        let done = json!({"stream": id, "state": state.to_string(), "dir": folder});
        self.print(&done, || vec![format!("wrote state {state} to {folder}")])?;
        Ok(0)
    }

    /// Signals are the shell's to handle, and the copy is removed after it.
    fn shell(&self, wanted: &str, place: Option<String>, at: Option<String>, tools: &[PathBuf]) -> Result<u8> {
        let is_step = at.is_some();
        let place = at.or(place).unwrap_or_default();
        let stop = app::interrupts()?;
        if is_step || matches!(store::find_either(&Store::read(&self.store)?, wanted), Ok(StreamOrRun::Run(_))) {
            let run = self.open_run(wanted)?;
            let step = run.parse_step(&place)?;
            let what = if run.is_in_vm() { "machine" } else { "files" };
            writeln!(io::stderr(), "This is a copy of the {what} before step {step}. Leaving the shell removes it.")
                .ok();
            return run.shell(step, tools, &stop);
        }
        ensure!(tools.is_empty(), "--with is for a run of `race --vm`, with --at");
        let opened = self.open(wanted)?;
        let state = opened.parse_state(&place)?;
        writeln!(io::stderr(), "This is a copy of state {state}. Leaving the shell removes it.").ok();
        opened.shell(&state)
    }

    fn doctor(&self) -> Result<u8> {
        let findings = doctor::examine(&self.store);
        self.print(&json!({"checks": findings}), || print::findings(&findings))?;
        Ok(if findings.iter().any(|finding| finding.level == Severity::Error) { ERROR } else { 0 })
    }
}
