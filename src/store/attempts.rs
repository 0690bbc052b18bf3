//! Runs that have not come to judging.
//!
//! Each is a file, outside RocksDB's lock, since a run holds no lock while it records and may never get one.
//! It is durable before the run starts, and goes only after the write that gives its name a new result.

use super::{Problem, Result, Store, StoreError, database, replace_file};
use crate::model::Digest;
use serde::{Deserialize, Serialize};
use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

const FOLDER: &str = "attempts";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub name: String,
    /// A race and a stream can share a name, and neither speaks for the other.
    pub race: bool,
    /// None while it runs, and if it was killed or never started.
    pub error: Option<String>,
}

impl Attempt {
    /// Makes the store's folder if there is none.
    pub fn keep(&self, store: &Path) -> Result<()> {
        let write = || {
            database::found(store)?;
            fs::create_dir_all(store.join(FOLDER))?;
            File::open(store)?.sync_all()?;
            replace_file(&file(store, &self.name, self.race), &serde_json::to_vec(self)?)
        };
        write().map_err(|error| StoreError::at(store, Problem::Other(format!("cannot note the attempt: {error}"))))
    }

    /// In order of name. Read them before the store, or a result that arrives between the two hides its attempt.
    pub fn all(store: &Path) -> Result<Vec<Self>> {
        let cannot = |error| StoreError::at(store, Problem::Other(format!("cannot read the attempts: {error}")));
        let mut attempts: Vec<Self> = Vec::new();
        for entry in if_there(fs::read_dir(store.join(FOLDER))).map_err(cannot)?.into_iter().flatten() {
            let entry = entry.map_err(cannot)?;
            if entry.path().extension().is_some_and(|kind| kind == "json")
                && let Some(bytes) = if_there(fs::read(entry.path())).map_err(cannot)?
            {
                let damaged =
                    |_| StoreError::at(store, Problem::Damaged(format!("{FOLDER}/{}", entry.file_name().display())));
                attempts.push(serde_json::from_slice(&bytes).map_err(damaged)?);
            }
        }
        attempts.sort_by(|one, other| (&one.name, one.race).cmp(&(&other.name, other.race)));
        Ok(attempts)
    }
}

impl Store {
    pub(super) fn clear_attempt(&self, name: &str, race: bool) -> Result<()> {
        let clear = || match if_there(fs::remove_file(file(&self.path, name, race)))? {
            Some(()) => File::open(self.path.join(FOLDER))?.sync_all(),
            None => Ok(()),
        };
        clear().map_err(|error| self.other(format!("cannot clear the attempt: {error}")))
    }
}

fn file(store: &Path, name: &str, race: bool) -> PathBuf {
    store.join(format!("{FOLDER}/{}.json", Digest::of(&(name, race))))
}

fn if_there<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}
