//! What the pool has promised: all that its judges know besides the bytes.
//!
//! The files come from a plain map that follows the script, and never from the writer.

use super::format::{Geometry, Version};
use crate::model::{Digest, Segment};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Promises {
    pub geometry: Geometry,
    /// One for each generation, from 0.
    pub versions: Vec<Promise>,
    /// Each distinct data block once, in order of first appearance.
    pub blocks: Vec<Bytes>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Promise {
    pub table_checksum: u32,
    /// The number of events after which it is first on its way to disk, and after which it is marked.
    pub published_after: usize,
    pub marked_after: usize,
    /// In inode order.
    pub files: Vec<PromisedFile>,
    /// Covers this promise's contents and those of every earlier one.
    pub identity: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PromisedFile {
    pub inode: u32,
    pub name: String,
    pub size: u32,
    pub birth: u32,
    /// Indices into [`Promises::blocks`].
    pub blocks: Vec<u32>,
}

/// The promises made before one segment's cut.
#[derive(Clone, Copy)]
pub struct StandingPromises<'a> {
    pub geometry: &'a Geometry,
    pub published: &'a [Promise],
    pub blocks: &'a [Bytes],
    /// The generation of the last mark.
    pub marked: u32,
}

impl Promises {
    pub fn standing(&self, segment: &Segment) -> StandingPromises<'_> {
        let published = self.versions.partition_point(|promise| promise.published_after <= segment.cut);
        let marked = self.versions.partition_point(|promise| promise.marked_after <= segment.cut);
        let marked = marked.saturating_sub(1) as u32;
        StandingPromises {
            geometry: &self.geometry,
            published: &self.versions[..published],
            blocks: &self.blocks,
            marked,
        }
    }
}

impl<'a> StandingPromises<'a> {
    /// The promise for a version, if it was published.
    pub fn promise(&self, version: &Version) -> Option<&'a Promise> {
        let promise = self.published.get(version.generation as usize)?;
        (promise.table_checksum == version.table.checksum).then_some(promise)
    }

    pub fn identity(&self) -> Digest {
        Digest::of(&(self.geometry, self.published.last().map(|promise| promise.identity), self.marked))
    }
}
