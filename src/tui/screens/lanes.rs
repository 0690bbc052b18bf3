//! Draws events in lanes: in words where all fit, and otherwise a letter each, around one of them.

use crate::inspect::{Column, ColumnKind, Lanes};
use crate::model::Fate;
use crate::text::words;
use crate::tui::text;
use crate::tui::theme::Theme;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

/// A lane's name takes at most this share of the width.
const NAME_SHARE: usize = 4;

/// The columns that a letter takes, with the sign of its loss.
const LETTER: usize = 2;

/// At most `height` lines. `selected` is the event to keep in view and to point at.
pub fn lines(
    lanes: &Lanes,
    selected: Option<usize>,
    (width, height): (usize, usize),
    theme: &Theme,
) -> Vec<Line<'static>> {
    let name_width = lanes.names.iter().map(|name| name.width()).max().unwrap_or(0).min(width / NAME_SHARE);
    let room = width.saturating_sub(name_width + 2);
    let in_words = lanes.columns.iter().map(|it| cell(it, true, theme).0.width() + 1).sum::<usize>() <= room;
    let is_event = |it: &Column| matches!(it.kind, ColumnKind::Operation { .. } | ColumnKind::Sync | ColumnKind::Mark);
    let pointed = lanes.columns.iter().position(|it| is_event(it) && Some(it.event) == selected);
    let focus = pointed.unwrap_or(lanes.columns.len().saturating_sub(1));
    let window = text::window(focus, lanes.columns.len(), if in_words { lanes.columns.len() } else { room / LETTER });

    // Where there are too many lanes, those of a loss or a missing sync stay, and then those nearest the focus.
    let mut by_interest: Vec<_> = window.clone().collect();
    by_interest.sort_by_key(|at| (*at != focus, !is_trouble(&lanes.columns[*at]), at.abs_diff(focus)));
    let mut shown = Vec::new();
    for lane in by_interest.into_iter().filter_map(|at| lanes.columns[at].lane) {
        shown.extend((!shown.contains(&lane)).then_some(lane));
    }
    shown.truncate(height.saturating_sub(usize::from(!in_words)));
    shown.sort();

    let row = |lane: &usize| {
        let mut spans = vec![Span::raw(theme.fit(&lanes.names[*lane], name_width) + " ")];
        for at in window.clone() {
            let column = &lanes.columns[at];
            let (text, style) = cell(column, in_words, theme);
            let length = if in_words { text.width() + 1 } else { LETTER };
            let text = match column.lane {
                Some(own) if own != *lane => String::new(),
                None if column.kind == ColumnKind::Crash && Some(lane) != shown.first() => theme.ours("│"),
                _ => text,
            };
            let rest = Span::styled(theme.ours("─").repeat(length.saturating_sub(text.width())), theme.quiet);
            spans.extend([
                Span::styled(text, if Some(at) == pointed { style.patch(theme.selected) } else { style }),
                rest,
            ]);
        }
        Line::from(spans)
    };
    let legend = (!in_words && height > 0).then(|| legend(&lanes.columns[window.clone()], width, theme));
    shown.iter().map(row).chain(legend).collect()
}

fn is_trouble(column: &Column) -> bool {
    matches!(column.kind, ColumnKind::MissingSync | ColumnKind::Operation { loss: Some(_), .. })
}

fn cell(column: &Column, in_words: bool, theme: &Theme) -> (String, Style) {
    let (sign, word, style) = match &column.kind {
        ColumnKind::Operation { verb, loss } => {
            let verb: String =
                verb.chars().filter(char::is_ascii_graphic).take(if in_words { usize::MAX } else { 1 }).collect();
            let Some((fate, sign)) = *loss else { return (verb, theme.plain) };
            let sign = if fate == Fate::Absent { "✗" } else { sign };
            let word = if in_words { format!(" {}", words::fate(fate).1) } else { String::new() };
            return (format!("{verb}{}{word}", theme.ours(sign)), theme.red);
        }
        ColumnKind::Sync => ("┃", "sync", theme.barrier),
        ColumnKind::Mark => ("◆", "mark", theme.mark),
        ColumnKind::MissingSync => ("▲", "sync here", theme.green),
        ColumnKind::Crash => ("│", "crash", theme.red),
        ColumnKind::Gap => ("…", "", theme.quiet),
    };
    (theme.ours(sign) + if in_words { word } else { "" }, style)
}

/// The words for the signs and letters that are in view.
fn legend(columns: &[Column], width: usize, theme: &Theme) -> Line<'static> {
    let mut columns: Vec<_> = columns.iter().filter(|it| it.kind != ColumnKind::Gap).collect();
    columns.sort_by_key(|it| (!is_trouble(it), matches!(it.kind, ColumnKind::Operation { .. })));
    let mut parts = Vec::new();
    for column in columns {
        let [short, long] = [false, true].map(|in_words| cell(column, in_words, theme).0);
        let part = format!("{short} {}", long.replace(|c: char| !c.is_ascii_alphabetic() && c != ' ', ""));
        parts.extend((!parts.contains(&part)).then_some(part));
    }
    Line::styled(theme.clip(&parts.join("  "), width), theme.quiet)
}
