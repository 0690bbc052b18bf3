//! Many machines, as processes of this one around a real nats-server on loopback.

#![expect(clippy::unwrap_used, reason = "a helper fails its test as the test would")]

mod access;
mod faults;
mod judges;
mod refusals;
mod rig;
mod shards;

use crate::harness::{NO_ADAPTER, Project, count};
use rig::{Process, Server, verdicts};
use serde_json::Value;
use tearline::model::Count;

/// Enumerates, and has red states.
const POOL: &str = "pool small --fault missing-barrier --backend reference --no-classes";

/// Four unsynced files. The check reads each, and is red where `b` has landed whole and `a` has not.
const PROGRAM: &str = "run --tear none --setup 'touch a b c d' --check 'sh $TEARLINE_ROOT/check.sh'";
const WRITES: &str = "-- sh -c 'for f in a b c d; do echo $f >> $f; done'";
const CHECK: &str = "read c < c; read d < d; [ -s a ] || [ ! -s b ]\n";

/// Two unsynced bytes of one file, under a shader that is held to a command.
const SHADED: &str = "run --tear none --setup 'printf 00 > f' --env PATH --shader order.wgsl --cross-check --check 'test $(cat f) != 01'";
const BYTES: &str = "-- sh -c 'for at in 0 1; do printf 1 | dd of=f bs=1 seek=$at conv=notrunc status=none; done'";

fn project() -> Project {
    let project = Project::new();
    project.write("check.sh", CHECK);
    project.write("order.wgsl", rig::SHADER);
    project.write("small", "pool devices=1 slots=64\ncreate a\nwrite a 3000\ncommit\n");
    project
}

fn workers(report: &Value) -> &[Value] {
    report["workers"].as_array().expect("workers")
}

#[test]
fn three_workers_give_a_local_runs_verdicts_to_coordinators_that_share_a_server() {
    let (server, here) = (Server::start(""), project());
    let folders = [project(), project(), project()];
    let _workers: Vec<_> =
        (0..3).map(|at| server.worker(&folders[at], &format!("--allow-commands --name w{at}"))).collect();
    let lines = [
        (POOL, ""),
        ("pool small --fault missing-barrier --backend reference", ""),
        (&format!("{PROGRAM} --env PATH"), WRITES),
        (&format!("{PROGRAM} --env PATH --no-classes --max-missing 1"), WRITES),
    ];
    let start = |(at, (line, rest)): (usize, &(&str, &str))| {
        Process::start(here.command(&format!("{line} --json --store many{at} --nats {} {rest}", server.url)))
    };
    let running: Vec<_> = lines.iter().enumerate().map(start).collect();
    for (at, ((line, rest), coordinator)) in lines.iter().zip(running).enumerate() {
        let local = here.json(&format!("{line} --store one{at} {rest}"), 1);
        let report = coordinator.report(1);
        assert_eq!(verdicts(&here, &format!("many{at}")), verdicts(&here, &format!("one{at}")), "{line}");
        let judged = count(&local["green"]) + count(&local["red"]);
        assert_eq!(workers(&report).iter().map(|worker| count(&worker["states"])).sum::<Count>(), judged);
    }
    let shown = here.run("show small+missing-barrier --store many0").stdout;
    assert!(
        regex::Regex::new(r"worker +w\d on 1 CPU thread: \S+ states/s, \d+ piece").unwrap().is_match(&shown),
        "{shown}"
    );
    let driver = crate::explorer::harness::Driver::on(&here.path("many0"));
    assert!({ driver }.text().contains(" on 1 CPU thread: "));
    assert_eq!(server.leftovers(), (0, 0, false));
}

#[test]
fn a_coordinator_with_no_adapter_has_shaders_judged_by_a_worker_with_one() {
    let (server, here, there) = (Server::start(""), project(), project());
    let _worker = server.worker(&there, "--allow-commands");
    for (at, (line, rest)) in
        [("pool small --fault missing-barrier --backend gpu", ""), (SHADED, BYTES)].iter().enumerate()
    {
        let mut command =
            here.command(&format!("{line} --json --store many{at} --nats {} {} {rest}", server.url, rig::adapters()));
        command.env(NO_ADAPTER.0, NO_ADAPTER.1);
        let coordinator = Process::start(command);
        here.json(&format!("{line} --store one{at} {rest}"), 1);
        coordinator.report(1);
        assert_eq!(verdicts(&here, &format!("many{at}")), verdicts(&here, &format!("one{at}")), "{line}");
    }
}

#[test]
fn messages_past_the_servers_limit_go_through_the_object_store() {
    let (server, here) = (Server::start("max_payload: 1024"), project());
    // A result has the output of its red classes.
    here.write("check.sh", format!("printf %04000d 7; {CHECK}"));
    let _worker = server.worker(&here, "--allow-commands");
    let report = Process::start(here.command(&format!("{PROGRAM} --json --nats {} {WRITES}", server.url))).report(1);
    assert_eq!((&report["red"], &report["unjudged"]), (&"8".into(), &"0".into()));
}
