//! The files of a crash state, beside those that the program had at that moment.

use crate::model::{Body, Contents, Count, FileId, Image, Inode, Name};
use crate::store::StoredStream;
use anyhow::Result;
use std::collections::{BTreeSet, HashSet};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileRow {
    /// How many directories lie between it and the root.
    pub depth: usize,
    pub name: String,
    /// In the crash state, or for a missing entry, in the crash-free image.
    pub shape: FileShape,
    pub difference: Option<FileDifference>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FileShape {
    File { size: u64 },
    Directory,
    Symlink { target: String },
}

/// How an entry of the crash state differs from the crash-free image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FileDifference {
    Missing,
    Extra,
    /// With no crash the name leads to this instead.
    InPlaceOf(FileShape),
    /// Only its mode, owner or extended attributes differ. These are the ones that it has, in words.
    Access(String),
    /// `first` is the first byte that differs, or that only one of them has.
    Contents {
        crash_free_size: u64,
        first: u64,
        all_zeros: bool,
    },
}

impl StoredStream {
    /// Every name of either image, each directory before its entries.
    pub fn files(&self, state: &Count) -> Result<Vec<FileRow>> {
        let crashed = self.image(state)?.0;
        let crash_free = self.plan.crash_free(self.locate(state)?.cut);
        let images = [&crashed, &crash_free];
        let (mut rows, mut listed) = (Vec::new(), HashSet::new());
        let mut stack = entries(images, [Some(FileId::ROOT); 2], 0);
        while let Some((depth, name, files)) = stack.pop() {
            let inode = |side: usize| Some(images[side].inode(files[side]?));
            let (shown, difference) = match (inode(0), inode(1)) {
                (Some(mine), Some(theirs)) => {
                    (mine, difference(&mine.body, &theirs.body).or_else(|| access(mine, theirs)))
                }
                (Some(mine), None) => (mine, Some(FileDifference::Extra)),
                (None, Some(theirs)) => (theirs, Some(FileDifference::Missing)),
                (None, None) => continue,
            };
            rows.push(FileRow {
                depth,
                name: String::from_utf8_lossy(&name).into(),
                shape: shape(&shown.body),
                difference,
            });
            if listed.insert(files) {
                stack.extend(entries(images, files, depth + 1));
            }
        }
        Ok(rows)
    }
}

/// What each name leads to in the two directories, the last name first.
fn entries(
    images: [&Image; 2],
    directories: [Option<FileId>; 2],
    depth: usize,
) -> Vec<(usize, Name, [Option<FileId>; 2])> {
    let sides = [0, 1].map(|side| directories[side].map(|directory| images[side].entries(directory)));
    let names: BTreeSet<_> = sides.iter().flatten().flat_map(|entries| entries.keys()).collect();
    names.into_iter().rev().map(|name| (depth, name.clone(), sides.map(|side| side?.get(name).copied()))).collect()
}

fn shape(body: &Body) -> FileShape {
    match body {
        Body::File(contents) => FileShape::File { size: contents.size() },
        Body::Directory(_) => FileShape::Directory,
        Body::Symlink(target) => FileShape::Symlink { target: String::from_utf8_lossy(target).into() },
    }
}

fn access(crashed: &Inode, crash_free: &Inode) -> Option<FileDifference> {
    let own: Vec<_> = crash_free.access_changes(crashed).iter().map(ToString::to_string).collect();
    (!own.is_empty()).then(|| FileDifference::Access(own.join(", ")))
}

fn difference(crashed: &Body, crash_free: &Body) -> Option<FileDifference> {
    let (Body::File(mine), Body::File(theirs)) = (crashed, crash_free) else {
        return (shape(crashed) != shape(crash_free)).then(|| FileDifference::InPlaceOf(shape(crash_free)));
    };
    let shorter = (mine.size() != theirs.size()).then(|| mine.size().min(theirs.size()));
    let first = [first_unlike(mine, theirs), first_unlike(theirs, mine), shorter].into_iter().flatten().min()?;
    let all_zeros = mine.size() > 0 && first_unlike(mine, &Contents::default()).is_none();
    Some(FileDifference::Contents { crash_free_size: theirs.size(), first, all_zeros })
}

/// The first byte outside `mine`'s holes that reads otherwise in `theirs`.
fn first_unlike(mine: &Contents, theirs: &Contents) -> Option<u64> {
    const CHUNK: usize = 1 << 16;
    mine.extents(0..mine.size()).find_map(|(start, data)| {
        (start..).step_by(CHUNK).zip(data.chunks(CHUNK)).find_map(|(at, chunk)| {
            let range = at..at + chunk.len() as u64;
            // Images share the bytes that no operation touched, which are most of a device.
            if theirs.extents(range.clone()).next().is_some_and(|(from, its)| from == at && std::ptr::eq(&*its, chunk))
            {
                return None;
            }
            chunk.iter().zip(theirs.read(range)).position(|(a, b)| *a != b).map(|within| at + within as u64)
        })
    })
}
