//! Something dies while a worker is known to have a piece in hand.

use super::rig::{Process, Server, verdicts};
use super::{PROGRAM, WRITES, project, workers};
use crate::harness::{Project, count, eventually};
use nix::sys::signal::Signal;
use serde_json::Value;
use std::{fs, thread};
use tempfile::TempDir;

struct Stalled {
    coordinator: Process,
    workers: Vec<(Process, Project)>,
    server: Server,
    here: Project,
    signals: TempDir,
}

/// On a red state after the exit mark, the check says where it runs, and waits until it is released.
fn stalling(signals: &TempDir) -> Project {
    let (project, at) = (project(), signals.path().display());
    let wait = format!("echo $TEARLINE_ROOT > {at}/held; until [ -e {at}/released ]; do sleep 0.05; done");
    let stall = format!("read m < $TEARLINE_MARKS; if [ -n \"$m\" -a -s b -a ! -s a ]; then {wait}; fi\n");
    project.write("check.sh", stall + super::CHECK);
    project
}

impl Stalled {
    fn new() -> Self {
        let (server, signals) = (Server::start(""), tempfile::tempdir_in("/dev/shm").unwrap());
        let worker = |folder| (server.worker(&folder, "--allow-commands"), folder);
        let (here, workers) = (stalling(&signals), (0..3).map(|_| worker(stalling(&signals))).collect());
        let stalled = Self { coordinator: Self::coordinator(&here, &server), workers, server, here, signals };
        assert!(eventually(|| stalled.holder().is_some()), "{}", stalled.coordinator.log());
        stalled
    }

    fn coordinator(here: &Project, server: &Server) -> Process {
        Process::start(here.command(&format!(
            "{PROGRAM} --share /dev/shm --env PATH --json --store many --nats {} {WRITES}",
            server.url
        )))
    }

    fn holder(&self) -> Option<&Process> {
        let held = fs::read_to_string(self.signals.path().join("held")).ok()?;
        self.workers.iter().find(|(_, folder)| folder.0.path() == held.trim()).map(|(worker, _)| worker)
    }

    #[track_caller]
    fn ends_as_a_local_run(self) -> Value {
        fs::write(self.signals.path().join("released"), "").unwrap();
        let report = self.coordinator.report(1);
        // Two segments of four untorn writes, and a quarter of their states have b without a.
        assert_eq!(["states", "red", "unjudged"].map(|key| report[key].as_str().unwrap()), ["32", "8", "0"]);
        self.here.json(&format!("{PROGRAM} --share /dev/shm --env PATH --store one {WRITES}"), 1);
        assert_eq!(verdicts(&self.here, "many"), verdicts(&self.here, "one"));
        report
    }
}

/// They go at once, since each mostly waits for the server to give up on the worker.
#[test]
fn a_killed_or_frozen_workers_piece_goes_to_another() {
    let silence = |signal| {
        let run = Stalled::new();
        run.holder().unwrap().signal(signal);
        assert_eq!(workers(&run.ends_as_a_local_run()).len(), 3, "{signal}");
    };
    thread::scope(|scope| _ = [Signal::SIGKILL, Signal::SIGSTOP].map(|signal| scope.spawn(move || silence(signal))));
}

#[test]
fn a_run_outlives_a_restart_of_the_server() {
    let mut run = Stalled::new();
    run.server.restart(true);
    run.ends_as_a_local_run();
}

#[test]
fn a_piece_that_the_server_and_its_worker_both_lose_is_published_again() {
    let mut run = Stalled::new();
    run.holder().unwrap().signal(Signal::SIGKILL);
    run.server.restart(false);
    run.ends_as_a_local_run();
}

#[test]
fn a_killed_coordinator_goes_on_from_its_store() {
    let mut run = Stalled::new();
    let stored = || serde_json::from_str::<Value>(&run.here.run("ls --json --store many").stdout).unwrap()[0].clone();
    assert!(eventually(|| stored()["red"] == "4"));
    run.coordinator.signal(Signal::SIGKILL);
    drop(std::mem::replace(&mut run.coordinator, Process::start(run.here.command("--version"))));
    run.coordinator = Stalled::coordinator(&run.here, &run.server);
    assert!(count(&run.ends_as_a_local_run()["reused"]) >= 4u32.into());
}
