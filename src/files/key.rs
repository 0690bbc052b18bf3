//! How the kernel tells inodes apart.

use crate::model::FileId;
use nix::sys::stat::FileStat;
use rustc_hash::FxHashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

/// What the kernel knows an inode by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InodeKey {
    pub device: u64,
    pub inode: u64,
}

impl From<&FileStat> for InodeKey {
    fn from(status: &FileStat) -> Self {
        Self { device: status.st_dev, inode: status.st_ino }
    }
}

impl From<&Metadata> for InodeKey {
    fn from(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino() }
    }
}

pub type InodeKeys = FxHashMap<InodeKey, FileId>;
