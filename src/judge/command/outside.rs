//! The files outside the state that the commands use. Their verdicts rest on these as on the commands themselves.

use super::Commands;
use crate::{
    judge::Outside,
    model::Digest,
    trace::{Sight, Use},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

#[derive(Default)]
pub(super) struct Watch {
    seen: Mutex<Seen>,
    /// What the judge's version covers. There is none until the commands have been tried.
    covered: Option<BTreeSet<Outside>>,
}

#[derive(Default)]
struct Seen {
    /// Each file as the first execution to use it left it.
    first: BTreeMap<PathBuf, Digest>,
    /// Files that changed while the commands were tried, as their own log or cache would.
    restless: BTreeSet<PathBuf>,
}

impl Watch {
    /// The files of an execution as they are now, but for those that the version covers.
    /// Fails with one that it read, and that has changed since the judge first met it.
    pub fn see(&self, commands: &Commands, sight: &Sight) -> Result<BTreeSet<Outside>, PathBuf> {
        let files: Vec<_> =
            sight.outside.iter().map(|(path, used)| (path, *used, Outside::now(path.clone(), *used))).collect();
        let Seen { first, restless } = &mut *self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        for (path, used, file) in &files {
            let (_, stamp) = file.hashes();
            // Any file made in a folder changes its listing, so that only stops reuse.
            if *first.entry(path.to_path_buf()).or_insert(stamp) != stamp && *used == Use::Read {
                if self.covered.is_some() && !restless.contains(*path) {
                    return Err(path.to_path_buf());
                }
                restless.insert(path.to_path_buf());
            }
        }
        // With a fixed environment, the starting folder may be anywhere.
        let portable =
            |file: Outside| if commands.variables.is_some() { file.relative_to(&commands.root) } else { Some(file) };
        let is_covered = |file: &Outside| self.covered.as_ref().is_some_and(|covered| covered.contains(file));
        Ok(files.into_iter().filter_map(|(.., file)| portable(file)).filter(|file| !is_covered(file)).collect())
    }

    /// Takes files into the judge's version, and gives its parts for them. From now on a change is an error.
    pub fn cover(&mut self, files: BTreeSet<Outside>) -> BTreeMap<String, Digest> {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for file in self.covered.insert(files).iter() {
            let name = format!("the file {:?}", Path::new("$TEARLINE_ROOT").join(file.path()));
            by_name.entry(name).or_default().push(file);
        }
        by_name.into_iter().map(|(name, files)| (name, Digest::of(&files))).collect()
    }

    pub fn restless(&self) -> Vec<PathBuf> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner).restless.iter().cloned().collect()
    }
}
