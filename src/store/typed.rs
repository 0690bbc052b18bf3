//! The command line behind the latest stream under a name, so that it can be given again.

use super::Store;
use super::database::WriteImportance;
use super::error::Result;
use rocksdb::WriteBatch;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TypedCommand {
    /// Its relative paths start here.
    pub folder: String,
    /// What follows `tearline`, quoted as for a shell.
    pub line: String,
}

impl Store {
    pub fn keep_typed(&self, name: &str, typed: &TypedCommand) -> Result<()> {
        let mut batch = WriteBatch::default();
        batch.put(format!("typed/{name}"), self.encode(typed)?);
        self.write(batch, WriteImportance::Progress)
    }

    pub fn typed(&self, name: &str) -> Result<Option<TypedCommand>> {
        let key = format!("typed/{name}");
        self.get(&key)?.map(|bytes| self.decode(&key, &bytes)).transpose()
    }
}
