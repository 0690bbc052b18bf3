//! The sizes that each file passes through, and when each becomes durable.

use super::barriers::Coverage;
use super::image::FileId;
use super::stream::NEVER;
use rustc_hash::FxHashMap;

/// What one operation does to its file's size.
#[derive(Debug)]
pub(super) struct Resizing {
    pub from: u64,
    /// In order. The last is the size that it leaves, and a truncation has no other.
    stops: Vec<HeldSize>,
    /// It sets the size in the inode at once. A write's size goes to disk only with its pages.
    is_explicit: bool,
}

#[derive(Debug)]
struct HeldSize {
    size: u64,
    /// The event from which the disk can hold it, and the barrier after which it holds nothing earlier.
    since: usize,
    until: usize,
}

#[derive(Debug, Default)]
pub(super) struct Sizes {
    of_events: FxHashMap<usize, Resizing>,
    /// The operations of each file whose size is not yet durable, in order.
    pending: FxHashMap<FileId, Vec<usize>>,
    pub pending_stops: u64,
}

impl Resizing {
    pub fn to(&self) -> u64 {
        self.stops[self.stops.len() - 1].size
    }

    /// The last of its sizes that is durable before an event.
    pub fn durable(&self, cut: usize) -> Option<u64> {
        self.stops[..self.stops.partition_point(|stop| stop.until < cut)].last().map(|stop| stop.size)
    }

    /// Those of its sizes that a crash before an event can leave, and that are not durable.
    pub fn pending(&self, cut: usize) -> impl Iterator<Item = u64> {
        self.stops.iter().filter(move |stop| stop.since < cut && stop.until >= cut).map(|stop| stop.size)
    }

    /// Whether that was a new size between its first and its last, and above what is durable.
    fn add(&mut self, size: u64, since: usize) -> bool {
        let place = self.stops.binary_search_by_key(&size, |stop| stop.size).err();
        let place = place.filter(|at| size > self.from && self.stops.get(*at).is_some_and(|next| next.until == NEVER));
        place.map(|at| self.stops.insert(at, HeldSize { size, since, until: NEVER })).is_some()
    }
}

impl Sizes {
    pub fn of(&self, event: usize) -> Option<&Resizing> {
        self.of_events.get(&event)
    }

    pub fn is_pending(&self, event: usize) -> bool {
        self.of(event).is_some_and(|it| it.stops[it.stops.len() - 1].until == NEVER)
    }

    pub fn change(&mut self, file: FileId, event: usize, [from, to]: [u64; 2], is_explicit: bool) {
        let stops = vec![HeldSize { size: to, since: event, until: NEVER }];
        self.of_events.insert(event, Resizing { from, stops, is_explicit });
        self.pending.entry(file).or_default().push(event);
        self.pending_stops += 1;
    }

    /// Writing a page back raises the size on disk to that page's end, if the file has grown past it.
    pub fn may_stop_at(&mut self, file: FileId, size: u64, since: usize) {
        for event in self.pending.get(&file).into_iter().flatten().rev() {
            let Some(step) = self.of_events.get_mut(event).filter(|it| !it.is_explicit && size < it.to()) else {
                return;
            };
            self.pending_stops += u64::from(step.add(size, since));
        }
    }

    /// `at` is the barrier's own event. It covers no growth of a file past `limit`.
    pub fn settle(&mut self, coverage: &Coverage, at: usize, limit: impl Fn(FileId) -> u64) {
        let Some(reach) = coverage.size else { return };
        let files: Vec<_> = coverage.file.map_or_else(|| self.pending.keys().copied().collect(), |file| vec![file]);
        for file in files {
            let Some(mut pending) = self.pending.remove(&file) else { continue };
            let reach = reach.min(limit(file));
            let earlier = &pending[..pending.partition_point(|event| *event < coverage.before)];
            let last_set = earlier.iter().copied().rfind(|event| self.of_events[event].is_explicit);
            for event in earlier {
                let Some(step) = self.of_events.get_mut(event) else { continue };
                let reach = if Some(*event) <= last_set { u64::MAX } else { reach };
                self.pending_stops += u64::from(step.add(reach, at));
                for stop in step.stops.iter_mut().filter(|stop| stop.size <= reach && stop.until == NEVER) {
                    stop.until = at;
                    self.pending_stops -= 1;
                }
            }
            pending.retain(|event| self.is_pending(*event));
            if !pending.is_empty() {
                self.pending.insert(file, pending);
            }
        }
    }
}
