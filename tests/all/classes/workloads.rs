//! Random real workloads, judged by classes and state by state.
//!
//! The exit status of `--recover` is kept in the verdict and may be anything, so the hash goes there.

use super::stored_states;
use crate::harness::Project;
use crate::search::Dice;
use std::collections::BTreeSet;

pub const SETUP: &str = "mkdir d; printf 012345 > a; printf 6789 > b; printf xyz > d/c; : > unread";

/// Shell commands over the files that look.c looks at. Each has a write, a truncation and a rename.
pub fn workload(dice: &mut Dice) -> String {
    let mut kinds = vec![0, 1, 2, dice.below(7), 5 + dice.below(2)];
    let (mut files, mut steps) = (vec!["a", "b", "d/c"], vec!["printf . >> unread".to_owned()]);
    while !kinds.is_empty() {
        let file = dice.pick(&files);
        let other = dice.pick(&["a", "b", "d/c"].into_iter().filter(|it| *it != file).collect::<Vec<_>>());
        let kind = kinds.swap_remove(dice.below(kinds.len() as u64) as usize);
        steps.push(match kind {
            0 => format!("printf ABC | dd of={file} bs=3 seek={}B conv=notrunc status=none", 1 + dice.below(4)),
            1 => format!("truncate -s {} {file}", dice.pick(&[0, 2, 3, 9])),
            2 => format!("mv {file} {other} || rm {file}"),
            3 => format!("printf DE >> {file}"),
            4 => format!("ln {file} second"),
            5 => format!("sync {}; echo synced", dice.pick(&[file, ".", "d"])),
            _ => "echo mark".into(),
        });
        if kind == 2 {
            files.retain(|it| ![file, other].contains(it));
            files.push(other);
        }
    }
    steps.join("; ")
}

pub fn project_with_look() -> Project {
    let project = Project::new();
    project.write("look.c", include_str!("look.c"));
    project.compile("-o look look.c");
    project
}

fn agree_when_looking_by(way: &str, first_seed: u64) {
    let project = project_with_look();
    let (mut executions, mut outcomes) = ([0; 2], BTreeSet::new());
    for seed in first_seed..first_seed + 3 {
        let workload = workload(&mut Dice(seed));
        let model = ["--tear half --sector 4 --model ordered", "--tear none", "--tear none --model ordered"];
        let [by_class, alone] = [(0, ""), (1, "--no-classes")].map(|(at, flag)| {
            let (store, model) = (format!("store-{seed}-{at}"), model[seed as usize % 3]);
            let judge = format!("--recover '\"$TEARLINE_ROOT/look\" {way}' --check true {flag} {model}");
            let line = format!("run --store {store} --setup '{SETUP}' {judge} -- sh -ec '{workload}'");
            executions[at] += project.json(&line, 0)["executions"].as_u64().expect("a count");
            let states = stored_states(&project, &store).into_iter();
            states.map(|state| state.verdict.recoveries[0].outcome.clone()).collect::<Vec<_>>()
        });
        assert_eq!(by_class, alone, "seed {seed}: {workload}");
        outcomes.extend(alone);
    }
    assert!(outcomes.len() > 3, "the check tells too few states apart: {outcomes:?}");
    assert!(executions[0] * 2 <= executions[1], "by classes and state by state: {executions:?} executions");
}

macro_rules! ways {
    ($($name:ident: $way:literal $seed:literal,)*) => {$(
        #[test]
        fn $name() {
            agree_when_looking_by($way, $seed);
        }
    )*};
}

ways! {
    classes_are_exact_through_read: "read" 0,
    classes_are_exact_through_mmap: "mmap" 10,
    classes_are_exact_through_stat: "stat" 20,
    classes_are_exact_through_readdir: "readdir" 30,
    classes_are_exact_through_copy_file_range: "copy" 40,
    classes_are_exact_through_a_hard_link: "link" 50,
    classes_are_exact_through_a_child_process: "child" 60,
    classes_are_exact_through_the_marks_file: "marks" 70,
    classes_are_exact_after_the_checks_own_writes: "overwrite" 80,
}
