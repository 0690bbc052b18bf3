//! Workers on this machine around a nats-server on loopback: how they scale, what a slow one costs, and
//! what a piece costs the coordinator.

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{Signal, kill};
use nix::sys::time::TimeValLike;
use nix::unistd::Pid;
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};
use tearline::internals::SLICE;

const TARGET: f64 = 1.7;

/// The slow worker runs for one of every so many ticks.
const SLOWNESS: u32 = 10;
const TICK: Duration = Duration::from_millis(10);

struct Daemon(Child);

impl Daemon {
    /// Gives what follows `ready` on the first line of its log that has it.
    fn start(command: &mut Command, ready: &str) -> Result<(Self, String)> {
        let mut daemon = Self(command.stderr(Stdio::piped()).spawn()?);
        let mut lines = BufReader::new(daemon.0.stderr.take().context("no log")?).lines().map_while(Result::ok);
        let rest = lines.find_map(|line| Some(line.split_once(ready)?.1.to_owned())).context("it did not start")?;
        thread::spawn(|| lines.count());
        Ok((daemon, rest))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

/// One run of a coordinator.
struct Measured {
    seconds: f64,
    cpu_seconds: f64,
    pieces: u64,
    workers: Vec<Value>,
}

/// `$TEARLINE_BENCH_SCRIPT` names another pool script, for a machine that is much quicker or slower.
pub fn run(scratch: &Path) -> Result<()> {
    let script = env::var("TEARLINE_BENCH_SCRIPT").unwrap_or("first-write".into());
    let mut server = Command::new("nats-server");
    server.args(["-a", "127.0.0.1", "-p", "-1", "-js", "-sd"]).arg(scratch.join("nats"));
    let (_server, address) = Daemon::start(&mut server, "client connections on ")?;
    let url = format!("nats://{address}");
    let tearline = || Command::new(env!("CARGO_BIN_EXE_tearline"));
    let worker =
        |name| Daemon::start(tearline().args(["worker", "--jobs", "1", "--name", name, "--nats", &url]), "waiting");
    let judge = |arguments: &[&str]| {
        let (store, before) = (tempfile::tempdir_in(scratch)?, children_cpu_seconds()?);
        let mut command = tearline();
        let output =
            command.args(["pool", "--json", "--nats", &url, "--store"]).arg(store.path()).args(arguments).output()?;
        ensure!(output.status.success(), "the run is not green: {}", String::from_utf8_lossy(&output.stderr));
        let report: Value = serde_json::from_slice(&output.stdout)?;
        let workers = report["workers"].as_array().context("no workers")?.clone();
        let pieces = workers.iter().filter_map(|worker| worker["pieces"].as_u64()).sum();
        let seconds = report["seconds"].as_f64().context("no time")?;
        Ok(Measured { seconds, cpu_seconds: children_cpu_seconds()? - before, pieces, workers })
    };
    let enumerate = || judge(&[&script, "--no-classes"]);
    let row = |label: &str, run: &Measured| println!("{label:<36}{:>10.2}{:>10}", run.seconds, run.pieces);

    println!("\n{:<36}{:>10}{:>10}", format!("pool {script}, enumerated"), "seconds", "pieces");
    let _first = worker("first")?;
    let one = enumerate()?;
    row("one one-thread worker", &one);
    let second = worker("second")?;
    let two = enumerate()?;
    row("two", &two);
    drop(second);
    let (slow, _) = worker("slow")?;
    let mixed = thread::scope(|scope| {
        let (run, id) = (scope.spawn(enumerate), Pid::from_raw(slow.0.id() as i32));
        while !run.is_finished() {
            for (signal, ticks) in [(Signal::SIGSTOP, SLOWNESS - 1), (Signal::SIGCONT, 1)] {
                kill(id, signal)?;
                thread::sleep(TICK * ticks);
            }
        }
        run.join().ok().context("the run panicked")?
    })?;
    row(&format!("one, and one at 1/{SLOWNESS} speed"), &mixed);
    drop(slow);

    let speed_up = one.seconds / two.seconds;
    println!("two workers are {speed_up:.2} times one; the target is {TARGET}{}", missed(speed_up < TARGET));
    let of = |name: &str, key: &str| mixed.workers.iter().find(|it| it["name"] == name).and_then(|it| it[key].as_f64());
    let [quick_end, slow_end, slow_pieces] =
        [("first", "seconds"), ("slow", "seconds"), ("slow", "pieces")].map(|(name, key)| {
            of(name, key).filter(|it| *it > 0.0).context("a worker had no piece; the script is too small")
        });
    let (delay, piece) = ((mixed.seconds - quick_end?).max(0.0), slow_end? / slow_pieces?);
    println!(
        "the run ends {delay:.2} s after the quick worker's last result; the slow one's mean piece takes {piece:.2} s{}",
        missed(delay > piece)
    );

    // Two runs that differ in their number of pieces, so that starting cancels out. Each piece here is a
    // segment, whose recording and storing count too, so the cost errs on the high side.
    let [few, many] = [10, 70].map(|commits| {
        let file = scratch.join(format!("{commits}.pool"));
        fs::write(
            &file,
            format!("pool devices=1\ncreate a\nwrite a 1\n{}", "overwrite a 0 1\ncommit\n".repeat(commits)),
        )?;
        judge(&[&file.to_string_lossy()])
    });
    let (few, many) = (few?, many?);
    let cost = (many.cpu_seconds - few.cpu_seconds) / (many.pieces - few.pieces) as f64;
    println!(
        "a piece costs the coordinator {:.3} ms of CPU, over {} more pieces",
        cost * 1e3,
        many.pieces - few.pieces
    );
    println!("estimate: it saturates at {:.0} lanes", SLICE.as_secs_f64() / 2.0 / cost);
    Ok(())
}

fn missed(is_missed: bool) -> &'static str {
    if is_missed { "  missed" } else { "" }
}

/// Of the children that have been waited for, which the daemons are not until they are dropped.
fn children_cpu_seconds() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}
