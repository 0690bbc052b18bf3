//! The recorded folders: the working one, and those that `--also` puts in the place of real ones.
//!
//! With any of those, the state holds `work`, and `also` with each of them at its whole path.

use super::{handler::Call, path::Node, task::Task};
use nix::{
    errno::Errno,
    fcntl::{AT_FDCWD, AtFlags, RenameFlags, renameat2},
    unistd::linkat,
};
use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

pub(super) const WORK: &str = "work";
pub(super) const ALSO: &str = "also";

#[derive(Clone)]
pub struct Folders {
    /// The top of the state, as the job sees it and as we reach it.
    pub(super) inside: PathBuf,
    pub(super) outside: PathBuf,
    pub(super) also: Vec<PathBuf>,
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
    pub(super) fn within(&self, path: &Path) -> Option<PathBuf> {
        let is_also = || self.also.iter().any(|folder| path.starts_with(folder));
        path.strip_prefix(&self.inside).ok().map(Into::into).or_else(|| is_also().then(|| place_of_also(path)))
    }

    /// The folders are one file system, but two mounts. So we make a rename or link that the kernel refused between them.
    pub(super) fn bridge(&self, task: Task, call: &Call, value: i64) -> i64 {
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

/// The two ends of a rename or link that has failed with `EXDEV`.
pub(super) fn crossing(task: Task, call: &Call, value: i64) -> Option<[PathBuf; 2]> {
    (value == -(Errno::EXDEV as i64)).then(|| ends(task, call)).flatten()
}

/// The old and the new path of a rename or link, without links.
pub(super) fn ends(task: Task, call: &Call) -> Option<[PathBuf; 2]> {
    let [a, b, _, d, ..] = call.arguments;
    let [old, new] = match call.number {
        libc::SYS_rename | libc::SYS_link => [(libc::AT_FDCWD, a), (libc::AT_FDCWD, b)],
        libc::SYS_renameat | libc::SYS_renameat2 | libc::SYS_linkat => [(call.int(0), b), (call.int(2), d)],
        _ => return None,
    };
    let find = |(from, address), follow| {
        let resolved = task.resolve(from, &task.read_string(address).ok()?, follow, &mut |_, _, _| {}).ok()?;
        let named = |(directory, name): (Node, Vec<u8>)| Some(directory.path().ok()?.join(OsStr::from_bytes(&name)));
        resolved.found.map_or_else(|| named(resolved.entry?), |node| node.path().ok())
    };
    Some([find(old, call.number == libc::SYS_linkat && call.int(4) & libc::AT_SYMLINK_FOLLOW != 0)?, find(new, false)?])
}
