//! A run that gives no result, and what the gate then says of its name.

use crate::harness::{Ended, Project, eventually};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use std::fs;
use std::process::{Child, Stdio};
use std::sync::Arc;
use tearline::internals::{Session, Store, StoredStream, find};

/// Its name is not given, and stays the same whatever its two scripts hold.
const SCRIPTS: &str = "--share . --check 'cat f; . $TEARLINE_ROOT/check' -- sh -c 'echo > f; . $TEARLINE_ROOT/program'";
const HANG: &str = ": > $TEARLINE_ROOT/started; while [ -e $TEARLINE_ROOT/started ]; do sleep 0.05; done";
const GREEN: &str = "pool tiny --backend reference";

fn project() -> Project {
    let project = Project::new();
    ["check", "program"].iter().for_each(|script| project.write(script, "true"));
    project
}

fn hanging(project: &Project, line: &str) -> Child {
    project.write("program", HANG);
    let child = project.command(line).stdout(Stdio::piped()).spawn().expect("the binary starts");
    assert!(eventually(|| project.path("started").exists()));
    child
}

#[track_caller]
fn assert_told(project: &Project, cause: &str) {
    let (gate, listed) = (project.run("gate"), project.run("ls"));
    assert!(gate.status == 3 && gate.stdout.contains(cause) && listed.stdout.contains(cause), "{gate:?} {listed:?}");
}

fn attempted(project: &Project) -> Vec<Value> {
    project.json("gate", 3)["attempts"].as_array().expect("attempts").iter().map(|it| it["name"].clone()).collect()
}

#[test]
fn an_earlier_green_does_not_pass_for_a_program_or_a_check_that_now_fails() {
    let (project, line) = (project(), format!("run {SCRIPTS}"));
    let name = project.json(&line, 0)["name"].clone();
    for (script, cause) in [("program", "7"), ("check", "fails on the final image")] {
        project.write(script, "exit 7");
        project.run(&line).is_refusal(cause);
        assert_told(&project, cause);
        project.write(script, "true");
    }
    project.json("gc", 0);
    let row = &project.json("ls", 0)[1];
    assert_eq!(json!([row["name"], row["verdict"], row["latest"]]), json!([name, "incomplete", true]));
    project.json(&line, 0);
    assert_eq!(project.json("gate", 0)["attempts"], json!([]));
}

#[test]
fn an_earlier_green_does_not_pass_for_a_run_that_is_killed_while_it_records() {
    let (project, line) = (project(), format!("run {SCRIPTS}"));
    project.json(&line, 0);
    let mut child = hanging(&project, &line);
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_told(&project, "killed");
}

#[test]
fn a_run_that_finds_the_store_locked_waits_its_turn_while_an_earlier_red_stays_red() {
    let project = Project::new();
    project.json(&format!("{GREEN} --name p --fault early-mark"), 1);
    let writer = Store::open(&project.path(".tearline")).unwrap();
    let mut waiting = project.command(&format!("{GREEN} --name p")).stdout(Stdio::null()).spawn().unwrap();
    assert!(eventually(|| project.json("gate", 1)["attempts"][0]["name"] == "p"));
    assert!(waiting.try_wait().unwrap().is_none());
    drop(writer);
    assert!(waiting.wait().unwrap().success());
    project.json("gate", 0);
}

#[test]
fn a_chosen_name_counts_from_its_first_run_until_it_is_forgotten() {
    let project = project();
    project.write("program", "exit 7");
    project.run(&format!("run --name mistyped {SCRIPTS}")).is_refusal("7");
    assert_eq!(attempted(&project), ["mistyped"]);
    project.json(GREEN, 0);
    assert_told(&project, "tearline forget");
    project.run("forget mistypde").is_refusal("nothing has the name");
    project.json("forget mistyped", 0);
    project.json("gate", 0);
}

#[test]
fn forgetting_a_name_does_not_bring_its_earlier_green_back() {
    let project = Project::new();
    project.json(GREEN, 0);
    project.run("pool gone --name tiny").is_refusal("gone");
    project.json("forget tiny", 0);
    project.run("gate").is_refusal("no streams");
    assert_eq!(project.json("ls", 0)[0]["latest"], false);
}

