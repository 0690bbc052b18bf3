//! What a judge's executions leaned on besides the state, kept with their verdicts.

use super::note::Note;
use crate::model::{Digest, FileId};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Evidence {
    /// The written files whose bytes or size some execution read.
    pub read: BTreeSet<FileId>,
    pub doubts: BTreeSet<Note>,
    /// Outside files that the judge's version does not already cover.
    pub outside: BTreeSet<OutsideFile>,
}

/// A file outside the state, as it was when an execution used it or failed to find it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OutsideFile {
    /// From `$TEARLINE_ROOT`, where the judge is the same in any starting folder.
    pub path: OsString,
    pub listed: bool,
    pub stamp: Digest,
}

impl Evidence {
    pub fn add(&mut self, other: &Self) {
        self.read.extend(&other.read);
        self.doubts.extend(other.doubts.iter().cloned());
        self.outside.extend(other.outside.iter().cloned());
    }
}

impl OutsideFile {
    /// Which file it is, and what it held, with neither given away.
    pub fn hashes(&self) -> (Digest, Digest) {
        (Digest::of(&(&self.path, self.listed)), self.stamp)
    }

    pub fn path(&self) -> &Path {
        Path::new(&self.path)
    }

    /// The same wherever `root` is. None for a folder that is only on the way to it.
    pub fn relative_to(self, root: &Path) -> Option<Self> {
        match self.path().strip_prefix(root) {
            _ if !self.listed && root.starts_with(self.path()) => None,
            // Everything is below the top folder, whether or not it was reached as `$TEARLINE_ROOT`.
            Ok(below) if root.parent().is_some() => Some(Self { path: below.into(), ..self }),
            _ => Some(self),
        }
    }
}
