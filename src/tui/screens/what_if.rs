//! A mask to change at will, with the verdict of every choice beside it.

use super::parts::{self, List, Loaded, Sheet, ready};
use crate::inspect::{Flip, WhatIfView};
use crate::model::{Count, Mask};
use crate::text::words::{self, printable};
use crate::tui::theme::Theme;
use crate::tui::{Context, Queue, Screen, UserAction};
use ratatui::Frame;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};

/// A sign for the fate and one for the verdict, with room for brackets.
const CHOICE_WIDTH: usize = 4;
const NUMBER_WIDTH: usize = 6;

#[derive(Default)]
pub struct WhatIf {
    origin: Count,
    /// None until the user changes the origin's. It runs ahead of the trial.
    mask: Option<Mask>,
    trial: Loaded<WhatIfView>,
    list: List,
}

impl WhatIf {
    fn ask(&self, context: &mut Context) {
        let (origin, mask) = (self.origin.clone(), self.mask.clone());
        let row = self.list.selected;
        context.ask(
            Queue::Read,
            move |opened, _| opened.what_if(&origin, mask, row),
            |this: &mut Self, trial, _| {
                this.list.set_length(trial.as_ref().map_or(0, |trial| trial.flips.length));
                this.trial = Some(trial);
            },
        );
    }

    fn flip(&mut self, forward: bool) {
        let Some(trial) = ready(&self.trial) else { return };
        let Some(Flip { choices, .. }) = trial.flips.get(self.list.selected) else { return };
        let mask = self.mask.get_or_insert_with(|| trial.mask.clone());
        let taken = choices.iter().position(|choice| choice.is_in(mask));
        let next = if forward { taken.unwrap_or(0) + 1 } else { taken.map_or(0, |at| at + choices.len() - 1) };
        choices[next % choices.len()].apply(mask);
    }
}

impl Screen for WhatIf {
    fn name(&self) -> &'static str {
        "what-if"
    }

    fn title(&self) -> String {
        "what if".into()
    }

    fn load(&mut self, context: &mut Context) {
        if self.origin != context.state {
            (self.origin, self.mask, self.trial) = (context.state.clone(), None, None);
        }
        self.ask(context);
    }

    fn progress(&mut self, context: &mut Context) {
        self.ask(context);
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, theme: &Theme) {
        let Some((mut sheet, trial)) = Sheet::open(frame, area, theme, "what if", &self.trial) else { return };
        let width = sheet.width();
        let place = match (trial.in_next_segment, trial.state == self.origin) {
            (true, _) => ", the first of the next segment",
            (_, true) => ", the cursor's",
            _ => "",
        };
        let mut head = vec![Span::styled(format!("state {}{place}: ", theme.number(&trial.state, 21)), theme.heading)];
        head.extend(parts::colour(theme, trial.verdict.verdict));
        head.push(format!("  {}", printable(&trial.verdict.oracle_bits.join(", "))).into());
        sheet.top([Line::from(head)]);
        let grounds = parts::grounds(&trial.verdict);
        sheet.top(parts::exactly(3, grounds.iter().flat_map(|it| parts::wrapped(it, width, theme.plain)).collect()));
        sheet.top((trial.flips.length == 0).then(|| "No operation is pending in this segment.".into()));
        let legend = trial.flips.get(self.list.selected).map(|flip| legend(flip, width, theme));
        sheet.bottom(parts::exactly(3, legend.unwrap_or_default()));
        let choices = trial.flips.rows.iter().map(|flip| flip.choices.len()).max().unwrap_or(0);
        let row = |at| trial.flips.get(at).map_or(Vec::new(), |flip| row(flip, &trial.mask, choices, width, theme));
        self.list.fill(&mut sheet, theme, row);
    }

    fn act(&mut self, action: UserAction, context: &mut Context) -> bool {
        match action {
            UserAction::Left => self.flip(false),
            UserAction::Right | UserAction::Own("flip") => self.flip(true),
            UserAction::Own("reset") => self.mask = None,
            UserAction::Deeper => {
                let (origin, mask) = (self.origin.clone(), self.mask.clone());
                context.ask(
                    Queue::Read,
                    move |opened, _| opened.what_if(&origin, mask, 0),
                    |this: &mut Self, trial, context| match trial {
                        Ok(trial) => parts::leave_for(trial.state, context),
                        Err(error) => this.trial = Some(Err(error)),
                    },
                );
                return true;
            }
            _ if self.list.act(action) => {}
            _ => return false,
        }
        self.ask(context);
        true
    }

    fn click(&mut self, at: Position, context: &mut Context) {
        let place = self.list.click(at).and_then(|column| column.checked_sub(1 + NUMBER_WIDTH));
        if let (Some(trial), Some(place)) = (ready(&self.trial), place)
            && let Some(choice) =
                trial.flips.get(self.list.selected).and_then(|it| it.choices.get(place / CHOICE_WIDTH))
        {
            choice.apply(self.mask.get_or_insert_with(|| trial.mask.clone()));
        }
        self.ask(context);
    }

    fn hints(&self) -> Vec<(&'static str, &'static str)> {
        vec![("flip", "flip"), ("open", "go there"), ("reset", "undo all"), ("bytes", "bytes"), ("source", "source")]
    }

    fn event(&self) -> Option<usize> {
        Some(ready(&self.trial)?.flips.get(self.list.selected)?.event)
    }

    fn command(&self, context: &Context) -> Option<Vec<String>> {
        Some(context.show(Some(&ready(&self.trial)?.state)))
    }
}

fn row(flip: &Flip, mask: &[u32], most_choices: usize, width: usize, theme: &Theme) -> Vec<Span<'static>> {
    let number = if flip.part.is_some() { String::new() } else { format!("#{}", flip.operation) };
    let mut spans = vec![Span::raw(format!("{number:<NUMBER_WIDTH$}"))];
    for choice in &flip.choices {
        let [open, close] = if choice.is_in(mask) { ["[", "]"] } else { [" "; 2] };
        let sign = Span::styled(theme.ours(choice.sign), theme.fate(choice.fate));
        spans.extend([open.into(), sign, theme.colour(choice.colour), close.into()]);
    }
    spans.push(" ".repeat((most_choices - flip.choices.len()) * CHOICE_WIDTH + 1).into());
    spans.extend(parts::fate(theme, flip.fate).into_iter().skip(1));
    let name = flip.part.as_ref().map_or_else(|| flip.purpose.clone(), |part| format!("  {part}"));
    spans.push(theme.clip(&name, width.saturating_sub(most_choices * CHOICE_WIDTH + NUMBER_WIDTH + 13)).into());
    spans
}

fn legend(flip: &Flip, width: usize, theme: &Theme) -> Vec<Line<'static>> {
    let choices = flip.choices.iter().map(|choice| {
        let fate = choice.tear.as_deref().unwrap_or(words::fate(choice.fate).1);
        format!("{fate}: {}", words::colour(choice.colour).1)
    });
    let chain = if flip.shared { ". It lands in order with others, which may change too" } else { "" };
    let text = format!("#{} {}{chain}.", flip.operation, choices.collect::<Vec<_>>().join(", "));
    [Line::default()].into_iter().chain(parts::wrapped(&text, width, theme.quiet)).collect()
}
