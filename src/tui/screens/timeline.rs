//! Every event of the stream, with each segment's verdict at its crash point.

use super::lanes;
use super::parts::{self, List, Loaded, Sheet, ready};
use crate::inspect::{EventList, MissingSync, Moment};
use crate::model::{Conclusion, Count, decimal};
use crate::record::EventKind;
use crate::store::Status;
use crate::text::words;
use crate::tui::theme::{Sign, Theme};
use crate::tui::{Context, Queue, Screen, UserAction, text};
use ratatui::Frame;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};
use std::sync::Arc;

/// The lanes take this share of the height.
const LANES_SHARE: usize = 3;

pub struct Events {
    status: Arc<Status>,
    cursor: Count,
    timeline: Loaded<EventList>,
    /// Those that would remove the cursor's finding. None until they are known.
    missing: Option<Vec<MissingSync>>,
    list: List,
}

impl Events {
    pub fn new(context: &Context) -> Self {
        Self {
            status: context.status.clone(),
            cursor: context.state.clone(),
            timeline: None,
            missing: None,
            list: List::default(),
        }
    }

    fn ask(&self, context: &mut Context) {
        let (state, missing) = (self.cursor.clone(), self.missing.clone().unwrap_or_default());
        let row = self.timeline.as_ref().map(|_| self.list.selected);
        context.ask(
            Queue::Read,
            move |opened, _| Ok((opened.status.clone(), opened.timeline(&state, row, &missing)?)),
            |this: &mut Self, answer, _| {
                if let Ok((status, timeline)) = &answer {
                    (this.status, this.list.selected) = (status.clone(), timeline.rows.focus);
                    this.list.set_length(timeline.rows.length);
                }
                this.timeline = Some(answer.map(|(_, timeline)| timeline));
            },
        );
    }
}

