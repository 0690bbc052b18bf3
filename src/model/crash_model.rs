//! The settings that decide which states a stream has.

use super::digest::Digest;
use super::stream::{Change, Stream};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::Range;

const PAGE_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CrashModel {
    pub tear: Tear,
    pub sector_bytes: u32,
    pub names: NameModel,
    #[serde(default)]
    pub rules: Rules,
}

/// An identity hashes a variant's position, so a new one goes at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Tear {
    /// A write is absent or persisted
    None,
    /// Or only its first or its second half of sectors is new
    Half,
    /// Every sector of every write lands on its own
    Sectors,
    /// Each page holds a version that it passed through, or is torn between two, as under Linux
    Pages,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum NameModel {
    /// Changes to names land in any subset, until their directory is synced
    Posix,
    /// They land in program order, and a sync commits those that ext4's journal would
    Ordered,
}

/// A stored stream is numbered anew whenever it is opened, so it keeps the rules under which it was judged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Rules {
    /// Those of format 1, which names none. A size has no digit of its own, a barrier for a write or a range covers no
    /// size, and under `ordered` any sync commits every name.
    #[default]
    Format1,
    Format2,
}

impl CrashModel {
    pub const fn new(tear: Tear) -> Self {
        Self { tear, sector_bytes: 512, names: NameModel::Posix, rules: Rules::Format2 }
    }

    /// Whether an operation is split into parts and sizes, which land and become durable on their own.
    pub(super) fn splits(self) -> bool {
        self.tear == Tear::Pages || self.tear == Tear::Sectors && self.rules != Rules::Format1
    }

    /// No sector lies in two pages.
    pub(super) fn page_bytes(self) -> u64 {
        PAGE_BYTES.next_multiple_of(self.sector_bytes.into())
    }

    /// The numbers of the pages that some bytes touch.
    pub(super) fn pages(self, bytes: &Range<u64>) -> Range<u64> {
        bytes.start / self.page_bytes()..bytes.end.div_ceil(self.page_bytes())
    }

    /// Some bytes, cut at every sector's end.
    pub(super) fn sectors(self, bytes: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let size = u64::from(self.sector_bytes);
        let numbers = bytes.start / size..bytes.end.div_ceil(size);
        numbers.map(move |sector| bytes.start.max(sector * size)..bytes.end.min((sector + 1) * size))
    }

    /// Whether a change is one of those that land in program order.
    pub(super) fn chains(self, change: &Change) -> bool {
        matches!(change, Change::Names { moves_directory: true, .. })
            || self.names == NameModel::Ordered && change.is_journaled()
    }

    /// That of a stream before its first event.
    pub(super) fn identity(self, stream: &Stream) -> Digest {
        let Self { tear, sector_bytes, names, rules } = self;
        let options = Digest::of(&(stream.steady_base(), tear, sector_bytes, names));
        if rules == Rules::Format1 { options } else { Digest::of(&(options, rules)) }
    }
}

impl fmt::Display for CrashModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = format!("tear {:?}, model {:?}", self.tear, self.names).to_lowercase();
        write!(f, "{words}, {}-byte sectors", self.sector_bytes)
    }
}
