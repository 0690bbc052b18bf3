//! What lets a run go on from the last under its name. No verdict is here, and losing it costs only time.

use super::database::WriteImportance;
use super::error::Result;
use super::{Store, StreamEntry};
use crate::model::Digest;
use crate::record::program::SetUpKey;
use rocksdb::WriteBatch;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RunMemory {
    /// What its judge learned of the crash-free images.
    pub learned: Vec<u8>,
    /// What made the base of its recording.
    pub set_up: Option<SetUpKey>,
}

impl Store {
    pub fn keep_memory(&self, entry: &StreamEntry, memory: &RunMemory) -> Result<()> {
        let mut batch = WriteBatch::default();
        batch.put(format!("memory/{}", entry.name), self.pack(&(memory, entry.recording))?);
        self.write(batch, WriteImportance::Progress)
    }

    /// With the recording that it goes with. One that another release wrote in another form is passed over.
    pub fn memory(&self, name: &str) -> Result<Option<(RunMemory, Digest)>> {
        Ok(self.get(&format!("memory/{name}"))?.and_then(|bytes| postcard::from_bytes(&bytes).ok()))
    }
}
