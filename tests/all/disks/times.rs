//! The times that a check sees.

use super::{Case, GREEN, RED};
use crate::harness::Project;
use std::fs::File;
use std::time::{Duration, SystemTime};

const EDIT_AND_BUILD: Case = Case {
    options: "",
    setup: "",
    check: "make -s && cmp main.c main",
    program: "echo new >t; sync t; mv t main.c; sync .; make -s; sync",
};

#[test]
fn make_trusts_a_target_that_a_crash_left_empty() {
    let setup = r"echo old > main.c; printf 'main: main.c\n\tcat main.c > main\n' > Makefile";
    for options in ["", "--free-running"] {
        Case { options, setup, ..EDIT_AND_BUILD }.is(RED);
    }
}

#[test]
fn make_rebuilds_a_target_that_is_replaced_atomically() {
    let setup =
        r"echo old > main.c; printf 'main: main.c\n\tcat main.c > m; sync m; mv m main; sync .\n' > Makefile; make -s";
    for options in ["", "--free-running"] {
        Case { options, setup, ..EDIT_AND_BUILD }.is(GREEN);
    }
}

#[test]
fn what_a_check_writes_is_newer_than_all_that_the_program_did() {
    let check = "test ! -e f || { : > own; test own -nt f && echo >> old && test old -nt f; }";
    Case { options: "", setup: "touch old", check, program: "sleep 100; echo > f" }.is(GREEN);
}

#[test]
fn a_file_has_the_time_that_the_program_saw_and_keeps_one_that_it_was_given() {
    let program = "sleep 5; echo new > f; stat -c%y old f > seen; touch -d @1234567890.5 g; sync";
    let check = "stat -c%y old f | cmp - seen && stat -c '%.1Y %.1X %.1Z' dated g";
    let case = Case { options: "", setup: "touch old g; touch -d @1000000 dated", check, program };
    assert_eq!(case.endings(), ["1000000.0 1000000.0 1000000.0 1234567890.5 1234567890.5 1234567890.5"]);
}

#[test]
fn a_time_that_is_set_is_pending_and_one_that_an_append_moves_goes_with_the_size() {
    let case = Case { options: "", setup: "touch -d @5 f", check: "stat -c%Y f", program: "touch -d @7 f" };
    assert_eq!(case.endings(), ["5", "7"]);
    assert_eq!(
        Case { check: "stat -c'%s %Y' f | sed -E 's/[0-9]{10}/new/'", program: "echo >> f", ..case }.endings(),
        ["0 5", "1 new"]
    );
}

#[test]
fn verdicts_are_reused_while_the_files_of_a_folder_keep_their_order_in_time() {
    let project = Project::new();
    let judge = |ages: [u64; 2], status| {
        for (name, age) in ["in/a", "in/b"].into_iter().zip(ages) {
            project.write(name, "");
            File::open(project.path(name)).unwrap().set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        }
        project.json(
            "run --dir in --check 'test ! -e new && test a -nt b || test -e new' -- sh -c ': > new; sync .'",
            status,
        )
    };
    assert_eq!(judge([10, 20], GREEN)["stream"], judge([5000, 9000], GREEN)["stream"]);
    judge([20, 10], RED);
}

#[test]
fn an_overwrite_and_its_time_land_apart() {
    let (setup, check) = ("printf a > f; touch -d @5 f", "cat f; stat -c' %Y' f | sed -E 's/[0-9]{10}/new/'");
    let case = Case { options: "", setup, check, program: "printf b 1<> f" };
    assert_eq!(case.endings(), ["a 5", "a new", "b 5", "b new"]);
}

#[test]
fn a_later_overwrite_hides_no_earlier_red() {
    let setup = r"echo v0 > src; sleep 0.05; cp src out; printf 'out: src\n\tcat src > out\n' > Makefile";
    let program = "printf v1 1<> src; sync src; sleep 1; make -s; sleep 1; printf v2 1<> src; sync";
    Case { options: "", setup, check: "make -s && cmp src out", program }.is(RED);
}
