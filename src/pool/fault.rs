//! Realistic bugs that can be put in the writer, one at a time. The judges are not told.

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Fault {
    /// No barrier between a commit's units and its journal records
    MissingBarrier,
    /// No barrier between the journal records and the root
    MissingJournalBarrier,
    /// No barrier between the configuration and the mark
    MissingFinalBarrier,
    /// The root is written without FUA, so the configuration can pass it
    RootWithoutFua,
    /// A changed data block is written over its old copy
    OverwriteInPlace,
    /// Released space is reused without waiting for the floor
    EarlyReuse,
    /// Every configuration goes to the same slot
    OneConfigSlot,
    /// A commit returns before its records and root are durable
    EarlyMark,
    /// The old tree table is never released
    LeakedAllocation,
    /// A commit's first two data blocks get the same slot
    DoubledAllocation,
    /// An overwritten block's pointer keeps the old checksum
    StaleChecksum,
    /// Truncation lowers the size and keeps the blocks
    TruncateKeepsBlocks,
    /// Deletion drops the blocks and keeps the inode
    DeleteKeepsInode,
    /// A journal record does not carry its predecessor's checksum
    BrokenChain,
    /// A commit's last record has no commit marker
    MissingCommitMarker,
}

impl Fault {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    pub fn meaning(self) -> String {
        self.to_possible_value().and_then(|value| value.get_help().map(ToString::to_string)).unwrap_or_default()
    }
}
