//! The rate of judging, from successive snapshots.

use super::Theme;
use crate::{model::Digest, store::Entry};
use num_traits::ToPrimitive;
use std::collections::VecDeque;

const SAMPLES: usize = 16;

/// The rate is the mean of this many samples, since batches end unevenly.
const SMOOTHING: usize = 4;

#[derive(Default)]
pub struct Meter {
    /// The stream last seen, with the states that it had settled and the time that it had taken.
    last: Option<(Digest, f64, f64)>,
    /// States and seconds, newest last.
    samples: VecDeque<(f64, f64)>,
}

impl Meter {
    pub fn read(&mut self, Entry { id, effort, .. }: &Entry) {
        let settled = (&effort.enumerated + &effort.by_class).to_f64().unwrap_or(f64::MAX);
        let (_, before, since) = self.last.filter(|(last, ..)| last == id).unwrap_or((*id, 0.0, 0.0));
        if effort.seconds > since {
            self.samples.push_back((settled - before, effort.seconds - since));
            self.samples.drain(..self.samples.len().saturating_sub(SAMPLES));
            self.last = Some((*id, settled, effort.seconds));
        }
    }

    pub fn per_second(&self) -> f64 {
        let recent = self.samples.iter().rev().take(SMOOTHING);
        let (states, seconds) = recent.fold((0.0, 0.0), |sum, sample| (sum.0 + sample.0, sum.1 + sample.1));
        if seconds > 0.0 { states / seconds } else { 0.0 }
    }

    pub fn sparkline(&self, theme: &Theme) -> String {
        let rates = || self.samples.iter().map(|(states, seconds)| states / seconds);
        let highest = rates().fold(f64::MIN_POSITIVE, f64::max);
        rates().map(|rate| theme.bar(rate / highest)).collect()
    }
}
