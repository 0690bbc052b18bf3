//! Counts of a segment's or a stream's states, and what follows from them.
//!
//! The unjudged count is never kept: it is whatever is neither green nor red.

use super::diagram::{Diagram, Leaf};
use super::verdict::Recovery;
use super::{Count, decimal};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    #[serde(with = "decimal")]
    pub states: Count,
    #[serde(with = "decimal")]
    pub green: Count,
    #[serde(with = "decimal")]
    pub red: Count,
    /// States by the index of each oracle bit that they set, allowed or not.
    pub by_bit: BTreeMap<usize, Count>,
    /// States by the exit status of the command that judged them.
    pub by_status: BTreeMap<String, Count>,
    /// States that a judge tried and could not judge, by its reason.
    pub by_reason: BTreeMap<String, Count>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Conclusion {
    Green,
    /// A stated smaller space was searched whole, and has no red.
    Bounded,
    /// All that was asked is judged, and every red state is of a finding that the user has accepted.
    Accepted,
    Incomplete,
    Red,
}

impl Totals {
    pub fn unjudged_only(states: Count) -> Self {
        Self { states, ..Self::default() }
    }

    pub fn of(diagram: &Diagram) -> Self {
        let mut totals = Self::default();
        for (leaf, count) in diagram.counts() {
            match leaf {
                Leaf::LeftOut => continue,
                Leaf::Open => {}
                Leaf::Unjudged(reason) => *totals.by_reason.entry(reason.clone()).or_default() += &count,
                Leaf::Judged(verdict) => {
                    *(if verdict.is_red() { &mut totals.red } else { &mut totals.green }) += &count;
                    for bit in (0..128).filter(|&bit| verdict.bits.has(bit) || verdict.allowed.has(bit)) {
                        *totals.by_bit.entry(bit).or_default() += &count;
                    }
                    if let Recovery::Shader { outcome } = verdict.recoveries[0] {
                        *totals.by_status.entry(outcome.to_string()).or_default() += &count;
                    }
                    if let Recovery::Commands { check, dump, .. } = verdict.recoveries[0]
                        && let Some(exit) = check.or(dump)
                    {
                        *totals.by_status.entry(exit.key()).or_default() += &count;
                    }
                }
            }
            totals.states += count;
        }
        totals
    }

    pub fn judged(&self) -> Count {
        &self.green + &self.red
    }

    pub fn unjudged(&self) -> Count {
        &self.states - self.judged()
    }

    pub fn conclusion(&self) -> Conclusion {
        if self.red != Count::ZERO {
            Conclusion::Red
        } else if self.green == self.states {
            Conclusion::Green
        } else {
            Conclusion::Incomplete
        }
    }

    pub fn add(&mut self, part: &Self) {
        self.states += &part.states;
        self.green += &part.green;
        self.red += &part.red;
        add(&mut self.by_bit, &part.by_bit);
        add(&mut self.by_status, &part.by_status);
        add(&mut self.by_reason, &part.by_reason);
    }

    /// Replaces one part's share of these totals.
    pub fn exchange(&mut self, old: &Self, new: &Self) {
        self.states = &self.states + &new.states - &old.states;
        self.green = &self.green + &new.green - &old.green;
        self.red = &self.red + &new.red - &old.red;
        exchange(&mut self.by_bit, &old.by_bit, &new.by_bit);
        exchange(&mut self.by_status, &old.by_status, &new.by_status);
        exchange(&mut self.by_reason, &old.by_reason, &new.by_reason);
    }
}

fn add<K: Ord + Clone>(sum: &mut BTreeMap<K, Count>, part: &BTreeMap<K, Count>) {
    part.iter().for_each(|(key, count)| *sum.entry(key.clone()).or_default() += count);
}

fn exchange<K: Ord + Clone>(sum: &mut BTreeMap<K, Count>, old: &BTreeMap<K, Count>, new: &BTreeMap<K, Count>) {
    add(sum, new);
    old.iter().for_each(|(key, count)| *sum.entry(key.clone()).or_default() -= count);
    sum.retain(|_, count| *count != Count::ZERO);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Colour {
    Green,
    Red,
    Unjudged,
}

impl Colour {
    pub fn of(leaf: &Leaf) -> Self {
        match leaf.verdict() {
            Some(verdict) if verdict.is_red() => Self::Red,
            Some(_) => Self::Green,
            None => Self::Unjudged,
        }
    }

    pub fn conclusion(self) -> Conclusion {
        match self {
            Self::Green => Conclusion::Green,
            Self::Red => Conclusion::Red,
            Self::Unjudged => Conclusion::Incomplete,
        }
    }
}
