//! The files outside the state that the commands use. Their verdicts rest on these as on the commands themselves.
//!
//! A file is stamped after each execution, since only then is it known to be used.

use super::observer::{FileUse, ReadSet};
use super::settings::Commands;
use crate::judge::outside;
use crate::judge::outside::Sighting;
use crate::model::Digest;
use crate::sandbox::SharedPaths;
use crate::search::OutsideFile;
use parking_lot::{Mutex, MutexGuard};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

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
    /// Also says whether someone else has touched one since it `began`, so that a stamp may not be of what it saw.
    /// Fails with one that someone else has changed since the judge first met it.
    pub fn see(
        &self,
        commands: &Commands,
        sandbox: &SharedPaths,
        read_set: &ReadSet,
        began: SystemTime,
    ) -> Result<(BTreeSet<OutsideFile>, bool), PathBuf> {
        let look = |(path, used): (&PathBuf, &FileUse)| (outside::look_at(path, *used == FileUse::Listed), *used);
        let files: Vec<_> = read_set.outside.iter().map(look).collect();
        let during = began..=SystemTime::now();
        let mut was_touched = false;
        if let Some(mut seen) = self.seen() {
            seen.written.extend(read_set.written.iter().filter(|path| sandbox.shares(path)).cloned());
            for (Sighting { file, exists, has_name, changed }, used) in &files {
                let (path, stamp) = (file.path(), file.stamp);
                let known = seen.first.get(path).copied();
                let (first, existed) =
                    known.unwrap_or_else(|| *seen.first.entry(path.into()).or_insert((stamp, *exists)));
                let has_moved = if read_set.absent.contains(path) { *exists } else { !has_name };
                was_touched |= (has_moved || changed.iter().any(|at| during.contains(at))) && !seen.is_own(path);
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
        self.changes.fetch_add(was_touched.into(), Ordering::Relaxed);
        let files = files.into_iter().filter_map(|(sighting, _)| portable(sighting.file));
        Ok((files.filter(|it| !self.covered.contains(it)).collect(), was_touched))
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
