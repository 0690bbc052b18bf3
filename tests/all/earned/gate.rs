//! A red stays in the gate until a run that asks as much passes.

use super::{GREEN, RED, SAFE_SAVE};
use crate::harness::Project;
use tearline::internals::{Session, demo};

/// It is red for the name that it never syncs, and for nothing else.
fn red(options: &str) -> Project {
    let project = Project::new();
    project.write("save", "echo new > t; sync t; mv t f; echo saved");
    project.json(&line(options), RED);
    project.write("save", "echo new > t; sync t; mv t f; sync .; echo saved");
    project
}

fn line(options: &str) -> String {
    let judge = if options.contains("--check") || options.contains("--dump") { "" } else { "--dump 'cat f'" };
    format!("run --name it --setup 'echo old > f' {judge} {options} -- sh -c '. $TEARLINE_ROOT/save'")
}

#[test]
fn a_run_that_asks_less_leaves_the_red() {
    let project = red("");
    for (weaker, why) in [
        ("--allow lost", "--allow lost"),
        ("--allow empty-marks", "--allow empty-marks"),
        ("--model ordered", "model posix"),
        ("--tear half", "tear pages"),
        ("--sector 4096", "512-byte"),
        ("--max-missing 0", "at most 0"),
        ("--to-mark 1", "before mark 1"),
        ("--no-marks", "--no-marks"),
        ("--mark saved", "--mark"),
        ("--ignore t", "--ignore"),
        ("--check 'cat f'", "other commands"),
    ] {
        project.json(&line(weaker), GREEN);
        let gate = project.run("gate");
        assert!(gate.status == RED && gate.stdout.contains(why), "{weaker}: {gate:?}");
    }
    project.json("gc", 0);
    let stream = project.json("gate", RED)["displaced"][0]["stream"].clone();
    project.json(&format!("show {}", stream.as_str().unwrap()), RED);
    project.json(&line(""), GREEN);
    project.json("gate", GREEN);
    project.json(&line("--allow lost"), GREEN);
    project.json("gate", GREEN);
}

#[test]
fn a_stricter_run_clears_it_and_so_do_the_same_commands_on_changed_files() {
    for (then, now) in [("--tear half", ""), ("--model ordered --max-missing 1", "--tear sectors")] {
        let project = red(then);
        project.json(&line(now), GREEN);
        project.json("gate", GREEN);
    }
    let (project, check) = (Project::new(), "--check '. $TEARLINE_ROOT/check'");
    project.write("save", "echo new > f");
    for (script, status) in [("test -s f", RED), ("cat f", GREEN)] {
        project.write("check", script);
        project.json(&line(check), status);
        project.json("gate", status);
    }
}

#[test]
fn other_commands_need_forget() {
    let project = red("");
    project.json(&line("--dump 'cat ./f'"), GREEN);
    project.json("gate", RED);
    project.json("forget it", 0);
    project.json(&line("--dump 'cat ./f'"), GREEN);
    project.json("gate", GREEN);
}

#[test]
fn a_race_with_no_judge_or_fewer_schedules_leaves_the_red() {
    let project = Project::new();
    let race = |options: &str, save: &str| format!("race --name it {options} --setup 'echo old > f' -- sh -c '{save}'");
    project.json(&race("--schedules 2 --dump 'cat f'", "echo new > f"), RED);
    for weaker in ["--schedules 2", "--schedules 1 --dump 'cat f'"] {
        project.json(&race(weaker, super::SAFE_SAVE), GREEN);
        project.json("gate", RED);
    }
    project.json(&race("--schedules 2 --dump 'cat f'", super::SAFE_SAVE), GREEN);
    project.json("gate", GREEN);
}

#[test]
fn the_demo_never_counts() {
    let project = Project::new();
    let mut session = Session::new(project.path(".tearline"));
    let run = session.start(session.sources(demo(session.path()).into_iter().step_by(3).take(2).collect())).unwrap().1;
    assert!(crate::harness::eventually(|| run.snapshot().finished));
    drop((run.finish(), session));
    project.json("show sed-i", RED);
    project.json("show tiny+missing-barrier", RED);
    project.run("gate").is_refusal("holds no streams");
    project.json("pool tiny --backend reference --name tiny+missing-barrier --tear none", GREEN);
    assert_eq!(project.json("gate", GREEN)["streams"].as_array().unwrap().len(), 1);
    project.json("pool tiny --backend reference --fault missing-barrier", RED);
    project.json("gate", RED);
}

#[test]
fn a_run_with_fewer_folders_leaves_the_red() {
    let project = Project::new();
    project.write("save", "echo new > f; echo new > $TEARLINE_ROOT/data/g");
    project.write("data/.keep", "");
    let check = "--check 'cat f; ! test -e $TEARLINE_ROOT/data/g || test -s $TEARLINE_ROOT/data/g'";
    project.json(&line(&format!("{check} --also data")), RED);
    project.json(&line(check), GREEN);
    assert!(project.run("gate").stdout.contains("lacks --also"));
}

#[test]
fn a_red_that_format_1_displaced_is_cleared_only_by_its_own_judge() {
    let project = Project::new();
    let line = |judge: &str, save: &str| format!("run --name it --setup 'echo old > f' {judge} -- sh -c '{save}'");
    let red = project.json(&line("--dump 'cat f'", "echo new > f"), RED);
    project.json(&line("--check 'cat f'", "echo new > f"), GREEN);

    let database = rocksdb::DB::open_default(project.path(".tearline")).unwrap();
    let (key, value) = database.prefix_iterator("displaced/").next().unwrap().unwrap();
    let model = serde_json::from_slice::<serde_json::Value>(&value).unwrap()["model"].take();
    let old = serde_json::json!({"name": "it", "stream": red["stream"], "model": model});
    database.delete(key).unwrap();
    database.put("displaced/it", old.to_string()).unwrap();
    drop(database);

    project.json("gate", RED);
    project.json(&line("--dump 'cat f'", SAFE_SAVE), GREEN);
    project.json("gate", GREEN);
}
