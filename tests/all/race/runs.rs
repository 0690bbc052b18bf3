//! Showing, replaying, forking and looking into a stored run.

use super::{example, place, raced_tellers, text};
use crate::harness::{BINARY, Ended, Project};
use serde_json::Value;
use std::fs;
use std::path::Path;
use std::process::Command;

/// The last step whose call has some text.
fn step_of(project: &Project, run: &str, wanted: &str) -> u64 {
    let steps = project.json(&format!("replay {run}"), 0)["steps"].as_u64().unwrap();
    let is_it = |step: &u64| text(&project.json(&format!("where {run} {step}"), 0)["text"]).contains(wanted);
    (0..steps).rev().find(is_it).expect("the step")
}

#[test]
fn the_command_that_show_prints_makes_the_same_run_whatever_its_words_hold() {
    let (project, _) = example("tellers");
    let shell = |line: &str| {
        let path = format!("{}:/usr/bin:/bin", Path::new(BINARY).parent().unwrap().display());
        let mut bash = Command::new("bash");
        Ended::of(bash.args(["-c", line]).env_clear().env("PATH", path).current_dir(project.path(""))).stdout
    };
    let odd = r#"--setup $'echo "it\'s" > a\n\techo $HOME > b' -- ./tellers '' '$(touch x) *' $'\xff\e[2J'"#;
    for start in ["race --name odd --schedules 30", "run --name odd --tear none --check 'cat ledger; true'"] {
        shell(&format!("rm -rf .tearline; tearline {start} {odd}"));
        let shown = project.run("show odd").stdout;
        let id = project.json("replay odd", 0)["run"].clone();
        let again = shown.lines().find_map(|line| line.strip_prefix("  again")).expect("a command");
        shell(&format!("rm -r .tearline; {again}"));
        assert_eq!(project.json(&format!("replay {}", text(&id)), 0)["run"], id, "{again}");
    }
    assert!(!project.path("x").exists());
}

#[test]
fn runs_are_listed_and_found_by_name_and_by_the_start_of_their_id() {
    let (project, report) = raced_tellers();
    let (failing, passing) = (text(&report["failing_run"]), text(&report["passing_run"]));
    let upper = failing[..8].to_uppercase();
    for (wanted, id) in [("bank", failing), ("bank/passing", passing), ("failing", failing), (&upper, failing)] {
        assert_eq!(project.json(&format!("where {wanted} 0"), 0)["run"], id);
    }
    let listed = project.json("ls", 0);
    assert_eq!([&listed[0]["run"], &listed[1]["run"]], [failing, passing]);
    assert!(project.run("ls").stdout.contains("bank/failing"));
    project.run("where nothing 0").is_refusal("no run has the name");
    project.run("where bank 99999").is_refusal("there is no step 99999");
    project.run("fork bank --at soon").is_refusal("not a step number");
    project.json("pool tiny --backend reference", 0);
    project.run("replay tiny").is_refusal("a stream with no run");
}

#[test]
fn replay_names_the_input_that_differs_and_the_first_step_that_does() {
    let project = Project::new();
    project.write("rate", "5\n");
    project.json("run --name copy --check 'cat out; true' -- sh -c 'read r < $TEARLINE_ROOT/rate; echo $r > out'", 0);
    fs::File::open(project.path("rate")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(project.json("replay copy", 0)["same"], true);

    project.write("rate", "6\n");
    let replayed = project.json("replay copy", 1);
    assert_eq!(
        replayed["changed_inputs"],
        serde_json::json!([{"path": project.path("rate"), "change": "has other contents"}])
    );
    let calls = ["recorded", "replayed"].map(|key| text(&replayed[key]["text"]));
    assert!(calls[0].starts_with("read") && calls[0].ends_with("\"5\"") && calls[1].ends_with("\"6\""), "{calls:?}");
    project.run("gdb copy 0 -- -batch").is_refusal("rate has other contents");
}

#[test]
fn a_fork_before_the_preemption_has_both_endings_and_one_after_it_only_fails() {
    let (project, report) = raced_tellers();
    let (step, before) = (report["first_difference"]["step"].as_u64().unwrap(), project.json("show bank", 1));
    let fork = |run: &str, at: u64, status| project.json(&format!("fork {run} --at {at} --schedules 30"), status);
    assert_eq!(fork("bank", step, 1)["endings"].as_array().unwrap().len(), 2);
    let stored = step_of(&project, "bank", "second: 0");
    assert_eq!(fork("bank", stored, 1)["failing"], 30);
    assert_eq!(fork("bank/passing", step_of(&project, "bank/passing", "second: 100"), 0)["failing"], 0);
    assert_eq!(project.json("show bank", 1), before);
}

#[test]
fn where_gdb_and_shell_show_a_step_and_change_nothing() {
    let ((project, _), (_, source)) = (raced_tellers(), example("tellers"));
    let (step, before) = (step_of(&project, "bank", "first: 0"), project.json("show bank", 1));
    let found = project.json(&format!("where bank {step}"), 0);
    assert_eq!((&found["thread"], text(&found["place"])), (&Value::from(2), &*place("tellers", &source, "dprintf")));
    assert!(
        project
            .run(&format!("where bank {step}"))
            .stdout
            .lines()
            .any(|it| it.starts_with('>') && it.contains("dprintf(ledger"))
    );

    // The second teller has stored 100, and the first is about to store 100 over it.
    let script = "-ex 'info threads' -ex 'print balance' -ex 'set var balance = 7' -ex 'watch balance' -ex continue \
                  -ex delete -ex 'break printf' -ex continue -ex 'bt 2'";
    let gdb = project.run(&format!("gdb bank {step} -- -nx -batch {script}"));
    for wanted in ["Thread 1 ", "Thread 2 ", "$1 = 100", "Old value = 7", "New value = 100", "in main"] {
        assert!(gdb.status == 0 && gdb.stdout.contains(wanted), "{wanted}: {gdb:?}");
    }

    project.write("look", "#!/bin/sh\ncat ledger; rm ledger\n");
    fs::set_permissions(project.path("look"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let shell = |place: String| {
        Ended::of(project.command(&format!("shell bank {place}")).env("SHELL", project.path("look"))).stdout
    };
    assert_eq!(shell(format!("--at {step}")), "second: 0 + 100\n");
    assert_eq!(shell(format!("{}", step + 1)), "second: 0 + 100\nfirst: 0 + 100\n");
    assert_eq!(project.json("show bank", 1), before);
    project.json("replay bank", 0);
}
