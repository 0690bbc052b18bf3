//! Runs the pipeline for a command, under the explorer or a progress line.

use super::common::{Common, ERROR, complain, exit_status};
use super::{args, explain, print, progress};
use crate::app::{self, Session, Watcher};
use crate::model::{Conclusion, Digest};
use crate::pipeline::{Pipeline, Snapshot, StreamJob};
use crate::race::RaceReport;
use crate::report::Report;
use crate::request::{self, Request};
use crate::search::Stop;
use crate::store::{self, Store, StoredStream};
use crate::tui::{self, CommandParser, Console, Explorer, Preferences};
use anyhow::{Context, Result};
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;
use std::{env, thread};

pub fn judge(common: &Common, name: Option<String>, request: Result<Request>, watch: bool) -> Result<u8> {
    let request = request::or_refused(request, name.as_deref(), false, &common.store)?.typed_as(env::args_os().skip(1));
    let interrupted = app::interrupts()?;
    let watcher = watch.then(|| Watcher::of(&request));
    match (preferences(common)?, watcher) {
        (Some(preferences), watcher) => {
            let (snapshot, is_behind) = judge_in_explorer(common, &request, preferences, watcher, &interrupted)?;
            report(common, &request, &snapshot).map(|status| if status == 0 && is_behind { outdated() } else { status })
        }
        (None, Some(watcher)) => judge_on_each_change(common, &request, watcher, &interrupted),
        (None, None) => report(common, &request, &judge_plainly(common, &request, &interrupted)?),
    }
}

fn start(common: &Common, request: &Request, session: &mut Session, stop: &Stop) -> Result<(Arc<Store>, Pipeline)> {
    let start = |job: StreamJob| session.wait_for_turn(stop).and_then(|()| session.start(vec![job.into()]));
    request.start(&common.store, stop, start)
}

fn judge_plainly(common: &Common, request: &Request, interrupted: &Stop) -> Result<Snapshot> {
    let mut session = Session::new(common.store.clone());
    let (_, run) = progress::while_showing(interrupted, || start(common, request, &mut session, interrupted))?;
    Ok(follow(run, interrupted))
}

/// Also says whether the program has changed since it was last judged.
fn judge_in_explorer(
    common: &Common,
    request: &Request,
    preferences: Preferences,
    watcher: Option<Watcher>,
    interrupted: &Stop,
) -> Result<(Snapshot, bool)> {
    let mut console = Console::open()?;
    let mut session = Session::new(common.store.clone());
    let prepare = || start(common, request, &mut session, interrupted);
    let (store, run) = console.while_preparing(&request.name(), &preferences, interrupted, prepare)?;
    let mut explorer = Explorer::new(session, store, preferences, grammar(common));
    explorer.watch(run);
    explorer.judge_again_on_change(watcher);
    console.explore(&mut explorer, interrupted)?;
    let is_behind = explorer.is_behind();
    Ok((explorer.finish(), is_behind))
}

/// Goes on until it is interrupted. The exit status is that of the last run, but no pass if a change has come since.
fn judge_on_each_change(common: &Common, request: &Request, mut watcher: Watcher, interrupted: &Stop) -> Result<u8> {
    let mut earlier = None;
    loop {
        let mut once = || {
            let snapshot = judge_plainly(common, request, interrupted)?;
            let status = report(common, request, &snapshot)?;
            if let Some(stream) = snapshot.streams.first().filter(|_| !interrupted.requested()) {
                let stream = StoredStream::new(Arc::new(Store::read(&common.store)?), stream.clone())?;
                watcher.add(app::files_behind(&stream)?);
                if let Some(earlier) = earlier.as_ref().filter(|_| !common.json) {
                    let changes = stream.changes_since(earlier, interrupted)?;
                    common.print(&(), || explain::texts(changes))?;
                }
                earlier = Some(stream.as_earlier_run(interrupted)?);
            }
            anyhow::Ok(status)
        };
        let status = once().inspect_err(|error| complain(&format!("{error:#}"))).unwrap_or(ERROR);
        writeln!(io::stderr(), "Waiting for a change. Ctrl-C ends this.\n").ok();
        while !interrupted.requested() && !watcher.has_changed() {
            thread::sleep(Duration::from_millis(50));
        }
        if interrupted.requested() {
            return Ok(if status == 0 && watcher.is_behind() { outdated() } else { status });
        }
    }
}

fn outdated() -> u8 {
    writeln!(io::stderr(), "The program has changed since it passed, and is not judged as it is now.").ok();
    exit_status(Conclusion::Incomplete)
}

fn report(common: &Common, request: &Request, snapshot: &Snapshot) -> Result<u8> {
    if let Some(status) = snapshot.streams.first()
        && snapshot.errors.is_empty()
    {
        let next = print::next_step(status, request.source.repeats(), common);
        common.print(&Report::of(status), || [print::stream(status), next].concat())?;
    }
    Ok(finish(snapshot))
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
    let snapshot = run(common, Some(preferences), app::demo(&common.store), &interrupted)?;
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

pub fn run(
    common: &Common,
    preferences: Option<Preferences>,
    requests: Vec<Request>,
    interrupted: &Stop,
) -> Result<Snapshot> {
    let mut session = Session::new(common.store.clone());
    let sources = session.sources(requests);
    progress::while_showing(interrupted, || session.wait_for_turn(interrupted))?;
    let (store, run) = session.start(sources)?;
    let Some(preferences) = preferences else { return Ok(follow(run, interrupted)) };
    let mut explorer = Explorer::new(session, store, preferences, grammar(common));
    explorer.watch(run);
    tui::explore(&mut explorer, interrupted)?;
    Ok(explorer.finish())
}

fn follow(run: Pipeline, interrupted: &Stop) -> Snapshot {
    progress::watch(&run, interrupted);
    run.cancel();
    run.finish()
}

pub fn finish(snapshot: &Snapshot) -> u8 {
    snapshot.errors.iter().for_each(|(name, message)| complain(&format!("{name}: {message}")));
    let conclusions = snapshot.streams.iter().map(|status| status.entry.conclusion());
    let skipped = (snapshot.waiting > 0).then_some(Conclusion::Incomplete);
    match conclusions.chain(skipped).max() {
        Some(worst) if snapshot.errors.is_empty() => exit_status(worst),
        _ => ERROR,
    }
}
