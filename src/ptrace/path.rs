//! Resolves a path as the kernel does for a task, one component at a time.
//!
//! One call cannot do it: an absolute link would lead into our own root, and `/proc/self` to us.

use super::task::Task;
use crate::files::path_of_open;
use crate::files::{self, InodeKey};
use crate::model::{Body, Contents, Inode, Time};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, openat, readlinkat};
use nix::sys::stat::{FileStat, Mode, fstat};
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};
use rustc_hash::FxHashMap;
use std::ffi::OsStr;
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

/// What lies under these is the kernel's own, and no stored file.
pub const KERNEL_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];

pub fn is_kernels(path: &std::path::Path) -> bool {
    KERNEL_FOLDERS.iter().any(|top| path.starts_with(top)) && !path.starts_with("/dev/shm")
}

/// The kernel's `MAXSYMLINKS`.
const MOST_LINKS: u32 = 40;

const PROC_ROOT_INODE: u64 = 1;

/// A file of any kind, held by an `O_PATH` descriptor.
#[derive(Clone)]
pub struct OpenedPath {
    handle: Arc<OwnedFd>,
    pub status: FileStat,
}

/// Is given a directory, the name looked up in it, and what that led to.
type Visit<'a> = dyn FnMut(&OpenedPath, &[u8], Option<&OpenedPath>) + 'a;

/// Where a path ends.
pub struct Resolved {
    /// The directory and the last name looked up in it. A path that is empty, or all slashes, has none.
    pub entry: Option<(OpenedPath, Vec<u8>)>,
    /// Nothing, if only the last name is missing.
    pub found: Option<OpenedPath>,
}

impl Resolved {
    /// Without links. A name that is missing has one too.
    pub fn path(&self) -> Option<PathBuf> {
        match (&self.found, &self.entry) {
            (Some(node), _) => node.path().ok(),
            (None, Some((directory, name))) => Some(directory.path().ok()?.join(OsStr::from_bytes(name))),
            (None, None) => None,
        }
    }
}

impl OpenedPath {
    fn open(from: impl AsFd, path: &[u8], flags: OFlag) -> nix::Result<Self> {
        let handle = openat(from, path, flags | OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?;
        Ok(Self { status: fstat(&handle)?, handle: handle.into() })
    }

    /// An entry of a task's folder in `/proc`. `EACCES` here is ours alone, and must not pass for the task's own failure.
    fn at(path: PathBuf) -> nix::Result<Self> {
        let opened = Self::open(AT_FDCWD, path.as_os_str().as_bytes(), OFlag::empty());
        opened.map_err(|errno| if errno == Errno::EACCES { Errno::EPERM } else { errno })
    }

    /// What a name in this directory is bound to, even a link.
    pub fn child(&self, name: &[u8]) -> nix::Result<Self> {
        Self::open(&self.handle, name, OFlag::O_NOFOLLOW)
    }

    /// What a symbolic link holds.
    pub fn target(&self) -> nix::Result<std::ffi::OsString> {
        readlinkat(&self.handle, "")
    }

    /// One of `libc::S_IF*`.
    pub fn kind(&self) -> libc::mode_t {
        self.status.st_mode & libc::S_IFMT
    }

    /// Whether a path can go on past it.
    pub fn leads_on(&self) -> bool {
        matches!(self.kind(), libc::S_IFDIR | libc::S_IFLNK)
    }

    /// A path by which we can open it while this lives.
    pub fn handle(&self) -> PathBuf {
        path_of_open(&self.handle)
    }

    /// When it was last modified, as of when it was found.
    pub fn modified(&self) -> Time {
        files::modified(&self.status)
    }

    /// An empty file with the attributes that this one has now.
    pub fn attributes(&self) -> io::Result<Inode> {
        files::read(&self.handle(), &fs::metadata(self.handle())?, Body::File(Contents::default()))
    }

    /// Its path, as the task sees it.
    pub fn path(&self) -> io::Result<PathBuf> {
        fs::read_link(self.handle())
    }
}

/// The folders and links that a job's paths have led through, so that the next walk need not open them again.
/// Whoever keeps it must drop it when one of them may change.
pub struct KnownFolders {
    root: Option<OpenedPath>,
    /// Folders that walks have started from. They are kept on this file system only, which is mounted once.
    starts: FxHashMap<InodeKey, OpenedPath>,
    device: Option<u64>,
    /// Which of those each task works in.
    working: FxHashMap<Task, InodeKey>,
    /// By the descriptor of a folder and a name in it. The folder is kept too, so its descriptor is no other's.
    entries: FxHashMap<(RawFd, Vec<u8>), [OpenedPath; 2]>,
}

impl KnownFolders {
    /// Each takes a descriptor.
    const MOST: usize = 64;

    pub fn new(device: Option<u64>) -> Self {
        Self {
            root: None,
            starts: FxHashMap::default(),
            device,
            working: FxHashMap::default(),
            entries: FxHashMap::default(),
        }
    }

