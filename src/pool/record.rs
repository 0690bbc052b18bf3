//! Runs a script on the built-in pool, and keeps what it wrote and what it promised.
//!
//! The promised files come from a plain map that follows the script, so that a bug in the writer
//! cannot reach them.

use super::fault::Fault;
use super::format::{Geometry, Location, PAYLOAD_BYTES, UNIT_BYTES, Version};
use super::promise::{Promise, PromisedFile, Promises};
use super::recover::Medium;
use super::script::{MAX_FILE_BYTES, MAX_SLOTS, Script, ScriptError, ScriptStep};
use super::writer::{Devices, Pool, PoolError, WriteMode};
use crate::model::{Change, Contents, Data, Digest, FileId, Frame, Inode, Scope, Site, Stream, WriteKind};
use crate::search::Note;
use crate::spelling::suggestion;
use bytes::Bytes;
use std::collections::{BTreeMap, HashMap};

/// Every pool has one identifier, so that scripts which start alike give streams which start alike.
const POOL: u32 = 0x7ea2_11fe;

/// What a script wrote, and what it promised.
pub struct ScriptOutput {
    pub stream: Stream,
    pub promises: Promises,
    pub notes: Vec<Note>,
}

/// Records a script. The fault comes in after the pool is formatted, which is the stream's base.
pub fn run_script(script: &Script, fault: Option<Fault>) -> Result<ScriptOutput, ScriptError> {
    let options = script.options;
    let (devices, roots, journal, slots) = (options.devices, options.roots, options.journal, options.slots);
    let mut geometry = Geometry { pool: POOL, devices, roots, journal, slots };
    loop {
        let (line, error) = match attempt(script, fault, geometry) {
            Ok(recording) => {
                let writes = |it: &ScriptOutput| Digest::of(&it.stream.events);
                if let Some(fault) = fault
                    && attempt(script, None, geometry).is_ok_and(|healthy| writes(&healthy) == writes(&recording))
                {
                    let line = script.steps.last().map_or(1, |(line, _)| *line);
                    let problem =
                        format!("the script ends, and never triggers the fault {}; `tiny` does", fault.name());
                    return Err(ScriptError { line, problem });
                }
                return Ok(recording);
            }
            Err(failure) => failure,
        };
        let size = match error {
            PoolError::Full if geometry.slots < MAX_SLOTS => &mut geometry.slots,
            PoolError::JournalFull if geometry.journal < MAX_SLOTS => &mut geometry.journal,
            _ => return Err(ScriptError { line, problem: error.to_string() }),
        };
        *size = (*size * 2).min(MAX_SLOTS);
    }
}

/// One run in a fixed geometry. A failure comes with its line.
fn attempt(script: &Script, fault: Option<Fault>, geometry: Geometry) -> Result<ScriptOutput, (usize, PoolError)> {
    let mut pool = Pool::format(RecordingDevices::new(geometry), script.options).map_err(|error| (1, error))?;
    pool.devices.start_stream();
    pool.inject(fault);
    let (mut run, mut notes) = (ScriptRun::new(pool), Vec::new());
    for (ordinal, (line, step)) in script.steps.iter().enumerate() {
        let first = run.pool.devices.stream.events.len();
        let result = run.step(ordinal, *line, step);
        attribute(&mut run.pool.devices.stream, first, script, *line);
        match result {
            Err(error @ PoolError::Unreadable(_)) if fault.is_some() => {
                notes.push(format!("The script stops at line {line}, where {error}.").into());
                run.changed_at = None;
                break;
            }
            result => result.map_err(|error| (*line, error))?,
        }
    }
    if let Some(line) = run.changed_at {
        return Err((line, refused("this change is never committed; end with `commit` or `unmount`")));
    }
    let mut stream = run.pool.devices.stream;
    stream.sites.texts.insert(script.name.clone(), script.text.clone());
    if stream.events.is_empty() {
        let line = script.steps.last().map_or(1, |(line, _)| *line);
        return Err((line, refused("the script writes nothing; it needs a `commit`")));
    }
    Ok(ScriptOutput { stream, promises: run.promises, notes })
}

/// The events from `first` on come from a line of the script.
fn attribute(stream: &mut Stream, first: usize, script: &Script, line: usize) {
    if first < stream.events.len() {
        let frame = Frame { file: Some(script.name.clone()), line: Some(line as u32), ..Frame::default() };
        let site = stream.sites.add(Site { thread: 0, thread_name: "script".into(), frames: vec![frame] });
        stream.sites.of_events.extend((first..stream.events.len()).map(|event| (event, site)));
    }
}

fn refused(why: impl Into<String>) -> PoolError {
    PoolError::Refused(why.into())
}

