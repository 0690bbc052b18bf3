//! The paths that `--ignore` puts outside the model.

use crate::sandbox::{ALSO, WORK};
use globset::{Glob, GlobSet};
use std::path::Path;

#[derive(Clone)]
pub struct Ignore {
    globs: GlobSet,
    /// The state has `--also` folders.
    pub has_also: bool,
}

impl Ignore {
    pub fn new(globs: &[String]) -> Result<Self, globset::Error> {
        // Paths are matched with neither of these, so `./cache/` would otherwise match nothing.
        let globs = globs.iter().map(|glob| Glob::new(glob.trim_start_matches("./").trim_end_matches('/')));
        GlobSet::new(globs.collect::<Result<Vec<_>, _>>()?).map(|globs| Self { globs, has_also: false })
    }

    /// The outermost part of a path that a glob matches, whole or by its last name. It is absolute, or from the top of the state.
    pub(super) fn matched<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let matches =
            |part: &Path| part.file_name().is_some_and(|name| self.globs.is_match(name) || self.globs.is_match(part));
        let matches_as_known = |part: &&Path| match (part.strip_prefix(WORK), part.strip_prefix(ALSO)) {
            (Ok(rest), _) if self.has_also => matches(rest),
            (_, Ok(rest)) if self.has_also => matches(&Path::new("/").join(rest)),
            _ => matches(part),
        };
        path.ancestors().filter(matches_as_known).last()
    }

    pub(super) fn covers(&self, path: &Path) -> bool {
        self.matched(path).is_some()
    }
}
