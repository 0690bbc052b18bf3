//! Stores and exports of each format, as scripts/freeze.sh made them. A change that fails these needs a new format.

use crate::harness::Project;
use serde_json::{Value, json};
use std::fs;
use std::path::Path;
use std::process::Command;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/frozen");

fn unpacked(archive: &str) -> Project {
    let (project, archive) = (Project::new(), format!("{SAMPLES}/{archive}"));
    let tar = Command::new("tar").args(["-xzf", &archive]).current_dir(project.0.path()).status();
    assert!(tar.expect("tar").success());
    project
}

fn assert_whole(project: &Project) {
    // The program truncates and writes, with no sync. Of the four states before its exit and the four after,
    // one each is empty, and one after it still has the old contents.
    for (name, status, states, red) in [("pool", 0, "1048595", "0"), ("log", 1, "26", "10"), ("program", 1, "8", "3")] {
        let report = project.json(&format!("show {name}"), status);
        assert_eq!(json!([report["states"], report["red"], report["unjudged"]]), json!([states, red, "0"]), "{name}");
        // An export reads every recording, diagram, output and step.
        project.json(&format!("export {name} {name}.again"), 0);
    }
    assert_eq!(project.json("rejudge pool 1000", 0)["agrees"], true);
    assert!(project.run("show log first-red").stdout.contains("leaked cluster"));
    assert_eq!(project.json("bookmark program", 0)[0]["note"], "the file is empty");
    project.json("extract program first-red state", 0);
    assert_eq!(fs::read(project.path("state/f")).expect("a file"), b"");
    let run = project.json("show program", 1)["run"].as_str().expect("a run").to_owned();
    assert_eq!(project.json(&format!("bookmark {run}"), 0)[0]["note"], "a step");
    project.json(&format!("where {run} last"), 0);
}

#[test]
fn the_sample_store_opens_whole_and_can_be_written_to() {
    let project = unpacked("store.tar.gz");
    assert_eq!(project.json("gc", 0)["streams"], json!([]));
    assert_whole(&project);
}

#[test]
fn the_sample_exports_open_whole() {
    let project = Project::new();
    for name in ["pool", "log", "program"] {
        project.json(&format!("import '{SAMPLES}/{name}.tearline'"), 0);
    }
    assert_whole(&project);
}

/// Holds what a command prints now to what it printed then, in these keys.
fn assert_as_then(project: &Project, line: &str, answer: &Path, keys: &[&str]) {
    let then: Value = serde_json::from_slice(&fs::read(answer).expect("an answer")).expect("JSON");
    let mut now: Value = serde_json::from_str(&project.run(&format!("{line} --json")).stdout).expect("JSON");
    // An operation may have gained keys since.
    for (at, operation) in now.get_mut("mask").and_then(Value::as_array_mut).into_iter().flatten().enumerate() {
        operation.as_object_mut().expect("an object").retain(|key, _| then["mask"][at].get(key).is_some());
    }
    for key in keys {
        assert_eq!(Some(&now[key]), then.get(key), "{key} of {line}");
    }
}

#[test]
fn streams_of_every_crash_model_keep_their_numbers_masks_images_and_verdicts() {
    assert_all_as_then(&unpacked("models.tar.gz"), &["half", "sectors", "ordered", "bounded", "ranges", "torn-log"]);
}

#[test]
fn streams_and_runs_of_format_2_do_too() {
    let project = unpacked("format-2.tar.gz");
    assert_all_as_then(&project, &["pages", "sectors", "ordered", "paged-log", "attributes", "failing", "guest"]);
    project.json("import exact.tearline --store imported", 0);
    let [stored, imported] =
        [".tearline", "imported"].map(|it| project.json(&format!("where exact last --store {it}"), 0));
    assert!(stored["step"].as_u64() > Some(10) && stored["text"] == imported["text"], "{stored}");
}

#[test]
fn an_export_of_the_library_opens_whole() {
    let project = Project::new();
    project.json(&format!("import --name test '{SAMPLES}/library.tearline'"), 0);
    let report = project.json("show test", 1);
    assert_eq!(json!([report["states"], report["red"], report["unjudged"]]), json!(["24", "12", "0"]));
    assert!(project.run("show test 9").stdout.contains("neither"));
}

fn assert_all_as_then(project: &Project, names: &[&str]) {
    for name in names {
        project.run(&format!("import {name}.tearline --store imported"));
        project.json(&format!("export {name} {name}.again"), 0);
        project.run(&format!("import {name}.again --store again"));
        let answers = project.path(&format!("answers/{name}"));
        for store in [".tearline", "imported", "again"] {
            let keys = ["stream", "verdict", "states", "red", "unjudged", "first_red", "ordered_reaches_red"];
            assert_as_then(project, &format!("show {name} --store {store}"), &answers.with_extension("json"), &keys);
        }
        let states = fs::read_dir(answers).expect("a folder").map(|entry| entry.expect("an entry").path());
        let states: Vec<_> = states.filter(|path| path.extension().is_some_and(|it| it == "json")).collect();
        assert!(states.len() > 3 || *name == "guest" && !states.is_empty(), "{name}");
        for answer in states {
            let state = answer.file_stem().expect("a name").display();
            let keys = ["segment", "verdict", "oracle_bits", "mask", "last_mark"];
            assert_as_then(project, &format!("show {name} {state} --store imported"), &answer, &keys);
            project.json(&format!("extract {name} {state} {name}-{state}"), 0);
            let mut sums = Command::new("sha256sum");
            sums.arg("-c").arg(answer.with_extension("sha256")).current_dir(project.path(&format!("{name}-{state}")));
            assert!(sums.output().expect("sha256sum").status.success(), "{name}, state {state}");
        }
    }
}
