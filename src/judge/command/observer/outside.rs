//! The files outside the state on which a run depends.

use super::names::Destination;
use super::read_set::FileUse;
use crate::ptrace::is_kernels;
use crate::sandbox::Folders;
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// [`super::ReadSet`] says what the public fields hold.
#[derive(Clone, Default)]
pub(super) struct OutsideUses {
    pub used: BTreeMap<PathBuf, FileUse>,
    pub absent: BTreeSet<PathBuf>,
    pub written: BTreeSet<PathBuf>,
    pub reached: BTreeMap<PathBuf, FileUse>,
    scratch: PathBuf,
    folders: Folders,
    /// What the job made or replaced, by paths without links. All below them is its own.
    own: FxHashSet<PathBuf>,
}

impl OutsideUses {
    pub fn new(scratch: PathBuf, folders: Folders) -> Self {
        Self { scratch, folders, ..Self::default() }
    }

    pub fn covers(&self, path: &Path) -> bool {
        // The kernel's files change all the time, and say nothing of which checker is installed.
        path.is_absolute()
            && !path.starts_with(&self.scratch)
            && !is_kernels(path)
            && self.folders.within(path).is_none()
    }

    fn is_own(&self, real: &Path) -> bool {
        real.ancestors().any(|path| self.own.contains(path))
    }

    /// Whether it was there before the job.
    pub fn is_foreign(&self, place: &Destination) -> bool {
        place.outside.as_ref().is_some_and(|(_, real)| !self.is_own(real))
    }

    pub fn note(&mut self, place: &Destination, how: FileUse) {
        if let Some((given, real)) = &place.outside {
            if place.found.is_none() && !self.used.contains_key(given) {
                self.absent.insert(given.clone());
            }
            let is_file = place.found.as_ref().is_some_and(|node| node.kind() == libc::S_IFREG);
            self.record(given, real, if is_file { how } else { FileUse::Looked });
        }
    }

    pub fn listed(&mut self, directory: &Path) {
        if self.covers(directory) {
            self.record(directory, directory, FileUse::Listed);
        }
    }

    /// A symbolic link on the way to something else.
    pub fn passed(&mut self, link: &Path) {
        if self.covers(link) {
            self.record(link, link, FileUse::Looked);
        }
    }

    fn record(&mut self, given: &Path, real: &Path, how: FileUse) {
        if !self.is_own(real) {
            self.used.entry(given.into()).and_modify(|cached| *cached = how.max(*cached)).or_insert(how);
        }
        self.reach(real, how);
    }

    pub fn reach(&mut self, real: &Path, how: FileUse) {
        self.reached.entry(real.into()).and_modify(|cached| *cached = how.max(*cached)).or_insert(how);
    }

    /// A call may change it, or take it away.
    pub fn writes(&mut self, place: &Destination) {
        self.written.extend(place.outside.iter().flat_map(|(given, real)| [given.clone(), real.clone()]));
    }

    /// A call is about to make it, unless it exists.
    pub fn create(&mut self, place: &Destination) {
        match &place.outside {
            Some((given, real)) if place.found.is_none() && place.can_exist() => {
                // Programs look for a temporary name before they take it.
                self.used.remove(given);
                self.own.insert(real.clone());
                self.writes(place);
            }
            _ => self.note(place, FileUse::Looked),
        }
    }

    /// A call is about to replace whatever it holds.
    pub fn emptied(&mut self, place: &Destination) {
        match &place.outside {
            Some((_, real)) if place.found.is_some() => {
                self.own.insert(real.clone());
                self.writes(place);
            }
            _ => self.create(place),
        }
    }
}