#[derive(Clone)]
struct ExpectedFile {
    inode: u32,
    birth: u32,
    bytes: Vec<u8>,
}

type ExpectedFiles = BTreeMap<String, ExpectedFile>;

/// A pool, and beside it what the script says that it should hold.
struct ScriptRun {
    pool: Pool<RecordingDevices>,
    files: ExpectedFiles,
    next_inode: u32,
    labels: HashMap<String, (u32, ExpectedFiles)>,
    promises: Promises,
    block_indices: HashMap<Bytes, u32>,
    /// The line of the first change since the last commit.
    changed_at: Option<usize>,
    /// This mount's accounting row is in memory alone.
    new_mount: bool,
    unmounted: bool,
}

impl ScriptRun {
    fn new(pool: Pool<RecordingDevices>) -> Self {
        let promises = Promises { geometry: pool.devices.geometry, versions: Vec::new(), blocks: Vec::new() };
        let mut run = Self {
            pool,
            files: ExpectedFiles::new(),
            next_inode: 1,
            labels: HashMap::new(),
            promises,
            block_indices: HashMap::new(),
            changed_at: None,
            new_mount: false,
            unmounted: false,
        };
        (0..run.pool.devices.published.len()).for_each(|_| run.promise());
        run
    }

    fn step(&mut self, ordinal: usize, line: usize, step: &ScriptStep) -> Result<(), PoolError> {
        if self.unmounted {
            return Err(refused("the pool is unmounted, so no step can follow"));
        }
        match step {
            ScriptStep::Create(name) => self.create(name)?,
            ScriptStep::Write { file, bytes } => {
                let end = self.file(file)?.bytes.len() as u32;
                self.write(file, end, &filler(ordinal, *bytes))?;
            }
            ScriptStep::Overwrite { file, offset, bytes } => self.write(file, *offset, &filler(ordinal, *bytes))?,
            ScriptStep::Truncate { file, size } => {
                self.file(file)?.bytes.resize(*size as usize, 0);
                self.pool.resize(file, *size)?;
            }
            ScriptStep::Delete(name) => {
                self.file(name)?;
                self.files.remove(name);
                self.pool.delete(name)?;
            }
            ScriptStep::Floor(None) => self.pool.raise_floor(self.last_generation())?,
            ScriptStep::Floor(Some(label)) => self.pool.raise_floor(self.label(label)?.0)?,
            ScriptStep::Commit => return self.commit(),
            ScriptStep::Label(name) => {
                self.require_committed("label")?;
                self.labels.insert(name.clone(), (self.last_generation(), self.files.clone()));
                return Ok(());
            }
            ScriptStep::Rollback(label) => {
                let (generation, files) = self.label(label)?.clone();
                self.require_committed("rollback")?;
                self.pool.roll_back(generation)?;
                self.files = files;
                return self.commit();
            }
            ScriptStep::Remount => {
                if self.changed_at.is_some() || self.new_mount {
                    self.commit()?;
                }
                self.new_mount = true;
                return self.pool.mount();
            }
            ScriptStep::Unmount => {
                self.unmounted = true;
                self.pool.close_instance();
                return self.commit();
            }
        }
        self.changed_at.get_or_insert(line);
        Ok(())
    }

    fn create(&mut self, name: &str) -> Result<(), PoolError> {
        if self.files.contains_key(name) {
            return Err(refused(format!("the file {name:?} exists already")));
        }
        let file = ExpectedFile { inode: self.next_inode, birth: self.last_generation() + 1, bytes: Vec::new() };
        self.files.insert(name.into(), file);
        self.next_inode += 1;
        self.pool.create(name);
        Ok(())
    }

    fn write(&mut self, name: &str, offset: u32, bytes: &[u8]) -> Result<(), PoolError> {
        let file = self.file(name)?;
        let end = offset as usize + bytes.len();
        if end > MAX_FILE_BYTES as usize {
            return Err(refused(format!("{name:?} would pass the largest file, 16M")));
        }
        file.bytes.resize(end.max(file.bytes.len()), 0);
        file.bytes[offset as usize..end].copy_from_slice(bytes);
        self.pool.write(name, offset, bytes)
    }

    fn commit(&mut self) -> Result<(), PoolError> {
        self.pool.commit()?;
        self.promise();
        (self.changed_at, self.new_mount) = (None, false);
        Ok(())
    }

