//! The paths that `--ignore` puts outside the model.

use globset::{Glob, GlobSet};
use std::path::Path;

#[derive(Clone)]
pub struct Ignore(GlobSet);

impl Ignore {
    pub fn new(globs: &[String]) -> Result<Self, globset::Error> {
        // Paths are matched with neither of these, so `./cache/` would otherwise match nothing.
        let globs = globs.iter().map(|glob| Glob::new(glob.trim_start_matches("./").trim_end_matches('/')));
        GlobSet::new(globs.collect::<Result<Vec<_>, _>>()?).map(Self)
    }

    /// The outermost part of a relative path that a glob matches, whole or by its last name.
    pub(super) fn matched<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let matches =
            |part: &&Path| part.file_name().is_some_and(|name| self.0.is_match(name) || self.0.is_match(part));
        path.ancestors().filter(matches).last()
    }

    pub(super) fn covers(&self, path: &Path) -> bool {
        self.matched(path).is_some()
    }
}
