//! Writes an image out as real files.

use crate::model::{Body, Contents, FileId, Image};
use rustc_hash::FxHashMap;
use std::{
    ffi::OsStr,
    fs::{self, File, Permissions},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
};

/// Creates `root`, which must not exist, with all that the image's root directory reaches.
pub fn write_tree(image: &Image, root: &Path) -> io::Result<()> {
    let mut written = FxHashMap::<FileId, PathBuf>::default();
    let (mut waiting, mut modes) = (vec![(FileId::ROOT, root.to_owned())], Vec::new());
    while let Some((file, path)) = waiting.pop() {
        if let Some(first) = written.get(&file) {
            fs::hard_link(first, path)?;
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
        if !matches!(inode.body, Body::Symlink(_)) {
            modes.push((path.clone(), Permissions::from_mode(inode.permissions)));
        }
        written.insert(file, path);
    }
    // Children come first, since a directory's own permissions may shut us out.
    modes.into_iter().rev().try_for_each(|(path, permissions)| fs::set_permissions(path, permissions))
}

fn write_file(contents: &Contents, path: &Path) -> io::Result<()> {
    let file = File::create_new(path)?;
    file.set_len(contents.size())?;
    contents.extents(0..contents.size()).try_for_each(|(offset, data)| file.write_all_at(&data, offset))
}
