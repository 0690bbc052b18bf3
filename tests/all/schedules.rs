//! Runs programs under the scheduler.

#![cfg(test)]

mod calls;
mod debugging;
mod endings;
mod inputs;
mod repeating;
mod times;

use crate::recorder::{compile, program};
use tearline::internals::{
    PreparedProgram, Program, RecordedRun, Recording, Run, RunOptions, Schedule, record_program,
};

/// Two threads each read a balance, write a line and store the balance. `LOCK` and `UNLOCK` are the caller's to define.
const TELLERS: &str = r#"
int balance, ledger;
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
void *teller(void *name) {
    LOCK;
    int seen = balance;
    OK(write(ledger, name, 2));
    balance = seen + 10;
    UNLOCK;
    return 0;
}"#;

const BANK: &str = r#"ledger = OK(open("ledger", O_WRONLY | O_CREAT | O_APPEND, 0644)); pthread_t a, b;
    pthread_create(&a, 0, teller, "a\n"); pthread_create(&b, 0, teller, "b\n"); pthread_join(a, 0); pthread_join(b, 0);
    printf("%d\n", balance); return balance != 20;"#;

fn stage(program: &Program) -> PreparedProgram {
    PreparedProgram::prepare(program, &|| false).unwrap_or_else(|error| panic!("{error}"))
}

fn c(declarations: &str, body: &str) -> (tempfile::TempDir, PreparedProgram) {
    let (folder, program) = compile("", &["-g"], declarations, body);
    (folder, stage(&program))
}

fn tellers(locked: bool) -> (tempfile::TempDir, PreparedProgram) {
    let (lock, unlock) = if locked { ("pthread_mutex_lock(&mutex)", "pthread_mutex_unlock(&mutex)") } else { ("", "") };
    c(&TELLERS.replace("UNLOCK", unlock).replace("LOCK", lock), BANK)
}

fn bare() -> RunOptions {
    RunOptions { stacks: false, ..RunOptions::default() }
}

fn play_with(stage: &PreparedProgram, schedule: &Schedule, options: &RunOptions) -> RecordedRun {
    stage.play(schedule, options, &|| false).unwrap_or_else(|error| panic!("{error}"))
}

fn play(stage: &PreparedProgram, schedule: &Schedule) -> Run {
    play_with(stage, schedule, &bare()).run
}

/// What a program that has to succeed prints under the usual schedule.
#[track_caller]
fn printed(stage: &PreparedProgram) -> String {
    let run = play(stage, &Schedule::default());
    assert!(
        run.passed(),
        "{}: {}{:#?}",
        run.ending,
        run.stderr.text,
        run.steps.iter().rev().take(6).collect::<Vec<_>>()
    );
    run.stdout.text
}

fn losing_run(stage: &PreparedProgram) -> Run {
    (0..300).map(|seed| play(stage, &Schedule::searching(seed))).find(|run| !run.passed()).expect("a lost deposit")
}

fn all_notes(recording: &Recording) -> String {
    recording.notes.iter().map(ToString::to_string).collect()
}

#[test]
fn a_search_finds_the_lost_deposit_and_its_preemptions_give_it_again() {
    let (_folder, stage) = tellers(false);
    assert_eq!(printed(&stage), "20\n");
    let found = losing_run(&stage);
    assert_eq!(found.stdout.text, "10\n");
    let again = play(&stage, &Schedule::of(found.preemptions.clone()));
    assert_eq!((again.id, again.trace), (found.id, found.trace));
    assert_ne!(found.id, play(&stage, &Schedule::default()).id);
}

#[test]
fn every_policy_gives_back_the_list_that_repeats_it_and_a_mutex_survives_them_all() {
    let (_folder, stage) = tellers(true);
    let mut traces = [const { std::collections::BTreeSet::new() }; 3];
    for seed in 0..36 {
        let run = play(&stage, &Schedule::searching(seed));
        assert_eq!(run.stdout.text, "20\n");
        assert_eq!(play(&stage, &Schedule::of(run.preemptions.clone())).first_difference(&run), None, "seed {seed}");
        traces[seed as usize % 3].insert(run.trace);
    }
    assert!(traces.iter().all(|traces| traces.len() > 1), "{traces:?}");
}

#[test]
fn a_search_hands_a_lock_over_between_two_holds_of_it() {
    let other = "pthread_mutex_t m; int shared; void *meddle(void *_) { pthread_mutex_lock(&m); shared = 1; pthread_mutex_unlock(&m); }";
    let body = "pthread_t thread; pthread_mutex_lock(&m); pthread_create(&thread, 0, meddle, 0); usleep(1000);
        pthread_mutex_unlock(&m); pthread_mutex_lock(&m); return shared;";
    let (_folder, stage) = c(other, body);
    assert!(play(&stage, &Schedule::default()).passed());
    assert!((0..100).any(|seed| !play(&stage, &Schedule::searching(seed)).passed()));
}

#[test]
fn a_recording_of_threads_says_that_it_is_one_order_of_them() {
    let (_folder, threaded) = compile("", &[], &TELLERS.replace("UNLOCK", "").replace("LOCK", ""), BANK);
    let notes = |program| all_notes(&record_program(&program, &|| false).unwrap());
    assert!(notes(threaded).contains("one order"));
    assert_eq!(notes(program("", &["sh", "-c", "mkdir a; mkdir b"])), "");
}

#[test]
fn a_fork_keeps_every_step_before_its_own() {
    let (_folder, stage) = tellers(false);
    let run = losing_run(&stage);
    let at = run.steps.iter().position(|step| step.thread > 1).unwrap();
    let fork = |seed| play(&stage, &Schedule::fork(run.preemptions.clone(), at as u64, seed)).first_difference(&run);
    let differences: Vec<_> = (0..12).filter_map(fork).collect();
    assert!(!differences.is_empty() && differences.iter().all(|step| *step >= at), "{differences:?} {at}");
}

#[test]
fn a_step_names_its_call_its_place_and_its_position_in_the_stream() {
    let (folder, stage) = tellers(false);
    let RecordedRun { recording, run } = play_with(&stage, &Schedule::default(), &RunOptions::default());
    let step = run.steps.iter().find(|step| step.call == "write" && step.thread == 3).unwrap();
    assert_eq!(step.detail, r#"ledger, "b\n", 2 = 2"#);
    assert_eq!(recording.stream.operation(step.events).purpose, "write ledger 2+2");
    assert_eq!(run.thread(3).unwrap().lineage, "1.2");
    let line = recording.stream.sites.get(step.site.unwrap()).unwrap().own_frame().unwrap().line.unwrap();
    let source = std::fs::read_to_string(folder.path().join("main.c")).unwrap();
    assert!(source.lines().nth(line as usize - 1).unwrap().contains("write(ledger"));
}