    /// Promises the files as they stand, for the next generation that has no promise.
    fn promise(&mut self) {
        let Promises { versions, blocks, .. } = &mut self.promises;
        let known_blocks = blocks.len();
        let mut index = |block: &[u8]| {
            *self.block_indices.entry(Bytes::copy_from_slice(block)).or_insert_with_key(|block| {
                blocks.push(block.clone());
                blocks.len() as u32 - 1
            })
        };
        let promised = |(name, file): (&String, &ExpectedFile)| PromisedFile {
            inode: file.inode,
            name: name.clone(),
            size: file.bytes.len() as u32,
            birth: file.birth,
            blocks: file.bytes.chunks(PAYLOAD_BYTES).map(&mut index).collect(),
        };
        let mut files: Vec<_> = self.files.iter().map(promised).collect();
        files.sort_by_key(|file| file.inode);
        let (table_checksum, published_after) = self.pool.devices.published[versions.len()];
        let marked_after = self.pool.devices.marked[versions.len()];
        let earlier = versions.last().map(|promise| promise.identity);
        let identity = Digest::of(&(earlier, table_checksum, &files, &blocks[known_blocks..]));
        versions.push(Promise { table_checksum, published_after, marked_after, files, identity });
    }

    fn last_generation(&self) -> u32 {
        self.promises.versions.len() as u32 - 1
    }

    fn file(&mut self, name: &str) -> Result<&mut ExpectedFile, PoolError> {
        let known = self.files.keys().map(String::as_str);
        let hint = if self.files.contains_key(name) { String::new() } else { suggestion(name, known) };
        self.files.get_mut(name).ok_or_else(|| refused(format!("there is no file {name:?}{hint}")))
    }

    fn label(&self, name: &str) -> Result<&(u32, ExpectedFiles), PoolError> {
        let hint = || suggestion(name, self.labels.keys().map(String::as_str));
        self.labels.get(name).ok_or_else(|| refused(format!("there is no label {name:?}{}", hint())))
    }

    fn require_committed(&self, verb: &str) -> Result<(), PoolError> {
        let uncommitted = |line| Err(refused(format!("the change on line {line} needs a `commit` before `{verb}`")));
        self.changed_at.map_or(Ok(()), uncommitted)
    }
}

/// The bytes that a step writes: a sequence of its own, from a linear congruential generator.
fn filler(ordinal: usize, bytes: u32) -> Vec<u8> {
    let mut state = (ordinal as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let next = |_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 56) as u8
    };
    (0..bytes).map(next).collect()
}

/// Devices that never crash, and note all that is done to them.
struct RecordingDevices {
    geometry: Geometry,
    written: BTreeMap<Location, Bytes>,
    stream: Stream,
    /// For each generation, its table's checksum and the events up to its first record.
    published: Vec<(u32, usize)>,
    /// For each generation, the events up to its mark.
    marked: Vec<usize>,
}

impl RecordingDevices {
    fn new(geometry: Geometry) -> Self {
        let stream = Stream::new(Inode::devices(Vec::new()));
        Self { geometry, written: BTreeMap::new(), stream, published: Vec::new(), marked: Vec::new() }
    }

    /// Makes all that has been written the base.
    fn start_stream(&mut self) {
        let blank = |device| (format!("dev{device}"), Contents::zeros(self.geometry.device_bytes()));
        let mut devices: Vec<_> = (0..self.geometry.devices).map(blank).collect();
        for (location, bytes) in &self.written {
            let (device, range) = self.geometry.bytes_at(*location);
            devices[device].1.write(range.start, bytes.clone());
        }
        self.stream = Stream::new(Inode::devices(devices));
        self.published.iter_mut().for_each(|(_, after)| *after = 0);
        self.marked.fill(0);
    }
}

impl Medium for RecordingDevices {
    fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    fn read(&self, location: Location) -> &[u8] {
        self.written.get(&location).map_or(&[0; UNIT_BYTES], |bytes| bytes)
    }
}

impl Devices for RecordingDevices {
    fn write(&mut self, location: Location, bytes: &[u8], how: WriteMode, purpose: String) {
        let (device, range) = self.geometry.bytes_at(location);
        let bytes = Bytes::copy_from_slice(bytes);
        self.written.insert(location, bytes.clone());
        let kind = if how == WriteMode::Unreferenced { WriteKind::Checksummed } else { WriteKind::Direct };
        let change =
            Change::Write { file: FileId::device(device), offset: range.start, data: Data::Bytes(bytes), kind };
        let event = self.stream.operate(change, format!("dev{device} {purpose}"));
        if how == WriteMode::Fua {
            self.stream.barrier(Scope::Operation(event));
        }
    }

    fn flush(&mut self) {
        (0..self.geometry.devices as usize).for_each(|device| self.stream.barrier(Scope::File(FileId::device(device))));
    }

    fn publishing(&mut self, version: &Version) {
        self.published.push((version.table.checksum, self.stream.events.len() + 1));
    }

    fn committed(&mut self, generation: u32) {
        self.stream.mark(format!("commit {generation}"));
        self.marked.push(self.stream.events.len());
    }
}
