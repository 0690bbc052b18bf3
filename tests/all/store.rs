//! Stopping, resuming and reusing.

mod attempts;
mod packs;
mod damage;

use crate::harness::{Project, count, eventually};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use std::process::Stdio;
use tearline::model::Count;

/// Its check hangs, for as long as the file `hold` exists, on every state that has passed a mark.
const HELD: &str = "blocklog ext4-nojournal.log --base ext4-nojournal.base.img --marks marks --share . --tear none \
    --check 'if [ -s $TEARLINE_MARKS ] && [ $(wc -l <$TEARLINE_MARKS) = 1 ]; then \
    while [ -d $TEARLINE_ROOT/hold ]; do sleep 0.05; done; fi; e2fsck -fn $TEARLINE_IMAGE'";

fn held_project() -> Project {
    let project = Project::new();
    project.unpack("ext4-nojournal");
    project.write("marks", "13\tfirst\n20\tsecond\n");
    project
}

fn stored(project: &Project) -> Option<Value> {
    serde_json::from_str(&project.run("show ext4-nojournal --json").stdout).ok()
}

#[test]
fn a_run_that_is_interrupted_or_killed_goes_on_to_the_totals_of_an_undisturbed_one() {
    let undisturbed = held_project().json(HELD, 1);
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let project = held_project();
        project.write("hold/on", "");
        let mut child = project.command(HELD).stdout(Stdio::null()).spawn().unwrap();
        assert!(eventually(|| stored(&project).is_some_and(|report| report["unjudged"] != report["states"])));
        project.run("gc").is_refusal("another tearline");
        kill(Pid::from_raw(child.id() as i32), signal).unwrap();
        assert!(!child.wait().unwrap().success());
        let cut = stored(&project).unwrap();
        assert_ne!(cut["unjudged"], "0");
        std::fs::remove_dir_all(project.path("hold")).unwrap();
        let resumed = project.json(HELD, 1);
        assert_eq!(count(&resumed["reused"]), count(&cut["green"]) + count(&cut["red"]));
        for key in ["states", "green", "red", "unjudged", "first_red", "segments"] {
            assert_eq!(resumed[key], undisturbed[key], "{key}");
        }
    }
}

#[test]
fn a_second_run_judges_nothing_and_another_judge_reuses_nothing() {
    let project = Project::new();
    let first = project.json("pool tiny --backend reference", 0);
    let second = project.json("pool tiny --backend reference", 0);
    assert_eq!((&second["reused"], &second["stream"]), (&first["states"], &first["stream"]));
    assert_eq!(second["executions"], 0);
    let shader = project.json("pool tiny --backend gpu", 0);
    assert_eq!(shader["reused"], "0");
    assert_ne!(shader["stream"], first["stream"]);
}

#[test]
fn streams_with_a_common_start_share_its_verdicts() {
    let project = Project::new();
    let short = project.json("pool first-write", 0);
    let long = project.json("pool to-rollback", 0);
    // The short stream's last segment has no cut, so it is its own.
    assert_eq!(count(&long["reused"]), count(&short["states"]) - Count::from(1u32));
}

#[test]
fn fail_fast_stops_with_states_unjudged() {
    let report =
        Project::new().json("pool to-rollback --fault early-mark --backend reference --no-classes --fail-fast", 1);
    assert_ne!(report["unjudged"], "0");
}
