//! The words and signs that both front ends use. No verdict rests on colour alone.

use super::{cluster, sharing, state::Standing};
use crate::judge::{BLIND, Grain};
use crate::model::{
    Conclusion, Count, Fate, Totals,
    decimal::{self, amount},
};
use crate::store::{Effort, Entry, Status};
use num_integer::Integer;
use num_traits::{FromPrimitive, ToPrimitive};
use std::time::Duration;

const VERSIONS_SHOWN: usize = 6;

pub(super) const NOT_REACHED: &str = "the run stopped before this stream";

/// A control, one of Unicode's for the direction of text, or a character that XML cannot hold.
fn steers(c: char) -> bool {
    let turns = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || turns || matches!(c, '\u{fffe}' | '\u{ffff}')
}

/// JSON with the same meaning, in which nothing can steer a terminal. Only its strings can hold such a character.
pub fn printable_json(json: &str) -> String {
    let escaped = |c: char| if c != '\n' && steers(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    json.chars().map(escaped).collect()
}

/// Text from a user or a program, with whatever could steer a terminal spelled out.
pub fn printable(text: &str) -> String {
    let mut plain = String::new();
    for c in text.chars() {
        match c {
            '\t' => plain.push(' '),
            c if steers(c) => plain.extend(c.escape_default()),
            c => plain.push(c),
        }
    }
    plain
}

/// `1 state`, `1,024 states`.
pub fn count(number: impl Into<Count>, noun: &str) -> String {
    let number = amount(&number.into());
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

pub fn conclusion(conclusion: Conclusion) -> (&'static str, &'static str) {
    match conclusion {
        Conclusion::Green => ("✓", "green"),
        Conclusion::Bounded => ("◇", "bounded"),
        Conclusion::Incomplete => ("◐", "incomplete"),
        Conclusion::Red => ("✗", "red"),
    }
}

pub fn standing(standing: Standing) -> (&'static str, &'static str) {
    if standing == Standing::Unjudged { ("?", "unjudged") } else { conclusion(standing.conclusion()) }
}

pub fn fate(fate: Fate) -> (&'static str, &'static str) {
    match fate {
        Fate::Absent => ("·", "absent"),
        Fate::Torn => ("▌", "torn"),
        Fate::Zeros => ("0", "zeros"),
        Fate::Persisted => ("█", "persisted"),
    }
}

/// The share of states that are judged, rounded down, so that 100 means all.
pub fn percent_judged(totals: &Totals) -> u64 {
    (totals.judged() * 100u32 / &totals.states).to_u64().unwrap_or(0)
}

fn rate(per_second: &Count) -> String {
    format!("{} states/s", decimal::short(per_second))
}

/// States that are settled by class are no measure of throughput, and say so.
pub fn live_rate(entry: &Entry, per_second: &Count) -> String {
    rate(per_second) + if matches!(entry.profile.grain, Grain::Block(_)) { "" } else { " by class" }
}

/// What is left of a run that settles states at a rate.
pub fn left(Entry { totals, effort, .. }: &Entry, per_second: &Count) -> String {
    if let Some(waiting) = cluster::waiting(effort) {
        return waiting;
    }
    match effort.executions_left {
        Some(left) => {
            let time = time_left(left * effort.seconds / effort.executions as f64);
            format!("~{} runs left, {time}", decimal::short(&Count::from_f64(left).unwrap_or_default()))
        }
        None => {
            let seconds = (*per_second != Count::ZERO).then(|| totals.unjudged().div_ceil(per_second));
            format!("time left {}", time_left(seconds.and_then(|seconds| seconds.to_f64()).unwrap_or(f64::INFINITY)))
        }
    }
}

/// The call and file at which the search for classes branched most.
pub fn branches_most(effort: &Effort) -> Option<&String> {
    effort.branches.iter().max_by_key(|(_, times)| **times).map(|(cause, _)| cause)
}

fn time_left(seconds: f64) -> String {
    match seconds {
        seconds if seconds < 100.0 => format!("{:.0} s", seconds.ceil()),
        seconds if seconds < 6e3 => format!("{:.0} min", seconds / 60.0),
        seconds if seconds < 2e5 => format!("{:.0} h", seconds / 3600.0),
        seconds if seconds < 3e7 => format!("{:.0} days", seconds / 86400.0),
        _ => "unknown".into(),
    }
}

/// A stream's result, as labelled lines.
pub fn summary(status: &Status) -> Vec<(&'static str, String)> {
    let (entry, totals, effort) = (&status.entry, &status.entry.totals, &status.entry.effort);
    let mut lines = vec![
        ("stream", format!("{}, {}", entry.id.short(), count(status.outlines.len(), "segment"))),
        ("model", entry.model.to_string()),
        ("judge", format!("{} on {}", entry.profile.backend, entry.profile.adapter)),
        ("states", amount(&totals.states)),
        ("green", amount(&totals.green)),
        ("red", amount(&totals.red)),
    ];
    lines.splice(3..3, cluster::summary(entry));
    if entry.imported {
        let origin = ("imported", "its verdicts come from an export; `tearline rejudge` checks one here".into());
        let commands = sharing::command_lines(entry).into_iter().map(|line| ("command", line));
        lines.splice(3..3, std::iter::once(origin).chain(commands));
    }
    let (warnings, notes): (Vec<_>, Vec<_>) = status.notes().into_iter().partition(|note| note.starts_with(BLIND));
    lines.splice(0..0, warnings.into_iter().map(|warning| ("warning", warning)));
    lines.extend(totals.by_bit.iter().map(|(bit, states)| {
        let name = &entry.profile.bits[*bit].name;
        let is_shown = entry.commands.as_ref().is_some_and(|commands| commands.only_shows(name));
        ("", format!("{} {name}{}", amount(states), if is_shown { " (only shown, not red)" } else { "" }))
    }));
    lines.push(("unjudged", amount(&totals.unjudged())));
    lines.extend(totals.by_reason.iter().map(|(reason, states)| ("", format!("{}: {reason}", amount(states)))));
    lines.extend(
        totals
            .by_status
            .iter()
            .map(|(exit, states)| ("status", format!("{exit} in {}", count(states.clone(), "state")))),
    );
    let earlier = if entry.imported { "imported" } else { "reused" };
    let ways = [(&effort.enumerated, "enumerated"), (&effort.by_class, "by class"), (&status.reused(), earlier)];
    let ways = ways.into_iter().filter(|(states, _)| **states != Count::ZERO);
    lines.extend(ways.map(|(states, way)| ("settled", format!("{} {way}", amount(states)))));
    let mut time = format!("{:.2} s", effort.seconds);
    if effort.enumerated != Count::ZERO {
        time += &format!(", {}", rate(&decimal::per_second(&effort.enumerated, effort.seconds)));
    }
    if effort.executions > 0 {
        time += &format!(", {}", count(effort.executions, "execution"));
    }
    lines.extend((!entry.imported).then_some(("time", time)));
    lines.extend(status.first_red().map(|state| ("first red", format!("state {}", decimal::grouped(&state)))));
    if entry.bound.is_set() {
        let extent = if entry.bound_covered { "all" } else { "not yet all" };
        lines.push(("bound", format!("{extent} {} are judged; this says nothing of the rest", entry.bound)));
    }
    if let (Some(left), Some(cause), false) = (effort.executions_left, branches_most(effort), entry.bound_covered) {
        let left = decimal::short(&Count::from_f64(left).unwrap_or_default());
        lines.push(("left", format!("roughly {left} executions; the search branches most at {cause}")));
    }
    lines.extend(ordered(status).map(|text| ("ordered", text)));
    lines.extend(entry.versions.iter().take(VERSIONS_SHOWN).map(|version| ("version", version.clone())));
    let more = entry.versions.len().checked_sub(VERSIONS_SHOWN + 1);
    lines.extend(more.map(|more| ("version", format!("and {} more, which --json lists", more + 1))));
    lines.extend(notes.into_iter().map(|note| ("note", note)));
    lines
}

fn ordered(status: &Status) -> Option<String> {
    Some(match (status.asks_about_order().then(|| status.ordered_reaches_red())?, status.ordered_red()) {
        (_, Some(state)) => format!("red under --model ordered too, as in state {}", decimal::grouped(&state)),
        (Some(_), _) => "no red state is possible under --model ordered".into(),
        (None, _) => "no red state so far is possible under --model ordered".into(),
    })
}

/// A time as people type it: `90s`, `10m`, `1h 30m`, or a bare number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = if text.parse::<f64>().is_ok() { format!("{text}s") } else { text.to_lowercase() };
    let duration = humantime::parse_duration(&text).ok().filter(|time| !time.is_zero() && time.as_secs() < 1 << 32);
    duration.ok_or("expected a time above zero, such as 500ms, 30s or 10m".into())
}
