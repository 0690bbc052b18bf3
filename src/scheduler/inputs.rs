//! Notes what a run finds outside its folder.

use super::run::{Input, Inputs};
use crate::files::InodeKey;
use crate::model::Digest;
use crate::ptrace::{self, Call, OpenedPath, Task};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use sha2::{Digest as _, Sha256};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

/// The path by which programs name the C library's loader. The kernel follows it with no call.
const LOADER: &[u8] = b"/lib64/ld-linux-x86-64.so.2";

/// The calls that [`InputReader::before`] understands.
#[rustfmt::skip]
pub const INPUT_CALLS: &[libc::c_long] = &[
    libc::SYS_open, libc::SYS_openat, libc::SYS_openat2, libc::SYS_creat, libc::SYS_mkdir, libc::SYS_mkdirat,
    libc::SYS_execve, libc::SYS_execveat, libc::SYS_stat, libc::SYS_lstat, libc::SYS_newfstatat, libc::SYS_statx,
    libc::SYS_access, libc::SYS_faccessat, libc::SYS_faccessat2, libc::SYS_chdir, libc::SYS_readlink,
    libc::SYS_readlinkat,
];

pub struct InputReader {
    /// The folders that hold no input: the state's, and the kernel's.
    others: Vec<PathBuf>,
    start: Duration,
    /// Where an image has fixed them, the contents of files need no hash.
    pub skips_contents: bool,
    pub found: Inputs,
    /// The times that the program is shown for them, since 1970.
    pub modified: FxHashMap<InodeKey, Duration>,
    /// When the kernel last saw any change to each file.
    changed: BTreeMap<PathBuf, (i64, i64)>,
    /// What the program writes is its output, whatever it finds there afterwards.
    written: FxHashSet<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum InputUse {
    Look,
    Read,
    Write,
}

impl InputReader {
    pub fn new(others: Vec<PathBuf>, start: Duration) -> Self {
        let (modified, changed, written) = Default::default();
        Self { others, start, skips_contents: false, found: Inputs::new(), modified, changed, written }
    }

    /// Covers all about the files that it found. A name that was missing may have been a temporary one.
    pub fn digest(&self) -> Digest {
        let there = self.found.iter().filter(|(_, input)| **input != Input::Missing);
        Digest::of(&(Vec::from_iter(there), Vec::from_iter(self.changed.values())))
    }

    /// Notes what a call is about to find, and says whether it opens a FIFO.
    pub fn before(&mut self, task: Task, call: &Call) -> bool {
        let follows = |argument| call.int(argument) & libc::AT_SYMLINK_NOFOLLOW == 0;
        let opening = |at, flags: i32| {
            let how = match flags & libc::O_ACCMODE {
                _ if flags & libc::O_PATH != 0 => InputUse::Look,
                _ if flags & (libc::O_TRUNC | libc::O_EXCL) != 0 => InputUse::Write,
                libc::O_WRONLY => InputUse::Write,
                _ => InputUse::Read,
            };
            (at, flags & libc::O_NOFOLLOW == 0, how)
        };
        let (at, follow, how) = match call.number {
            libc::SYS_open => opening(0, call.int(1)),
            libc::SYS_openat => opening(1, call.int(2)),
            libc::SYS_openat2 => opening(1, task.read_word(call.arguments[2]).unwrap_or(0) as i32),
            libc::SYS_creat => (0, true, InputUse::Write),
            libc::SYS_mkdir => (0, false, InputUse::Write),
            libc::SYS_mkdirat => (1, false, InputUse::Write),
            libc::SYS_execve => (0, true, InputUse::Read),
            libc::SYS_execveat => (1, true, InputUse::Read),
            libc::SYS_stat | libc::SYS_access | libc::SYS_chdir => (0, true, InputUse::Look),
            libc::SYS_lstat | libc::SYS_readlink => (0, false, InputUse::Look),
            libc::SYS_readlinkat => (1, false, InputUse::Look),
            libc::SYS_faccessat => (1, true, InputUse::Look),
            libc::SYS_newfstatat | libc::SYS_faccessat2 => (1, follows(3), InputUse::Look),
            libc::SYS_statx => (1, follows(2), InputUse::Look),
            _ => return false,
        };
        let Some(path) = task.read_string(call.arguments[at]).ok().filter(|path| !path.is_empty()) else {
            return false;
        };
        let found = self.follow(task, if at == 1 { call.int(0) } else { libc::AT_FDCWD }, &path, follow, how);
        if call.number == libc::SYS_execve {
            let interpreter = found.filter(|node| node.kind() == libc::S_IFREG).and_then(|node| interpreter(&node));
            interpreter.map(|path| self.follow(task, libc::AT_FDCWD, &path, true, InputUse::Read));
            return false;
        }
        how != InputUse::Look && found.is_some_and(|node| node.kind() == libc::S_IFIFO)
    }

    /// Notes the files that the kernel has mapped for a new program.
    pub fn loaded(&mut self, task: Task) {
        let mappings = task.mappings().unwrap_or_default();
        let mut paths: Vec<_> = mappings.iter().map(|it| &it.path[..]).filter(|path| path.starts_with(b"/")).collect();
        paths.dedup();
        if paths.iter().any(|path| path.ends_with(&LOADER["/lib64".len()..])) {
            paths.push(LOADER);
        }
        paths.into_iter().for_each(|path| _ = self.follow(task, libc::AT_FDCWD, path, true, InputUse::Read));
    }

