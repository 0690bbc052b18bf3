//! Keeps traced commands from changing the machine's files where they have no layer.
//!
//! They may make new names, which are theirs until the job ends and are then removed. Any other change is refused.

use super::calls::{self, FileCall, PathAt, ends};
use super::handler::Call;
use super::path::{OpenedPath, Resolved};
use super::task::Task;
use crate::files::{is_bytecode, is_cache, is_temporary};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NewNames {
    /// Other jobs run beside it, and would see its new names, so it may make none.
    Beside,
    Alone,
    /// It is to leave no trace at all, so it may make only temporary files, and reach no server.
    Rehearsal,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    #[error(
        "a command would change {0:?}, and with no namespaces here that could not be undone. Have it write under \
         $TMPDIR, or let it with --share"
    )]
    Change(PathBuf),
    #[error("a command makes 32-bit system calls, and with no namespaces here they could change any file")]
    ForeignCall,
}

/// What `chattr` asks. The last is `FS_IOC_FSSETXATTR`.
const FLAG_REQUESTS: [libc::Ioctl; 3] = [libc::FS_IOC_SETFLAGS, libc::FS_IOC_SETVERSION, 0x401c_5820];

pub struct WriteGuard {
    /// All below these may be changed.
    open: Vec<PathBuf>,
    new_names: NewNames,
    own: Mutex<BTreeSet<PathBuf>>,
    /// The first refusal, other than of a change to a cache.
    pub refused: OnceLock<Refusal>,
}

impl WriteGuard {
    pub fn new(mut open: Vec<PathBuf>, new_names: NewNames) -> Self {
        open.push("/proc".into());
        Self { open, new_names, own: Mutex::default(), refused: OnceLock::new() }
    }

    /// Whether any of the job's new names is still there.
    pub fn has_leftovers(&self) -> bool {
        self.own.lock().iter().any(|path| path.symlink_metadata().is_ok())
    }

    /// A call whose paths lead nowhere fails by itself.
    pub fn allows(&self, task: Task, call: &Call) -> bool {
        self.decide(task, call).unwrap_or(true)
    }

    /// A call of another ABI cannot be read, so none is allowed.
    pub fn refuse_foreign(&self) {
        self.refused.get_or_init(|| Refusal::ForeignCall);
    }

    fn decide(&self, task: Task, call: &Call) -> Option<bool> {
        let find = |path: PathAt, follow| path.resolve(task, follow).ok();
        if matches!(call.number, libc::SYS_bind | libc::SYS_connect) {
            let address = task.read(call.arguments[1], (call.int(2) as usize).min(size_of::<libc::sockaddr_un>()));
            let address = address.ok()?;
            let path = address.strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes())?.split(|byte| *byte == 0).next()?;
            let socket = task.resolve(libc::AT_FDCWD, Some(path).filter(|it| !it.is_empty())?, true, &mut |_, _, _| {});
            return match call.number {
                libc::SYS_bind => self.may_make(socket.ok()?),
                _ => self.may_change(&socket.ok()?.found.filter(|_| self.new_names == NewNames::Rehearsal)?),
            };
        }
        if call.number == libc::SYS_ioctl && FLAG_REQUESTS.contains(&(call.arguments[1] as u32).into()) {
            return self.may_change(&task.resolve(call.int(0), b"", true, &mut |_, _, _| {}).ok()?.found?);
        }
        match calls::decode(task, call).ok()? {
            FileCall::Open(_, flags) if flags & libc::O_PATH != 0 => None,
            FileCall::Open(path, flags) => {
                let has = |flag| flags & flag == flag;
                let writes = flags & (libc::O_ACCMODE | libc::O_TRUNC) != 0;
                let is_new = has(libc::O_CREAT | libc::O_EXCL);
                let resolved =
                    (writes || has(libc::O_CREAT)).then(|| find(path, !is_new && !has(libc::O_NOFOLLOW)))??;
                match resolved.found.as_ref().map(|node| (node, node.kind())) {
                    None if has(libc::O_CREAT) => self.may_make(resolved),
                    Some((node, libc::S_IFREG | libc::S_IFBLK)) if writes && !is_new => self.may_change(node),
                    Some((node, libc::S_IFIFO)) if self.new_names == NewNames::Rehearsal => self.may_change(node),
                    _ => None,
                }
            }
            FileCall::Make(path) => self.may_make(find(path, false)?),
            FileCall::Remove(path) => self.may_change(&find(path, false)?.found?),
            FileCall::Truncate(path, _) => self.may_change(&find(path, true)?.found?),
            FileCall::Attributes { path, follow, .. } => self.may_change(&find(path, follow)?.found?),
            FileCall::Link(to) => {
                // A second name would be a way to change the file.
                let [from, _] = ends(task, call)?;
                Some((from.symlink_metadata().is_err() || self.may_touch(&from)) && self.may_make(find(to, false)?)?)
            }
            FileCall::Rename { from, to, .. } => {
                let (from, to) = (find(from, false)?.found?, find(to, false)?);
                let may_arrive = || match &to.found {
                    Some(node) => self.may_change(node),
                    None => self.may_make(to),
                };
                let is_allowed = self.may_change(&from)? && may_arrive()?;
                let moved = ends(task, call).filter(|[_, new]| is_allowed && self.own.lock().contains(new));
                if let Some([old, new]) = moved.filter(|_| from.kind() == libc::S_IFDIR) {
                    self.follow(&old, &new);
                }
                Some(is_allowed)
            }
            _ => None,
        }
    }

    fn is_open(&self, path: &Path) -> bool {
        self.open.iter().any(|open| path.starts_with(open)) || self.own.lock().contains(path)
    }

    fn may_change(&self, node: &OpenedPath) -> Option<bool> {
        let path = node.path().ok()?;
        Some(node.status.st_nlink == 0 || !path.is_absolute() || self.may_touch(&path))
    }

    fn may_touch(&self, path: &Path) -> bool {
        self.is_open(path) || self.refuse(path)
    }

    fn may_make(&self, resolved: Resolved) -> Option<bool> {
        let (directory, name) = resolved.entry.filter(|_| resolved.found.is_none())?;
        let path = directory.path().ok()?.join(OsStr::from_bytes(&name));
        if self.is_open(&path) {
            return Some(true);
        }
        let may_add = self.new_names == NewNames::Alone || self.new_names == NewNames::Rehearsal && is_temporary(&path);
        Some(if may_add && !is_cache(&path) { self.own.lock().insert(path) } else { self.refuse(&path) })
    }

    /// What is the job's in a folder stays so when that moves to a name of the job's.
    fn follow(&self, from: &Path, to: &Path) {
        for name in fs::read_dir(from).into_iter().flatten().flatten().filter(|entry| self.is_open(&entry.path())) {
            let new = to.join(name.file_name());
            if name.file_type().is_ok_and(|kind| kind.is_dir()) {
                self.follow(&name.path(), &new);
            }
            self.own.lock().insert(new);
        }
    }

    /// Programs do without their caches. A set-up may be there to fill one.
    fn refuse(&self, path: &Path) -> bool {
        if !(if self.new_names == NewNames::Rehearsal { is_bytecode(path) } else { is_cache(path) }) {
            self.refused.get_or_init(|| Refusal::Change(path.into()));
        }
        false
    }
}

impl Drop for WriteGuard {
    fn drop(&mut self) {
        for path in self.own.lock().iter().rev() {
            // Most are gone already, and a folder stays if someone else has put a file in it.
            let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
        }
    }
}
