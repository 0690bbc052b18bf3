//! What the screens have in common: a panel that waits for its answer, a list, and a few phrases.

use crate::inspect::{ColourCounts, VerdictView};
use crate::model::{Colour, Count, Fate, decimal};
use crate::text::words;
use crate::tui::theme::Theme;
use crate::tui::{Context, UserAction, text};
use anyhow::Result;
use ratatui::Frame;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

/// Nothing yet, or the answer to a screen's question.
pub type Loaded<T> = Option<Result<T>>;

pub fn ready<T>(loaded: &Loaded<T>) -> Option<&T> {
    loaded.as_ref()?.as_ref().ok()
}

/// For a screen with no answer yet. It has its own use for `Left`, which would otherwise close it.
pub fn swallows(action: UserAction) -> bool {
    matches!(action, UserAction::Left)
}

/// The inside of a panel, which is used up from the top and the bottom.
pub struct Sheet<'a, 'f> {
    frame: &'a mut Frame<'f>,
    pub rest: Rect,
    /// The bottom border, between its corners.
    foot: Rect,
}

impl<'a, 'f> Sheet<'a, 'f> {
    pub fn new(frame: &'a mut Frame<'f>, area: Rect, theme: &Theme, title: &str, focused: bool) -> Self {
        let panel = theme.panel(title, focused);
        let rest = panel.inner(area);
        frame.render_widget(panel, area);
        Self { rest, foot: Rect { y: rest.bottom(), height: 1, ..rest }.intersection(area), frame }
    }

    /// Draws the panel. Without an answer it says why, and gives nothing to draw on.
    pub fn open<'t, T>(
        frame: &'a mut Frame<'f>,
        area: Rect,
        theme: &Theme,
        title: &str,
        loaded: &'t Loaded<T>,
    ) -> Option<(Self, &'t T)> {
        let mut sheet = Self::new(frame, area, theme, title, true);
        match loaded {
            Some(Ok(answer)) => return Some((sheet, answer)),
            Some(Err(error)) => sheet.top(wrapped(&format!("{error:#}"), sheet.width(), theme.notice)),
            None => sheet.top([Line::styled(theme.ours("working…"), theme.quiet)]),
        }
        None
    }

    pub fn width(&self) -> usize {
        self.rest.width.into()
    }

    pub fn height(&self) -> usize {
        self.rest.height.into()
    }

    pub fn top(&mut self, lines: impl IntoIterator<Item = Line<'static>>) {
        let lines: Vec<_> = lines.into_iter().take(self.height()).collect();
        let part = Rect { height: lines.len() as u16, ..self.rest };
        self.rest = Rect { y: part.bottom(), height: self.rest.height - part.height, ..self.rest };
        self.frame.render_widget(Paragraph::new(lines), part);
    }

    pub fn bottom(&mut self, lines: impl IntoIterator<Item = Line<'static>>) {
        let lines: Vec<_> = lines.into_iter().take(self.height()).collect();
        self.rest.height -= lines.len() as u16;
        let part = Rect { y: self.rest.bottom(), height: lines.len() as u16, ..self.rest };
        self.frame.render_widget(Paragraph::new(lines), part);
    }
}

/// A selection, and where its rows were last drawn.
#[derive(Default)]
pub struct List {
    pub selected: usize,
    length: usize,
    first: usize,
    area: Rect,
}

impl List {
    pub fn set_length(&mut self, length: usize) {
        (self.length, self.selected) = (length, self.selected.min(length.saturating_sub(1)));
    }

    /// Takes up to `height` lines from the top of the sheet. Only the rows that show are made.
    pub fn draw(&mut self, sheet: &mut Sheet, height: usize, theme: &Theme, row: impl Fn(usize) -> Vec<Span<'static>>) {
        let rows = text::window(self.selected, self.length, height.min(sheet.height()));
        (self.first, self.area) = (rows.start, Rect { height: rows.len() as u16, ..sheet.rest });
        if rows.len() < self.length {
            let place = Line::from(format!(" {} of {} ", self.selected + 1, self.length)).right_aligned();
            sheet.frame.render_widget(place, sheet.foot);
        }
        sheet.top(rows.map(|at| theme.row(at == self.selected, row(at))));
    }

