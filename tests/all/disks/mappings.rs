//! Stores to shared mappings.

use super::{Case, RED, c};
use crate::recorder::{compile, story};
use tearline::internals::{Program, record_program};

const MAP: &str = r#"volatile char *m = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, open("f", O_RDWR), 0);"#;

#[test]
fn a_value_that_is_stored_before_any_call_can_reach_the_disk() {
    for call in ["usleep(1000)", "getppid()", "sigprocmask(SIG_BLOCK, 0, 0)"] {
        let (_folder, program) = c(&format!("{MAP} *m = 'X'; {call}; *m = 'B'; OK(msync(m, 4096, MS_SYNC));"));
        for options in ["", "--free-running"] {
            Case { options, setup: "printf A > f", check: "! grep X f", program: &program }.is(RED);
        }
    }
}

#[test]
fn the_stores_of_a_thread_that_began_before_the_mapping_and_of_a_killed_child_are_seen() {
    let declarations =
        "volatile char *m; int p[2]; void *store(void *_) { read(p[0], &_, 1); *m = 'X'; getppid(); *m = 'Y'; }";
    let body = r#"pthread_t t; pipe(p); pthread_create(&t, 0, store, 0); usleep(10000);
        m = mmap(0, 8192, PROT_WRITE, MAP_SHARED, open("f", O_RDWR), 0); write(p[1], "", 1); pthread_join(t, 0);
        if (!fork()) { m[4096] = 'Z'; __builtin_trap(); }
        wait(0); puts("done");"#;
    let (_folder, program) = compile("truncate -s 8192 f", &[], declarations, body);
    for free_running in [false, true] {
        let stream = record_program(&Program { free_running, ..program.clone() }, &|| false).unwrap().stream;
        let stores = ["mapped write f 0+1", "mapped write f 0+1", "mapped write f 4096+1", "mark done", "mark exit"];
        assert_eq!(story(&stream), stores);
    }
}

/// Reading it all makes so many pages resident that the program is made to drop them, again and again.
#[test]
fn no_store_to_a_large_mapping_is_lost_when_its_pages_are_dropped() {
    let body = r#"long size = 1L << 30; volatile char *m = mmap(0, size, PROT_READ | PROT_WRITE, MAP_SHARED, open("f", O_RDWR), 0);
        for (int round = 1; round <= 20; round++) {
            for (long at = 0; at < 4 << 20; at += 4096) if (m[at] != (at ? 0 : round - 1)) return 1;
            m[0] = round; m[size - 4096 * round] = 1;
            if (syscall(SYS_dup2, 2, 100 + round) != 100 + round) return 2;
        }"#;
    let (_folder, program) = compile("truncate -s 1G f", &[], "", body);
    let round = |round: u64| ["mapped write f 0+1".into(), format!("mapped write f {}+1", (1 << 30) - 4096 * round)];
    let expected: Vec<String> = (1..=20).flat_map(round).chain(["mark exit".into()]).collect();
    for free_running in [false, true] {
        assert_eq!(
            story(&record_program(&Program { free_running, ..program.clone() }, &|| false).unwrap().stream),
            expected
        );
    }
}
