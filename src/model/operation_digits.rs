//! One pending operation, as pieces that each land under a condition: what it does, and what became of it.

use super::crash_model::{CrashModel, Tear};
use super::effect::{Action, Effect, When};
use super::mask::Radices;
use super::stream::{Change, Operation};
use serde::Serialize;
use std::ops::Range;

/// How many things a description of a tear lists.
const LISTED: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Absent,
    /// It landed in part.
    Torn,
    /// The file has grown, and has none of the new bytes.
    Zeros,
    Persisted,
}

#[derive(Clone, Debug)]
pub struct OperationDigits {
    /// Its index among the stream's events.
    pub event: usize,
    /// It shares its digit with other changes, and lands after the earlier ones and before the later.
    pub is_chained: bool,
    /// Those of a write.
    pub(super) bytes: Range<u64>,
    /// Those of one digit are together. An operation that changes nothing has none.
    pieces: Vec<Fragment>,
    model: CrashModel,
    resizes: bool,
    /// When a write that changes no size has given the file its time.
    pub(super) dated: When,
}

#[derive(Clone, Debug)]
pub(super) struct Fragment {
    pub when: When,
    pub what: FragmentKind,
}

#[derive(Clone, Debug)]
pub(super) enum FragmentKind {
    Whole,
    /// The file has reached this size.
    Size(u64),
    /// These bytes of a write.
    Bytes(Range<u64>),
    /// The zeros that a truncation left in a page.
    Zeros(Range<u64>),
    /// The times of all the pending writes that change no size. The first of them stands for all.
    Times,
}

impl OperationDigits {
    pub(super) fn new(event: usize, model: CrashModel, change: &Change, resizes: bool, pieces: Vec<Fragment>) -> Self {
        let bytes =
            if let Change::Write { offset, data, .. } = change { *offset..offset + data.length() } else { 0..0 };
        Self { event, is_chained: model.chains(change), bytes, pieces, model, resizes, dated: When::Always }
    }

    pub(super) fn add(&mut self, when: When, what: FragmentKind) {
        self.pieces.push(Fragment { when, what });
    }

    pub(super) fn effects(&self, operation: &Operation) -> Vec<Effect> {
        let change = &operation.change;
        let mut effects = Vec::new();
        for Fragment { when, what } in &self.pieces {
            let action = match (what, change) {
                (FragmentKind::Whole, _) => {
                    effects.extend(change.effects(when));
                    continue;
                }
                (FragmentKind::Times, _) => continue,
                (FragmentKind::Size(size), Change::Resize { .. }) => Action::Resize(*size),
                (FragmentKind::Size(size), _) => Action::Grow(*size),
                (FragmentKind::Bytes(bytes), Change::Write { offset, data, .. }) => {
                    Action::write(*offset, data, bytes.clone())
                }
                (FragmentKind::Bytes(bytes) | FragmentKind::Zeros(bytes), _) => Action::Clear(bytes.clone()),
            };
            effects.push(Effect { when: when.clone(), file: change.inode(), action });
        }
        // A time goes with a size, which a check that sees the time has seen too. So it splits no class.
        let size = self
            .pieces
            .iter()
            .find(|it| self.resizes && matches!(it.what, FragmentKind::Size(_) | FragmentKind::Whole));
        effects.extend(operation.time_effects(size.map_or(&self.dated, |piece| &piece.when)));
        effects
    }

    /// It is persisted where all of these hold, and absent where none does.
    pub fn conditions(&self) -> impl Iterator<Item = &When> {
        self.pieces.iter().map(|piece| &piece.when)
    }

    /// Whether a barrier for a range has covered some of it, so that it cannot be absent.
    pub fn is_partly_durable(&self) -> bool {
        self.conditions().any(|when| when.digit().is_none())
    }

    pub fn digits(&self) -> impl Iterator<Item = usize> {
        self.shares().map(|(digit, _)| digit)
    }

    /// Each of its digits, with what that decides of it.
    pub fn shares(&self) -> impl Iterator<Item = (usize, DigitShare<'_>)> {
        let groups = self.pieces.chunk_by(|one, next| one.when.digit() == next.when.digit());
        groups.filter_map(|pieces| Some((pieces[0].when.digit()?, DigitShare { pending: self, pieces })))
    }

    pub fn fate(&self, mask: &[u32]) -> Fate {
        fate(&self.pieces, |when| when.holds(mask))
    }

    /// Which part of it is on disk, if only a part is.
    pub fn tear(&self, mask: &[u32]) -> Option<String> {
        self.describe(&self.pieces, &|when| when.holds(mask))
    }

