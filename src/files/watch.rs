//! The kernel's own account of what changed in a tree.
//!
//! Each inode has a watch, so a file is followed under any name. A write through a mapping raises no event,
//! so a file that was open for writing counts as changed.

use crate::model::FileId;
use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, InotifyEvent, WatchDescriptor};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ffi::OsString;
use std::path::Path;

const OF_NAMES: Flags = Flags::IN_CREATE.union(Flags::IN_DELETE).union(Flags::IN_MOVE);
const OF_ITSELF: Flags = Flags::IN_ATTRIB.union(Flags::IN_MOVE_SELF).union(Flags::IN_DELETE_SELF);
const OF_BYTES: Flags = Flags::IN_MODIFY.union(Flags::IN_CLOSE_WRITE);

pub struct TreeWatch {
    inotify: Inotify,
    files: FxHashMap<WatchDescriptor, FileId>,
    watches: FxHashMap<FileId, WatchDescriptor>,
}

#[derive(Default)]
pub struct Changes {
    /// Those that were bound or unbound, each with its directory.
    pub names: FxHashSet<(FileId, OsString)>,
    pub inodes: FxHashSet<FileId>,
}

impl TreeWatch {
    /// `scratch` is the folder that holds the tree.
    pub fn new(scratch: &Path) -> nix::Result<Self> {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?;
        inotify.add_watch(scratch, OF_ITSELF)?;
        Ok(Self { inotify, files: FxHashMap::default(), watches: FxHashMap::default() })
    }

    pub fn add(&mut self, file: FileId, path: &Path) -> nix::Result<()> {
        let watch = self.inotify.add_watch(path, OF_NAMES | OF_ITSELF | OF_BYTES | Flags::IN_DONT_FOLLOW)?;
        self.files.insert(watch, file);
        self.watches.insert(file, watch);
        Ok(())
    }

    pub fn remove(&mut self, file: FileId) {
        if let Some(watch) = self.watches.remove(&file) {
            self.files.remove(&watch);
            // The watch of a deleted inode is gone already.
            let _ = self.inotify.rm_watch(watch);
        }
    }

    /// Forgets the events so far.
    pub fn clear(&self) -> nix::Result<()> {
        self.drain(|_| Ok(()))
    }

    /// What changed since then. It fails if events were lost, or the scratch space itself was changed.
    pub fn changes(&self) -> nix::Result<Changes> {
        let mut changes = Changes::default();
        self.drain(|event| {
            match (self.files.get(&event.wd), event.name) {
                (Some(directory), Some(name)) if event.mask.intersects(OF_NAMES) => {
                    changes.names.insert((*directory, name));
                }
                // A directory repeats what its files' own watches report.
                (_, Some(_)) => {}
                (Some(file), None) => _ = changes.inodes.insert(*file),
                (None, None) => return Err(Errno::EOVERFLOW),
            }
            Ok(())
        })?;
        Ok(changes)
    }

    fn drain(&self, mut each: impl FnMut(InotifyEvent) -> nix::Result<()>) -> nix::Result<()> {
        loop {
            match self.inotify.read_events() {
                Err(Errno::EAGAIN) => return Ok(()),
                events => events?.into_iter().try_for_each(&mut each)?,
            }
        }
    }
}
