//! Cuts the open states of a segment into ranges, in number order.

use crate::model::{Block, Diagram, Leaf, Mask};

/// States that are not handed out yet: from a mask on, for as long as only its lowest digits change.
pub struct Span {
    cursor: Mask,
    free_digits: usize,
    most_states: u32,
}

impl Span {
    pub fn whole(digits: usize) -> Self {
        Self { cursor: vec![0; digits], free_digits: digits, most_states: u32::MAX }
    }

    /// What is still open in a range that came back in part, to be cut into smaller ones.
    pub fn rest_of(Block { first, free_digits, states }: Block, diagram: &Diagram) -> Option<Self> {
        let rest = Self { cursor: first, free_digits, most_states: (states / 4).max(1) };
        diagram.next(&rest.cursor, |leaf| *leaf == Leaf::Open).filter(|mask| rest.holds(mask)).map(|_| rest)
    }

    fn holds(&self, mask: &[u32]) -> bool {
        mask[self.free_digits..] == self.cursor[self.free_digits..]
    }

    /// The next range with an open state, and what follows it.
    pub fn split(self, diagram: &Diagram, size: u32) -> Option<(Block, Option<Self>)> {
        let radices = diagram.radices();
        let mask = diagram.next(&self.cursor, |leaf| *leaf == Leaf::Open).filter(|mask| self.holds(mask))?;
        let mut block = radices.block_around(mask.clone(), size.min(self.most_states));
        // Ranges grow, and a larger one must not reach back into those that are out.
        while block.first.iter().rev().lt(self.cursor.iter().rev()) {
            block = radices.block_around(mask.clone(), block.states - 1);
        }
        let mut cursor = block.first.clone();
        let goes_on = radices.step(&mut cursor, block.free_digits) && self.holds(&cursor);
        Some((block, goes_on.then_some(Self { cursor, ..self })))
    }
}
