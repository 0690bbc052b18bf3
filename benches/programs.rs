//! The example suites that ask for a depth, and how long each is judged.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::path::Path;
use std::process::Command;

/// Each with what must be built first, in its folder.
const SUITES: [(&str, &str); 6] = [
    ("appends.toml", "true"),
    ("git-depth.toml", "true"),
    ("leveldb/tearline.toml", "c++ -o store store.cc -lleveldb"),
    ("redb/tearline.toml", "./build.sh 2> /dev/null"),
    ("etcd/tearline.toml", "command -v etcd curl > /dev/null"),
    ("postgres/tearline.toml", "ls /usr/lib/postgresql/*/bin/postgres > /dev/null"),
];

pub fn run() -> Result<()> {
    println!("{:<18}{:>12}{:>8}{:>12}{:>10}", "stream", "verdict", "depth", "executions", "seconds");
    for (suite, build) in SUITES {
        let suite = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(suite);
        let built =
            Command::new("sh").args(["-c", build]).current_dir(suite.parent().context("no folder")?).status()?;
        ensure!(built.success(), "{} needs this to work: {build}", suite.display());
        let folder = tempfile::tempdir()?;
        let mut tearline = Command::new(env!("CARGO_BIN_EXE_tearline"));
        let ended = tearline.args(["suite", "--json"]).arg(&suite).current_dir(&folder).output()?;
        ensure!(ended.status.code() != Some(2), "{}", String::from_utf8_lossy(&ended.stderr));
        for report in serde_json::from_slice::<Vec<Value>>(&ended.stdout)? {
            let [name, verdict] = ["name", "verdict"].map(|key| report[key].as_str().unwrap_or_default());
            let depth = if report["unjudged"] == "0" { "all".into() } else { report["depth_complete"].to_string() };
            let seconds = report["seconds"].as_f64().unwrap_or_default();
            println!("{name:<18}{verdict:>12}{depth:>8}{:>12}{seconds:>10.1}", report["executions"].to_string());
        }
    }
    Ok(())
}
