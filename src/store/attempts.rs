//! Runs that have not come to judging.
//!
//! Each is a file, outside RocksDB's lock, since a run holds no lock while it records and may never get one.
//! It is durable before the run starts, and goes only after the write that gives its name a new result.

use super::error::{Problem, Result, StoreError};
use super::folder::replace_file;
use super::{Store, database};
use crate::model::Digest;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process;
use std::time::SystemTime;

const FOLDER: &str = "attempts";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub name: String,
    /// A race and a stream can share a name, and neither speaks for the other.
    pub race: bool,
    /// None while it runs, and if it was killed or never started.
    pub error: Option<String>,
    /// Tells it from another run's under the name.
    token: Digest,
}

impl Attempt {
    pub fn new(name: String, race: bool) -> Self {
        Self { name, race, error: None, token: Digest::of(&(process::id(), SystemTime::now())) }
    }

    pub fn failed(self, error: String) -> Self {
        Self { error: Some(error), ..self }
    }

    /// False once it is cleared, or a later run has been noted under its name.
    pub fn stands(&self, store: &Path) -> Result<bool> {
        Ok(Self::read(store, &file(store, &self.name, self.race))?.is_some_and(|kept| kept.token == self.token))
    }

    /// Whether the stream under a name is older than some run's attempt.
    pub fn stands_for_stream(store: &Path, name: &str) -> Result<bool> {
        Ok(Self::all(store)?.iter().any(|attempt| attempt.name == name && !attempt.race))
    }

    /// A slow run must not take its name back from a later one.
    pub fn ensure_stands(&self, store: &Store) -> Result<()> {
        let late =
            || store.other(format!("{} is not judged: a later run has the name, or it was forgotten", self.name));
        self.stands(&store.path)?.then_some(()).ok_or_else(late)
    }

    /// Its name has a new result.
    pub fn finish(&self, store: &Store) -> Result<()> {
        if self.stands(&store.path)? { Self::clear(&store.path, &self.name, self.race) } else { Ok(()) }
    }

    pub fn clear(store: &Path, name: &str, race: bool) -> Result<()> {
        let clear = || match if_there(fs::remove_file(file(store, name, race)))? {
            Some(()) => File::open(store.join(FOLDER))?.sync_all(),
            None => Ok(()),
        };
        clear().map_err(|error| cannot(store, "clear the attempt", error))
    }

    /// Makes the store's folder if there is none.
    pub fn keep(&self, store: &Path) -> Result<()> {
        let write = || {
            database::found(store)?;
            fs::create_dir_all(store.join(FOLDER))?;
            File::open(store)?.sync_all()?;
            replace_file(&file(store, &self.name, self.race), &serde_json::to_vec(self)?)
        };
        write().map_err(|error| cannot(store, "note the attempt", error))
    }

    /// In order of name. Read them before the store, or a result that arrives between the two hides its attempt.
    pub fn all(store: &Path) -> Result<Vec<Self>> {
        let unread = |error| cannot(store, "read the attempts", error);
        let mut attempts: Vec<Self> = Vec::new();
        for entry in if_there(fs::read_dir(store.join(FOLDER))).map_err(unread)?.into_iter().flatten() {
            let path = entry.map_err(unread)?.path();
            if path.extension().is_some_and(|kind| kind == "json") {
                attempts.extend(Self::read(store, &path)?);
            }
        }
        attempts.sort_by(|one, other| (&one.name, one.race).cmp(&(&other.name, other.race)));
        Ok(attempts)
    }

    fn read(store: &Path, file: &Path) -> Result<Option<Self>> {
        let bytes = if_there(fs::read(file)).map_err(|error| cannot(store, "read an attempt", error))?;
        let damaged = |_| {
            let name = file.strip_prefix(store).unwrap_or(file).display();
            StoreError::at(store, Problem::Other(format!("{name} is damaged; remove it, and repeat the last runs")))
        };
        bytes.map(|bytes| serde_json::from_slice(&bytes).map_err(damaged)).transpose()
    }
}

fn cannot(store: &Path, what: &str, error: io::Error) -> StoreError {
    StoreError::at(store, Problem::Other(format!("cannot {what}: {error}")))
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
