//! Numbered tries on several threads.
//!
//! They are plain threads: a try waits for its program and for a judge, which would starve a work-stealing pool.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

/// Tries numbers in order until one gives something, and returns what the lowest such number gave.
pub(super) fn first<T: Send>(count: u64, jobs: usize, attempt: impl Fn(u64) -> Option<T> + Sync) -> Option<T> {
    let next = AtomicU64::new(0);
    let lane = || {
        let take = || next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |at| (at < count).then(|| at + 1)).ok();
        let found = std::iter::from_fn(take).find_map(|number| Some((number, attempt(number)?)));
        next.store(count, Ordering::Relaxed);
        found
    };
    thread::scope(|scope| {
        let lanes: Vec<_> = (0..count.min(jobs as u64)).map(|_| scope.spawn(lane)).collect();
        let found = lanes.into_iter().map(|lane| lane.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        found.flatten().min_by_key(|(number, _)| *number).map(|(_, found)| found)
    })
}
