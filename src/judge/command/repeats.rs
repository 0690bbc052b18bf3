//! Which executions are run a second time, from a cold start, to find a flaky judge.

use crate::model::Digest;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

/// The first few of each colour are repeated, and then one in so many, with the stream as the seed.
const FIRST_GREEN: u64 = 8;
const FIRST_RED: u64 = 64;
const THEN_ONE_IN: u8 = 32;

#[derive(Default)]
pub(super) struct Repeats {
    greens: AtomicU64,
    reds: AtomicU64,
    has_flaked: AtomicBool,
}

impl Repeats {
    /// Counts an execution that has not been repeated.
    pub fn is_due(&self, is_red: bool, seed: Digest) -> bool {
        let (count, first) = if is_red { (&self.reds, FIRST_RED) } else { (&self.greens, FIRST_GREEN) };
        let place = count.fetch_add(1, Ordering::Relaxed);
        place < first
            || Digest::of(&(seed, place)).0[0].is_multiple_of(THEN_ONE_IN)
            || is_red && self.has_flaked.load(Ordering::Relaxed)
    }

    /// From now on every red execution is due.
    pub fn flaked(&self) {
        self.has_flaked.store(true, Ordering::Relaxed);
    }
}
