//! A line of progress on standard error. A terminal has it redrawn, and a log gets it now and then.

use crate::model::decimal;
use crate::pipeline::{Pipeline, Snapshot};
use crate::report;
use crate::search::Stop;
use crate::text::words;
use indicatif::ProgressBar;
use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

/// How often a line of progress goes to a log, where it cannot be redrawn.
pub const LOG_EVERY: Duration = Duration::from_secs(5);

const REDRAW_EVERY: Duration = Duration::from_millis(20);

struct ProgressLine {
    bar: ProgressBar,
    logged: Instant,
}

impl ProgressLine {
    fn new() -> Self {
        Self { bar: ProgressBar::new_spinner(), logged: Instant::now() }
    }

    fn show(&mut self, line: String, is_urgent: bool) {
        let line = words::printable(&line);
        if self.bar.is_hidden() && (self.logged.elapsed() >= LOG_EVERY || is_urgent) {
            writeln!(io::stderr(), "{line}").ok();
            self.logged = Instant::now();
        }
        self.bar.set_message(line);
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// Shows what `work` tells the stop that it is doing.
pub fn while_showing<T>(stop: &Stop, work: impl FnOnce() -> T) -> T {
    let (working, ended) = mpsc::channel::<()>();
    let show = move || {
        let mut line = ProgressLine::new();
        while ended.recv_timeout(REDRAW_EVERY) == Err(RecvTimeoutError::Timeout) {
            stop.doing().into_iter().for_each(|doing| line.show(doing, false));
        }
    };
    thread::scope(|scope| {
        let _working = working;
        scope.spawn(show);
        work()
    })
}

/// Returns when the run has finished or is interrupted.
pub fn watch(run: &Pipeline, interrupted: &Stop) {
    let mut line = ProgressLine::new();
    let mut refusals = 0;
    while let snapshot = run.snapshot()
        && !snapshot.finished
        && !interrupted.requested()
    {
        let workers = snapshot.streams.last().and_then(|status| status.entry.effort.workers.as_ref());
        let refused = workers.into_iter().flatten().filter(|worker| worker.refused.is_some()).count();
        if let Some(text) = run.doing().filter(|_| !snapshot.judging).or_else(|| judging(&snapshot)) {
            line.show(text, std::mem::replace(&mut refusals, refused) != refused);
        }
        thread::sleep(REDRAW_EVERY);
    }
}

fn judging(snapshot: &Snapshot) -> Option<String> {
    let entry = &snapshot.streams.last()?.entry;
    let settled = &entry.effort.enumerated + &entry.effort.by_class;
    let rate = &decimal::per_second(&settled, entry.effort.seconds);
    let depth = entry.depth_complete.map(|depth| format!(" complete to depth {depth},")).unwrap_or_default();
    Some(format!(
        "{}: {}% judged,{depth} {} red, {}, {}",
        entry.name,
        report::percent_judged(&entry.totals),
        decimal::short(&entry.totals.red),
        report::live_rate(entry, rate),
        report::left(entry, rate)
    ))
}