    /// Whether it is a write whose first byte did not land.
    pub fn lacks_its_start(&self, mask: &[u32]) -> bool {
        lacks_the_start(&self.pieces, |when| when.holds(mask))
    }

    /// The bytes of a write that did not land, in order.
    pub fn lost_bytes(&self, mask: &[u32]) -> impl Iterator<Item = Range<u64>> {
        let mut lost = Vec::from_iter(self.pieces.iter().filter(|piece| !piece.when.holds(mask)).filter_map(|piece| {
            match &piece.what {
                FragmentKind::Whole => Some(self.bytes.clone()),
                FragmentKind::Bytes(bytes) => Some(bytes.clone()),
                FragmentKind::Size(_) | FragmentKind::Zeros(_) | FragmentKind::Times => None,
            }
        }));
        lost.sort_by_key(|bytes| bytes.start);
        lost.into_iter()
    }

    /// Changes a mask as little as it can, so that all of it that is pending lands, or none.
    pub fn set(&self, radices: &Radices, mask: &mut [u32], lands: bool) {
        for (digit, share) in self.shares() {
            let fits = |value: &u32| share.pieces.iter().all(|piece| piece.when.holds_at(*value) == lands);
            let nearest = (0..radices[digit]).filter(fits).min_by_key(|value| value.abs_diff(mask[digit]));
            mask[digit] = nearest.unwrap_or(mask[digit]);
        }
    }

    fn describe(&self, pieces: &[Fragment], holds: &dyn Fn(&When) -> bool) -> Option<String> {
        let fate = fate(pieces, holds);
        let bytes = || pieces.iter().filter(|piece| matches!(piece.what, FragmentKind::Bytes(_)));
        let sizes = pieces
            .iter()
            .filter_map(|it| if let FragmentKind::Size(size) = it.what { Some((size, holds(&it.when))) } else { None });
        let reached = sizes.clone().filter(|(_, landed)| *landed).map(|(size, _)| size).max();
        let size = (self.model.splits() && sizes.clone().any(|(_, landed)| !landed)).then(|| {
            reached.map_or("the file's new size".into(), |size| format!("the file's growth past {size} bytes"))
        });
        let lacks_time = pieces.iter().any(|piece| matches!(piece.what, FragmentKind::Times) && !holds(&piece.when));
        let size = size.or(lacks_time.then(|| "the file's new time".into()));
        match (fate, self.model.tear) {
            (Fate::Absent | Fate::Persisted, _) => None,
            (Fate::Zeros, _) => size.and(reached).map(|size| format!("the file grew only to {size} bytes")),
            (_, Tear::Half) => {
                let is_first = bytes().next().is_some_and(|piece| holds(&piece.when));
                Some(if is_first { "first half new" } else { "second half new" }.into())
            }
            (_, Tear::Sectors) if bytes().count() > 1 => {
                let new: String = bytes().map(|piece| if holds(&piece.when) { '1' } else { '0' }).collect();
                Some(format!("new sectors {new}{}", size.map(|size| format!(", without {size}")).unwrap_or_default()))
            }
            _ => {
                let mut lost = self.lost_pages(pieces, holds);
                if lost.len() > LISTED {
                    let more = lost.split_off(LISTED - 1).len();
                    lost.push(format!("{more} more pages"));
                }
                lost.extend(size);
                let last = lost.pop()?;
                let others = if lost.is_empty() { String::new() } else { format!("{} and ", lost.join(", ")) };
                Some(format!("landed but for {others}{last}"))
            }
        }
    }

    /// A phrase for each page that lacks some of it.
    fn lost_pages(&self, pieces: &[Fragment], holds: &dyn Fn(&When) -> bool) -> Vec<String> {
        let placed = pieces.iter().filter_map(|piece| Some((self.page_of(piece)?, piece)));
        let mut placed: Vec<_> = placed.collect();
        placed.sort_by_key(|(page, _)| *page);
        let phrase = |page: &[(u64, &Fragment)]| {
            let written = page.iter().filter(|(_, piece)| matches!(piece.what, FragmentKind::Bytes(_)));
            let landed: Vec<_> = written.map(|(_, piece)| holds(&piece.when)).collect();
            let is_whole = self.model.pages(&self.bytes).count() == 1;
            let name = if is_whole { "its data".into() } else { format!("its {} page", ordinal(page[0].0 + 1)) };
            match (landed.first(), landed.last()) {
                _ if page.iter().all(|(_, piece)| holds(&piece.when)) => None,
                _ if self.bytes.is_empty() => Some("the zeros after the new end".into()),
                _ if !landed.contains(&false) => Some(format!("the zeros around {name}")),
                _ if !landed.contains(&true) => Some(name),
                (Some(false), Some(true)) => Some(format!("the start of {name}")),
                (Some(true), Some(false)) => Some(format!("the end of {name}")),
                _ => Some(format!("part of {name}")),
            }
        };
        placed.chunk_by(|one, next| one.0 == next.0).filter_map(phrase).collect()
    }

