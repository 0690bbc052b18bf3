//! A stream: a base image and the events that follow it.
//!
//! These types are stored with postcard, which encodes by position: add enum variants at the end,
//! and change nothing else without a new store format.

use super::{FileId, Inode, Name, Sites};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::{fmt, ops::Range, sync::Arc};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stream {
    pub base: Arc<[Inode]>,
    pub events: Vec<Event>,
    pub sites: Sites,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    Operation(Operation),
    Barrier(Barrier),
    /// A promise made to the outside.
    Mark(Bytes),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Operation {
    pub change: Change,
    /// What it was for, in words. No verdict or identity depends on it.
    pub purpose: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    Write {
        file: FileId,
        offset: u64,
        data: Data,
        /// The source vouches that a tear of this write equals its absence, so `half` omits tears.
        tear_is_absence: bool,
    },
    /// Sets the size, up or down.
    Resize { file: FileId, size: u64 },
    /// Raises the size, and never lowers it.
    Extend { file: FileId, size: u64 },
    /// One atomic change of names. A sync of the last binding's directory makes it durable.
    Names { bindings: Vec<Binding>, moves_directory: bool },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Data {
    Bytes(Bytes),
    Zeros(u64),
}

impl Data {
    pub fn length(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Zeros(length) => *length,
        }
    }
}

/// Points a name at an inode, or at nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Binding {
    pub directory: FileId,
    pub name: Name,
    pub target: Option<FileId>,
}

/// A barrier, placed in the stream where it returned.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Barrier {
    pub scope: Scope,
    /// How many events preceded its call. It covers none that came later.
    pub called_after: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Scope {
    /// A flush of a device, or a sync of a file or directory.
    File(FileId),
    /// The writes that lie wholly in a range of a file.
    Range(FileId, Range<u64>),
    /// A FUA or `O_DSYNC` write, by its index among the events.
    Operation(usize),
    Everything,
}

impl Stream {
    pub fn new(base: Arc<[Inode]>) -> Self {
        Self { base, events: Vec::new(), sites: Sites::default() }
    }

    /// Appends an operation, and returns its index among the events.
    pub fn operate(&mut self, change: Change, purpose: String) -> usize {
        self.events.push(Event::Operation(Operation { change, purpose }));
        self.events.len() - 1
    }

    /// Appends a barrier that was called after every event so far.
    pub fn barrier(&mut self, scope: Scope) {
        self.events.push(Event::Barrier(Barrier { scope, called_after: self.events.len() }));
    }

    pub fn mark(&mut self, text: impl Into<Bytes>) {
        self.events.push(Event::Mark(text.into()));
    }

    /// The operation at an index that a [`Segment`](super::Segment) or [`Stream::operate`] gave.
    pub fn operation(&self, event: usize) -> &Operation {
        match &self.events[event] {
            Event::Operation(operation) => operation,
            _ => unreachable!("event {event} is not an operation"),
        }
    }

    pub fn marks(&self) -> impl Iterator<Item = &Bytes> {
        self.events.iter().filter_map(|event| match event {
            Event::Mark(text) => Some(text),
            _ => None,
        })
    }

    /// The first marks, a line each.
    pub fn marks_file(&self, count: usize) -> Vec<u8> {
        self.marks().take(count).flat_map(|text| text.iter().chain(b"\n")).copied().collect()
    }
}

/// Everything that decides which states a stream has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CrashModel {
    pub tear: Tear,
    pub sector_bytes: u32,
    pub names: NameModel,
}

impl Default for CrashModel {
    fn default() -> Self {
        Self { tear: Tear::Half, sector_bytes: 512, names: NameModel::Posix }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Tear {
    /// A write is absent or persisted
    None,
    /// Or only its first or its second half of sectors is new
    Half,
    /// Every sector lands on its own
    Sectors,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum NameModel {
    /// Changes to names land in any subset, until their directory is synced
    Posix,
    /// They land in program order, and any sync commits them, like ext4
    Ordered,
}

impl fmt::Display for CrashModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = format!("tear {:?}, model {:?}", self.tear, self.names).to_lowercase();
        write!(f, "{words}, {}-byte sectors", self.sector_bytes)
    }
}
