//! What becomes of a result once another has taken its name.

use crate::harness::Project;
use serde_json::Value;
use std::fs;
use tearline::internals::bytes_in;

const POOL: &str = "pool first-write --backend reference --name p";

fn column(rows: &Value, key: &str) -> Vec<Value> {
    rows.as_array().expect("rows").iter().map(|row| row[key].clone()).collect()
}

#[test]
fn gc_frees_replaced_streams_and_keeps_the_latest_the_bookmarked_and_shared_verdicts() {
    let project = Project::new();
    project.run("gc").is_refusal("holds no streams");
    assert!(!project.path(".tearline").exists());
    let marked = project.json(&format!("{POOL} --tear none"), 0);
    project.json("bookmark p 3 keep", 0);
    let replaced = project.json("pool to-rollback --backend reference --name p", 0);
    let latest = project.json(POOL, 0);
    assert_ne!(latest["reused"], "0");

    let before = bytes_in(&project.path(".tearline")).unwrap();
    assert_eq!(column(&project.json("gc --dry-run", 0)["streams"], "id"), [replaced["stream"].clone()]);
    assert_eq!(column(&project.json("ls", 0), "stream").len(), 3);
    let collected = project.json("gc", 0);
    let after = bytes_in(&project.path(".tearline")).unwrap();
    assert!(after < before && collected["bytes_freed"] == before - after, "{before} {after} {collected}");
    let left = project.json("ls", 0);
    assert_eq!(column(&left, "stream"), [&latest, &marked].map(|it| it["stream"].clone()));
    assert_eq!(column(&left, "unjudged"), ["0", "0"]);
    project.json(&format!("rejudge {} 3", marked["stream"].as_str().unwrap()), 0);

    let again = project.json("pool to-rollback --backend reference", 0);
    assert_eq!(again["reused"], latest["reused"]);
}

#[test]
fn gc_frees_the_run_the_consent_and_the_inputs_of_a_replaced_import() {
    let (project, other) = (Project::new(), Project::new());
    for word in ["old", "new"] {
        other.json(&format!("run --check 'cat f; true' --name p -- sh -c 'echo {word} >f'"), 0);
        let carried = if word == "old" { "--with-inputs" } else { "" };
        other.json(&format!("export p {} {carried}", project.path(word).display()), 0);
        project.json(&format!("import {word} --name p --allow-commands"), 0);
    }
    let files = || ["consent", "inputs"].map(|it| fs::read_dir(project.path(".tearline").join(it)).unwrap().count());
    assert!(matches!(files(), [4, inputs] if inputs > 0), "{:?}", files());
    let collected = project.json("gc", 0);
    assert_eq!(["streams", "runs"].map(|kind| column(&collected[kind], "id").len()), [1, 1]);
    assert_eq!(files(), [2, 0]);
    project.json("rejudge p 0", 0);
    project.json("where p 0", 0);
}
