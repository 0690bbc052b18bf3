//! The lists of streams, segments and states. Only the rows on the screen are ever made.

use crate::model::{Conclusion, decimal};
use crate::report;
use crate::store::BookmarkPlace;
use crate::tui::explorer::{ClickTarget, Explorer, Level};
use crate::tui::text;
use crate::tui::theme::Theme;
use ratatui::Frame;
use ratatui::layout::{Margin, Rect};
use ratatui::text::Span;
use ratatui::widgets::Paragraph;
use unicode_width::UnicodeWidthStr;

/// The columns of a row after the signs of its selection and its verdict.
const TEXT_WIDTH: usize = 27;

/// Each list gives the targets that it has drawn.
pub type Targets = Vec<(Rect, ClickTarget)>;

pub fn streams(frame: &mut Frame, area: Rect, explorer: &Explorer) -> Targets {
    let (theme, shown) = (&explorer.preferences.theme, &explorer.streams.shown);
    ListPanel::of(explorer, Level::Streams, explorer.streams.at, shown.len()).draw(frame, area, |at| {
        let (entry, totals) = (&shown[at].status.entry, &shown[at].status.entry.totals);
        let unfinished = (totals.judged() != totals.states).then(|| format!(" {}%", report::percent_judged(totals)));
        let remarks = [(entry.imported, " (imported)"), (!shown[at].latest, " (old)")];
        let tail = unfinished.unwrap_or_default() + remarks.iter().rfind(|it| it.0).map_or("", |it| it.1);
        let text = format!(" {}{tail}", theme.fit(&entry.name, TEXT_WIDTH - tail.len()));
        (vec![theme.verdict(entry.conclusion()), text.into()], ClickTarget::Stream(at))
    })
}

pub fn segments(frame: &mut Frame, area: Rect, explorer: &Explorer) -> Targets {
    let (Some(status), shown) = (explorer.status(), explorer.shown_segments()) else { return Vec::new() };
    let selected = shown.partition_point(|at| *at < explorer.segment());
    ListPanel::of(explorer, Level::Segments, selected, shown.len()).draw(frame, area, |row| {
        let at = shown[row];
        let (outline, totals) = (&status.outlines[at], &status.tallies[at].totals);
        let operations = outline.operations;
        let states = decimal::short(&outline.states);
        let tail = match totals.conclusion() {
            Conclusion::Red => format!("{} red", text::percent(&totals.red, &totals.states)),
            Conclusion::Incomplete => format!("{}%", report::percent_judged(totals)),
            _ => String::new(),
        };
        let text = format!(" {:<TEXT_WIDTH$}", format!("{at:<3} {operations:>2} ops {states:>6} {tail:>9}"));
        let spans = vec![explorer.preferences.theme.verdict(totals.conclusion()), text.into()];
        (spans, ClickTarget::Row(Level::Segments, outline.first.clone()))
    })
}

pub fn states(frame: &mut Frame, area: Rect, explorer: &Explorer) -> Targets {
    let theme = &explorer.preferences.theme;
    let rows = explorer.segment_window().map_or(&[][..], |window| &window.rows);
    let selected = rows.partition_point(|row| row.state < explorer.state);
    let width = rows.last().map_or(0, |row| theme.number(&row.state, 14).width());
    ListPanel::of(explorer, Level::States, selected, rows.len()).draw(frame, area, |at| {
        let row = &rows[at];
        let noted = explorer.note_at(&BookmarkPlace::State(row.state.clone())).is_some();
        let star = if noted { Span::styled(theme.ours("★"), theme.mark) } else { " ".into() };
        let mask: String = row.signs.chars().take(TEXT_WIDTH).collect();
        let mask = theme.clip(&theme.ours(&mask), TEXT_WIDTH - 1 - width);
        let text = format!("{:>width$} {mask}", theme.number(&row.state, 14));
        let spans = vec![theme.colour(row.verdict), star, text.into()];
        (spans, ClickTarget::Row(Level::States, row.state.clone()))
    })
}

pub struct ListPanel<'a> {
    pub theme: &'a Theme,
    pub title: String,
    pub focused: bool,
    pub selected: usize,
    pub length: usize,
    /// What lies behind the rows.
    pub behind: ClickTarget,
}

impl<'a> ListPanel<'a> {
    fn of(explorer: &'a Explorer, level: Level, selected: usize, length: usize) -> Self {
        let theme = &explorer.preferences.theme;
        let name = ["streams", "segments", "states"][level as usize];
        let title = match &explorer.filters[level as usize] {
            filter if filter.is_empty() || level == Level::States => name.into(),
            filter => format!("{name} /{}", theme.clip(filter, 14).trim_end()),
        };
        Self { theme, title, focused: explorer.level == level, selected, length, behind: ClickTarget::Panel(level) }
    }

    pub fn draw(
        self,
        frame: &mut Frame,
        area: Rect,
        row: impl Fn(usize) -> (Vec<Span<'static>>, ClickTarget),
    ) -> Targets {
        let theme = self.theme;
        let inside = area.inner(Margin::new(1, 1));
        let mut lines = Vec::new();
        let mut targets = vec![(area, self.behind)];
        for (at, place) in text::window(self.selected, self.length, inside.height.into()).zip(inside.rows()) {
            let (spans, target) = row(at);
            let mut line = theme.row(at == self.selected && self.focused, spans);
            if at == self.selected {
                line.spans[0] = theme.ours("▸").into();
            }
            lines.push(line);
            targets.push((place, target));
        }
        frame.render_widget(Paragraph::new(lines).block(theme.panel(&self.title, self.focused)), area);
        targets
    }
}
