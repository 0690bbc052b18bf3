//! From the first frame to the fix: the recording, the findings, and judging again.

use super::open;
use crate::harness::{Project, eventually};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::fs::{self, File};

const BUGGY: &str = "echo new > tmp; mv tmp file";
const HALF_FIXED: &str = "echo new > tmp; sync tmp; mv tmp file";
const FIXED: &str = "echo new > tmp; sync tmp; mv tmp file; sync .";
const RUN: &str = "--name save --setup 'echo old > file' --dump 'cat file' -- sh -c '. $TEARLINE_ROOT/save.sh'";

fn project(script: &str) -> Project {
    let project = Project::new();
    project.write("save.sh", script);
    project
}

#[test]
fn the_recording_is_on_the_screen_while_it_is_made() {
    let project = project("echo new > tmp; while :; do sleep 1; done");
    let mut terminal = open(&project, &format!("run --free-running {RUN}"), (80, 24));
    terminal.shows("recording event 1: write tmp 0\\+4");
    terminal.press("q");
    assert_eq!(terminal.exit_status(), Some(2));
}

#[test]
fn one_key_judges_again_and_tells_which_findings_went() {
    let project = project(BUGGY);
    project.json(&format!("run {RUN}"), 1);
    let mut terminal = open(&project, "", (80, 24));
    terminal.shows("Enter shows why");
    project.write("save.sh", HALF_FIXED);
    terminal.press("!");
    terminal.shows("save is now red, with 1 of its 2 findings left");
    terminal.shows("gone: corrupt: `write tmp 0\\+4` is not synced");
    project.write("save.sh", FIXED);
    terminal.press("!");
    terminal.shows("save is now green, with 0 of its 1 finding left");
    terminal.press("q");
    assert_eq!(terminal.exit_status(), Some(0));
    project.json("gate", 0);
}

#[test]
fn a_weaker_run_fixes_nothing_and_one_streams_pass_is_not_a_suites() {
    let project = project(HALF_FIXED);
    let suite = |more: &str| {
        let save = "name = 'save'\nsetup = 'echo old > file'\ndump = 'cat file'\nrun = '. $TEARLINE_ROOT/save.sh'";
        let other = "name = 'other'\npool = 'tiny'\nbackend = 'reference'";
        project.write("tearline.toml", format!("[[stream]]\n{save}\n{more}\n[[stream]]\n{other}"));
    };
    suite("");
    let mut terminal = open(&project, "suite", (80, 24));
    terminal.shows("(?s)save 100%.*done.*✓ other");
    suite("allow = 'lost'");
    terminal.press("!");
    terminal.shows(r"(?s)save is green, but now has --allow lost.*\? not seen: lost");
    terminal.press("q");
    assert_eq!(terminal.exit_status(), Some(1));
}

#[test]
fn a_watched_program_is_judged_again_and_the_last_run_gives_the_status() {
    for (then, shown, status) in [(FIXED, "save is now green", 0), ("exit 7", "(?s)save gave no result.*exits 7", 2)] {
        let project = project(BUGGY);
        let mut terminal = open(&project, &format!("run --watch {RUN}"), (80, 24));
        terminal.shows("2 findings");
        project.write("save.sh", then);
        terminal.shows(shown);
        terminal.press("q");
        assert_eq!(terminal.exit_status(), Some(status));
    }
}

#[test]
fn without_the_explorer_each_change_gets_a_report() {
    // No word of the command names the file that changes.
    let project = project(". $TEARLINE_ROOT/inner.sh");
    project.write("inner.sh", FIXED);
    let log = File::create(project.path("log")).unwrap();
    let mut child =
        project.command(&format!("run --watch {RUN}")).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
    let log = || fs::read_to_string(project.path("log")).unwrap();
    assert!(eventually(|| log().contains("Waiting")));
    project.write("inner.sh", HALF_FIXED);
    assert!(eventually(|| log().matches("Waiting").count() == 2), "{}", log());
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert!(log().starts_with("✓ save: green") && log().contains("✗ new: lost: `rename tmp -> file`"), "{}", log());
}
