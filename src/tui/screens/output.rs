//! What the judge said of a state: its verdict, and what its commands printed.

use super::parts::{self, Loaded, Sheet, ready};
use crate::inspect::StateView;
use crate::model::Colour;
use crate::tui::page::TextPage;
use crate::tui::theme::Theme;
use crate::tui::{Context, Queue, Screen, UserAction, text};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;

#[derive(Default)]
pub struct OutputScreen {
    is_pool: bool,
    view: Loaded<StateView>,
    /// Only some red states have their output stored. For the rest the commands run now.
    running: bool,
    failure: Option<String>,
    scroll: usize,
}

impl OutputScreen {
    fn run(&mut self, mut view: StateView, context: &mut Context) {
        self.running = true;
        context.ask(
            Queue::Judge,
            move |opened, stop| opened.complete(&mut view, stop).map(|()| view),
            |this: &mut Self, view, _| {
                this.running = false;
                match view {
                    Ok(view) => this.view = Some(Ok(view)),
                    Err(error) => this.failure = Some(format!("{error:#}")),
                }
            },
        );
    }
}

impl Screen for OutputScreen {
    fn name(&self) -> &'static str {
        "output"
    }

    fn title(&self) -> String {
        "output".into()
    }

    fn load(&mut self, context: &mut Context) {
        *self = Self { is_pool: context.status.entry.commands.is_none(), ..Self::default() };
        let state = context.state.clone();
        context.ask(
            Queue::Read,
            move |opened, _| opened.state(&state).map(|view| (opened.is_partial(&view), view)),
            |this: &mut Self, answer, context| {
                if let Ok((true, view)) = &answer {
                    this.run(view.clone(), context);
                }
                this.view = Some(answer.map(|(_, view)| view));
            },
        );
    }

    fn progress(&mut self, context: &mut Context) {
        if ready(&self.view).is_some_and(|view| view.verdict.verdict == Colour::Unjudged) {
            self.load(context);
        }
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, theme: &Theme) {
        let Some(view) = ready(&self.view) else {
            Sheet::open(frame, area, theme, "output", &self.view);
            return;
        };
        let mut page = TextPage::new(theme, area);
        page.lines.push(Line::from_iter(parts::colour(theme, view.verdict.verdict)));
        parts::grounds(&view.verdict).iter().for_each(|ground| page.add("", ground, theme.plain));
        view.verdict.meanings.iter().for_each(|meaning| page.add("", meaning, theme.red));
        view.diff.iter().flat_map(|diff| diff.lines(usize::MAX)).for_each(|line| page.add("  ", &line, theme.plain));
        page.blank();
        self.failure.iter().for_each(|failure| page.add("", failure, theme.notice));
        let none = match view.output.as_deref() {
            Some("") => "The commands printed nothing.",
            Some(output) => {
                output.lines().for_each(|line| page.add("", line, theme.plain));
                ""
            }
            None if self.running => "Running the commands on this state…",
            None if self.is_pool => "The pool's judge runs no command, so there is no output.",
            None => "No output is kept for this state.",
        };
        if !none.is_empty() {
            page.add("", &theme.ours(none), theme.quiet);
        }
        page.draw(frame, "output", true, &mut self.scroll);
    }

    fn act(&mut self, action: UserAction, _: &mut Context) -> bool {
        text::step(self.scroll, action, usize::MAX).map(|scroll| self.scroll = scroll).is_some()
    }

    fn hints(&self) -> Vec<(&'static str, &'static str)> {
        vec![("next-red", "next finding"), ("files", "files")]
    }

    fn command(&self, context: &Context) -> Option<Vec<String>> {
        Some(context.show(Some(&context.state)))
    }
}
