//! The prefix tree: which streams share their first segments, and so those segments' verdicts.

use crate::model::{Count, decimal};
use crate::store::Status;
use crate::text::words;

/// The tree that holds `own`, as lines, each with the branches drawn before its text. It is empty
/// if no other stream starts alike.
pub fn prefix_tree<'a>(own: &Status, streams: impl Iterator<Item = &'a Status>) -> Vec<(String, String)> {
    let family: Vec<_> = streams.filter(|other| other.outlines[0].key == own.outlines[0].key).collect();
    let mut lines = Vec::new();
    if family.len() > 1 {
        branch(&family, 0, ["", ""], &mut lines);
    }
    lines
}

/// `streams` all have the same segments before `from`. `indents` go before the first line, and before the rest.
fn branch(streams: &[&Status], from: usize, indents: [&str; 2], lines: &mut Vec<(String, String)>) {
    let key = |status: &Status, at: usize| status.outlines.get(at).map(|outline| outline.key);
    let shared = |at: &usize| streams.iter().all(|status| key(status, *at) == key(streams[0], *at));
    let end = (from..streams[0].outlines.len()).find(|at| !shared(at)).unwrap_or(streams[0].outlines.len());
    let states: Count = streams[0].outlines[from..end].iter().map(|outline| &outline.states).sum();
    let noun = if states == 1u32.into() { "state" } else { "states" };
    let stretch = format!("{}, {} {noun}", words::count(end - from, "segment"), decimal::short(&states));

    let (ended, mut rest): (Vec<&Status>, Vec<_>) = streams.iter().partition(|status| status.outlines.len() == end);
    let names: Vec<_> = ended.iter().map(|status| status.entry.name.as_str()).collect();
    let owner = if names.is_empty() { "shared".into() } else { names.join(", ") };
    lines.push((indents[0].into(), format!("{owner}: {stretch}")));
    while let Some(next) = rest.first().map(|status| key(status, end)) {
        let together: Vec<_> = rest.extract_if(.., |status| key(status, end) == next).collect();
        let signs = if rest.is_empty() { ["└ ", "  "] } else { ["├ ", "│ "] };
        let [first, others] = signs.map(|sign| format!("{}{sign}", indents[1]));
        branch(&together, end, [&first, &others], lines);
    }
}
