//! For each pending operation, the share of red states under each of its fates.

use super::parts::{self, List, Loaded, Sheet, ready};
use crate::inspect::{ColourCounts, Shares};
use crate::model::{Count, decimal};
use crate::tui::theme::{Sign, Theme};
use crate::tui::{Context, Queue, Screen, UserAction, text};
use ratatui::Frame;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};

/// A sign, a percentage, a bar, and the sign of unjudged states.
const COLUMN: usize = 11;

#[derive(Default)]
pub struct ByFate {
    segment: usize,
    shares: Loaded<Vec<(String, Shares)>>,
    list: List,
}

impl Screen for ByFate {
    fn name(&self) -> &'static str {
        "shares"
    }

    fn title(&self) -> String {
        "shares".into()
    }

    fn load(&mut self, context: &mut Context) {
        if self.segment != context.segment {
            *self = Self { segment: context.segment, ..Self::default() };
        }
        let state = context.state.clone();
        context.ask(
            Queue::Read,
            move |opened, _| opened.shares(&state),
            |this: &mut Self, shares, _| {
                this.list.set_length(shares.as_ref().map_or(0, Vec::len));
                this.shares = Some(shares);
            },
        );
    }

    fn progress(&mut self, context: &mut Context) {
        self.load(context);
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, theme: &Theme) {
        let title = "share of red states, by each operation's fate";
        let Some((mut sheet, all)) = Sheet::open(frame, area, theme, title, &self.shares) else { return };
        let Some((_, selected)) = all.get(self.list.selected) else {
            return sheet.top(["No operation is pending in this segment.".into()]);
        };
        let width = sheet.width();
        let whole = fates(selected).into_iter().fold(ColourCounts::default(), |sum, (_, part)| sum.with(part));
        if whole.red == Count::ZERO && whole.unjudged != Count::ZERO {
            let why = "No judged state of this segment is red, so there are no shares yet. Judge the rest, or go to a finding.";
            return sheet.top(parts::wrapped(why, width, theme.incomplete));
        }
        if whole.unjudged != Count::ZERO {
            let judged = text::percent(&whole.judged(), &whole.states());
            let words = format!("Shares are of the judged states: {judged} of the segment, and no fair sample.");
            sheet.top(parts::wrapped(&words, width, theme.incomplete));
        }
        let [absent, torn, persisted] = fates(selected).map(|(name, _)| name);
        sheet.top([Line::styled(format!("{:6}{absent:COLUMN$}{torn:COLUMN$}{persisted:COLUMN$}", ""), theme.heading)]);
        sheet.bottom(details(self.list.selected, selected, width, theme));
        self.list.fill(&mut sheet, theme, |at| {
            let (purpose, shares) = &all[at];
            let mut spans = vec![Span::raw(format!("#{at:<4}"))];
            spans.extend(fates(shares).into_iter().flat_map(|(_, split)| column(split, theme)));
            spans.push(theme.clip(purpose, width.saturating_sub(3 * COLUMN + 7)).into());
            spans
        });
    }

    fn act(&mut self, action: UserAction, _: &mut Context) -> bool {
        self.list.act(action)
    }

    fn click(&mut self, at: Position, _: &mut Context) {
        self.list.click(at);
    }

    fn hints(&self) -> Vec<(&'static str, &'static str)> {
        vec![("bytes", "bytes"), ("source", "source"), ("what-if", "what if")]
    }

    fn event(&self) -> Option<usize> {
        Some(ready(&self.shares)?.get(self.list.selected)?.1.event)
    }
}

fn fates(shares: &Shares) -> [(&'static str, &ColourCounts); 3] {
    [("absent", &shares.absent), ("torn", &shares.torn), ("persisted", &shares.persisted)]
}

fn column(split: &ColourCounts, theme: &Theme) -> Vec<Span<'static>> {
    let states = split.judged();
    if states == Count::ZERO {
        let why = if split.unjudged == Count::ZERO { "-" } else { "unjudged" };
        return vec![Span::styled(format!("{why:COLUMN$}"), theme.quiet)];
    }
    let sign = theme.colour(split.colour());
    let bar = if split.red == Count::ZERO { ' ' } else { theme.bar(decimal::share(&split.red, &states)) };
    let doubt = if split.unjudged == Count::ZERO { "  ".into() } else { format!("+{}", theme.sign(Sign::Unjudged)) };
    let share = Span::styled(format!("{:>5}{doubt}{bar}  ", text::percent(&split.red, &states)), sign.style);
    vec![sign, share]
}

fn details(at: usize, shares: &Shares, width: usize, theme: &Theme) -> Vec<Line<'static>> {
    let room = (width.saturating_sub(COLUMN) / 3).min(50);
    let line = |label: &str, [red, green, unjudged]: [String; 3]| {
        format!("{label:COLUMN$}{red:>room$}{green:>room$}{unjudged:>room$}")
    };
    let head = line(&format!("#{at}"), ["red", "green", "unjudged"].map(Into::into));
    let counts = fates(shares).map(|(name, ColourCounts { red, green, unjudged })| {
        line(name, [red, green, unjudged].map(|count| parts::amount(count, room.saturating_sub(2)))).into()
    });
    [Line::default(), Line::styled(head, theme.heading)].into_iter().chain(counts).collect()
}