    pub fn listed(&mut self, path: PathBuf, names: impl FnOnce() -> Vec<(OsString, u8)>) {
        if self.is_input(&path)
            && !matches!(self.found.get(path.as_os_str()), Some(Input::Directory(Some(_)) | Input::Missing))
        {
            self.found.insert(path.into(), Input::Directory(Some(names())));
        }
    }

    fn is_input(&self, path: &Path) -> bool {
        path.is_absolute()
            && !self.others.iter().any(|top| path.starts_with(top))
            && !path.ancestors().any(|it| self.written.contains(it))
    }

    fn follow(&mut self, task: Task, from: i32, path: &[u8], follow: bool, how: InputUse) -> Option<OpenedPath> {
        let mut missing = None;
        let resolved = task.resolve(from, path, follow, &mut |directory, name, found| match found {
            Some(link) if link.kind() == libc::S_IFLNK => self.note(link, InputUse::Look),
            Some(_) => {}
            None => missing = Some((directory.path(), OsString::from_vec(name.into()))),
        });
        if let Some((Ok(directory), name)) =
            missing.filter(|(directory, _)| directory.as_ref().is_ok_and(|it| self.is_input(it)))
        {
            if how == InputUse::Write && resolved.is_ok() {
                self.written.insert(directory.join(name));
            } else if self.is_input(&directory.join(&name)) {
                self.found.entry(directory.join(name).into()).or_insert(Input::Missing);
            }
        }
        let resolved = resolved.ok()?;
        if let Some((directory, _)) = resolved.entry.filter(|_| how == InputUse::Write) {
            self.note(&directory, InputUse::Look);
        }
        resolved.found.inspect(|node| self.note(node, how))
    }

    fn note(&mut self, node: &OpenedPath, how: InputUse) {
        let Some(path) = node.path().ok().filter(|path| self.is_input(path)) else { return };
        let input = match node.kind() {
            libc::S_IFREG if how == InputUse::Write => {
                self.written.insert(path);
                return;
            }
            libc::S_IFREG => {
                self.changed.insert(path.clone(), (node.status.st_ctime, node.status.st_ctime_nsec));
                let is_read = how == InputUse::Read && !self.skips_contents;
                fs::metadata(node.handle()).map(|metadata| file(&node.handle(), &metadata, is_read)).ok()
            }
            libc::S_IFDIR => Some(Input::Directory(None)),
            libc::S_IFLNK => node.target().map(Input::Link).ok(),
            _ => None,
        };
        let Some(input) = input else { return };
        let modified = if let Input::File { modified, .. } = input {
            Duration::from_secs(modified.max(0) as u64)
        } else {
            self.start
        };
        self.modified.entry(InodeKey::from(&node.status)).or_insert(modified);
        let known = self.found.entry(path.into()).or_insert_with(|| input.clone());
        if matches!(known, Input::File { contents: None, .. }) {
            *known = input;
        }
    }
}

fn interpreter(script: &OpenedPath) -> Option<Vec<u8>> {
    let mut start = BufReader::with_capacity(256, File::open(script.handle()).ok()?);
    let line = start.fill_buf().ok()?.strip_prefix(b"#!")?.trim_ascii_start();
    line.split(u8::is_ascii_whitespace).next().map(<[u8]>::to_vec)
}

fn file(path: &Path, metadata: &Metadata, read: bool) -> Input {
    let contents = read.then(|| contents(path, metadata).ok()).flatten();
    Input::File { contents, size: metadata.len(), permissions: metadata.mode() & 0o7777, modified: metadata.mtime() }
}

/// Many runs load the same libraries, so each is hashed once for as long as the kernel says that it is unchanged.
fn contents(path: &Path, metadata: &Metadata) -> io::Result<Digest> {
    type Version = (u64, u64, u64, i64, i64);
    static KNOWN: LazyLock<Mutex<FxHashMap<Version, Digest>>> = LazyLock::new(Mutex::default);
    let version = (metadata.dev(), metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec());
    if let Some(digest) = KNOWN.lock().get(&version) {
        return Ok(*digest);
    }
    let mut reader = BufReader::with_capacity(1 << 16, File::open(path)?);
    let mut sha = Sha256::new();
    while let part @ [_, ..] = reader.fill_buf()? {
        sha.update(part);
        let length = part.len();
        reader.consume(length);
    }
    let digest = Digest(sha.finalize().into());
    KNOWN.lock().insert(version, digest);
    Ok(digest)
}

impl Input {
    /// What this machine now has at a path, looked at as closely as this was.
    pub fn here(&self, path: &Path) -> Self {
        let Ok(metadata) = fs::symlink_metadata(path) else { return Self::Missing };
        if metadata.is_dir() {
            let names = matches!(self, Self::Directory(Some(_))).then(|| ptrace::list(path).unwrap_or_default());
            Self::Directory(names.map(|names| names.into_iter().map(|(name, kind, _)| (name, kind)).collect()))
        } else if let Ok(target) = fs::read_link(path) {
            Self::Link(target.into())
        } else {
            file(path, &metadata, metadata.is_file() && matches!(self, Self::File { contents: Some(_), .. }))
        }
    }

    /// The same, but for the time at which a file was modified.
    pub fn is_like(&self, other: &Self) -> bool {
        self.timeless() == other.timeless()
    }

    fn timeless(&self) -> Self {
        match *self {
            Self::File { contents, size, permissions, .. } => Self::File { contents, size, permissions, modified: 0 },
            _ => self.clone(),
        }
    }
}
