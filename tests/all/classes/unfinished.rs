//! Runs that judge only some states: how deep they are complete, what they advise, and how they go on.

use crate::harness::{Project, count};
use serde_json::Value;

/// Nothing is synced, and the check needs `a` wherever `b` has landed.
const IN_ORDER: &str = "--name o --setup 'touch a b c' --check 'cat c; test -s a -o ! -s b' \
    -- sh -c 'echo 1 > a; echo 2 > b; echo 3 > c'";

/// Every mix of its pages needs an execution of its own.
const ENDLESS: &str = "--check 'cksum f; true' -- sh -c 'seq 50000 > f'";

#[test]
fn depth_0_is_every_kill_and_one_lost_write_is_depth_1() {
    let project = Project::new();
    let kills = project.json(&format!("run --depth 0 {IN_ORDER}"), 0);
    assert_eq!((&kills["verdict"], &kills["depth_complete"]), (&"bounded".into(), &0.into()));
    assert_eq!(project.json(&format!("run --depth 1 {IN_ORDER}"), 1)["bound"]["depth"], 1);
    // A shallower run of another stream has not looked where the red was.
    project.json(&format!("run --depth 0 {}", IN_ORDER.replace("echo 3", "echo 4")), 0);
    project.json("gate", 1);
}

#[test]
fn a_search_by_missing_operations_finds_what_a_kill_shows() {
    let program = "echo 1 > lock; for n in 1 2 3; do echo $n > f$n; done; rm lock";
    let check = "test -e f1 -o ! -s lock";
    for bound in ["--max-missing 1", "--depth 0"] {
        Project::new().json(&format!("run {bound} --check '{check}' -- sh -c '{program}'"), 1);
    }
}

#[test]
fn an_unfinished_run_says_how_deep_it_is_complete_and_what_to_try() {
    let project = Project::new();
    let near = project.json(&format!("run --name e --depth 0 {ENDLESS}"), 0);
    let report = project.json(&format!("run --name e --budget 2s {ENDLESS}"), 3);
    assert!(count(&report["reused"]) == count(&near["green"]) && report["depth_complete"].as_u64() < Some(5));
    let next = report["depth_complete"].as_u64().map_or(0, |depth| depth + 1);
    let advice = report["try_next"].to_string();
    assert!(
        advice.contains(&format!("--depth {next} ")) && advice.contains("--tear half if the writes to f"),
        "{advice}"
    );
    let [least, most] = ["executions_left", "executions_left_at_most"].map(|key| report[key].as_f64().unwrap());
    assert!(0.0 < least && least < most && most > 1e15);
    let listed = project.run("ls").stdout + &project.run("ls e").stdout;
    assert!(listed.contains(" × 10^") && !regex::Regex::new(r"(,\d{3}){5}").unwrap().is_match(&listed), "{listed}");
}

#[test]
fn an_export_keeps_its_depth() {
    let project = Project::new();
    project.json(&format!("run --name e --depth 0 {ENDLESS}"), 0);
    assert_eq!(project.run("export e e.tearline").status, 0);
    assert_eq!(project.run("import --store other e.tearline").status, 0);
    let gate = project.json("gate --store other", 0);
    assert_eq!((&gate["verdict"], &gate["streams"][0]["depth_complete"]), (&"bounded".into(), &0.into()));
}

#[test]
fn a_run_goes_on_although_its_set_up_stores_a_random_id_unless_that_was_given_something_new() {
    let project = Project::new();
    let setup = "date +%N > id; head -c 8 /dev/urandom >> id; cat $TEARLINE_ROOT/seed > f; mktemp -u";
    let run = |program: &str, status| -> Value {
        let judge = "--check 'cat id; test -s f'";
        project.json(&format!("run --name r --dir start --setup '{setup}' {judge} -- sh -c '{program}'"), status)
    };
    let reused = |report: Value| report["reused"] == report["states"];
    project.write("seed", "1");
    project.write("start/other", "1");
    assert!(!reused(run("echo 2 >> f", 0)));
    let again = run("echo 2 >> f", 0);
    assert!(again["notes"].to_string().contains("--setup makes other files each time") && reused(again));
    assert!(reused(run("echo 2 >> f", 0)));
    // The program is recorded every time.
    run("echo 2 > f", 1);
    project.write("start/other", "2");
    assert!(!reused(run("echo 2 >> f", 0)));
    project.write("seed", "");
    run("echo 2 >> f", 1);
}

#[test]
fn earlier_files_never_stand_in_for_what_a_set_up_makes_of_a_changed_input() {
    let shared = tempfile::tempdir_in("/dev/shm").unwrap();
    let script = shared.path().join("set-up");
    let by_folders = "[ $TEARLINE_ROOT/one -nt $TEARLINE_ROOT/two ] && : > f || echo 1 > f";
    for (setup, change) in [
        ("[ a -nt b ] && : > f || date +%N > f", "touch start/a".to_owned()),
        ("[ $TEARLINE_ROOT/start/a -nt $TEARLINE_ROOT/start/b ] && : > f || date +%N > f", "touch start/a".into()),
        (&format!("sh {}", script.display()), format!("echo ': > f' > {}", script.display())),
        // No hash covers the times of folders.
        (&format!("date +%N > id; {by_folders}"), "touch one".into()),
    ] {
        let project = Project::new();
        let shell = |line: &str| {
            let ended = std::process::Command::new("sh").args(["-ec", line]).current_dir(project.path("")).status();
            assert!(ended.unwrap().success());
        };
        std::fs::write(&script, "date +%N > f").unwrap();
        shell("mkdir start one two; touch -d 2020-01-01 start/a one; touch -d 2021-01-01 start/b two");
        let line = format!("run --name r --dir start --setup '{setup}' --check 'test -s f' -- sh -c 'echo 2 >> f'");
        let _: Value = project.json(&line, 0);
        shell(&change);
        let _: Value = project.json(&line, 1);
    }
}

#[test]
fn learning_the_legal_versions_counts_in_the_budget_and_is_kept() {
    let project = Project::new();
    let program = "for n in $(seq 60); do echo $n >> f; sync f; echo $n; done";
    project.write("dump.sh", "sleep 0.1; cat f");
    let run = |budget: &str, status| {
        let judge = "--jobs 2 --to-mark 1 --depth 0 --dump 'sh $TEARLINE_ROOT/dump.sh'";
        let ended = project.run(&format!("-vv run --json --setup 'touch f' {budget} {judge} -- sh -c '{program}'"));
        assert_eq!(ended.status, status, "{ended:?}");
        (serde_json::from_str::<Value>(&ended.stdout).unwrap(), ended.stderr.matches("--dump exits").count())
    };
    let (cut, first) = run("--budget 1s", 3);
    assert!(first < 30 && cut["unjudged"] == cut["states"] && cut["seconds"].as_f64() >= Some(1.0), "{first}: {cut}");
    let (whole, second) = run("", 0);
    assert_eq!(whole["versions"].as_array().unwrap().len(), 61);
    // Each run tries the final image twice, and each lane may have had one execution cut off.
    let judging = whole["executions"].as_u64().unwrap() as usize;
    assert!((first + second - judging).abs_diff(62 + 4) <= 1, "{first}, {second}, {judging}");
    assert_eq!(run("", 0).1, 2);
    project.write("dump.sh", "cat f");
    assert!(run("", 0).1 > 62);
}
