//! Opens RocksDB, and notices when it has lost a write.
//!
//! RocksDB takes a short log or manifest for a power cut, and opens as it was earlier. An earlier store
//! may be green where the latest was red, so a file beside it, the seal, says how far it had come. The
//! seal is written after the write that it vouches for, and so is never ahead of a sound database.

use super::error::{FORMAT, FORMATS, Problem};
use super::folder::replace_file;
use super::repair::ManifestRepair;
use crate::log::OrLog;
use nix::fcntl::{FcntlArg, fcntl};
use parking_lot::Mutex;
use rocksdb::{
    BottommostLevelCompaction, CompactOptions, DB, DBCompressionType, LogLevel, Options, WriteBatch, WriteOptions,
};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

const SEAL: &str = "SEAL";

/// How often a reader starts again because a writer changed the files under it.
const TRIES: usize = 100;

pub(super) struct Database {
    pub db: DB,
    /// For a writer, the seal's file and the number of turns so far.
    writer: Option<Mutex<(File, u64)>>,
}

/// What the loss of a write would do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WriteImportance {
    /// It only adds verdicts, which would be unjudged again.
    Progress,
    /// It moves a name or withdraws verdicts, so an older result would come back. Each leaves a
    /// numbered key, which shows a gap even where later writes survive.
    Turn,
}

#[derive(Clone, Copy, Default)]
struct Seal {
    sequence: u64,
    turns: u64,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self, Problem> {
        // A writer would clear away the files that a damaged store no longer names.
        match Self::read(path) {
            Ok(_) | Err(Problem::Empty) => {}
            Err(problem) => return Err(problem),
        }
        found(path).map_err(other)?;
        if ManifestRepair::of(path).is_some() || is_stillborn(path) {
            repair(path)?;
        }
        let db = DB::open(&options(), path).map_err(|error| match error.to_string() {
            text if text.contains("While lock file") || text.contains("lock hold by") => Problem::Busy,
            text => Problem::Other(text),
        })?;
        let seal = Seal::read(path)?;
        let turns = verify(&db, seal)?;
        if seal.is_none() {
            replace_file(&path.join(SEAL), &Seal::default().bytes()).map_err(other)?;
        }
        let file = File::options().write(true).open(path.join(SEAL)).map_err(other)?;
        Ok(Self { db, writer: Some(Mutex::new((file, turns))) })
    }

    /// Once open, it holds every table's descriptor, so a writer may remove what it likes.
    pub fn read(path: &Path) -> Result<Self, Problem> {
        let is_no_folder = match fs::symlink_metadata(path) {
            Ok(_) => !path.is_dir(),
            Err(error) => error.kind() == io::ErrorKind::NotADirectory,
        };
        if is_no_folder || fs::read_dir(path).is_ok_and(|mut files| files.next().is_some()) && !is_store(path) {
            return Err(Problem::Foreign);
        }
        let mut tries = 0;
        loop {
            let before = files(path);
            let result = Self::read_once(path);
            let after = files(path);
            // A log that went away meanwhile may have been neither replayed nor found as a table.
            let settled = if result.is_ok() { before.keys().all(|it| after.contains_key(it)) } else { before == after };
            tries += 1;
            // A failure is tried twice, since the seal changes in place.
            if settled && (result.is_ok() || tries > 1) {
                return result;
            }
            if tries == TRIES {
                return result.and(Err(Problem::Busy));
            }
        }
    }

    fn read_once(path: &Path) -> Result<Self, Problem> {
        let seal = Seal::read(path)?;
        if !path.join("CURRENT").exists() || is_stillborn(path) {
            let was_used = seal.is_some() || is_store(path) && holds_data(path);
            return Err(if was_used { Problem::Damaged("CURRENT".into()) } else { Problem::Empty });
        }
        let view = ManifestRepair::of(path).map(|repair| repair.view(path)).transpose().map_err(other)?;
        let path = view.as_ref().map_or(path, |view| view.path());
        let db = DB::open_for_read_only(&options(), path, false).map_err(failure)?;
        verify(&db, seal)?;
        Ok(Self { db, writer: None })
    }

    pub fn write(&self, mut batch: WriteBatch, kind: WriteImportance) -> Result<(), Problem> {
        let writer = self.writer.as_ref().ok_or_else(|| other("it is open for reading only"))?;
        let (file, turns) = &mut *writer.lock();
        if kind == WriteImportance::Turn {
            batch.put(format!("turn/{turns:012}"), []);
        }
        batch.put("format", FORMAT);
        let mut options = WriteOptions::default();
        options.set_sync(true);
        self.db.write_opt(batch, &options).map_err(failure)?;
        *turns += u64::from(kind == WriteImportance::Turn);
        // It lies within one sector, so it is old or new after a crash.
        let seal = Seal { sequence: self.db.latest_sequence_number(), turns: *turns };
        file.write_all_at(&seal.bytes(), 0).and_then(|()| file.sync_data()).map_err(other)
    }

    /// Gives the space of deleted and superseded values back.
    pub fn compact(&self) -> Result<(), Problem> {
        self.db.flush().map_err(failure)?;
        let mut options = CompactOptions::default();
        options.set_bottommost_level_compaction(BottommostLevelCompaction::Force);
        self.db.compact_range_opt(None::<&[u8]>, None::<&[u8]>, &options);
        match self.db.property_int_value("rocksdb.background-errors").map_err(failure)? {
            None | Some(0) => Ok(()),
            Some(_) => Err(other("it could not be compacted, which takes as much free space as stays in it")),
        }
    }
}

impl Drop for Database {
    /// Drops the log's superseded diagrams. If that fails, the log still holds everything.
    fn drop(&mut self) {
        if self.writer.is_some() {
            self.db.flush().or_log("flush the store");
        }
    }
}

