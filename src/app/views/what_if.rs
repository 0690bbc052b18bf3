//! A mask that the user changes at will, and the verdict of every state one change away.

use super::Window;
use crate::{
    app::{Opened, Standing, VerdictView},
    model::{Count, Fate, Landing, Leaf, Mask, Radices},
};
use anyhow::Result;
use std::ops::Range;

#[derive(Clone, Debug)]
pub struct Trial {
    pub mask: Mask,
    pub state: Count,
    /// The mask is the all-persisted one that its segment leaves out, so `state` starts the next segment.
    pub in_next_segment: bool,
    pub verdict: VerdictView,
    pub flips: Window<Flip>,
}

/// An operation, or one sector of it, and what else could become of it.
#[derive(Clone, Debug)]
pub struct Flip {
    /// Its place among the pending operations.
    pub operation: usize,
    pub event: usize,
    pub sector: Option<usize>,
    pub purpose: String,
    /// It shares its digit with other names: it lands after the earlier ones, and before the later.
    pub chained: bool,
    pub fate: Fate,
    pub choices: Vec<Choice>,
}

#[derive(Clone, Debug)]
pub struct Choice {
    pub fate: Fate,
    pub tear: Option<String>,
    pub standing: Standing,
    digits: Range<usize>,
    values: Vec<u32>,
}

impl Choice {
    pub fn is_in(&self, mask: &[u32]) -> bool {
        mask[self.digits.clone()] == self.values
    }

    pub fn apply(&self, mask: &mut [u32]) {
        mask[self.digits.clone()].copy_from_slice(&self.values);
    }
}

impl Opened {
    /// Tries a mask of `origin`'s segment, or else `origin`'s own. The flips are loaded around `row`.
    pub fn what_if(&self, origin: &Count, mask: Option<Mask>, row: usize) -> Result<Trial> {
        let (segment, diagram, own) = self.look_up(origin)?;
        let (mask, radices) = (mask.unwrap_or(own), diagram.radices());
        let following = match segment.leaves_out_last {
            true => self.look_up(&(&segment.first + &segment.states)).map(|(_, next, mask)| next.get(&mask).clone())?,
            false => Leaf::Open,
        };
        let leaf = |mask: &[u32]| Some(diagram.get(mask)).filter(|leaf| **leaf != Leaf::LeftOut).unwrap_or(&following);

        let landings = self.plan.digits(&segment.pending).1;
        let mut users = vec![0usize; radices.len()];
        landings.iter().for_each(|landing| users[landing.digits.start] += 1);
        let parts = landings.iter().enumerate().flat_map(|(operation, landing)| {
            let sectors = if landing.digits.len() > 1 { landing.digits.len() } else { 0 };
            std::iter::once(None).chain((0..sectors).map(Some)).map(move |sector| (operation, sector))
        });
        let parts: Vec<_> = parts.collect();
        let flip = |&(operation, sector): &(usize, Option<usize>)| {
            let landing = &landings[operation];
            let chained = users[landing.digits.start] > 1;
            let fate = |mask: &[u32]| match sector {
                Some(sector) => (sector_fate(landing, landing.digits.start + sector, mask), None),
                None => landing.fate(mask),
            };
            let (digits, settings) = settings(radices, landing, sector, chained, &mask);
            let choice = |values: Vec<u32>| {
                let mut changed = mask.clone();
                changed[digits.clone()].copy_from_slice(&values);
                let ((fate, tear), standing) = (fate(&changed), Standing::of(leaf(&changed)));
                Choice { fate, tear, standing, digits: digits.clone(), values }
            };
            let (event, choices) = (landing.event, settings.into_iter().map(choice).collect());
            let purpose = self.plan.stream.operation(event).purpose.clone();
            Flip { operation, event, sector, purpose, chained, fate: fate(&mask).0, choices }
        };
        let entry = &self.status.entry;
        Ok(Trial {
            state: radices.offset(&mask) + &segment.first,
            in_next_segment: *diagram.get(&mask) == Leaf::LeftOut,
            verdict: VerdictView::new(leaf(&mask), entry, &entry.profile.bits),
            flips: Window::around(row, parts.len(), |rows| parts[rows].iter().map(flip).collect()),
            mask,
        })
    }
}

/// The digits that a flip sets, and the values that it offers for them.
fn settings(
    radices: &Radices,
    landing: &Landing,
    sector: Option<usize>,
    chained: bool,
    mask: &[u32],
) -> (Range<usize>, Vec<Vec<u32>>) {
    let digit = landing.digits.start + sector.unwrap_or(0);
    let values = if chained {
        // The least move of the chain's end that gives this name each fate.
        vec![mask[digit].min(landing.persisted(digit) - 1), mask[digit].max(landing.persisted(digit))]
    } else if sector.is_some() || landing.digits.len() == 1 {
        (0..radices[digit]).collect()
    } else {
        let persisted = landing.digits.clone().map(|digit| landing.persisted(digit)).collect();
        return (landing.digits.clone(), vec![vec![0; landing.digits.len()], persisted]);
    };
    (digit..digit + 1, values.into_iter().map(|value| vec![value]).collect())
}

fn sector_fate(landing: &Landing, digit: usize, mask: &[u32]) -> Fate {
    match mask[digit] {
        0 => Fate::Absent,
        value if value < landing.persisted(digit) => Fate::Zeros,
        _ => Fate::Persisted,
    }
}
