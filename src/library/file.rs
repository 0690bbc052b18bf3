//! A file or a disk.

use super::session::{Caller, Session, Storage};
use crate::model::{Body, Change, Contents, Data, FileId, Query, SpaceUse, WriteKind};
use bytes::Bytes;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::panic::Location;
use std::sync::Arc;
use std::{fmt, ops::Range};

const MAX_BYTES: u64 = 1 << 62;

/// A [`File`] with no page cache. Its writes land in any order, and may tear, until [`File::sync`] flushes the disk.
pub type Disk = File;

/// An open file of a [`Folder`](crate::Folder), or a [`Disk`].
///
/// A clone is the same file, with a position of its own. Only [`sync`](Self::sync) makes anything durable:
/// as with [`std::fs::File`], [`Write::flush`] does nothing, and nor does dropping it.
#[derive(Clone)]
pub struct File {
    session: Session,
    file: FileId,
    path: Arc<str>,
    kind: WriteKind,
    position: u64,
}

impl File {
    pub(super) fn new(session: Session, file: FileId, path: Arc<str>, kind: WriteKind) -> Self {
        Self { session, file, path, kind, position: 0 }
    }

    /// Its length in bytes.
    #[track_caller]
    pub fn size(&self) -> io::Result<u64> {
        let mut storage = self.session.lock()?;
        storage.call(|| format!("stat {}", self.path), SpaceUse::None, Location::caller())?;
        Ok(self.exact_size(&mut storage))
    }

    /// Cuts it, or extends it with zeros.
    #[track_caller]
    pub fn set_len(&self, size: u64) -> io::Result<()> {
        let (mut storage, caller) = (self.session.lock()?, Location::caller());
        span(size, 0)?;
        storage.call(|| format!("truncate {}", self.path), SpaceUse::None, caller)?;
        self.ask_size_if_recorded(&mut storage);
        if self.contents(&storage).size() != size {
            let purpose = || format!("truncate {} to {size}", self.path);
            storage.operate(Change::Resize { file: self.file, size }, purpose, caller);
        }
        Ok(())
    }

    /// Fills `buffer`, or fails with [`ErrorKind::UnexpectedEof`].
    #[track_caller]
    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let count = self.read_at(buffer, offset, Location::caller())?;
        if count == buffer.len() { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }

    /// Writes all of `bytes`. Past its end, a file grows and a disk is full.
    #[track_caller]
    pub fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        CalledFrom(&mut Self { position: offset, ..self.clone() }, Location::caller()).write_all(bytes)
    }

    /// Makes its data and its length durable, as `fsync` or a disk's flush does. A file's name needs
    /// [`Folder::sync_dir`](crate::Folder::sync_dir).
    #[track_caller]
    pub fn sync(&self) -> io::Result<()> {
        self.session.lock()?.sync(self.file, &self.path, Location::caller())
    }

    /// As [`Folder::mark`](crate::Folder::mark).
    #[track_caller]
    pub fn mark(&self, text: impl AsRef<str>) {
        self.session.mark(text.as_ref(), Location::caller());
    }

    /// As [`Folder::marks`](crate::Folder::marks).
    pub fn marks(&self) -> Vec<String> {
        self.session.marks()
    }

    fn contents<'a>(&self, storage: &'a Storage) -> &'a Contents {
        let Body::File(contents) = storage.body(self.file) else { unreachable!("only a file is opened") };
        contents
    }

    fn exact_size(&self, storage: &mut Storage) -> u64 {
        storage.ask(Query::Size { file: self.file, within: 0..u64::MAX }, "size");
        self.contents(storage).size()
    }

    /// Whether a change is one of size decides what a crash can make of it.
    fn ask_size_if_recorded(&self, storage: &mut Storage) {
        if storage.tape.is_some() {
            self.exact_size(storage);
        }
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64, caller: Caller) -> io::Result<usize> {
        let (mut storage, range) = (self.session.lock()?, span(offset, buffer.len())?);
        storage.call(|| format!("read {}", self.path), SpaceUse::None, caller)?;
        storage.ask_bytes(self.file, range.clone());
        let contents = self.contents(&storage);
        let count = (contents.size().clamp(range.start, range.end) - offset) as usize;
        buffer[..count].fill(0);
        for (at, bytes) in contents.extents(range) {
            buffer[(at - offset) as usize..][..bytes.len()].copy_from_slice(&bytes);
        }
        Ok(count)
    }
}

fn span(offset: u64, length: usize) -> io::Result<Range<u64>> {
    let end = offset.checked_add(length as u64).filter(|end| *end <= MAX_BYTES);
    Ok(offset..end.ok_or(ErrorKind::FileTooLarge)?)
}

/// Keeps the user's line through the methods that `std` provides.
struct CalledFrom<'a>(&'a mut File, Caller);

impl Write for CalledFrom<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Self(own, caller) = self;
        let (mut storage, offset) = (own.session.lock()?, own.position);
        if span(offset, bytes.len())?.is_empty() {
            return Ok(0);
        } else if own.kind == WriteKind::Direct && offset + bytes.len() as u64 > own.exact_size(&mut storage) {
            return Err(io::Error::new(ErrorKind::StorageFull, "the write passes the end of the disk"));
        }
        let count = storage.call_that_writes(|| format!("write {}", own.path), SpaceUse::Usual, bytes.len(), caller)?;
        own.ask_size_if_recorded(&mut storage);
        let data = Data::Bytes(Bytes::copy_from_slice(&bytes[..count]));
        let purpose = || format!("write {} [{offset}, {})", own.path, offset + count as u64);
        storage.operate(Change::Write { file: own.file, offset, data, kind: own.kind }, purpose, caller);
        own.position += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Write for File {
    #[track_caller]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        CalledFrom(self, Location::caller()).write(bytes)
    }

    #[track_caller]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        CalledFrom(self, Location::caller()).write_all(bytes)
    }

    #[track_caller]
    fn write_fmt(&mut self, text: fmt::Arguments<'_>) -> io::Result<()> {
        CalledFrom(self, Location::caller()).write_fmt(text)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for File {
    #[track_caller]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.read_at(buffer, self.position, Location::caller())?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for File {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
            SeekFrom::End(step) => self.size()?.checked_add_signed(step),
        };
        self.position = position.ok_or(ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("File").field("path", &self.path).field("position", &self.position).finish_non_exhaustive()
    }
}
