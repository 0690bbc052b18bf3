//! Runs that are started, paused, stopped and resumed from inside the explorer.

use super::{Driver, drive, open, two_pools};
use crate::harness::{Project, count, eventually};
use nix::sys::signal::Signal;
use tearline::internals::{Backend, Fault, JudgeKind, PoolScript, Request, Session, Source, Store};

#[test]
fn a_run_pauses_and_a_signal_leaves_it_incomplete_with_the_terminal_restored() {
    let project = Project::new();
    // One thread needs minutes for this.
    let mut terminal = open(&project, "pool full --no-classes --jobs 1", (100, 30));
    terminal.shows(r"reference on 1 CPU thread +[1-9]\S* states/s [▁-█]+");
    terminal.shows(r"full \d+% of \S+ states, time left \d+");
    terminal.press("p");
    terminal.shows("paused");
    terminal.press("p");
    terminal.shows("time left");
    terminal.press("a");
    terminal.shows("one run at a time");
    terminal.signal(Signal::SIGTERM);
    assert_eq!(terminal.exit_status(), Some(3));
    terminal.shows("full: incomplete");
}

#[test]
fn a_typed_command_is_judged_and_the_store_is_locked_only_meanwhile() {
    let project = two_pools();
    let mut terminal = open(&project, "", (80, 24));
    terminal.shows("▸✓ tiny");
    let other = Store::open(&project.path(".tearline")).unwrap();
    terminal.press("apool tiny --fault early-mark\r");
    terminal.shows("(?s)another tearline is.*writing.*tearline pool tiny --fault early-mark▏");
    drop(other);
    terminal.press("\r");
    terminal.shows(r"(?s)tiny\+early-mark 100% of \S+ states, done.*1 finding.*Finish the change before the mark");
    terminal.press("h");
    terminal.shows(r"▸✗ tiny\+early-mark");
    assert!(eventually(|| Store::open(&project.path(".tearline")).is_ok()));
    project.json("show tiny+early-mark", 1);

    project.json("pool tiny --name elsewhere --tear none --backend reference", 0);
    terminal.press("\x12");
    terminal.shows("✓ elsewhere");
}

#[test]
fn a_pasted_command_of_several_lines_runs_a_program() {
    let project = two_pools();
    let mut terminal = open(&project, "", (80, 24));
    terminal.shows("▸✓ tiny");
    terminal.press(":\x1b[200~tearline run --name saver --setup 'echo a > f' \\\r  --check 'test -s f' -- sh -c 'echo b > f'\r\x1b[201~\r");
    terminal.shows(r"(?s)saver 100% of \S+ states, done.*▸✗ corrupt: a kill after `truncate f to 0`");
}

#[test]
fn a_slip_in_a_typed_command_is_named_and_the_line_comes_back() {
    let project = two_pools();
    let mut terminal = open(&project, "", (80, 24));
    terminal.shows("▸✓ tiny");
    terminal.press("a");
    for (line, cause) in [
        ("pool tiny --falt early-mark", "unexpected argument '--falt'"),
        ("pool 'tiny", "a quote is not closed"),
        ("pool tiny --store other", "goes to the open store"),
        ("gate", "only pool, blocklog, run and suite"),
    ] {
        terminal.press(&format!("\x15{line}\r"));
        terminal.shows(&format!("(?s){cause}.*tearline {line}▏"));
    }
    terminal.press("\x15pool absent\r");
    terminal.shows("cannot read script absent");
    terminal.press("q");
    assert_eq!(terminal.exit_status(), Some(0));
}

/// The check cannot end on one state until the test lets it.
#[test]
fn a_run_shows_its_rate_and_resumes_after_a_stop_to_the_exit_status_of_the_whole() {
    let project = Project::new();
    project.write("hold", "");
    let check = r#"if [ "$(cat f)" = "" ]; then while [ -e "$TEARLINE_ROOT/hold" ]; do sleep 0.05; done; fi"#;
    let line = format!("run --share . --name held --setup 'echo a > f' --check '{check}' -- sh -c 'echo b > f'");
    let mut terminal = open(&project, &line, (80, 24));
    terminal.shows(r"(?s)command on \d+ job.* states/s by class [▁-█]{2}.*◐ held");
    terminal.press("X");
    terminal.shows("stopped; R goes on");
    project.json("show held", 3);
    std::fs::remove_file(project.path("hold")).unwrap();
    terminal.press("R");
    terminal.shows(r"(?s)held 100% of \S+ states, done.*▸✓ held");
    terminal.press("q");
    assert_eq!(terminal.exit_status(), Some(0));
}

#[test]
fn a_stored_stream_resumes_to_the_counts_of_an_unbroken_run() {
    let (project, line) = (Project::new(), "pool tiny --fault overwrite-in-place --backend reference --jobs 1");
    let (whole, part) = (Project::new().json(line, 1), project.json(&format!("{line} --fail-fast"), 1));
    assert!(count(&part["unjudged"]) > 0u32.into());
    let mut driver = drive(&project);
    driver.keys("R");
    while driver.explorer.is_running() || driver.explorer.is_waiting() {
        driver.explorer.wait(std::time::Duration::from_millis(20));
    }
    let resumed = project.json("show tiny+overwrite-in-place", 1);
    for key in ["stream", "green", "red", "unjudged", "first_red"] {
        assert_eq!(resumed[key], whole[key], "{key}");
    }
    driver.keys("R");
    driver.shows("has nothing left to judge");
}

#[test]
fn a_run_that_ends_before_the_store_is_listed_keeps_the_selection() {
    let project = two_pools();
    // This store is as it was before the run, so its list lacks the run's stream.
    let mut driver = Driver::unsettled(&project.path(".tearline"));
    let mut session = Session::new(project.path(".tearline"));
    let source = Source::Pool(PoolScript::new("tiny".into(), Some(Fault::EarlyMark)));
    let run =
        session.start(session.sources(vec![Request::new(source, JudgeKind::pool(Backend::Reference))])).unwrap().1;
    assert!(eventually(|| run.snapshot().finished));
    driver.explorer.watch(run);
    driver.settle();
    driver.keys("Esc");
    driver.shows(r"▸✗ tiny\+early-mark");
}
