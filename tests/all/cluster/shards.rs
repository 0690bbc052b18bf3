//! Shares that are judged apart, and merged by import.

use super::{BYTES, POOL, PROGRAM, SHADED, WRITES, project, rig};
use crate::harness::{Ended, Project, count};
use serde_json::Value;
use tearline::model::Count;

/// Judges a share in a folder and an environment of its own, and exports it to `into`.
fn shard(line: &str, rest: &str, index: u32, of: u32, into: &Project) -> Value {
    let there = project();
    let mut command = there.command(&format!("{line} --json --name it --shard {index}/{of} {rest}"));
    command
        .env("HOSTNAME", format!("node{index}"))
        .env("HOME", there.0.path())
        .env(format!("JOB_{index}"), "x".repeat(index as usize));
    let ended = Ended::of(&mut command);
    assert!([1, 3].contains(&ended.status), "{ended:?}");
    there.json(&format!("export it {}", into.path(&format!("{index}.export")).display()), 0);
    serde_json::from_str(&ended.stdout).unwrap()
}

#[test]
fn shards_are_disjoint_and_merge_to_a_local_runs_verdicts() {
    let by_classes = "pool small --fault missing-barrier --backend reference";
    for (line, rest, is_even) in
        [(POOL, "", true), (by_classes, "", false), (PROGRAM, WRITES, true), (SHADED, BYTES, true)]
    {
        let (here, line) = (project(), format!("{line} --env PATH"));
        let local = here.json(&format!("{line} --store one {rest}"), 1);
        let shares = [1, 2, 3].map(|index| {
            let report = shard(&line, rest, index, 3, &here);
            assert_eq!((&report["stream"], &report["shard"]["done"]), (&local["stream"], &true.into()), "{line}");
            count(&report["green"]) + count(&report["red"])
        });
        let states = count(&local["states"]);
        assert_eq!(shares.iter().sum::<Count>(), states, "{line}");
        assert!(
            !is_even || shares.iter().all(|share| share * 3u32 <= &states * 11u32 / 10u32 + 3u32),
            "{line}: {shares:?}"
        );
        assert_eq!(here.run("import 1.export 2.export 3.export --store many").status, 0);
        assert_eq!(rig::verdicts(&here, "many"), rig::verdicts(&here, "one"), "{line}");
    }
}

#[test]
fn the_gate_passes_only_when_no_shard_is_missing_or_cut_short() {
    let here = Project::new();
    let line = "run --setup \"sqlite3 db 'create table t(v)'\" --dump 'sqlite3 db .dump'";
    let rest = "-- sqlite3 db 'pragma synchronous=extra' 'insert into t values (1)'";
    let gate = |file: &str| {
        here.json(&format!("import {file}"), 0);
        here.run("gate").status
    };
    let first = shard(line, rest, 1, 2, &here);
    assert_eq!((&first["verdict"], &first["shard"]["done"]), (&"incomplete".into(), &true.into()));
    assert_eq!(gate("1.export"), 3);
    let cut_short = shard(&format!("{line} --budget 1ns"), rest, 2, 2, &here);
    assert_eq!((&cut_short["verdict"], &cut_short["shard"]["done"]), (&"incomplete".into(), &false.into()));
    assert_eq!(gate("2.export"), 3);
    shard(line, rest, 2, 2, &here);
    assert_eq!(gate("2.export"), 0);
}

#[test]
fn a_suite_takes_a_shard_and_the_same_store_can_judge_the_rest() {
    let here = Project::new();
    here.write("tearline.toml", "[[stream]]\nname = 'it'\npool = 'tiny'\nbackend = 'reference'\n");
    let share = &here.json("suite --shard 2/2", 3)[0];
    assert_eq!(share["unjudged_by_reason"]["in another shard"], share["unjudged"]);
    assert_eq!(here.json("suite", 0)[0]["reused"], share["green"]);
    for bad in ["0/2", "3/2", "1/0", "2"] {
        here.run(&format!("pool tiny --shard {bad}")).is_refusal("from 1 to N");
    }
    here.run("race --shard 1/2 -- true").is_refusal("one machine");
}

#[test]
fn shards_that_differ_in_a_file_which_only_crash_states_lead_to_do_not_merge() {
    let line = "run --name it --tear none --setup 'printf old > f' --check 'test -s f || . $TEARLINE_ROOT/helper'";
    let here = Project::new();
    for (index, helper, file) in [(1, "true", "1"), (2, "true", "same"), (2, ": another", "other")] {
        let there = Project::new();
        there.write("helper", helper);
        there.json(&format!("{line} --shard {index}/2 -- sh -c 'printf new > f; printf x > g'"), 3);
        there.json(&format!("export it {}", here.path(file).display()), 0);
    }
    here.run("import 1 other").is_refusal("outside file that differs");
    here.json("import 1", 0);
    here.run("import other").is_refusal("outside file that differs");
    here.json("import same", 0);
    here.json("gate", 0);
}
