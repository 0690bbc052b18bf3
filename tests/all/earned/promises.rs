//! What a line of output promises.

use super::{GREEN, INCOMPLETE, RED, reasons};
use crate::harness::Project;

const LOG: &str = r#"--name log --setup 'touch log' --dump 'tr -d "\0" < log'"#;
const EARLY: &str = "for i in 1 2 3; do echo ack $i; echo $i >> log; sync log; done";
const IN_TIME: &str = "for i in 1 2 3; do echo $i >> log; sync log; echo ack $i; done";

fn line(options: &str, script: &str) -> String {
    format!("run {options} {LOG} -- sh -c '{script}'")
}

#[test]
fn a_declared_promise_that_comes_before_its_write_is_red() {
    let project = Project::new();
    let report = project.json(&line("--mark ack", EARLY), RED);
    assert_eq!([&report["corrupt"], &report["unjudged"]], ["0", "0"]);
    let explained = project.run("explain log").stdout;
    assert!(
        explained.contains("acknowledged before it was written") && explained.contains("--allow empty-marks"),
        "{explained}"
    );
    assert_eq!(project.json("rejudge log first-red", RED)["agrees"], true);
    project.json(&line("--mark ack", IN_TIME), GREEN);
    project.json(&line("--mark ack --allow lost", EARLY), GREEN);
}

#[test]
fn python_that_syncs_without_flushing_is_red() {
    for (flush, status) in [("pass", RED), ("f.flush()", GREEN)] {
        let project = Project::new();
        let each = format!("f.write(f'{{i}}\\n'); {flush}; os.fsync(f.fileno()); print('ack', i)");
        project.write("log.py", format!("import os\nf = open('log', 'a')\nfor i in range(10): {each}\nf.close()\n"));
        project.json(&line("--mark ack", "python3 -S $TEARLINE_ROOT/log.py; sync"), status);
    }
}

#[test]
fn acknowledgements_in_batches_need_empty_marks_allowed() {
    let batches = "for i in 1 2; do echo $i >> log; sync log; echo ack a; echo ack b; done";
    let project = Project::new();
    project.json(&line("--mark ack", batches), RED);
    project.json(&line("--mark ack --allow empty-marks", batches), GREEN);
    project.run("run --allow empty-marks --check 'cat f' -- touch f").is_refusal("needs --dump");
}

#[test]
fn a_line_that_may_be_a_banner_leaves_unjudged_what_depends_on_it() {
    let project = Project::new();
    let banner = format!("echo starting up; {IN_TIME}");
    for (script, text) in [(EARLY, "\"ack 1\""), (&banner, "\"starting up\"")] {
        let report = project.json(&line("", script), INCOMPLETE);
        assert!([text, "--mark REGEX", "--no-marks"].iter().all(|it| reasons(&report).contains(it)), "{report}");
        assert_ne!(report["green"], "0");
    }
    project.json(&line("--mark ack", &banner), GREEN);
    project.json(&line("--no-marks", "echo starting up; echo 1 >> log; sync log"), GREEN);
    project.json(&line("--no-marks", "echo starting up; echo 1 >> log"), RED);
    project.json(&line("", &format!("{IN_TIME}; echo goodbye")), GREEN);
}

#[test]
fn standard_error_and_a_last_line_with_no_end_promise_too() {
    for (options, ack) in [("--mark ack", "echo ack >&2"), ("--mark ack", "printf ack >&2"), ("", "printf ack")] {
        for options in [options.into(), format!("{options} --free-running")] {
            let project = Project::new();
            project.json(&line(&options, &format!("echo 1 >> log; {ack}; sync log")), RED);
            project.json(&line(&options, &format!("echo 1 >> log; sync log; {ack}")), GREEN);
        }
    }
    Project::new().json(&line("", "echo 1 >> log; echo warning >&2; sync log"), GREEN);
}

#[test]
fn a_mark_that_is_put_in_afterwards_leaves_each_barrier_with_its_write() {
    let append = "echo 2 | dd of=other oflag=dsync,append conv=notrunc status=none";
    let judge = "--setup 'touch log other' --check '! grep -qx exit $TEARLINE_MARKS || grep -q 2 other'";
    let project = Project::new();
    project.json(&format!("run --name it {judge} -- sh -c 'printf ack; {append}'"), GREEN);
    assert_eq!(project.json("replay it", GREEN)["same"], true);
}

#[test]
fn what_would_test_nothing_is_an_error() {
    let project = Project::new();
    project.run(&line("--mark typo", IN_TIME)).is_refusal("matches --mark \"typo\"");
    project.run(&line("--mark typo", IN_TIME).replacen("run", "race", 1)).is_refusal("matches --mark");

    let dump = "run --mark ack --dump 'grep -x [0-9] f' -- sh -c";
    project.run(&format!("{dump} 'echo x > f; echo ack; echo 1 > f'")).is_refusal("fails at the mark \"ack\"");
    project.json(&format!("{dump} 'echo 1 > t; sync t; mv t f; sync .; echo ack'"), GREEN);

    project.write("script", "create a\ncommit\n");
    project.run("pool script --fault truncate-keeps-blocks --backend reference").is_refusal("never triggers the fault");
    project.json("pool script --backend reference", GREEN);

    project.run("blocklog log --base base --shader qcow2 --check true").is_refusal("would never run");

    project.write("tiny", "create a\ncommit\n");
    project.run("pool tiny --backend reference").is_refusal("both a file here and a built-in");
    project.json("pool ./tiny --backend reference", GREEN);
}

#[test]
fn a_dump_that_shows_none_of_what_is_promised_is_an_error() {
    let line = |options| {
        format!("run --mark ack {options} --setup 'touch f' --dump 'cat f > /dev/null' -- sh -c 'echo >> f; echo ack'")
    };
    let project = Project::new();
    project.run(&line("")).is_refusal("prints the same at every mark");
    project.json(&line("--allow empty-marks"), GREEN);
}

#[test]
fn a_line_matches_without_its_colours() {
    let coloured = r#"echo 1 >> log; printf "ack \033[33m1\033[39m\n"; sync log"#;
    Project::new().json(&line(r"--mark '^ack \d$'", coloured), RED);
}
