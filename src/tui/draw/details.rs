//! All that is known of the selected stream, segment or state.

use crate::inspect::{OperationView, Rejudged, StateView, VerdictView};
use crate::model::decimal::{amount, grouped};
use crate::model::{Colour, Conclusion};
use crate::report::{self, prefix_tree};
use crate::store::{BookmarkPlace, Status, StreamEntry};
use crate::text::words;
use crate::tui::explorer::{ClickTarget, Explorer, Level};
use crate::tui::page::TextPage;
use crate::tui::text;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

/// The prefix tree has room for this many streams besides the selected one.
const RELATIVES: usize = 24;

/// How many lost operations lead a red state, lines of a command's output, and of each side of a dump's difference.
const LOSSES_SHOWN: usize = 3;
const OUTPUT_SHOWN: usize = 3;
const DIFF_SHOWN: usize = 2;

pub fn draw(frame: &mut Frame, area: Rect, explorer: &mut Explorer) {
    let theme = &explorer.preferences.theme;
    let mut page = TextPage::new(theme, area);
    page.scroll_key = Some(explorer.preferences.keymap.way("details-down"));
    let view = explorer.segment_window().map(|window| &window.view);
    let title = match (explorer.status(), explorer.level) {
        (None, _) => {
            page.add("", &nothing(explorer), theme.plain);
            "details".into()
        }
        (Some(status), Level::Streams) => {
            stream(&mut page, status, explorer);
            theme.fit(&status.entry.name, page.width.saturating_sub(2)).trim_end().into()
        }
        (Some(status), Level::Segments) => {
            segment(&mut page, status, explorer.segment(), view);
            format!("segment {}", explorer.segment())
        }
        (Some(status), Level::States | Level::Details) => {
            view.into_iter().for_each(|view| state(&mut page, &status.entry, view, explorer));
            format!("state {}", theme.number(view.map_or(&explorer.state, |view| &view.state), 27))
        }
    };
    page.draw(frame, &title, explorer.level == Level::Details, &mut explorer.scroll);
    explorer.targets.push((area, ClickTarget::Panel(Level::Details)));
}

fn nothing(explorer: &Explorer) -> String {
    let way = |name| explorer.preferences.keymap.way(name);
    match &explorer.streams {
        streams if !streams.all.is_empty() => format!("No stream passes the filter; {} clears it.", way("back")),
        streams if streams.loaded && !explorer.is_running() => format!("No stream yet; {} starts a run.", way("start")),
        _ => String::new(),
    }
}

fn conclusion(page: &mut TextPage, conclusion: Conclusion) {
    let (sign, word) = words::conclusion(conclusion);
    page.add(&format!("{sign} "), word, page.theme.conclusion(conclusion));
}

fn consent(page: &mut TextPage, explorer: &Explorer) {
    if explorer.stream_window().is_some_and(|window| !window.may_run) {
        let way = explorer.preferences.keymap.way("consent");
        page.add("", &format!("Its commands wait for your consent: {way}"), page.theme.notice);
    }
}

fn stream(page: &mut TextPage, status: &Status, explorer: &Explorer) {
    conclusion(page, status.entry.conclusion());
    if explorer.has_red() {
        let way = |name| explorer.preferences.keymap.way(name);
        page.add("", &format!("{} shows why, and {} the segments.", way("open"), way("right")), page.theme.focus);
    }
    consent(page, explorer);
    report::summary(status).iter().for_each(|(label, text)| page.labelled(label, text));
    let all = explorer.streams.all.iter().map(|row| &*row.status);
    let mut family: Vec<_> = all.filter(|other| other.outlines[0].key == status.outlines[0].key).collect();
    let count = family.len();
    let own = family.iter().position(|other| std::ptr::eq(*other, status)).unwrap_or(0);
    let tree = prefix_tree(status, family.drain(text::window(own, count, RELATIVES + 1)));
    if !tree.is_empty() {
        page.heading("streams that start alike, and share verdicts");
        tree.iter().for_each(|(branches, text)| page.add(branches, text, page.theme.plain));
    }
    if !family.is_empty() {
        page.add("", &format!("and {} more", family.len()), page.theme.quiet);
    }
}

fn segment(page: &mut TextPage, status: &Status, index: usize, view: Option<&StateView>) {
    let (outline, totals) = (&status.outlines[index], &status.tallies[index].totals);
    conclusion(page, totals.conclusion());
    page.labelled("from", &format!("state {}", grouped(&outline.first)));
    let counts = [&totals.states, &totals.green, &totals.red, &totals.unjudged()].map(amount);
    ["states", "green", "red", "unjudged"].iter().zip(&counts).for_each(|(label, text)| page.labelled(label, text));
    let Some(view) = view else { return };
    view.last_mark.iter().for_each(|mark| page.labelled("last mark", mark));
    page.heading(&words::count(view.mask.len(), "pending operation"));
    view.mask.iter().enumerate().for_each(|(at, it)| page.add(&format!("#{at:<2} "), &it.purpose, page.theme.plain));
}

