//! Writes an image out as real files, and remembers which inode is where.

use super::attributes;
use super::dates::DateShift;
use super::key::{InodeKey, InodeKeys};
use crate::model::{Action, Attribute, Body, Contents, FileId, Image};
use nix::sys::stat::lstat;
use nix::unistd::geteuid;
use rustc_hash::FxHashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The inodes of an image that exist as real files.
#[derive(Default)]
pub struct WrittenTree {
    pub keys: Arc<InodeKeys>,
    pub shift: DateShift,
    placed: FxHashMap<FileId, (InodeKey, Vec<PathBuf>)>,
}

/// Creates `root`, which must not exist, with all that the image's root directory reaches. Only root can give files
/// away, so anyone else gets them as their own.
pub fn write_tree(image: &Image, root: &Path) -> io::Result<()> {
    let mut image = image.clone();
    for file in image.files().filter(|_| !geteuid().is_root()) {
        image.apply(file, &Action::Set(Attribute::Owner(None)));
        image.apply(file, &Action::Set(Attribute::Group(None)));
    }
    WrittenTree::default().place(&image, FileId::ROOT, root.to_owned(), &mut |_, _| {})
}

impl WrittenTree {
    pub fn new(shift: DateShift) -> Self {
        Self { shift, ..Self::default() }
    }

    /// Every path of an inode. One that is not written out has none.
    pub fn paths(&self, file: FileId) -> &[PathBuf] {
        self.placed.get(&file).map_or(&[], |(_, paths)| paths)
    }

    /// Writes `file` and all below it at `path`, and tells `made` of each new inode.
    pub fn place(
        &mut self,
        image: &Image,
        file: FileId,
        path: PathBuf,
        made: &mut dyn FnMut(FileId, &Path),
    ) -> io::Result<()> {
        let mut waiting = vec![(file, path)];
        let mut made_here = Vec::new();
        while let Some((file, path)) = waiting.pop() {
            if let Some((_, paths)) = self.placed.get_mut(&file) {
                fs::hard_link(&paths[0], &path)?;
                paths.push(path);
                continue;
            }
            let inode = image.inode(file);
            match &inode.body {
                Body::File(contents) => write_file(contents, &path)?,
                Body::Symlink(target) => symlink(OsStr::from_bytes(target), &path)?,
                Body::Directory(entries) => {
                    fs::create_dir(&path)?;
                    waiting.extend(entries.iter().map(|(name, child)| (*child, path.join(OsStr::from_bytes(name)))));
                }
            }
            made(file, &path);
            let status = lstat(&path)?;
            let key = InodeKey::from(&status);
            made_here.push((path.clone(), status, inode));
            Arc::make_mut(&mut self.keys).insert(key, file);
            self.placed.insert(file, (key, vec![path]));
        }
        // Children come first, since a directory's own permissions may shut us out.
        made_here.iter().rev().try_for_each(|(path, status, inode)| attributes::write(path, status, inode, self.shift))
    }

    /// Forgets that `file` and all below it are at `path`, and tells `gone` of each inode that has no path left.
    pub fn forget(&mut self, image: &Image, file: FileId, path: PathBuf, gone: &mut dyn FnMut(FileId)) {
        let mut waiting = vec![(file, path)];
        while let Some((file, path)) = waiting.pop() {
            let Some((key, paths)) = self.placed.get_mut(&file) else { continue };
            paths.retain(|known| *known != path);
            if paths.is_empty() {
                Arc::make_mut(&mut self.keys).remove(key);
                self.placed.remove(&file);
                gone(file);
                waiting.extend(
                    image.entries(file).iter().map(|(name, child)| (*child, path.join(OsStr::from_bytes(name)))),
                );
            }
        }
    }
}

fn write_file(contents: &Contents, path: &Path) -> io::Result<()> {
    let file = File::create_new(path)?;
    file.set_len(contents.size())?;
    contents.extents(0..contents.size()).try_for_each(|(offset, data)| file.write_all_at(&data, offset))
}
