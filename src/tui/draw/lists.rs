//! The lists of streams, segments and states. Only the rows on the screen are ever made.

use super::{panel, theme};
use crate::{
    app::words::{self, printable},
    model::{Conclusion, Count, decimal},
    tui::explorer::{Explorer, Level},
};
use ratatui::{
    Frame,
    layout::Rect,
    text::{Line, Span},
    widgets::Paragraph,
};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub fn streams(frame: &mut Frame, area: Rect, explorer: &Explorer) {
    let list = List { title: "streams", focused: explorer.level == Level::Streams, selected: explorer.selected };
    list.draw(frame, area, explorer.streams.len(), |at| {
        let (status, latest) = &explorer.streams[at];
        let totals = &status.entry.totals;
        let unfinished = (totals.judged() != totals.states).then(|| format!(" {}%", words::percent_judged(totals)));
        let tail = unfinished.unwrap_or_default() + if *latest { "" } else { " (old)" };
        vec![sign(status.entry.conclusion()), fit(&status.entry.name, 27 - tail.len()).into(), tail.into()]
    });
}

pub fn segments(frame: &mut Frame, area: Rect, explorer: &Explorer) {
    let Some(status) = explorer.status() else { return };
    let list = List { title: "segments", focused: explorer.level == Level::Segments, selected: explorer.segment() };
    list.draw(frame, area, status.outlines.len(), |at| {
        let (outline, totals) = (&status.outlines[at], &status.tallies[at].totals);
        let (operations, states) = (outline.operations, decimal::short(&outline.states));
        let tail = match totals.conclusion() {
            Conclusion::Red => format!("{} red", decimal::short(&totals.red)),
            Conclusion::Incomplete => format!("{}%", words::percent_judged(totals)),
            _ => String::new(),
        };
        vec![sign(totals.conclusion()), format!("{at:<3} {operations:>2} ops {states:>6} {tail}").into()]
    });
}

pub fn states(frame: &mut Frame, area: Rect, explorer: &Explorer) {
    let rows = explorer.segment_sight().map_or(&[][..], |sight| &sight.rows);
    let selected = rows.partition_point(|row| row.state < explorer.state);
    let width = rows.last().map_or(0, |row| number(&row.state, 14).width());
    List { title: "states", focused: explorer.level == Level::States, selected }.draw(frame, area, rows.len(), |at| {
        let row = &rows[at];
        let sign = Span::styled(words::standing(row.verdict).0, theme::conclusion(row.verdict.conclusion()));
        let mut mask: String = row.fates.iter().take(26 - width).map(|fate| words::fate(*fate).0).collect();
        if row.fates.len() > 26 - width {
            mask.pop();
            mask.push('…');
        }
        vec![sign, format!(" {:>width$} {mask}", number(&row.state, 14)).into()]
    });
}

struct List {
    title: &'static str,
    focused: bool,
    selected: usize,
}

impl List {
    /// A glyph marks the selection, since a terminal without colour drops reverse video too.
    fn draw(&self, frame: &mut Frame, area: Rect, length: usize, row: impl Fn(usize) -> Vec<Span<'static>>) {
        let height = usize::from(area.height.saturating_sub(2));
        let top = self.selected.saturating_sub(height / 2).min(length.saturating_sub(height));
        let lines = (top..length.min(top + height)).map(|at| {
            let selected = at == self.selected;
            let line = Line::from([vec![if selected { "▸" } else { " " }.into()], row(at)].concat());
            line.style(if selected && self.focused { theme::SELECTED } else { theme::PLAIN })
        });
        frame.render_widget(Paragraph::new(lines.collect::<Vec<_>>()).block(panel(self.title, self.focused)), area);
    }
}

fn sign(conclusion: Conclusion) -> Span<'static> {
    Span::styled(format!("{} ", words::conclusion(conclusion).0), theme::conclusion(conclusion))
}

/// A state number, or its end where it is too long.
pub fn number(state: &Count, width: usize) -> String {
    let text = decimal::grouped(state);
    if text.len() <= width { text } else { format!("…{}", &text[text.len() + 1 - width..]) }
}

/// Text in exactly `width` columns. The end is kept, since that is where names differ.
pub fn fit(text: &str, width: usize) -> String {
    let mut text = printable(text);
    if text.width() > width {
        let mut used = 1;
        let kept = text.chars().rev().take_while(|c| {
            used += c.width().unwrap_or(0);
            used <= width
        });
        text = std::iter::once('…').chain(kept.collect::<Vec<_>>().into_iter().rev()).collect();
    }
    let padding = " ".repeat(width.saturating_sub(text.width()));
    text + &padding
}
