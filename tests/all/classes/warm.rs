//! Executions that start warm give the verdicts of cold ones, on random real workloads.
//!
//! The exit status of `--recover` is kept in the verdict and may be anything, so a hash of what it saw goes there.

use super::workloads::{SETUP, project_with_look, workload};
use crate::harness::Project;
use crate::search::Dice;
use std::collections::BTreeSet;
use std::sync::Arc;
use tearline::internals::{CommandJudge, Commands, Program, in_place_of_shell, record_program};
use tearline::model::{Count, CrashModel, NameModel, Plan, Tear};
use tearline::search::{Driver, Judge, Stop};

/// Prints all that it can see of the state.
const LOOK: &str = "ls . d; cat a b d/c";

/// It holds a file open from before its first look, and reads the state from two threads.
const THREADS: &str = r#"
import os, sys, threading, zlib
own, first = open(__file__, "rb", buffering=0), os.getpid()
seen = {}
def look(name):
    seen[name] = open(name, "rb").read() if os.path.exists(name) else None
threads = [threading.Thread(target=look, args=[name]) for name in "ab"]
os.listdir(".")
[thread.start() for thread in threads], [thread.join() for thread in threads]
facts = sorted(seen.items()), own.read(9), first, os.getpid(), os.getsid(0), len(os.sched_getaffinity(0))
sys.exit(zlib.crc32(repr((facts, os.get_blocking(1), os.set_blocking(1, False))).encode()) % 100)
"#;

/// Judges random workloads both ways, and gives how many executions left their job warm.
fn agree(project: &Project, recover: &str, check: &str, seeds: std::ops::Range<u64>) -> u64 {
    let (mut warm, mut outcomes) = (0, BTreeSet::new());
    project.write("shared/nothing", "");
    for seed in seeds {
        let arguments = ["sh", "-ec", &workload(&mut Dice(seed))].map(Into::into).into();
        let program = Program { arguments, setup: Some(SETUP.into()), root: project.path(""), ..Program::default() };
        let recording = record_program(&program, &|| false).expect("a recording");
        let model = CrashModel { names: NameModel::Ordered, ..CrashModel::new(Tear::None) };
        let plan = Arc::new(Plan::new(recording.stream, model).expect("a plan"));
        // Commands that can write to real files always start cold.
        let [fast, cold] = [vec![], vec!["shared".into()]].map(|share| {
            let (recover, check) = (Some(recover.into()), Some(check.into()));
            let commands = Commands { recover, check, share, ..Commands::new(project.path("")) };
            let judge = CommandJudge::new(commands, plan.clone(), &recording.origin, 2).expect("a judge");
            let judge = Arc::new(judge.vet(Default::default(), &Stop::default()).expect("sound commands").0);
            let searched = Driver::default().judge(&(judge.clone() as Arc<dyn Judge>), &plan, &Stop::default());
            (searched.expect("a search"), judge.warm_executions())
        });
        assert_eq!((fast.0.totals.unjudged(), cold.1), (Count::ZERO, 0), "seed {seed}: {:?}", fast.0.totals.by_reason);
        assert!(fast.0.diagrams == cold.0.diagrams, "seed {seed}");
        outcomes.extend(fast.0.diagrams.iter().flat_map(|it| it.leaves()).map(|leaf| format!("{leaf:?}")));
        warm += fast.1;
    }
    assert!(outcomes.len() > 3, "the commands tell too few states apart: {outcomes:?}");
    warm
}

/// A script whose exit status is a hash of what some commands print.
fn hashed(commands: &str) -> String {
    format!("set -- $({{ {commands}; }} 2>&1 | cksum); exit $(($1 % 100))")
}

#[test]
fn copies_of_a_program_give_the_diagrams_of_cold_starts() {
    let project = project_with_look();
    for (seed, way) in (100..).zip(["read", "mmap", "stat", "readdir", "copy", "link", "child", "marks", "overwrite"]) {
        let recover = format!("\"$TEARLINE_ROOT/look\" {way}");
        assert!(agree(&project, &recover, "ls d", 2 * seed..2 * seed + 2) > 0, "{way}");
    }
}

#[test]
fn so_do_those_of_a_threaded_python_program() {
    let project = Project::new();
    project.write("threads.py", THREADS);
    assert!(agree(&project, "python3 $TEARLINE_ROOT/threads.py", "true", 0..3) > 10);
}

#[test]
fn so_do_those_of_a_script_with_many_processes_that_shows_their_ids() {
    let project = Project::new();
    let padding = "#\n".repeat(10_000);
    project.write(
        "look.sh",
        format!("ls a; id=$(sh -c 'echo $$')\n{padding}{}", hashed(&format!("{LOOK}; echo $$ $id; nproc"))),
    );
    assert!(agree(&project, "sh $TEARLINE_ROOT/look.sh", "ls d | cat; test $$ -lt 30", 3..6) > 10);
}

