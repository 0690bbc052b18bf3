//! The store, and the only module that knows RocksDB. docs/store.md lists the keys.
//!
//! Verdicts and the totals that count them change in one atomic write, and a stream is entered
//! with its states unjudged before any is judged, so no stop can leave a false green.

mod entries;

pub use entries::{Effort, Entry, Outline, Outputs, Status, Tally};

use crate::{
    model::{Diagram, Digest, Totals},
    record::Recording,
};
use rocksdb::{DB, DBCompressionType, LogLevel, Options, WriteBatch, WriteOptions};
use serde::{Serialize, de::DeserializeOwned};
use std::{
    fmt, fs,
    path::{Path, PathBuf},
    sync::Arc,
};

const FORMAT: &str = "1";

/// A recording is cut into values of this size, since RocksDB holds a value in memory whole.
const CHUNK_BYTES: usize = 4 << 20;

#[derive(Debug, thiserror::Error)]
#[error("store {}: {problem}", path.display())]
pub struct StoreError {
    path: PathBuf,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("it holds no streams; judge one first, for example with `tearline pool tiny`")]
    Empty,
    #[error("this is not a tearline store, and not an empty folder; choose another --store")]
    Foreign,
    #[error("another tearline is writing to it; wait for that one, or choose another --store")]
    Busy,
    #[error("it has format {0}, and this tearline reads format {FORMAT}")]
    Format(String),
    #[error("{0} is damaged or missing")]
    Damaged(String),
    #[error("{0}")]
    Other(String),
}

pub struct Store {
    db: DB,
    path: PathBuf,
    writable: bool,
}

type Result<T> = std::result::Result<T, StoreError>;

impl Store {
    /// Opens a store to write to, and makes it if there is none.
    pub fn open(path: &Path) -> Result<Self> {
        let fail = |problem| StoreError { path: path.into(), problem };
        if path.is_file() || fs::read_dir(path).is_ok_and(|mut files| files.next().is_some()) && !is_store(path) {
            return Err(fail(Problem::Foreign));
        }
        fs::create_dir_all(path).map_err(|error| fail(Problem::Other(error.to_string())))?;
        let db = DB::open(&options(), path).map_err(|error| match error.to_string() {
            text if text.contains("While lock file") || text.contains("lock hold by") => fail(Problem::Busy),
            text => fail(Problem::Other(text)),
        })?;
        let store = Self { db, path: path.into(), writable: true };
        if !store.has_format()? {
            let mut batch = WriteBatch::default();
            batch.put("format", FORMAT);
            store.write(batch)?;
        }
        Ok(store)
    }

    /// Opens a store as it is now, without changing it. Another tearline may be writing.
    pub fn read(path: &Path) -> Result<Self> {
        let fail = |problem| StoreError { path: path.into(), problem };
        if !is_store(path) {
            return Err(fail(Problem::Empty));
        }
        let db = DB::open_for_read_only(&options(), path, false);
        let db = db.map_err(|error| fail(Problem::Other(error.to_string())))?;
        let store = Self { db, path: path.into(), writable: false };
        if store.has_format()? { Ok(store) } else { Err(fail(Problem::Empty)) }
    }

    /// Enters a stream as the latest under its name. Its totals are those of the verdicts that are
    /// already here, less those that rest on an outside file that has changed.
    pub fn admit(&self, entry: Entry, outlines: Arc<[Outline]>, recording: &Recording) -> Result<Status> {
        let mut batch = WriteBatch::default();
        let prefix = format!("recording/{}/", entry.recording);
        if self.get(&format!("{prefix}{:08}", 0))?.is_none() {
            let bytes = self.pack(recording)?;
            for (at, chunk) in bytes.chunks(CHUNK_BYTES).enumerate() {
                batch.put(format!("{prefix}{at:08}"), chunk);
            }
        }
        let mut status = self.add_up(entry, outlines.clone())?;
        for (index, outline) in outlines.iter().enumerate() {
            if !status.tallies[index].evidence.holds() {
                ["verdicts", "tally", "output"].iter().for_each(|kind| batch.delete(format!("{kind}/{}", outline.key)));
                status.set_tally(index, blank_tally(outline));
            }
        }
        let Entry { id, name, .. } = &status.entry;
        batch.put(format!("segments/{id}"), self.encode(&status.outlines)?);
        batch.put(format!("stream/{id}"), self.encode(&status.entry)?);
        batch.put(format!("name/{name}"), self.encode(id)?);
        self.write(batch)?;
        Ok(status)
    }