#[test]
fn a_slip_makes_no_store_and_no_name_that_the_corrected_command_would_leave() {
    let project = Project::new();
    let named = ["pool tinny --name p", "run --name p -- true", "blocklog l --base b --check true --name p"];
    let unnamed = ["pool tinny", "run --check true -- ./absent"];
    named.iter().chain(&unnamed).for_each(|line| project.run(line).is_refusal(""));
    assert!(!project.path(".tearline").exists());
    project.json(GREEN, 0);
    unnamed.iter().for_each(|line| project.run(line).is_refusal(""));
    project.json("gate", 0);
}

#[test]
fn the_streams_that_a_stopped_suite_never_reached_are_in_its_json_and_fail_the_gate() {
    let project = project();
    let first = "name='first'\nrun='echo > f; . $TEARLINE_ROOT/program'\nshare='.'\ncheck='cat f; true'";
    project.write("tearline.toml", format!("[[stream]]\n{first}\n[[stream]]\nname='second'\npool='tiny'"));
    project.json("suite", 0);
    let child = hanging(&project, "suite --json");
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    let ended = child.wait_with_output().unwrap();
    let rows: Value = serde_json::from_slice(&ended.stdout).unwrap();
    assert_eq!(json!([ended.status.code(), rows[1]["name"], rows[1]["verdict"]]), json!([3, "second", "incomplete"]));
    assert_eq!(attempted(&project), ["first", "second"]);
}

#[test]
fn resuming_a_stored_stream_does_not_take_its_name_from_a_later_run() {
    for later in ["pool gone --name p", "pool tiny --backend reference --name p --fault early-mark"] {
        let project = Project::new();
        project.json(&format!("{GREEN} --name p --shard 1/2"), 3);
        let session = Session::new(project.path(".tearline"));
        let store = session.read().unwrap();
        let status = Arc::new(find(&store, "p").unwrap());
        let resume = || session.resume(StoredStream::new(store.clone(), status.clone()).unwrap()).map(drop);
        resume().unwrap();
        project.run(later);
        assert!(resume().unwrap_err().to_string().contains("a later run has the name p"));
    }
}

#[test]
fn a_race_and_a_run_of_one_name_do_not_clear_each_others_attempts() {
    let (project, race) = (project(), "race --schedules 1 --name p");
    project.json(&format!("{race} -- true"), 0);
    project.run(&format!("{race} --setup 'exit 7' -- true")).is_refusal("7");
    project.json(&format!("{GREEN} --name p"), 0);
    assert_eq!(project.json("gate", 3)["attempts"][0]["race"], true);
    project.run("pool gone --name p").is_refusal("gone");
    project.json(&format!("{race} -- true"), 0);
    assert_eq!(project.json("gate", 3)["attempts"].as_array().unwrap().len(), 1);
    assert_told(&project, "gone");
}

#[test]
fn a_damaged_attempt_is_reported() {
    let project = Project::new();
    project.json(GREEN, 0);
    project.run("pool gone --name tiny");
    let file = fs::read_dir(project.path(".tearline/attempts")).unwrap().next().unwrap().unwrap();
    fs::write(file.path(), "").unwrap();
    project.run("gate").is_refusal("damaged");
    project.json("doctor", 2);
}

#[test]
fn a_slow_run_does_not_take_its_name_back_from_a_later_one() {
    for (later, status) in
        [("run --name p --check true -- false", 3), ("pool tiny --backend reference --name p --fault early-mark", 1)]
    {
        let project = project();
        let mut slow = hanging(&project, &format!("run --name p --free-running {SCRIPTS}"));
        project.run(later);
        fs::remove_file(project.path("started")).unwrap();
        assert_eq!(slow.wait().unwrap().code(), Some(2));
        project.json("gate", status);
    }
}

#[test]
fn a_new_name_that_is_locked_out_counts_though_it_was_not_chosen() {
    let project = Project::new();
    project.json(GREEN, 0);
    let _writer = Store::open(&project.path(".tearline")).unwrap();
    let mut waiting = project.command(&format!("{GREEN} --fault early-mark")).spawn().unwrap();
    assert!(eventually(|| project.run("gate").status == 3));
    waiting.kill().and_then(|()| waiting.wait()).unwrap();
    assert_eq!(attempted(&project), ["tiny+early-mark"]);
}

