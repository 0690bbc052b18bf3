//! Runs that are served to the real gdb.

use super::*;
use crate::harness::Ended;
use std::process::{Command, Stdio};

fn gdb(stage: &PreparedProgram, schedule: &Schedule, step: usize, commands: &[&str]) -> String {
    let attach = |arguments: &[_]| {
        let mut gdb = Command::new("gdb");
        gdb.args(["-batch", "-nx"]).args(arguments).args(commands.iter().flat_map(|command| ["-ex", command]));
        Ended::of(gdb.env_remove("DEBUGINFOD_URLS").stdin(Stdio::null()))
    };
    let ended = stage.debug((schedule, &bare()), step as u64, attach).unwrap();
    ended.stdout + &ended.stderr
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in:\n{text}")).1);
}

#[test]
fn gdb_sees_every_thread_and_continues_along_the_schedule() {
    let (_folder, stage) = tellers(false);
    let run = losing_run(&stage);
    let first_write = run.steps.iter().position(|step| step.call == "write").unwrap();
    let commands = [
        "thread apply all bt",
        "watch balance",
        "continue",
        "next",
        "delete",
        "break printf",
        "continue",
        "print balance",
        "print (int)getpid()",
        "continue",
    ];
    let text = gdb(&stage, &Schedule::of(run.preemptions), first_write, &commands);
    assert_in_order(
        &text,
        &[
            "in teller (",
            "in main (",
            "Old value = 0",
            "New value = 10",
            "Breakpoint 2",
            "$1 = 10",
            "$2 = 1000",
            "exited with code 01",
        ],
    );
}

#[test]
fn gdb_stops_at_a_fault_which_then_takes_its_course() {
    let (_folder, stage) = c("void fall(void) { *(volatile int *)0 = 1; }", "fall();");
    let text = gdb(&stage, &Schedule::default(), 0, &["continue", "continue"]);
    assert_in_order(&text, &["received signal SIGSEGV", "fall () at", "terminated with signal SIGSEGV"]);
}

#[test]
fn gdb_is_told_of_a_deadlock_and_a_step_past_the_end_is_an_error() {
    let (_folder, stage) = c("pthread_mutex_t mutex;", "pthread_mutex_lock(&mutex); pthread_mutex_lock(&mutex);");
    let text = gdb(&stage, &Schedule::default(), 0, &["continue", "bt"]);
    assert!(text.contains("deadlocked") && text.contains("in main ("), "{text}");
    let error = stage.debug((&Schedule::default(), &bare()), 9999, |_| ()).unwrap_err();
    assert!(error.to_string().contains("no step 9999"), "{error}");
    assert_eq!(stage.debug((&Schedule::default(), &bare()), 1, |_| "never came").unwrap(), "never came");
}
