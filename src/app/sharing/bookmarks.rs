//! A user's notes on the places of a stream or a run. A place has at most one bookmark.

use crate::app::{Opened, runs::Both};
use crate::store::{Bookmark, Place};
use anyhow::{Result, bail, ensure};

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

impl Both {
    /// Changes the bookmark on a typed state or step, if there is one. With no note, one that is there keeps its own.
    /// Gives the name of the stream or run, and its bookmarks.
    pub fn amend_bookmarks(&self, at: Option<&str>, note: Option<&str>, remove: bool) -> Result<(&str, Vec<Bookmark>)> {
        let (store, id, name, place) = match (&self.run, &self.stream) {
            (Some(run), _) if self.is_run => {
                (&run.store, run.entry.id, &run.entry.name, at.map(|at| run.parse_step(at).map(Place::Step)))
            }
            (_, Some(stream)) => {
                let entry = &stream.status.entry;
                (&stream.store, entry.id, &entry.name, at.map(|at| stream.parse_state(at).map(Place::State)))
            }
            _ => bail!("it is no stream"),
        };
        if let Some(place) = place.transpose()? {
            if remove {
                ensure!(store.remove_bookmark(id, &place)?, "{name} has no bookmark on {place}");
            } else if note.is_some() || store.bookmarks(id)?.iter().all(|bookmark| bookmark.place != place) {
                store.put_bookmark(id, place, note.unwrap_or_default())?;
            }
        }
        Ok((name, store.bookmarks(id)?))
    }
}
