//! `tearline run` end to end: dumps, name models, reuse, and the files of a state.

mod edits;

use crate::harness::{Ended, Project, count};
use serde_json::json;
use std::fs;

/// Replaces `f` atomically, and never syncs the directory.
const REPLACE: &str = "--setup 'echo old > f' --dump 'cat f' -- sh -c 'echo new > t; sync t; mv t f'";

/// Its one pending write lands or does not.
const OVERWRITE: &str = "-- sh -c 'printf b | dd of=f conv=notrunc status=none'";

#[test]
fn an_older_version_is_lost_unless_that_is_allowed() {
    let project = Project::new();
    let report = project.json(&format!("run {REPLACE}"), 1);
    // After the exit, the rename is absent, and the create of `t` is absent or not.
    assert_eq!([&report["red"], &report["lost"], &report["corrupt"]], ["2", "2", "0"]);
    assert_eq!(report["versions"].as_array().unwrap().len(), 2);
    let state = project.json("show sh first-red", 1);
    let decides: Vec<_> = state["mask"].as_array().unwrap().iter().map(|entry| entry["decides"].clone()).collect();
    assert_eq!((json!(decides), &state["class_states"]), (json!([false, true]), &json!("2")));
    let allowed = project.json(&format!("run --allow lost {REPLACE}"), 0);
    assert_eq!([&allowed["red"], &allowed["lost"]], ["0", "2"]);
}

#[test]
fn a_red_says_whether_the_ordered_model_reaches_it() {
    let project = Project::new();
    let create = "--dump 'cat f' -- sh -c 'echo new > t; sync t; mv t f; sync f'";
    assert_eq!(project.json(&format!("run {create}"), 1)["ordered_reaches_red"], false);
    project.json(&format!("run --model ordered {create}"), 0);
    assert_eq!(project.json(&format!("run {REPLACE}"), 1)["ordered_reaches_red"], true);
    project.json(&format!("run --model ordered {REPLACE}"), 1);
}

#[test]
fn two_changes_between_marks_are_corrupt_and_a_note_says_why() {
    let line = "run --setup 'touch f' --dump 'cat f' --tear none -- sh -c 'echo 1 >> f; sync f; echo 2 >> f; sync f'";
    let report = Project::new().json(line, 1);
    assert_eq!(report["corrupt"], "1");
    assert!(report["notes"].to_string().contains("a mark may be missing"), "{report}");
}

#[test]
fn a_judge_that_cannot_tell_is_a_usage_error_and_stores_nothing() {
    let project = Project::new();
    for (judge, cause) in [
        ("--check true", "reads nothing"),
        ("--dump 'cat typo; true'", "reads nothing"),
        ("--dump 'cat f; date +%N'", "differs between two runs"),
        ("--dump 'cat f typo'", "fails on the final image"),
        ("--recover true", "give --check or --dump"),
        ("--dump 'cat f' --from-mark 2", "has 1 mark"),
    ] {
        project.run(&format!("run --setup 'printf a > f' {judge} {OVERWRITE}")).is_refusal(cause);
    }
    assert!(!project.path(".tearline").exists());
}

#[test]
fn a_written_file_that_no_judge_read_is_named() {
    let report = Project::new().json("run --dump 'cat f' --allow lost -- sh -c 'echo x > side; touch f'", 0);
    assert!(report["notes"].to_string().contains("read by no judge: side"), "{report}");
}

#[test]
fn an_edited_checker_or_a_changed_variable_judges_again() {
    let project = Project::new();
    let line =
        format!("run --json --setup 'printf a > f' --check 'd=$PWD; cd $TEARLINE_ROOT/lib && . ./check' {OVERWRITE}");
    let run = |variable: &str| {
        let ended = Ended::of(project.command(&line).env("SETTING", variable));
        let report: serde_json::Value = serde_json::from_str(&ended.stdout).unwrap();
        (ended.status, report["reused"] == report["states"], report["reused"] == "0")
    };
    project.write("lib/check", "cat $d/f");
    assert_eq!([run("1"), run("1"), run("2")], [(0, false, true), (0, true, false), (0, false, true)]);
    project.write("lib/check", "grep -q b $d/f");
    assert_eq!(run("1"), (1, false, true));
}

#[test]
fn a_file_that_only_a_crash_state_reads_is_checked_before_reuse() {
    let project = Project::new();
    let write = "printf b | dd of=f conv=notrunc status=none; printf b | dd of=f seek=1 bs=1 conv=notrunc status=none";
    let line = format!(
        "run --sector 1 --setup 'printf aa > f' --check '! grep -q ab f || . $TEARLINE_ROOT/rare' -- sh -c '{write}'"
    );
    project.write("rare", "true");
    project.json(&line, 0);
    assert_eq!(project.json(&line, 0)["executions"], 0);
    project.write("rare", "false");
    project.json(&line, 1);
}

#[test]
fn running_again_does_not_turn_a_flaky_red_green() {
    let project = Project::new();
    let write = "printf b | dd of=f conv=notrunc status=none; printf b | dd of=f seek=1 bs=1 conv=notrunc status=none";
    let check = "! grep -q ab f || ! mkdir $TEARLINE_ROOT/once";
    let line =
        format!("run --share . --jobs 1 --sector 1 --setup 'printf aa > f' --check '{check}' -- sh -c '{write}'");
    assert!(project.json(&line, 3)["unjudged_by_reason"].to_string().contains("flaky"));
    project.json(&line, 3);
}

