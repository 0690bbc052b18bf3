//! What a judge's runs leaned on besides the state, kept with their verdicts.

use crate::{
    model::{Digest, FileId},
    trace::Use,
};
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Evidence {
    /// The written files whose bytes or size some run read.
    pub read: BTreeSet<FileId>,
    /// The calls after which everything counted as read.
    pub doubts: BTreeSet<String>,
    /// Outside files that the judge's version does not already cover.
    pub outside: BTreeSet<Outside>,
}

/// A file outside the state, as it was when a run used it or failed to find it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Outside {
    path: OsString,
    listed: bool,
    stamp: Digest,
}

impl Evidence {
    pub fn add(&mut self, other: &Self) {
        self.read.extend(&other.read);
        self.doubts.extend(other.doubts.iter().cloned());
        self.outside.extend(other.outside.iter().cloned());
    }

    /// False once an outside file has changed, and the verdicts with it may have.
    pub fn holds(&self) -> bool {
        self.outside.iter().all(|file| file.stamp == stamp(Path::new(&file.path), file.listed))
    }
}

impl Outside {
    pub fn now(path: PathBuf, used: Use) -> Self {
        let listed = used == Use::Listed;
        Self { stamp: stamp(&path, listed), path: path.into(), listed }
    }
}

/// A directory's times change with every file made in it, so only a listing depends on its names.
fn stamp(path: &Path, listed: bool) -> Digest {
    let facts = fs::metadata(path).ok().map(|found| {
        let times = [found.mtime(), found.mtime_nsec(), found.ctime(), found.ctime_nsec()];
        (found.mode(), found.is_file().then_some((found.size(), times)))
    });
    let entries = listed.then(|| fs::read_dir(path)).into_iter().flatten().flatten().flatten();
    Digest::of(&(
        facts,
        fs::read_link(path).ok().map(OsString::from),
        entries.map(|it| it.file_name()).collect::<BTreeSet<_>>(),
    ))
}
