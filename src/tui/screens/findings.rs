//! A red stream's findings, and of the selected one: what is to blame, the error, the fix and a picture.

use super::lanes;
use super::parts::{self, List, Loaded, Sheet, ready};
use crate::explain::explanation::{Explanation, Finding, Rerun};
use crate::inspect::Lanes;
use crate::judge::command::SequelStep;
use crate::model::{Count, Fate, decimal};
use crate::text::words;
use crate::tui::theme::{Sign, Theme};
use crate::tui::{Context, Queue, Screen, UserAction, text};
use ratatui::Frame;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use std::collections::BTreeSet;

const LABEL: usize = 8;

#[derive(Default)]
pub struct Findings {
    /// With a picture for each finding.
    loaded: Loaded<(Explanation, Vec<Lanes>)>,
    /// The findings whose examples have been run.
    run: BTreeSet<usize>,
    list: List,
}

impl Findings {
    fn selected(&self) -> Option<&Finding> {
        ready(&self.loaded)?.0.findings.get(self.list.selected)
    }

    fn read(&self, context: &mut Context) {
        context.ask(
            Queue::Read,
            |opened, stop| {
                let explanation = opened.findings(None, stop)?;
                let pictures = explanation.findings.iter().map(|it| opened.picture(it)).collect::<Result<_, _>>()?;
                Ok((explanation, pictures))
            },
            |this: &mut Self, loaded, context| {
                let id = this.selected().map(|finding| finding.id.clone());
                (this.loaded, this.run) = (Some(loaded), BTreeSet::new());
                let findings = ready(&this.loaded).map_or(&[][..], |(explanation, _)| &explanation.findings);
                this.list.selected = findings.iter().position(|it| Some(&it.id) == id.as_ref()).unwrap_or(0);
                this.list.set_length(findings.len());
                this.follow(context);
            },
        );
    }

    /// Puts the cursor on the selected finding's example, for the screens that open from here, and runs that.
    fn follow(&mut self, context: &mut Context) {
        let at = self.list.selected;
        let Some(mut finding) = self.selected().cloned() else { return };
        context.point_at(finding.example.clone());
        if self.run.contains(&at) {
            return;
        }
        context.ask(
            Queue::Judge,
            move |opened, stop| {
                opened.run_again(&mut finding, stop);
                Ok(finding)
            },
            move |this: &mut Self, finding, context| {
                if let (Some(Ok((explanation, _))), Ok(finding)) = (&mut this.loaded, finding) {
                    explanation.findings[at] = finding;
                    this.run.insert(at);
                }
                this.progress(context);
            },
        );
    }
}

impl Screen for Findings {
    fn name(&self) -> &'static str {
        "findings"
    }

    fn title(&self) -> String {
        "findings".into()
    }

    /// The selection follows the cursor, if that has gone to a finding's example.
    fn load(&mut self, context: &mut Context) {
        let Some((explanation, _)) = ready(&self.loaded) else { return self.read(context) };
        let own = explanation.findings.iter().position(|finding| finding.example == context.state);
        self.list.selected = own.unwrap_or(self.list.selected);
        self.follow(context);
    }

    fn progress(&mut self, context: &mut Context) {
        let totals = &context.status.entry.totals;
        let is_stale =
            |it: &Explanation| it.red != totals.red || it.unjudged != Count::ZERO && totals.unjudged() == Count::ZERO;
        if ready(&self.loaded).is_some_and(|(explanation, _)| is_stale(explanation)) {
            self.read(context);
        }
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, theme: &Theme) {
        let title = ready(&self.loaded).map_or("findings".into(), |(explanation, _)| title(explanation));
        let Some((mut sheet, (explanation, pictures))) = Sheet::open(frame, area, theme, &title, &self.loaded) else {
            return;
        };
        let (width, at) = (sheet.width(), self.list.selected);
        let Some(finding) = explanation.findings.get(at) else {
            return sheet.top(["No judged state is red.".into()]);
        };
        let height = (sheet.height() / 5).max(1);
        self.list.draw(&mut sheet, height, theme, |at| {
            let finding = &explanation.findings[at];
            let style = if finding.accepted.is_some() { theme.incomplete } else { theme.red };
            let headline = theme.clip(&finding.headline, width.saturating_sub(3));
            vec![Span::styled(theme.ours(finding.sign()), style), format!(" {headline}").into()]
        });
        let rule = || [Line::styled(theme.sign(Sign::Horizontal).to_string().repeat(width), theme.quiet)];
        sheet.top(rule());
        let is_tall = sheet.height() > 24;
        sheet.top(account(explanation, finding, self.run.contains(&at), (width, is_tall), theme));
        if sheet.height() > 2 {
            sheet.top(rule());
            sheet.top(lanes::lines(&pictures[at], None, (width, sheet.height()), theme));
        }
    }

    fn act(&mut self, action: UserAction, context: &mut Context) -> bool {
        let Some((explanation, _)) = ready(&self.loaded) else { return false };
        match action {
            UserAction::Deeper | UserAction::Right
                if let Some(step) = self.selected().and_then(|it| it.sequel.clone()) =>
            {
                context.descend(step);
                return true;
            }
            UserAction::Deeper | UserAction::Right => {
                self.selected().into_iter().for_each(|finding| parts::leave_for(finding.example.clone(), context));
                return true;
            }
            UserAction::NextRed | UserAction::PreviousRed => {
                self.list.selected =
                    parts::seek(self.list.selected, explanation.findings.len(), action, |_| true).unwrap_or(0);
            }
            _ if self.list.act(action) => {}
            _ => return false,
        }
        self.follow(context);
        true
    }

    fn click(&mut self, at: Position, context: &mut Context) {
        self.list.click(at);
        self.follow(context);
    }

    fn hints(&self) -> Vec<(&'static str, &'static str)> {
        let open = match self.selected().and_then(|finding| finding.sequel.as_ref()) {
            Some(SequelStep::FailedCall(_)) => "that run",
            Some(_) => "recovery",
            None => "example",
        };
        vec![("next-red", "next"), ("open", open), ("explain", "proof"), ("again", "again"), ("source", "source")]
    }

    fn event(&self) -> Option<usize> {
        Some(self.selected()?.culprit.as_ref()?.event)
    }

    fn command(&self, context: &Context) -> Option<Vec<String>> {
        Some(vec!["explain".into(), context.status.entry.id.short()])
    }
}

