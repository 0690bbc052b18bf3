//! Input that comes before what it acts on has been read. It waits, in order, and is neither lost nor misapplied.
//!
//! Nothing waits for a judge. Keys that move through the lists need nothing read, and wait only behind others.

use super::mode::Mode;
use super::{Explorer, WorkerRole};
use crate::tui::screens::runs::RunsView;
use crate::tui::{Key, UserAction};
use crossterm::event::Event;

impl Explorer {
    pub fn input(&mut self, event: Event) {
        if event.as_key_event().is_some_and(|key| Key::from(key) == Key::INTERRUPT) {
            return self.quitting = true;
        }
        // The user has given up on a slow screen, and so on the keys that were meant for it.
        if self.is_screen_loading() && matches!(self.action_of(&event), Some(UserAction::Back | UserAction::Quit)) {
            self.ahead.clear();
        }
        self.ahead.push_back(event);
        self.catch_up();
    }

    pub(super) fn catch_up(&mut self) {
        while self.ahead.front().is_some_and(|event| !self.must_wait(event))
            && let Some(event) = self.ahead.pop_front()
        {
            self.take_input(event);
        }
    }

    fn must_wait(&self, event: &Event) -> bool {
        let action = self.action_of(event);
        let amending = self.chores.open > 0;
        match action {
            _ if self.jumping => true,
            Some(UserAction::Quit) => false,
            _ if !self.streams.loaded && amending => true,
            Some(UserAction::Back) => false,
            _ if self.is_screen_loading() => event.is_key() && matches!(self.mode, Mode::Browsing),
            Some(UserAction::Bookmark | UserAction::Bookmarks | UserAction::Remove) => {
                amending || self.is_busy(WorkerRole::Cursor)
            }
            // Consent may be on its way to the store.
            Some(UserAction::Rejudge) => amending && self.status().is_some_and(|status| status.entry.imported),
            _ => false,
        }
    }

    fn is_screen_loading(&self) -> bool {
        let no_trail = self.runs.as_ref().is_some_and(|runs| runs.view != RunsView::List && runs.trail.is_none());
        self.screen_unanswered && self.is_busy(WorkerRole::ScreenRead)
            || no_trail && self.is_busy(WorkerRole::Trail)
            || self.is_busy(WorkerRole::Runs)
    }

    /// None unless it is a key, and the lists or a screen have the keyboard.
    fn action_of(&self, event: &Event) -> Option<UserAction> {
        let key = event.as_key_event().filter(|_| matches!(self.mode, Mode::Browsing))?;
        self.preferences.keymap.action(key.into(), self.screen_name())
    }
}