#[test]
fn a_budget_stops_with_the_exact_count_and_the_same_command_goes_on() {
    let project = Project::new();
    let appends = "for n in 1 2 3 4 5 6 7 8 9 a b c d e f g h i j k; do echo $n >> f; done";
    let line = format!("run --tear half --budget 1s --setup 'touch f' --check 'cat f' -- sh -c '{appends}'");
    let (first, second) = (project.json(&line, 3), project.json(&line, 3));
    assert_eq!(count(&first["green"]) + count(&first["unjudged"]), count(&first["states"]));
    assert_eq!(second["reused"], first["green"]);
    assert!(count(&second["unjudged"]) < count(&first["unjudged"]));
    assert_eq!(first["branches_most"], "read of f");
}

#[test]
fn extract_and_shell_give_the_crashed_files() {
    let project = Project::new();
    let last = count(&project.json(&format!("run --name replace {REPLACE}"), 1)["states"]) - 1u32;
    project.json(&format!("extract replace {last} new"), 0);
    assert_eq!(fs::read_to_string(project.path("new/f")).unwrap(), "new\n");
    assert_eq!(fs::read_dir(project.path("new")).unwrap().count(), 1);
    project.run("extract replace first-red new").is_refusal("not empty");
    project.write("typed", "cat f $TEARLINE_MARKS; exit 7");
    let typed = fs::File::open(project.path("typed")).unwrap();
    let ended = Ended::of(project.command("shell replace first-red").env("SHELL", "/bin/sh").stdin(typed));
    assert_eq!((ended.status, ended.stdout.as_str()), (7, "old\nexit\n"));
}

#[test]
fn an_image_that_stays_on_disk_through_two_marks_is_judged_with_each() {
    let check = r#"--check '[ "$(tail -1 $TEARLINE_MARKS)" != committed -o "$(cat f)" = new ]'"#;
    let program = "-- sh -c 'echo committed; echo closing; echo new > g; sync g; mv g f; sync .'";
    for flags in ["", "--no-classes", "--recover true --crashes 2 --jobs 1 --fail-fast"] {
        let project = Project::new();
        let report = project.json(&format!("run {flags} --setup 'echo old > f' {check} {program}"), 1);
        assert!(report["green"] == "0" || !flags.contains("--crashes"), "it is a first crash: {report:#}");
        assert_eq!([&report["red"], &report["first_red"]], ["1", "0"]);
        let again = project.json("rejudge sh 0", 1);
        assert!(again["agrees"] == true && again["output"].as_str().unwrap().contains("before mark 2"), "{again}");
    }
}

#[test]
fn a_bound_holds_an_image_that_was_wholly_durable_within_it() {
    let put = |text| format!("echo {text} | dd of=f conv=notrunc,fsync status=none");
    let judge = "--setup 'echo old > f' --check 'grep -q -e old -e new f'";
    for bound in ["--to-mark 1", "--max-missing 0", "--max-missing 0 --to-mark 1"] {
        let line = format!("run {bound} {judge} -- sh -c '{}; echo one; {}'", put("bad"), put("new"));
        let project = Project::new();
        project.json(&line, 1);
        project.json("extract sh first-red out", 0);
        assert_eq!(fs::read_to_string(project.path("out/f")).unwrap(), "bad\n", "{bound}");
    }
}

#[test]
fn a_checker_behind_a_link_that_is_switched_judges_again() {
    let checks = ["grep -q a f || { cd $TEARLINE_ROOT; sh now/c; }", "grep -q a f || sh $TEARLINE_ROOT/now/c"];
    for check in checks {
        let project = Project::new();
        for (version, status) in [("v1", 0), ("v2", 1)] {
            project.write(&format!("{version}/c"), format!("exit {status}"));
            fs::remove_file(project.path("now")).ok();
            std::os::unix::fs::symlink(version, project.path("now")).unwrap();
            project.json(&format!("run --setup 'echo a > f' --check '{check}' -- sh -c 'echo aa > f'"), status);
        }
    }
}

#[test]
fn what_only_recovery_reads_does_not_vouch_for_a_judge() {
    let line = |judge| format!("run --setup 'printf a > f' --recover 'cat f' {judge} {OVERWRITE}");
    Project::new().run(&line("--dump 'cat typo; true'")).is_refusal("reads nothing");
    assert!(Project::new().json(&line("--check 'test ! -e typo'"), 0)["notes"].to_string().contains("Only --recover"));
    assert!(!Project::new().json(&line("--check 'test -s f; cat f'"), 0)["notes"].to_string().contains("Only"));
}

#[test]
fn an_ignored_file_that_no_sync_vouches_for_arrives_pending() {
    let unsynced = [
        "os.ftruncate(f, 4); m = mmap.mmap(f, 4); os.fsync(f); m[:] = b'new!'",
        "os.write(f, b'new!')\ntry: os.fsync(os.open('f.tmp', os.O_PATH))\nexcept OSError: pass",
    ];
    for (steps, status) in
        unsynced.map(|steps| (steps, 1)).into_iter().chain([("os.write(f, b'new!'); os.fsync(f)", 0)])
    {
        let project = Project::new();
        let (start, end) =
            ("f = os.open('f.tmp', os.O_RDWR | os.O_CREAT)", "os.rename('f.tmp', 'f'); os.fsync(os.open('.', 0))");
        project.write("in/p.py", format!("import os, mmap\n{start}\n{steps}\n{end}\n"));
        project.json(
            "run --dir in --ignore '*.tmp' --setup 'echo old > f' --dump 'cat f' -- /usr/bin/python3 -S p.py",
            status,
        );
    }
}
