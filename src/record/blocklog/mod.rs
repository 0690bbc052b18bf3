//! Reads a dm-log-writes log, as the kernel's target and QEMU's `blklogwrites` driver write it.
//!
//! The log is little-endian, and counts in its own sectors. A superblock fills the first. Each
//! entry is a header sector and then its data. The superblock's count of entries may lag behind them.

mod error;
mod source;

pub use source::BlockLog;

use crate::files::mapped;
use crate::model::{
    Change, Contents, Data, Event, FileId, Inode, MAX_EVENTS, Scope, Stream, TooLarge, WriteKind, decimal,
};
use crate::record::memory_limit::MemoryLimit;
use crate::record::{Origin, Recording};
use crate::search::Note;
use bytes::{Buf, Bytes};
use error::{BlockLogError, LogProblem};
use nix::errno::Errno;
use nix::unistd::{Whence, lseek};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

/// The device's name in the image. It is fixed, so that no identity depends on what the base is called.
const DEVICE: &str = "disk.img";

const MAGIC: u64 = 0x6a_7366_7773_6872;
const GZIP_MAGIC: [u8; 3] = [0x1f, 0x8b, 8];
const SUPERBLOCK_BYTES: u64 = 28;
const HEADER_BYTES: u64 = 32;
const MAX_SECTOR_BYTES: u64 = 1 << 24;
const MAX_DEVICE_BYTES: u64 = 1 << 50;

/// The base is read in chunks, and its zeros are dropped in pages.
const CHUNK_BYTES: usize = 1 << 20;
const PAGE_BYTES: usize = 4096;

const FLUSH: u64 = 1;
const FUA: u64 = 2;
const DISCARD: u64 = 4;
const MARK: u64 = 8;
const METADATA: u64 = 16;

/// The kernel logs this mark when its target is removed, and then counts every entry.
const END_MARK: &[u8] = b"dm-log-writes-end";

/// How a log is to be read.
#[derive(Clone, Debug, Default)]
pub struct LogOptions {
    /// A file of marks.
    pub marks: Option<PathBuf>,
    /// The log's own marks are left out.
    pub no_marks: bool,
    pub entries: Option<Entries>,
}

/// How many entries a log has, whatever its superblock says.
#[derive(Clone, Copy, Debug)]
pub enum Entries {
    Count(u64),
    /// As long as they are well-formed, or up to the kernel's last mark.
    All,
}

impl FromStr for Entries {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let count = decimal::parse(text).and_then(|count| count.try_into().ok()).map(Self::Count);
        let all = text.trim().eq_ignore_ascii_case("all").then_some(Self::All);
        count.or(all).ok_or_else(|| format!("it is a number or all, and not {text:?}"))
    }
}

/// Gives the stream of a log, from the image that it starts on.
pub fn read_block_log(log: &Path, base: &Path, reading: &LogOptions) -> Result<Recording, BlockLogError> {
    let blame = |role, path: &Path| {
        let path = path.to_owned();
        move |cause| BlockLogError { role, path, cause }
    };
    let mut entries = read_log(log, reading.entries).map_err(blame("log", log))?;
    let device = read_base(base).map_err(blame("base image", base))?;
    let marks =
        reading.marks.as_ref().map(|path| read_marks(path, entries.len() as u64).map_err(blame("marks file", path)));
    let marks = marks.transpose()?.unwrap_or_default();
    // The file's place for a mark is exact, so it replaces the log's.
    let placed: BTreeSet<_> = marks.iter().map(|(_, text)| text.as_bytes()).chain([END_MARK]).collect();
    entries.iter_mut().for_each(|entry| _ = entry.mark.take_if(|text| reading.no_marks || placed.contains(&text[..])));
    let mut marks = marks.into_iter().peekable();
    let mut logged = BTreeSet::new();
    let mut count = 0;

    let mut stream = Stream::new(Inode::devices(vec![(DEVICE.into(), device)]));
    for (before, entry) in (0..).zip(&entries) {
        while let Some((_, text)) = marks.next_if(|(after, _)| *after == before) {
            stream.mark(text);
            count += 1;
        }
        entry.append_to(&mut stream, before + 1);
        count += usize::from(entry.mark.is_some());
        logged.extend(entry.mark.as_ref().map(|_| count));
    }
    marks.for_each(|(_, text)| stream.mark(text));
    if !stream.events.iter().any(|event| matches!(event, Event::Operation(_))) {
        return Err(blame("log", log)(LogProblem::NoOperation));
    }
    let origin = if logged.is_empty() { Origin::BlockLog } else { Origin::MarkedLog(logged) };
    Ok(Recording { stream, origin, notes: uncertainty(&entries).into_iter().map(Note::Other).collect() })
}

