//! Races with a judge.

use super::{EXAMPLES, example, text, two_threads};

fn judge() -> String {
    format!("--setup 'touch log' --check {EXAMPLES}/check-log.sh")
}

#[test]
fn an_fsync_that_is_trusted_for_a_later_write_is_found_only_by_a_race_with_a_judge() {
    let ((project, _), judge) = (example("group-commit"), judge());
    assert_eq!(project.json(&format!("run {judge} -- ./group-commit"), 0)["verdict"], "green");
    project.json("race --schedules 30 --setup 'touch log' -- ./group-commit", 0);
    project.json("gate", 0);

    let report = project.json(&format!("race --name log --schedules 30 {judge} -- ./group-commit"), 1);
    assert_eq!(
        (text(&report["failure"]), report["preemptions"].as_array().unwrap().len()),
        ("has a red crash state", 1)
    );
    assert!(report["streams"].as_u64() > Some(2) && report["unjudged_streams"] == 0, "{report:#}");
    let stream = project.json("show log", 1);
    assert_eq!((&stream["stream"], &stream["run"]), (&report["red_stream"], &report["failing_run"]));
    assert_eq!(stream["unjudged"], "0");
    project.json("gate", 1);
    project.json("replay log", 0);

    let fixed = project.json(&format!("race --name log --schedules 30 {judge} -- ./group-commit always"), 0);
    assert!(fixed["streams"].as_u64() > Some(2));
    project.json("gate", 0);
}

#[test]
fn a_stream_that_is_left_incomplete_never_passes() {
    let (project, _) = example("group-commit");
    let slow = "--setup 'touch log' --check 'sleep 0.2; cat log' --budget 1ms";
    let report = project.json(&format!("race --schedule usual {slow} -- ./group-commit always"), 3);
    assert_eq!(
        (&report["unjudged"], &report["unjudged_streams"], &report["failing"]),
        (&1.into(), &1.into(), &0.into())
    );
    project.json("gate", 3);
}

#[test]
fn a_schedule_whose_files_fail_the_judge_with_no_crash_is_a_failure() {
    let (project, _) = example("tellers");
    let check = "! grep -qs \"second: 0\" ledger || { echo stale read; exit 1; }";
    let report = project.json(&format!("race --schedules 20 --check '{check}' -- ./tellers mutex"), 1);
    assert_eq!(report["failure"], "fails the judge with no crash");
    assert!(text(&report["output"]).contains("stale read"), "{report:#}");
    project.json("gate", 1);
}

#[test]
fn streams_that_differ_only_in_what_a_new_link_holds_are_each_judged() {
    let project = two_threads("getppid(); flag = 1;", r#"symlink(flag ? "." : "nowhere", "link");"#);
    let report = project.json("race --schedules 20 --check 'test -e link || test ! -L link' -- ./two", 1);
    assert_eq!((text(&report["failure"]), &report["streams"]), ("fails the judge with no crash", &2.into()));
}
