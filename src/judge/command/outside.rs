//! The files outside the state that the commands use. Their verdicts rest on these as on the commands themselves.
//!
//! A file is stamped after each execution, since only then is it known to be used.

use super::observer::{FileUse, ReadSet};
use super::settings::Commands;
use crate::judge::outside;
use crate::model::Digest;
use crate::sandbox::SharedPaths;
use crate::search::OutsideFile;
use parking_lot::{Mutex, MutexGuard};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

#[derive(Default)]
pub(super) struct OutsideWatch {
    /// None for a judge that only examines states, and takes the files as they come.
    seen: Option<Mutex<SeenFiles>>,
    /// What the judge's version covers.
    covered: BTreeSet<OutsideFile>,
    /// How often a file was found changed. A job that is older than the last change may remember what was there.
    changes: AtomicU64,
}

#[derive(Default)]
struct SeenFiles {
    /// Each file's stamp after the first execution to use it, and whether it was there.
    first: BTreeMap<PathBuf, (Digest, bool)>,
    /// The same after the latest, for a file that has changed.
    latest: BTreeMap<PathBuf, Digest>,
    /// What the commands themselves write where that is shared, such as a log.
    written: BTreeSet<PathBuf>,
}

impl SeenFiles {
    fn is_own(&self, path: &Path) -> bool {
        let is_written = |path: &Path| path.ancestors().any(|above| self.written.contains(above));
        is_written(path) || path.canonicalize().is_ok_and(|real| is_written(&real))
    }
}

impl OutsideWatch {
    /// From now on, a change that the commands did not make is an error.
    pub fn start(&mut self) {
        self.seen = Some(Mutex::default());
    }

    /// The files of an execution as they are now, but for those that the version covers.
    /// Fails with one that someone else has changed since the judge first met it.
    pub fn see(
        &self,
        commands: &Commands,
        sandbox: &SharedPaths,
        read_set: &ReadSet,
    ) -> Result<BTreeSet<OutsideFile>, PathBuf> {
        let stamp = |(path, used): (&PathBuf, &FileUse)| {
            (outside::stamped(path.clone(), *used == FileUse::Listed), *used, path.exists())
        };
        let files: Vec<_> = read_set.outside.iter().map(stamp).collect();
        if let Some(mut seen) = self.seen() {
            seen.written.extend(read_set.written.iter().filter(|path| sandbox.shares(path)).cloned());
            for (file, used, exists) in &files {
                let (path, (_, stamp)) = (file.path(), file.hashes());
                let (first, existed) = *seen.first.entry(path.into()).or_insert((stamp, *exists));
                if *seen.latest.get(path).unwrap_or(&first) != stamp {
                    seen.latest.insert(path.into(), stamp);
                    self.changes.fetch_add(1, Ordering::Relaxed);
                }
                // Any file made in a folder changes its listing, so that only stops reuse.
                let is_same = if *used == FileUse::Read { stamp == first } else { *exists == existed };
                if !is_same && !seen.is_own(path) {
                    return Err(path.into());
                }
            }
        }
        // With a fixed environment, the starting folder may be anywhere.
        let portable = |file: OutsideFile| {
            if commands.variables.is_some() { file.relative_to(&commands.root) } else { Some(file) }
        };
        Ok(files.into_iter().filter_map(|(file, ..)| portable(file)).filter(|it| !self.covered.contains(it)).collect())
    }

    /// Whether someone else touched a file while an execution used it, so that its stamp may not be of what was seen.
    pub fn was_touched(&self, read_set: &ReadSet, began: SystemTime) -> bool {
        let during = began..=SystemTime::now();
        let changed_during = |found: fs::Metadata| {
            let since_epoch = Duration::new(found.ctime().max(0) as u64, found.ctime_nsec() as u32);
            during.contains(&(SystemTime::UNIX_EPOCH + since_epoch))
        };
        let is_touched = |(path, _): &(&PathBuf, _)| match [fs::metadata(path), fs::symlink_metadata(path)] {
            [Err(_), Err(_)] => !read_set.absent.contains(*path),
            [Ok(_), _] if read_set.absent.contains(*path) => true,
            // A folder's times change with every file made in it.
            found => found.into_iter().flatten().any(|found| !found.is_dir() && changed_during(found)),
        };
        let mut touched = read_set.outside.iter().filter(is_touched);
        let was_touched = touched.any(|(path, _)| self.seen().is_some_and(|seen| !seen.is_own(path)));
        self.changes.fetch_add(was_touched.into(), Ordering::Relaxed);
        was_touched
    }

    /// None if changes are not looked for.
    pub fn changes(&self) -> Option<u64> {
        self.seen.as_ref().map(|_| self.changes.load(Ordering::Relaxed))
    }

    /// Takes files into the judge's version, and gives its parts for them.
    pub fn cover(&mut self, files: BTreeSet<OutsideFile>) -> BTreeMap<String, Digest> {
        self.covered = files;
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for file in &self.covered {
            let name = format!("the file {:?}", Path::new("$TEARLINE_ROOT").join(file.path()));
            by_name.entry(name).or_default().push(file);
        }
        by_name.into_iter().map(|(name, files)| (name, Digest::of(&files))).collect()
    }

    fn seen(&self) -> Option<MutexGuard<'_, SeenFiles>> {
        self.seen.as_ref().map(|seen| seen.lock())
    }
}
