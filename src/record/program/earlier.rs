//! Lets a run go on where the last stopped, although its set-up stores a time or a random id.
//!
//! The set-up runs every time. If it is given all that it was given before and yet makes other files, the difference
//! is chance, and the earlier files are as good as these. The program itself is always recorded anew.

use super::recorder::{RecordError, read_tree};
use crate::model::{Digest, Image, Inode};
use crate::scheduler::Times;
use serde::{Deserialize, Serialize};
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