struct LogEntry {
    flags: u64,
    offset: u64,
    data: Option<Data>,
    mark: Option<Bytes>,
}

impl LogEntry {
    fn has(&self, flag: u64) -> bool {
        self.flags & flag != 0
    }

    fn append_to(&self, stream: &mut Stream, number: u64) {
        let file = FileId::device(0);
        // A flush covers what came before it, and its own data only with FUA.
        if self.has(FLUSH) {
            stream.barrier(Scope::File(file));
        }
        if let Some(data) = self.data.clone() {
            let mut purpose = format!("log entry {number}");
            for (flag, name) in [(DISCARD, ", discard"), (METADATA, ", metadata"), (FUA, ", FUA")] {
                purpose += if self.has(flag) { name } else { "" };
            }
            let kind = if self.has(DISCARD) { WriteKind::Discard } else { WriteKind::Direct };
            let write = Change::Write { file, offset: self.offset, data, kind };
            let event = stream.operate(write, purpose);
            if self.has(FUA) {
                stream.barrier(Scope::Operation(event));
            }
        }
        if let Some(text) = &self.mark {
            stream.mark(text.clone());
        }
    }
}

/// The kernel logs FUA writes and marks at once, and holds other writes back until the next flush.
fn uncertainty(entries: &[LogEntry]) -> Option<String> {
    let mut overtaken = false;
    let mut writes = 0u64;
    for entry in entries {
        overtaken &= !entry.has(FLUSH);
        if entry.mark.is_some() || entry.has(FUA) && entry.data.is_some() {
            overtaken = true;
        } else if overtaken && entry.data.is_some() {
            writes += 1;
        }
    }
    let subject = if writes == 1 { "write is" } else { "writes are" };
    (writes > 0).then(|| {
        format!(
            "{writes} {subject} logged after a FUA write or a mark with no flush between, and may have been \
             issued before it; states follow the logged order."
        )
    })
}

/// Reads up to `count` bytes. It allocates only for bytes that exist, so a wild count is harmless.
fn read_up_to(reader: &mut impl Read, count: u64) -> io::Result<Bytes> {
    let mut bytes = Vec::new();
    reader.take(count).read_to_end(&mut bytes)?;
    bytes.shrink_to_fit();
    mapped::keep(bytes)
}

fn read_log(path: &Path, wanted: Option<Entries>) -> Result<Vec<LogEntry>, LogProblem> {
    let mut log = BufReader::new(File::open(path)?);
    let (counted, sector_bytes) = read_superblock(&mut log)?;
    let entries = if let Some(Entries::Count(count)) = wanted { count } else { counted };
    let room = MemoryLimit::here()?;
    if let Ok(start) = log.stream_position() {
        survey(log.get_ref(), start, (entries, sector_bytes), room)?;
    }
    // A pipe cannot be surveyed.
    let mut data_bytes = 0;
    let mut read = |number| {
        let entry = read_entry(&mut log, sector_bytes, number, entries)?;
        if let Some(Data::Bytes(bytes)) = &entry.data {
            data_bytes += bytes.len() as u64;
        }
        admit(number, data_bytes, room).map(|()| entry)
    };
    let mut found = (1..=entries).map(&mut read).collect::<Result<Vec<_>, _>>()?;
    while !matches!(wanted, Some(Entries::Count(_)))
        && found.last().is_none_or(|last| last.mark.as_deref() != Some(END_MARK))
    {
        match read(found.len() as u64 + 1) {
            Ok(entry) if entry.flags != 0 || entry.data.is_some() => found.push(entry),
            Ok(_) | Err(LogProblem::Truncated { .. } | LogProblem::Damaged { .. }) => break,
            Err(LogProblem::NoRoom(_) | LogProblem::TooLarge(_))
                if wanted.is_none() && found.len() as u64 > counted =>
            {
                break;
            }
            Err(cause) => return Err(cause),
        }
    }
    match found.len() as u64 - entries {
        more if more > 0 && wanted.is_none() => Err(LogProblem::Uncounted { counted, more }),
        _ => Ok(found),
    }
}