    /// Counted from the first that it touches.
    fn page_of(&self, piece: &Fragment) -> Option<u64> {
        let (FragmentKind::Bytes(bytes) | FragmentKind::Zeros(bytes)) = &piece.what else { return None };
        Some(self.model.pages(bytes).start - self.model.pages(&self.bytes).start)
    }
}

/// What one digit decides of an operation.
pub struct DigitShare<'a> {
    pending: &'a OperationDigits,
    pieces: &'a [Fragment],
}

impl<'a> DigitShare<'a> {
    pub fn conditions(&self) -> impl Iterator<Item = &'a When> + use<'a> {
        self.pieces.iter().map(|piece| &piece.when)
    }

    pub fn fate(&self, value: u32) -> Fate {
        fate(self.pieces, |when| when.holds_at(value))
    }

    pub fn lacks_its_start(&self, value: u32) -> bool {
        lacks_the_start(self.pieces, |when| when.holds_at(value))
    }

    pub fn tear(&self, value: u32) -> Option<String> {
        self.pending.describe(self.pieces, &|when| when.holds_at(value))
    }

    /// Such as `page 2`, `sector 0` or `size`.
    pub fn name(&self) -> String {
        let pending = self.pending;
        let last = &self.pieces[self.pieces.len() - 1];
        let sector = |byte: u64| byte / u64::from(pending.model.sector_bytes);
        match (&last.what, pending.model.tear) {
            (FragmentKind::Zeros(_), _) => "zeros".into(),
            (FragmentKind::Times, _) => "time".into(),
            (FragmentKind::Bytes(bytes), Tear::Sectors) => {
                format!("sector {}", sector(bytes.start) - sector(pending.bytes.start))
            }
            _ => pending.page_of(last).map_or("size".into(), |page| format!("page {}", page + 1)),
        }
    }

    /// For each way in which it can land, the value that is nearest to `own`.
    pub fn choices(&self, radix: u32, own: u32) -> Vec<u32> {
        let mut ways: Vec<(Vec<bool>, u32)> = Vec::new();
        for value in 0..radix {
            let way: Vec<_> = self.conditions().map(|when| when.holds_at(value)).collect();
            match ways.iter_mut().rfind(|(known, _)| *known == way) {
                Some((_, nearest)) if value.abs_diff(own) < nearest.abs_diff(own) => *nearest = value,
                Some(_) => {}
                None => ways.push((way, value)),
            }
        }
        ways.sort_by_key(|(way, _)| !way.contains(&false));
        ways.into_iter().map(|(_, value)| value).collect()
    }
}

fn fate(pieces: &[Fragment], holds: impl Fn(&When) -> bool) -> Fate {
    let landed = || pieces.iter().filter(|piece| holds(&piece.when));
    let is_bytes = |piece: &Fragment| matches!(piece.what, FragmentKind::Bytes(_));
    match landed().count() {
        count if count == pieces.len() => Fate::Persisted,
        0 => Fate::Absent,
        _ if pieces.iter().any(is_bytes) && landed().all(|piece| matches!(piece.what, FragmentKind::Size(_))) => {
            Fate::Zeros
        }
        _ => Fate::Torn,
    }
}

fn ordinal(number: u64) -> String {
    const WORDS: [&str; 9] = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth"];
    match (number % 100, number % 10) {
        _ if number < 10 => WORDS[number as usize - 1].into(),
        (11..=13, _) | (_, 0 | 4..) => format!("{number}th"),
        (_, 1) => format!("{number}st"),
        (_, 2) => format!("{number}nd"),
        _ => format!("{number}rd"),
    }
}

fn lacks_the_start(pieces: &[Fragment], lands: impl Fn(&When) -> bool) -> bool {
    let bytes = pieces.iter().filter_map(|piece| match &piece.what {
        FragmentKind::Bytes(bytes) => Some((bytes.start, lands(&piece.when))),
        _ => None,
    });
    bytes.min().is_some_and(|(_, lands)| !lands)
}