#[test]
fn nothing_that_one_execution_leaves_reaches_the_next() {
    let project = Project::new();
    let traces = [
        "cat /tmp/warm-trace; echo left > /tmp/warm-trace",
        "stat -c %a /var/tmp; chmod 700 /var/tmp",
        "cat ../beside; echo left > ../beside",
        "ipcs -m | wc -l; ipcmk -M 4096 > /dev/null",
        "cat /proc/sys/net/core/somaxconn; echo 77 > /proc/sys/net/core/somaxconn",
        "kill -0 -1",
        "echo /proc/[0-9]*[0-9][0-9]",
        "stat -c %a .; chmod 700 .",
    ];
    for (seed, trace) in (10..).zip(traces) {
        agree(&project, &hashed(&format!("{trace}; {LOOK}")), "true", 2 * seed..2 * seed + 2);
    }
    let server = format!("sleep 600 > /dev/null & echo $! > ../id; {}", hashed(LOOK));
    assert_eq!(agree(&project, &server, "kill -0 $(cat ../id)", 40..42), 0);
}

#[test]
fn a_lock_on_a_file_that_was_open_before_the_first_look_ends_with_its_execution() {
    let project = project_with_look();
    for (seed, lock) in (60..).zip([
        "fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)",
        "fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack('hhqqq', fcntl.F_RDLCK, 0, 0, 0, 0))",
        "print(fcntl.fcntl(1, fcntl.F_GETPIPE_SZ), file=seen); fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 4096)",
    ]) {
        let locks = "'lock:' in open(f'/proc/self/fdinfo/{file.fileno()}').read()";
        let script = format!(
            "import fcntl, io, os, struct, sys, zlib\nfile, seen = open(__file__), io.StringIO()\n\
             print([os.path.exists(name) and open(name).read() for name in 'ab'], file=seen)\n\
             print({locks}, file=seen)\n{lock}\nsys.exit(zlib.crc32(seen.getvalue().encode()) % 100)"
        );
        project.write("lock.py", script);
        agree(&project, "python3 $TEARLINE_ROOT/lock.py", "true", 2 * seed..2 * seed + 2);
    }
}

#[test]
fn a_later_command_sees_what_an_earlier_one_left_outside() {
    let project = Project::new();
    let recover = format!("test -s b || : > /tmp/warm-complaint; {}", hashed(LOOK));
    agree(&project, &recover, "test -e /tmp/warm-complaint; is=$?; test -s b; test $is != $?", 50..54);
}

#[test]
fn only_a_lone_program_takes_the_place_of_its_shell() {
    let environment = std::env::vars_os().collect();
    let is_lone = |command| in_place_of_shell(command, &environment).starts_with("exec ");
    let lone = ["cat f", " cat 'a; b' \"$HOME/c|d\" >x 2>&1\n", "\"$TEARLINE_ROOT/look\" read", "./check ${A}"];
    lone.into_iter().for_each(|command| assert!(is_lone(command), "{command}"));
    #[rustfmt::skip]
    let others = [
        "cat f; false", "cat f\nfalse", "cat f && false", "cat f | wc", "cat f &", "cat $(false)", "cat \"`false`\"",
        "A=/b cat f", "! cat f", "exit 1", "test -e f", "cd /tmp", ". ./lib.sh", "$CHECK f", "env setsid cat f",
        "cat 'a' ; false 'b'", "cat \"a\"; false \"b\"", "cat \\' ; false \\'", "cat f # '\nfalse #'",
    ];
    others.into_iter().for_each(|command| assert!(!is_lone(command), "{command}"));
}

#[test]
fn such_a_program_can_still_ask_for_a_session_or_a_group() {
    let check = r#"python3 -c "import os; open(\"f\").read(); CALL""#;
    // A command with the word in it keeps its shell.
    for call in ["os.setpgid(0, 0)", r#"getattr(os, \"set\" + \"sid\")()"#] {
        let check = check.replace("CALL", call);
        Project::new().json(&format!("run --setup 'echo 1 > f' --check '{check}' -- sh -c 'echo 2 > f'"), 0);
    }
}

#[test]
fn python_imports_its_modules_once_for_many_states_and_its_date_never_goes_back() {
    let project = Project::new();
    let script = "import json, logging, time\ndate = time.time()\n\
                  open('f').read(); assert date <= time.time() < date + 30";
    project.write("check.py", script);
    let program = "for n in $(seq 12); do echo $n >> f; done";
    let judge = "--jobs 1 --no-classes --depth 0 --check 'python3 $TEARLINE_ROOT/check.py'";
    let ended = project.run(&format!("-vv run --setup 'echo 0 > f' {judge} -- sh -c '{program}'"));
    assert_eq!(ended.status, 0, "{ended:?}");
    // It is paused where it opens the state, and after all its imports.
    let pauses: Vec<_> = ended.stderr.lines().filter(|line| line.contains("a template is paused")).collect();
    assert!(pauses.iter().any(|line| line.contains("path=\"f\"")), "{pauses:?}");
}

#[test]
fn a_command_whose_template_has_waited_too_long_still_has_the_first_id() {
    let project = Project::new();
    project
        .write("slow.py", "import os, time; time.time(); open('a').read(); time.sleep(1.1); assert os.getpid() == 3");
    let judge = "--jobs 1 --model ordered --tear none --setup ': > a' --check 'python3 $TEARLINE_ROOT/slow.py'";
    project.json(&format!("run {judge} -- sh -c 'echo 1 >> a; echo 2 >> a'"), 0);
}
