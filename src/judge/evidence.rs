//! What a judge's runs leaned on besides the state, kept with their verdicts.

use super::command::Use;
use crate::model::{Digest, FileId};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

const MOST_HASHED_BYTES: u64 = 256 << 20;

/// How a doubt about the check itself starts.
pub const BLIND: &str = "The judge may hide a failure";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Evidence {
    /// The written files whose bytes or size some run read.
    pub read: BTreeSet<FileId>,
    /// The calls after which everything counted as read, and sentences that start with [`BLIND`].
    pub doubts: BTreeSet<String>,
    /// Outside files that the judge's version does not already cover.
    pub outside: BTreeSet<Outside>,
}

/// A file outside the state, as it was when a run used it or failed to find it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Outside {
    /// From `$TEARLINE_ROOT`, where the judge is the same in any starting folder.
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

    /// False once an outside file has changed, and the verdicts with it may have. `root` is `$TEARLINE_ROOT`.
    pub fn holds(&self, root: &Path) -> bool {
        self.changed(root).is_none()
    }

    /// An outside file that is not as the runs found it.
    pub fn changed(&self, root: &Path) -> Option<&Path> {
        self.outside.iter().find(|file| file.stamp != stamp(&root.join(&file.path), file.listed)).map(Outside::path)
    }
}

impl Outside {
    pub fn now(path: PathBuf, used: Use) -> Self {
        let listed = used == Use::Listed;
        Self { stamp: stamp(&path, listed), path: path.into(), listed }
    }

    /// Which file it is, and what it held, with neither given away.
    pub fn hashes(&self) -> (Digest, Digest) {
        (Digest::of(&(&self.path, self.listed)), self.stamp)
    }

    pub(super) fn path(&self) -> &Path {
        Path::new(&self.path)
    }

    /// The same wherever `root` is. None for a folder that is only on the way to it.
    pub(super) fn relative_to(self, root: &Path) -> Option<Self> {
        match self.path().strip_prefix(root) {
            _ if !self.listed && root.starts_with(self.path()) => None,
            // Everything is below the top folder, whether or not it was reached as `$TEARLINE_ROOT`.
            Ok(below) if root.parent().is_some() => Some(Self { path: below.into(), ..self }),
            _ => Some(self),
        }
    }
}

/// A directory's times change with every file made in it, so only a listing depends on its names.
fn stamp(path: &Path, listed: bool) -> Digest {
    let facts = fs::metadata(path).ok().map(|found| (found.mode(), found.is_file().then(|| contents(path, &found))));
    let entries = listed.then(|| fs::read_dir(path)).into_iter().flatten().flatten().flatten();
    Digest::of(&(
        facts,
        fs::read_link(path).ok().map(OsString::from),
        entries.map(|it| it.file_name()).collect::<BTreeSet<_>>(),
    ))
}

/// Equal on two machines that have the same file. A huge or unreadable one goes by its inode and times.
fn contents(path: &Path, found: &fs::Metadata) -> Digest {
    static HASHED: Mutex<BTreeMap<Digest, Digest>> = Mutex::new(BTreeMap::new());
    let hashed = || HASHED.lock().unwrap_or_else(PoisonError::into_inner);
    let times = [found.mtime(), found.mtime_nsec(), found.ctime(), found.ctime_nsec()];
    let status = Digest::of(&(found.dev(), found.ino(), found.size(), times));
    if let Some(known) = hashed().get(&status) {
        return *known;
    }
    let bytes = (found.size() <= MOST_HASHED_BYTES).then(|| fs::read(path).ok()).flatten();
    let digest = bytes.map_or(status, |bytes| Digest(Sha256::digest(bytes).into()));
    hashed().insert(status, digest);
    digest
}
