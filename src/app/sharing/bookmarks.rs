//! A user's notes on the places of a stream. A place has at most one bookmark.

use crate::{
    app::Opened,
    store::{Bookmark, Place},
};
use anyhow::{Result, bail};

impl Opened {
    /// In order of place.
    pub fn bookmarks(&self) -> Result<Vec<Bookmark>> {
        Ok(self.store.bookmarks(self.status.entry.id)?)
    }

    /// Adds a bookmark, or replaces its note.
    pub fn bookmark(&self, place: Place, note: &str) -> Result<()> {
        let Place::State(state) = &place else { bail!("a stream has states, and no {place}") };
        self.locate(state)?;
        Ok(self.store.put_bookmark(self.status.entry.id, place, note)?)
    }

    /// Returns whether there was one.
    pub fn unbookmark(&self, place: &Place) -> Result<bool> {
        Ok(self.store.remove_bookmark(self.status.entry.id, place)?)
    }
}
