//! All that is known of the selected stream, segment or state.

use super::{lists, panel, theme};
use crate::{
    app::{
        Rejudged, Standing, StateView, VerdictView, prefix_tree,
        words::{self, printable},
    },
    model::{Conclusion, decimal::grouped},
    store::{Entry, Status},
    tui::explorer::{Explorer, Level},
};
use ratatui::{Frame, layout::Rect, style::Style, text::Line, widgets::Paragraph};
use unicode_width::UnicodeWidthStr;

/// Lines, already wrapped to the panel.
struct Page {
    width: usize,
    lines: Vec<Line<'static>>,
}

pub fn draw(frame: &mut Frame, area: Rect, explorer: &Explorer) {
    let Some(status) = explorer.status() else { return frame.render_widget(panel("details", false), area) };
    let mut page = Page { width: area.width.saturating_sub(2).into(), lines: Vec::new() };
    let view = explorer.segment_sight().map(|sight| &sight.view);
    let title = match explorer.level {
        Level::Streams => {
            page.conclusion(status.entry.conclusion());
            words::summary(status).iter().for_each(|(label, text)| page.labelled(label, text));
            let tree = prefix_tree(status, explorer.streams.iter().map(|(status, _)| &**status));
            if !tree.is_empty() {
                page.heading("streams that start alike, and share verdicts");
                tree.iter().for_each(|(branches, text)| page.add(branches, text, theme::PLAIN));
            }
            status.entry.name.clone()
        }
        Level::Segments => {
            page.segment(status, explorer.segment(), view);
            format!("segment {}", explorer.segment())
        }
        Level::States | Level::Details => {
            if let Some(view) = view {
                page.state(&status.entry, view, explorer.rejudged.as_ref());
            }
            format!("state {}", lists::number(view.map_or(&explorer.state, |view| &view.state), 27))
        }
    };
    let height = usize::from(area.height.saturating_sub(2));
    let below = page.lines.len().saturating_sub(height);
    explorer.scroll.set(explorer.scroll.get().min(below));
    let mut block = panel(&title, explorer.level == Level::Details);
    if let more @ 1.. = below - explorer.scroll.get() {
        let key = if explorer.level == Level::States { ", Enter scrolls" } else { "" };
        block = block.title_bottom(Line::from(format!(" ↓ {more} more{key} ")).right_aligned());
    }
    let shown: Vec<_> = page.lines.into_iter().skip(explorer.scroll.get()).take(height).collect();
    frame.render_widget(Paragraph::new(shown).block(block), area);
}

impl Page {
    /// `text` wraps under itself, after `head`.
    fn add(&mut self, head: &str, text: &str, style: Style) {
        let indent = " ".repeat(head.width());
        for (at, part) in wrap(&printable(text), self.width.saturating_sub(indent.len())).iter().enumerate() {
            self.lines.push(Line::styled(format!("{}{part}", if at == 0 { head } else { &indent }), style));
        }
    }

    fn labelled(&mut self, label: &str, text: &str) {
        self.add(&format!("{label:<10}"), text, theme::PLAIN);
    }

    fn heading(&mut self, text: &str) {
        self.lines.push(Line::default());
        self.add("", text, theme::HEADING);
    }

    fn conclusion(&mut self, conclusion: Conclusion) {
        let (sign, word) = words::conclusion(conclusion);
        self.add("", &format!("{sign} {word}"), theme::conclusion(conclusion));
    }

    fn segment(&mut self, status: &Status, index: usize, view: Option<&StateView>) {
        let (outline, totals) = (&status.outlines[index], &status.tallies[index].totals);
        self.conclusion(totals.conclusion());
        self.labelled("from", &format!("state {}", grouped(&outline.first)));
        let counts = [&totals.states, &totals.green, &totals.red, &totals.unjudged()].map(grouped);
        ["states", "green", "red", "unjudged"].iter().zip(&counts).for_each(|(label, text)| self.labelled(label, text));
        let Some(view) = view else { return };
        view.last_mark.iter().for_each(|mark| self.labelled("last mark", mark));
        self.heading(&words::count(view.mask.len(), "pending operation"));
        view.mask.iter().enumerate().for_each(|(at, it)| self.add(&format!("#{at:<3}"), &it.purpose, theme::PLAIN));
    }

