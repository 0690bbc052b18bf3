//! What goes with sharing a stream: bookmarks, consent to its commands, and exporting it.

use super::Explorer;
use super::mode::{Mode, PageSeen, Prompt};
use crate::export;
use crate::store::{Bookmark, BookmarkPlace, Status, StoredStream};
use crate::tui::typing::Typing;
use anyhow::{Result, ensure};
use std::path::PathBuf;
use std::sync::Arc;

impl Explorer {
    pub fn bookmarks(&self) -> &[Bookmark] {
        self.stream_window().map_or(&[], |window| &window.bookmarks)
    }

    pub fn note_at(&self, place: &BookmarkPlace) -> Option<&str> {
        self.bookmarks().iter().find(|bookmark| bookmark.place == *place).map(|bookmark| bookmark.note.as_str())
    }

    pub(super) fn ask_for_note(&mut self) {
        let (Some(status), place) = (self.status().cloned(), BookmarkPlace::State(self.state.clone())) else { return };
        let note = self.note_at(&place).unwrap_or_default().to_owned();
        self.prompt(Prompt::Note(status, place), &note);
    }

    pub(super) fn bookmark(&mut self, status: Arc<Status>, place: BookmarkPlace, note: String) {
        self.amend(status, "bookmarked", move |opened| opened.bookmark(place, note.trim()));
    }

    pub(super) fn list_bookmarks(&mut self) {
        match self.bookmarks() {
            [] => {
                self.say(format!("this stream has no bookmark; {} adds one", self.preferences.keymap.way("bookmark")))
            }
            _ => self.mode = Mode::Bookmarks(0),
        }
    }

    pub(super) fn visit_bookmark(&mut self, at: usize) {
        self.mode = Mode::Browsing;
        if let Some(BookmarkPlace::State(state)) = self.bookmarks().get(at).map(|bookmark| bookmark.place.clone()) {
            self.jump(|_, _| Ok(state));
        }
    }

    pub(super) fn unbookmark(&mut self, place: BookmarkPlace) {
        let Some(status) = self.status().cloned() else { return };
        let done = format!("removed the bookmark: {}", self.note_at(&place).unwrap_or_default());
        self.amend(status, done.trim_end_matches(": "), move |opened| {
            ensure!(opened.unbookmark(&place)?, "there is no bookmark here");
            Ok(())
        });
    }

    pub(super) fn ask_for_consent(&mut self) {
        match self.status().filter(|status| status.entry.imported && status.entry.commands.is_some()) {
            Some(status) => self.prompt(Prompt::Consent(status.clone(), PageSeen::default()), ""),
            None => self.say("this stream has no imported commands"),
        }
    }

    pub(super) fn consent(&mut self, status: Arc<Status>, answer: &str, shown: PageSeen, scroll: usize) {
        let allowed = answer.trim().eq_ignore_ascii_case("yes");
        if allowed && !shown.whole {
            self.mode = Mode::Typing(Prompt::Consent(status, shown), Typing::default(), scroll);
            return self.say("the commands go on below; read to their end first");
        }
        let done = if allowed { "its commands may run" } else { "its commands will not run" };
        self.amend(status, done, move |opened| opened.allow_commands(allowed));
    }

    pub(super) fn export(&mut self, status: Arc<Status>, file: PathBuf) {
        let done = format!("exported to {}", file.display());
        self.amend(status, &done, move |opened| export::export(Some(opened), opened.run()?, None, &file).map(drop));
    }

    fn amend(
        &mut self,
        status: Arc<Status>,
        done: &str,
        change: impl FnOnce(&StoredStream) -> Result<()> + Send + 'static,
    ) {
        let store = self.store.clone();
        let done = done.to_owned();
        self.chores.add(
            |_| change(&StoredStream::new(store, status)?),
            |this, result| {
                this.say(result.map_or_else(|error| format!("{error:#}"), |()| done));
                this.look();
                this.load_screen();
            },
        );
    }
}
