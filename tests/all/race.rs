//! `race`, and what can be done with a run.

#![cfg(test)]

mod judged;
mod names;
mod runs;
mod screens;
mod travel;

use crate::harness::Project;
use serde_json::Value;
use std::fs;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/race");

fn build(project: &Project, name: &str, source: &str) {
    project.write(&format!("{name}.c"), source);
    project.compile(&format!("-g -pthread -o {name} {name}.c"));
}

fn example(name: &str) -> (Project, String) {
    let (project, source) = (Project::new(), fs::read_to_string(format!("{EXAMPLES}/{name}.c")).expect("an example"));
    build(&project, name, &source);
    (project, source)
}

/// `NAME.c:LINE` of the line that has some text.
fn place(name: &str, source: &str, text: &str) -> String {
    format!("{name}.c:{}", 1 + source.lines().position(|line| line.contains(text)).expect("the line"))
}

fn text(value: &Value) -> &str {
    value.as_str().expect("a string")
}

/// The tellers, with a race named `bank` in the store.
fn raced_tellers() -> (Project, Value) {
    let (project, _) = example("tellers");
    let report = project.json("race --name bank --schedules 30 -- ./tellers", 1);
    (project, report)
}

/// Two threads run `first` and `second`, which may use two mutexes and a flag.
fn two_threads(first: &str, second: &str) -> Project {
    let source = format!(
        "#include <pthread.h>\n#include <unistd.h>\n\
         pthread_mutex_t a, b; volatile int flag;\n\
         void *first(void *it) {{ {first} return 0; }}\n\
         void *second(void *it) {{ {second} return 0; }}\n\
         int main() {{ pthread_t t, u; pthread_create(&t, 0, first, 0); pthread_create(&u, 0, second, 0);\n\
         pthread_join(t, 0); pthread_join(u, 0); }}\n"
    );
    let project = Project::new();
    build(&project, "two", &source);
    project
}

#[test]
fn the_lost_deposit_is_found_and_shrunk_to_one_preemption_in_the_ledger_line() {
    let (project, source) = example("tellers");
    assert_eq!(project.json("race --schedule usual -- ./tellers", 0)["failing"], 0);
    let report = project.json("race -- ./tellers", 1);
    assert_eq!((&report["schedules"], report["preemptions"].as_array().unwrap().len()), (&200.into(), 1));
    assert!((1..200).contains(&report["failing"].as_u64().unwrap()) && report["replayed"] == true, "{report:#}");
    assert!(text(&report["preemptions_in_words"][0]).ends_with(&place("tellers", &source, "dprintf")), "{report:#}");
    let output = |role: &str| {
        project.json(&format!("show {}", text(&report[role])), (role == "failing_run").into())["output"].clone()
    };
    assert_eq!(
        [output("passing_run"), output("failing_run")].each_ref().map(|it| text(it).trim()),
        ["balance 200", "balance 100"]
    );
    assert_eq!(project.json("gate", 1)["passed"], false);
}

#[test]
fn with_a_mutex_a_thousand_schedules_pass_and_are_not_called_all() {
    let (project, _) = example("tellers");
    let report = project.json("race --schedules 1000 -- ./tellers mutex", 0);
    assert_eq!(
        (&report["schedules"], &report["failing"], &report["verdict"]),
        (&1000.into(), &0.into(), &"bounded".into())
    );
    assert!(report["distinct_traces"].as_u64() > Some(50) && report["failing_run"].is_null(), "{report:#}");
    assert!(text(&report["notes"][0]).contains("searched, not exhausted"));
    assert_eq!(project.json("gate", 0)["passed"], true);
}

#[test]
fn one_seed_gives_one_result_with_any_number_of_jobs() {
    let (project, _) = example("tellers");
    let [one, three, other] = ["--jobs 1", "--jobs 3", "--seed 7"].map(|option| {
        let report = project.json(&format!("race --schedules 40 {option} -- ./tellers"), 1);
        ["endings", "distinct_traces", "failing_run"].map(|key| report[key].clone())
    });
    assert_eq!(one, three);
    assert_ne!(one, other);
}

#[test]
fn a_deadlock_fails_with_the_stack_of_each_thread() {
    let locks = |x, y| {
        format!(
            "pthread_mutex_lock(&{x}); getppid(); pthread_mutex_lock(&{y}); pthread_mutex_unlock(&a); pthread_mutex_unlock(&b);"
        )
    };
    let project = two_threads(&locks("a", "b"), &locks("b", "a"));
    let report = project.json("race --schedules 60 -- ./two", 1);
    assert_eq!((text(&report["failure"]), report["preemptions"].as_array().unwrap().len()), ("deadlocks", 1));
    let stacks = report["stacks"].to_string();
    assert!(
        ["first at", "two.c:4", "second at", "two.c:5", "main at"].iter().all(|it| stacks.contains(it)),
        "{stacks}"
    );
    assert_eq!(project.json("replay two", 0)["ending"], "deadlocks");
}

