//! Has the kernel do between a program's calls what it might have done by itself.

use super::device::control;
use super::mounts::MOUNT_POINT;
use crate::log::OrLog;
use crate::record::guest::{FileSystem, Timing};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// From linux/btrfs.h.
const BTRFS_IOC_START_SYNC: u64 = 0x8008_9418;
const BTRFS_IOC_WAIT_SYNC: u64 = 0x4008_9416;

pub(super) struct Forcing {
    timing: Timing,
    /// A file outside the program's folder. A sync of a change to it commits the journal.
    nudge: File,
    /// There such a sync logs only that file.
    is_btrfs: bool,
}

fn nudge() -> PathBuf {
    Path::new(MOUNT_POINT).join("nudge")
}

impl Forcing {
    /// For a new file system.
    pub fn prepare() -> io::Result<()> {
        File::create(nudge()).map(drop)
    }

    pub fn new(timing: Timing, file_system: &FileSystem) -> io::Result<Self> {
        Ok(Self { timing, nudge: File::open(nudge())?, is_btrfs: file_system.name == "btrfs" })
    }

    /// A file system that cannot be forced has its own timing.
    pub fn after_call(&self, written: &[PathBuf]) {
        let forced = match self.timing {
            Timing::Natural => Ok(()),
            Timing::Commits => self.commit(),
            Timing::Writeback => written.iter().try_for_each(|path| write_back(path)),
            Timing::Syncs => {
                nix::unistd::sync();
                Ok(())
            }
        };
        forced.or_log("force writeback");
    }

    fn commit(&self) -> io::Result<()> {
        if !self.is_btrfs {
            return self.nudge.set_modified(SystemTime::now()).and_then(|()| self.nudge.sync_all());
        }
        let mut transaction = 0u64;
        let address = &raw mut transaction as u64;
        control(&self.nudge, BTRFS_IOC_START_SYNC, address)
            .and_then(|()| control(&self.nudge, BTRFS_IOC_WAIT_SYNC, address))
    }
}

/// It commits nothing, and flushes nothing.
#[allow(unsafe_code)]
fn write_back(path: &Path) -> io::Result<()> {
    let file = File::open(path)?;
    let flags = libc::SYNC_FILE_RANGE_WAIT_BEFORE | libc::SYNC_FILE_RANGE_WRITE | libc::SYNC_FILE_RANGE_WAIT_AFTER;
    // SAFETY: it takes no memory.
    if unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, flags) } == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}