impl Seal {
    fn bytes(self) -> Vec<u8> {
        let counts = [self.sequence.to_le_bytes(), self.turns.to_le_bytes()].concat();
        [&counts[..], &crc32c::crc32c(&counts).to_le_bytes()].concat()
    }

    fn read(folder: &Path) -> Result<Option<Self>, Problem> {
        let bytes = match fs::read(folder.join(SEAL)) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(None);
            }
            bytes => bytes.map_err(other)?,
        };
        let seal = match bytes.as_chunks().0 {
            [sequence, turns] => Self { sequence: u64::from_le_bytes(*sequence), turns: u64::from_le_bytes(*turns) },
            _ => Self::default(),
        };
        if seal.bytes() == bytes { Ok(Some(seal)) } else { Err(Problem::Damaged(SEAL.into())) }
    }
}

/// Returns the number of turns.
fn verify(db: &DB, seal: Option<Seal>) -> Result<u64, Problem> {
    let seal = match (db.get("format").map_err(failure)?, seal) {
        (Some(format), _) if FORMATS.iter().all(|known| format != known.as_bytes()) => {
            return Err(Problem::Format(String::from_utf8_lossy(&format).into()));
        }
        (_, Some(seal)) => seal,
        (Some(_), None) => return Err(Problem::Damaged(SEAL.into())),
        (None, None) if db.latest_sequence_number() == 0 => Seal::default(),
        (None, None) => return Err(Problem::Foreign),
    };
    let mut turns = 0;
    for item in db.prefix_iterator("turn/") {
        match item.map_err(failure)?.0 {
            key if !key.starts_with(b"turn/") => break,
            key if *key == *format!("turn/{turns:012}").as_bytes() => turns += 1,
            _ => return Err(Problem::Lost),
        }
    }
    if turns < seal.turns || db.latest_sequence_number() < seal.sequence { Err(Problem::Lost) } else { Ok(turns) }
}

/// Of damage it keeps only the file's name: RocksDB's path may be that of a repaired view, which is gone by then.
pub(super) fn failure(error: rocksdb::Error) -> Problem {
    let is_corrupt = error.kind() == rocksdb::ErrorKind::Corruption;
    let text = error.into_string();
    let is_ours = |word: &&str| word.starts_with("MANIFEST-") || word.ends_with(".sst") || word.ends_with(".log");
    match text.split([' ', '/', ':']).find(is_ours) {
        Some(file) if text.contains("No such file") => Problem::Corrupt(format!("{file} is missing")),
        Some(file) if is_corrupt => Problem::Corrupt(format!("{file} is not as it was written")),
        None if is_corrupt => Problem::Corrupt(text),
        _ => Problem::Other(text),
    }
}

fn other(error: impl ToString) -> Problem {
    Problem::Other(error.to_string())
}

/// The names in the folder, with their sizes.
fn files(path: &Path) -> BTreeMap<OsString, Option<u64>> {
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    entries.map(|entry| (entry.file_name(), entry.metadata().ok().map(|found| found.len()))).collect()
}

/// Makes the folder, with a LOCK that tells it from a foreign one, and makes the names that lead to it durable.
pub(super) fn found(path: &Path) -> io::Result<()> {
    if path.join(SEAL).exists() {
        return Ok(());
    }
    fs::create_dir_all(path)?;
    if !path.join("LOCK").exists() {
        File::create(path.join("LOCK"))?;
    }
    let (path, device) = (fs::canonicalize(path)?, fs::metadata(path)?.dev());
    // A folder that we may not read is none that we made.
    let folders = path.ancestors().map_while(|folder| File::open(folder).ok());
    folders.take_while(|it| it.metadata().is_ok_and(|it| it.dev() == device)).try_for_each(|it| it.sync_all())
}

/// The seal is durable before the first write, so no power cut leaves data without it.
fn holds_data(path: &Path) -> bool {
    let is_data = |name: &OsString| Path::new(name).extension().is_some_and(|kind| kind == "sst" || kind == "log");
    files(path).iter().any(|(name, bytes)| is_data(name) && *bytes != Some(0))
}

/// It was cut off before it had a manifest, and so before it held anything.
fn is_stillborn(path: &Path) -> bool {
    let shows_life =
        |name: &str| name == SEAL || name.starts_with("MANIFEST") || name.ends_with(".sst") || name.ends_with(".log");
    path.join("CURRENT").exists() && !files(path).keys().any(|name| shows_life(&name.to_string_lossy()))
}

/// Holds RocksDB's own lock meanwhile, since a manifest that is being written looks torn too.
fn repair(path: &Path) -> Result<(), Problem> {
    let lock = File::options().append(true).create(true).open(path.join("LOCK")).map_err(other)?;
    let whole = libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    fcntl(&lock, FcntlArg::F_OFD_SETLK(&whole)).map_err(|_| Problem::Busy)?;
    match ManifestRepair::of(path) {
        Some(repair) => repair.apply(path).map_err(other),
        None if is_stillborn(path) => fs::remove_file(path.join("CURRENT")).map_err(other),
        None => Ok(()),
    }
}

fn is_store(path: &Path) -> bool {
    ["CURRENT", "LOCK", SEAL].iter().any(|name| path.join(name).exists())
}

fn options() -> Options {
    let mut options = Options::default();
    options.create_if_missing(true);
    options.set_compression_type(DBCompressionType::Lz4);
    options.set_log_level(LogLevel::Error);
    options.set_keep_log_file_num(1);
    options.set_write_buffer_size(16 << 20);
    options.set_max_file_opening_threads(1);
    options
}
