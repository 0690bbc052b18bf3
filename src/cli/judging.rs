//! Runs the pipeline for a command, under the explorer or a progress line.

use super::common::{Common, ERROR, complain, exit_status};
use super::{args, print, progress};
use crate::app::{self, Session};
use crate::cluster::ClusterOptions;
use crate::model::{Conclusion, Digest};
use crate::pipeline::{Pipeline, Snapshot, StreamJob};
use crate::race::RaceReport;
use crate::report::{self, Report};
use crate::request::{self, Request};
use crate::search::Stop;
use crate::store::{self, Store};
use crate::text::words;
use crate::tui::{self, CommandParser, Explorer, Preferences};
use anyhow::{Context, Result};
use std::path::Path;
use std::sync::Arc;
use std::{fs, slice};

pub fn judge(common: &Common, name: Option<String>, request: Result<Request>) -> Result<u8> {
    let request = request::or_refused(request, name.as_deref(), false, &common.store)?;
    let interrupted = app::interrupts()?;
    let preferences = preferences(common)?;
    let mut session = Session::new(common.store.clone());
    let start = |job: StreamJob| session.wait_for_turn(&interrupted).and_then(|()| session.start(vec![job.into()]));
    let started = progress::while_showing(&interrupted, || request.start(&common.store, &interrupted, start))?;
    let snapshot = follow(common, preferences, session, started, &interrupted)?;
    if let Some(status) = snapshot.streams.first()
        && snapshot.errors.is_empty()
    {
        let next = print::next_step(status, request.source.repeats(), common);
        common.print(&Report::of(status), || [print::stream(status), next].concat())?;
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
    let sources = session.sources(requests);
    progress::while_showing(interrupted, || session.wait_for_turn(interrupted))?;
    let started = session.start(sources)?;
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
        progress::watch(&run, interrupted);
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
