//! What a program wrote outside its recorded folders. No state holds it, so a judge that looks for it proves nothing.

use super::observer::{FileUse, ReadSet};
use crate::record::ProgramFacts;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub(super) struct UntestedWrites {
    pub lasting: BTreeSet<PathBuf>,
    /// Temporary files and caches, which a power cut takes with it.
    gone: BTreeSet<PathBuf>,
}

/// A folder that is read is one that was moved, with all that it holds.
fn first_reached<'a>(written: &'a BTreeSet<PathBuf>, read_set: &ReadSet) -> Option<&'a Path> {
    let inode = |path: &Path| {
        fs::metadata(path).ok().filter(|it| it.is_file() && it.nlink() > 1).map(|it| (it.dev(), it.ino()))
    };
    let linked: BTreeMap<_, _> = written.iter().filter_map(|path| Some((inode(path)?, path))).collect();
    let reached = |(path, used): (&PathBuf, &FileUse)| {
        let is_within = |it: &&PathBuf| match used {
            FileUse::Looked => false,
            FileUse::Read => it.starts_with(path),
            FileUse::Listed => it.parent() == Some(path),
        };
        let by_another_name = || (!linked.is_empty()).then(|| linked.get(&inode(path)?).copied())?;
        path.ancestors()
            .find_map(|above| written.get(above))
            .or_else(|| written.iter().find(is_within))
            .or_else(by_another_name)
    };
    read_set.reached.iter().filter(|_| !written.is_empty()).find_map(reached).map(PathBuf::as_path)
}

fn advice(path: &Path) -> String {
    let folder = if path.is_dir() || ends_in_slash(path) { path } else { path.parent().unwrap_or(path) };
    format!("--also {:?} records that folder too", folder.components().as_path())
}

fn ends_in_slash(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b"/")
}

impl UntestedWrites {
    pub fn of(program: &ProgramFacts) -> Self {
        let paths = |paths: &BTreeSet<OsString>| paths.iter().map(PathBuf::from).collect();
        Self { lasting: paths(&program.untested), gone: paths(&program.gone) }
    }

    /// Why an execution counts for nothing.
    pub fn refusal(&self, read_set: &ReadSet) -> Option<String> {
        let path = first_reached(&self.lasting, read_set)?;
        Some(format!(
            "the judge reads {path:?}, which the program wrote outside its working folder, so that data was not tested. \
             {}, and --ignore leaves out a file that has no say in the verdict",
            advice(path)
        ))
    }

    /// What may explain a failure with no crash, as a last line.
    pub fn hint(&self, read_set: &ReadSet) -> String {
        let hint = |path| {
            let advice = advice(path);
            format!(
                "\nIt looks for {path:?}, which the program wrote where a power cut leaves nothing. If not, {advice}."
            )
        };
        first_reached(&self.gone, read_set).map(hint).unwrap_or_default()
    }
}