fn state(page: &mut TextPage, entry: &StreamEntry, view: &StateView, explorer: &Explorer) {
    let theme = page.theme;
    let rejudged = explorer.rejudged.as_ref();
    if let Some(note) = explorer.note_at(&BookmarkPlace::State(view.state.clone())) {
        page.add("★ ", if note.is_empty() { "bookmarked" } else { note }, theme.mark);
    }
    match rejudged {
        Some(rejudged) => side_by_side(page, entry, rejudged),
        None => {
            // Only a re-judge can bring another judge's bits, and that shows names alone.
            let allowed = view.verdict.allowed_bits.iter().map(|bit| format!("{bit}: {}", entry.profile.meaning(bit)));
            verdict(page, &view.verdict, &view.verdict.meanings, &allowed.collect::<Vec<_>>());
        }
    }
    consent(page, explorer);
    if view.verdict.verdict == Colour::Red && rejudged.is_none() && explorer.filters[2].is_empty() {
        trouble(page, view);
    }
    operations(page, view, &explorer.filters[2]);
    page.blank();
    page.labelled("state", &view.state.to_string());
    view.class_states.iter().for_each(|states| page.labelled("class", &format!("{states} alike, as decided by *")));
    view.last_mark.iter().for_each(|mark| page.labelled("last mark", mark));
    if let Some(output) = rejudged.map_or(view, |it| &it.fresh).output.as_ref().filter(|text| !text.is_empty()) {
        page.heading("output");
        output.lines().for_each(|line| page.add("", line, theme.plain));
    }
    if view.verdict.verdict != Colour::Unjudged {
        page.heading(&theme.ours("oracle bits (✗ set, - clear)"));
        for bit in &entry.profile.bits {
            let set = view.verdict.oracle_bits.contains(&bit.name) || view.verdict.allowed_bits.contains(&bit.name);
            let (sign, style) = if set { ("✗ ", theme.red) } else { ("- ", theme.plain) };
            page.add(sign, &bit.name, style);
        }
    }
}

fn operations(page: &mut TextPage, view: &StateView, filter: &str) {
    let filtered = if filter.is_empty() { String::new() } else { format!(", those with /{filter}") };
    page.heading(&(words::count(view.mask.len(), "pending operation") + &filtered));
    view.mask.iter().enumerate().for_each(|(at, landed)| operation(page, at, landed, filter));
}

fn operation(page: &mut TextPage, at: usize, landed: &OperationView, filter: &str) {
    let star = if landed.decides { '*' } else { ' ' };
    let head = format!("{star}#{at:<2} {} {:<9} ", landed.sign, words::fate(landed.fate).1);
    let what = landed.in_words();
    if text::matches(filter, &format!("{head}{what}")) {
        page.add(&head, &what, page.theme.fate(landed.fate));
    }
}

/// What was lost, and what the commands made of it.
fn trouble(page: &mut TextPage, view: &StateView) {
    let losses: Vec<_> = view.losses().collect();
    if !losses.is_empty() && losses.len() < view.mask.len() {
        page.add("", "what decides it", page.theme.heading);
        losses.iter().take(LOSSES_SHOWN).for_each(|(at, landed)| operation(page, *at, landed, ""));
        let more = losses.len().checked_sub(LOSSES_SHOWN + 1).map(|more| format!("and {} more", more + 1));
        more.iter().for_each(|more| page.add("", more, page.theme.quiet));
    }
    let complaints = view.complaints(OUTPUT_SHOWN).into_iter().map(|(name, lines)| (format!("--{name} says"), lines));
    for (heading, lines) in
        complaints.chain(view.diff.iter().map(|diff| ("the dump differs".into(), diff.lines(DIFF_SHOWN))))
    {
        page.add("", &heading, page.theme.heading);
        lines.iter().for_each(|line| page.add("", line, page.theme.plain));
    }
}

fn verdict(page: &mut TextPage, view: &VerdictView, red_bits: &[String], allowed_bits: &[String]) {
    let theme = page.theme;
    let word = words::colour(view.verdict).1;
    let sign = theme.colour(view.verdict);
    page.lines.push(Line::styled(format!("{sign} {word}"), sign.style));
    view.reason.iter().for_each(|reason| page.add("", reason, theme.plain));
    if view.verdict != Colour::Unjudged {
        view.outcomes().iter().for_each(|outcome| page.add("", outcome, theme.plain));
    }
    red_bits.iter().for_each(|bit| page.add("✗ ", bit, theme.red));
    allowed_bits.iter().for_each(|bit| page.add("allowed ", bit, theme.plain));
}

fn side_by_side(page: &mut TextPage, entry: &StreamEntry, rejudged: &Rejudged) {
    let theme = page.theme;
    let width = page.width.saturating_sub(1) / 2;
    let conclusion =
        if rejudged.agrees { Conclusion::Green } else { rejudged.conclusion().max(Conclusion::Incomplete) };
    page.add("", rejudged.agreement(), theme.conclusion(conclusion));
    let column = |title: String, view: &VerdictView| {
        let mut column = TextPage::new(theme, Rect::ZERO);
        column.width = width;
        column.heading(&title);
        verdict(&mut column, view, &view.oracle_bits, &view.allowed_bits);
        column.lines
    };
    let left = column(format!("stored: {}", entry.profile.backend), &rejudged.stored);
    let right = column(format!("re-judged: {}", rejudged.judge), &rejudged.fresh.verdict);
    for at in 0..left.len().max(right.len()) {
        let [left, right] = [&left, &right].map(|lines| lines.get(at).cloned().unwrap_or_default());
        let cell = |line: Line| Span::styled(theme.clip(&line.to_string(), width), line.style);
        page.lines.push(Line::from(vec![cell(left), theme.ours("│").into(), cell(right)]));
    }
}
