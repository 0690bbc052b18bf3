//! The self-check: the recorded operations must give the tree that the program really left.

use super::builder::StreamBuilder;
use super::error::RecordError;
use super::scan::{ScannedTree, Treatment};
use crate::model::{Body, Contents, FileId};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub(super) fn check(builder: &StreamBuilder, folder: &Path) -> Result<(), RecordError> {
    let ignore = &builder.ignore;
    let real =
        ScannedTree::read(folder, &|path, _| if ignore.covers(path) { Treatment::Skip } else { Treatment::Read })?;
    let mut waiting = vec![(PathBuf::new(), Some(FileId::ROOT), Some(FileId::ROOT))];
    while let Some((path, recorded, found)) = waiting.pop() {
        let differs = |how: String| Err(RecordError::Unfaithful { path: path.clone(), how });
        let Some(found) = found.map(|file| &real.inodes[file.0 as usize]) else {
            return differs("is gone, though nothing recorded removes it".into());
        };
        let Some(recorded) = recorded else {
            return differs("exists, though nothing recorded creates it".into());
        };
        match (builder.body(recorded), &found.body) {
            (Body::File(ours), Body::File(theirs)) => {
                if ours.size() != theirs.size() {
                    return differs(format!("has {} bytes, and the recording gives {}", theirs.size(), ours.size()));
                }
                if let Some(offset) = first_difference(ours, theirs).or_else(|| first_difference(theirs, ours)) {
                    return differs(format!("differs from the recording at byte {offset}"));
                }
            }
            (Body::Directory(ours), Body::Directory(theirs)) => {
                let names: BTreeSet<_> = ours.keys().chain(theirs.keys()).collect();
                let entry =
                    |name| (path.join(OsStr::from_bytes(name)), ours.get(name).copied(), theirs.get(name).copied());
                waiting.extend(names.into_iter().map(|name| entry(&**name)).filter(|(path, ..)| !ignore.covers(path)));
            }
            (Body::Symlink(ours), Body::Symlink(theirs)) if ours == theirs => {}
            _ => return differs("is not the file that the recording gives".into()),
        }
        if let Some(attribute) = builder.inode(recorded).access_changes(found).first() {
            return differs(format!("has {attribute}, which nothing recorded gives it"));
        }
    }
    Ok(())
}

/// Looks only where `one` has no hole.
fn first_difference(one: &Contents, other: &Contents) -> Option<u64> {
    one.extents(0..one.size()).find_map(|(start, ours)| {
        let theirs = other.read(start..start + ours.len() as u64);
        let index = (ours != theirs).then(|| ours.iter().zip(&theirs).position(|(ours, theirs)| ours != theirs));
        Some(start + index?? as u64)
    })
}
