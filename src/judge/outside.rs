//! Stamps the files outside the state on which verdicts rest, and tells when one has changed.

use crate::log::OrLog;
use crate::model::Digest;
use crate::search::{Evidence, OutsideFile};
use parking_lot::Mutex;
use sha2::{Digest as _, Sha256};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const MOST_HASHED_BYTES: u64 = 256 << 20;

/// What one look at a path shows.
pub struct Sighting {
    pub file: OutsideFile,
    /// Whether it leads to a file, and whether it is there at all, if only as a broken link.
    pub exists: bool,
    pub has_name: bool,
    /// When it, or the link to it, last changed. A folder's times change with every file made in it, so it has none.
    pub changed: Vec<SystemTime>,
}

/// A file as it is now. A judge asks this of every file after every execution.
pub fn look_at(path: &Path, listed: bool) -> Sighting {
    let own = fs::symlink_metadata(path).ok();
    let is_link = own.as_ref().is_some_and(fs::Metadata::is_symlink);
    let found = if is_link { fs::metadata(path).ok() } else { own.clone() };
    let facts = found.as_ref().map(|found| (found.mode(), found.is_file().then(|| contents(path, found))));
    // Only a listing depends on a folder's names.
    let entries = listed.then(|| fs::read_dir(path)).into_iter().flatten().flatten().flatten();
    let target = is_link.then(|| fs::read_link(path).ok()).flatten().map(OsString::from);
    let stamp = Digest::of(&(facts, target, entries.map(|it| it.file_name()).collect::<BTreeSet<_>>()));
    let changed = |it: &fs::Metadata| UNIX_EPOCH + Duration::new(it.ctime().max(0) as u64, it.ctime_nsec() as u32);
    Sighting {
        file: OutsideFile { stamp, path: path.into(), listed },
        exists: found.is_some(),
        has_name: own.is_some(),
        changed: own.iter().chain(&found).filter(|it| !it.is_dir()).map(changed).collect(),
    }
}

/// A file that is not as the executions found it, so that their verdicts may not hold. `root` is `$TEARLINE_ROOT`.
pub fn changed_file<'a>(evidence: &'a Evidence, root: &Path) -> Option<&'a Path> {
    let is_changed = |file: &&OutsideFile| file.stamp != look_at(&root.join(&file.path), file.listed).file.stamp;
    evidence.outside.iter().find(is_changed).map(OutsideFile::path)
}

/// None if there is no such file.
pub fn contents_of(path: &Path) -> Option<Digest> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|found| contents(path, &found))
}

/// Equal on two machines that have the same file. A huge or unreadable one goes by its inode and times.
fn contents(path: &Path, found: &fs::Metadata) -> Digest {
    static HASHED: Mutex<BTreeMap<Digest, Digest>> = Mutex::new(BTreeMap::new());
    let times = [found.mtime(), found.mtime_nsec(), found.ctime(), found.ctime_nsec()];
    let status = Digest::of(&(found.dev(), found.ino(), found.size(), times));
    if let Some(known) = HASHED.lock().get(&status) {
        return *known;
    }
    let bytes = (found.size() <= MOST_HASHED_BYTES).then(|| fs::read(path).or_log("hash an outside file")).flatten();
    let digest = bytes.map_or(status, |bytes| Digest(Sha256::digest(bytes).into()));
    HASHED.lock().insert(status, digest);
    digest
}
