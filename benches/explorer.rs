//! How quick the explorer is, measured at the far end of a pseudo-terminal.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/all/explorer/pty.rs"]
mod pty;

use super::store::multiply;
use super::{median, milliseconds};
use anyhow::{Context, Result, ensure};
use nix::unistd::{SysconfVar, sysconf};
use pty::Pty;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};
use tearline::internals::Store;
use tearline::model::decimal::grouped;

const SIZE: (u16, u16) = (160, 50);
const KEYS: u32 = 1000;

/// Opening and searching are medians of this many.
const ROUNDS: usize = 11;

const IDLE: Duration = Duration::from_secs(10);

pub fn run(scratch: &Path) -> Result<()> {
    println!("\n{:<62}{:>10}{:>10}", "the explorer", "measured", "target");
    keys(scratch)?;
    many_streams(scratch)?;
    far_red(scratch)
}

fn report(label: &str, measured: f64, target: f64) {
    println!("{label:<62}{measured:>10.1}{target:>10}{}", if measured < target { "" } else { "  missed" });
}

fn tearline(scratch: &Path, store: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tearline"));
    command.args(["--store", store]).args(arguments).current_dir(scratch);
    command
}

/// The milliseconds from `since` until the screen has `text`.
fn seen(terminal: &Pty, text: &str, since: Instant) -> f64 {
    terminal.until(text, |output| output.parser.screen().contents().contains(text));
    milliseconds(since)
}

/// Each key moves to the next state. The first frame has the cursor there, and a later one its details.
fn keys(scratch: &Path) -> Result<()> {
    let judging = tearline(scratch, "busy", &["pool", "full", "--no-classes", "--backend", "reference"]);
    let mut terminal = Pty::open(&judging, SIZE);
    terminal.shows(r"time left \d");
    terminal.press("g0\r");
    terminal.shows("› state 0");
    let (mut frames, mut details) = (Vec::new(), Vec::new());
    for state in 1..=KEYS {
        // A key held down repeats about this often.
        thread::sleep(Duration::from_millis(30));
        let (state, pressed) = (grouped(&state.into()), Instant::now());
        terminal.press("j");
        frames.push(seen(&terminal, &format!("› state {state}"), pressed));
        details.push(seen(&terminal, &format!("┌ state {state} "), pressed));
    }
    // Judging must have gone on to the last key.
    terminal.shows(r"time left \d");
    let cores = thread::available_parallelism()?;
    for (what, mut times) in [("frame", frames), ("loaded details", details)] {
        times.sort_by(f64::total_cmp);
        let label = format!("key to {what}, judging on {cores} cores, 99th percentile, ms");
        report(&label, times[times.len() * 99 / 100], 16.0);
    }
    Ok(())
}

fn many_streams(scratch: &Path) -> Result<()> {
    let output = tearline(scratch, "one", &["pool", "tiny", "--backend", "reference"]).output()?;
    ensure!(output.status.success(), "tiny is not green: {}", String::from_utf8_lossy(&output.stderr));
    let segments = multiply(&Store::read(&scratch.join("one"))?, "tiny", &Store::open(&scratch.join("many"))?)?;
    let open = || {
        let started = Instant::now();
        let terminal = Pty::open(&tearline(scratch, "many", &[]), SIZE);
        (seen(&terminal, "▸✓ tiny-0", started), terminal)
    };
    let label = format!("start to the list of 1,000 streams, {segments} segments, ms");
    report(&label, median((0..ROUNDS).map(|_| open().0).collect()), 200.0);

    let terminal = open().1;
    let before = cpu_seconds(terminal.child.id())?;
    thread::sleep(IDLE);
    let share = (cpu_seconds(terminal.child.id())? - before) / IDLE.as_secs_f64();
    report(&format!("idle on that store for {} s, % of a core", IDLE.as_secs()), share * 100.0, 1.0);
    Ok(())
}

/// User and system time of all of a process's threads: fields 14 and 15 of proc_pid_stat(5).
fn cpu_seconds(process: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
    let from_third = stat.rsplit_once(')').context("no name")?.1.split_whitespace();
    let ticks: f64 = from_third.skip(11).take(2).map(str::parse::<f64>).sum::<Result<_, _>>()?;
    Ok(ticks / sysconf(SysconfVar::CLK_TCK)?.context("no clock tick")? as f64)
}

/// Of 31 pending writes only the last breaks the check, so the first red state is number 2^30 of its segment.
fn far_red(scratch: &Path) -> Result<()> {
    let setup = "for at in $(seq 31); do printf 0 > f$at; done";
    let program = "for at in $(seq 31); do printf 1 1<>f$at; done; sync; printf 0 1<>f31";
    let arguments = ["run", "--json", "--setup", setup, "--check", "test $(cat f31) = 0", "--", "sh", "-c", program];
    let output = tearline(scratch, "far", &arguments).output()?;
    let judged: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    let red: u64 = judged["first_red"].as_str().context("no red state")?.parse()?;
    ensure!(red >= 1_000_000_000 && judged["unjudged"] == "0", "the green states are too few: {judged}");
    let red = grouped(&red.into());
    let search = |_| {
        let mut terminal = Pty::open(&tearline(scratch, "far", &[]), SIZE);
        terminal.shows("▸✗");
        let pressed = Instant::now();
        terminal.press("]");
        let time = seen(&terminal, &format!("┌ state {red} "), pressed);
        terminal.press("q");
        terminal.exit_status();
        time
    };
    report(&format!("next red, past {red} green states, ms"), median((0..ROUNDS).map(search).collect()), 50.0);
    Ok(())
}
