//! What the program changes outside the recorded folders.

use super::ignore::Ignore;
use crate::files::{is_cache, is_temporary};
use crate::ptrace::is_kernels;
use crate::sandbox::{Folders, SharedPaths};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub(super) struct OutsideWrites {
    scratch: PathBuf,
    folders: Folders,
    /// Each with whether the program made it. A new folder's ends in a slash. What lies in a folder that it made is left out.
    paths: BTreeMap<PathBuf, bool>,
    /// The recorded paths onto which a rename from elsewhere failed, with where from.
    pub crossings: BTreeMap<PathBuf, PathBuf>,
}

impl OutsideWrites {
    pub fn new(scratch: PathBuf, folders: Folders) -> Self {
        Self { scratch, folders, paths: BTreeMap::new(), crossings: BTreeMap::new() }
    }

    /// Any other path is passed over.
    pub fn changed(&mut self, path: &Path, is_new: bool) {
        let is_ours = path.starts_with(&self.scratch) || self.folders.within(path).is_some();
        let is_known = path.ancestors().any(|above| self.paths.get(above) == Some(&true));
        if path.is_absolute() && !is_ours && !is_kernels(path) && !is_known {
            self.paths.entry(path.into()).or_insert(is_new);
        }
    }

    /// Those that a power cut takes with it, and those that may outlast it.
    pub fn split(&self, sandbox: &SharedPaths, ignore: &Ignore) -> [BTreeSet<PathBuf>; 2] {
        let is_gone = |path: &Path| !sandbox.shares(path) && (self.paths[path] && is_temporary(path) || is_cache(path));
        self.paths
            .keys()
            .filter(|path| !ignore.covers(path))
            .cloned()
            .partition::<BTreeSet<_>, _>(|it| is_gone(it))
            .into()
    }
}
