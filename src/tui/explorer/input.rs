//! Turns keys and clicks into actions, and does them.

use super::{
    Explorer,
    cursor::Level,
    mode::{Mode, Purpose},
};
use crate::app::Direction;
use crate::model::Count;
use crate::store::Place;
use crate::tui::Action;
use crossterm::event::{Event, KeyEvent, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

const WHEEL: i32 = 3;

/// What lies under a part of the frame.
#[derive(Clone)]
pub enum Target {
    Panel(Level),
    Stream(usize),
    /// A row of the segments or the states, by its first state.
    Row(Level, Count),
    Screen,
    Runs,
    Hint(Action),
    /// A row of the palette or the bookmarks.
    Choice(usize),
    Overlay,
}

impl Explorer {
    pub(super) fn take_input(&mut self, event: Event) {
        match event {
            Event::Key(key) => self.press(key),
            Event::Mouse(mouse) if self.preferences.mouse => self.point(mouse),
            Event::Paste(text) => self.edit(|line| line.paste(&text)),
            _ => {}
        }
    }

    fn press(&mut self, key: KeyEvent) {
        (self.notice, self.following) = (None, false);
        let action = |screen| self.preferences.keymap.action(key.into(), screen);
        match self.mode {
            Mode::Browsing => action(self.screen_name()).into_iter().for_each(|action| self.act(action)),
            Mode::Typing(..) => self.type_key(key),
            Mode::Help(_) | Mode::Bookmarks(_) => self.act_in_mode(action(None).unwrap_or(Action::Back)),
        }
    }

    fn point(&mut self, MouseEvent { kind, column, row, .. }: MouseEvent) {
        let at = Position::new(column, row);
        let target = self.targets.iter().rfind(|(area, _)| area.contains(at)).map(|(_, target)| target.clone());
        let wheel = match kind {
            MouseEventKind::ScrollDown => Some(Action::Step(WHEEL)),
            MouseEventKind::ScrollUp => Some(Action::Step(-WHEEL)),
            MouseEventKind::Down(MouseButton::Left) => None,
            _ => return,
        };
        (self.notice, self.following) = (None, false);
        match (&mut self.mode, wheel, target) {
            (Mode::Browsing, _, None) => {}
            (Mode::Browsing, None, Some(target)) => self.click(target, at),
            (Mode::Browsing, Some(step), Some(Target::Stream(_))) => self.step(Level::Streams, step),
            (Mode::Browsing, Some(step), Some(Target::Panel(level) | Target::Row(level, _))) => self.step(level, step),
            (Mode::Browsing, Some(step), _) => self.act(step),
            (_, Some(step), _) => self.act_in_mode(step),
            (Mode::Bookmarks(_), _, Some(Target::Choice(at))) => self.visit_bookmark(at),
            (Mode::Typing(.., selected), _, Some(Target::Choice(at))) => {
                *selected = at;
                self.submit();
            }
            // A stray click loses nothing that has been typed.
            (Mode::Typing(..), ..) | (.., Some(Target::Overlay)) => {}
            _ => self.mode = Mode::Browsing,
        }
    }

    /// A click selects a row, and a click on the selected row opens it.
    fn click(&mut self, target: Target, at: Position) {
        match target {
            Target::Panel(Level::Details) if self.level < Level::States => {}
            Target::Panel(level) => self.enter(level),
            Target::Stream(at) if at == self.streams.at && self.level == Level::Streams => self.act(Action::Deeper),
            Target::Stream(at) if at < self.streams.shown.len() => {
                self.level = Level::Streams;
                self.select(at);
            }
            Target::Row(level, state) if level == self.level && state == self.state => self.act(Action::Deeper),
            Target::Row(level, state) => {
                self.level = level;
                self.go(state);
            }
            Target::Runs => {
                self.runs.iter_mut().for_each(|runs| runs.click(at));
                self.follow_playhead();
            }
            Target::Screen => {
                self.with_screen(|screen, context| screen.click(at, context));
            }
            Target::Hint(action) => self.act(action),
            Target::Stream(_) | Target::Choice(_) | Target::Overlay => {}
        }
    }

    pub(super) fn act(&mut self, action: Action) {
        if self.act_on_runs(action) || self.with_screen(|screen, context| screen.act(action, context)) == Some(true) {
            return;
        }
        let (covered, filter) = (!self.screens.is_empty(), self.level.min(Level::States) as usize);
        match (action, &self.run) {
            (Action::Quit, _) => self.quitting = true,
            (Action::Help, _) => self.mode = Mode::Help(0),
            (Action::Palette, _) => self.prompt(Purpose::Palette, ""),
            (Action::Filter, _) => self.ask_for_filter(),
            (Action::NextTheme, _) => self.next_theme(),
            (Action::Mouse, _) => {
                self.preferences.mouse ^= true;
                self.say(if self.preferences.mouse { "the mouse is captured" } else { "the mouse selects text" });
            }
            (Action::Start, _) => {
                if !self.is_in_the_way() {
                    self.prompt(Purpose::Start, "");
                }
            }
            (Action::Pause, Some(run)) => run.set_paused(!run.is_paused()),
            (Action::Cancel, Some(run)) => run.cancel(),
            (Action::Pause | Action::Cancel, None) => self.say("nothing is being judged"),
            (Action::Resume, Some(run)) if run.is_paused() => run.set_paused(false),
            (Action::Runs, _) => self.open_streams_run(),
            (Action::Reload, _) => self.reload(),
            (Action::Back | Action::Left, _) if covered => self.close_screen(),
            (Action::Back, _) if self.level != Level::Details && !self.filters[filter].is_empty() => {
                self.set_filter(filter, String::new());
            }
            _ if self.status().is_none() => {}
            (Action::Step(_) | Action::First | Action::Last | Action::Deeper | Action::Right, _) if covered => {}
            (Action::Step(_) | Action::First | Action::Last, _) => self.step(self.level, action),
            (Action::Scroll(by), _) => self.step(Level::Details, Action::Step(by)),
            (Action::Deeper | Action::Right, _) => self.enter(Level::ALL[(self.level as usize + 1).min(3)]),
            (Action::Back | Action::Left, _) => self.enter(Level::ALL[(self.level as usize).saturating_sub(1)]),
            (Action::NextRed, _) => self.find_red(Direction::Forward),
            (Action::PreviousRed, _) => self.find_red(Direction::Backward),
            (Action::GoTo, _) => self.prompt(Purpose::GoTo, ""),
            (Action::Rejudge, _) => self.rejudge(),
            (Action::Resume, _) => self.resume(),
            (Action::Bookmark, _) => self.ask_for_note(),
            (Action::Bookmarks, _) => self.list_bookmarks(),
            (Action::Remove, _) => self.unbookmark(Place::State(self.state.clone())),
            (Action::Consent, _) => self.ask_for_consent(),
            (Action::Export, _) => {
                self.status().cloned().into_iter().for_each(|it| self.prompt(Purpose::Export(it), ""))
            }
            (Action::CopyCommand, _) => self.copy_view(),
            (Action::CopyState, _) => self.copy(self.state.to_string()),
            (Action::Open(name), _) => self.open_named(name),
            (Action::Own(_), _) => {}
        }
    }
}
