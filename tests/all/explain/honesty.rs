//! An explanation claims no more than was judged, and changes nothing.

use super::{OLD_FILE, each, explain, sed};
use crate::harness::{Project, eventually};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use std::process::Stdio;
use tearline::internals::Store;

/// The stream `mv`, with a dump that does as `twist` says where the project has a file of that name.
fn twisted(twist: &str) -> Project {
    let project = Project::new();
    project.write("dump.sh", format!("if test -e \"$TEARLINE_ROOT/twist\"; then {twist}; fi; cat file"));
    let judge = "--share . --setup 'echo old > file' --dump '. $TEARLINE_ROOT/dump.sh'";
    project.json(&format!("run --name mv {judge} -- sh -c 'echo new > tmp; mv tmp file'"), 1);
    project.write("twist", "");
    project
}

/// Hangs on the torn write, which is in no finding's example and in the proof alone.
const HANG: &str = "test -s tmp -a \"$(cat tmp)\" != new && touch $TEARLINE_ROOT/hung && sleep 50";

#[track_caller]
fn assert_incomplete(explanation: &Value) {
    assert_eq!(explanation["proof"]["verdict"], "incomplete", "{explanation:#}");
    assert_ne!(explanation["proof"]["unjudged"], "0");
    assert_eq!(each(&explanation["findings"], "/gone"), json!([null, null]));
}

#[test]
fn a_proof_that_runs_out_of_time_is_incomplete() {
    assert_incomplete(&explain(&twisted(HANG), "mv --budget 1s"));
}

#[test]
fn an_interrupted_proof_is_incomplete() {
    let project = twisted(HANG);
    let child = project.command("explain mv --json").stdout(Stdio::piped()).spawn().expect("the binary starts");
    assert!(eventually(|| project.path("hung").exists()));
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).expect("a signal");
    let output = child.wait_with_output().expect("an end");
    assert_eq!(output.status.code(), Some(1));
    assert_incomplete(&serde_json::from_slice(&output.stdout).expect("JSON"));
}

#[test]
fn a_judge_that_changes_its_verdict_is_flaky_and_proves_nothing() {
    let project = twisted("echo new; exit");
    let explanation = explain(&project, "mv");
    assert_eq!(each(&explanation["findings"], "/rerun/result"), json!(["flaky", "flaky"]));
    assert_eq!(explanation["proof"]["verdict"], "unproved");
    assert!(project.run("explain mv").stdout.contains("the judge is flaky"));
}

#[test]
fn the_proof_finds_the_barriers_that_unjudged_states_hid() {
    let project = Project::new();
    project.json(&format!("run --name part {OLD_FILE} --to-mark 1 -- sed -i s/old/new/ file"), 1);
    let explanation = explain(&project, "part");
    assert_eq!([&explanation["unjudged"], &each(&explanation["findings"], "/red")], [&json!("64"), &json!(["28"])]);
    assert_eq!(each(&explanation["advice"], "/target"), json!(["file", "directory"]));
    assert_eq!(explanation["proof"]["verdict"], "green");
    let report = project.run("explain part").stdout;
    assert!(report.contains("Unjudged: 64 states") && report.contains("fewer barriers may do"), "{report}");
}

#[test]
fn an_imported_stream_is_explained_and_not_proved_until_its_commands_are_allowed() {
    let project = twisted("touch $TEARLINE_ROOT/ran");
    project.json("export mv mv.tearline", 0);
    project.json("import mv.tearline --store other", 0);
    let explanation = explain(&project, "mv --store other");
    assert_eq!(each(&explanation["findings"], "/rerun/result"), json!(["not-run", "not-run"]));
    assert_eq!(each(&explanation["advice"], "/path"), json!(["tmp", "."]));
    assert_eq!(explanation["proof"]["verdict"], "unproved");
    assert!(!project.path("ran").exists());
    project.json("allow mv --store other", 0);
    assert_eq!(explain(&project, "mv --store other")["proof"]["verdict"], "green");
}

#[test]
fn a_proof_leaves_the_store_alone_and_needs_no_lock_on_it() {
    let project = sed("");
    let before = project.json("ls", 0);
    let writer = Store::open(&project.path(".tearline")).expect("the store");
    assert_eq!(explain(&project, "sed")["proof"]["verdict"], "green");
    drop(writer);
    assert_eq!(project.json("ls", 0), before);
    assert_eq!(project.json("gate", 1)["verdict"], "red");
}

#[test]
fn a_judge_that_has_changed_proves_nothing() {
    let project = Project::new();
    project.write("check", "test -s a -a -s b");
    let judge = "--setup 'echo old > a; echo old > b' --check 'sh $TEARLINE_ROOT/check'";
    project.json(&format!("run --name two --no-classes --tear none {judge} -- sh -c 'echo new > t; mv t b'"), 1);
    assert_eq!(explain(&project, "two")["proof"]["verdict"], "green");
    project.write("check", "test -s b");
    let explanation = explain(&project, "two");
    assert!(explanation["proof"]["reason"].as_str().unwrap().contains("not the one that judged"), "{explanation:#}");
    assert_eq!(explanation["findings"][0]["gone"], json!(null));
}

/// The flag is stored first, so no barrier after the store of the data can help. The two are found in the other order.
#[test]
fn a_barrier_ahead_of_a_store_to_a_mapping_proves_nothing_and_an_edited_source_is_withheld() {
    let source = r#"#include <fcntl.h>
        #include <sys/mman.h>
        #include <unistd.h>
        int main() {
            char *flag = mmap(0, 1, PROT_READ | PROT_WRITE, MAP_SHARED, open("flag", O_RDWR), 0);
            char *data = mmap(0, 1, PROT_READ | PROT_WRITE, MAP_SHARED, open("data", O_RDWR), 0);
            *flag = '1';
            *data = 'n';
            return msync(flag, 1, MS_SYNC);
        }"#;
    let project = Project::new();
    project.write("early.c", source);
    let setup = "--setup 'cd $TEARLINE_ROOT; cc -w -g early.c -o early; cd -; printf 0 > flag; printf o > data'";
    project.json(&format!("run {setup} --check '[ $(cat flag data) != 1o ]' -- ./early"), 1);
    let explanation = explain(&project, "early");
    assert!(explanation["proof"]["reason"].as_str().unwrap().contains("shared mapping"), "{explanation:#}");
    assert_eq!(explanation["findings"][0]["order_unknown"], true);

    // With a call between them, their order is known.
    let source = source
        .replace("*flag = '1';", "write(open(\"data\", O_WRONLY), \"n\", 1);")
        .replace("*data = 'n'", "*flag = '1'");
    project.write("early.c", &source);
    project.json(&format!("run --name late {setup} --check '[ $(cat flag data) != 1o ]' -- ./early"), 1);
    assert_eq!(explain(&project, "late")["proof"]["verdict"], "green");
    assert!(project.run("explain late").stdout.contains("O_WRONLY"));
    project.write("early.c", format!("\n{source}"));
    let report = project.run("explain late").stdout;
    assert!(report.contains("has changed since the recording") && !report.contains("O_WRONLY"), "{report}");
}