fn title(explanation: &Explanation) -> String {
    let unjudged = (explanation.unjudged != Count::ZERO)
        .then(|| format!("; {} states unjudged", decimal::short(&explanation.unjudged)));
    format!("{}{}", words::count(explanation.findings.len(), "finding"), unjudged.unwrap_or_default())
}

/// Labelled lines, with few enough of each kind that all kinds show on a small terminal.
fn account(
    explanation: &Explanation,
    finding: &Finding,
    has_run: bool,
    (width, is_tall): (usize, bool),
    theme: &Theme,
) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    let mut add = |label: &str, text: &str, most: usize, style: Style| {
        let room = width.saturating_sub(LABEL);
        let mut parts = text::wrap(&words::short_hashes(text), room);
        let most = if is_tall { most * 3 } else { most };
        if parts.len() > most {
            let rest = parts.split_off(most - 1).join(" ");
            parts.push(theme.clip(&rest, room));
        }
        for (label, part) in std::iter::once(label).chain(std::iter::repeat("")).zip(parts) {
            lines.push(Line::from(vec![
                Span::styled(format!("{label:LABEL$}"), theme.heading),
                Span::styled(part, style),
            ]));
        }
    };
    if let Some(culprit) = finding.culprit.as_ref().filter(|_| finding.failed_call.is_none()) {
        let label = match culprit.fate {
            None | Some(Fate::Persisted) => "after",
            Some(fate) => words::fate(fate).1,
        };
        add(label, &culprit.in_words(), 2, theme.red);
    }
    let last =
        finding.crash_after.iter().filter(|last| finding.culprit.as_ref().is_none_or(|it| it.event != last.event));
    last.for_each(|last| add("crash", &format!("after {}", last.in_words()), 1, theme.plain));
    let evidence = if is_tall { finding.evidence(9, 4) } else { finding.evidence(3, 1) };
    if evidence.is_empty() {
        add("so", &finding.broke, 2, theme.plain);
    }
    for (label, texts) in &evidence {
        let shown = texts.iter().skip(if is_tall || evidence.len() == 1 || ["diff", "program"].contains(label) {
            0
        } else {
            texts.len() - 1
        });
        std::iter::once(*label)
            .chain(std::iter::repeat(""))
            .zip(shown)
            .for_each(|(label, text)| add(label, text, 1, theme.plain));
    }
    let advice = finding.advice.iter().map(|at| &explanation.advice[*at]);
    let advice = advice.map(|it| format!("{}. {}", it.sentence, it.note.as_deref().unwrap_or_default()));
    finding
        .remedy()
        .map(String::from)
        .into_iter()
        .chain(advice)
        .take(if is_tall { 4 } else { 1 })
        .for_each(|fix| add("fix", fix.trim_end(), 3, theme.green));
    finding.where_seen().iter().for_each(|places| add("real", places, 2, theme.plain));
    finding.accepted.iter().for_each(|reason| add("known", reason, 1, theme.incomplete));
    if let Rerun::Flaky(why) | Rerun::NotRun(why) = &finding.rerun
        && has_run
    {
        add("doubt", why, 2, theme.incomplete);
    }
    lines
}
