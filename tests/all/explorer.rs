//! The explorer, in a real pseudo-terminal.

use crate::harness::{BINARY, NO_ADAPTER, Project, eventually};
use nix::{
    pty::{Winsize, openpty},
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use regex::Regex;
use std::{
    fs::File,
    io::{Read, Write},
    process::{Child, Command},
    sync::{Arc, Mutex},
    thread,
};

struct Terminal {
    child: Child,
    keyboard: File,
    parser: Arc<Mutex<vt100::Parser>>,
}

impl Terminal {
    fn open(project: &Project, line: &str, (columns, rows): (u16, u16)) -> Self {
        let pty = openpty(&Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }, None).expect("a pty");
        let end = || pty.slave.try_clone().expect("a descriptor");
        let mut command = Command::new("setsid");
        command.args(["--ctty", BINARY]).args(line.split_whitespace()).current_dir(project.0.path());
        let child = command.envs([NO_ADAPTER, ("NO_COLOR", "1")]).stdin(end()).stdout(end()).stderr(end()).spawn();
        let [rows, columns] = [rows, columns].map(|size| size.try_into().expect("not zero"));
        let parser = Arc::new(Mutex::new(vt100::Parser::new(rows, columns, 0)));
        let (mut output, screen) = (File::from(pty.master.try_clone().expect("a descriptor")), parser.clone());
        thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut bytes) {
                screen.lock().expect("a screen").process(&bytes[..length]);
            }
        });
        Self { child: child.expect("setsid"), keyboard: pty.master.into(), parser }
    }

    fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).expect("an open terminal");
    }

    #[track_caller]
    fn shows(&self, pattern: &str) -> String {
        let (pattern, mut screen) = (Regex::new(pattern).expect("a pattern"), String::new());
        let shown = eventually(|| {
            screen = self.parser.lock().expect("a screen").screen().contents();
            pattern.is_match(&screen)
        });
        assert!(shown, "no {pattern} in\n{screen}");
        pattern.captures(&screen).and_then(|found| found.get(1)).map_or("", |part| part.as_str()).into()
    }

    fn is_borrowed(&self) -> bool {
        self.parser.lock().expect("a screen").screen().alternate_screen()
    }

    fn exit_status(&mut self) -> Option<i32> {
        let status = self.child.wait().expect("a child").code();
        assert!(eventually(|| !self.is_borrowed()), "the terminal is not restored");
        status
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

#[test]
fn on_an_empty_store_a_user_watches_drills_down_and_rejudges() {
    let project = Project::new();
    let mut terminal = Terminal::open(&project, "", (80, 24));
    terminal.shows(r"reference on \d+ CPU thread.* states/s by class [▁-█]+");
    terminal.shows(r"✗ tiny\+missing-barrier +│");

    terminal.press("j\r");
    terminal.shows(r"tiny\+missing-barrier › segment 0");
    terminal.press("n");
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
    terminal.shows("Previous red state");
    terminal.press(" q");
    assert_eq!(terminal.exit_status(), Some(0));
}

#[test]
fn a_run_pauses_and_a_signal_leaves_it_incomplete_with_the_terminal_restored() {
    let project = Project::new();
    let mut terminal = Terminal::open(&project, "pool full --no-classes", (100, 30));
    terminal.shows(r"full \d+% of \S+ states, time left \d+");
    terminal.press("p");
    terminal.shows("paused");
    terminal.press("p");
    terminal.shows("time left");
    kill(Pid::from_raw(terminal.child.id() as i32), Signal::SIGTERM).unwrap();
    assert_eq!(terminal.exit_status(), Some(3));
    terminal.shows("full: incomplete");
}

#[test]
fn no_size_of_terminal_makes_it_fail() {
    let project = Project::new();
    project.json("pool tiny --fault early-mark", 1);
    for size in [(2, 2), (12, 4), (34, 9), (200, 60)] {
        let mut terminal = Terminal::open(&project, "", size);
        assert!(eventually(|| terminal.is_borrowed()));
        for key in ["\r", "n", "r", "\r", "G", "?", " ", "g", "x", "\r", "q"] {
            terminal.press(key);
            thread::sleep(std::time::Duration::from_millis(30));
        }
        terminal.press("\x03");
        assert_eq!(terminal.exit_status(), Some(0), "{size:?}");
    }
}

#[test]
fn the_manual_lists_every_key() {
    let manual = include_str!("../../docs/explorer.md");
    for binding in tearline::tui::ACTIONS {
        let row = format!("| `{}` | {} |", binding.key_names().join("` `"), binding.meaning);
        assert!(manual.contains(&row), "{row}");
    }
}

#[test]
fn streams_that_start_alike_are_drawn_as_a_tree() {
    let project = Project::new();
    for script in ["first-write", "full", "to-rollback"] {
        project.json(&format!("pool {script} --backend reference"), 0);
    }
    let terminal = Terminal::open(&project, "", (100, 40));
    terminal.shows(r"shared: \d+ segments, 1.0M states.*\n.*├ first-write: 1 segment,.*\n.*└ shared: .*\n.*  ├ full: .*\n.*  └ to-rollback: ");
}
