//! Runs that do not end well.

use super::{all_notes, *};
use std::time::Duration;
use tearline::internals::{Ending, record_program, stacks};
use tearline::model::Exit;

fn functions(RecordedRun { recording, run }: &RecordedRun) -> Vec<(u32, String)> {
    let function = |site| recording.stream.sites.get(site)?.own_frame()?.function.clone();
    run.halted.iter().map(|halted| (halted.thread, halted.site.and_then(function).unwrap())).collect()
}

#[test]
fn a_deadlock_gives_every_thread_with_its_stack() {
    let other =
        "pthread_mutex_t a, b; void *backwards(void *_) { pthread_mutex_lock(&b); sleep(1); pthread_mutex_lock(&a); }";
    let body = "pthread_t thread; pthread_create(&thread, 0, backwards, 0); pthread_mutex_lock(&a); sleep(1); pthread_mutex_lock(&b);";
    let (_folder, program) = compile("", &["-g"], other, body);
    let played = play_with(&stage(&program), &Schedule::default(), &bare());
    assert_eq!(played.run.ending, Ending::Deadlock);
    assert_eq!(functions(&played), [(1, "main".into()), (2, "backwards".into())]);
    let message = record_program(&program, &|| false).unwrap_err().to_string();
    assert!(
        ["deadlocks", "--free-running", "thread 2 (a.out) in futex at main.c:"].iter().all(|it| message.contains(it)),
        "{message}"
    );
}

#[test]
fn a_spin_loop_is_stopped_and_named_and_runs_freely_when_asked() {
    let other = "volatile int ready; void *set(void *_) { ready = 1; } void await(void) { while (!ready); }";
    let (_folder, program) = compile(
        "",
        &["-g"],
        other,
        r#"pthread_t thread; pthread_create(&thread, 0, set, 0); await(); mkdir("d", 0755);"#,
    );
    let played = play_with(
        &stage(&program),
        &Schedule::default(),
        &RunOptions { patience: Duration::from_millis(100), ..bare() },
    );
    assert_eq!((played.run.ending, functions(&played)), (Ending::Spin, vec![(1, "await".into())]));
    assert_eq!(
        record_program(&Program { free_running: true, ..program }, &|| false).unwrap().stream.operation(0).purpose,
        "mkdir d"
    );
}

#[test]
fn a_thread_that_polls_with_calls_lets_the_others_run() {
    let other = "volatile int ready; void *set(void *_) { ready = 1; }";
    let (_folder, stage) = c(other, "pthread_t thread; pthread_create(&thread, 0, set, 0); while (!ready) getppid();");
    assert!((0..6).map(Schedule::searching).chain([Schedule::default()]).all(|it| play(&stage, &it).passed()));
}

#[test]
fn a_loop_that_drops_a_lock_only_briefly_starves_nobody() {
    let other = "pthread_mutex_t m; int ready; void *set(void *_) { pthread_mutex_lock(&m); ready = 1; pthread_mutex_unlock(&m); }";
    for (locked, unlocked) in [("", "sched_yield()"), ("", "usleep(0)"), ("getppid()", "")] {
        let body = format!(
            "pthread_t thread; pthread_mutex_lock(&m); pthread_create(&thread, 0, set, 0);
             while (!ready) {{ {locked}; pthread_mutex_unlock(&m); {unlocked}; pthread_mutex_lock(&m); }}"
        );
        let options = RunOptions { max_steps: Some(20_000), ..bare() };
        let run = play_with(&c(other, &body).1, &Schedule::default(), &options).run;
        assert!(run.passed(), "{locked}{unlocked}: {}", run.ending);
    }
}

#[test]
fn a_fatal_signal_is_an_ending_with_a_place() {
    let (_folder, stage) = c("void fall(void) { *(volatile int *)0 = 1; }", "fall();");
    let played = play_with(&stage, &Schedule::default(), &bare());
    assert_eq!(played.run.ending, Ending::Exit(Exit::Signal(libc::SIGSEGV)));
    assert!(stacks(&played.run, &played.recording.stream.sites)[1].contains("fall at "));
}

#[test]
fn a_run_ends_at_the_limit_of_steps() {
    let options = RunOptions { max_steps: Some(200), ..bare() };
    let run = play_with(&c("", "for (;;) sleep(1);").1, &Schedule::default(), &options).run;
    assert_eq!((run.ending, run.steps.len()), (Ending::Endless, 200));
}

