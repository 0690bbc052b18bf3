//! Runs the pipeline for a command, under the explorer or a progress line.

use super::common::{Common, ERROR, complain, exit_status};
use super::{args, print};
use crate::app::{self, Session};
use crate::cluster::ClusterOptions;
use crate::model::{Conclusion, Digest, decimal};
use crate::pipeline::{Pipeline, Snapshot};
use crate::race::RaceReport;
use crate::report::{self, Report};
use crate::request::{self, Request};
use crate::search::Stop;
use crate::store::{self, Store};
use crate::text::words;
use crate::tui::{self, CommandParser, Explorer, Preferences};
use anyhow::{Context, Result};
use indicatif::ProgressBar;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, slice, thread};

/// How often a line of progress goes to a log, where it cannot be redrawn.
pub const LOG_EVERY: Duration = Duration::from_secs(5);

pub fn judge(common: &Common, name: Option<String>, request: Result<Request>) -> Result<u8> {
    let request = request::or_refused(request, name.as_deref(), false, &common.store)?;
    let interrupted = app::interrupts()?;
    let preferences = preferences(common)?;
    let mut session = Session::new(common.store.clone());
    let started = request.start(&common.store, &interrupted, |job| session.start(vec![job.into()]))?;
    let snapshot = follow(common, preferences, session, started, &interrupted)?;
    if let Some(status) = snapshot.streams.first()
        && snapshot.errors.is_empty()
    {
        common.print(&Report::of(status), || [print::stream(status), print::next_step(status, common)].concat())?;
    }
    Ok(finish(&snapshot))
}

/// A stream that fails is reported, and the others are still judged.
pub fn suite(common: &Common, file: &Path, junit: Option<&Path>, cluster: &ClusterOptions) -> Result<u8> {
    let write_junit = |names: &[String], snapshot: &Snapshot| {
        let write = |path| {
            fs::write(path, report::junit(names, snapshot))
                .with_context(|| format!("cannot write {}", Path::display(path)))
        };
        junit.map(write).transpose()
    };
    // An earlier run's passes must not outlive a refusal or a kill.
    let requests = args::suite(file, &common.store, cluster);
    let names: Vec<_> = requests.iter().flatten().map(Request::name).collect();
    let written = match &requests {
        Ok(_) => write_junit(&names, &Snapshot::default()),
        Err(error) => {
            let name = file.display().to_string();
            let message = format!("{error:#}");
            write_junit(
                slice::from_ref(&name),
                &Snapshot { errors: vec![(name.clone(), message)], ..Snapshot::default() },
            )
        }
    };
    let requests = request::or_refused_suite(requests.and_then(|it| written.and(Ok(it))), file, &common.store)?;
    let snapshot = run(common, preferences(common)?, requests, &app::interrupts()?)?;
    write_junit(&names, &snapshot)?;
    common.print(&report::suite_rows(&names, &snapshot), || {
        let reports =
            snapshot.streams.iter().flat_map(|status| print::stream(status).into_iter().chain([String::new()]));
        let skipped =
            (snapshot.waiting > 0).then(|| format!("{} not started", words::count(snapshot.waiting, "stream")));
        reports.chain(report::table(snapshot.streams.iter().map(|status| (&**status, true)))).chain(skipped).collect()
    })?;
    Ok(finish(&snapshot))
}

/// `tearline` with no command.
pub fn explore(common: &Common) -> Result<u8> {
    let preferences = preferences(common)?
        .context("the explorer needs a terminal; `tearline --help` lists the commands that print")?;
    let interrupted = app::interrupts()?;
    if let Some(store) = store::read_if_any(&common.store)?
        && let has_streams = !store.names()?.is_empty()
        && (has_streams || !store.run_entries()?.is_empty())
    {
        let mut explorer =
            Explorer::new(Session::new(common.store.clone()), Arc::new(store), preferences, grammar(common));
        if !has_streams {
            explorer.open_runs(None);
        }
        tui::explore(&mut explorer, &interrupted)?;
        return Ok(0);
    }
    let snapshot = run(common, Some(preferences), app::demo(), &interrupted)?;
    // The demo's red streams are there on purpose.
    Ok(if finish(&snapshot) == ERROR { ERROR } else { 0 })
}

