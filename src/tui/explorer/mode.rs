//! What has the keyboard when the lists and screens do not: the help, a typed line, the palette.

use super::Explorer;
use super::cursor::Level;
use super::schedules::Typed;
use crate::store::{BookmarkPlace, Status};
use crate::tui::action::KeyBinding;
use crate::tui::typing::Typing;
use crate::tui::{UserAction, bindings, text};
use crossterm::event::{KeyCode, KeyEvent};
use std::path::Path;
use std::sync::Arc;

pub enum Mode {
    Browsing,
    /// With the first line shown.
    Help(usize),
    /// With the one selected.
    Bookmarks(usize),
    /// With the selected choice, or the first line shown, of what is drawn above the line.
    Typing(Prompt, Typing, usize),
}

pub enum Prompt {
    GoTo,
    /// Which of the filters.
    Filter(usize),
    Start,
    Palette,
    Note(Arc<Status>, BookmarkPlace),
    Consent(Arc<Status>, PageSeen),
    Export(Arc<Status>),
    /// About the open run.
    Run(Typed),
}

/// How much of a page has been on the screen.
#[derive(Clone, Copy, Default)]
pub struct PageSeen {
    /// From the first on, with none left out.
    pub lines: usize,
    pub whole: bool,
}

/// A row of the palette.
pub struct PaletteRow {
    pub name: String,
    pub meaning: String,
    effect: PaletteEffect,
}

enum PaletteEffect {
    Act(UserAction),
    Theme(String),
    Start(String),
}

impl Prompt {
    pub fn label(&self) -> &'static str {
        match self {
            Self::GoTo => "go to state:",
            Self::Filter(which) => ["filter streams:", "filter segments:", "filter operations:"][*which],
            Self::Start => "tearline",
            Self::Palette => ":",
            Self::Run(Typed::Step) => "go to step:",
            Self::Note(..) | Self::Run(Typed::Note) => "note:",
            Self::Consent(..) => "type yes to allow them, or no:",
            Self::Export(_) | Self::Run(Typed::Export) => "export to file:",
        }
    }
}

impl Explorer {
    pub(super) fn prompt(&mut self, purpose: Prompt, text: &str) {
        self.mode = Mode::Typing(purpose, Typing::new(text), 0);
    }

    pub(super) fn ask_for_filter(&mut self) {
        let which = self.level.min(Level::States) as usize;
        self.close_screens(0);
        self.prompt(Prompt::Filter(which), &self.filters[which].clone());
    }

    /// A name that starts with what is typed comes first. What matches nothing is taken for a command line.
    pub fn choices(&self, typed: &str) -> Vec<PaletteRow> {
        let applies = |binding: &&KeyBinding| binding.screen.is_none() || binding.screen == self.screen_name();
        let actions =
            bindings().filter(applies).map(|it| (it.name.into(), it.meaning.into(), PaletteEffect::Act(it.action)));
        let themes = self.preferences.themes.names().into_iter();
        let themes = themes.map(|name| (format!("theme {name}"), String::new(), PaletteEffect::Theme(name.into())));
        let mut choices: Vec<_> =
            actions.chain(themes).map(|(name, meaning, effect)| PaletteRow { name, meaning, effect }).collect();
        choices.retain(|choice| text::matches(typed, &format!("{} {}", choice.name, choice.meaning)));
        let wanted = typed.trim().to_lowercase();
        choices.sort_by_key(|choice| (choice.name != wanted, !choice.name.starts_with(&wanted)));
        if choices.is_empty() {
            let effect = PaletteEffect::Start(typed.into());
            choices.push(PaletteRow { name: "start".into(), meaning: format!("tearline {typed}"), effect });
        }
        choices
    }

