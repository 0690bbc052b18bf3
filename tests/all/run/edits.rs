//! Files of the judge that change while it judges.

use crate::harness::{PAUSE, Project, eventually};
use serde_json::Value;
use std::fs;
use std::process::Stdio;

/// Red where the file is empty, which no crash-free image has.
const STRICT: &str = "test -s f";

fn line(options: &str) -> String {
    format!(
        "run --share . {options} --jobs 1 --tear none --setup 'echo a > f' --check '. $TEARLINE_ROOT/check' -- sh -c 'echo b > f'"
    )
}

/// Gives the exit status, and the report or the error.
fn interrupt(project: &Project, options: &str, edit: impl FnOnce()) -> (i32, String) {
    project.write("hold", "on");
    let mut command = project.command(&line(&format!("--json {options}")));
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("the binary starts");
    assert!(eventually(|| project.path("paused").exists()));
    edit();
    project.write("hold", "");
    let ended = child.wait_with_output().expect("an end");
    (ended.status.code().expect("no signal"), String::from_utf8([ended.stdout, ended.stderr].concat()).expect("UTF-8"))
}

fn replace(project: &Project, name: &str, text: &str) {
    project.write("new", text);
    fs::rename(project.path("new"), project.path(name)).expect("a file");
}

#[test]
fn a_file_that_is_edited_or_removed_during_the_run_leaves_the_rest_unjudged() {
    for (options, removes) in [("", false), ("--no-classes", false), ("", true)] {
        let project = Project::new();
        let rules = "if test -f $TEARLINE_ROOT/rules; then . $TEARLINE_ROOT/rules; fi";
        project.write("check", format!("test -s f || {{ {PAUSE}; }}; {rules}"));
        project.write("rules", STRICT);
        let (status, report) = interrupt(&project, options, || match removes {
            true => fs::remove_file(project.path("rules")).unwrap(),
            false => replace(&project, "rules", "true"),
        });
        assert!(status == 3 && report.contains("/rules") && report.contains("changed during the run"), "{report}");
        project.json("gate", 3);
        project.write("rules", STRICT);
        project.json(&line(options), 1);
    }
}

#[test]
fn a_checker_that_is_edited_while_it_is_tried_is_an_error() {
    let project = Project::new();
    project.write("check", format!("if grep a f; then {PAUSE}; fi; {STRICT}"));
    let (status, error) = interrupt(&project, "", || replace(&project, "check", "cat f"));
    assert!(status == 2 && error.contains("/check") && error.contains("changed during the run"), "{error}");
}

#[test]
fn a_file_that_changes_during_its_first_use_gives_the_verdict_of_what_it_becomes() {
    // It is read, looked at, looked for, and found.
    for (test, before, after) in [
        (". $TEARLINE_ROOT/helper", Some("true"), Some("false")),
        ("test -s $TEARLINE_ROOT/helper", Some("text"), Some("")),
        ("! test -e $TEARLINE_ROOT/helper", None, Some("")),
        ("test -e $TEARLINE_ROOT/helper", Some(""), None),
    ] {
        let project = Project::new();
        project.write("check", format!("test -s f || {{ {test} && {PAUSE}; }}"));
        before.into_iter().for_each(|text| project.write("helper", text));
        let (status, report) = interrupt(&project, "", || match after {
            Some(text) => replace(&project, "helper", text),
            None => fs::remove_file(project.path("helper")).unwrap(),
        });
        // The empty file before the exit mark, and after it.
        assert_eq!((status, &serde_json::from_str::<Value>(&report).unwrap()["red"]), (1, &"2".into()), "{test}");
    }
}

#[test]
fn a_log_that_the_check_itself_keeps_stops_nothing() {
    let log = "echo ran >> $TEARLINE_ROOT/log; cat $TEARLINE_ROOT/log";
    for check in [format!("cat f; {log}"), format!("test -s f || {{ {log}; }}")] {
        let project = Project::new();
        project.write("check", check);
        project.write("log", "");
        assert_eq!(project.json(&line("--no-classes"), 0)["unjudged"], "0");
    }
}
