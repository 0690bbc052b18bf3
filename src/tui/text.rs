//! Fits text and lists to the room that there is. All text comes out printable.

use super::action::UserAction;
use super::theme::{Sign, Theme};
use crate::model::{Count, decimal};
use crate::text::words::printable;
use ratatui::style::Style;
use ratatui::text::Span;
use std::ops::Range;
use unicode_width::UnicodeWidthStr;

pub fn wrap(text: &str, width: usize) -> Vec<String> {
    textwrap::wrap(&printable(text), width.max(1)).into_iter().map(Into::into).collect()
}

/// The rows of a list to show, with the selected one in the middle.
pub fn window(selected: usize, length: usize, height: usize) -> Range<usize> {
    let top = selected.saturating_sub(height / 2).min(length.saturating_sub(height));
    top..length.min(top + height)
}

/// Where an action moves the selection of a list, if it is one that does.
pub fn step(at: usize, action: UserAction, length: usize) -> Option<usize> {
    let last = length.saturating_sub(1);
    match action {
        UserAction::Step(by) => Some(at.saturating_add_signed(by as isize).min(last)),
        UserAction::First => Some(0),
        UserAction::Last => Some(last),
        _ => None,
    }
}

/// Whether `text` has each word of a filter, in any case.
pub fn matches(filter: &str, text: &str) -> bool {
    let text = text.to_lowercase();
    filter.to_lowercase().split_whitespace().all(|word| text.contains(word))
}

/// Only none is `0%`, and only all is `100%`.
pub fn percent(part: &Count, whole: &Count) -> String {
    match u32::try_from(part * 100u32 / whole.max(&Count::ONE)).unwrap_or(100) {
        0 if *part != Count::ZERO => "<1%".into(),
        percent => format!("{percent}%"),
    }
}

impl Theme {
    /// Text in exactly `width` columns. The end is kept, since that is where names differ.
    pub fn fit(&self, text: &str, width: usize) -> String {
        self.shorten(text, width, true)
    }

    /// The same, keeping the start.
    pub fn clip(&self, text: &str, width: usize) -> String {
        self.shorten(text, width, false)
    }

    /// A state number, or its end where it is too long.
    pub fn number(&self, state: &Count, width: usize) -> String {
        let text = decimal::grouped(state);
        if text.len() <= width { text } else { self.fit(&text, width) }
    }

    /// It cuts between graphemes, since a joined emoji is narrower than its parts.
    fn shorten(&self, text: &str, width: usize, keep_end: bool) -> String {
        let mut text = printable(text);
        if text.width() > width {
            let span = Span::raw(text);
            let ellipsis = self.sign(Sign::Ellipsis).to_string();
            let mut parts: Vec<_> = span.styled_graphemes(Style::new()).map(|part| part.symbol).collect();
            if keep_end {
                parts.reverse();
            }
            let mut used = 1;
            parts.retain(|part| {
                used += part.width();
                used <= width
            });
            parts.extend((width > 0).then_some(ellipsis.as_str()));
            if keep_end {
                parts.reverse();
            }
            text = parts.concat();
        }
        let padding = " ".repeat(width.saturating_sub(text.width()));
        text + &padding
    }
}
