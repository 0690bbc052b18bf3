//! The rate of judging, from successive snapshots.

use super::theme::Theme;
use crate::model::{Count, Digest, decimal};
use crate::store::StreamEntry;
use num_traits::CheckedSub;
use std::collections::VecDeque;

const SAMPLES: usize = 16;

/// The rate is the mean of this many samples, since batches end unevenly.
const SMOOTHING: usize = 4;

#[derive(Default)]
pub struct Meter {
    /// The stream last seen, with the states that it had settled and the time that it had taken.
    last: Option<(Digest, Count, f64)>,
    /// States and seconds, newest last.
    samples: VecDeque<(Count, f64)>,
}

impl Meter {
    pub fn read(&mut self, StreamEntry { id, effort, .. }: &StreamEntry) {
        let settled = &effort.enumerated + &effort.by_class;
        let (_, before, since) = self.last.clone().filter(|(last, ..)| last == id).unwrap_or((*id, Count::ZERO, 0.0));
        if effort.seconds > since {
            self.samples.push_back((settled.checked_sub(&before).unwrap_or_default(), effort.seconds - since));
            self.samples.drain(..self.samples.len().saturating_sub(SAMPLES));
            self.last = Some((*id, settled, effort.seconds));
        }
    }

    pub fn per_second(&self) -> Count {
        let recent = self.samples.iter().rev().take(SMOOTHING);
        let (states, seconds) = recent.fold((Count::ZERO, 0.0), |sum, sample| (sum.0 + &sample.0, sum.1 + sample.1));
        decimal::per_second(&states, seconds)
    }

    pub fn sparkline(&self, theme: &Theme) -> String {
        let rates = || self.samples.iter().map(|(states, seconds)| decimal::per_second(states, *seconds));
        let highest = rates().fold(Count::from(1u32), Count::max);
        rates().map(|rate| theme.bar(decimal::share(&rate, &highest))).collect()
    }
}
