//! The commands, their JSON and their exit statuses.

use crate::harness::{Ended, NO_ADAPTER, Project, count};
use serde_json::json;
use std::fs;
use tearline::model::Count;

const E2FSCK: &str = "--check 'e2fsck -fn $TEARLINE_IMAGE'";

#[test]
fn a_healthy_pool_is_green_and_its_counts_add_up() {
    let report = Project::new().json("pool tiny --backend reference --no-classes", 0);
    assert_eq!([&report["verdict"], &report["tear"], &report["model"]], ["green", "half", "posix"]);
    assert_eq!([&report["green"], &report["enumerated"]], [&report["states"]; 2]);
    assert_eq!([&report["red"], &report["unjudged"], &report["by_class"], &report["reused"]], ["0"; 4]);
    assert!(report["first_red"].is_null());
    let mut next = Count::ZERO;
    for segment in report["segments"].as_array().unwrap() {
        assert_eq!(count(&segment["first"]), next);
        next += count(&segment["states"]);
    }
    assert_eq!(next, count(&report["states"]));
}

#[test]
fn a_red_state_from_the_shader_is_shown_and_confirmed_by_the_reference() {
    let project = Project::new();
    let report = project.json("pool tiny --fault missing-barrier --backend gpu", 1);
    assert_eq!(report["backend"], "gpu");
    let id = &report["stream"].as_str().unwrap()[..8];
    let state = project.json(&format!("show {id} first-red"), 1);
    assert_eq!((&state["state"], &state["verdict"]), (&report["first_red"], &json!("red")));
    assert!(state["mask"].as_array().unwrap().iter().any(|entry| entry["fate"] == "absent"));
    assert_eq!(state["recoveries"].as_array().unwrap().len(), 2);
    assert_ne!(state["oracle_bits"], json!([]));
    let again = project.json("rejudge tiny+missing-barrier first-red", 1);
    assert_eq!((&again["agrees"], &again["oracle_bits"]), (&json!(true), &state["oracle_bits"]));
    assert_eq!(project.json(&format!("show {id} 0"), 0)["oracle_bits"], json!([]));
}

#[test]
fn auto_says_what_it_uses_without_a_card() {
    let project = Project::new();
    let ended = Ended::of(project.command("pool tiny").envs([NO_ADAPTER]));
    assert_eq!(ended.status, 0);
    assert!(ended.stdout.contains("No hardware GPU") && ended.stdout.contains("reference on"), "{ended:?}");
    let doctor = Ended::of(project.command("doctor").envs([NO_ADAPTER]));
    assert!(doctor.status == 0 && doctor.stdout.contains("no Vulkan adapter"), "{doctor:?}");
}

#[test]
fn real_ext4_logs_give_their_known_answers() {
    let project = Project::new();
    project.unpack("ext4-small");
    project.unpack("ext4-nojournal");
    let recover = "--recover 'e2fsck -p -E journal_only $TEARLINE_IMAGE'";
    let small =
        project.json(&format!("blocklog ext4-small.log --base ext4-small.base.img --tear none {recover} {E2FSCK}"), 0);
    assert_eq!([&small["states"], &small["green"]], ["70"; 2]);
    let bare =
        project.json(&format!("blocklog ext4-nojournal.log --base ext4-nojournal.base.img --tear none {E2FSCK}"), 1);
    assert_eq!([&bare["states"], &bare["red"], &bare["corrupt"], &bare["by_status"]["0"]], ["48", "41", "41", "7"]);
    assert_eq!(project.json("rejudge ext4-nojournal first-red", 1)["agrees"], true);
    assert!(project.json("show ext4-nojournal first-red", 1)["output"].as_str().unwrap().contains("Pass 1"));
}

#[test]
fn the_gate_takes_the_latest_result_under_each_name() {
    let project = Project::new();
    project.run("gate").is_refusal("no streams");
    assert_eq!(project.json("ls", 0), json!([]));
    project.json("pool tiny --name mine --fault early-mark", 1);
    project.json("pool mirrored", 0);
    assert_eq!(project.json("gate", 1)["passed"], false);
    project.json("pool tiny --name mine", 0);
    assert_eq!(project.json("gate", 0)["passed"], true);
    let latest: Vec<_> = project.json("ls", 0).as_array().unwrap().iter().map(|row| row["latest"].clone()).collect();
    assert_eq!(latest, [true, true, false]);
    project.json("pool to-rollback --backend reference --no-classes --budget 100ms", 3);
    assert_eq!(project.json("gate", 3)["verdict"], "incomplete");
}

#[test]
fn bad_input_gets_one_message_and_leaves_the_store_as_it_was() {
    let project = Project::new();
    project.unpack("ext4-small");
    project.write("cut.log", &fs::read(project.path("ext4-small.log")).unwrap()[..9000]);
    project.write("foreign.log", "text ".repeat(1000));
    project.write("bad.pool", "create a\n\nwrit a 100\ncommit\n");
    project.json("pool tiny", 0);
    let before = project.json("ls", 0);
    for (line, cause) in [
        ("blocklog cut.log --base ext4-small.base.img --check true", "cut.log"),
        ("blocklog foreign.log --base ext4-small.base.img --check true", "foreign.log"),
        ("blocklog ext4-small.log --base gone.img --check true", "gone.img"),
        ("pool bad.pool", "line 3"),
        ("pool tinny", "the built-in scripts are tiny"),
        ("show tiny 99999999999999999999999999", "out of range"),
        ("rejudge tiny first-red", "no red state"),
        ("show nothing", "no stream"),
        ("pool mirrored --backend gpu", "no Vulkan adapter"),
        ("pool tiny --store .", "not a tearline store"),
    ] {
        let ended = Ended::of(project.command(line).envs([NO_ADAPTER]));
        ended.is_refusal(cause);
        assert_eq!(ended.stderr.lines().count(), 1, "{ended:?}");
    }
    assert_eq!(project.json("ls", 0), before);
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    let project = Project::new();
    for line in ["pool tiny --name '\x1b[2Jgone'", "ls", "gate"] {
        let printed = project.run(line).stdout;
        assert!(printed.contains("[2Jgone") && !printed.contains('\x1b'), "{printed:?}");
    }
}

#[test]
fn the_log_goes_to_standard_error_and_changes_no_verdict() {
    let project = Project::new();
    let run = |flags: &str, level: &str| {
        let line = format!("run --json {flags} --setup 'echo 1 > f' --dump 'cat f' -- sh -c 'echo 2 > f'");
        Ended::of(project.command(&line).env("TEARLINE_LOG", level))
    };
    let runs = [run("", ""), run("-v", ""), run("", "info"), run("-vv", ""), run("", "debug")];
    let reports = runs.each_ref().map(|it| serde_json::from_str::<serde_json::Value>(&it.stdout).unwrap());
    assert!(
        reports
            .iter()
            .all(|it| it["verdict"] == "red" && it["stream"] == reports[0]["stream"] && it["stream"].is_string())
    );
    assert_eq!(runs.each_ref().map(|it| it.stderr.contains("INFO")), [false, true, true, true, true]);
    assert_eq!(runs.each_ref().map(|it| it.stderr.contains("DEBUG")), [false, false, false, true, true]);
    let mistyped = run("", "loud");
    assert!(mistyped.status == 1 && mistyped.stderr.contains("TEARLINE_LOG is off, info or debug"), "{mistyped:?}");
}
