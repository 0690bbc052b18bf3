//! Every tree that a real kernel leaves must be a state of the model. `make calibrate` runs many more workloads.

use crate::harness::Project;
use crate::turn_on_every_core;
use std::collections::BTreeSet;
use std::env;
use std::ops::Range;
use std::sync::Arc;
use tearline::internals::{Commands, FileSystem, GuestJudge, LeftTree, Program, Request, write_tree};
use tearline::model::{Count, CrashModel, Digest, NameModel, Plan, Tear};
use tearline::search::{Driver, JudgeOptions, Stop, locate};

/// One guest's program runs this many, each in its own folder and with a sync after it.
const IN_A_RUN: u64 = 4;
const CALLS: usize = 5;

const KINDS: &str = "write write append append rewrite rewrite create dsync direct truncate allocate punch store chmod \
    setxattr rename rename rename exchange link symlink remove remove mkdir fsync fsync fsync fsync fdatasync fdatasync";

/// The first three are there at the start, with data.
const PATHS: [&str; 5] = ["a", "b", "d/c", "e", "d/f"];

fn workload(seed: u64) -> Vec<String> {
    let call = |number: usize| {
        let dice = Digest::of(&(seed, number)).0.map(usize::from);
        let kinds: Vec<_> = KINDS.split_whitespace().collect();
        let kind = kinds[dice[0] % kinds.len()];
        let folders: &[&str] = match kind {
            "fsync" => &[".", "d"],
            "rename" => &["d"],
            _ => &[],
        };
        let makes = ["create", "symlink", "mkdir", "rewrite"].contains(&kind);
        // Calls that meet on one file are the ones that tell.
        let paths = [&PATHS[..if makes { 5 } else { 4 }], &["a"], folders].concat();
        let (path, other) = (paths[dice[1] % paths.len()], PATHS[dice[2] % PATHS.len()]);
        let (offset, length) =
            ([0, 100, 4096, 5000, 9000, 12288][dice[3] % 6], [1, 200, 4096, 4097, 8192][dice[4] % 5]);
        format!("{kind} w{seed}/{path} w{seed}/{other} {offset} {length}")
    };
    (0..CALLS).map(call).chain(["sync . . 0 0".into()]).collect()
}

/// Gives how many distinct trees were left, and a line for each that the model lacks.
fn calibrate(name: &str, project: &Project, seeds: Range<u64>) -> (usize, Vec<String>) {
    let stop = &Stop::default();
    let setup = seeds
        .clone()
        .map(|it| format!("mkdir -p w{it}/d; seq 2000 > w{it}/a; echo b > w{it}/b; seq 1100 > w{it}/d/c;"));
    let calls = seeds.flat_map(workload).map(Into::into);
    let arguments = [project.path("workload").into()].into_iter().chain(calls).collect();
    let program = Program { arguments, setup: Some(setup.collect()), ..Program::default() };
    let file_system = FileSystem::named(name);
    let commands = Commands { file_system: Some(file_system.clone()), ..Commands::new(project.path("")) };
    let request = Request::of_program(program, commands.clone());
    let recording = request.source.record(request.model, None, stop).unwrap().recording;
    let (plan, facts) =
        (Arc::new(Plan::new(recording.stream, request.model).unwrap()), recording.origin.guest_facts().unwrap());
    let usual = CrashModel::new(Tear::Pages);
    let judge = Arc::new(GuestJudge::new(&commands, (&plan, facts), usual, JudgeOptions::default(), stop).unwrap());
    let searched = Driver::default().judge(&(judge.clone() as _), &plan, stop).unwrap();
    assert_eq!(
        (&searched.totals.red, searched.totals.unjudged()),
        (&Count::ZERO, Count::ZERO),
        "{:?}",
        searched.totals
    );

    let (left, mut lacking) = (judge.left_trees(), Vec::new());
    for LeftTree { timing, plan, marks, tree, .. } in &left {
        let ordered = CrashModel { names: NameModel::Ordered, ..usual };
        let ordered = (name == "ext4").then(|| Arc::new(Plan::new(plan.stream.clone(), ordered).unwrap()));
        for plan in
            [plan].into_iter().chain(&ordered).filter(|plan| locate(plan, &tree.image, *marks, 1, stop).is_empty())
        {
            let kept = tempfile::tempdir().unwrap().keep().join("tree");
            write_tree(&tree.image, &kept).unwrap();
            let program = &request.source.program().unwrap().arguments;
            let calls = &program[1 + marks.saturating_sub(1) / (CALLS + 1) * (CALLS + 1)..program.len().min(marks + 2)];
            lacking.push(format!("{}, with {timing}: {} in the last of {calls:?}", plan.model, kept.display()));
        }
    }
    (left.iter().map(|it| it.tree.id).collect::<BTreeSet<_>>().len(), lacking)
}

fn every_tree_is_a_state_of_the_model(name: &str) {
    let (_turn, project) = (turn_on_every_core(), Project::new());
    project.write("workload.c", include_str!("workload.c"));
    project.compile("-w workload.c -o workload");
    let workloads = env::var("TEARLINE_WORKLOADS").map_or(IN_A_RUN, |count| count.parse().unwrap());
    let (mut trees, mut lacking) = (0, 0);
    for first in (0..workloads).step_by(IN_A_RUN as usize) {
        let (left, lines) = calibrate(name, &project, first..workloads.min(first + IN_A_RUN));
        lines.iter().for_each(|line| println!("{name}: {line}"));
        println!("{name}: {left} trees from workload {first} on");
        (trees, lacking) = (trees + left, lacking + lines.len());
    }
    println!("{name} left {trees} trees in {workloads} workloads, and the model lacks {lacking}");
    assert!(lacking == 0 && trees as u64 > workloads);
}

#[test]
fn ext4() {
    every_tree_is_a_state_of_the_model("ext4");
}

#[test]
fn xfs() {
    every_tree_is_a_state_of_the_model("xfs");
}

#[test]
fn btrfs() {
    every_tree_is_a_state_of_the_model("btrfs");
}
