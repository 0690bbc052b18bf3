//! A user's notes on the places of a stream or a run. A place has at most one bookmark.

use super::folder::{Bookmark, BookmarkPlace};
use super::run_names::StreamAndRun;
use super::stream::StoredStream;
use anyhow::{Result, bail, ensure};
use std::collections::BTreeMap;

impl StoredStream {
    /// In order of place.
    pub fn bookmarks(&self) -> Result<Vec<Bookmark>> {
        Ok(self.store.bookmarks(self.status.entry.id)?)
    }

    /// Adds a bookmark, or replaces its note.
    pub fn bookmark(&self, place: BookmarkPlace, note: &str) -> Result<()> {
        let BookmarkPlace::State(state) = &place else { bail!("a stream has states, and no {place}") };
        self.locate(state)?;
        Ok(self.store.put_bookmark(self.status.entry.id, place, note)?)
    }

    /// Returns whether there was one.
    pub fn unbookmark(&self, place: &BookmarkPlace) -> Result<bool> {
        Ok(self.store.remove_bookmark(self.status.entry.id, place)?)
    }
}

impl StreamAndRun {
    /// Changes the bookmark on a typed state or step, if there is one. With no note, one that is there keeps its own.
    /// Gives the name of the stream or run, and its bookmarks.
    pub fn amend_bookmarks(&self, at: Option<&str>, note: Option<&str>, remove: bool) -> Result<(&str, Vec<Bookmark>)> {
        let (store, id, name, place) = match (&self.run, &self.stream) {
            (Some(run), _) if self.is_run => {
                (&run.store, run.entry.id, &run.entry.name, at.map(|at| run.parse_step(at).map(BookmarkPlace::Step)))
            }
            (_, Some(stream)) => {
                let entry = &stream.status.entry;
                (&stream.store, entry.id, &entry.name, at.map(|at| stream.parse_state(at).map(BookmarkPlace::State)))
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

/// Two notes on one place are both kept. Returns how many bookmarks there are then.
pub fn add_bookmarks(known: &mut Vec<Bookmark>, new: Vec<Bookmark>) -> usize {
    let mut notes: BTreeMap<_, _> = known.drain(..).map(|Bookmark { place, note }| (place, note)).collect();
    for Bookmark { place, note } in new {
        let kept = notes.entry(place).or_default();
        if note.starts_with(kept.as_str()) {
            *kept = note;
        } else if !kept.contains(&note) {
            *kept += &format!("\n{note}");
        }
    }
    known.extend(notes.into_iter().map(|(place, note)| Bookmark { place, note }));
    known.len()
}
