//! What only a real terminal shows: sizes, colour, the mouse, the clipboard, and its state at the end.

use super::pty::Pty;
use super::{drive, open, two_pools};
use crate::harness::{NO_ADAPTER, Project};
use nix::sys::signal::Signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH};
use ratatui::Frame;
use ratatui::layout::Rect;
use regex::bytes::Regex;
use std::env;
use std::path::Path;
use std::process::Command;
use tearline::internals::{Context, Queue, Screen, Theme, UserAction, explore};
use tearline::search::Stop;
use vt100::MouseProtocolMode;

#[test]
fn on_an_empty_store_a_user_gets_the_demo_drills_down_and_rejudges() {
    let project = Project::new();
    let mut terminal = open(&project, "", (80, 24));
    terminal.shows(r"(?s)reference on \d+ CPU threads? +\S+ states/s [▁-█]{2}.*│▸✗ sed-i +│.*│ ◐ first-write ");
    terminal.press("\r");
    terminal.shows(r"(?s)sed-i › findings.*absent +write sed.*- colour = .*fix +fsync the file");
    terminal.press("h");
    terminal.shows(r"│ ✗ tiny\+missing-barrier +│");

    terminal.press("jjjl");
    terminal.shows(r"tiny\+missing-barrier › segment 0");
    terminal.press("]");
    let red = terminal.shows(r"(?s)› state ([\d,]+).*✗ red.*journal consulted: .*journal ignored: ");
    assert_eq!(project.json("show tiny+missing-barrier", 1)["first_red"], red.replace(',', ""));

    terminal.press("r");
    terminal.shows(r"(?s)the two verdicts agree.*stored: reference +│re-judged: reference.*✗ red +│✗ red");

    terminal.press("g1\r");
    terminal.shows(r"(?s)› state 1\s.*✓ green.*#0 +█ persisted dev0 unit \d+ data.*#1 +· absent");
    terminal.press("k");
    terminal.shows(r"(?s)› state 0\s.*#0 +· absent");
    terminal.press("\rG");
    terminal.shows("- stray-mirrors");
    terminal.press("g99999999999\r");
    terminal.shows("out of range");
    terminal.press("?");
    terminal.shows("Down half a page");
    terminal.press(" q");
    assert_eq!(terminal.exit_status(), Some(0));
}

#[test]
fn a_resized_terminal_is_drawn_anew_and_no_size_makes_it_fail() {
    let project = two_pools();
    let mut terminal = open(&project, "", (80, 24));
    terminal.shows(r"┌ ● streams ─+┐┌ tiny ─+┐");
    terminal.resize((160, 50));
    terminal.shows(r"┌ ● streams ─+┐┌ segments ─+┐┌ states ─+┐┌ tiny ─+┐");
    terminal.resize((12, 4));
    terminal.shows(r"\Atearline  \S+\s*reference on\s*tiny 100% of\s*: more");
    terminal.press("nr");
    terminal.resize((80, 24));
    terminal.shows(r"(?s)the two verdicts agree.*┘\s*Enter open");
    terminal.press("q");
    assert_eq!(terminal.exit_status(), Some(0));
}

#[test]
fn no_key_is_left_unread_after_a_resize_or_in_a_long_burst() {
    let project = two_pools();
    let mut terminal = open(&project, "", (40, 8));
    terminal.shows("▸✓ tiny");
    for _ in 0..25 {
        for (key, row) in [("j", r"▸✗ tiny\+"), ("k", "▸✓ tiny")] {
            terminal.signal(SIGWINCH);
            terminal.press(key);
            terminal.shows(row);
        }
    }
    terminal.press(&("z".repeat(3000) + "q"));
    assert_eq!(terminal.exit_status(), Some(0));
}

#[test]
fn under_no_color_no_colour_is_sent_and_a_sign_marks_the_selection() {
    let (project, colour) = (two_pools(), Regex::new(r"\x1b\[(\d+;)*[34]8;").unwrap());
    for (no_color, line, coloured) in [("", "", true), ("1", "", false), ("1", "--theme dark", true)] {
        let mut terminal = Pty::open(project.command(line).envs([NO_ADAPTER, ("NO_COLOR", no_color)]), (80, 24));
        terminal.shows(r"(?s)│▸✓ tiny .*│ ✗ tiny\+");
        terminal.press("j");
        terminal.shows(r"(?s)│ ✓ tiny .*│▸✗ tiny\+");
        terminal.until("output", |output| {
            assert_eq!(colour.is_match(&output.bytes), coloured, "NO_COLOR={no_color} {line}");
            true
        });
    }
}

