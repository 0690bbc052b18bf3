//! Reads real files into inodes.

use super::error::RecordError;
use crate::files::{self, InodeKey};
use crate::model::{Body, Contents, FileId, Inode, Name};
use crate::record::memory_limit::MemoryLimit;
use nix::errno::Errno;
use nix::unistd::{Whence, lseek};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// No extent is longer, so that a file needs no single allocation of its own size.
const EXTENT_BYTES: u64 = 1 << 20;

/// A folder's inodes, numbered in the order of their names. Sockets, FIFOs and devices are left out.
pub(super) struct ScannedTree {
    pub inodes: Vec<Inode>,
    /// For each inode, its key and its first path from the root.
    pub origins: Vec<(InodeKey, PathBuf)>,
}

/// What to do with an entry, given its path from the root.
pub(super) enum Treatment {
    Read,
    /// Read it as an inode of its own, even if it has other names.
    Copy,
    Skip,
}

impl ScannedTree {
    pub fn read(root: &Path, treat: &dyn Fn(&Path, InodeKey) -> Treatment) -> Result<Self, RecordError> {
        let mut tree = Self { inodes: Vec::new(), origins: Vec::new() };
        let (mut seen, room) = (FxHashMap::default(), MemoryLimit::here()?);
        let mut data_bytes = 0;
        let mut waiting = vec![(None, PathBuf::new())];
        while let Some((parent, path)) = waiting.pop() {
            let real = below(root, &path);
            let unreadable = || unreadable(&path);
            let metadata = fs::symlink_metadata(&real).map_err(unreadable())?;
            let key = InodeKey::from(&metadata);
            let next = FileId(tree.inodes.len() as u32);
            let file = match parent.map_or(Treatment::Read, |_| treat(&path, key)) {
                Treatment::Skip => continue,
                Treatment::Read if metadata.is_file() || metadata.is_symlink() => *seen.entry(key).or_insert(next),
                _ => next,
            };
            if file == next {
                let body = if metadata.is_file() {
                    let ranges = File::open(&real).and_then(|file| data_ranges(&file, metadata.len()));
                    data_bytes += ranges.map_err(unreadable())?.iter().map(|it| it.end - it.start).sum::<u64>();
                    room.admit("the working folder holds", data_bytes)?;
                    Some(Body::File(Contents::default()))
                } else {
                    read_body(&real, &metadata).map_err(unreadable())?
                };
                let Some(body) = body else { continue };
                if metadata.is_dir() {
                    let names = names(&real).map_err(unreadable())?;
                    waiting.extend(names.iter().rev().map(|name| (Some(file), path.join(name))));
                }
                tree.inodes.push(files::read(&real, &metadata, body).map_err(unreadable())?);
                tree.origins.push((key, path.clone()));
            }
            if let (Some(FileId(parent)), Some(name)) = (parent, path.file_name())
                && let Body::Directory(entries) = &mut tree.inodes[parent as usize].body
            {
                entries.insert(to_name(name), file);
            }
        }
        // Only now, so that too much is refused before any of it is read.
        for (inode, (_, path)) in tree.inodes.iter_mut().zip(&tree.origins) {
            if let Body::File(contents) = &mut inode.body {
                let real = below(root, path);
                *contents = File::open(real).and_then(|file| read_contents(&file)).map_err(unreadable(path))?;
            }
        }
        Ok(tree)
    }
}

/// Joining an empty path would add a slash, and the root may be a file.
fn below(root: &Path, path: &Path) -> PathBuf {
    root.iter().chain(path).collect()
}

pub(super) fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> RecordError {
    move |error| RecordError::Unreadable { path: Path::new(".").join(path), error }
}

pub(super) fn to_name(name: &OsStr) -> Name {
    name.to_owned().into_vec().into()
}

/// The names in a directory, sorted.
pub(super) fn names(directory: &Path) -> io::Result<Vec<OsString>> {
    let mut names = fs::read_dir(directory)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

/// A directory comes back empty, and what is outside the model as nothing.
pub(super) fn read_body(path: &Path, metadata: &Metadata) -> io::Result<Option<Body>> {
    Ok(if metadata.is_file() {
        Some(Body::File(read_contents(&File::open(path)?)?))
    } else if metadata.is_symlink() {
        Some(Body::Symlink(fs::read_link(path)?.into_os_string().into_vec().into()))
    } else {
        metadata.is_dir().then(|| Body::Directory(BTreeMap::new()))
    })
}

pub(super) fn read_contents(file: &File) -> io::Result<Contents> {
    let mut contents = Contents::zeros(file.metadata()?.len());
    for range in data_ranges(file, contents.size())? {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        file.read_exact_at(&mut bytes, range.start)?;
        contents.write(range.start, files::mapped::keep(bytes)?);
    }
    Ok(contents)
}

/// The parts of a file's first `size` bytes that are not holes, in pieces of bounded length.
pub(super) fn data_ranges(file: &File, size: u64) -> io::Result<Vec<Range<u64>>> {
    let mut ranges = Vec::new();
    let mut at = 0;
    while at < size {
        let start = match lseek(file, at as i64, Whence::SeekData) {
            Err(Errno::ENXIO) => break,
            found => found?,
        };
        at = (lseek(file, start, Whence::SeekHole)? as u64).min(size);
        ranges.extend((start as u64..at).step_by(EXTENT_BYTES as usize).map(|from| from..at.min(from + EXTENT_BYTES)));
    }
    Ok(ranges)
}
