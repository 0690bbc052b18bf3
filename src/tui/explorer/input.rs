//! Turns keys and clicks into actions, and does them.

use super::Explorer;
use super::cursor::Level;
use super::mode::{Mode, Prompt};
use crate::inspect::Direction;
use crate::model::Count;
use crate::store::BookmarkPlace;
use crate::tui::UserAction;
use crossterm::event::{Event, KeyEvent, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

const WHEEL: i32 = 3;

/// What lies under a part of the frame.
#[derive(Clone)]
pub enum ClickTarget {
    Panel(Level),
    Stream(usize),
    /// A row of the segments or the states, by its first state.
    Row(Level, Count),
    Screen,
    Runs,
    Hint(UserAction),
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
        (self.notice, self.following, self.is_untouched) = (None, false, false);
        let action = |screen| self.preferences.keymap.action(key.into(), screen);
        match self.mode {
            Mode::Browsing => action(self.screen_name()).into_iter().for_each(|action| self.act(action)),
            Mode::Typing(..) => self.type_key(key),
            Mode::Help(_) | Mode::Bookmarks(_) => self.act_in_mode(action(None).unwrap_or(UserAction::Back)),
        }
    }

    fn point(&mut self, MouseEvent { kind, column, row, .. }: MouseEvent) {
        let at = Position::new(column, row);
        let target = self.targets.iter().rfind(|(area, _)| area.contains(at)).map(|(_, target)| target.clone());
        let wheel = match kind {
            MouseEventKind::ScrollDown => Some(UserAction::Step(WHEEL)),
            MouseEventKind::ScrollUp => Some(UserAction::Step(-WHEEL)),
            MouseEventKind::Down(MouseButton::Left) => None,
            _ => return,
        };
        (self.notice, self.following, self.is_untouched) = (None, false, false);
        match (&mut self.mode, wheel, target) {
            (Mode::Browsing, _, None) => {}
            (Mode::Browsing, None, Some(target)) => self.click(target, at),
            (Mode::Browsing, Some(step), Some(ClickTarget::Stream(_))) => self.step(Level::Streams, step),
            (Mode::Browsing, Some(step), Some(ClickTarget::Panel(level) | ClickTarget::Row(level, _))) => {
                self.step(level, step)
            }
            (Mode::Browsing, Some(step), _) => self.act(step),
            (_, Some(step), _) => self.act_in_mode(step),
            (Mode::Bookmarks(_), _, Some(ClickTarget::Choice(at))) => self.visit_bookmark(at),
            (Mode::Typing(.., selected), _, Some(ClickTarget::Choice(at))) => {
                *selected = at;
                self.submit();
            }
            // A stray click loses nothing that has been typed.
            (Mode::Typing(..), ..) | (.., Some(ClickTarget::Overlay)) => {}
            _ => self.mode = Mode::Browsing,
        }
    }

    /// A click selects a row, and a click on the selected row opens it.
    fn click(&mut self, target: ClickTarget, at: Position) {
        match target {
            ClickTarget::Panel(Level::Details) if self.level < Level::States => {}
            ClickTarget::Panel(level) => self.enter(level),
            ClickTarget::Stream(at) if at == self.streams.at && self.level == Level::Streams => {
                self.act(UserAction::Deeper)
            }
            ClickTarget::Stream(at) if at < self.streams.shown.len() => {
                self.level = Level::Streams;
                self.select(at);
            }
            ClickTarget::Row(level, state) if level == self.level && state == self.state => {
                self.act(UserAction::Deeper)
            }
            ClickTarget::Row(level, state) => {
                self.level = level;
                self.go(state);
            }
            ClickTarget::Runs => {
                self.runs.iter_mut().for_each(|runs| runs.click(at));
                self.follow_playhead();
            }
            ClickTarget::Screen => {
                self.with_screen(|screen, context| screen.click(at, context));
            }
            ClickTarget::Hint(action) => self.act(action),
            ClickTarget::Stream(_) | ClickTarget::Choice(_) | ClickTarget::Overlay => {}
        }
    }

    pub(super) fn act(&mut self, action: UserAction) {
        if self.act_on_runs(action)
            || self.act_in_sequel(action)
            || self.with_screen(|screen, context| screen.act(action, context)) == Some(true)
        {
            return;
        }
        let covered = !self.screens.is_empty();
        let filter = self.level.min(Level::States) as usize;
        match (action, &self.run) {
            (UserAction::Quit, _) => self.quitting = true,
            (UserAction::Help, _) => self.mode = Mode::Help(0),
            (UserAction::Palette, _) => self.prompt(Prompt::Palette, ""),
            (UserAction::Filter, _) => self.ask_for_filter(),
            (UserAction::NextTheme, _) => self.next_theme(),
            (UserAction::Mouse, _) => {
                self.preferences.mouse ^= true;
                self.say(if self.preferences.mouse { "the mouse is captured" } else { "the mouse selects text" });
            }
            (UserAction::Start, _) => {
                if !self.is_in_the_way() {
                    self.prompt(Prompt::Start, "");
                }
            }
            (UserAction::Pause, Some(run)) => run.set_paused(!run.is_paused()),
            (UserAction::Cancel, Some(run)) => run.cancel(),
            (UserAction::Pause | UserAction::Cancel, None) => self.say("nothing is being judged"),
            (UserAction::Resume, Some(run)) if run.is_paused() => run.set_paused(false),
            (UserAction::Runs, _) => self.open_streams_run(),
            (UserAction::Reload, _) => self.reload(),
            (UserAction::Back | UserAction::Left, _) if covered => self.close_screen(),
            (UserAction::Back, _) if self.level != Level::Details && !self.filters[filter].is_empty() => {
                self.set_filter(filter, String::new());
            }
            _ if self.status().is_none() => {}
            (
                UserAction::Step(_)
                | UserAction::First
                | UserAction::Last
                | UserAction::Deeper
                | UserAction::Right
                | UserAction::Panel(_),
                _,
            ) if covered => {}
            (UserAction::Step(_) | UserAction::First | UserAction::Last, _) => self.step(self.level, action),
            (UserAction::Scroll(by), _) => self.step(Level::Details, UserAction::Step(by)),
            (UserAction::Deeper, _) if self.level == Level::Streams && self.has_red() => self.open_named("findings"),
            (UserAction::Panel(Direction::Forward), _) => self.enter(Level::ALL[(self.level as usize + 1) % 4]),
            (UserAction::Panel(Direction::Backward), _) => self.enter(Level::ALL[(self.level as usize + 3) % 4]),
            (UserAction::Deeper | UserAction::Right, _) => self.enter(Level::ALL[(self.level as usize + 1).min(3)]),
            (UserAction::Back | UserAction::Left, _) => self.enter(Level::ALL[(self.level as usize).saturating_sub(1)]),
            (UserAction::NextRed, _) => self.find_finding(Direction::Forward),
            (UserAction::PreviousRed, _) => self.find_finding(Direction::Backward),
            (UserAction::RedState(direction), _) => self.find_red(direction),
            (UserAction::Again, _) => self.status().cloned().into_iter().for_each(|status| self.again(status)),
            (UserAction::GoTo, _) => self.prompt(Prompt::GoTo, ""),
            (UserAction::Rejudge, _) => self.rejudge(),
            (UserAction::Resume, _) => self.resume(),
            (UserAction::Bookmark, _) => self.ask_for_note(),
            (UserAction::Bookmarks, _) => self.list_bookmarks(),
            (UserAction::Remove, _) => self.unbookmark(BookmarkPlace::State(self.state.clone())),
            (UserAction::Consent, _) => self.ask_for_consent(),
            (UserAction::Export, _) => {
                self.status().cloned().into_iter().for_each(|it| self.prompt(Prompt::Export(it), ""))
            }
            (UserAction::CopyCommand, _) => self.copy_view(),
            (UserAction::CopyState, _) => self.copy(self.state.to_string()),
            (UserAction::Open(name), _) => self.open_named(name),
            (UserAction::Own(_), _) => {}
        }
    }
}
