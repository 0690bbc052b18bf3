//! Why a block log cannot be read.

use super::{HEADER_BYTES, MAGIC, MAX_SECTOR_BYTES};
use crate::model::TooLarge;
use crate::record::memory_limit::OverMemoryLimit;
use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
#[error("{role} {}: {cause}", path.display())]
pub struct BlockLogError {
    pub role: &'static str,
    pub path: PathBuf,
    pub cause: LogProblem,
}

/// Entries and lines are numbered from 1.
#[derive(Debug, thiserror::Error)]
pub enum LogProblem {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    NoRoom(#[from] OverMemoryLimit),
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error("it is compressed with gzip; gunzip it first")]
    Gzip,
    #[error("not a dm-log-writes log: it does not start with the magic number {MAGIC:#x}")]
    Foreign,
    #[error(
        "not a dm-log-writes log: its superblock is all zeros. QEMU leaves it so when nothing is flushed; \
         record with log-super-update-interval=1"
    )]
    ZeroSuperblock,
    #[error("truncated: it ends inside its superblock")]
    NoSuperblock,
    #[error("its format is version {0}, and only version 1 is known")]
    Version(u64),
    #[error("its sector size, {0}, is not a power of two from {HEADER_BYTES} to {MAX_SECTOR_BYTES}")]
    SectorSize(u64),
    #[error("truncated: it ends in entry {entry} of {entries}")]
    Truncated { entry: u64, entries: u64 },
    #[error("entry {entry} is damaged: {problem}")]
    Damaged { entry: u64, problem: String },
    #[error(
        "its superblock's count of entries is {counted}, and {more} more follow that are well-formed. A QEMU that is killed \
         leaves those, and so can an older log on the same device. Give --entries all to judge them too{}",
        if *counted > 0 { format!(", or --entries {counted} to leave them out") } else { String::new() }
    )]
    Uncounted { counted: u64, more: u64 },
    #[error("it holds no write, so there is no crash state to judge")]
    NoOperation,
    #[error("line {line}: expected the number of log entries before the mark, a tab, and its text")]
    MarkSyntax { line: usize },
    #[error("line {line}: the mark follows {after} entries, and the log has only {entries}")]
    MarkPastEnd { line: usize, after: u64, entries: u64 },
}