fn admit(entries: u64, data_bytes: u64, room: MemoryLimit) -> Result<(), LogProblem> {
    if entries > MAX_EVENTS as u64 { Err(TooLarge::Events.into()) } else { Ok(room.admit("it holds", data_bytes)?) }
}

/// Refuses too large a log from its headers alone. A damaged one is left for the reading to report.
fn survey(log: &File, mut at: u64, (entries, sector_bytes): (u64, u64), room: MemoryLimit) -> Result<(), LogProblem> {
    // Every entry takes a sector at least, so a file that could hold too many need not be walked.
    if entries > MAX_EVENTS as u64 && log.read_exact_at(&mut [0], at + MAX_EVENTS as u64 * sector_bytes).is_ok() {
        return Err(TooLarge::Events.into());
    }
    let mut header = [0; HEADER_BYTES as usize];
    let mut data_bytes = 0;
    for entry in 1..=entries {
        if log.read_exact_at(&mut header, at).is_err() {
            break;
        }
        let mut fields = &header[..];
        let [sector, sectors, flags] = [(); 3].map(|()| fields.get_u64_le());
        let length = if flags & DISCARD == 0 { sectors.saturating_mul(sector_bytes) } else { 0 };
        at = at.saturating_add(sector_bytes).saturating_add(length);
        data_bytes = length.saturating_add(data_bytes);
        if [sector, sectors, flags] == [0; 3] {
            break;
        } else if let Err(excess) = admit(entry, data_bytes, room) {
            return if log.read_exact_at(&mut [0], at - 1).is_ok() { Err(excess) } else { Ok(()) };
        }
    }
    Ok(())
}

/// Gives the entry count and the sector size.
fn read_superblock(log: &mut impl Read) -> Result<(u64, u64), LogProblem> {
    let mut fields = read_up_to(log, SUPERBLOCK_BYTES)?;
    if fields.starts_with(&GZIP_MAGIC) {
        return Err(LogProblem::Gzip);
    }
    if fields[..] == [0; SUPERBLOCK_BYTES as usize] {
        return Err(LogProblem::ZeroSuperblock);
    }
    if fields.iter().zip(MAGIC.to_le_bytes()).any(|(found, magic)| *found != magic) {
        return Err(LogProblem::Foreign);
    }
    if fields.len() < SUPERBLOCK_BYTES as usize {
        return Err(LogProblem::NoSuperblock);
    }
    fields.advance(size_of_val(&MAGIC));
    let (version, entries) = (fields.get_u64_le(), fields.get_u64_le());
    let sector_bytes = u64::from(fields.get_u32_le());
    if version != 1 {
        return Err(LogProblem::Version(version));
    }
    if !sector_bytes.is_power_of_two() || !(HEADER_BYTES..=MAX_SECTOR_BYTES).contains(&sector_bytes) {
        return Err(LogProblem::SectorSize(sector_bytes));
    }
    // If this falls short, reading the first entry reports it.
    read_up_to(log, sector_bytes - SUPERBLOCK_BYTES)?;
    Ok((entries, sector_bytes))
}