#[test]
fn a_signal_ends_it_with_the_terminal_restored() {
    let project = two_pools();
    // SIGQUIT kills it, so there is no exit status.
    for (signal, status) in [(SIGTERM, Some(0)), (SIGINT, Some(0)), (SIGHUP, Some(0)), (SIGQUIT, None)] {
        let mut terminal = open(&project, "", (80, 24));
        terminal.shows("✓ tiny");
        terminal.until("mouse", |output| output.parser.screen().mouse_protocol_mode() != MouseProtocolMode::None);
        let no_core = ["--core=0", "--pid", &terminal.child.id().to_string()];
        assert!(Command::new("prlimit").args(no_core).status().unwrap().success());
        terminal.signal(signal);
        assert_eq!(terminal.exit_status(), status);
    }
}

/// Enter panics where it draws, and Down in the background.
struct Faulty;

impl Screen for Faulty {
    fn name(&self) -> &'static str {
        "faulty"
    }

    fn title(&self) -> String {
        "faulty".into()
    }

    fn load(&mut self, _: &mut Context) {}

    fn draw(&mut self, _: &mut Frame, _: Rect, _: &Theme) {}

    fn act(&mut self, action: UserAction, context: &mut Context) -> bool {
        assert_ne!(action, UserAction::Deeper, "a slip in front");
        let report = |_: &mut Self, result: anyhow::Result<()>, context: &mut Context| {
            context.notice(result.expect_err("a panic").to_string());
        };
        context.ask(Queue::Read, |_, _| panic!("a slip behind"), report);
        true
    }
}

/// The test binary runs this same test again on the terminal, where it is the explorer.
#[test]
fn a_panic_is_printed_on_a_restored_terminal() {
    const STORE: &str = "TEARLINE_TEST_FAULTY_STORE";
    if let Some(store) = env::var_os(STORE) {
        let mut explorer = super::Driver::on(Path::new(&store)).explorer;
        explorer.open(Box::new(Faulty));
        return explore(&mut explorer, &Stop::default()).unwrap();
    }
    let (project, mut again) = (two_pools(), Command::new(env::current_exe().unwrap()));
    again.args(["--exact", "explorer::terminal::a_panic_is_printed_on_a_restored_terminal", "--nocapture"]);
    again.current_dir(project.0.path()).env(STORE, project.path(".tearline")).env("RUST_BACKTRACE", "0");
    let mut terminal = Pty::open(&again, (100, 40));
    terminal.shows("tiny › faulty");
    terminal.press("j");
    terminal.shows("tearline has a bug here");
    terminal.press("\r");
    assert_eq!(terminal.exit_status(), Some(101));
    terminal.shows(r"(?s)a slip behind.*a slip in front");
}

#[test]
fn the_mouse_is_captured_only_when_wanted() {
    let project = two_pools();
    let captured =
        |output: &super::pty::Output| output.parser.screen().mouse_protocol_mode() != MouseProtocolMode::None;
    let mut terminal = open(&project, "--no-mouse", (80, 24));
    terminal.shows("▸✓ tiny");
    terminal.until("free mouse", |output| !captured(output));
    terminal.press("M");
    terminal.until("captured mouse", captured);
    terminal.press("\x1b[<0;6;6M\x1b[<0;6;6m");
    terminal.shows(r"▸✗ tiny\+");
    terminal.press("M");
    terminal.until("free mouse", |output| !captured(output));
}

#[test]
fn a_copy_goes_to_the_terminals_clipboard() {
    let project = two_pools();
    let mut terminal = open(&project, "", (80, 24));
    terminal.shows("▸✓ tiny");
    terminal.press("g123\rY");
    let sequence = Regex::new(r"\x1b\]52;c;MTIz").unwrap();
    terminal.until("123 in base 64", |output| sequence.is_match(&output.bytes));
}

#[test]
fn the_copied_command_prints_the_same_state_and_a_screen_with_none_says_so() {
    let project = two_pools();
    let mut driver = drive(&project);
    driver.keys("] y");
    let command = driver.copied().unwrap();
    let shown = project.json(command.strip_prefix("tearline ").unwrap(), 1);
    assert_eq!(shown, project.json("show tiny+missing-barrier first-red", 1));
    driver.keys("o y");
    assert_eq!(driver.copied(), Some(command));
    driver.keys("m y");
    driver.shows("no command prints this screen");
    assert_eq!(driver.copied(), None);
}
