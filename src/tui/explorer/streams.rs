//! The list of streams: those judged from here first, and then the rest of the store's.

use crate::model::Digest;
use crate::store::{Listed, Status, StoredStream};
use crate::text::words;
use crate::tui::text;
use std::sync::Arc;

#[derive(Clone)]
pub struct StreamItem {
    pub status: Arc<Status>,
    /// False once a later result has taken its name.
    pub latest: bool,
}

#[derive(Default)]
pub struct Streams {
    pub all: Vec<StreamItem>,
    /// Those that pass the filter.
    pub shown: Vec<StreamItem>,
    /// A place in `shown`.
    pub at: usize,
    /// The streams that were gone down into, each with the one above it. They are listed last.
    pub sequels: Vec<(Arc<StoredStream>, Arc<Status>)>,
    /// The store has been read.
    pub loaded: bool,
    /// The ids and names of the streams judged from here, in order.
    recent: Vec<(Digest, String)>,
}

impl Streams {
    pub fn selected(&self) -> Option<&StreamItem> {
        self.shown.get(self.at)
    }

    pub fn replace(&mut self, listed: Vec<Listed>) {
        self.all = listed
            .into_iter()
            .map(|Listed { status, latest }| StreamItem { status: Arc::new(status), latest })
            .collect();
        self.loaded = true;
    }

    /// A stream of a run takes the place of its stored self, and the name of any other.
    pub fn update(&mut self, status: &Arc<Status>) {
        let (id, name) = (status.entry.id, &status.entry.name);
        self.all.retain(|row| row.status.entry.id != id || row.latest && row.status.entry.name != *name);
        self.all.iter_mut().for_each(|row| row.latest &= row.status.entry.name != *name);
        self.all.push(StreamItem { status: status.clone(), latest: true });
        if self.rank(status).is_none() {
            self.recent.push((id, name.clone()));
        }
    }

    /// Orders and filters them, and selects `wanted` if it is still there.
    pub fn arrange(&mut self, filter: &str, wanted: Option<&Status>) {
        let mut all = std::mem::take(&mut self.all);
        all.sort_by_cached_key(|row| self.rank(&row.status).unwrap_or(usize::MAX));
        let passes = |StreamItem { status, latest }: &&StreamItem| {
            let entry = &status.entry;
            let old = if *latest { "" } else { "old" };
            let verdict = words::conclusion(entry.conclusion()).1;
            filter.is_empty() || text::matches(filter, &format!("{} {verdict} {old}", entry.name))
        };
        self.shown = all.iter().filter(passes).cloned().collect();
        self.shown.extend(self.sequels.iter().map(|(own, _)| StreamItem { status: own.status.clone(), latest: true }));
        self.all = all;
        let find = |by_name: bool| {
            let wanted = &wanted?.entry;
            let mut entries = self.shown.iter().map(|row| &row.status.entry);
            entries.position(|entry| entry.id == wanted.id && (!by_name || entry.name == wanted.name))
        };
        self.at = find(true).or(find(false)).unwrap_or(0);
    }

    fn rank(&self, Status { entry, .. }: &Status) -> Option<usize> {
        self.recent.iter().position(|(id, name)| *id == entry.id && *name == entry.name)
    }
}
