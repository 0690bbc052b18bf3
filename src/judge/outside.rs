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
use std::path::{Path, PathBuf};

const MOST_HASHED_BYTES: u64 = 256 << 20;

/// A file as it is now.
pub fn stamped(path: PathBuf, listed: bool) -> OutsideFile {
    OutsideFile { stamp: stamp(&path, listed), path: path.into(), listed }
}

/// A file that is not as the executions found it, so that their verdicts may not hold. `root` is `$TEARLINE_ROOT`.
pub fn changed_file<'a>(evidence: &'a Evidence, root: &Path) -> Option<&'a Path> {
    let is_changed = |file: &&OutsideFile| file.stamp != stamp(&root.join(&file.path), file.listed);
    evidence.outside.iter().find(is_changed).map(OutsideFile::path)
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
