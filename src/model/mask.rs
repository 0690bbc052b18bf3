//! Mixed-radix numbers. Digit 0 is the earliest operation and the least significant.

use super::Count;
use num_integer::Integer;
use serde::{Deserialize, Serialize};
use std::ops::Deref;

/// One value for each digit of a segment.
pub type Mask = Vec<u32>;

/// How many values each digit of a segment has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Radices(pub Vec<u32>);

impl Deref for Radices {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.0
    }
}

impl Radices {
    pub fn product(&self) -> Count {
        self.iter().product()
    }

    /// The mask at `offset` from the segment's first state, which must be below the product.
    pub fn mask(&self, offset: &Count) -> Mask {
        let mut rest = offset.clone();
        let digit = |&radix: &u32| {
            let (above, value) = rest.div_rem(&radix.into());
            rest = above;
            value.iter_u32_digits().next().unwrap_or(0)
        };
        self.iter().map(digit).collect()
    }

    pub fn offset(&self, mask: &[u32]) -> Count {
        self.iter().zip(mask).rev().fold(Count::ZERO, |above, (radix, value)| above * radix + value)
    }

    pub fn all_persisted(&self) -> Mask {
        self.iter().map(|radix| radix - 1).collect()
    }

    /// Adds one at `digit`. Returns false if that passed the last mask.
    pub fn step(&self, mask: &mut [u32], digit: usize) -> bool {
        for (value, &radix) in mask.iter_mut().zip(self.iter()).skip(digit) {
            *value = (*value + 1) % radix;
            if *value != 0 {
                return true;
            }
        }
        false
    }

    /// The largest block of at most `limit` states that holds `mask`.
    pub fn block_around(&self, mut mask: Mask, limit: u32) -> Block {
        let mut free_digits = 0;
        let mut states = 1u32;
        while let Some(more) = self.get(free_digits).and_then(|radix| states.checked_mul(*radix))
            && more <= limit
        {
            mask[free_digits] = 0;
            (free_digits, states) = (free_digits + 1, more);
        }
        Block { first: mask, free_digits, states }
    }
}

/// Consecutive states that differ only in their lowest digits. Only an offset in a block is a
/// machine integer.
#[derive(Clone, Debug)]
pub struct Block {
    pub first: Mask,
    pub free_digits: usize,
    pub states: u32,
}
