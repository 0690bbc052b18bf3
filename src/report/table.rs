//! Streams and segments as tables of plain text.

use crate::model::decimal::amount;
use crate::store::Status;
use crate::text::words;
use unicode_width::UnicodeWidthStr;

pub fn segments(status: &Status) -> Vec<String> {
    let rows = status.segments().enumerate().map(|(index, (outline, tally))| {
        let totals = &tally.totals;
        let counts = [&outline.first, &outline.states, &totals.red, &totals.unjudged()].map(amount);
        let start =
            [words::conclusion(totals.conclusion()).0.into(), index.to_string(), outline.operations.to_string()];
        [&start[..], &counts].concat()
    });
    let mut lines = columns(&["", "segment", "operations", "first state", "states", "red", "unjudged"], 1, rows);
    lines.insert(0, String::new());
    lines
}

/// Streams, each with whether it is the latest under its name.
pub fn table<'a>(streams: impl Iterator<Item = (&'a Status, bool)>) -> Vec<String> {
    let rows = streams.map(|(Status { entry, .. }, latest)| {
        let (sign, word) = words::conclusion(entry.conclusion());
        let origin = if entry.imported { " (imported)" } else { "" };
        let name = format!("{}{origin}{}", words::printable(&entry.name), if latest { "" } else { " (replaced)" });
        let tear = format!("{:?}/{}", entry.model.tear, entry.model.sector_bytes).to_lowercase();
        let start = [entry.id.short(), name, format!("{sign} {word}"), entry.profile.backend.clone(), tear];
        [&start[..], &[&entry.totals.states, &entry.totals.red, &entry.totals.unjudged()].map(amount)].concat()
    });
    columns(&["stream", "name", "verdict", "judge", "tear", "states", "red", "unjudged"], 5, rows)
}

/// The first `texts` columns are set left, and the numbers after them right.
pub fn columns(heads: &[&str], texts: usize, rows: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    let rows: Vec<Vec<String>> = std::iter::once(heads.iter().map(ToString::to_string).collect()).chain(rows).collect();
    let widest = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths: Vec<_> = (0..heads.len()).map(widest).collect();
    let cell = |(column, text): (usize, &String)| {
        let padding = " ".repeat(widths[column] - text.width());
        if column < texts { format!("{text}{padding}") } else { format!("{padding}{text}") }
    };
    rows.iter().map(|row| row.iter().enumerate().map(cell).collect::<Vec<_>>().join("  ")).collect()
}
