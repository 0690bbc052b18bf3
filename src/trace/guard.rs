//! Keeps traced commands from changing the machine's files where they have no layer.
//!
//! They may make new names, which are theirs until the job ends and are then removed. Any other change is refused.

use super::{
    folders::ends,
    handler::Call,
    path::{Node, Resolved},
    recorder::calls::{self, PathAt, Request},
    sandbox::{is_bytecode, is_cache, is_temporary},
    task::Task,
};
use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, OnceLock, PoisonError},
};

/// The new names of all jobs, so that two never take the same.
static TAKEN: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

pub(super) struct Guard {
    /// All below these may be changed.
    open: Vec<PathBuf>,
    /// It is to leave no trace at all, so it may make only temporary files, and reach no server.
    is_rehearsal: bool,
    own: Mutex<BTreeSet<PathBuf>>,
    /// The first path that was refused, other than a cache's.
    pub refused: OnceLock<PathBuf>,
}

fn lock(paths: &Mutex<BTreeSet<PathBuf>>) -> MutexGuard<'_, BTreeSet<PathBuf>> {
    paths.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Guard {
    pub fn new(mut open: Vec<PathBuf>, is_rehearsal: bool) -> Self {
        open.push("/proc".into());
        Self { open, is_rehearsal, own: Mutex::default(), refused: OnceLock::new() }
    }

    /// Whether any of the job's new names is still there.
    pub fn has_leftovers(&self) -> bool {
        lock(&self.own).iter().any(|path| path.symlink_metadata().is_ok())
    }

    /// A call whose paths lead nowhere fails by itself.
    pub fn allows(&self, task: Task, call: &Call) -> bool {
        self.decide(task, call).unwrap_or(true)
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
                _ => self.may_change(&socket.ok()?.found.filter(|_| self.is_rehearsal)?),
            };
        }
        match calls::decode(task, call).ok()? {
            Request::Open(_, flags) if flags & libc::O_PATH != 0 => None,
            Request::Open(path, flags) => {
                let (has, writes) = (|flag| flags & flag == flag, flags & (libc::O_ACCMODE | libc::O_TRUNC) != 0);
                let is_new = has(libc::O_CREAT | libc::O_EXCL);
                let resolved =
                    (writes || has(libc::O_CREAT)).then(|| find(path, !is_new && !has(libc::O_NOFOLLOW)))??;
                match resolved.found.as_ref().map(|node| (node, node.kind())) {
                    None if has(libc::O_CREAT) => self.may_make(resolved),
                    Some((node, libc::S_IFREG | libc::S_IFBLK)) if writes && !is_new => self.may_change(node),
                    Some((node, libc::S_IFIFO)) if self.is_rehearsal => self.may_change(node),
                    _ => None,
                }
            }
            Request::Make(path) => self.may_make(find(path, false)?),
            Request::Remove(path) => self.may_change(&find(path, false)?.found?),
            Request::Truncate(path, _) => self.may_change(&find(path, true)?.found?),
            Request::Attributes { path, follow, .. } => self.may_change(&find(path, follow)?.found?),
            Request::Link(to) => {
                // A second name would be a way to change the file.
                let [from, _] = ends(task, call)?;
                Some((from.symlink_metadata().is_err() || self.may_touch(&from)) && self.may_make(find(to, false)?)?)
            }
            Request::Rename { from, to, .. } => {
                let (from, to) = (find(from, false)?.found?, find(to, false)?);
                let may_arrive = || match &to.found {
                    Some(node) => self.may_change(node),
                    None => self.may_make(to),
                };
                Some(self.may_change(&from)? && may_arrive()?)
            }
            _ => None,
        }
    }

    fn is_open(&self, path: &Path) -> bool {
        let own = lock(&self.own);
        self.open.iter().any(|open| path.starts_with(open)) || path.ancestors().any(|above| own.contains(above))
    }

    fn may_change(&self, node: &Node) -> Option<bool> {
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
        let is_allowed = !is_cache(&path) && (!self.is_rehearsal || is_temporary(&path));
        let mut taken = lock(&TAKEN);
        if !is_allowed || path.ancestors().any(|above| taken.contains(above)) {
            return Some(self.refuse(&path));
        }
        Some(taken.insert(path.clone()) && lock(&self.own).insert(path))
    }

    /// Programs do without their caches. A set-up may be there to fill one.
    fn refuse(&self, path: &Path) -> bool {
        if !(if self.is_rehearsal { is_bytecode(path) } else { is_cache(path) }) {
            self.refused.get_or_init(|| path.into());
        }
        false
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        for path in lock(&self.own).iter() {
            // Most are gone already.
            let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
            lock(&TAKEN).remove(path);
        }
    }
}