impl Screen for Events {
    fn name(&self) -> &'static str {
        "timeline"
    }

    fn title(&self) -> String {
        "timeline".into()
    }

    fn load(&mut self, context: &mut Context) {
        if self.cursor != context.state {
            *self = Self::new(context);
        }
        self.ask(context);
        if self.missing.is_none() {
            let state = self.cursor.clone();
            context.ask(
                Queue::Judge,
                move |opened, stop| opened.missing_syncs(&state, stop),
                |this: &mut Self, missing, context| {
                    this.missing = missing.inspect_err(|error| context.notice(format!("{error:#}"))).ok();
                    this.ask(context);
                },
            );
        }
    }

    fn progress(&mut self, context: &mut Context) {
        self.ask(context);
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, theme: &Theme) {
        let title = format!("timeline, {}", words::count(self.status.outlines.len(), "segment"));
        let Some((mut sheet, timeline)) = Sheet::open(frame, area, theme, &title, &self.timeline) else { return };
        let width = sheet.width().saturating_sub(2);
        sheet.top(strip(timeline, timeline.segment_at(self.list.selected), width, theme));
        let event_at =
            |row| if let Some(Moment::Event { event, .. }) = timeline.rows.get(row) { Some(*event) } else { None };
        let selected = (timeline.rows.first..=self.list.selected).rev().find_map(event_at).or(Some(0));
        let height = (sheet.height() / LANES_SHARE).min(timeline.lanes.names.len() + 1);
        sheet.top(parts::exactly(height, lanes::lines(&timeline.lanes, selected, (sheet.width(), height), theme)));
        sheet.top([Line::styled(theme.sign(Sign::Horizontal).to_string().repeat(sheet.width()), theme.quiet)]);
        self.list.fill(&mut sheet, theme, |row| match timeline.rows.get(row) {
            None => Vec::new(),
            Some(Moment::Cut(index)) => cut(&self.status, *index, row == timeline.crash, width, theme),
            Some(Moment::Event { event, kind, text, fate }) => {
                let (sign, style) = match kind {
                    EventKind::Barrier => (theme.sign(Sign::Barrier), theme.barrier),
                    EventKind::Mark => (theme.sign(Sign::Mark), theme.mark),
                    EventKind::Operation => (' ', if row > timeline.crash { theme.quiet } else { theme.plain }),
                };
                let mut spans = vec![Span::styled(format!("{event:>6} "), theme.quiet)];
                match fate {
                    Some(fate) => spans.extend(parts::fate(theme, *fate)),
                    None => spans.push(Span::styled(format!("{sign:12}"), style)),
                }
                spans.push(Span::styled(theme.clip(text, width.saturating_sub(19)), style));
                spans
            }
        });
    }

    fn act(&mut self, action: UserAction, context: &mut Context) -> bool {
        let Some(timeline) = ready(&self.timeline) else { return parts::swallows(action) };
        let row = self.list.selected;
        let segments = &timeline.segments;
        let (own, next) = (timeline.segment_at(row), timeline.segment_at(row + 1));
        let segment = match action {
            UserAction::Deeper => {
                let red = self.status.tallies[own].first_red.clone().unwrap_or_default();
                let stays = segments[own].0 == timeline.crash;
                parts::leave_for(
                    if stays { self.cursor.clone() } else { red + &self.status.outlines[own].first },
                    context,
                );
                return true;
            }
            UserAction::Left => Some(own.saturating_sub(1)),
            UserAction::Right => Some(next.min(segments.len() - 1)),
            UserAction::NextRed | UserAction::PreviousRed => {
                let from = if matches!(action, UserAction::NextRed) { next + segments.len() - 1 } else { own };
                match parts::seek(from, segments.len(), action, |at| segments[at].1 == Conclusion::Red) {
                    None => return false,
                    found => found,
                }
            }
            _ if self.list.act(action) => None,
            _ => return false,
        };
        self.list.selected = segment.map_or(self.list.selected, |segment| segments[segment].0);
        self.ask(context);
        true
    }

    fn click(&mut self, at: Position, context: &mut Context) {
        self.list.click(at);
        self.ask(context);
    }

    fn hints(&self) -> Vec<(&'static str, &'static str)> {
        vec![("open", "go there"), ("next-red", "next red segment"), ("bytes", "bytes"), ("source", "source")]
    }

    fn event(&self) -> Option<usize> {
        match ready(&self.timeline)?.rows.get(self.list.selected)? {
            Moment::Event { event, .. } => Some(*event),
            Moment::Cut(_) => None,
        }
    }
}

/// The whole stream in one line, each sign the worst of its segments, and a pointer to the selected one.
fn strip(timeline: &EventList, selected: usize, width: usize, theme: &Theme) -> [Line<'static>; 2] {
    let each = timeline.segments.len().div_ceil(width.max(1));
    let worst = timeline.segments.chunks(each).filter_map(|part| part.iter().map(|(_, it)| *it).max());
    let signs = [Span::raw(" ")].into_iter().chain(worst.map(|conclusion| theme.verdict(conclusion)));
    [signs.collect(), format!(" {}{}", " ".repeat(selected / each), theme.sign(Sign::Pointer)).into()]
}

fn cut(status: &Status, index: usize, is_crash: bool, width: usize, theme: &Theme) -> Vec<Span<'static>> {
    let (outline, totals) = (&status.outlines[index], &status.tallies[index].totals);
    let (rule, style) = if is_crash { (Sign::Heavy, theme.heading) } else { (Sign::Horizontal, theme.quiet) };
    let rule = |length| Span::styled(theme.sign(rule).to_string().repeat(length), style);
    let noun = if outline.states == Count::ONE { "state" } else { "states" };
    let mut text = format!(" segment {index}: {} {noun}", decimal::short(&outline.states));
    for (count, word) in [(&totals.red, "red"), (&totals.unjudged(), "unjudged")] {
        if *count != Count::ZERO {
            text += &format!(", {} {word}", text::percent(count, &totals.states));
        }
    }
    text += if is_crash { "; the cursor's crash " } else { " " };
    let sign = theme.verdict(totals.conclusion());
    let rest = width.saturating_sub(text.len() + 8);
    let text = Span::styled(text, sign.style);
    vec![rule(6), " ".into(), sign, text, rule(rest)]
}
