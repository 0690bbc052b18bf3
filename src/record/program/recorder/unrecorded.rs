//! Names the calls on the recorded folders that leave no event: those that only look, and those on ignored paths.
//! They can fail like any other.

use super::handler::RecordingHandler;
use crate::files::InodeKey;
use crate::model::SpaceUse;
use crate::ptrace::calls::{self, Edit, FileCall, PathAt};
use crate::ptrace::{Call, Resolved, Task};
use libc::c_long;

const READS: [c_long; 5] = [libc::SYS_read, libc::SYS_pread64, libc::SYS_readv, libc::SYS_preadv, libc::SYS_preadv2];
const LISTINGS: [c_long; 2] = [libc::SYS_getdents, libc::SYS_getdents64];
const LOOK_UPS: [c_long; 4] = [libc::SYS_stat, libc::SYS_lstat, libc::SYS_access, libc::SYS_readlink];
const LOOK_UPS_AT: [c_long; 5] =
    [libc::SYS_newfstatat, libc::SYS_statx, libc::SYS_faccessat, libc::SYS_faccessat2, libc::SYS_readlinkat];

/// Whether a call changes nothing, so that only a run in which calls fail looks at it.
pub(super) fn is_quiet(number: c_long) -> bool {
    [&READS[..], &LISTINGS, &LOOK_UPS, &LOOK_UPS_AT, &[libc::SYS_close]].iter().any(|calls| calls.contains(&number))
}

/// What a call does, to which path, and its use of space.
fn subject(task: Task, call: &Call) -> Option<(&'static str, PathAt, SpaceUse)> {
    let path = |from, address| PathAt { from, address, is_root: false };
    let own = path(call.int(0), 0);
    let is_written = || task.position(call.int(0)).is_ok_and(|it| it.flags & libc::O_ACCMODE != 0);
    // The inode of an open file is in memory, so a look-up with no path cannot fail.
    let has_path = || task.read(call.arguments[1], 1).is_ok_and(|first| first != [0]);
    Some(match (call.number, calls::decode(task, call).ok()?) {
        (libc::SYS_close, _) if is_written() => ("close", own, SpaceUse::Rare),
        (number, _) if READS.contains(&number) => ("read", own, SpaceUse::None),
        (number, _) if LISTINGS.contains(&number) => ("list", own, SpaceUse::None),
        (number, _) if LOOK_UPS.contains(&number) => {
            ("look up", path(libc::AT_FDCWD, call.arguments[0]), SpaceUse::None)
        }
        (number, _) if LOOK_UPS_AT.contains(&number) && has_path() => {
            ("look up", path(call.int(0), call.arguments[1]), SpaceUse::None)
        }
        (_, FileCall::Open(name, _)) if name.resolve(task, true).ok()?.found.is_some() => {
            ("open", name, SpaceUse::None)
        }
        (_, FileCall::Open(name, flags)) if flags & libc::O_CREAT != 0 => ("create", name, SpaceUse::Usual),
        (_, FileCall::Make(name) | FileCall::Link(name)) => ("create", name, SpaceUse::Usual),
        (_, FileCall::Remove(name)) => ("remove", name, SpaceUse::None),
        (_, FileCall::Rename { from, .. }) => ("rename", from, SpaceUse::Rare),
        (_, FileCall::Edit(file, Edit::Resize(_))) => ("truncate", path(file, 0), SpaceUse::None),
        (_, FileCall::Truncate(name, _)) => ("truncate", name, SpaceUse::None),
        (_, FileCall::Edit(file, _)) => ("write", path(file, 0), SpaceUse::Usual),
        (_, FileCall::Attributes { path, .. }) => ("change the attributes of", path, SpaceUse::None),
        (_, FileCall::SyncFile { .. }) => ("sync", own, SpaceUse::Rare),
        _ => return None,
    })
}

impl RecordingHandler {
    /// Such a call in words, with its use of space. None for one outside the recorded folders.
    pub(super) fn describe_unrecorded(&self, task: Task, call: &Call) -> Option<(String, SpaceUse)> {
        let (verb, path, space) = subject(task, call)?;
        let name = |follow| self.name_within(path.resolve(task, follow).ok()?);
        Some((format!("{verb} {}", name(true).or_else(|| name(false))?), space))
    }

    fn name_within(&self, resolved: Resolved) -> Option<String> {
        let whole = match &resolved.found {
            Some(node) if let Some(file) = self.builder.file(InodeKey::from(&node.status)) => {
                return Some(self.builder.label(file));
            }
            Some(node) if !matches!(node.kind(), libc::S_IFREG | libc::S_IFDIR | libc::S_IFLNK) => return None,
            Some(node) if node.status.st_nlink == 0 => resolved.path()?.with_file_name("(unnamed)"),
            _ => resolved.path()?,
        };
        let path = self.folders.within(&whole)?;
        Some(if path.as_os_str().is_empty() { ".".into() } else { path.display().to_string() })
    }
}