fn read_entry(log: &mut impl Read, sector_bytes: u64, entry: u64, entries: u64) -> Result<LogEntry, LogProblem> {
    let mut read = |count| match read_up_to(log, count)? {
        bytes if bytes.len() as u64 == count => Ok(bytes),
        _ => Err(LogProblem::Truncated { entry, entries }),
    };
    let damaged = |problem| Err(LogProblem::Damaged { entry, problem });
    let mut header = read(sector_bytes)?;
    let [sector, sectors, flags, text_bytes] = [(); 4].map(|()| header.get_u64_le());
    if [sector, sectors, flags] == [0; 3] {
        return damaged("its header is blank".into());
    }
    if flags & !(FLUSH | FUA | DISCARD | MARK | METADATA) != 0 {
        return damaged(format!("its flags, {flags:#x}, are unknown"));
    }
    let mut mark = None;
    if flags & MARK != 0 {
        if text_bytes > header.len() as u64 {
            return damaged(format!("a mark of {text_bytes} bytes does not fit in its header"));
        }
        mark = Some(header.slice(..text_bytes as usize));
    }
    // The sector of an entry without data means nothing, and may be anything.
    if sectors == 0 {
        return Ok(LogEntry { flags, offset: 0, data: None, mark });
    }
    if sector.saturating_add(sectors).saturating_mul(sector_bytes) > MAX_DEVICE_BYTES {
        return damaged(format!("{sectors} sectors at sector {sector} end past 1 PiB"));
    }
    let length = sectors * sector_bytes;
    let data = if flags & DISCARD != 0 { Data::Zeros(length) } else { Data::Bytes(read(length)?) };
    Ok(LogEntry { flags, offset: sector * sector_bytes, data: Some(data), mark })
}

/// The extents depend on the bytes alone, never on where the file has holes, since identities hash them.
fn read_base(path: &Path) -> Result<Contents, LogProblem> {
    let mut file = File::open(path)?;
    if read_up_to(&mut file, GZIP_MAGIC.len() as u64)?[..] == GZIP_MAGIC {
        return Err(LogProblem::Gzip);
    }
    // A block device's metadata gives no size.
    let size = file.seek(SeekFrom::End(0))?;
    let mut contents = Contents::zeros(size);
    let mut buffer = vec![0; CHUNK_BYTES];
    let mut at = 0;
    let room = MemoryLimit::here()?;
    let mut data_bytes = 0;
    while at < size {
        let data = match lseek(&file, at as libc::off_t, Whence::SeekData) {
            Ok(data) => data as u64,
            Err(Errno::ENXIO) => break,
            // A block device does not know its holes.
            Err(Errno::EINVAL) => at,
            Err(errno) => return Err(io::Error::from(errno).into()),
        };
        at = data - data % CHUNK_BYTES as u64;
        let chunk = &mut buffer[..size.saturating_sub(at).min(CHUNK_BYTES as u64) as usize];
        file.read_exact_at(chunk, at)?;
        for run in nonzero_runs(chunk) {
            data_bytes += run.len() as u64;
            room.admit("it holds", data_bytes)?;
            contents.write(at + run.start as u64, mapped::keep(chunk[run].to_vec())?);
        }
        at += CHUNK_BYTES as u64;
    }
    Ok(contents)
}

fn nonzero_runs(chunk: &[u8]) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for (start, page) in (0..).step_by(PAGE_BYTES).zip(chunk.chunks(PAGE_BYTES)) {
        if *page != [0; PAGE_BYTES][..page.len()] {
            match runs.last_mut() {
                Some(run) if run.end == start => run.end += page.len(),
                _ => runs.push(start..start + page.len()),
            }
        }
    }
    runs
}

/// Gives each mark with the number of entries before it, in log order.
fn read_marks(path: &Path, entries: u64) -> Result<Vec<(u64, String)>, LogProblem> {
    let bytes = fs::read(path)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let mut marks = Vec::new();
    for (line, content) in (1..)
        .zip(text.replace("\r\n", "\n").split(['\n', '\r']).map(str::trim))
        .filter(|(_, content)| !content.is_empty())
    {
        let (after, text) = content.split_once(char::is_whitespace).ok_or(LogProblem::MarkSyntax { line })?;
        let after = after.parse().map_err(|_| LogProblem::MarkSyntax { line })?;
        if after > entries {
            return Err(LogProblem::MarkPastEnd { line, after, entries });
        }
        marks.push((after, text.trim_start().to_owned()));
    }
    marks.sort_by_key(|(after, _)| *after);
    Ok(marks)
}
