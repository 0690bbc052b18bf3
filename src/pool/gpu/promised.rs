//! The promises as tables, with an id for each name and each block's bytes.

use super::structures::{PromiseFacts, PromisedBlock, PromisedInode, UNKNOWN};
use crate::pool::Promises;
use crate::pool::format::{NAME_BYTES, key};
use crate::pool::writer::padded_name;
use bytes::Bytes;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Promised {
    pub promises: Vec<PromiseFacts>,
    pub inodes: Vec<PromisedInode>,
    pub blocks: Vec<PromisedBlock>,
    pub ids: Ids,
}

/// Equal bytes have equal ids, so that the card compares contents exactly and without hashing.
#[derive(Default)]
pub struct Ids {
    names: FxHashMap<[u8; NAME_BYTES], u32>,
    contents: FxHashMap<Bytes, u32>,
}

impl Ids {
    pub fn name(&self, name: &[u8; NAME_BYTES]) -> u32 {
        self.names.get(name).copied().unwrap_or(UNKNOWN)
    }

    pub fn content(&self, bytes: &[u8]) -> u32 {
        self.contents.get(bytes).copied().unwrap_or(UNKNOWN)
    }
}

impl Promised {
    pub fn new(promises: &Promises) -> Self {
        let mut tables = Self::default();
        let content_id = |(id, block): (u32, &Bytes)| *tables.ids.contents.entry(block.clone()).or_insert(id);
        let contents: Vec<u32> = (0..).zip(&promises.blocks).map(content_id).collect();
        for promise in &promises.versions {
            let (first_file, first_block) = (tables.inodes.len() as u32, tables.blocks.len() as u32);
            for file in &promise.files {
                let unused = tables.ids.names.len() as u32;
                let name = *tables.ids.names.entry(padded_name(&file.name)).or_insert(unused);
                tables.inodes.push(PromisedInode { inode: file.inode, size: file.size, birth: file.birth, name });
                tables.blocks.extend((0..).zip(&file.blocks).map(|(number, block)| PromisedBlock {
                    key: key(file.inode, number),
                    content: contents[*block as usize],
                }));
            }
            let (end_file, end_block) = (tables.inodes.len() as u32, tables.blocks.len() as u32);
            let table_checksum = promise.table_checksum;
            tables.promises.push(PromiseFacts { table_checksum, first_file, end_file, first_block, end_block });
        }
        tables
    }
}
