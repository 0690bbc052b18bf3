//! A user's notes on the places of a stream. A place has at most one bookmark.

use crate::{
    app::Opened,
    store::{Bookmark, Place},
};
use anyhow::Result;

impl Opened {
    /// In order of place.
    pub fn bookmarks(&self) -> Result<Vec<Bookmark>> {
        Ok(self.store.bookmarks(self.status.entry.id)?)
    }

    /// Adds a bookmark, or replaces its note.
    pub fn bookmark(&self, place: Place, note: &str) -> Result<()> {
        match &place {
            Place::State(state) => self.locate(state)?,
        };
        Ok(self.store.edit_bookmarks(self.status.entry.id, |bookmarks| {
            bookmarks.retain(|bookmark| bookmark.place != place);
            bookmarks.push(Bookmark { place, note: note.into() });
        })?)
    }

    /// Returns whether there was one.
    pub fn unbookmark(&self, place: &Place) -> Result<bool> {
        let remove = |bookmarks: &mut Vec<Bookmark>| bookmarks.extract_if(.., |it| it.place == *place).count() > 0;
        Ok(self.store.edit_bookmarks(self.status.entry.id, remove)?)
    }
}
