//! How long a store with 1,000 streams takes to open and list.
//!
//! Each stream is a copy of one judged pool script under keys of its own, so that none shares a tally.

use anyhow::{Result, ensure};
use std::path::Path;
use std::process::Command;
use std::time::Instant;
use tearline::internals::{SegmentOutline, Store, find};
use tearline::model::{Conclusion, Digest};

const STREAMS: usize = 1000;

/// The figure is the median of this many.
const ROUNDS: usize = 11;

pub fn run() -> Result<()> {
    println!("{:<14}{:>10}{:>10}{:>10}", "script", "streams", "segments", "ms");
    for script in ["first-write", "to-rollback"] {
        let scratch = tempfile::tempdir()?;
        let (one, many) = (scratch.path().join("one"), scratch.path().join("many"));
        let mut judge = Command::new(env!("CARGO_BIN_EXE_tearline"));
        let judged = judge.args(["pool", script, "--backend", "reference", "--store"]).arg(&one).output()?;
        ensure!(judged.status.success(), "{script} is not green");
        let segments = multiply(&Store::read(&one)?, script, &Store::open(&many)?)?;
        let mut times = (0..ROUNDS).map(|_| list(&many)).collect::<Result<Vec<_>>>()?;
        times.sort_by(f64::total_cmp);
        println!("{script:<14}{STREAMS:>10}{segments:>10}{:>10.1}", times[ROUNDS / 2]);
    }
    Ok(())
}

/// Returns how many segments the copies have.
pub fn multiply(from: &Store, name: &str, to: &Store) -> Result<usize> {
    let original = find(from, name)?;
    let (recording, outputs) = (from.recording(original.entry.recording)?, Vec::new());
    let diagrams = original.outlines.iter().map(|outline| from.diagram(outline)).collect::<Result<Vec<_>, _>>()?;
    for number in 0..STREAMS {
        let mut copy = original.clone();
        (copy.entry.id, copy.entry.name) = (Digest::of(&number), format!("{name}-{number}"));
        let own =
            |outline: &SegmentOutline| SegmentOutline { key: Digest::of(&(outline.key, number)), ..outline.clone() };
        copy.outlines = original.outlines.iter().map(own).collect();
        to.admit(copy.entry.clone(), copy.outlines.clone(), &recording, false)?;
        to.save(&copy, diagrams.iter().enumerate().filter_map(|(at, it)| Some((at, it.as_ref()?, &outputs))))?;
    }
    Ok(STREAMS * original.outlines.len())
}

/// In milliseconds.
fn list(path: &Path) -> Result<f64> {
    let started = Instant::now();
    let streams = tearline::internals::list(&Store::read(path)?)?;
    let time = started.elapsed();
    let green = streams.iter().filter(|listed| listed.status.entry.conclusion() == Conclusion::Green);
    ensure!(green.count() == STREAMS, "the listing lacks streams or verdicts");
    Ok(time.as_secs_f64() * 1000.0)
}
