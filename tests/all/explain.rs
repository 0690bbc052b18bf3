//! `explain` and `compare`, on workloads whose faults are known.

mod advice;
mod compare;
mod data;
mod honesty;
mod languages;

use crate::harness::{Project, count};
use serde_json::{Value, json};
use tearline::model::Count;

const OLD_FILE: &str = "--setup 'yes old | head -c 2000 > file' --dump 'cat file'";

/// The stream `sed`: a create, a write of four sectors and a rename, all pending before the exit and after it.
fn sed(options: &str) -> Project {
    let project = Project::new();
    project.json(&format!("run --name sed {OLD_FILE} {options} -- sed -i s/old/new/ file"), 1);
    project
}

/// Explains a red stream, and checks that each red state counts in exactly one finding.
#[track_caller]
fn explain(project: &Project, stream: &str) -> Value {
    let explanation = project.json(&format!("explain {stream}"), 1);
    let red: Count = list(&explanation["findings"]).iter().map(|finding| count(&finding["red"])).sum();
    assert_eq!(red, count(&explanation["red"]), "{explanation:#}");
    explanation
}

fn list(value: &Value) -> &[Value] {
    value.as_array().expect("an array")
}

/// What each of an array's values has at a JSON pointer.
fn each(values: &Value, pointer: &str) -> Value {
    list(values).iter().map(|value| value.pointer(pointer).cloned().unwrap_or_default()).collect()
}

/// The first word of each.
fn verbs(values: &Value, pointer: &str) -> Value {
    list(&each(values, pointer)).iter().map(|what| what.as_str().and_then(|what| what.split(' ').next())).collect()
}

#[test]
fn the_red_states_of_sed_fall_into_two_findings() {
    let explanation = explain(&sed(""), "sed");
    let findings = &explanation["findings"];
    // The create and the mode land or not, the page has 4 values and the size 2. With the rename, 7 of those 8 are bad,
    // in both segments. Without it all 32 are, after the exit.
    assert_eq!(each(findings, "/red"), json!(["56", "32"]));
    assert_eq!(each(findings, "/oracle_bits"), json!([["corrupt"], ["lost"]]));
    assert_eq!(verbs(findings, "/crash_after/what"), json!(["rename", "mark"]));
    assert_eq!(verbs(&findings[0]["missing"], "/what"), json!(["write"]));
    assert_eq!(verbs(&findings[0]["landed"], "/what"), json!(["rename"]));
    assert_eq!(verbs(&findings[1]["missing"], "/what"), json!(["rename"]));
    // The radices are 2, 2, 4, 2 and 2: all but the page and the size, and then 64 states on, all but the rename.
    assert_eq!(each(findings, "/example"), json!(["35", "95"]));
    assert_eq!(each(findings, "/rerun/result"), json!(["same", "same"]));
}

#[test]
fn the_report_says_what_landed_what_did_not_and_what_broke() {
    let project = Project::new();
    project.json(&format!("run --name mv {OLD_FILE} -- sh -c 'echo new > tmp; mv tmp file'"), 1);
    let ended = project.run("explain mv");
    for line in [
        "`rename tmp -> file` landed, but `write tmp 0+4` did not land, so the dump shows no legal version (corrupt).",
        "1. fsync the file `tmp` after `write tmp 0+4` and before `rename tmp -> file`",
        "2. fsync the directory `.` after `rename tmp -> file` and before mark \"exit\"",
        "✓ Finding 2 is gone, by advice 2.",
    ] {
        assert!(ended.stdout.lines().any(|printed| printed.trim() == line), "{line}\n{}", ended.stdout);
    }
    assert!(!ended.stdout.contains('?'), "{}", ended.stdout);
}

#[test]
fn a_finding_quotes_the_command_that_failed() {
    let project = Project::new();
    let judge = "--setup 'echo old > file' --recover 'echo mending' --check 'test -s file || ! echo it is empty'";
    project.json(&format!("run --name mv {judge} -- sh -c 'echo new > tmp; mv tmp file'"), 1);
    let report = project.run("explain mv").stdout;
    assert!(report.contains("so the check exits 1") && report.contains("check      it is empty"), "{report}");
    assert!(!report.contains("mending"), "{report}");
}

#[test]
fn one_state_is_explained_by_its_own_losses() {
    let project = sed("");
    // After the exit: no create or mode, the second half of the page, the size, and the rename.
    let explanation = project.json("explain sed 120", 1);
    assert_eq!(each(&explanation["findings"], "/red"), json!(["56"]));
    let missing = &explanation["findings"][0]["missing"];
    let tears = json!(["landed but for the start of its data"]);
    assert_eq!((verbs(missing, "/what"), each(missing, "/tear")), (json!(["write"]), tears));

    let green = project.json("explain sed 0", 0);
    assert_eq!([&green["findings"], &green["advice"], &green["proof"]], [&json!([]), &json!([]), &Value::Null]);
    project.run("explain sed 128").is_refusal("out of range");
}

#[test]
fn a_green_stream_has_nothing_to_explain() {
    let project = Project::new();
    project.json("pool tiny --backend reference", 0);
    let ended = project.run("explain tiny");
    assert!(ended.status == 0 && ended.stdout.contains("nothing to explain"), "{ended:?}");
}

#[test]
fn a_finding_is_counted_among_too_many_states_to_list() {
    let project = Project::new();
    let program = "for n in $(seq 100); do echo $n > $n; done; echo new > tmp; mv tmp file; sync";
    project.json(&format!("run --name many {OLD_FILE} -- sh -c '{program}'"), 1);
    let explanation = explain(&project, "many");
    // Each file has a create, a page and a size. So has tmp, whose rename must land.
    assert_eq!(each(&explanation["findings"], "/red"), json!([(Count::from(8u32).pow(100) * 6u32).to_string()]));
    assert_eq!(each(&explanation["advice"], "/path"), json!(["tmp"]));
    assert_eq!(explanation["proof"]["verdict"], "green");
}

#[test]
fn a_file_name_cannot_steer_the_terminal() {
    let project = Project::new();
    project.json(&format!("run --name odd {OLD_FILE} -- sh -c 'echo new > \"$0\"; mv \"$0\" file' 'a\x1b[2Jb'"), 1);
    for (line, status) in [("explain odd", 1), ("compare odd:0 odd:first-red", 0)] {
        let ended = project.run(line);
        assert!(ended.status == status && ended.stdout.contains("a\\u{1b}[2Jb"), "{ended:?}");
        assert!(!ended.stdout.contains('\x1b'));
    }
}
