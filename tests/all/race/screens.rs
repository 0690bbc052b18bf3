//! The explorer's screens of runs.

use crate::explorer::harness::Driver;
use crate::harness::Project;

/// The tellers with no C library, so that their steps are the same on every machine.
const BARE: &str = r#"static long balance, done;
static char stacks[2][16384];

static inline __attribute__((always_inline)) long call(long number, long a, long b, long c) {
    register long none __asm__("r10") = 0;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(none) : "rcx", "r11", "memory");
    return number;
}

static void teller(void) {
    long seen = balance;
    call(1, 1, (long)"deposit 100\n", 12);
    balance = seen + 100;
    done++;
    call(60, 0, 0, 0);
}

static void hire(char *stack) {
    __asm__ volatile("syscall; test %%eax, %%eax; jnz 1f; xor %%ebp, %%ebp; call *%%rbx; 1:"
                     : : "a"(56), "D"(0x10f00), "S"(stack + 16384), "b"(teller) : "rcx", "r11", "memory");
}

void _start(void) {
    hire(stacks[0]);
    hire(stacks[1]);
    while (done < 2) call(24, 0, 0, 0);
    call(231, balance != 200, 0, 0);
}
"#;

#[test]
fn the_lanes_show_the_preemption_with_both_runs_the_source_and_a_check() {
    let project = Project::new();
    project.write("bank.c", BARE);
    project.compile("-g -nostdlib -static -fno-stack-protector -o bank bank.c");
    project.json("race --name bank -- ./bank", 1);
    let mut driver = Driver::on(&project.path(".tearline"));
    driver.mask(r"/\S*/bank\.c", "bank.c");
    driver.keys("L");
    driver.shows(r"✗ \w+ bank/failing +exits 1");
    driver.snapshot("runs");
    driver.keys("Enter");
    driver.shows("◆ thread 2 .* before its write at bank.c:6");
    driver.shows(r"(?s)2 bank +█│─+██.*3 bank +███ .*from 0 +◆");
    driver.snapshot("lanes");
    driver.keys("d");
    driver.shows(r"2 write stdout.*┃◆ 3 start");
    driver.snapshot("side-by-side");
    driver.keys("Esc Down S");
    driver.shows(r"teller at.*bank.c:12");
    driver.snapshot("step-source");
    driver.keys("Esc N f");
    driver.shows(r"(?s)of 200 schedules failed.*searched, not exhausted");
    driver.shows(r"✓ +\d+ █+ +passes");
    driver.snapshot("check-from-here");

    driver.keys("Esc g");
    driver.type_text("2");
    driver.keys("Enter b");
    driver.type_text("hired");
    driver.keys("Enter End B Enter");
    driver.shows(r"(?s)step 2 › lanes.*★ hired");
    assert_eq!(project.json("bookmark bank", 0), serde_json::json!([{"step": 2, "note": "hired"}]));
    driver.keys("Tab");
    driver.shows("bank/passing › step 2");
    driver.click(19, 3);
    driver.shows("bank/passing › step 2 ");
    driver.click(17, 3);
    driver.keys("y");
    assert!(
        driver.copied().is_some_and(|command| command.starts_with("tearline where ") && command.contains(" 0 --store"))
    );
}

#[test]
fn a_streams_lanes_open_from_the_stream() {
    let project = Project::new();
    project.json("run --name copy --check 'cat out; true' -- sh -c 'echo 5 | cat > out'", 0);
    let mut driver = Driver::on(&project.path(".tearline"));
    driver.keys("L");
    driver.shows(r"(?s)copy › step 0 › lanes.*3 cat");
    driver.keys("d");
    driver.shows("no other run goes with this one");
    driver.keys("Esc Esc");
    driver.shows("streams");
}

#[test]
fn lanes_that_open_before_the_streams_are_listed_stay_open() {
    let (project, report) = super::raced_tellers();
    project.json("pool tiny --backend reference", 0);
    let mut driver = Driver::unsettled(&project.path(".tearline"));
    driver.explorer.open_runs(serde_json::from_value(report["failing_run"].clone()).unwrap());
    driver.settle();
    driver.shows(r"◆ thread \d .* at tellers.c");
}
