//! A schedule in a form that costs the same number of instructions whatever is in it.
//!
//! In an exact machine the scheduler's own work moves the clock. With this, two runs are the same to the nanosecond up
//! to the first preemption that only one of them has.

use super::schedule::{Preemption, PreemptionKind, Turn};
use bytes::Bytes;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};
use std::hash::BuildHasher;
use std::hint::black_box;

/// A slot has a key, and then a kind in two bits above a number.
const SLOTS: usize = 256;
const SLOT_BYTES: usize = 16;
const NUMBER_BITS: u32 = 62;

/// The preemptions before a step are counted from 0, and this is the one within it.
const WITHIN: u64 = u64::MAX;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScheduleTable {
    slots: Bytes,
    /// How many have applied, by the key of a step's first.
    #[serde(skip)]
    applied: FxHashMap<u64, u64>,
}

fn key(thread: &str, step: u64, ordinal: u64) -> u64 {
    FxBuildHasher.hash_one((thread, step, ordinal)) | 1
}

fn number_of(thread: &str) -> u64 {
    key(thread, 0, 0) >> (64 - NUMBER_BITS)
}

impl ScheduleTable {
    pub const MOST: usize = SLOTS;

    /// None if there are too many.
    pub fn of(preemptions: &[Preemption]) -> Option<Self> {
        let (mut slots, mut counts) = (FxHashMap::default(), FxHashMap::<_, u64>::default());
        for Preemption { thread, step, action } in preemptions {
            let (kind, number) = match action {
                PreemptionKind::SwitchTo(other) => (0, number_of(other)),
                PreemptionKind::Stall(number) => (1, *number),
                PreemptionKind::Instructions(number) => (2, *number),
                PreemptionKind::Nanoseconds(number) => (3, *number),
            };
            let count = counts.entry((thread, step)).or_default();
            let ordinal = if action.is_within_a_step() { WITHIN } else { std::mem::replace(count, *count + 1) };
            slots
                .entry(key(thread, *step, ordinal))
                .or_insert(kind << NUMBER_BITS | number.min((1 << NUMBER_BITS) - 1));
        }
        let mut bytes: Vec<_> =
            slots.iter().flat_map(|(key, value)| [key.to_le_bytes(), value.to_le_bytes()]).flatten().collect();
        bytes.resize(SLOTS * SLOT_BYTES, 0);
        (slots.len() <= SLOTS).then(|| Self { slots: bytes.into(), applied: FxHashMap::default() })
    }

    pub(super) fn before_step(&mut self, turn: &Turn) -> Option<PreemptionKind> {
        let first = key(turn.usual, turn.step, 0);
        let value = self.look_up(key(turn.usual, turn.step, self.applied.get(&first).copied().unwrap_or(0)))?;
        *self.applied.entry(first).or_default() += 1;
        Some(match value {
            (0, number) => {
                let named = turn.others.iter().find(|other| number_of(other) == number);
                PreemptionKind::SwitchTo(named.map(|other| other.to_string()).unwrap_or_default())
            }
            (_, microseconds) => PreemptionKind::Stall(microseconds),
        })
    }

    pub(super) fn within_step(&self, thread: &str, step: u64) -> Option<PreemptionKind> {
        let (kind, number) = self.look_up(key(thread, step, WITHIN))?;
        Some(if kind == 2 { PreemptionKind::Instructions(number) } else { PreemptionKind::Nanoseconds(number) })
    }

    /// It visits every slot, and takes no branch on what it finds.
    fn look_up(&self, key: u64) -> Option<(u64, u64)> {
        let (mut found, mut value) = (0, 0);
        for slot in self.slots.as_chunks::<SLOT_BYTES>().0 {
            let slot = u128::from_le_bytes(*slot);
            let mask = black_box(u64::from(slot as u64 == key)).wrapping_neg();
            (found, value) = (found | mask, value | mask & (slot >> 64) as u64);
        }
        (found != 0).then_some((value >> NUMBER_BITS, value & ((1 << NUMBER_BITS) - 1)))
    }
}