    fn start(&mut self, task: Task, from: i32, path: &[u8]) -> nix::Result<OpenedPath> {
        if path.starts_with(b"/") {
            let root = self.root.take().map_or_else(|| OpenedPath::at(task.proc("root")), Ok)?;
            return Ok(self.root.insert(root).clone());
        }
        let working = self.working.get(&task).filter(|_| from == libc::AT_FDCWD).copied();
        let key = working.map_or_else(|| task.status(from).map(|status| InodeKey::from(&status)), Ok);
        let start = key.ok().and_then(|key| self.starts.get(&key)).cloned();
        let start = start.map_or_else(|| OpenedPath::at(task.handle(from)), Ok)?;
        if Some(start.status.st_dev) == self.device && self.starts.len() < Self::MOST {
            let key = InodeKey::from(&start.status);
            self.starts.entry(key).or_insert_with(|| start.clone());
            self.working.extend((from == libc::AT_FDCWD).then_some((task, key)));
        }
        Ok(start)
    }

    /// A task has ended, or is about to change its working folder, which others may share.
    pub fn forget_working_folders(&mut self) {
        self.working.clear();
    }

    fn child(&mut self, folder: &OpenedPath, name: &[u8]) -> nix::Result<OpenedPath> {
        let key = (folder.handle.as_raw_fd(), name.to_vec());
        if let Some([_, child]) = self.entries.get(&key) {
            return Ok(child.clone());
        }
        let child = folder.child(name)?;
        // What is in `/proc` comes and goes with no call.
        let is_stored = || fstatfs(&folder.handle).is_ok_and(|it| it.filesystem_type() != PROC_SUPER_MAGIC);
        if child.leads_on() && name != b".." && self.entries.len() < Self::MOST && is_stored() {
            self.entries.insert(key, [folder.clone(), child.clone()]);
        }
        Ok(child)
    }
}

impl Task {
    /// The flags in a `struct open_how`, and whether it makes the call's descriptor the root.
    pub fn read_open_how(self, address: u64) -> nix::Result<(i32, bool)> {
        let resolve = self.read_word(address.wrapping_add(offset_of!(libc::open_how, resolve) as u64))?;
        Ok((self.read_word(address)? as i32, resolve & libc::RESOLVE_IN_ROOT != 0))
    }

    /// Resolves `path` from the descriptor `from`, which an empty path names itself. `follow` is for a link in
    /// last place.
    pub fn resolve(self, from: i32, path: &[u8], follow: bool, visit: &mut Visit) -> nix::Result<Resolved> {
        self.resolve_within((None, None), from, path, follow, visit)
    }

    /// `root` is a descriptor that stands for the root, as under `RESOLVE_IN_ROOT`. The other rules of `openat2` only
    /// make a walk fail sooner. What a path ends at is never taken from what is `known`.
    pub fn resolve_within(
        self,
        (root, known): (Option<i32>, Option<&mut KnownFolders>),
        from: i32,
        path: &[u8],
        follow: bool,
        visit: &mut Visit,
    ) -> nix::Result<Resolved> {
        let top = || OpenedPath::at(root.map_or_else(|| self.proc("root"), |root| self.handle(root)));
        let mut waiting: Vec<_> = components(path).collect();
        let mut known = known.filter(|_| root.is_none() && !waiting.is_empty());
        let mut here = match &mut known {
            Some(known) => known.start(self, from, path)?,
            None if path.starts_with(b"/") => top()?,
            None => OpenedPath::at(self.handle(from))?,
        };
        let mut links = 0;
        let mut entry = None;
        while let Some(name) = waiting.pop() {
            let is_at_top =
                root.is_some() && name == b".." && InodeKey::from(&here.status) == InodeKey::from(&top()?.status);
            let found = match known.as_mut().filter(|_| !waiting.is_empty()) {
                Some(known) => known.child(&here, &name),
                None => here.child(if is_at_top { b"." } else { &name }),
            };
            let found = match found {
                Err(Errno::ENOENT) => None,
                // The directory's own mode has had a say.
                other => Some(other.inspect_err(|_| visit(&here, &name, None))?),
            };
            visit(&here, &name, found.as_ref());
            let Some(mut found) = found else {
                let missing = Resolved { entry: Some((here, name)), found: None };
                return if waiting.is_empty() { Ok(missing) } else { Err(Errno::ENOENT) };
            };
            if found.kind() == libc::S_IFLNK && (follow || !waiting.is_empty() || path.ends_with(b"/")) {
                links += 1;
                if links > MOST_LINKS {
                    return Err(Errno::ELOOP);
                }
                let in_proc = fstatfs(&here.handle)?.filesystem_type() == PROC_SUPER_MAGIC;
                if in_proc && here.status.st_ino != PROC_ROOT_INODE {
                    // Such a link leads straight to a file, whatever its text.
                    found = OpenedPath::open(&here.handle, &name, OFlag::empty())?;
                } else if in_proc && matches!(&name[..], b"self" | b"thread-self") {
                    found = OpenedPath::at(self.proc(""))?;
                } else {
                    let target = found.target()?;
                    waiting.extend(components(target.as_bytes()));
                    if target.as_bytes().starts_with(b"/") {
                        (here, entry) = (top()?, None);
                    }
                    continue;
                }
            }
            entry = Some((std::mem::replace(&mut here, found), name));
        }
        Ok(Resolved { entry, found: Some(here) })
    }
}

/// Last first.
fn components(path: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    path.rsplit(|byte| *byte == b'/').filter(|name| !name.is_empty()).map(<[u8]>::to_vec)
}
