//! The calls of a program that can fail, and the ways in which they do.

use super::sites::SiteId;
use std::fmt;

/// One way for one call to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallFault {
    /// Its place among the run's calls that can fail, from 1.
    pub call: usize,
    pub kind: FaultKind,
    /// Later calls fail too: all with `EIO`, or on a full disk those that [need space](SpaceUse).
    pub lasts: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    NoSpace,
    Io,
    /// Only half is written.
    Short,
    /// The same, and the next call that needs space fails. Then there is space again.
    ShortThenFull,
}

/// A call on the recorded folders that can fail.
#[derive(Clone, Debug)]
pub struct FallibleCall {
    /// How many events precede it.
    pub events: usize,
    /// Such as `sync db`.
    pub what: String,
    pub site: Option<SiteId>,
    pub space: SpaceUse,
    /// How much of it a short write writes, if it can be short.
    pub half: Option<u64>,
    pub has_succeeded: bool,
}

/// Whether a call can fail with `ENOSPC`. Each can with `EIO`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpaceUse {
    None,
    /// A sync, a close or a rename. On a full disk it succeeds, unless one of these was the first to fail.
    Rare,
    Usual,
}

impl FaultKind {
    const NAMES: [(Self, &str); 4] =
        [(Self::NoSpace, "enospc"), (Self::Io, "eio"), (Self::Short, "short"), (Self::ShortThenFull, "short-enospc")];
}

impl FallibleCall {
    /// None if it fails anyway.
    pub fn faults(&self, call: usize) -> Vec<CallFault> {
        let kinds = [
            (FaultKind::Io, true),
            (FaultKind::NoSpace, self.space != SpaceUse::None),
            (FaultKind::Short, self.half.is_some()),
        ];
        let kinds = kinds.into_iter().filter(|(_, can)| *can && self.has_succeeded);
        let passing = self.half.map(|_| CallFault { call, kind: FaultKind::ShortThenFull, lasts: false });
        let each = |lasts| kinds.clone().map(move |(kind, _)| CallFault { call, kind, lasts });
        each(false).chain(each(true)).chain(passing.filter(|_| self.has_succeeded)).collect()
    }
}

impl CallFault {
    pub fn parse(text: &str) -> Option<Self> {
        let (call, rest) = text.strip_prefix("fail-")?.split_once('-')?;
        let (name, lasts) = rest.strip_suffix("-on").map_or((rest, false), |name| (name, true));
        let (kind, _) = FaultKind::NAMES.into_iter().find(|(_, known)| *known == name)?;
        Some(Self { call: call.parse().ok()?, kind, lasts })
    }

    /// Whether the call of this number fails. `space` gives a call's use of space, by its number.
    pub fn strikes(&self, number: usize, space: impl Fn(usize) -> SpaceUse) -> bool {
        let is_hit = || self.kind == FaultKind::Io || [SpaceUse::Usual, space(self.call)].contains(&space(number));
        let is_next = || (self.call + 1..=number).find(|later| space(*later) == SpaceUse::Usual) == Some(number);
        let is_later_hit = || self.lasts && is_hit() || self.kind == FaultKind::ShortThenFull && is_next();
        number == self.call || number > self.call && is_later_hit()
    }

    /// Whether the call of this number writes half, where it would otherwise fail.
    pub fn shortens(&self, number: usize) -> bool {
        number == self.call && matches!(self.kind, FaultKind::Short | FaultKind::ShortThenFull)
    }

    /// It follows the name of the call.
    pub fn in_words(self) -> &'static str {
        match (self.kind, self.lasts) {
            (FaultKind::NoSpace, false) => "fails with ENOSPC",
            (FaultKind::NoSpace, true) => "fails with ENOSPC, and the disk stays full",
            (FaultKind::Io, false) => "fails with EIO",
            (FaultKind::Io, true) => "fails with EIO, as do all later calls",
            (FaultKind::Short, false) => "is short",
            (FaultKind::Short, true) => "is short, and then the disk is full",
            (FaultKind::ShortThenFull, _) => "is short, and the disk is full for one more call",
        }
    }
}

/// As a step of an address, such as `fail-3-enospc-on`.
impl fmt::Display for CallFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (_, name) = FaultKind::NAMES[self.kind as usize];
        write!(f, "fail-{}-{name}{}", self.call, if self.lasts { "-on" } else { "" })
    }
}
