//! Workers that are not the coordinator's judge.

use super::rig::{Process, Server};
use super::{CHECK, PROGRAM, WRITES, project, workers};
use crate::harness::{PAUSE, eventually};
use nix::sys::signal::Signal;
use serde_json::Value;

fn refusal<'a>(report: &'a Value, name: &str) -> &'a str {
    let worker = workers(report).iter().find(|worker| worker["name"] == name);
    worker.and_then(|worker| worker["refused"].as_str()).unwrap_or_default()
}

#[test]
fn a_worker_that_differs_is_refused_at_both_ends_and_spoils_nothing() {
    let (server, here, same, edited) = (Server::start(""), project(), project(), project());
    edited.write("check.sh", format!("{CHECK}true\n"));
    let worker = |folder, options: &str, flavour| {
        let mut command = server.worker_command(folder, options);
        command.env("FLAVOUR", flavour).env("SLURM_JOB_ID", options);
        Process::start(command)
    };
    let refused = [
        ("wary", worker(&same, "--name wary", "plain-vanilla"), "only with --allow-commands"),
        ("edited", worker(&edited, "--name edited --allow-commands", "plain-vanilla"), "$TEARLINE_ROOT/check.sh"),
        ("mint", worker(&same, "--name mint --allow-commands", "mint"), "the values of the --env variables"),
    ];
    let mut command = here.command(&format!("{PROGRAM} --json --env FLAVOUR --nats {} {WRITES}", server.url));
    command.env("FLAVOUR", "plain-vanilla");
    let coordinator = Process::start(command);
    refused.iter().for_each(|(_, worker, why)| worker.says(why));
    assert!(eventually(|| here.run("ls --json").stdout.matches("\"refused\": \"").count() == 3));
    assert_eq!(here.json("ls", 0)[0]["unjudged"], "32");
    coordinator.says("waiting for a worker; edited is refused");

    let _fit = worker(&same, "--name fit --allow-commands", "plain-vanilla");
    let report = coordinator.report(1);
    assert_eq!((&report["red"], &report["unjudged"], refusal(&report, "fit")), (&"8".into(), &"0".into(), ""));
    refused.iter().for_each(|(name, _, why)| assert!(refusal(&report, name).contains(why), "{report}"));
}

#[test]
fn a_file_that_only_workers_read_must_be_the_coordinators_and_is_checked_before_reuse() {
    let (server, [here, same, other]) = (Server::start(""), [project(), project(), project()]);
    for (folder, answer) in [(&here, "false"), (&same, "false"), (&other, "true")] {
        folder.write("check.sh", "[ -s a ] || [ ! -s b ] || . $TEARLINE_ROOT/rare.sh");
        folder.write("rare.sh", answer);
    }
    let lenient = server.worker(&other, "--allow-commands --name lenient");
    let coordinator =
        Process::start(here.command(&format!("{PROGRAM} --json --env PATH --nats {} {WRITES}", server.url)));
    lenient.says("rare.sh, which differs from the coordinator's");
    let _fit = server.worker(&same, "--allow-commands");
    let report = coordinator.report(1);
    assert!(report["red"] == "8" && refusal(&report, "lenient").contains("rare.sh"), "{report}");

    let local = format!("{PROGRAM} --env PATH {WRITES}");
    assert_eq!(here.json(&local, 1)["reused"], "32");
    // The same judge from another folder, where the file differs.
    let elsewhere =
        other.json(&format!("{PROGRAM} --env PATH --store {} {WRITES}", here.path(".tearline").display()), 0);
    assert_eq!((&elsewhere["stream"], &elsewhere["reused"]), (&report["stream"], &"0".into()));
}

#[test]
fn a_worker_whose_checker_is_edited_during_the_run_gives_no_more_verdicts() {
    let (server, here, there) = (Server::start(""), project(), project());
    // A state with an empty file waits while the check is made lenient, and only on the worker.
    let check = format!("test -s f || {{ {PAUSE}; }}; . $TEARLINE_ROOT/check.sh");
    let line = format!("run --json --share . --env PATH --tear none --setup 'echo a > f' --check '{check}'");
    [&here, &there].iter().for_each(|folder| folder.write("check.sh", "test -s f\n"));
    here.write("hold", "");
    there.write("hold", "on");
    let worker = server.worker(&there, "--allow-commands");
    let coordinator = Process::start(here.command(&format!("{line} --nats {} -- sh -c 'echo b > f'", server.url)));
    assert!(eventually(|| there.path("paused").exists()));
    there.write("check.sh", "true");
    there.write("hold", "");
    worker.says("check.sh\", which the commands use, changed during the run");
    coordinator.signal(Signal::SIGINT);
    let stream = coordinator.report(3)["stream"].clone();
    // The empty file before the exit mark and after it. A lenient verdict would be reused for one of them.
    let local = Process::start(here.command(&format!("{line} -- sh -c 'echo b > f'"))).report(1);
    assert_eq!((&local["stream"], &local["red"]), (&stream, &"2".into()));
}

#[test]
fn with_no_worker_an_interrupted_run_is_incomplete_and_leaves_nothing_on_the_server() {
    let (server, here) = (Server::start(""), project());
    let coordinator = Process::start(here.command(&format!("pool tiny --json --nats {}", server.url)));
    assert!(eventually(|| here.run("show tiny").status == 3 && server.leftovers().0 > 0));
    coordinator.signal(Signal::SIGINT);
    let report = coordinator.report(3);
    assert_eq!((&report["unjudged"], workers(&report).len()), (&report["states"], 0));
    assert_eq!(server.leftovers(), (0, 0, false));
}