    fn state(&mut self, entry: &Entry, view: &StateView, rejudged: Option<&Rejudged>) {
        match rejudged {
            Some(rejudged) => self.side_by_side(entry, rejudged),
            None => {
                self.verdict(&view.verdict);
                self.set_bits(&view.verdict, |name| format!("{name}: {}", entry.profile.meaning(name)));
            }
        }
        self.heading(&words::count(view.mask.len(), "pending operation"));
        for (at, landed) in view.mask.iter().enumerate() {
            let ((sign, fate), star) = (words::fate(landed.fate), if landed.decides { '*' } else { ' ' });
            let tear = landed.tear.as_ref().map(|part| format!(" ({part})")).unwrap_or_default();
            let head = format!("{star}#{at:<2} {sign} {fate:<9} ");
            self.add(&head, &format!("{}{tear}", landed.purpose), theme::fate(landed.fate));
        }
        self.lines.push(Line::default());
        self.labelled("state", &view.state.to_string());
        view.class_states.iter().for_each(|states| self.labelled("class", &format!("{states} alike, as decided by *")));
        view.last_mark.iter().for_each(|mark| self.labelled("last mark", mark));
        if let Some(output) = rejudged.map_or(view, |it| &it.fresh).output.as_ref().filter(|text| !text.is_empty()) {
            self.heading("output");
            output.lines().for_each(|line| self.add("", line, theme::PLAIN));
        }
        if view.verdict.verdict != Standing::Unjudged {
            self.heading("oracle bits (✗ set, - clear)");
            for bit in &entry.profile.bits {
                let set = view.verdict.oracle_bits.contains(&bit.name) || view.verdict.allowed_bits.contains(&bit.name);
                let (sign, style) =
                    if set { ("✗ ", theme::conclusion(Conclusion::Red)) } else { ("- ", theme::PLAIN) };
                self.add(sign, &bit.name, style);
            }
        }
    }

    fn verdict(&mut self, view: &VerdictView) {
        let (sign, word) = words::standing(view.verdict);
        self.add("", &format!("{sign} {word}"), theme::conclusion(view.verdict.conclusion()));
        view.reason.iter().for_each(|reason| self.add("", reason, theme::PLAIN));
        if view.verdict != Standing::Unjudged {
            view.recoveries.iter().for_each(|it| self.add("", &format!("{}: {}", it.name, it.outcome), theme::PLAIN));
        }
    }

    fn set_bits(&mut self, view: &VerdictView, describe: impl Fn(&str) -> String) {
        view.oracle_bits.iter().for_each(|name| self.add("✗ ", &describe(name), theme::conclusion(Conclusion::Red)));
        view.allowed_bits.iter().for_each(|name| self.add("allowed ", &describe(name), theme::PLAIN));
    }

    fn side_by_side(&mut self, entry: &Entry, rejudged: &Rejudged) {
        let conclusion =
            if rejudged.agrees { Conclusion::Green } else { rejudged.conclusion().max(Conclusion::Incomplete) };
        self.add("", rejudged.agreement(), theme::conclusion(conclusion));
        let width = self.width.saturating_sub(1) / 2;
        let column = |title: String, view: &VerdictView| {
            let mut page = Page { width, lines: Vec::new() };
            page.add("", &title, theme::HEADING);
            page.verdict(view);
            page.set_bits(view, str::to_owned);
            page.lines
        };
        let left = column(format!("stored: {}", entry.profile.backend), &rejudged.stored);
        let right = column(format!("re-judged: {}", rejudged.judge), &rejudged.fresh.verdict);
        for at in 0..left.len().max(right.len()) {
            let [left, right] = [&left, &right].map(|lines| lines.get(at).cloned().unwrap_or_default());
            let cell = |line: Line| ratatui::text::Span::styled(lists::fit(&line.to_string(), width), line.style);
            self.lines.push(Line::from(vec![cell(left), "│".into(), cell(right)]));
        }
    }
}

pub fn wrap(text: &str, width: usize) -> Vec<String> {
    textwrap::wrap(text, width.max(1)).into_iter().map(Into::into).collect()
}
