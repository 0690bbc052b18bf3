//! Two states, or two streams, side by side.

use super::lines::{Line, Tone};
use crate::explain::causes::{Difference, same_event};
use crate::inspect::StateView;
use crate::model::decimal::amount;
use crate::model::{Count, Event, Fate};
use crate::store::{Store, StoredStream, find};
use crate::text::words;
use anyhow::{Result, bail};
use serde::Serialize;
use std::sync::Arc;
use unicode_width::UnicodeWidthStr;

/// How many events are shown before a difference, and how many from it on.
const BEFORE: usize = 2;
const FROM: usize = 3;

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub titles: [String; 2],
    pub summary: Vec<String>,
    /// For two streams, the first event that differs at all, and the first that differs in more than bytes and names.
    pub first_difference: Option<usize>,
    pub first_unlike: Option<usize>,
    pub rows: Vec<ComparedRow>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ComparedRow {
    pub label: String,
    pub sides: [String; 2],
    pub differs: bool,
}

/// Opens `STREAM` or `STREAM:STATE`. A name may hold a colon itself.
pub fn find_side(store: &Arc<Store>, text: &str) -> Result<(StoredStream, Option<Count>)> {
    let (status, state) = match (find(store, text), text.rsplit_once(':')) {
        (Err(_), Some((stream, state))) => (find(store, stream)?, Some(state)),
        (status, _) => (status?, None),
    };
    let opened = StoredStream::new(store.clone(), Arc::new(status))?;
    let state = state.map(|state| opened.parse_state(state)).transpose()?;
    Ok((opened, state))
}

pub fn compare(a: (&StoredStream, Option<&Count>), b: (&StoredStream, Option<&Count>)) -> Result<Comparison> {
    match (a.1, b.1) {
        (None, None) => Ok(streams([a.0, b.0])),
        (Some(first), Some(second)) => Ok(states([(a.0, &a.0.state(first)?), (b.0, &b.0.state(second)?)])),
        _ => bail!("compare takes two streams or two states, and not one of each; a state is STREAM:STATE"),
    }
}

fn row(label: impl Into<String>, sides: [String; 2]) -> ComparedRow {
    ComparedRow { label: label.into(), differs: sides[0] != sides[1], sides }
}

fn streams(sides: [&StoredStream; 2]) -> Comparison {
    let [a, b] = sides.map(|side| &side.plan.stream.events);
    let shared = Difference::new(&sides[0].plan, &sides[1].plan);
    let entries = sides.map(|side| &side.status.entry);
    let mut rows = vec![
        row("verdict", entries.map(|entry| words::conclusion(entry.conclusion()).1.into())),
        row("model", entries.map(|entry| entry.model.to_string())),
        row("judge", entries.map(|it| format!("{} {}", it.profile.backend, it.profile.version.short()))),
        row("states", entries.map(|entry| amount(&entry.totals.states))),
        row("red", entries.map(|entry| amount(&entry.totals.red))),
        row("unjudged", entries.map(|entry| amount(&entry.totals.unjudged()))),
        row("events", [a, b].map(|events| events.len().to_string())),
    ];
    let longest = a.len().max(b.len());
    let [first_difference, first_unlike] =
        [shared.same_events, shared.like_events].map(|at| (at < longest).then_some(at));
    let mut summary =
        vec![format!("They start from {} files.", if shared.same_start { "the same" } else { "different" })];
    summary.push(match first_difference {
        None => "Every event is the same.".into(),
        Some(at) => format!("They first differ at event {at}, after {} in common.", words::count(at, "event")),
    });
    if let Some(at) = first_difference.filter(|_| first_difference != first_unlike) {
        let byte = Difference::first_byte(&a[at], &b[at]);
        let what = byte.map_or("a name differs".into(), |byte| format!("the bytes written differ, from offset {byte}"));
        summary.push(match first_unlike {
            Some(unlike) => {
                format!("There only {what}. Apart from bytes and names, they are alike until event {unlike}.")
            }
            None => format!("There only {what}. Apart from bytes and names, they are alike to the end."),
        });
    }
    let (segments, states) = (words::count(shared.segments, "segment"), words::count(shared.states, "state"));
    summary.push(format!("They share {segments}, with {states}."));
    let near = |at: &usize| {
        [first_difference, first_unlike]
            .iter()
            .flatten()
            .any(|first| (first.saturating_sub(BEFORE)..first + FROM).contains(at))
    };
    rows.extend((0..longest).filter(near).map(|at| {
        let describe = |side: &StoredStream| {
            let place = side.plan.stream.sites.of(at).and_then(|site| site.place()).map(|it| format!(", at {it}"));
            let words = (at < side.plan.stream.events.len()).then(|| side.in_words(at));
            words.map_or("(ended)".into(), |words| words + &place.unwrap_or_default())
        };
        ComparedRow { label: format!("event {at}"), sides: sides.map(describe), differs: !is_same(sides, at) }
    }));
    let titles = entries.map(|entry| format!("{} ({})", entry.name, entry.id.short()));
    Comparison { titles, summary, first_difference, first_unlike, rows }
}

