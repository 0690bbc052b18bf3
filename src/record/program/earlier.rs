//! Lets a run go on where the last stopped, although its set-up stores a time or a random id.
//!
//! The set-up runs every time. If it is given all that it was given before and yet makes other files, the difference
//! may be chance. One more run of it shows where chance reaches, and if the earlier files differ nowhere else, they are
//! as good as these. The program itself is always recorded anew.

use super::recorder::{RecordError, read_tree};
use crate::model::{Body, Digest, FileId, Image, Inode, Name};
use crate::scheduler::Times;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

#[derive(Clone, Serialize, Deserialize)]
pub struct SetUpKey {
    /// Of its command, its environment, the folders that were copied for it, and the outside files that it used.
    pub(super) given: Digest,
    /// Of the files that it left.
    pub(super) made: Digest,
    pub(super) times: Times,
}

pub struct EarlierSetUp<'a> {
    pub key: SetUpKey,
    /// Reads the files that it left, if they are still kept.
    pub base: &'a dyn Fn() -> Option<Image>,
}

impl EarlierSetUp<'_> {
    pub(super) fn in_place_of(self, fresh: &SetUpKey) -> Option<(SetUpKey, Image)> {
        let Self { key, base } = self;
        let differs = (key.made, &key.times) != (fresh.made, &fresh.times);
        (key.given == fresh.given && differs).then(base).flatten().map(|base| (key, base))
    }
}

/// Covers all but the times.
pub(super) fn digest_of_tree(folder: &Path) -> Result<Digest, RecordError> {
    Ok(Digest::of(&Vec::from_iter(read_tree(folder, Path::new(""))?.iter().map(Inode::undated))))
}

/// That, and which files are newer than which.
pub(super) fn digest_of_copy(folder: &Path) -> Result<Digest, RecordError> {
    let inodes = read_tree(folder, Path::new(""))?;
    let files = inodes.iter().filter(|inode| !matches!(inode.body, Body::Directory(_)));
    let times = Vec::from_iter(files.map(|file| file.attributes.modified.map(|time| time.in_nanoseconds())));
    let mut sorted = times.clone();
    sorted.sort_unstable();
    let ranks = Vec::from_iter(times.iter().map(|time| sorted.partition_point(|other| other < time)));
    Ok(Digest::of(&(Vec::from_iter(inodes.iter().map(Inode::undated)), ranks)))
}

/// Whether `earlier` has all on which the folders of two new runs agree, and as many names as they.
pub(super) fn differs_by_chance(earlier: &Image, folders: [&Path; 2]) -> Result<bool, RecordError> {
    let read = |folder| read_tree(folder, Path::new("")).map(|inodes| by_path(&Image::new(inodes.into())));
    let [earlier, one, other] = [by_path(earlier), read(folders[0])?, read(folders[1])?];
    let mut agreed = one.iter().filter(|(path, digest)| other.get(*path) == Some(digest));
    Ok(earlier.len() == one.len() && agreed.all(|(path, digest)| earlier.get(path) == Some(digest)))
}

fn by_path(image: &Image) -> BTreeMap<Vec<Name>, Digest> {
    let mut found = BTreeMap::new();
    let mut waiting = vec![(Vec::new(), FileId::ROOT)];
    while let Some((path, file)) = waiting.pop() {
        let mut inode = image.inode(file).undated();
        if let Body::Directory(entries) = &mut inode.body {
            waiting
                .extend(std::mem::take(entries).into_iter().map(|(name, file)| ([&path[..], &[name]].concat(), file)));
        }
        found.insert(path, Digest::of(&inode));
    }
    found
}
