//! What the host asks of its agent, and what comes back.

use super::file_system::FileSystem;
use super::timing::Timing;
use crate::model::{Contents, Data, Inode};
use crate::record::Recording;
use crate::sandbox::Environment;
use crate::scheduler::ProgramCommand;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// XFS takes 300 MB at least, and on less than this mke2fs chooses small blocks.
pub const DISK_BYTES: u64 = 512 << 20;

const PAGE_BYTES: u64 = 4096;

/// The first order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Setting {
    pub file_system: FileSystem,
    pub sector_bytes: u32,
    /// Where the file system's own commands start, and their variables.
    pub root: OsString,
    pub environment: Environment,
    /// The date at which the program starts, since 1970.
    pub start: Duration,
}

/// The agent keeps a disk between orders. Each first changes that, and then works on a copy.
#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    /// Makes the file system, with these files in it. The answer is the [`Changes`] that this makes.
    Format { changes: Changes, tree: Arc<[Inode]> },
    /// The answer is [`Played`].
    Record { changes: Changes, timing: Timing, command: ProgramCommand },
    /// The answer is [`Mounted`]. A read of `held` bytes is served only once the kernel waits for it.
    Mount { changes: Changes, held: Vec<Range<u64>>, now: Duration },
}

/// The pages in which one disk differs from another. One with no bytes is of zeros.
#[derive(Serialize, Deserialize)]
pub(super) struct Changes(Vec<(u64, Bytes)>);

#[derive(Serialize, Deserialize)]
pub(super) struct Played {
    /// What mounting changed, before the program started.
    pub mounting: Changes,
    pub log: Vec<DiskEvent>,
    pub recording: Recording,
    /// For each of the program's events, how long the log was then, and after the writeback that was forced next.
    pub spans: Vec<Range<usize>>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum DiskEvent {
    /// Zeros are a discard.
    Write { offset: u64, data: Data },
    /// It covers the writes among this many events.
    Flush { called_after: usize },
    /// The write with this index had FUA.
    WrittenThrough(usize),
}

/// What a kernel made of a disk.
#[derive(Serialize, Deserialize)]
pub struct Mounted {
    /// The bytes of the disk that all this rests on, in the order in which they were read.
    pub reads: Vec<Range<u64>>,
    /// The program's folder.
    pub tree: Option<Arc<[Inode]>>,
    /// With what was printed.
    pub trouble: Option<(Trouble, String)>,
}

/// What can be wrong with the file system itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trouble {
    Unmountable,
    Unreadable,
    Oops,
    Fsck,
}

impl Trouble {
    /// The names and meanings of their oracle bits, in order.
    pub const BITS: [(&str, &str); 4] = [
        ("unmountable", "The kernel does not mount the disk"),
        ("unreadable", "The disk mounts, but the program's folder cannot be read"),
        ("oops", "The kernel crashes on the disk"),
        ("fsck", "The check of the disk fails, once the kernel has mounted and unmounted it"),
    ];

    /// What the kernel logged comes below this line.
    pub const HEADING: &str = "The kernel says:";
}

impl Changes {
    pub fn between(old: &Contents, new: &Contents) -> Self {
        // Most extents are the very same memory in both.
        let places = |disk: &Contents| -> BTreeSet<_> {
            disk.extents(0..DISK_BYTES).map(|(at, data)| (at, data.len() as u64, data.as_ptr())).collect()
        };
        let (before, after) = (places(old), places(new));
        let pages = |&(at, length, _): &(u64, u64, _)| at / PAGE_BYTES..(at + length).div_ceil(PAGE_BYTES);
        let pages: BTreeSet<_> = before.symmetric_difference(&after).flat_map(pages).collect();
        let change = |page: u64| {
            let range = page * PAGE_BYTES..(page + 1) * PAGE_BYTES;
            let bytes = Some(new.read(range.clone())).filter(|bytes| *bytes != old.read(range.clone()))?;
            Some((range.start, if is_zeros(&bytes) { Bytes::new() } else { bytes.into() }))
        };
        Self(pages.into_iter().filter_map(change).collect())
    }

    pub fn apply(self, disk: &mut Contents) {
        for (at, bytes) in self.0 {
            disk.clear(at..at + PAGE_BYTES);
            disk.write(at, bytes);
        }
    }
}

pub(super) fn is_zeros(bytes: &[u8]) -> bool {
    bytes.chunks(PAGE_BYTES as usize).all(|chunk| *chunk == [0; PAGE_BYTES as usize][..chunk.len()])
}
