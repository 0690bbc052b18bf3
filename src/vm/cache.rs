//! The folder that keeps unpacked packages, snapshots and images. All in it can be made again.

use super::error::{VmError, cannot};
use super::tools::GLANCE;
use crate::log::OrLog;
use crate::model::Digest;
use crate::search::Stop;
use std::cmp::Reverse;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, io, thread};

/// How many things of a kind are kept. Each new build of a kernel or a program makes another.
const KEPT: usize = 8;

pub fn cache() -> PathBuf {
    let given = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    given.unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".cache")).join("tearline/vm")
}

/// The folder of one thing on a shelf. If there is none, `make` fills a new one, and the least used may go.
pub(super) fn cached(
    shelf: &str,
    key: Digest,
    stop: &Stop,
    make: impl FnOnce(&Path) -> Result<(), VmError>,
) -> Result<PathBuf, VmError> {
    let (shelf, unkept) = (cache().join(shelf), cannot::<io::Error>("write to the cache"));
    let folder = shelf.join(&key.to_string()[..32]);
    let _turn = take_turn(&shelf, stop)?;
    if !folder.exists() {
        drop_oldest(&shelf).or_log("make room in the cache");
        let made = tempfile::tempdir_in(&shelf).map_err(&unkept)?;
        let filled = make(made.path());
        stop.tell(None);
        filled?;
        let synced =
            fs::read_dir(&made).and_then(|mut files| files.try_for_each(|it| File::open(it?.path())?.sync_all()));
        synced.and_then(|()| fs::rename(&made, &folder)).map_err(unkept)?;
    }
    File::open(&folder).and_then(|it| it.set_modified(SystemTime::now())).or_log("date a folder of the cache");
    Ok(folder)
}

fn drop_oldest(shelf: &Path) -> io::Result<()> {
    let mut kept = fs::read_dir(shelf)?.collect::<io::Result<Vec<_>>>()?;
    kept.sort_by_cached_key(|entry| Reverse(entry.metadata().and_then(|it| it.modified()).ok()));
    kept.iter().skip(KEPT - 1).try_for_each(|entry| fs::remove_dir_all(entry.path()))
}

/// Makes a folder of the cache, and keeps other threads and processes from changing it while the result lives.
pub(super) fn take_turn(folder: &Path, stop: &Stop) -> Result<File, VmError> {
    let unusable = |error| VmError::Lacking(format!("cannot use the cache {}: {error}", folder.display()));
    let lock = fs::create_dir_all(folder).and_then(|()| File::open(folder)).map_err(unusable)?;
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(lock),
            Err(TryLockError::WouldBlock) if stop.requested() => return Err(VmError::Stopped),
            Err(TryLockError::WouldBlock) => thread::sleep(GLANCE),
            Err(TryLockError::Error(error)) => return Err(unusable(error)),
        }
    }
}