fn is_same(sides: [&StoredStream; 2], event: usize) -> bool {
    let [a, b] = sides.map(|side| side.plan.stream.events.get(event));
    a.zip(b).is_some_and(|(a, b)| same_event(a, b))
}

fn states(sides: [(&StoredStream, &StateView); 2]) -> Comparison {
    let verdicts = sides.map(|(_, view)| &view.verdict);
    let or_none = |text: String| if text.is_empty() { "none".into() } else { text };
    let mut rows = vec![
        row("verdict", verdicts.map(|view| words::colour(view.verdict).1.into())),
        row("oracle bits", verdicts.map(|view| or_none(view.oracle_bits.join(", ")))),
        row("allowed bits", verdicts.map(|view| or_none(view.allowed_bits.join(", ")))),
    ];
    rows.extend(
        [0, 1].map(|at| row(verdicts[0].recoveries[at].name, verdicts.map(|it| it.recoveries[at].outcome.clone()))),
    );
    rows.push(row("segment", sides.map(|(_, view)| view.segment.to_string())));
    rows.push(row("last mark", sides.map(|(_, view)| or_none(view.last_mark.clone().unwrap_or_default()))));
    let parts = rows.len();
    let streams = sides.map(|(side, _)| side);
    let end = sides.iter().map(|(side, view)| side.plan.segments[view.segment].cut).max().unwrap_or(0);
    for at in 0..end {
        let [a, b] = sides.map(|(side, view)| fate(side, view, at));
        let on_disk = |fate: &Option<(Fate, String)>| fate.clone().filter(|(fate, _)| *fate != Fate::Absent);
        let differs = match (on_disk(&a), on_disk(&b)) {
            (None, None) => false,
            (Some((Fate::Persisted, _)), Some((Fate::Persisted, _))) => !is_same(streams, at),
            (a, b) => a != b || !is_same(streams, at),
        };
        if differs {
            let cell = |side: &StoredStream, fate: Option<(Fate, String)>| {
                fate.map_or("(no operation)".into(), |(_, fate)| format!("{fate}: {}", side.in_words(at)))
            };
            rows.push(ComparedRow {
                label: format!("event {at}"),
                sides: [cell(streams[0], a), cell(streams[1], b)],
                differs,
            });
        }
    }
    let summary = vec![match rows.len() - parts {
        0 => "The same operations are on disk in both.".into(),
        operations => format!("They differ in {}.", words::count(operations, "operation")),
    }];
    let titles = sides.map(|(side, view)| format!("{}:{}", side.status.entry.name, view.state));
    Comparison { titles, summary, first_difference: None, first_unlike: None, rows }
}

/// What became of an event in a state, if it is an operation, and that in words.
fn fate(side: &StoredStream, view: &StateView, event: usize) -> Option<(Fate, String)> {
    let Event::Operation(_) = side.plan.stream.events.get(event)? else { return None };
    Some(match view.mask.binary_search_by_key(&event, |landed| landed.event).map(|at| &view.mask[at]) {
        Ok(landed) => {
            let tear = landed.tear.as_ref().map(|part| format!(" ({part})")).unwrap_or_default();
            (landed.fate, format!("{}{tear}", words::fate(landed.fate).1))
        }
        Err(_) if event < side.plan.segments[view.segment].cut => (Fate::Persisted, "durable".into()),
        Err(_) => (Fate::Absent, "not yet issued".into()),
    })
}

impl Comparison {
    /// The summary, and then the rows in two columns, with `*` where they differ.
    pub fn lines(&self) -> Vec<Line> {
        let titles = ComparedRow { label: String::new(), sides: self.titles.clone(), differs: false };
        let rows = || [&titles].into_iter().chain(&self.rows);
        let labels = rows().map(|row| row.label.len()).max().unwrap_or(0);
        let left = rows().map(|row| words::printable(&row.sides[0]).width()).max().unwrap_or(0);
        let table = rows().enumerate().map(|(at, ComparedRow { label, sides: [a, b], differs })| {
            let a = words::printable(a);
            let sign = if *differs { '*' } else { ' ' };
            let tone = if at == 0 { Tone::Heading } else { [Tone::Dim, Tone::Plain][usize::from(*differs)] };
            tone.line(format!("{sign} {label:<labels$}  {a}{}  {b}", " ".repeat(left - a.width())))
        });
        let summary = self.summary.iter().map(String::as_str).chain([""]);
        summary.map(|text| Tone::Plain.line(text)).chain(table).collect()
    }
}