#[test]
fn a_spin_fails_with_its_place_and_ends_the_search() {
    let project = two_threads("getppid(); flag = 1;", "while (!flag);");
    let report = project.json("race --patience 100ms -- ./two", 1);
    assert!(
        text(&report["failure"]).starts_with("spins") && text(&report["stacks"][0]).ends_with("two.c:5"),
        "{report:#}"
    );
    assert!(report["schedules"].as_u64() < Some(200) && report["passing_run"].is_string());
}

#[test]
fn a_program_that_always_fails_needs_no_preemption_and_an_endless_one_is_ended() {
    let project = Project::new();
    let report = project.json("race --schedules 3 -- false", 1);
    assert_eq!(
        (&report["failing"], &report["schedule"], &report["passing_run"]),
        (&3.into(), &"usual".into(), &Value::Null)
    );
    let report = project.json("race --max-steps 300 -- sh -c 'while :; do cd .; done'", 1);
    assert!(text(&report["failure"]).contains("does not end"));
    assert_eq!(project.json("replay sh", 0)["steps"], 300);
}

#[test]
fn a_search_that_its_budget_cuts_short_is_incomplete() {
    let project = Project::new();
    assert_eq!(project.json("race --schedules 100000000 --budget 200ms -- true", 3)["verdict"], "incomplete");
    project.json("gate", 3);
}

#[test]
fn a_run_that_does_not_repeat_never_passes() {
    let project = Project::new();
    let race = "race --share . --name once --schedules 1";
    let script = "test -e $TEARLINE_ROOT/seen && exit 1; : > $TEARLINE_ROOT/seen";
    let report = project.json(&format!("{race} -- sh -c '{script}'"), 1);
    assert_eq!((&report["failing"], text(&report["failure"])), (&1.into(), "exits 1"));
    project.json("gate", 1);

    let script = "test -e $TEARLINE_ROOT/written && echo bad > f || echo good > f; : > $TEARLINE_ROOT/written";
    let report = project.json(&format!("{race} --check '! grep -qs bad f' -- sh -c '{script}'"), 1);
    assert_eq!(report["failure"], "fails the judge with no crash");

    let script = "echo more >> $TEARLINE_ROOT/log; cat $TEARLINE_ROOT/log";
    assert_eq!(
        project.json(&format!("race --share . --store other --schedules 1 -- sh -c '{script}'"), 3)["replayed"],
        false
    );
    project.json("gate --store other", 3);
}

#[test]
fn a_child_that_faults_under_only_some_schedules_is_no_pass() {
    let project = Project::new();
    let source = "#include <pthread.h>\n#include <sys/wait.h>\n#include <unistd.h>\n\
                  int cell, *volatile at = &cell;\n\
                  void *clear(void *it) { at = 0; getppid(); at = &cell; return 0; }\n\
                  void *use(void *it) { getppid(); *at = 1; return 0; }\n\
                  int main() { if (fork()) { wait(0); return 0; } pthread_t t, u; pthread_create(&t, 0, clear, 0);\n\
                  pthread_create(&u, 0, use, 0); pthread_join(t, 0); pthread_join(u, 0); }\n";
    build(&project, "child", source);
    let report = project.json("race --schedules 40 -- ./child", 3);
    assert!((1..40).contains(&report["unjudged"].as_u64().unwrap()), "{report:#}");
    project.json("gate", 3);
}

#[test]
fn a_short_search_does_not_clear_a_failure_that_is_still_there() {
    let (project, report) = raced_tellers();
    let again = project.json("race --name bank --schedules 1 -- ./tellers", 1);
    assert_eq!(again["failing_run"], report["failing_run"]);
    project.json("gate", 1);
    assert_eq!(project.json("race --name bank --schedules 1 -- ./tellers mutex", 0)["schedules"], 1);
    project.json("gate", 1);
    project.json("race --name bank --schedules 30 -- ./tellers mutex", 0);
    project.json("gate", 0);
}

#[test]
fn bad_input_is_refused_and_makes_no_store() {
    let project = Project::new();
    let refusals = [
        ("race --schedules 0 -- true", "--schedules"),
        ("race --schedule 1@x:2 -- true", "THREAD@STEP"),
        ("race --free-running -- true", "--free-running"),
        ("race --recover true -- true", "give --check or --dump"),
        ("race --check true -- true", "changed nothing"),
        ("race --check false -- touch f", "fails on the final image"),
        ("race -- ./absent", "absent"),
        ("replay nothing", "holds no streams"),
    ];
    refusals.iter().for_each(|(line, cause)| project.run(line).is_refusal(cause));
    assert!(!project.path(".tearline").exists());
}
