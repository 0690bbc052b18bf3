//! Places a program's events among those of the disk that it writes to.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

/// It is called when there are new events, with the files that those may have written, and the task stopped. It may have the
/// kernel write back, and gives how many events the disk had before that and after.
pub type DiskWatcher = Arc<dyn Fn(&[PathBuf]) -> Range<usize> + Send + Sync>;

#[derive(Default)]
pub(super) struct DiskTimes {
    watcher: Option<DiskWatcher>,
    /// What it gave for each event.
    pub spans: Vec<Range<usize>>,
}

impl DiskTimes {
    pub fn new(watcher: Option<DiskWatcher>) -> Self {
        Self { watcher, spans: Vec::new() }
    }

    /// The stream now has this many events.
    pub fn catch_up(&mut self, events: usize, written: impl FnOnce() -> Vec<PathBuf>) {
        if let Some(watcher) = self.watcher.as_ref().filter(|_| events > self.spans.len()) {
            self.spans.resize(events, watcher(&written()));
        }
    }

    /// A mark that is put in afterwards comes as early as it may have.
    pub fn insert(&mut self, at: usize) {
        if self.watcher.is_some() {
            let end = self.spans[..at].last().map_or(0, |span| span.end);
            self.spans.insert(at, end..end);
        }
    }
}