/// Opens the lanes of a race's run.
pub fn explore_run(
    common: &Common,
    preferences: Preferences,
    run: Digest,
    race: &RaceReport,
    stop: &Stop,
) -> Result<()> {
    let session = Session::new(common.store.clone());
    let store = session.read()?;
    let mut explorer = Explorer::new(session, store, preferences, grammar(common));
    explorer.open_runs(Some(run));
    explorer.tell(format!("{}; schedules are searched, not exhausted", race.headline()));
    tui::explore(&mut explorer, stop)
}

/// `None` where the explorer is not wanted. They are read first, so that a mistake in them costs no recording.
pub fn preferences(common: &Common) -> Result<Option<Preferences>> {
    let read = || {
        let mut preferences = Preferences::of_user(common.look.theme.as_deref())?;
        preferences.mouse &= !common.look.no_mouse;
        Ok(preferences)
    };
    common.explorer.then(read).transpose()
}

fn grammar(common: &Common) -> CommandParser {
    let store = common.store.clone();
    Arc::new(move |line| args::requests(line, &store))
}

fn run(
    common: &Common,
    preferences: Option<Preferences>,
    requests: Vec<Request>,
    interrupted: &Stop,
) -> Result<Snapshot> {
    let mut session = Session::new(common.store.clone());
    let started = session.start(session.sources(requests))?;
    follow(common, preferences, session, started, interrupted)
}

fn follow(
    common: &Common,
    preferences: Option<Preferences>,
    session: Session,
    (store, run): (Arc<Store>, Pipeline),
    interrupted: &Stop,
) -> Result<Snapshot> {
    let Some(preferences) = preferences else {
        watch(&run, interrupted);
        run.cancel();
        return Ok(run.finish());
    };
    let mut explorer = Explorer::new(session, store, preferences, grammar(common));
    explorer.watch(run);
    tui::explore(&mut explorer, interrupted)?;
    Ok(explorer.finish())
}

fn finish(snapshot: &Snapshot) -> u8 {
    snapshot.errors.iter().for_each(|(name, message)| complain(&format!("{name}: {message}")));
    let conclusions = snapshot.streams.iter().map(|status| status.entry.conclusion());
    let skipped = (snapshot.waiting > 0).then_some(Conclusion::Incomplete);
    match conclusions.chain(skipped).max() {
        Some(worst) if snapshot.errors.is_empty() => exit_status(worst),
        _ => ERROR,
    }
}

fn watch(run: &Pipeline, interrupted: &Stop) {
    let (bar, mut logged) = (ProgressBar::new_spinner(), Instant::now());
    let mut refusals = 0;
    loop {
        let snapshot = run.snapshot();
        if snapshot.finished || interrupted.requested() {
            return bar.finish_and_clear();
        }
        if let Some(status) = snapshot.streams.last() {
            let (entry, totals) = (&status.entry, &status.entry.totals);
            let settled = &entry.effort.enumerated + &entry.effort.by_class;
            let rate = &decimal::per_second(&settled, entry.effort.seconds);
            let line = format!(
                "{}: {}% judged, {} red, {}, {}",
                words::printable(&entry.name),
                report::percent_judged(totals),
                decimal::short(&totals.red),
                report::live_rate(entry, rate),
                report::left(entry, rate)
            );
            let refused = entry.effort.workers.iter().flatten().filter(|worker| worker.refused.is_some()).count();
            if bar.is_hidden() && (logged.elapsed() >= LOG_EVERY || refused != refusals) {
                writeln!(io::stderr(), "{line}").ok();
                (logged, refusals) = (Instant::now(), refused);
            }
            bar.set_message(line);
        }
        thread::sleep(Duration::from_millis(20));
    }
}
