//! `race --vm`, and the commands that take its runs.

use crate::harness::{Ended, Project};
use crate::{turn, turn_on_every_core};
use serde_json::{Value, json};
use std::fs::{self, File};
use std::process::Command;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/race");

pub fn shell(project: &Project, script: &str) -> String {
    let ended = Ended::of(Command::new("sh").args(["-ec", script]).current_dir(&project.0));
    assert_eq!(ended.status, 0, "{ended:?}");
    ended.stdout
}

fn example(name: &str) -> Project {
    let project = Project::new();
    shell(&project, &format!("cp {EXAMPLES}/{name}.c .; cc -g -pthread -o {name} {name}.c"));
    project
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value}"))
}

#[test]
fn the_counter_is_narrowed_to_its_line_and_can_be_looked_into() {
    let (_turn, project) = (turn(), example("counter"));
    assert!(project.json("race --schedules 5 -- ./counter", 0)["notes"][0].to_string().contains("--vm"));
    let report = project.json("race --name n --vm -- ./counter", 1);
    let line =
        1 + include_str!("../../examples/race/counter.c").lines().position(|it| it.contains("n = n + 1")).unwrap();
    let words = report["preemptions_in_words"].as_array().unwrap();
    assert!(words.len() == 1 && text(&words[0]).ends_with(&format!("own code at counter.c:{line}")), "{report:#}");
    assert_eq!(report["replayed"], true);

    let shown = project.json("show n", 1);
    let again = text(&shown["command"]).replace("tearline race", &format!("{} race --json", crate::harness::BINARY));
    assert_eq!(
        serde_json::from_str::<Value>(&shell(&project, &format!("{again} || true"))).unwrap()["failing_run"],
        shown["run"]
    );
    project.run(&format!("race --schedule {} -- ./counter", text(&report["schedule"]))).fails_with("needs --vm");

    let gdb = project
        .run("gdb n difference -- -batch -ex 'thread apply all bt' -ex 'break printf' -ex continue -ex 'print n'");
    assert!(gdb.stdout.contains(&format!("counter.c:{line}")) && gdb.stdout.contains("$1 = 1"), "{gdb:?}");

    shell(&project, "mkdir tools; ln -s $(command -v sqlite3) tools/peek");
    project.write("typed", "ps -T | grep -c '[/]counter'; peek :memory: 'select 6 * 7'; rm -r /usr; exit 5");
    let typed = File::open(project.path("typed")).unwrap();
    let inside = Ended::of(project.command("shell n --at difference --with tools").stdin(typed));
    assert_eq!((inside.status, &*inside.stdout), (5, "3\n42\n"), "{inside:?}");

    let fork = project.json("fork n/passing --at 0 --schedules 7", 0);
    assert!(fork["distinct_traces"].as_u64() > Some(2), "{fork:#}");
}

#[test]
fn a_thread_that_never_goes_on_has_its_line_too() {
    let (_turn, project) = (turn_on_every_core(), Project::new());
    project.write(
        "p.c",
        "#include <pthread.h>\n#include <stdlib.h>\nvolatile int ready, value;\n\
        void *look(void *it) { if (ready && !value) abort(); return it; }\n\
        int main() { pthread_t other; pthread_create(&other, 0, look, 0); ready = 1;\n\
        value = 1; pthread_join(other, 0); }",
    );
    shell(&project, "cc -g -pthread -o p p.c");
    let report = project.json("race --name p --vm -- ./p", 1);
    assert!(text(&report["preemptions_in_words"][0]).ends_with("own code at p.c:6"), "{report:#}");
    assert!(project.run("where p difference").stdout.contains("value = 1;"));
}

#[test]
fn atomics_a_mutex_and_a_spin_pass() {
    let (_turn, project) = (turn(), example("counter"));
    for (way, schedules) in [("atomic", 16), ("mutex", 8), ("spin", 3)] {
        let report = project.json(&format!("race --vm --schedules {schedules} -- ./counter {way}"), 0);
        assert_eq!((&report["schedules"], &report["replayed"]), (&json!(schedules), &json!(true)));
    }
}

#[test]
fn the_tellers_are_found_and_each_schedule_is_crash_tested() {
    let (_turn, project) = (turn(), example("tellers"));
    let report = project.json("race --vm -- ./tellers", 1);
    assert!(report["preemptions"].as_array().unwrap().len() == 1 && text(&report["output"]).contains("balance 100"));

    let project = example("group-commit");
    let report = project.json(
        &format!("race --name log --vm --setup 'touch log' --check {EXAMPLES}/check-log.sh -- ./group-commit"),
        1,
    );
    assert!(report["failure"] == "has a red crash state" && report["red_stream"].is_string(), "{report:#}");
    assert_eq!(project.json("fork log --at last --schedules 2", 1)["endings"][0]["ending"], "has a red crash state");
}

