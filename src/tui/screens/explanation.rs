//! The findings, the advice, and the proof when it comes.

use super::parts::{self, List, Loaded, Sheet, ready};
use crate::explain::explanation::{Explanation, PROOF_BUDGET, Proof};
use crate::model::Count;
use crate::search::all_cores;
use crate::tui::theme::Theme;
use crate::tui::{Context, Queue, Screen, UserAction, text};
use ratatui::Frame;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};

#[derive(Default)]
pub struct Explaining {
    explanation: Loaded<Explanation>,
    proving: bool,
    failure: Option<String>,
    /// For each line as last wrapped, the example of the finding that it is part of.
    examples: Vec<Option<Count>>,
    list: List,
}

impl Explaining {
    fn nearest_example(&self) -> Option<&Count> {
        self.examples.iter().skip(self.list.selected).chain(self.examples.iter().rev()).flatten().next()
    }

    fn prove(&mut self, context: &mut Context) {
        let Some(mut explanation) = ready(&self.explanation).filter(|it| it.needs_proof()).cloned() else { return };
        (self.proving, self.failure) = (true, None);
        context.ask(
            Queue::Judge,
            move |opened, stop| opened.prove(&mut explanation, PROOF_BUDGET, all_cores(), stop).map(|()| explanation),
            |this: &mut Self, proved, _| {
                this.proving = false;
                match proved {
                    Ok(explanation) => this.explanation = Some(Ok(explanation)),
                    Err(error) => this.failure = Some(format!("no proof: {error:#}")),
                }
            },
        );
    }
}

impl Screen for Explaining {
    fn name(&self) -> &'static str {
        "explain"
    }

    fn title(&self) -> String {
        "explanation".into()
    }

    fn load(&mut self, context: &mut Context) {
        if ready(&self.explanation).is_some() {
            return self.prove(context);
        }
        context.ask(
            Queue::Judge,
            |opened, stop| opened.explain(None, stop),
            |this: &mut Self, explanation, context| {
                this.explanation = Some(explanation);
                this.prove(context);
            },
        );
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, theme: &Theme) {
        let Some((mut sheet, explanation)) = Sheet::open(frame, area, theme, "explanation", &self.explanation) else {
            return;
        };
        let width = sheet.width().saturating_sub(2);
        // The proof's own lines come last, and so are often out of sight.
        let proof = match &explanation.proof {
            None => None,
            _ if self.proving => Some(("Judging the stream with the advised barriers…", theme.notice)),
            Some(Proof::Green(_)) => Some(("✓ With the advised barriers, every state is green.", theme.green)),
            Some(Proof::Red(_)) => Some(("✗ With the advised barriers, some states are still red.", theme.red)),
            Some(_) => Some(("? The advice is not proved.", theme.incomplete)),
        };
        sheet.bottom(proof.map(|(words, style)| Line::styled(theme.ours(words), style)));
        sheet.bottom(self.failure.iter().flat_map(|failure| parts::wrapped(failure, width, theme.notice)));
        let mut rows = Vec::new();
        let mut example = None;
        self.examples.clear();
        for line in explanation.lines() {
            let words = line.text.trim_start_matches(' ');
            let indent = &line.text[..line.text.len() - words.len()];
            if indent.is_empty() {
                example = line.state.clone();
            }
            for part in text::wrap(&theme.signed(words), width.saturating_sub(indent.len())) {
                rows.push(Span::styled(format!("{indent}{part}"), theme.tone(line.tone)));
                self.examples.push(example.clone());
            }
        }
        self.list.set_length(rows.len());
        self.list.fill(&mut sheet, theme, |at| vec![rows[at].clone()]);
    }

    fn act(&mut self, action: UserAction, context: &mut Context) -> bool {
        let row = self.list.selected;
        let examples = &self.examples;
        match action {
            UserAction::Deeper => match self.nearest_example() {
                Some(state) => parts::leave_for(state.clone(), context),
                None => context.notice("there is no finding to go to"),
            },
            UserAction::NextRed | UserAction::PreviousRed => {
                let starts = |at: usize| examples[at].is_some() && (at == 0 || examples[at - 1] != examples[at]);
                self.list.selected = parts::seek(row, examples.len(), action, starts).unwrap_or(row);
            }
            UserAction::Rejudge => {
                *self = Self::default();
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
        vec![("open", "example"), ("next-red", "next finding"), ("source", "source"), ("rejudge", "again")]
    }

    fn event(&self) -> Option<usize> {
        let example = self.nearest_example()?;
        let finding = ready(&self.explanation)?.findings.iter().find(|finding| finding.example == *example)?;
        Some(finding.missing.last().or(finding.crash_after.as_ref())?.event)
    }

    fn command(&self, context: &Context) -> Option<Vec<String>> {
        Some(vec!["explain".into(), context.status.entry.id.short()])
    }
}
