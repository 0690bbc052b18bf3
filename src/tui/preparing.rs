//! What is on the screen while a stream is recorded, before there is anything to explore.

use super::Preferences;
use super::page::TextPage;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};
use ratatui::text::{Line, Span};
use std::collections::VecDeque;
use std::time::Instant;

/// More lines than any terminal shows.
const KEPT: usize = 200;

pub struct Preparing<'a> {
    name: &'a str,
    started: Instant,
    /// What it was doing at each look, the latest last.
    steps: VecDeque<String>,
}

impl<'a> Preparing<'a> {
    pub fn new(name: &'a str) -> Self {
        Self { name, started: Instant::now(), steps: VecDeque::new() }
    }

    pub fn hear(&mut self, doing: Option<String>) {
        self.steps.extend(doing.filter(|doing| self.steps.back() != Some(doing)));
        self.steps.drain(..self.steps.len().saturating_sub(KEPT));
    }

    pub fn draw(&self, frame: &mut Frame, Preferences { theme, keymap, .. }: &Preferences) {
        let rows = [Constraint::Length(1), Constraint::Length(2), Constraint::Fill(1), Constraint::Length(1)];
        let [title, time, body, bottom] = Layout::vertical(rows).areas(frame.area());
        let name = theme.clip(self.name, title.width.into());
        frame.render_widget(Line::from(vec![Span::styled("tearline  ", theme.heading), name.into()]), title);
        frame.render_widget(Line::from(format!("preparing, {} s", self.started.elapsed().as_secs())), time);
        let mut page = TextPage::new(theme, body);
        page.lines.extend(self.steps.iter().map(|step| Line::from(theme.clip(step, page.width))));
        let mut to_the_end = usize::MAX;
        page.draw(frame, "latest steps", false, &mut to_the_end);
        frame.render_widget(Line::from(vec![Span::styled(keymap.way("quit"), theme.focus), " stop".into()]), bottom);
        theme.ground(frame.buffer_mut());
    }
}
