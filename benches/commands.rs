//! What a command judge costs: one execution against the bare command, and a long run of commits.
//! The other benchmarks are in this binary too.
//!
//! `make bench ARGS=commits` runs one of the `PARTS`.

mod cluster;
mod explorer;
mod library;
mod programs;
mod scale;
mod store;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Instant;
use std::{env, fs};
use tearline::internals::{CommandJudge, Commands, Program, Recording, record_program, write_tree};
use tearline::model::{Count, CrashModel, Plan, PreparedSegment, Tear};
use tearline::search::{Judge, Stop};

const PARTS: [&str; 8] = ["commits", "executions", "programs", "library", "store", "explorer", "cluster", "scale"];

/// An execution is timed this many times, in turn with the bare command.
const ROUNDS: usize = 400;

const PYTHON_CHECK: &str = "import hashlib, json, sqlite3
rows = sqlite3.connect('db').execute('select * from t').fetchall()
print(hashlib.sha256(json.dumps(rows).encode()).hexdigest())
";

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
    if wanted("programs") {
        programs::run()?;
    }
    if wanted("library") {
        library::run(scratch.path())?;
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
    let columns = ["bare ms", "judged ms", "ratio", "with repeats"];
    println!("\n{:<42}{}", "one execution", columns.map(|name| format!("{name:>14}")).concat());
    fs::write(scratch.join("check.py"), PYTHON_CHECK)?;
    for files in [0, 10_000] {
        let setup =
            format!("sqlite3 db 'create table t(v)'; mkdir other; for at in $(seq {files}); do echo > other/$at; done");
        let recording = recording(&setup, "sqlite3 db 'insert into t values (1)'", scratch)?;
        execute(&format!("sqlite3 db .dump, {files} untouched files"), "sqlite3 db .dump", &recording, scratch)?;
        if files == 0 {
            execute("grep -q SQLite db", "grep -q SQLite db", &recording, scratch)?;
            execute("a Python check of the database", "python3 $TEARLINE_ROOT/check.py", &recording, scratch)?;
        }
    }
    for mebibytes in [1024, 10_240] {
        // The file system stays the same, so that only the image's size differs and e2fsck has the same work.
        let setup = format!("mke2fs -q -t ext4 disk 16M; truncate -s {mebibytes}M disk");
        let recording = recording(&setup, "debugfs -w -R 'mkdir new' disk", scratch)?;
        execute(&format!("e2fsck -fn, sparse image of {mebibytes} MiB"), "e2fsck -fn disk", &recording, scratch)?;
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

fn recording(setup: &str, run: &str, scratch: &Path) -> Result<Recording> {
    let program = Program {
        arguments: vec!["sh".into(), "-c".into(), run.into()],
        setup: Some(setup.into()),
        root: scratch.into(),
        store: scratch.join("store"),
        ..Program::default()
    };
    Ok(record_program(&program, &|| false)?)
}

/// Rounds take turns between two states, so that each has to change the tree that the last one left. The judged time
/// is all that the judge does for a state. Its median is one execution, and its mean has the cold repeats too.
fn execute(label: &str, command: &str, Recording { stream, origin, .. }: &Recording, scratch: &Path) -> Result<()> {
    let plan = Arc::new(Plan::new(stream.clone(), CrashModel::new(Tear::Pages))?);
    let last = plan.segments.iter().rfind(|it| it.states > Count::from(2u32)).context("no segment")?;
    let prepared = Arc::new(PreparedSegment::new(plan.clone(), last.index));
    let masks = [prepared.radices.all_persisted(), vec![0; prepared.radices.len()]];
    let commands = Commands { check: Some(command.into()), ..Commands::new(scratch.into()) };
    let stop = Stop::default();
    let (judge, _) = CommandJudge::new(commands, plan, origin, 1)?.state_by_state().vet(Default::default(), &stop)?;
    let judge = Arc::new(judge).open(prepared.clone())?;
    let copies = tempfile::tempdir_in("/dev/shm")?;
    let (mut bare, mut judged) = (Vec::new(), Vec::new());
    for (at, mask) in masks.iter().enumerate() {
        write_tree(&prepared.image(mask), &copies.path().join(at.to_string()))?;
    }
    for (at, mask) in masks.iter().enumerate().cycle().take(ROUNDS) {
        // A journal that the bare command rolled back is put back, off the clock.
        let copy = copies.path().join(at.to_string());
        let kept = ["db", "db-journal"].map(|name| (copy.join(name), fs::read(copy.join(name)).ok()));
        let started = Instant::now();
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).env("TEARLINE_ROOT", scratch).current_dir(&copy);
        let status = shell.stdout(Stdio::null()).stderr(Stdio::null()).status()?;
        bare.push(milliseconds(started));
        kept.iter().try_for_each(|(path, bytes)| bytes.iter().try_for_each(|bytes| fs::write(path, bytes)))?;

        let started = Instant::now();
        let output = judge.judge(&prepared.radices.block_around(mask.clone(), 1), &stop)?;
        judged.push(milliseconds(started));
        let leaf = output.verdicts.get(mask);
        ensure!(leaf.verdict().map(|it| !it.is_red()) == Some(status.success()), "{command}: {leaf:?}, bare {status}");
        ensure!(output.evidence.doubts.is_empty(), "{command} is not fully observed: {:?}", output.evidence.doubts);
    }
    let with_repeats = judged.iter().sum::<f64>() / bare.iter().sum::<f64>();
    let [bare, judged] = [bare, judged].map(median);
    println!("{label:<42}{bare:>14.1}{judged:>14.1}{:>14.2}{with_repeats:>14.2}", judged / bare);
    Ok(())
}

fn milliseconds(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1000.0
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
