//! Closer looks at a stream, each a method of [`Opened`](super::Opened). Long lists come as a [`Window`].

mod bytes;
mod files;
mod map;
mod origin;
mod shares;
mod timeline;
mod what_if;

pub use bytes::{Agreement, ByteRow, ROW_BYTES, WriteBytes};
pub use files::{FileDifference, FileRow, FileShape};
pub use map::StateMap;
pub use origin::EventOrigin;
pub use shares::Shares;
pub use timeline::{Describer, EventKind, Moment, Timeline};
pub use what_if::{Flip, Trial};

use crate::app::Standing;
use crate::model::{Count, Leaf};
use std::ops::Range;

/// How many rows of a long list are loaded on each side of the one asked for.
const REACH: usize = 128;

/// The rows of a list that lie around one of them.
#[derive(Clone, Debug)]
pub struct Window<T> {
    /// The row that it was loaded around.
    pub focus: usize,
    pub first: usize,
    pub rows: Vec<T>,
    /// The length of the whole list.
    pub length: usize,
}

impl<T> Window<T> {
    fn around(focus: usize, length: usize, load: impl FnOnce(Range<usize>) -> Vec<T>) -> Self {
        let focus = focus.min(length.saturating_sub(1));
        let first = focus.saturating_sub(REACH);
        Self { focus, first, rows: load(first..length.min(focus + REACH)), length }
    }

    pub fn get(&self, row: usize) -> Option<&T> {
        self.rows.get(row.checked_sub(self.first)?)
    }
}

/// Some states, counted by their standing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Split {
    pub red: Count,
    pub green: Count,
    pub unjudged: Count,
}

impl Split {
    pub fn states(&self) -> Count {
        &self.red + &self.green + &self.unjudged
    }

    /// That of its worst state, however few have it.
    pub fn standing(&self) -> Standing {
        match (self.red == Count::ZERO, self.unjudged == Count::ZERO) {
            (false, _) => Standing::Red,
            (true, false) => Standing::Unjudged,
            (true, true) => Standing::Green,
        }
    }

    /// Asks `count` for the same parts of a segment under each standing. The mask left out is in none.
    fn each(count: impl Fn(&dyn Fn(&Leaf) -> bool) -> Vec<Count>) -> Vec<Self> {
        let [red, green, unjudged] = [Standing::Red, Standing::Green, Standing::Unjudged]
            .map(|standing| count(&|leaf| *leaf != Leaf::LeftOut && Standing::of(leaf) == standing));
        red.into_iter().zip(green).zip(unjudged).map(|((red, green), unjudged)| Self { red, green, unjudged }).collect()
    }

    fn without(&self, part: &Self) -> Self {
        Self { red: &self.red - &part.red, green: &self.green - &part.green, unjudged: &self.unjudged - &part.unjudged }
    }
}