    /// Writes some segments' diagrams together with their tallies and the stream's totals.
    pub fn save<'a>(
        &self,
        status: &Status,
        segments: impl IntoIterator<Item = (usize, &'a Diagram, &'a Outputs)>,
    ) -> Result<()> {
        let mut batch = WriteBatch::default();
        for (segment, diagram, outputs) in segments {
            let key = status.outlines[segment].key;
            batch.put(format!("verdicts/{key}"), self.pack(diagram)?);
            if !outputs.is_empty() {
                batch.put(format!("output/{key}"), self.pack(outputs)?);
            }
            batch.put(format!("tally/{key}"), self.encode(&status.tallies[segment])?);
        }
        batch.put(format!("stream/{}", status.entry.id), self.encode(&status.entry)?);
        self.write(batch)
    }

    /// Each name, in order, with the latest stream under it.
    pub fn names(&self) -> Result<Vec<(String, Digest)>> {
        self.scan("name/")?.into_iter().map(|(name, value)| Ok((name.clone(), self.decode(&name, &value)?))).collect()
    }

    pub fn entries(&self) -> Result<Vec<Entry>> {
        self.scan("stream/")?.iter().map(|(id, value)| self.decode(id, value)).collect()
    }

    pub fn status(&self, id: Digest) -> Result<Status> {
        self.add_up(self.required(&format!("stream/{id}"))?, self.required(&format!("segments/{id}"))?)
    }

    pub fn recording(&self, id: Digest) -> Result<Recording> {
        let bytes: Vec<u8> = self.scan(&format!("recording/{id}/"))?.into_iter().flat_map(|(_, chunk)| chunk).collect();
        postcard::from_bytes(&bytes).map_err(|_| self.fail(Problem::Damaged(format!("recording {id}"))))
    }

    pub fn diagram(&self, segment: &Outline) -> Result<Option<Diagram>> {
        self.unpack(format!("verdicts/{}", segment.key))
    }

    pub fn outputs(&self, segment: &Outline) -> Result<Outputs> {
        Ok(self.unpack(format!("output/{}", segment.key))?.unwrap_or_default())
    }

    pub fn fail(&self, problem: Problem) -> StoreError {
        StoreError { path: self.path.clone(), problem }
    }

    /// Another stream may have judged shared segments since the entry's totals were written.
    fn add_up(&self, mut entry: Entry, outlines: Arc<[Outline]>) -> Result<Status> {
        entry.totals = Totals::default();
        let tally = |outline: &Outline| {
            let key = format!("tally/{}", outline.key);
            let tally = match self.get(&key)? {
                Some(bytes) => self.decode(&key, &bytes)?,
                None => blank_tally(outline),
            };
            entry.totals.exchange(&Totals::default(), &tally.totals);
            Ok(Arc::new(tally))
        };
        let tallies = outlines.iter().map(tally).collect::<Result<_>>()?;
        Ok(Status { entry, outlines, tallies })
    }

    /// False for a database with nothing in it.
    fn has_format(&self) -> Result<bool> {
        match self.get("format")? {
            Some(format) if format == FORMAT.as_bytes() => Ok(true),
            Some(format) => Err(self.fail(Problem::Format(String::from_utf8_lossy(&format).into()))),
            None if self.db.iterator(rocksdb::IteratorMode::Start).next().is_none() => Ok(false),
            None => Err(self.fail(Problem::Foreign)),
        }
    }

    fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.db.get(key).map_err(|error| self.other(error))
    }

    fn required<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.decode(key, &self.get(key)?.unwrap_or_default())
    }

    /// The values under a prefix, each with the rest of its key.
    fn scan(&self, prefix: &str) -> Result<Vec<(String, Vec<u8>)>> {
        let mut found = Vec::new();
        for item in self.db.prefix_iterator(prefix) {
            let (key, value) = item.map_err(|error| self.other(error))?;
            let Some(rest) = key.strip_prefix(prefix.as_bytes()) else { break };
            found.push((String::from_utf8_lossy(rest).into(), value.into()));
        }
        Ok(found)
    }

    fn write(&self, batch: WriteBatch) -> Result<()> {
        let mut options = WriteOptions::default();
        options.set_sync(true);
        self.db.write_opt(batch, &options).map_err(|error| self.other(error))
    }

    fn pack(&self, value: &impl Serialize) -> Result<Vec<u8>> {
        postcard::to_stdvec(value).map_err(|error| self.other(error))
    }

    fn unpack<T: DeserializeOwned>(&self, key: String) -> Result<Option<T>> {
        let bytes = self.get(&key)?;
        bytes.map(|bytes| postcard::from_bytes(&bytes).map_err(|_| self.fail(Problem::Damaged(key)))).transpose()
    }

    fn encode(&self, value: &impl Serialize) -> Result<Vec<u8>> {
        serde_json::to_vec(value).map_err(|error| self.other(error))
    }

    fn decode<T: DeserializeOwned>(&self, key: &str, bytes: &[u8]) -> Result<T> {
        serde_json::from_slice(bytes).map_err(|_| self.fail(Problem::Damaged(key.into())))
    }

    fn other(&self, error: impl fmt::Display) -> StoreError {
        self.fail(Problem::Other(error.to_string()))
    }
}

impl Drop for Store {
    /// Drops the log's superseded diagrams. If that fails, the log still holds everything.
    fn drop(&mut self) {
        if self.writable {
            self.db.flush().ok();
        }
    }
}

fn blank_tally(outline: &Outline) -> Tally {
    Tally { totals: Totals::unjudged_only(outline.states.clone()), ..Tally::default() }
}

/// RocksDB makes LOCK before CURRENT, so a store that was cut off while being made has only that.
fn is_store(path: &Path) -> bool {
    path.join("CURRENT").exists() || path.join("LOCK").exists()
}

fn options() -> Options {
    let mut options = Options::default();
    options.create_if_missing(true);
    options.set_compression_type(DBCompressionType::Lz4);
    options.set_log_level(LogLevel::Error);
    options.set_keep_log_file_num(1);
    options.set_write_buffer_size(16 << 20);
    options
}
