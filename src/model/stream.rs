//! A stream: a base image and the events that follow it.
//!
//! These types are stored with postcard, which encodes by position: add enum variants at the end,
//! and change nothing else without a new store format.

use super::Body;
use super::attributes::{Attribute, Time};
use super::digest::Digest;
use super::image::{FileId, Image, Inode, Name};
use super::sites::Sites;
use super::stored::StoredEvent;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stream {
    pub base: Arc<[Inode]>,
    pub events: Vec<Event>,
    pub sites: Sites,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "StoredEvent", into = "StoredEvent")]
pub enum Event {
    Operation(Operation),
    Barrier(Barrier),
    /// A promise made to the outside.
    Mark(Bytes),
}

#[derive(Clone, Debug)]
pub struct Operation {
    pub change: Change,
    /// What it was for, in words. No verdict or identity depends on it.
    pub purpose: String,
    /// When a program made it.
    pub time: Option<Time>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    Write {
        file: FileId,
        offset: u64,
        data: Data,
        kind: WriteKind,
    },
    /// Sets the size, up or down.
    Resize {
        file: FileId,
        size: u64,
    },
    /// Raises the size, and never lowers it.
    Extend {
        file: FileId,
        size: u64,
    },
    /// One atomic change of names. A sync of the last binding's directory makes it durable.
    Names {
        bindings: Vec<Binding>,
        moves_directory: bool,
    },
    /// One atomic change of an inode's mode, owner, extended attributes or time.
    Attributes {
        file: FileId,
        set: Vec<Attribute>,
    },
}

/// How a write reaches the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WriteKind {
    /// Through the page cache. Format 1 has only this kind and the next.
    Cached,
    /// Direct, and its source vouches that a tear equals its absence, so `half` omits tears.
    Checksummed,
    /// To a device, or with `O_DIRECT`.
    Direct,
    /// A store to a shared mapping: cached, and no change to the inode.
    Mapped,
    /// The device may keep the old bytes, even after a flush.
    Discard,
}

impl WriteKind {
    pub fn is_cached(self) -> bool {
        matches!(self, Self::Cached | Self::Mapped)
    }
}

impl Change {
    /// The inode whose `fsync` covers it.
    pub fn inode(&self) -> FileId {
        match self {
            Self::Write { file, .. }
            | Self::Resize { file, .. }
            | Self::Extend { file, .. }
            | Self::Attributes { file, .. } => *file,
            Self::Names { bindings, .. } => bindings.last().map_or(FileId::ROOT, |binding| binding.directory),
        }
    }

    /// Whether `ordered` has it land in program order.
    pub fn is_journaled(&self) -> bool {
        matches!(self, Self::Names { .. } | Self::Attributes { .. })
    }

    pub fn is_discard(&self) -> bool {
        matches!(self, Self::Write { kind: WriteKind::Discard, .. })
    }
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
    /// A flush of a device, or an `fsync` of a file or directory.
    File(FileId),
    /// An `msync`.
    Range(FileId, Range<u64>),
    /// A FUA or `O_DSYNC` write, by its index among the events.
    Operation(usize),
    Everything,
    /// An `fdatasync`, which leaves attributes pending.
    Data(FileId),
    /// An `O_SYNC` write, which takes its file's attributes with it.
    OperationAndAttributes(usize),
    /// A sync of these bytes of a file, or of every file, that has failed. It makes nothing durable, and no later
    /// barrier covers the pages that were dirty, until they are written again.
    Failed(Option<FileId>, Range<u64>),
}

impl Event {
    /// The identity of a stream that ends in this event, from that of the rest. Less than a second of a time does not
    /// count, since any change to a program's environment moves its clock a little.
    pub fn after(&self, earlier: Digest) -> Digest {
        match self {
            Self::Operation(Operation { change, time: None, .. }) => Digest::of(&(earlier, 0u8, change)),
            Self::Operation(Operation { change, time: Some(time), .. }) => {
                Digest::of(&(earlier, 3u8, change, time.seconds))
            }
            other => Digest::of(&(earlier, other)),
        }
    }
}

impl Stream {
    pub fn new(base: Arc<[Inode]>) -> Self {
        Self { base, events: Vec::new(), sites: Sites::default() }
    }

    /// Appends an operation, and returns its index among the events.
    pub fn operate(&mut self, change: Change, purpose: String) -> usize {
        self.events.push(Event::Operation(Operation { change, purpose, time: None }));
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

    /// The base as identities see it.
    pub fn steady_base(&self) -> Vec<Inode> {
        let mut base = self.base.to_vec();
        base.iter_mut().filter(|it| it.attributes.steady_time.is_some()).for_each(|it| it.attributes.modified = None);
        base
    }

    /// Equal for streams that have the same base and events.
    pub fn digest(&self) -> Digest {
        self.events.iter().fold(Digest::of(&self.steady_base()), |so_far, event| event.after(so_far))
    }

    /// Every piece of the base's files, and then that of every write. A piece must keep its length.
    pub fn data_mut(&mut self) -> [Vec<&mut Bytes>; 2] {
        let files = Arc::make_mut(&mut self.base).iter_mut().filter_map(|inode| match &mut inode.body {
            Body::File(contents) => Some(contents.data_mut()),
            _ => None,
        });
        let written = self.events.iter_mut().filter_map(|event| match event {
            Event::Operation(Operation { change: Change::Write { data: Data::Bytes(bytes), .. }, .. }) => Some(bytes),
            _ => None,
        });
        [files.flatten().collect(), written.collect()]
    }

    pub fn marks(&self) -> impl Iterator<Item = &Bytes> {
        self.events.iter().filter_map(|event| match event {
            Event::Mark(text) => Some(text),
            _ => None,
        })
    }

    /// The index of each mark's event.
    pub fn mark_events(&self) -> impl Iterator<Item = usize> {
        (0..self.events.len()).filter(|at| matches!(self.events[*at], Event::Mark(_)))
    }

    /// How many of the first so many events are marks.
    pub fn marks_in(&self, events: usize) -> usize {
        self.mark_events().take_while(|at| *at < events).count()
    }

    /// The first marks, a line each.
    pub fn marks_file(&self, count: usize) -> Vec<u8> {
        self.marks().take(count).flat_map(|text| text.iter().chain(b"\n")).copied().collect()
    }
}

/// In place of the barrier that makes something durable, while there is none.
pub(super) const NEVER: usize = usize::MAX;

impl Image {
    /// With all that these events write.
    pub fn after(mut self, events: &[Event]) -> Self {
        for event in events {
            if let Event::Operation(operation) = event {
                operation.effects().iter().for_each(|effect| self.apply(effect.file, &effect.action));
            }
        }
        self
    }
}
