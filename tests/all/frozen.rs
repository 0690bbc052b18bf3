//! A store and exports of format 1, as scripts/freeze.sh made them. A change that fails these needs a new format.

use crate::harness::Project;
use serde_json::json;
use std::{fs, process::Command};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/frozen");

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
    let (project, store) = (Project::new(), format!("{SAMPLES}/store.tar.gz"));
    assert!(Command::new("tar").args(["-xzf", &store]).current_dir(project.0.path()).status().unwrap().success());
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
