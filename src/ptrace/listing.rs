//! What the observer and the scheduler need to answer `getdents64` themselves, in an order of their own.

use std::ffi::{OsStr, OsString};
use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirEntryExt, FileTypeExt, MetadataExt};
use std::path::Path;
use std::{fs, io};

/// Each name with its `DT_*` type and its inode, sorted.
pub fn list(directory: &Path) -> io::Result<Vec<(OsString, u8, u64)>> {
    let dot = |name| fs::metadata(directory.join(name)).map(|it| (OsString::from(name), libc::DT_DIR, it.ino()));
    let mut entries = vec![dot(".")?, dot("..")?];
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let is = entry.file_type()?;
        let kinds = [
            (is.is_file(), libc::DT_REG),
            (is.is_dir(), libc::DT_DIR),
            (is.is_symlink(), libc::DT_LNK),
            (is.is_fifo(), libc::DT_FIFO),
            (is.is_socket(), libc::DT_SOCK),
            (is.is_char_device(), libc::DT_CHR),
        ];
        let kind = kinds.iter().find(|(holds, _)| *holds).map_or(libc::DT_BLK, |(_, kind)| *kind);
        entries.push((entry.file_name(), kind, entry.ino()));
    }
    entries.sort();
    Ok(entries)
}

/// A `linux_dirent64`. `offset` is the directory's once it has been read.
pub fn entry(name: &OsStr, kind: u8, inode: u64, offset: u64) -> Vec<u8> {
    let length = (offset_of!(libc::dirent64, d_name) + name.len() + 1).next_multiple_of(8);
    let mut bytes =
        [bytemuck::bytes_of(&[inode, offset]), &(length as u16).to_ne_bytes(), &[kind], name.as_bytes()].concat();
    bytes.resize(length, 0);
    bytes
}
