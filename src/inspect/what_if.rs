//! A mask that the user changes at will, and the verdict of every state one change away.

use super::state_view::VerdictView;
use super::window::Window;
use crate::model::{Colour, Count, Fate, Leaf, Mask};
use crate::store::StoredStream;
use crate::text::words;
use anyhow::Result;

#[derive(Clone, Debug)]
pub struct WhatIfView {
    pub mask: Mask,
    pub state: Count,
    /// The mask is the all-persisted one that its segment leaves out, so `state` starts the next segment.
    pub in_next_segment: bool,
    pub verdict: VerdictView,
    pub flips: Window<Flip>,
}

/// An operation, or what one of its digits decides of it, and what else could become of it.
#[derive(Clone, Debug)]
pub struct Flip {
    /// Its place among the pending operations.
    pub operation: usize,
    pub event: usize,
    /// Such as `page 2` or `size`.
    pub part: Option<String>,
    pub purpose: String,
    /// It shares a digit with other operations, which may have to change with it.
    pub shared: bool,
    pub fate: Fate,
    pub choices: Vec<FateChoice>,
}

#[derive(Clone, Debug)]
pub struct FateChoice {
    pub fate: Fate,
    pub sign: &'static str,
    pub tear: Option<String>,
    pub colour: Colour,
    /// Each digit that it sets, with its value.
    values: Vec<(usize, u32)>,
}

impl FateChoice {
    pub fn is_in(&self, mask: &[u32]) -> bool {
        self.values.iter().all(|(digit, value)| mask[*digit] == *value)
    }

    pub fn apply(&self, mask: &mut [u32]) {
        self.values.iter().for_each(|(digit, value)| mask[*digit] = *value);
    }
}

impl StoredStream {
    /// Tries a mask of `origin`'s segment, or else `origin`'s own. The flips are loaded around `row`.
    pub fn what_if(&self, origin: &Count, mask: Option<Mask>, row: usize) -> Result<WhatIfView> {
        let (segment, diagram, own) = self.look_up(origin)?;
        let mask = mask.unwrap_or(own);
        let radices = diagram.radices();
        let following = match segment.leaves_out_last {
            true => self.look_up(&(&segment.first + &segment.states)).map(|(_, next, mask)| next.get(&mask).clone())?,
            false => Leaf::Open,
        };
        let leaf = |mask: &[u32]| Some(diagram.get(mask)).filter(|leaf| **leaf != Leaf::LeftOut).unwrap_or(&following);

        let digits = self.plan.digits(segment);
        let mut users = vec![0usize; radices.len()];
        let mut parts = Vec::new();
        for (operation, pending) in digits.operations.iter().enumerate() {
            pending.digits().for_each(|digit| users[digit] += 1);
            let shares = Some(pending.digits().count()).filter(|count| *count > 1).unwrap_or(0);
            parts.extend(std::iter::once(None).chain((0..shares).map(Some)).map(|share| (operation, share)));
        }
        let flip = |&(operation, part): &(usize, Option<usize>)| {
            let pending = &digits.operations[operation];
            let part = part.and_then(|at| pending.shares().nth(at));
            let fate = |mask: &[u32]| match &part {
                Some((digit, share)) => (share.fate(mask[*digit]), share.tear(mask[*digit])),
                None => (pending.fate(mask), pending.tear(mask)),
            };
            let only = pending.shares().next().filter(|_| pending.digits().count() == 1);
            let whole = |lands| {
                let mut changed = mask.clone();
                pending.set(radices, &mut changed, lands);
                pending.digits().map(|digit| (digit, changed[digit])).collect()
            };
            let mut settings: Vec<Vec<_>> = match part.as_ref().or(only.as_ref()) {
                Some(&(digit, ref share)) => {
                    share.choices(radices[digit], mask[digit]).into_iter().map(|value| vec![(digit, value)]).collect()
                }
                None => vec![whole(false), whole(true)],
            };
            settings.dedup();
            let choice = |values: Vec<(usize, u32)>| {
                let mut changed = mask.clone();
                values.iter().for_each(|(digit, value)| changed[*digit] = *value);
                let (fate, tear) = fate(&changed);
                let colour = Colour::of(leaf(&changed));
                let lacks_its_start = match &part {
                    Some((digit, share)) => share.lacks_its_start(changed[*digit]),
                    None => pending.lacks_its_start(&changed),
                };
                FateChoice { fate, sign: words::landing(fate, lacks_its_start), tear, colour, values }
            };
            Flip {
                operation,
                event: pending.event,
                part: part.as_ref().map(|(_, share)| share.name()),
                purpose: self.plan.stream.operation(pending.event).purpose.clone(),
                shared: settings[0].iter().any(|(digit, _)| users[*digit] > 1),
                fate: fate(&mask).0,
                choices: settings.into_iter().map(choice).collect(),
            }
        };
        let entry = &self.status.entry;
        Ok(WhatIfView {
            state: radices.offset(&mask) + &segment.first,
            in_next_segment: *diagram.get(&mask) == Leaf::LeftOut,
            verdict: VerdictView::new(leaf(&mask), entry, &entry.profile.bits),
            flips: Window::around(row, parts.len(), |rows| parts[rows].iter().map(flip).collect()),
            mask,
        })
    }
}
