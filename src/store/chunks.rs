//! Values too large to be one.

use super::Store;
use super::database::failure;
use super::error::{Problem, Result};
use crate::model::Digest;
use crate::record::Recording;
use rocksdb::WriteBatch;
use serde::de::DeserializeOwned;

/// A recording is cut into values of this size, since RocksDB holds a value in memory whole.
pub(super) const CHUNK_BYTES: usize = 4 << 20;

impl Store {
    /// Only the first chunk goes in the batch. The others are written at once, so that no copy of the
    /// whole is made, and they mean nothing until the first is there.
    pub(super) fn put_recording(&self, batch: &mut WriteBatch, id: Digest, recording: &Recording) -> Result<()> {
        let key = |at: usize| format!("recording/{id}/{at:08}");
        let is_kept = self.get(&key(0))?.is_some();
        if is_kept && self.packs_of(id)?.is_empty() {
            return Ok(());
        }
        let recording = &mut recording.clone();
        let packs = self.move_to_packs(&mut recording.stream)?;
        if is_kept {
            return Ok(());
        } else if !packs.is_empty() {
            batch.put(format!("packs/{id}"), self.pack(&packs)?);
        }
        let mut written = Ok(());
        let mut put = |at, chunk: &[u8]| match at {
            0 => batch.put(key(0), chunk),
            _ if written.is_ok() => written = self.database.db.put(key(at), chunk),
            _ => {}
        };
        let chunks = postcard::to_extend(recording, Chunks { filling: Vec::new(), done: 0, put: &mut put });
        let Chunks { filling, done, put } = chunks.map_err(|error| self.other(error))?;
        put(done, &filling);
        // The batch's sync covers these too, in whichever of RocksDB's logs they are.
        written.map_err(|error| self.fail(failure(error)))
    }

    pub(super) fn unpack_chunks<T: DeserializeOwned>(&self, kind: &str, id: Digest) -> Result<T> {
        let mut bytes = Vec::new();
        self.visit(&format!("{kind}/{id}/"), |_, chunk| {
            bytes.extend_from_slice(chunk);
            Ok(())
        })?;
        postcard::from_bytes(&bytes).map_err(|_| self.fail(Problem::Damaged(format!("{kind} {id}"))))
    }
}

/// Hands an encoding on as it grows.
struct Chunks<'a> {
    filling: Vec<u8>,
    done: usize,
    put: &'a mut dyn FnMut(usize, &[u8]),
}

impl Extend<u8> for Chunks<'_> {
    fn extend<T: IntoIterator<Item = u8>>(&mut self, bytes: T) {
        self.filling.extend(bytes);
        let full = self.filling.len() - self.filling.len() % CHUNK_BYTES;
        if full > 0 {
            for chunk in self.filling[..full].chunks(CHUNK_BYTES) {
                (self.put)(self.done, chunk);
                self.done += 1;
            }
            self.filling.drain(..full);
        }
    }
}
