//! A stream's result as labelled lines, for the command line and the explorer.

use super::progress::rate;
use super::{unfinished, workers};
use crate::model::Count;
use crate::model::decimal::{self, amount};
use crate::record::guest::Timing;
use crate::search::Note;
use crate::store::{self, AcceptedFinding, Status, StreamEntry};
use crate::text::words::count;

const VERSIONS_SHOWN: usize = 6;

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
    lines.splice(2..2, covers(entry).map(|text| ("covers", text)));
    let after_judge = lines.len() - 3;
    lines.splice(after_judge..after_judge, workers::worker_lines(entry));
    if entry.imported {
        let is_test = entry.commands.as_ref().is_some_and(|commands| commands.are_closures);
        let check = if is_test { "only its test can judge one again" } else { "`tearline rejudge` checks one here" };
        let origin = ("imported", format!("its verdicts come from an export; {check}"));
        let commands = store::command_lines(entry).into_iter().map(|line| ("command", line));
        lines.splice(after_judge..after_judge, std::iter::once(origin).chain(commands));
    }
    let (warnings, notes): (Vec<_>, Vec<_>) = status.notes().into_iter().partition(Note::is_warning);
    lines.splice(0..0, warnings.into_iter().map(|warning| ("warning", warning.into())));
    lines.extend(totals.by_bit.iter().map(|(bit, states)| {
        let name = &entry.profile.bits[*bit].name;
        let is_shown = entry.commands.as_ref().is_some_and(|commands| commands.only_shows(name));
        ("", format!("{} {name}{}", amount(states), if is_shown { " (only shown, not red)" } else { "" }))
    }));
    lines.extend(entry.acceptance.findings.iter().map(|AcceptedFinding { id, reason, headline }| match headline {
        Some(headline) => ("accepted", format!("{id}, {headline} ({reason})")),
        None => ("accepted", format!("{id} was not found: it is fixed, or its code or symptoms have changed")),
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
    lines.extend(unfinished::lines(status));
    lines.extend(ordered(status).map(|text| ("ordered", text)));
    lines.extend(entry.versions.iter().take(VERSIONS_SHOWN).map(|version| ("version", version.clone())));
    let more = entry.versions.len().checked_sub(VERSIONS_SHOWN + 1);
    lines.extend(more.map(|more| ("version", format!("and {} more, which --json lists", more + 1))));
    lines.extend(notes.into_iter().map(|note| ("note", note.into())));
    lines
}

/// What a pass is a pass of.
fn covers(entry: &StreamEntry) -> Option<String> {
    let commands = entry.commands.as_ref()?;
    let crashes = match commands.later_crashes {
        0 => "one crash".into(),
        later => format!("up to {} crashes in a row", later + 1),
    };
    let then = if commands.then.is_some() { ", and carrying on" } else { "" };
    let on = commands.file_system.as_ref().map(|it| format!(", on {} in {} timings", it.name, Timing::ALL.len()));
    let then = format!("{then}{}", on.unwrap_or_default());
    Some(format!("{crashes}{then}; {}", if commands.fail_calls { "each call fails in turn" } else { "no call fails" }))
}

fn ordered(status: &Status) -> Option<String> {
    Some(match (status.asks_about_order().then(|| status.ordered_reaches_red())?, status.ordered_red()) {
        (_, Some(state)) => format!("red under --model ordered too, as in state {}", decimal::grouped(&state)),
        (Some(_), _) => "no red state is possible under --model ordered".into(),
        (None, _) => "no red state so far is possible under --model ordered".into(),
    })
}