#[test]
fn runs_that_start_together_all_get_into_one_store() {
    let project = Project::new();
    let run = |name| {
        let line = format!("run --name {name} --setup 'echo 1 > f' --dump 'cat f' -- sh -c 'echo {name} > f'");
        project.command(&line).stdout(Stdio::null()).spawn().unwrap()
    };
    for mut child in ["a", "b", "c", "d"].map(run) {
        assert_eq!(child.wait().unwrap().code(), Some(1));
    }
    let gate = project.json("gate", 1);
    assert_eq!([&gate["streams"], &gate["attempts"]].map(|list| list.as_array().unwrap().len()), [4, 0]);
}

#[test]
fn refused_options_count_under_a_chosen_name_and_show_and_export_say_so() {
    let project = project();
    project.json(&format!("run --name p {SCRIPTS}"), 0);
    project.run(&format!("run --name p --shader gone.wgsl {SCRIPTS}")).is_refusal("gone.wgsl");
    assert_told(&project, "gone.wgsl");
    for line in ["show p", "export p file"] {
        assert!(project.run(line).stderr.contains("a later run of p has given no result"), "{line}");
    }
}

#[test]
fn a_refused_suite_fails_the_gate_and_its_junit_file_until_it_is_mended() {
    let (project, suite) = (Project::new(), "[[stream]]\nname='p'\npool='tiny'\nbackend='reference'\n");
    project.write("tearline.toml", suite);
    project.json("suite --junit report.xml", 0);
    project.write("tearline.toml", format!("{suite}budgte='1s'"));
    project.run("suite --junit report.xml").is_refusal("budgte");
    assert_told(&project, "budgte");
    assert!(fs::read_to_string(project.path("report.xml")).unwrap().contains(r#"errors="1""#));
    project.write("other/tearline.toml", suite);
    assert_eq!(Ended::of(project.command("suite --store ../.tearline").current_dir(project.path("other"))).status, 0);
    assert_told(&project, "budgte");
    project.write("tearline.toml", suite);
    project.json("suite other/../tearline.toml", 0);
    project.json("gate", 0);
    project.run("suite --junit absent/report.xml").is_refusal("cannot write");
    assert_told(&project, "cannot write");
}

#[test]
fn a_red_that_a_bound_hides_stays_until_the_whole_stream_is_judged_again() {
    let project = Project::new();
    let line = |options, end| {
        let program = format!("echo new > t; sync t; mv t f; sync .; echo m; echo b > t; {end}");
        format!("run --name p {options} --setup 'echo old > f' --dump 'cat f' -- sh -c '{program}'")
    };
    project.json(&line("", "mv t f"), 1);
    // Another time-out makes another judge, which knows nothing of the red.
    let bounded = project.json(&line("--timeout 9s --to-mark 1", "mv t f"), 0);
    assert!(!bounded["notes"].to_string().contains("read by no judge"), "{bounded}");
    assert_eq!(project.json("gate", 1)["displaced"][0]["name"], "p");
    project.json(&line("", "sync t; mv t f; sync ."), 0);
    assert_eq!(project.json("gate", 0)["displaced"], json!([]));
}

#[test]
fn a_name_is_forgotten_by_its_short_form_if_that_is_plain() {
    let project = project();
    project.json(&format!("run {SCRIPTS}"), 0);
    project.json("race --schedules 1 -- true", 0);
    project.json("race --schedules 1 -- true again", 0);
    project.run("forget true").is_refusal("could be any of");
    assert!(project.json("forget sh", 0)["name"].as_str().unwrap().starts_with("sh-"));
    assert_eq!(project.json("gate", 0)["streams"], json!([]));
}

#[test]
fn what_cannot_be_a_folder_is_no_empty_store() {
    let project = project();
    std::os::unix::fs::symlink("nowhere", project.path("link")).unwrap();
    for store in ["link", "/dev/null", "check/below"] {
        project.run(&format!("ls --store {store}")).is_refusal("not a tearline store");
    }
}