#[test]
fn a_preemption_by_the_clock_repeats_to_the_instruction_even_after_another_boot() {
    let (_turn, project) = (turn(), example("counter"));
    shell(
        &project,
        "sed -i 's/^    is_done = 1;/    printf(\"%ld\\\\n\", n);/' counter.c; cc -g -pthread -o counter counter.c",
    );
    let played = |moment: u32| {
        let ended = project.run(&format!("race --vm --json --schedule 1.1@0~{moment} -- ./counter"));
        let report: Value = serde_json::from_str(&ended.stdout).unwrap();
        let run = text(if ended.status == 0 { &report["passing_run"] } else { &report["failing_run"] }).to_owned();
        (project.json(&format!("show {run}"), ended.status), run)
    };
    let [(first, run), (second, _)] = [9_000_000, 9_000_400].map(played);
    assert!(first["output"] != second["output"] && first["trace"] != second["trace"], "{first:#}");

    project.json(&format!("export {run} file --with-inputs"), 0);
    project.json("import file --store other --allow-commands", 0);
    project.write("counter.c", "int main(void) { return 0; }");
    shell(&project, "cc -o counter counter.c");
    let replayed = project.json(&format!("replay {run}"), 1);
    assert!(
        replayed["first_difference"].is_number() && replayed["changed_inputs"][0]["change"] == "has other contents"
    );
    assert_ne!(project.json("race --vm --schedule usual -- ./counter", 0)["passing_run"], run);

    fs::create_dir_all(project.path("cache/tearline/vm")).unwrap();
    std::os::unix::fs::symlink(
        tearline::internals::cache().join("packages"),
        project.path("cache/tearline/vm/packages"),
    )
    .unwrap();
    let elsewhere =
        Ended::of(project.command(&format!("replay {run} --store other")).env("XDG_CACHE_HOME", project.path("cache")));
    assert!(elsewhere.status == 0 && elsewhere.stdout.contains(&text(&first["trace"])[..12]), "{elsewhere:?}");
}

#[test]
fn threaded_python_and_go_replay() {
    let (_turn, project) = (turn(), Project::new());
    project.write("t.py", "import threading, random\nts = [threading.Thread(target=lambda: print(random.random())) for _ in 'ab']\nfor t in ts: t.start()\n");
    project.write("t.go", "package main\nfunc main() { c := make(chan int); for i := 0; i < 3; i++ { go func() { c <- 1 }() }; println(<-c + <-c + <-c) }");
    shell(&project, "GOCACHE=$PWD/go go build -o t t.go");
    for program in ["python3 -S $TEARLINE_ROOT/t.py", "./t"] {
        let report = project.json(&format!("race --vm --schedules 1 -- {program}"), 0);
        assert_eq!(report["replayed"], true, "{report:#}");
    }
}

#[test]
fn a_file_that_only_the_guest_asks_for_is_packed_too() {
    let (_turn, project) = (turn(), Project::new());
    project.write("late", "found\n");
    let script = "test -e /dev/tearline || exit 0; read word < $TEARLINE_ROOT/late; echo $word; exit 1";
    assert_eq!(project.json(&format!("race --vm --schedules 1 -- sh -c '{script}'"), 1)["output"], "found\n");
}

#[test]
fn a_root_is_a_folder_or_an_image() {
    let (_turn, project) = (turn(), Project::new());
    shell(&project, &format!("mkdir -p root/bin; cc -static -pthread -o root/bin/own {EXAMPLES}/tellers.c"));
    let line = |root: &str| format!("race --name r --vm --root {root} --schedule usual -- own");
    project.json(&line("root"), 0);
    project.write("root/more", "");
    assert!(project.json("replay r", 1)["changed_inputs"][0]["path"].to_string().ends_with("/root\""));

    let maker = tearline::internals::MKFS_EROFS.find().unwrap();
    shell(&project, &format!("{} image root", maker.display()));
    project.json(&line("image"), 0);
    project.run(&line("root/more")).fails_with("neither a folder nor an erofs image");
    project.run(&line("none")).fails_with("--root");
    project.run("race --vm --root root -- sh").fails_with("cannot find the program sh");
}
