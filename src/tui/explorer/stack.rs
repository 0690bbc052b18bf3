//! The screens that are open over the lists. Only the top one draws, acts and asks.

use super::{Desk, Explorer, Level, Purpose};
use crate::{
    app::runs::quote,
    tui::{Context, Lane, Screen, action, screen::Wish},
};

/// The store that a command uses when it names none.
const USUAL_STORE: &str = ".tearline";

impl Explorer {
    pub fn open(&mut self, screen: Box<dyn Screen>) {
        let depth = self.screens.iter().position(|open| open.name() == screen.name());
        self.close_screens(depth.unwrap_or(self.screens.len()));
        self.screens.push(screen);
        self.load_screen();
    }

    pub(super) fn open_named(&mut self, name: &str) {
        if let (Some(opener), Some(context)) = (action::binding(name).and_then(|it| it.opener), self.context()) {
            self.open(opener(&context));
        }
    }

    pub(in crate::tui) fn screen_name(&self) -> Option<&'static str> {
        self.runs.as_ref().map(|_| "runs").or(self.screens.last().map(|screen| screen.name()))
    }

    /// Leaves `depth` screens open, with no question of theirs.
    pub(super) fn close_screens(&mut self, depth: usize) {
        self.screens.truncate(depth);
        self.worker(Desk::ScreenRead).cancel();
        self.worker(Desk::ScreenJudge).cancel();
    }

    pub(super) fn close_screen(&mut self) {
        self.close_screens(self.screens.len().saturating_sub(1));
        self.load_screen();
        self.complete();
    }

    pub(super) fn load_screen(&mut self) {
        self.with_screen(|screen, context| screen.load(context));
    }

    pub(super) fn tell_progress(&mut self) {
        if !self.worker(Desk::ScreenRead).is_busy() && !self.worker(Desk::ScreenJudge).is_busy() {
            self.with_screen(|screen, context| screen.progress(context));
        }
    }

    /// Calls the top screen, if there is one, and then does what it has asked for.
    pub(super) fn with_screen<T>(&mut self, call: impl FnOnce(&mut dyn Screen, &mut Context) -> T) -> Option<T> {
        let mut context = self.screens.last().and_then(|_| self.context())?;
        let result = call(self.screens.last_mut()?.as_mut(), &mut context);
        context.wishes.into_iter().for_each(|wish| self.grant(wish));
        Some(result)
    }

    /// The command line that prints what is in view.
    pub(super) fn command(&self) -> Option<String> {
        let context = self.context()?;
        let words = self.screens.last().and_then(|screen| screen.command(&context)).unwrap_or_else(|| {
            let state = (self.level >= Level::States || !self.screens.is_empty()).then(|| self.state.to_string());
            ["show".into(), context.status.entry.id.short()].into_iter().chain(state).collect()
        });
        self.command_line(words)
    }

    pub(super) fn command_line(&self, words: Vec<String>) -> Option<String> {
        let words = shlex::try_join(words.iter().map(String::as_str)).ok()?;
        let store =
            (self.store_path.as_os_str() != USUAL_STORE).then(|| format!(" --store {}", quote(&self.store_path)));
        Some(format!("tearline {words}{}", store.unwrap_or_default()))
    }

    fn context(&self) -> Option<Context> {
        Some(Context {
            status: self.status()?.clone(),
            state: self.state.clone(),
            segment: self.segment(),
            event: self.screens.last().and_then(|screen| screen.event()),
            pinned: self.pinned.clone(),
            streams: self.streams.all.iter().map(|row| row.status.clone()).collect(),
            store: self.store.clone(),
            wishes: Vec::new(),
        })
    }

    fn grant(&mut self, wish: Wish) {
        match wish {
            Wish::Ask(lane, work, then) => self.ask_boxed(
                if lane == Lane::Read { Desk::ScreenRead } else { Desk::ScreenJudge },
                work,
                Box::new(|this, answer| {
                    this.with_screen(|screen, context| then(screen, answer, context));
                }),
            ),
            Wish::GoTo(state) => {
                self.level = self.level.max(Level::States);
                if state != self.state {
                    self.go(state);
                }
            }
            Wish::Open(screen) => self.open(screen),
            Wish::Close => self.close_screen(),
            Wish::Pin => self.pinned = self.status().map(|status| (status.clone(), self.state.clone())),
            Wish::Prompt(label) => self.prompt(Purpose::Screen(label), ""),
            Wish::Notice(text) => self.say(text),
            Wish::Copy(text) => self.copy(text),
        }
    }
}
