//! The pinned state beside the cursor's, or their two streams.

use super::parts::{self, List, Loaded, Sheet};
use crate::explain::explanation::{self, Comparison};
use crate::store::StoredStream;
use crate::tui::theme::{Sign, Theme};
use crate::tui::{Context, Queue, Screen, UserAction, text};
use ratatui::Frame;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};

#[derive(Default)]
pub struct Compare {
    /// Until the user chooses, streams are compared if they are two, and otherwise states.
    streams: Option<bool>,
    comparison: Loaded<Comparison>,
    list: List,
}

impl Compare {
    fn pin(context: &mut Context) {
        context.pin();
        context.close();
        context.notice("pinned; go to another state or stream, and compare again");
    }
}

/// The row of the event at which two streams part, or else the first row that differs.
fn first_difference(Comparison { rows, first_difference, .. }: &Comparison) -> Option<usize> {
    let parting = first_difference.map(|event| format!("event {event}"));
    rows.iter().position(|row| parting.as_ref().map_or(row.differs, |label| row.label == *label))
}

impl Screen for Compare {
    fn name(&self) -> &'static str {
        "compare"
    }

    fn title(&self) -> String {
        "compare".into()
    }

    fn load(&mut self, context: &mut Context) {
        let Some((status, pinned)) = context.pinned.clone() else { return Self::pin(context) };
        // The pin keeps the totals of its moment, and the stream may have been judged further since.
        let status = context.streams.iter().find(|it| it.entry.id == status.entry.id).cloned().unwrap_or(status);
        let same = status.entry.id == context.status.entry.id;
        let states = !*self.streams.get_or_insert(!same);
        let (store, cursor) = (context.store.clone(), context.state.clone());
        self.comparison = None;
        context.ask(
            Queue::Read,
            move |opened, _| {
                let other = (!same).then(|| StoredStream::new(store, status)).transpose()?;
                let left = (other.as_ref().unwrap_or(opened), states.then_some(&pinned));
                explanation::compare(left, (opened, states.then_some(&cursor)))
            },
            |this: &mut Self, comparison, _| {
                let first = comparison.as_ref().ok().and_then(first_difference);
                (this.list.selected, this.comparison) = (first.unwrap_or(0), Some(comparison));
            },
        );
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, theme: &Theme) {
        let title = if self.streams == Some(true) { "two streams" } else { "two states" };
        let Some((mut sheet, comparison)) = Sheet::open(frame, area, theme, title, &self.comparison) else { return };
        let width = sheet.width();
        let summary = comparison.summary.iter().flat_map(|line| parts::wrapped(line, width, theme.plain));
        sheet.top(summary.take(sheet.height() / 2).chain([Line::default()]));
        let label = comparison.rows.iter().map(|row| row.label.len()).max().unwrap_or(0).min(width / 3);
        let side = width.saturating_sub(label + 8) / 2;
        let columns = |mark: char, name: &str, [left, right]: [&str; 2]| {
            let name = theme.clip(name, label);
            let bar = theme.sign(Sign::Vertical);
            format!("{mark} {name} {} {bar} {}", theme.clip(left, side), theme.clip(right, side))
        };
        let titles = comparison.titles.each_ref().map(|title| theme.fit(title, side));
        let heads = [["pinned", "cursor"], titles.each_ref().map(String::as_str)];
        sheet.top(heads.map(|heads| theme.row(false, vec![Span::styled(columns(' ', "", heads), theme.heading)])));
        // The selected row is given whole, since the columns may cut it.
        let whole =
            comparison.rows.get(self.list.selected).map(|row| format!("{}: {}", row.label, row.sides.join(" | ")));
        let whole =
            text::wrap(&whole.unwrap_or_default(), width).into_iter().map(|line| Line::styled(line, theme.quiet));
        sheet.bottom(parts::exactly(3, whole.collect()));
        self.list.set_length(comparison.rows.len());
        self.list.fill(&mut sheet, theme, |at| {
            let row = &comparison.rows[at];
            let (mark, style) = if row.differs { ('*', theme.plain) } else { (' ', theme.quiet) };
            vec![Span::styled(columns(mark, &row.label, row.sides.each_ref().map(String::as_str)), style)]
        });
    }

    fn act(&mut self, action: UserAction, context: &mut Context) -> bool {
        match action {
            UserAction::Own("pin") => Self::pin(context),
            UserAction::Own("states-or-streams") => {
                self.streams = self.streams.map(|streams| !streams);
                self.load(context);
            }
            _ => return self.list.act(action),
        }
        true
    }

    fn click(&mut self, at: Position, _: &mut Context) {
        self.list.click(at);
    }

    fn hints(&self) -> Vec<(&'static str, &'static str)> {
        let other = if self.streams == Some(true) { "states" } else { "streams" };
        vec![("pin", "pin this one"), ("states-or-streams", other), ("next-red", "next red")]
    }

    fn command(&self, context: &Context) -> Option<Vec<String>> {
        let (status, pinned) = context.pinned.as_ref()?;
        let sides = [(status, pinned), (&context.status, &context.state)].map(|(status, state)| {
            let id = status.entry.id.short();
            if self.streams == Some(true) { id } else { format!("{id}:{state}") }
        });
        Some(["compare".into()].into_iter().chain(sides).collect())
    }
}
