//! The recorded folders: the working one, and those that `--also` puts in the place of real ones.
//!
//! With any of those, the state holds `work`, and `also` with each of them at its whole path.

use crate::ptrace::calls::crossing;
use crate::ptrace::{Call, Task};
use nix::fcntl::{AT_FDCWD, AtFlags, RenameFlags, renameat2};
use nix::unistd::linkat;
use std::path::{Path, PathBuf};

pub const WORK: &str = "work";
pub const ALSO: &str = "also";

#[derive(Clone, Default)]
pub struct Folders {
    /// The top of the state, as the job sees it and as we reach it.
    pub inside: PathBuf,
    pub outside: PathBuf,
    pub also: Vec<PathBuf>,
}

/// Where in a state an `--also` folder is.
pub fn place_of_also(folder: &Path) -> PathBuf {
    Path::new(ALSO).join(folder.strip_prefix("/").unwrap_or(folder))
}

impl Folders {
    /// Where commands start, as they see it.
    pub fn working(&self) -> PathBuf {
        if self.also.is_empty() { self.inside.clone() } else { self.inside.join(WORK) }
    }

    /// The same, as we reach it.
    pub fn working_from_outside(&self) -> PathBuf {
        if self.also.is_empty() { self.outside.clone() } else { self.outside.join(WORK) }
    }

    /// From the top of the state, for a path without links that the job knows.
    pub fn within(&self, path: &Path) -> Option<PathBuf> {
        let is_also = || self.also.iter().any(|folder| path.starts_with(folder));
        path.strip_prefix(&self.inside).ok().map(Into::into).or_else(|| is_also().then(|| place_of_also(path)))
    }

    /// The folders are one file system, but two mounts. So we make a rename or link that the kernel refused between them.
    pub fn bridge(&self, task: Task, call: &Call, value: i64) -> i64 {
        let reach = |path: &Path| self.within(path).map(|path| self.outside.join(path));
        let Some([Some(from), Some(to)]) = crossing(task, call, value).map(|ends| ends.map(|end| reach(&end))) else {
            return value;
        };
        let flags = if call.number == libc::SYS_renameat2 { call.int(4) as u32 } else { 0 };
        let done = match call.number {
            libc::SYS_link | libc::SYS_linkat => linkat(AT_FDCWD, &from, AT_FDCWD, &to, AtFlags::empty()),
            _ => renameat2(AT_FDCWD, &from, AT_FDCWD, &to, RenameFlags::from_bits_retain(flags)),
        };
        done.map_or_else(|errno| -(errno as i64), |()| 0)
    }
}
