//! What a command judge costs: one execution against the bare command, and a long run of commits.
//! The benchmarks of the store, the explorer and the cluster are in this binary too.
//!
//! `make bench ARGS=executions`, `ARGS=commits`, `ARGS=store`, `ARGS=explorer`, `ARGS=scale` or `ARGS=cluster` runs one part.

mod cluster;
mod explorer;
mod scale;
mod store;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fs};
use tearline::internals::{Isolation, ObservedJob, Program, SandboxPool, record_program, write_tree};
use tearline::model::{CrashModel, Exit, Plan, PreparedSegment, Tear};

const PARTS: [&str; 6] = ["commits", "executions", "store", "explorer", "cluster", "scale"];

/// The figures of an execution are medians of this many.
const ROUNDS: usize = 51;

/// An execution may cost this much over the bare command, and this much more for each traced call.
const ALLOWED_MS: f64 = 10.0;
const ALLOWED_MS_A_CALL: f64 = 0.1;

fn main() -> Result<()> {
    let parts: Vec<_> = env::args().skip(1).filter(|argument| argument != "--bench").collect();
    ensure!(parts.iter().all(|part| PARTS.contains(&part.as_str())), "the parts are {}", PARTS.join(", "));
    let wanted = |name| parts.is_empty() || parts.iter().any(|part| part == name);
    let scratch = tempfile::tempdir()?;
    // Peak memory is that of the largest child so far, so these come first, and the smaller before the larger.
    if wanted("commits") {
        println!("{:<16}{:>12}{:>12}{:>10}{:>10}", "SQLite commits", "states", "executions", "seconds", "peak MiB");
        [100, 1000].into_iter().try_for_each(|commits| judge_commits(commits, scratch.path()))?;
    }
    if wanted("executions") {
        executions(scratch.path())?;
    }
    if wanted("store") {
        store::run()?;
    }
    if wanted("scale") {
        scale::run()?;
    }
    if wanted("cluster") {
        cluster::run(scratch.path())?;
    }
    if wanted("explorer") {
        explorer::run(scratch.path())?;
    }
    Ok(())
}

fn executions(scratch: &Path) -> Result<()> {
    let columns = ["bare ms", "judged ms", "calls", "over ms", "allowed ms"];
    println!("\n{:<42}{}", "one execution", columns.map(|name| format!("{name:>12}")).concat());
    for files in [0, 1000, 10_000] {
        let setup =
            format!("sqlite3 db 'create table t(v)'; mkdir other; for at in $(seq {files}); do echo > other/$at; done");
        let prepared = prepared(&setup, "sqlite3 db 'insert into t values (1)'", scratch)?;
        execute(&format!("sqlite3 db .dump, {files} untouched files"), "sqlite3 db .dump", &prepared)?;
    }
    for mebibytes in [1024, 10_240] {
        // The file system stays the same, so that only the image's size differs and e2fsck has the same work.
        let setup = format!("mke2fs -q -t ext4 disk 16M; truncate -s {mebibytes}M disk");
        let prepared = prepared(&setup, "debugfs -w -R 'mkdir new' disk", scratch)?;
        execute(&format!("e2fsck -fn, sparse image of {mebibytes} MiB"), "e2fsck -fn disk", &prepared)?;
    }
    Ok(())
}

fn judge_commits(commits: usize, scratch: &Path) -> Result<()> {
    let statements = (0..commits).flat_map(|at| [format!("insert into t values ({at})"), format!("select {at}")]);
    let started = Instant::now();
    let output = Command::new(env!("CARGO_BIN_EXE_tearline"))
        .args(["run", "--json", "--budget", "1h", "--store", &format!("store-{commits}")])
        .args(["--setup", "sqlite3 db 'create table t(v)'", "--dump", "sqlite3 db 'pragma integrity_check' .dump"])
        .args(["--", "sqlite3", "db", "pragma synchronous=extra"])
        .args(statements)
        .current_dir(scratch)
        .output()?;
    let seconds = started.elapsed().as_secs_f64();
    ensure!(output.status.success(), "{commits} commits are not green: {}", String::from_utf8_lossy(&output.stderr));
    let report: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    let (states, executions) = (report["states"].as_str().context("no states")?, report["executions"].to_string());
    let mebibytes = getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() / 1024;
    println!("{commits:<16}{states:>12}{executions:>12}{seconds:>10.1}{mebibytes:>10}");
    Ok(())
}

/// The largest segment of a recording.
fn prepared(setup: &str, run: &str, scratch: &Path) -> Result<PreparedSegment> {
    let program = Program {
        arguments: vec!["sh".into(), "-c".into(), run.into()],
        setup: Some(setup.into()),
        root: scratch.into(),
        store: scratch.join("store"),
        ..Program::default()
    };
    let plan = Arc::new(Plan::new(record_program(&program, &|| false)?.stream, CrashModel::new(Tear::Pages))?);
    let largest = plan.segments.iter().max_by_key(|segment| &segment.states).context("no segment")?.index;
    Ok(PreparedSegment::new(plan, largest))
}

/// Rounds take turns between two states, so that each has to change the tree that the last one left.
fn execute(label: &str, command: &str, prepared: &PreparedSegment) -> Result<()> {
    let masks = [prepared.radices.all_persisted(), vec![0; prepared.radices.len()]];
    let bench = SandboxPool::new(Isolation::in_namespaces().unwrap_or(Isolation::Folder));
    let (environment, copies) = (env::vars_os().collect(), tempfile::tempdir()?);
    let (mut bare, mut judged, mut calls) = (Vec::new(), Vec::new(), Vec::new());
    for (at, mask) in masks.iter().enumerate() {
        write_tree(&prepared.image(mask), &copies.path().join(at.to_string()))?;
    }
    for (at, mask) in masks.iter().enumerate().cycle().take(ROUNDS) {
        // A journal that the bare command rolled back is put back, off the clock.
        let copy = copies.path().join(at.to_string());
        let kept = ["db", "db-journal"].map(|name| (copy.join(name), fs::read(copy.join(name)).ok()));
        let started = Instant::now();
        let mut shell = Command::new("sh");
        let status =
            shell.args(["-c", command]).current_dir(&copy).stdout(Stdio::null()).stderr(Stdio::null()).status()?;
        bare.push(milliseconds(started));
        kept.iter().try_for_each(|(path, bytes)| bytes.iter().try_for_each(|bytes| fs::write(path, bytes)))?;

        let started = Instant::now();
        let mut job = ObservedJob::start(&bench, &prepared.image(mask))?;
        let ran = job.run(command, &environment, Duration::from_secs(60), &|| false)?;
        let sight = job.finish()?;
        drop(job);
        judged.push(milliseconds(started));
        calls.push(sight.calls as f64);
        ensure!(Some(ran.exit) == status.code().map(Exit::Code), "{command} {}, and bare has {status}", ran.exit);
        ensure!(sight.doubt.is_none(), "{command} is not fully observed: {:?}", sight.doubt);
    }
    let [bare, judged, calls] = [bare, judged, calls].map(median);
    let (over, allowed) = (judged - bare, ALLOWED_MS + ALLOWED_MS_A_CALL * calls);
    let miss = if over > allowed { "  missed" } else { "" };
    println!("{label:<42}{bare:>12.1}{judged:>12.1}{calls:>12}{over:>12.1}{allowed:>12.1}{miss}");
    Ok(())
}

fn milliseconds(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1000.0
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