    pub(super) fn type_key(&mut self, key: KeyEvent) {
        let Mode::Typing(purpose, line, _) = &mut self.mode else { return };
        match key.code {
            KeyCode::Enter => self.submit(),
            KeyCode::Esc => {
                self.edit(|line| *line = Typing::default());
                self.mode = Mode::Browsing;
            }
            KeyCode::Up if matches!(purpose, Prompt::Start) => *line = Typing::new(&self.last_line),
            KeyCode::Up => self.act_in_mode(UserAction::Step(-1)),
            KeyCode::Down => self.act_in_mode(UserAction::Step(1)),
            KeyCode::PageUp => self.act_in_mode(UserAction::Step(-16)),
            KeyCode::PageDown => self.act_in_mode(UserAction::Step(16)),
            _ => self.edit(|line| line.press(key)),
        }
    }

    /// A filter works as it is typed.
    pub(super) fn edit(&mut self, change: impl FnOnce(&mut Typing)) {
        let Mode::Typing(purpose, line, at) = &mut self.mode else { return };
        change(line);
        match *purpose {
            Prompt::Palette => *at = 0,
            Prompt::Filter(which) => {
                let filter = line.text();
                self.set_filter(which, filter);
            }
            _ => {}
        }
    }

    pub(super) fn set_filter(&mut self, which: usize, filter: String) {
        (self.filters[which], self.scroll) = (filter.trim().into(), 0);
        match Level::ALL[which] {
            Level::Streams => self.relist(None),
            Level::Segments => self.refilter_segments(),
            _ => {}
        }
    }

    pub(super) fn act_in_mode(&mut self, action: UserAction) {
        let length = match &self.mode {
            Mode::Bookmarks(_) => self.bookmarks().len(),
            Mode::Typing(Prompt::Palette, line, _) => self.choices(&line.text()).len(),
            _ => usize::MAX,
        };
        let (Mode::Help(at) | Mode::Bookmarks(at) | Mode::Typing(.., at)) = &mut self.mode else { return };
        *at = length.saturating_sub(1).min(*at);
        if let Some(to) = text::step(*at, action, length) {
            return *at = to;
        }
        match (&self.mode, action) {
            (Mode::Bookmarks(at), UserAction::Deeper | UserAction::Right) => self.visit_bookmark(*at),
            (Mode::Bookmarks(at), UserAction::Remove) => {
                let place = self.bookmarks().get(*at).map(|bookmark| bookmark.place.clone());
                place.into_iter().for_each(|place| self.unbookmark(place));
            }
            _ => self.mode = Mode::Browsing,
        }
    }

    pub(super) fn submit(&mut self) {
        let Mode::Typing(purpose, line, at) = std::mem::replace(&mut self.mode, Mode::Browsing) else { return };
        let text = line.text();
        match purpose {
            Prompt::Filter(_) => {}
            Prompt::GoTo | Prompt::Start | Prompt::Export(_) if text.trim().is_empty() => {}
            Prompt::GoTo => self.jump(move |opened, _| opened.parse_state(&text)),
            Prompt::Start => self.start(text),
            Prompt::Note(status, place) => self.bookmark(status, place, text),
            Prompt::Consent(status, shown) => self.consent(status, &text, shown, at),
            Prompt::Export(status) => self.export(status, text.trim().into()),
            Prompt::Run(typed) => self.typed_on_runs(typed, text),
            Prompt::Palette => match self.choices(&text).into_iter().nth(at).map(|choice| choice.effect) {
                Some(PaletteEffect::Act(action)) => self.act(action),
                Some(PaletteEffect::Theme(name)) => self.set_theme(&name),
                Some(PaletteEffect::Start(line)) => self.start(line),
                None => {}
            },
        }
    }

    pub(super) fn next_theme(&mut self) {
        let names = self.preferences.themes.names();
        let at = names.iter().position(|name| *name == self.preferences.theme.name).map_or(0, |at| at + 1);
        let next = names[at % names.len()].to_owned();
        self.set_theme(&next);
        // A theme that does not load must not end the round.
        self.preferences.theme.name = next;
    }

    fn set_theme(&mut self, name: &str) {
        match self.preferences.themes.load(Path::new(name), Path::new("")) {
            Ok(theme) => {
                self.preferences.theme = theme;
                self.say(format!("theme {name}"));
            }
            Err(error) => self.complain(&error),
        }
    }
}
