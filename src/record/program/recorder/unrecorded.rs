//! Names the calls on the recorded folders that leave no event: those that only look, and those on ignored paths.
//! They can fail like any other.

use super::handler::RecordingHandler;
use crate::files::InodeKey;
use crate::model::SpaceUse;
use crate::ptrace::calls::{self, Edit, FileCall, PathAt, WriteCall, WriteSource};
use crate::ptrace::{Call, Resolved, Task};
use libc::c_long;

/// Since Linux 6.13.
const SYS_GETXATTRAT: c_long = 464;
const SYS_LISTXATTRAT: c_long = 465;

/// Where a call names its file.
#[derive(Clone, Copy)]
enum Naming {
    Descriptor,
    /// A path in this argument.
    Path(usize),
    /// A descriptor, and a path from there.
    PathAt,
}

/// What a call does if it changes nothing and may need the disk. The inode of an open file is in memory, so `fstat` does not.
fn quiet(number: c_long) -> Option<(&'static str, Naming)> {
    use libc::*;
    #[allow(non_upper_case_globals)]
    Some(match number {
        SYS_read | SYS_pread64 | SYS_readv | SYS_preadv | SYS_preadv2 => ("read", Naming::Descriptor),
        SYS_getdents | SYS_getdents64 => ("list", Naming::Descriptor),
        SYS_close => ("close", Naming::Descriptor),
        SYS_sync_file_range => ("write back", Naming::Descriptor),
        SYS_fgetxattr | SYS_flistxattr => ("read the attributes of", Naming::Descriptor),
        SYS_getxattr | SYS_lgetxattr | SYS_listxattr | SYS_llistxattr => ("read the attributes of", Naming::Path(0)),
        SYS_GETXATTRAT | SYS_LISTXATTRAT => ("read the attributes of", Naming::PathAt),
        SYS_chdir | SYS_chroot => ("enter", Naming::Path(0)),
        SYS_execve => ("run", Naming::Path(0)),
        SYS_execveat => ("run", Naming::PathAt),
        SYS_stat | SYS_lstat | SYS_access | SYS_readlink | SYS_statfs => ("look up", Naming::Path(0)),
        SYS_fstatfs => ("look up", Naming::Descriptor),
        SYS_inotify_add_watch => ("look up", Naming::Path(1)),
        SYS_newfstatat | SYS_statx | SYS_faccessat | SYS_faccessat2 | SYS_readlinkat | SYS_name_to_handle_at => {
            ("look up", Naming::PathAt)
        }
        _ => return None,
    })
}

/// Whether a call changes nothing, so that only a run in which calls fail looks at it.
pub(super) fn is_quiet(number: c_long) -> bool {
    quiet(number).is_some()
}

/// What a call does, to which path, and its use of space.
type Subject = (&'static str, PathAt, SpaceUse);

fn path(from: i32, address: u64) -> PathAt {
    PathAt { from, address, is_root: false }
}

fn quiet_subject(task: Task, call: &Call) -> Option<Subject> {
    let (verb, naming) = quiet(call.number)?;
    let file = match naming {
        Naming::Descriptor => path(call.int(0), 0),
        Naming::Path(at) => path(libc::AT_FDCWD, call.arguments[at]),
        Naming::PathAt => path(call.int(0), call.arguments[1]),
    };
    let can_fail = match call.number {
        libc::SYS_close => task.position(file.from).is_ok_and(|it| it.flags & libc::O_ACCMODE != 0),
        libc::SYS_execve | libc::SYS_execveat => file.resolve(task, true).is_ok_and(|it| it.found.is_some()),
        SYS_GETXATTRAT | SYS_LISTXATTRAT => true,
        // An empty path is an error, or means the open file's inode.
        _ => matches!(naming, Naming::Descriptor) || task.read(file.address, 1).is_ok_and(|first| first != [0]),
    };
    let writes = matches!(call.number, libc::SYS_close | libc::SYS_sync_file_range);
    can_fail.then_some((verb, file, if writes { SpaceUse::Rare } else { SpaceUse::None }))
}

/// A copy and a rename have two.
fn subjects(task: Task, call: &Call) -> Option<Vec<Subject>> {
    if is_quiet(call.number) {
        return Some(vec![quiet_subject(task, call)?]);
    }
    Some(match calls::decode(task, call).ok()? {
        FileCall::Open(name, _) if name.resolve(task, true).ok()?.found.is_some() => {
            vec![("open", name, SpaceUse::None)]
        }
        FileCall::Open(name, flags) if flags & libc::O_CREAT != 0 => vec![("create", name, SpaceUse::Usual)],
        FileCall::Make(name) | FileCall::Link(name) => vec![("create", name, SpaceUse::Usual)],
        FileCall::Remove(name) => vec![("remove", name, SpaceUse::None)],
        FileCall::Rename { from, to, .. } => vec![("rename", from, SpaceUse::Rare), ("rename to", to, SpaceUse::Rare)],
        FileCall::Edit(file, Edit::Resize(_)) => vec![("truncate", path(file, 0), SpaceUse::None)],
        FileCall::Truncate(name, _) => vec![("truncate", name, SpaceUse::None)],
        FileCall::Edit(to, Edit::Write(WriteCall { source: WriteSource::Descriptor(from), .. })) => {
            vec![("write", path(to, 0), SpaceUse::Usual), ("read", path(from, 0), SpaceUse::None)]
        }
        FileCall::Edit(file, _) => vec![("write", path(file, 0), SpaceUse::Usual)],
        FileCall::Attributes { path, .. } => vec![("change the attributes of", path, SpaceUse::None)],
        FileCall::SyncFile { descriptor, .. } => vec![("sync", path(descriptor, 0), SpaceUse::Rare)],
        _ => return None,
    })
}

impl RecordingHandler {
    /// Such a call in words, with its use of space. None for one outside the recorded folders.
    pub(super) fn describe_unrecorded(&self, task: Task, call: &Call) -> Option<(String, SpaceUse)> {
        subjects(task, call)?.into_iter().find_map(|(verb, path, space)| {
            let name = |follow| self.name_within(path.resolve(task, follow).ok()?);
            Some((format!("{verb} {}", name(true).or_else(|| name(false))?), space))
        })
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
