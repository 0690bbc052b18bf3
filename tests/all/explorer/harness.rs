//! Drives an explorer in this process, on a terminal that is only a buffer.

use crate::harness::eventually;
use crossterm::event::{Event, KeyCode, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use regex::{Captures, Regex};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tearline::internals::{Explorer, Key, Preferences, Session, Theme};
use unicode_width::UnicodeWidthStr;

/// What differs between builds, machines and runs: ids, times, rates and the judge's adapter.
const UNSTEADY: [(&str, &str); 5] = [
    (r"(?m)  +\S+ states/s( by class)?$", ""),
    (r"\b[0-9a-f]{12}\b", "ID"),
    (r"\d+\.\d\d s\b(, \S+ states/s)?(, [\d,]+ executions?)?", "TIME"),
    (r"\d+ CPU threads?", "CPU"),
    (r"\d+ jobs? in (namespaces|temporary folders)", "JOBS"),
];

/// The signs of the usual theme lie in these ranges, and no test's own text does.
const SIGNS: &str = r"[·×…›\u{2190}-\u{27ff}]";

pub struct Driver {
    pub explorer: Explorer,
    masks: Vec<(Regex, String)>,
}

impl Driver {
    pub fn on(store: &Path) -> Self {
        let mut driver = Self::unsettled(store);
        driver.settle();
        driver
    }

    /// No answer from the background is taken until it [settles](Self::settle), not even the list of streams.
    pub fn unsettled(store: &Path) -> Self {
        let preferences = Preferences::read(None, None, true).expect("the usual preferences");
        let session = Session::new(store.into());
        let (store, grammar) = (session.read().expect("a store"), Arc::new(|_: &str| anyhow::bail!("no grammar")));
        let mut driver = Self { explorer: Explorer::new(session, store, preferences, grammar), masks: Vec::new() };
        UNSTEADY.iter().for_each(|(pattern, with)| driver.mask(pattern, with));
        driver
    }

    /// Keys by their names, with spaces between them.
    pub fn keys(&mut self, keys: &str) {
        keys.split_whitespace().for_each(|name| self.send(key(name)));
    }

    /// The same, but all typed before any answer has come.
    pub fn rush(&mut self, keys: &str) {
        keys.split_whitespace().for_each(|name| self.explorer.input(key(name)));
        self.settle();
    }

    pub fn type_text(&mut self, text: &str) {
        text.chars().for_each(|c| self.send(Event::Key(KeyCode::Char(c).into())));
    }

    /// At 80×24.
    pub fn click(&mut self, column: u16, row: u16) {
        self.point(MouseEventKind::Down(MouseButton::Left), column, row);
    }

    pub fn point(&mut self, kind: MouseEventKind, column: u16, row: u16) {
        self.buffer(80, 24);
        self.send(Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }));
    }

    /// Returns when all background work is done.
    fn send(&mut self, event: Event) {
        self.explorer.input(event);
        self.settle();
    }

    pub fn copied(&mut self) -> Option<String> {
        self.explorer.take_copied()
    }

    pub fn buffer(&mut self, columns: u16, rows: u16) -> Buffer {
        let mut terminal = Terminal::new(TestBackend::new(columns, rows)).expect("a terminal");
        terminal.draw(|frame| self.explorer.draw(frame)).expect("a frame").buffer.clone()
    }

    /// At 80×24.
    pub fn text(&mut self) -> String {
        self.text_at(80, 24)
    }

    pub fn text_at(&mut self, columns: u16, rows: u16) -> String {
        let buffer = self.buffer(columns, rows);
        let line = |row| {
            let (mut line, mut column) = (String::new(), 0);
            while column < columns {
                line += buffer[(column, row)].symbol();
                column += buffer[(column, row)].symbol().width().max(1) as u16;
            }
            line.trim_end().to_owned() + "\n"
        };
        (0..rows).map(line).collect()
    }

    #[track_caller]
    pub fn shows(&mut self, pattern: &str) {
        let text = self.text();
        assert!(Regex::new(pattern).expect("a pattern").is_match(&text), "no {pattern} in\n{text}");
    }

    /// In snapshots, what matches is replaced and padded with spaces to the same width.
    pub fn mask(&mut self, pattern: &str, with: &str) {
        self.masks.push((Regex::new(pattern).expect("a pattern"), with.into()));
    }

    /// Compares with the snapshots at 80×24 and 160×50. It also draws small sizes, and the ASCII theme.
    #[track_caller]
    pub fn snapshot(&mut self, name: &str) {
        let mut settings = insta::Settings::clone_current();
        settings.set_snapshot_path("../snapshots");
        settings.set_prepend_module_to_snapshot(false);
        settings.set_omit_expression(true);
        for (columns, rows) in [(80, 24), (160, 50)] {
            let text = self.masked(columns, rows);
            settings.bind(|| insta::assert_snapshot!(format!("{name}-{columns}x{rows}"), text));
        }
        let ascii = Theme::built_in("ascii").expect("a theme");
        let usual = std::mem::replace(&mut self.explorer.preferences.theme, ascii);
        let text = self.text_at(160, 50) + &self.text();
        assert!(!Regex::new(SIGNS).expect("a pattern").is_match(&text), "a sign past ASCII in\n{text}");
        self.explorer.preferences.theme = usual;
        for columns in [0, 1, 2, 3, 5, 12, 20, 33, 35, 50, 79] {
            for rows in [0, 1, 2, 4, 5, 6, 7, 9, 23] {
                self.buffer(columns, rows);
            }
        }
    }

    fn masked(&mut self, columns: u16, rows: u16) -> String {
        let text = self.text_at(columns, rows);
        let masked = self.masks.iter().fold(text, |text, (pattern, with)| {
            let padded = |found: &Captures| format!("{with:<0$}", found[0].width());
            pattern.replace_all(&text, padded).into_owned()
        });
        masked.lines().map(|line| line.trim_end().to_owned() + "\n").collect()
    }

    pub fn settle(&mut self) {
        let settled = eventually(|| {
            while self.explorer.is_waiting() && self.explorer.wait(Duration::from_millis(100)) {}
            !self.explorer.is_waiting()
        });
        assert!(settled, "the explorer is still waiting");
    }
}

pub fn key(name: &str) -> Event {
    Event::Key(Key::parse(name).expect("a key").into())
}
