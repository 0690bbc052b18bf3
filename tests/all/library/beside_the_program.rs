//! The library and the program agree, and the program opens what the library exports.

use super::workloads::{Step, contents, perform, setup, workload};
use super::{config, save};
use crate::harness::{Project, count};
use tearline::CrashTest;

fn in_shell(step: Step) -> String {
    match step {
        Step::Replace(name, letter) => format!("printf {letter}{letter} > {name}"),
        Step::Append(name, letter) => format!("printf {letter}{letter} >> {name}"),
        Step::Rename(from, to) => format!("mv {from} {to}"),
        Step::Remove(name) => format!("rm {name}"),
        Step::Sync(name) => format!("sync {name}"),
        Step::SyncDirectory => "sync .".into(),
        Step::Mark => "echo done".into(),
    }
}

#[test]
fn one_workload_has_the_same_states_and_verdicts_in_both() {
    let commands = "--setup 'printf 00 > a; printf 11 > b' --dump 'for f in *; do echo $f; od -c $f; done'";
    for seed in 0..12 {
        let test = CrashTest::on_files().setup(setup).dump(|folder| contents(&folder));
        let ours = test.report(move |folder| perform(&folder, &workload(seed)));
        let script = workload(seed).into_iter().map(in_shell).collect::<Vec<_>>().join("; ");
        let marks = if script.contains("echo") { "--mark done" } else { "" };
        let theirs = Project::new().json(&format!("run {commands} {marks} -- sh -c '{script}'"), ours.is_red().into());
        let counts = ["states", "red", "unjudged"].map(|key| count(&theirs[key]));
        assert_eq!([ours.states(), ours.red(), ours.unjudged()], counts, "{script}");
    }
}

#[test]
fn an_export_opens_with_its_verdicts_findings_and_lines() {
    let project = Project::new();
    let report = config().export(project.path("red.tearline")).report(|folder| save(folder, false, true));
    assert_eq!(project.run("import --name save red.tearline").stderr, "");
    let shown = project.json("show save", 1);
    assert_eq!([count(&shown["states"]), count(&shown["red"])], [report.states(), report.red()]);
    let (_, example) = report.token().unwrap().split_once(':').unwrap();
    assert!(project.run(&format!("show save {example}")).stdout.contains("the dump shows"));
    let explained = project.run("explain save");
    assert!(explained.stdout.contains(&format!("library.rs:{}", super::WRITE_LINE)), "{explained:?}");
    project.run("rejudge save first-red").is_refusal("only the test");

    assert_eq!(project.run("export save again.tearline").status, 0);
    let elsewhere = Project::new();
    elsewhere.run(&format!("import {}", project.path("again.tearline").display()));
    assert_eq!(elsewhere.json("show save", 1)["red"], shown["red"]);

    project.write("notes", "mine");
    let report = config().export(project.path("notes")).report(|folder| save(folder, false, true));
    assert!(report.to_string().contains("Cannot export"));
    assert_eq!(std::fs::read(project.path("notes")).unwrap(), b"mine");
}
