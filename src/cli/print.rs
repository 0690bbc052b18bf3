//! Reports as lines of plain text.

use super::Common;
use crate::app::{
    Rejudged, StateView, VerdictView,
    bench::Bench,
    doctor::{Finding, Level},
    runs::quote,
    words,
};
use crate::model::{Count, decimal::grouped};
use crate::pool::{BUILT_IN, Fault};
use crate::store::{Entry, Status};
use clap::ValueEnum;
use std::path::Path;
use unicode_width::UnicodeWidthStr;

pub fn stream(status: &Status) -> Vec<String> {
    let (sign, word) = words::conclusion(status.entry.conclusion());
    let lines = words::summary(status).into_iter().map(|(label, text)| format!("  {label:<10}{text}"));
    std::iter::once(format!("{sign} {}: {word}", status.entry.name)).chain(lines).collect()
}

/// What a printed command needs to find the same store.
pub fn store_option(store: &Path) -> String {
    match quote(store) {
        _ if store == Path::new(".tearline") => String::new(),
        word if store.as_os_str().as_encoded_bytes().starts_with(b"-") => format!(" --store={word}"),
        word => format!(" --store {word}"),
    }
}

pub fn next_step(status: &Status, common: &Common) -> Vec<String> {
    let mut lines = Vec::new();
    if status.first_red().is_some() {
        let option = store_option(&common.store);
        lines.push(format!("To see why: tearline explain {}{option}", status.entry.id.short()));
    }
    let totals = &status.entry.totals;
    if totals.unjudged() > totals.by_reason.values().sum::<Count>() && !status.entry.bound_covered {
        lines.push("The same command goes on from here.".into());
    }
    lines
}

pub fn segments(status: &Status) -> Vec<String> {
    let rows = status.segments().enumerate().map(|(index, (outline, tally))| {
        let totals = &tally.totals;
        let counts = [&outline.first, &outline.states, &totals.red, &totals.unjudged()].map(grouped);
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
        [&start[..], &[&entry.totals.states, &entry.totals.red, &entry.totals.unjudged()].map(grouped)].concat()
    });
    columns(&["stream", "name", "verdict", "judge", "tear", "states", "red", "unjudged"], 5, rows)
}

pub fn state(entry: &Entry, view: &StateView) -> Vec<String> {
    let mut lines = vec![format!("{}, segment {}, state {}", entry.name, view.segment, grouped(&view.state))];
    lines.push(format!("  {}", entry.model));
    lines.extend(view.last_mark.iter().map(|mark| format!("  last mark: {mark}")));
    lines.extend(verdict("verdict", &view.verdict));
    lines.extend(view.class_states.iter().map(|states| format!("states in its class: {states}")));
    lines.push(format!("{} (* decides the verdict)", words::count(view.mask.len(), "pending operation")));
    lines.extend(view.mask.iter().enumerate().map(|(at, landed)| {
        let ((sign, fate), star) = (words::fate(landed.fate), if landed.decides { '*' } else { ' ' });
        let tear = landed.tear.as_ref().map(|part| format!(" ({part})")).unwrap_or_default();
        let place = landed.place.as_ref().map(|place| format!(", at {place}")).unwrap_or_default();
        format!("{star} #{at:<3} {sign} {fate:<9}  {}{tear}{place}", landed.purpose)
    }));
    if let Some(output) = view.output.as_ref().filter(|output| !output.is_empty()) {
        lines.push("output".into());
        lines.extend(output.lines().map(|line| format!("  {line}")));
    }
    lines
}

pub fn rejudged(entry: &Entry, rejudged: &Rejudged) -> Vec<String> {
    let mut lines = state(entry, &rejudged.fresh);
    lines.extend(verdict(&format!("stored verdict ({})", entry.profile.backend), &rejudged.stored));
    lines.push(format!("re-judged by the {} judge: {}", rejudged.judge, rejudged.agreement()));
    lines
}

fn verdict(title: &str, view: &VerdictView) -> Vec<String> {
    let (sign, word) = words::standing(view.verdict);
    let mut lines = vec![format!("{title}: {sign} {word}")];
    lines.extend(view.reason.iter().map(|reason| format!("  {reason}")));
    lines.extend(view.recoveries.iter().map(|recovery| format!("  {}: {}", recovery.name, recovery.outcome)));
    lines.extend(view.meanings.iter().map(|meaning| format!("  ✗ {meaning}")));
    lines.extend(view.allowed_bits.iter().map(|name| format!("  {name}, which is allowed")));
    lines
}

pub fn pool_list() -> Vec<String> {
    let scripts = BUILT_IN.iter().map(|script| vec![script.name.into(), script.summary().into()]);
    let faults = Fault::value_variants().iter().map(|fault| vec![fault.name(), fault.meaning()]);
    [columns(&["script", "does"], 2, scripts), vec![String::new()], columns(&["fault", "bug"], 2, faults)].concat()
}

pub fn bench(bench: &Bench) -> Vec<String> {
    let whole = |number: f64| grouped(&Count::from(number as u64));
    let (states, first) = (grouped(&bench.states), grouped(&bench.first_state));
    let mut lines = vec![format!("{}: {states} states from state {first}, in segment {}", bench.name, bench.segment)];
    let rows = bench.judges.iter();
    let rows = rows
        .map(|it| vec![it.kind.into(), it.adapter.clone(), format!("{:.4}", it.seconds), whole(it.states_per_second)]);
    lines.extend(columns(&["judge", "on", "seconds", "states/s"], 2, rows));
    lines.extend((bench.judges.len() > 1).then(|| "They agree on every verdict.".into()));
    if let Some(stream) = &bench.stream {
        let (timed, states, red) = (&stream.timed, grouped(&stream.states), grouped(&stream.red));
        lines.push(String::new());
        lines.push(format!("The whole stream on {}: {states} states, {red} red", timed.adapter));
        let (rate, look_ups) = (whole(timed.states_per_second), stream.look_ups_a_state);
        lines.push(format!("{:.3} s, {rate} states/s, {look_ups:.0} look-ups a state", timed.seconds));
        let seconds = |seconds: Option<f64>| seconds.map_or("no timestamps".into(), |it| format!("{it:.4}"));
        let rows = stream.stages.iter().map(|stage| vec![stage.name.into(), seconds(stage.seconds)]);
        lines.extend(columns(&["stage", "seconds"], 1, rows));
    }
    lines.extend(bench.notes.iter().cloned());
    lines
}

pub fn findings(findings: &[Finding]) -> Vec<String> {
    let sign = |level| match level {
        Level::Ok => '✓',
        Level::Warning => '!',
        Level::Error => '✗',
    };
    findings.iter().map(|it| format!("{} {:<11}{}", sign(it.level), it.subject, it.detail)).collect()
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
