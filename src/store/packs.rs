//! The data of large recordings, in files that are named for their contents. Recordings share them, and map them.

use super::Store;
use super::error::{Problem, Result};
use super::folder::replace_file;
use crate::files::mapped;
use crate::model::{Digest, Stream};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use std::fs::File;
use std::io;

pub(super) const FOLDER: &str = "data";

/// A recording with less data than this keeps it, as it does any shorter piece.
const LEAST_DATA: usize = 1 << 20;
const LEAST_PIECE: usize = 256;

/// A pack ends where a piece's own bytes say so, so that a change to one file leaves the other packs as they were.
const LEAST_PACK: usize = 1 << 20;
const USUAL_PACK: u32 = 4 << 20;
const MOST_PACK: usize = 16 << 20;

/// Pieces that follow each other in a stream, where they are left empty.
#[derive(Serialize, Deserialize)]
pub(super) struct Pack {
    pub contents: Digest,
    lengths: Vec<usize>,
}

fn digest(bytes: &[u8]) -> Digest {
    Digest(Sha256::digest(bytes).into())
}

impl Store {
    /// Moves a stream's data to files, if there is much. They are durable when this returns.
    pub(super) fn move_to_packs(&self, stream: &mut Stream) -> Result<Vec<Pack>> {
        let mut parts = stream.data_mut();
        parts.iter_mut().for_each(|pieces| pieces.retain(|piece| !(1..LEAST_PIECE).contains(&piece.len())));
        let mut packs = Vec::new();
        if parts.iter().flatten().map(|piece| piece.len()).sum::<usize>() < LEAST_DATA {
            return Ok(packs);
        }
        for pieces in parts {
            let mut bytes = Vec::new();
            let mut lengths = Vec::new();
            let count = pieces.len();
            for (at, piece) in pieces.into_iter().map(std::mem::take).enumerate() {
                bytes.extend_from_slice(&piece);
                lengths.push(piece.len());
                let says_so = || ((crc32c::crc32c(&piece) % USUAL_PACK) as usize) < piece.len();
                if at + 1 == count || bytes.len() >= MOST_PACK || bytes.len() >= LEAST_PACK && says_so() {
                    let contents =
                        self.keep_pack(&bytes).map_err(|it| self.other(format!("cannot keep data: {it}")))?;
                    packs.push(Pack { contents, lengths: std::mem::take(&mut lengths) });
                    bytes.clear();
                }
            }
        }
        Ok(packs)
    }

    /// Puts it back. Each file is held to its name first.
    pub(super) fn fill_from_packs(&self, stream: &mut Stream, packs: &[Pack]) -> Result<()> {
        let mut empty = stream.data_mut().into_iter().flatten().filter(|piece| piece.is_empty());
        for pack in packs {
            let mut bytes = self.checked(pack)?;
            pack.lengths.iter().zip(&mut empty).for_each(|(length, piece)| *piece = bytes.split_to(*length));
        }
        Ok(())
    }

    pub(super) fn verify_packs(&self) -> Result<()> {
        for (recording, _) in self.scan("packs/")? {
            let packs: Option<Vec<Pack>> = self.unpack(format!("packs/{recording}"))?;
            packs.iter().flatten().try_for_each(|pack| self.checked(pack).map(drop))?;
        }
        Ok(())
    }

    fn checked(&self, Pack { contents, lengths }: &Pack) -> Result<Bytes> {
        let is_whole = |bytes: &Bytes| bytes.len() == lengths.iter().sum::<usize>() && digest(bytes) == *contents;
        let bytes = self.read_pack(*contents).ok().filter(is_whole);
        bytes.ok_or_else(|| self.fail(Problem::Damaged(format!("{FOLDER}/{contents}"))))
    }

    /// One that is there and damaged is written again.
    fn keep_pack(&self, bytes: &[u8]) -> io::Result<Digest> {
        let contents = digest(bytes);
        let folder = self.subfolder(FOLDER)?;
        match self.read_pack(contents) {
            Ok(kept) if kept == bytes => folder.sync_all(),
            _ => replace_file(&self.path.join(format!("{FOLDER}/{contents}")), bytes),
        }
        .map(|()| contents)
    }

    fn read_pack(&self, contents: Digest) -> io::Result<Bytes> {
        mapped::contents_of(&File::open(self.path.join(format!("{FOLDER}/{contents}")))?)
    }

    pub(super) fn packs_of(&self, recording: Digest) -> Result<Vec<Pack>> {
        Ok(self.unpack(format!("packs/{recording}"))?.unwrap_or_default())
    }
}
