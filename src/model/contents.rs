//! The bytes of one sparse file.
//!
//! Extents never overlap and never pass the size. What no extent covers reads as zeros.

use super::digest::Digest;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Contents {
    size: u64,
    extents: BTreeMap<u64, Bytes>,
}

impl Contents {
    pub fn zeros(size: u64) -> Self {
        Self { size, extents: BTreeMap::new() }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// The extents that touch `range`, cut to it, in order.
    pub fn extents(&self, range: Range<u64>) -> impl Iterator<Item = (u64, Bytes)> {
        let from = self.extents.range(..=range.start).next_back().map_or(range.start, |(at, _)| *at);
        self.extents.range(from..range.end.max(from)).filter_map(move |(&at, data)| {
            let start = at.max(range.start);
            let end = (at + data.len() as u64).min(range.end);
            (start < end).then(|| (start, data.slice((start - at) as usize..(end - at) as usize)))
        })
    }

    /// The bytes of `range`, with zeros for holes and for what lies past the end.
    pub fn read(&self, range: Range<u64>) -> Vec<u8> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        for (at, data) in self.extents(range.clone()) {
            bytes[(at - range.start) as usize..][..data.len()].copy_from_slice(&data);
        }
        bytes
    }

    /// Equal where two files read alike in `range`. A hole costs nothing, and equals written zeros.
    pub fn digest(&self, range: Range<u64>) -> Digest {
        const CHUNK_BYTES: u64 = 4096;
        let mut sha = Sha256::new();
        let mut next_chunk = 0;
        for (offset, bytes) in self.extents(range.clone()) {
            let chunks = next_chunk.max(offset / CHUNK_BYTES)..(offset + bytes.len() as u64).div_ceil(CHUNK_BYTES);
            next_chunk = chunks.end;
            for start in chunks.map(|chunk| chunk * CHUNK_BYTES) {
                let chunk = self.read(start.max(range.start)..(start + CHUNK_BYTES).min(range.end));
                if chunk.iter().any(|byte| *byte != 0) {
                    sha.update(start.to_le_bytes());
                    sha.update(chunk);
                }
            }
        }
        Digest(sha.finalize().into())
    }

    /// A file that has only the bytes of `range`.
    pub fn slice(&self, range: Range<u64>) -> Self {
        Self { size: self.size, extents: self.extents(range).collect() }
    }

    pub fn write(&mut self, offset: u64, data: Bytes) {
        if !data.is_empty() {
            let end = offset + data.len() as u64;
            self.clear(offset..end);
            self.extents.insert(offset, data);
            self.size = self.size.max(end);
        }
    }

    /// Turns `range` into a hole.
    pub fn clear(&mut self, range: Range<u64>) {
        self.split_at(range.start);
        self.split_at(range.end);
        self.extents.extract_if(range, |_, _| true).for_each(drop);
    }

    pub fn resize(&mut self, size: u64) {
        if size < self.size {
            self.clear(size..self.size);
        }
        self.size = size;
    }

    pub(super) fn data_mut(&mut self) -> impl Iterator<Item = &mut Bytes> {
        self.extents.values_mut()
    }

    fn split_at(&mut self, offset: u64) {
        if let Some((&at, data)) = self.extents.range_mut(..offset).next_back()
            && at + data.len() as u64 > offset
        {
            let rest = data.split_off((offset - at) as usize);
            self.extents.insert(offset, rest);
        }
    }
}

impl From<Bytes> for Contents {
    fn from(data: Bytes) -> Self {
        let mut contents = Self::default();
        contents.write(0, data);
        contents
    }
}
