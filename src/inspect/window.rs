//! The rows of a long list that lie around one of them.

use super::REACH;
use std::ops::Range;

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
    pub fn around(focus: usize, length: usize, load: impl FnOnce(Range<usize>) -> Vec<T>) -> Self {
        let focus = focus.min(length.saturating_sub(1));
        let first = focus.saturating_sub(REACH);
        Self { focus, first, rows: load(first..length.min(focus + REACH)), length }
    }

    pub fn get(&self, row: usize) -> Option<&T> {
        self.rows.get(row.checked_sub(self.first)?)
    }
}