    pub fn fill(&mut self, sheet: &mut Sheet, theme: &Theme, row: impl Fn(usize) -> Vec<Span<'static>>) {
        self.draw(sheet, usize::MAX, theme, row);
    }

    /// Returns whether the action is one that moves a selection.
    pub fn act(&mut self, action: UserAction) -> bool {
        // Keys typed before the rows have come still count: the length bounds the selection once it is set.
        let length = if self.length == 0 { usize::MAX } else { self.length };
        text::step(self.selected, action, length).map(|row| self.selected = row).is_some()
    }

    /// Selects the row there, if there is one, and returns how far into it the click was.
    pub fn click(&mut self, at: Position) -> Option<usize> {
        self.area.contains(at).then(|| {
            self.selected = self.first + usize::from(at.y - self.area.y);
            usize::from(at.x - self.area.x)
        })
    }
}

/// The nearest wanted place after `from`, or before it for `PreviousRed`. It wraps around.
pub fn seek(from: usize, length: usize, action: UserAction, wanted: impl Fn(usize) -> bool) -> Option<usize> {
    let place =
        |step| if matches!(action, UserAction::PreviousRed) { from + length - step } else { from + step } % length;
    (1..=length).map(place).find(|at| wanted(*at))
}

pub fn wrapped(words: &str, width: usize, style: Style) -> Vec<Line<'static>> {
    text::wrap(words, width).into_iter().map(|line| Line::styled(line, style)).collect()
}

/// Exactly `height` lines, so that what follows them holds still.
pub fn exactly(height: usize, lines: Vec<Line<'static>>) -> impl Iterator<Item = Line<'static>> {
    lines.into_iter().chain(std::iter::repeat(Line::default())).take(height)
}

/// Unlike a state number, a count that is too long keeps its size and loses its last digits.
pub fn amount(count: &Count, room: usize) -> String {
    Some(decimal::grouped(count)).filter(|exact| exact.len() <= room).unwrap_or_else(|| decimal::short(count))
}

pub fn colour(theme: &Theme, colour: Colour) -> [Span<'static>; 2] {
    let sign = theme.colour(colour);
    let word = Span::styled(format!(" {}", words::colour(colour).1), sign.style);
    [sign, word]
}

/// The sign and the word, in twelve columns.
pub fn fate(theme: &Theme, fate: Fate) -> [Span<'static>; 2] {
    [theme.fate_sign(fate), Span::styled(format!(" {:<10}", words::fate(fate).1), theme.fate(fate))]
}

/// What a verdict rests on, a sentence each.
pub fn grounds(view: &VerdictView) -> Vec<String> {
    let is_run = |outcome: &String| view.verdict != Colour::Unjudged && !outcome.ends_with("not run");
    view.reason.iter().cloned().chain(view.outcomes().into_iter().filter(is_run)).collect()
}

/// Closes the screens, and shows a state.
pub fn leave_for(state: Count, context: &mut Context) {
    context.leave();
    context.go_to(state);
}

/// A line for each colour: seventeen columns of words, and the count in at most `room`.
pub fn counts(split: &ColourCounts, room: usize, theme: &Theme) -> [Line<'static>; 3] {
    let parts = [(Colour::Red, &split.red), (Colour::Green, &split.green), (Colour::Unjudged, &split.unjudged)];
    parts.map(|(colour, count)| {
        let word = words::colour(colour).1;
        let share = text::percent(count, &split.states());
        Line::from(vec![theme.colour(colour), format!(" {word:<9}{share:>4}  {}", amount(count, room)).into()])
    })
}
