//! A scratch space whose tree outlasts a job, and is patched into the next job's state.
//!
//! What a job changed is learnt from inotify and never from the observer, so a call that the observer
//! misreads cannot spoil a later state. Every name and file that the job may have changed is written anew.

use super::init::{Isolation, NamespaceInit, STATE};
use super::overlay::LAYER;
use crate::files::{self, DateShift, TreeWatch, WrittenTree};
use crate::log::OrLog;
use crate::model::{Body, Contents, FileId, Image};
use crate::ptrace::{TraceError, cannot};
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub(super) struct ScratchTree {
    pub tree: WrittenTree,
    /// What the tree held when the last job began.
    image: Image,
    /// Without one, as past the system's limit on watches, the tree serves one job.
    watch: Option<TreeWatch>,
    pub init: NamespaceInit,
}

impl ScratchTree {
    pub fn for_one_job(isolation: Isolation, image: &Image) -> Result<Self, TraceError> {
        Self::build(NamespaceInit::start(isolation)?, image, DateShift::default(), None)
    }

    pub fn lasting(isolation: Isolation, image: &Image, shift: DateShift) -> Result<Self, TraceError> {
        let init = NamespaceInit::start(isolation)?;
        let watch = TreeWatch::new(&init.outside).or_log("watch a scratch tree");
        Self::build(init, image, shift, watch)
    }

    fn build(
        init: NamespaceInit,
        image: &Image,
        shift: DateShift,
        watch: Option<TreeWatch>,
    ) -> Result<Self, TraceError> {
        let root = init.outside.join(STATE);
        let mut scratch = Self { tree: WrittenTree::new(shift), image: image.clone(), watch, init };
        scratch.place(FileId::ROOT, root).map_err(cannot("write the state to the scratch space"))?;
        scratch.watch.take_if(|watch| watch.clear().is_err());
        Ok(scratch)
    }

    fn place(&mut self, file: FileId, path: PathBuf) -> io::Result<()> {
        self.tree.place(&self.image, file, path, &mut |file, path| {
            self.watch.take_if(|watch| watch.add(file, path).or_log("watch a file of the state").is_none());
        })
    }

    /// Makes the tree hold `image`. After a failure the tree is of no use.
    pub fn patch(&mut self, image: &Image) -> io::Result<()> {
        let watch = self.watch.as_mut().ok_or(Errno::ENOSPC)?;
        let differing = image.may_differ_from(&self.image).ok_or(Errno::EXDEV)?;
        let old = std::mem::replace(&mut self.image, image.clone());
        let tree = &mut self.tree;
        let changes = watch.changes()?;

        // The paths to write anew. All else is as the old image has it.
        let mut stale = BTreeSet::new();
        let below = |directory, name: &OsStr| tree.paths(directory).first().map(|path| path.join(name));
        stale.extend(changes.names.iter().filter_map(|(directory, name)| below(*directory, name)));
        stale.extend(changes.inodes.iter().flat_map(|file| tree.paths(*file)).cloned());
        for &file in &differing {
            let (before, after) = (old.entries(file), image.entries(file));
            let rebound = before.iter().filter(|(name, child)| after.get(*name) != Some(child));
            let added = after.iter().filter(|(name, _)| !before.contains_key(*name));
            stale.extend(rebound.chain(added).filter_map(|(name, _)| below(file, OsStr::from_bytes(name))));
            // A write to a file may clear its set-uid bit or its capability.
            let inode = image.inode(file);
            let special = libc::S_IWUSR | libc::S_ISUID | libc::S_ISGID;
            let is_plain = inode.permissions & special == libc::S_IWUSR && inode.attributes.extended.is_empty();
            if !is_plain || !old.inode(file).access_changes(inode).is_empty() {
                stale.extend(tree.paths(file).iter().cloned());
            }
        }
        // A path below a stale one may lead anywhere by now, and goes with it.
        let stale = stale.iter().filter(|path| !path.ancestors().skip(1).any(|above| stale.contains(above)));
        let stale: Vec<_> = stale.collect();

        let root = self.init.outside.join(STATE);
        for path in &stale {
            if let Some(file) = look_up(&old, &root, path) {
                tree.forget(&old, file, path.to_path_buf(), &mut |file| watch.remove(file));
            }
            remove(path)?;
        }
        // A job that goes on has its layer mounted on this folder.
        let layer = self.init.outside.join(LAYER);
        for entry in fs::read_dir(&self.init.outside)?.chain(fs::read_dir(&layer).into_iter().flatten()) {
            Some(entry?.path()).filter(|path| *path != root && *path != layer).map_or(Ok(()), |path| remove(&path))?;
        }
        let mut touched = BTreeSet::from_iter(differing.iter().copied());
        for file in differing {
            if let (Some(path), Body::File(before), Some(after)) =
                (tree.paths(file).first(), &old.inode(file).body, image.contents(file))
            {
                patch_file(&File::options().write(true).open(path)?, before, after)?;
            }
        }
        for path in stale {
            let parent = path.parent().and_then(|parent| look_up(image, &root, parent));
            // A new file would inherit a default ACL.
            if parent.is_some_and(|parent| !image.inode(parent).attributes.extended.is_empty()) {
                return Err(Errno::EXDEV.into());
            }
            touched.extend(parent);
            look_up(image, &root, path).map_or(Ok(()), |file| self.place(file, path.clone()))?;
        }
        for file in touched {
            self.tree
                .paths(file)
                .first()
                .map_or(Ok(()), |path| files::write_time(path, image.inode(file), self.tree.shift))?;
        }
        self.watch.take_if(|watch| watch.clear().is_err());
        Ok(())
    }
}

fn look_up(image: &Image, root: &Path, path: &Path) -> Option<FileId> {
    let mut names = path.strip_prefix(root).ok()?.iter();
    names.try_fold(FileId::ROOT, |directory, name| image.entries(directory).get(name.as_bytes()).copied())
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::IsADirectory => fs::remove_dir_all(path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

/// Images share the memory of the bytes that they have in common, so those are neither compared nor written.
fn patch_file(file: &File, before: &Contents, after: &Contents) -> io::Result<()> {
    file.set_len(after.size())?;
    for (offset, data) in before.extents(0..after.size()) {
        let range = offset..offset + data.len() as u64;
        let covered = after.extents(range.clone()).map(|(at, part)| at..at + part.len() as u64);
        for hole in gaps(range, covered) {
            let punch = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
            fallocate(file, punch, hole.start as i64, (hole.end - hole.start) as i64)?;
        }
    }
    for (offset, data) in after.extents(0..after.size()) {
        let range = offset..offset + data.len() as u64;
        let from = |at: u64| &data[(at - offset) as usize..];
        let shared = before.extents(range.clone()).filter(|(at, part)| part.as_ptr() == from(*at).as_ptr());
        for new in gaps(range, shared.map(|(at, part)| at..at + part.len() as u64)) {
            file.write_all_at(&from(new.start)[..(new.end - new.start) as usize], new.start)?;
        }
    }
    Ok(())
}

/// What `parts`, which are in order and within `whole`, leave of it.
fn gaps(whole: Range<u64>, parts: impl Iterator<Item = Range<u64>>) -> impl Iterator<Item = Range<u64>> {
    let parts = parts.chain(std::iter::once(whole.end..whole.end));
    parts
        .scan(whole.start, |start, part| Some(std::mem::replace(start, part.end)..part.start))
        .filter(|gap| !gap.is_empty())
}
