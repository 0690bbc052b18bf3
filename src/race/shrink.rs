//! Cuts a list down to a part that still has some property.

use super::lanes;
use std::ops::Range;

/// A list that needs most of its items would take a quadratic number of tries.
const MOST_TRIES: usize = 600;

/// `holds` gives nothing for a part without the property, and otherwise those of its items that had an effect.
/// The empty list is never tried. Returns the part, and whether each item of it is known to be needed.
pub(super) fn fewest<T: Clone + Send + Sync>(
    mut items: Vec<T>,
    jobs: usize,
    holds: impl Fn(Vec<T>) -> Option<Vec<T>> + Sync,
) -> (Vec<T>, bool) {
    let mut pieces = 2;
    let mut tries = 0;
    while items.len() > 1 && tries < MOST_TRIES {
        pieces = items.len().min(pieces);
        let piece = |at: usize| -> Range<usize> { at * items.len() / pieces..(at + 1) * items.len() / pieces };
        // Each piece alone, and then all but each. Of two pieces, these are the same.
        let candidates = if pieces == 2 { 2 } else { 2 * pieces };
        let found = lanes::first(candidates as u64, jobs, |number| {
            let (number, range) = (number as usize, piece(number as usize % pieces));
            let part = match number < pieces {
                true => items[range].to_vec(),
                false => [&items[..range.start], &items[range.end..]].concat(),
            };
            holds(part).filter(|part| part.len() < items.len()).map(|part| (number, part))
        });
        tries += found.as_ref().map_or(candidates, |(number, _)| number + 1);
        match found {
            Some((number, part)) => (items, pieces) = (part, if number < pieces { 2 } else { 2.max(pieces - 1) }),
            None if pieces == items.len() => return (items, true),
            None => pieces *= 2,
        }
    }
    let is_least = items.len() <= 1;
    (items, is_least)
}