#[test]
fn a_program_that_cannot_be_scheduled_is_told_why_and_what_to_do() {
    let stopping = program("", &["sh", "-c", "sleep 1 & kill -STOP $!; sleep 0.1; kill -CONT $!; mkdir a; kill $!"]);
    let message = record_program(&stopping, &|| false).unwrap_err().to_string();
    assert!(message.contains("stopped by a signal") && message.contains("--free-running"), "{message}");
    assert!(record_program(&Program { free_running: true, ..stopping }, &|| false).is_ok());
}

#[test]
fn a_deadlock_among_the_survivors_is_one_and_an_idle_server_is_none() {
    let left = |wait| {
        let body = format!("if (!fork()) {{ {wait}; }}");
        let (_folder, stage) = c("pthread_mutex_t m;", &body);
        play_with(&stage, &Schedule::default(), &bare())
    };
    let (locked, idle) = (left("pthread_mutex_lock(&m); pthread_mutex_lock(&m)"), left("pause()"));
    assert_eq!((locked.run.ending, locked.run.halted[0].thread), (Ending::Deadlock, 2));
    assert!(idle.run.passed() && all_notes(&idle.recording).contains("Still running"));
}

#[test]
fn a_child_that_falls_or_is_left_only_under_some_schedules_puts_those_in_doubt() {
    for (fate, said) in [("*(volatile int *)0 = 1", "among its processes a.out"), ("pause()", "Still running")] {
        let body = format!(r#"if (!fork()) {{ if (access("ready", F_OK)) {fate}; _exit(0); }} mkdir("ready", 0755);"#);
        let (_folder, stage) = c("", &body);
        assert!(play(&stage, &Schedule::default()).loose_ends().is_empty());
        let mut searched = (0..300).map(|seed| play_with(&stage, &Schedule::searching(seed), &bare()));
        let RecordedRun { run, .. } = searched.find(|played| all_notes(&played.recording).contains(said)).unwrap();
        assert!(stage.doubt(&run, &bare(), &|| false).unwrap().contains("its process a.out"));
    }
    let (_folder, server) = c("", "if (!fork()) pause(); getppid();");
    let mut searched = (0..300).map(|seed| play(&server, &Schedule::searching(seed)));
    let run = searched.find(|run| !run.preemptions.is_empty()).unwrap();
    assert_eq!((run.loose_ends().len(), server.doubt(&run, &bare(), &|| false)), (1, None));
}

#[test]
fn a_program_that_never_exits_is_not_said_to_have_left_anything() {
    let (_folder, stage) = c("", "pause();");
    let RecordedRun { recording, run } = play_with(&stage, &Schedule::default(), &bare());
    assert_eq!((run.ending, recording.notes), (Ending::Deadlock, Vec::new()));
}

#[test]
fn a_terminal_of_the_programs_own_carries_lines_echoes_and_more_than_it_holds() {
    let body = r#"int m, s; static char b[100000]; OK(openpty(&m, &s, 0, 0, 0)); write(m, "hi\n", 3);
        int echoed = 0; while (echoed < 4) echoed += read(m, b, 9); printf("%d %d ", echoed, read(s, b, 9));
        if (!fork()) _exit(write(s, b + 9, 99000) != 99000);
        int total = 0, status; while (total < 99000) total += read(m, b, 5000); wait(&status); printf("%d %d", total, status);"#;
    let (_folder, stage) = c("#include <pty.h>\n#include <sys/wait.h>", body);
    assert_eq!(printed(&stage), "4 3 99000 0");
}

#[test]
fn timers_of_processor_time_fire_with_work_and_not_in_a_sleep() {
    let handler =
        "#include <signal.h>\n#include <sys/time.h>\nvolatile int got; void note(int signal) { got = signal; }";
    let body = r#"signal(SIGPROF, note); signal(SIGVTALRM, note); struct itimerval soon = {{0, 0}, {0, 500}};
        for (int which = ITIMER_VIRTUAL; which <= ITIMER_PROF; which++) {
            got = 0; setitimer(which, &soon, 0); sleep(9); printf("%d ", got);
            for (int i = 0; i < 200 && !got; i++) access("x", 0);
            printf("%d ", got);
        }"#;
    let (_folder, stage) = c(handler, body);
    assert_eq!(printed(&stage), format!("0 {} 0 {} ", libc::SIGVTALRM, libc::SIGPROF));
}
