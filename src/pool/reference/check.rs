//! The checks that make up a verdict.
//!
//! A check is a function of its own fields, the promises and the bytes that it reads. It gives a
//! verdict and names further checks. Joining only adds, so their order and repeats do not matter.

use super::journal::{self, Anchor};
use super::mount::{self, Mounted};
use super::version::{self, CheckedVersion};
use super::{units, walk};
use crate::model::{Bits, Verdict};
use crate::pool::Bit;
use crate::pool::format::{Named, Pointer, Version};
use crate::pool::promise::StandingPromises;
use crate::pool::recover::{JournalCursor, Medium};
use rustc_hash::FxHashSet;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Check {
    /// The configurations and the roots. Every other check follows from it.
    Mount,
    /// One record at a time, so that the ways to read each record do not multiply as classes.
    Replay(JournalCursor, Mounted),
    Version(CheckedVersion),
    /// At least one of the rollback candidates can be walked.
    AnyWalkable(Vec<Version>),
    /// Each copy of a referenced unit.
    Copies(Pointer),
    /// A slot that an allocation record says is in use.
    AllocationBirth {
        slot: u32,
        birth: u32,
    },
    /// A valid root against its records.
    Anchor(Anchor),
    /// Every slot of the journal and of the units.
    Scan(Generations),
    Journal {
        slot: u32,
        reach: Generations,
    },
    /// A unit that a recovered generation's record names.
    Named(Named),
    Stray {
        slot: u32,
        newest: u32,
    },
}

/// The generations that a mount arrives at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Generations {
    /// The configuration's floor.
    pub floor: u32,
    /// The newest valid root's, and the one that the journal leads to from it.
    pub newest: u32,
    pub replayed: u32,
}

impl Check {
    /// Runs this check alone, and adds those that follow from it to `next`.
    pub fn run(&self, medium: &impl Medium, standing: StandingPromises, next: &mut Vec<Self>) -> Verdict {
        Verdict::of_bits(match *self {
            Self::Mount => return mount::mount(medium, standing, next),
            Self::Replay(replay, mounted) => mount::replay(medium, replay, mounted, next),
            Self::Version(subject) => return version::judge(medium, standing, subject, next),
            Self::AnyWalkable(ref versions) => {
                Bit::NoWalkableRoot.when(versions.iter().all(|version| walk::walk(medium, version).is_err()))
            }
            Self::Copies(pointer) => units::copies(medium, &pointer),
            Self::AllocationBirth { slot, birth } => units::allocation_birth(medium, slot, birth),
            Self::Anchor(anchor) => journal::anchor(medium, anchor),
            Self::Scan(reach) => {
                let geometry = medium.geometry();
                next.extend((0..geometry.journal).map(|slot| Self::Journal { slot, reach }));
                next.extend((0..geometry.slots).map(|slot| Self::Stray { slot, newest: reach.newest }));
                Bits::NONE
            }
            Self::Journal { slot, reach } => journal::records(medium, slot, reach, next),
            Self::Named(named) => units::named(medium, named),
            Self::Stray { slot, newest } => units::stray(medium, slot, newest),
        })
    }
}

/// The whole verdict on one state.
pub fn judge(medium: &impl Medium, standing: StandingPromises) -> Verdict {
    let mut verdict = Verdict::of_bits(Bits::NONE);
    let mut waiting = vec![Check::Mount];
    // Versions share most of their units.
    let mut copies_seen = FxHashSet::default();
    while let Some(check) = waiting.pop() {
        if !matches!(check, Check::Copies(pointer) if !copies_seen.insert(pointer)) {
            verdict = verdict.join(check.run(medium, standing, &mut waiting));
        }
    }
    verdict
}

pub fn any_set<T: Default + PartialEq>(padding: &[T]) -> bool {
    // No early exit, so that this compiles to wide comparisons.
    padding.iter().fold(false, |any, value| any | (*value != T::default()))
}
