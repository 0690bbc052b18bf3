//! How the kernel tells inodes apart.

use crate::model::FileId;
use nix::sys::stat::FileStat;
use rustc_hash::FxHashMap;
use std::{fs::Metadata, os::unix::fs::MetadataExt};

/// What the kernel knows an inode by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub device: u64,
    pub inode: u64,
}

impl From<&FileStat> for Key {
    fn from(status: &FileStat) -> Self {
        Self { device: status.st_dev, inode: status.st_ino }
    }
}

impl From<&Metadata> for Key {
    fn from(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino() }
    }
}

pub type Keys = FxHashMap<Key, FileId>;
