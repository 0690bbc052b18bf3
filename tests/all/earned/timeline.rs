//! The set-up, the program and the judges agree on the time.

use super::{GREEN, RED, SAFE_SAVE};
use crate::harness::Project;
use crate::recorder::compile;
use std::fs;

/// The lease ends in an hour.
const HELD: &str = "test $(($(cat lease) - $(date +%s))) -le 3600 -a $(($(cat lease) - $(date +%s))) -gt 3500";
const LEASE: &str = "echo old > f; echo $(($(date +%s) + 3600)) > lease";

#[test]
fn a_lease_from_the_set_up_is_held_for_the_program_and_the_judge() {
    for (options, more) in [("", ""), ("--free-running", ""), ("", "; date +%s >> $TEARLINE_ROOT/real")] {
        let project = Project::new();
        let line = |save| {
            format!(
                "run {options} --setup '{LEASE}{more}' --check '{HELD} && test -s f' -- sh -c '{HELD} && {{ {save}; }}'"
            )
        };
        project.json(&line("echo new > f"), RED);
        project.json(&line(SAFE_SAVE), GREEN);
        // A set-up that touches the machine's own files has the machine's own date.
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let dates = fs::read_to_string(project.path("real")).unwrap_or_default();
        assert_eq!(
            dates.lines().filter(|it| it.parse::<u64>().unwrap().abs_diff(now) < 3600).count(),
            2 * more.len().min(1)
        );
    }
}

#[test]
fn an_unchanged_command_reuses_its_verdicts_whatever_dates_it_stores() {
    let project = Project::new();
    let line =
        format!("run --setup '{LEASE}; stat -c %d . > device; sleep 1' --check 'cat f lease' -- sh -c 'date >> f'");
    let (first, second) = (project.json(&line, GREEN), project.json(&line, GREEN));
    assert_eq!((&second["stream"], &second["reused"]), (&first["stream"], &first["states"]));
}

#[test]
fn time_that_passes_in_one_has_passed_for_the_next() {
    let setup = "date +%s > began; sleep 2";
    let program = "test $(($(date +%s) - $(cat began))) -ge 2 && sleep 1000 && : > f";
    let check =
        "cat f; test $(($(date +%s) - $(cat began))) -ge 1002 -a $(($(date +%s) - $(stat -c%Y began))) -le 1010";
    Project::new().json(&format!("run --setup '{setup}' --check '{check}' -- sh -c '{program}'"), GREEN);
}

#[test]
fn a_wait_until_a_date_ends_in_the_set_up_and_in_a_check() {
    let body = r#"struct timespec t, u; sem_t s; sem_init(&s, 0, 0);
        clock_gettime(CLOCK_REALTIME, &t); t.tv_nsec += 20000000; t.tv_sec += t.tv_nsec / 1000000000; t.tv_nsec %= 1000000000;
        u = t; if (sem_timedwait(&s, &u) == 0 || memcmp(&t, &u, sizeof t)) return 1;
        clock_gettime(CLOCK_REALTIME, &u); if (u.tv_sec * 1000000000L + u.tv_nsec < t.tv_sec * 1000000000L + t.tv_nsec) return 2;
        if (clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &t, 0) || time(0) < 1999999999) return 3;"#;
    let folder = compile("", &[], "#include <semaphore.h>\n#include <time.h>\n", body).0;
    let wait = folder.path().join("a.out").display().to_string();
    Project::new().json(&format!("run --setup {wait} --timeout 20s --check 'cat f; {wait}' -- touch f"), GREEN);
}

#[test]
fn a_check_sees_the_very_times_that_the_program_saw() {
    let setups =
        ["echo a > made", "echo a > made; : >> $TEARLINE_ROOT/real", "echo a > made; date > /dev/null; sleep 1"];
    for (options, setup) in ["", "--free-running"].into_iter().flat_map(|options| setups.map(|it| (options, it))) {
        let project = Project::new();
        project.write("in/given", "a");
        let times = "stat -c%y given made own copy";
        let program = format!("echo a > own; cp -p own copy; {times} > t; sync; mv t seen");
        let check = format!("test ! -e seen || {times} | cmp - seen");
        project
            .json(&format!("run {options} --dir in --setup '{setup}' --check '{check}' -- sh -c '{program}'"), GREEN);
    }
}

#[test]
fn shared_files_never_look_old() {
    let project = Project::new();
    project.write("logs/today", "");
    let prune = "find $TEARLINE_ROOT/logs -type f -mtime +30 -delete";
    project
        .json(&format!("run --share logs --setup '{prune}' --check 'cat f; {prune}' -- sh -c '{prune}; : > f'"), GREEN);
    assert!(project.path("logs/today").exists());
}

#[test]
fn a_recorded_time_stays_while_the_real_clock_passes_it() {
    let check = "test ! -e f || { a=$(stat -c%y f); sleep 2.5; test \"$a\" = \"$(stat -c%y f)\"; }";
    Project::new().json(&format!("run --share . --check '{check}' -- sh -c 'sleep 1; : > f; sync .'"), GREEN);
}
