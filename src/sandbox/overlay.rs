//! Gives a job the machine's files under a layer that takes its writes, and that goes when the job does.
//!
//! The new root is made of overlay mounts. Only root may lay one over a folder that has mounts below it. For anyone else
//! such a folder is rebuilt in the layer, name by name. What cannot have an overlay is read-only.

use super::folders::place_of_also;
use super::init::{Isolation, STATE};
use super::namespaces::MOUNT_POINT;
use crate::files::{is_cache, without_links};
use crate::ptrace::calls::{FileCall, decode};
use crate::ptrace::{Call, ChildFailure, Resolved, Task, TraceError, cannot, is_kernels, step};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, open};
use nix::mount::{MsFlags, mount};
use nix::sys::stat::{FchmodatFlags, Mode, fchmodat};
use nix::unistd::{self, AccessFlags, Gid, Uid, access};
use std::collections::BTreeSet;
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{env, fs, io};

/// The folder of the scratch space on which the layer is mounted.
pub(super) const LAYER: &str = "layer";

/// The exceptions to the layer.
#[derive(Clone, Default)]
pub struct SharedPaths {
    /// Writes to these are real.
    pub(super) shared: Vec<PathBuf>,
    /// These are folders of the state.
    pub(super) also: Vec<PathBuf>,
    /// A real folder that takes the place of the state.
    state: Option<PathBuf>,
    steps: Arc<OnceLock<Vec<MountStep>>>,
}

/// The path that a call has failed to change only because the layer cannot take it.
pub fn unlayered(task: Task, call: &Call, value: i64) -> Option<PathBuf> {
    [Errno::EOVERFLOW, Errno::EROFS].into_iter().find(|errno| value == -(*errno as i64))?;
    let (FileCall::Open(path, _) | FileCall::Make(path) | FileCall::Remove(path) | FileCall::Rename { to: path, .. }) =
        decode(task, call).ok()?
    else {
        return None;
    };
    let Resolved { entry, found } = path.resolve(task, true).ok()?;
    let (directory, name) = entry?;
    let (folder, path) = (directory.path().ok()?, directory.path().ok()?.join(OsStr::from_bytes(&name)));
    let is_writable = access(if found.is_some() { &path } else { &folder }, AccessFlags::W_OK).is_ok();
    (is_writable && !is_cache(&path) && !is_kernels(&path)).then_some(path)
}

impl SharedPaths {
    /// The paths are absolute and have no links.
    pub fn new(shared: Vec<PathBuf>, also: Vec<PathBuf>) -> Self {
        Self { shared, also, ..Self::default() }
    }

    /// Commands work on a real folder, which they see where the state would be.
    pub fn with_state_in(folder: PathBuf) -> Self {
        Self { state: Some(folder), ..Self::default() }
    }

    /// `shared` are as the user gave them, from `root`.
    pub fn sharing(shared: &[PathBuf], root: &Path, also: Vec<PathBuf>) -> Result<Self, TraceError> {
        let real = |path: &PathBuf| {
            fs::canonicalize(root.join(path)).map_err(|error| TraceError::Unshared(path.clone(), error))
        };
        Ok(Self::new(shared.iter().map(real).collect::<Result<_, _>>()?, also))
    }

    /// Whether a folder can be one of the state.
    pub fn can_record(folder: &Path) -> bool {
        let is_plain = folder.components().skip(1).all(|part| matches!(part, Component::Normal(_)));
        let is_scratch = Path::new(MOUNT_POINT).starts_with(folder) || folder.starts_with(MOUNT_POINT);
        folder.is_absolute() && is_plain && !is_scratch && !is_kernels(folder)
    }

    pub fn also(&self) -> &[PathBuf] {
        &self.also
    }

    pub fn shares(&self, path: &Path) -> bool {
        self.shared.iter().any(|shared| path.starts_with(shared))
    }

    /// They are worked out once, since a child may not allocate.
    pub(super) fn steps(&self, isolation: Isolation) -> Result<&[MountStep], TraceError> {
        if let Some(steps) = self.steps.get() {
            return Ok(steps);
        }
        let steps = Planner::plan(self, isolation).map_err(cannot("lay out the sandbox"))?;
        Ok(self.steps.get_or_init(|| steps))
    }
}

pub(super) enum MountStep {
    Scratch(CString),
    /// One that is there already stays as it is.
    Directory {
        path: CString,
        mode: u32,
        owner: Option<(u32, u32)>,
    },
    Mode(CString, u32),
    File(CString),
    Link {
        target: CString,
        path: CString,
    },
    Bind {
        from: CString,
        to: CString,
        flags: MsFlags,
    },
    /// With all the mounts below it. What has gone meanwhile is left out.
    ReadOnly {
        from: CString,
        to: CString,
    },
    Overlay {
        from: CString,
        to: CString,
        options: CString,
    },
    /// A process that joins the namespace from now on has this as its root.
    Root(CString),
}

const NONE: Option<&str> = None;
const WHOLE: MsFlags = MsFlags::MS_BIND.union(MsFlags::MS_REC);

impl MountStep {
    /// Runs in the child.
    pub fn take(&self) -> Result<(), ChildFailure> {
        let make = |path: &CStr, mode| unistd::mkdir(path, Mode::from_bits_retain(mode));
        let set_mode =
            |path: &CStr, mode| fchmodat(AT_FDCWD, path, Mode::from_bits_retain(mode), FchmodatFlags::FollowSymlink);
        let made = match self {
            Self::Scratch(path) => make(path, 0o700)
                .or_else(|errno| if errno == Errno::EEXIST { Ok(()) } else { Err(errno) })
                .and_then(|()| mount(Some("tearline"), &**path, Some("tmpfs"), MsFlags::empty(), Some("mode=755"))),
            Self::Directory { path, mode, owner } => match make(path, *mode) {
                Err(Errno::EEXIST) => Ok(()),
                made => made.and_then(|()| set_mode(path, *mode)).and_then(|()| {
                    unistd::chown(&**path, owner.map(|it| Uid::from_raw(it.0)), owner.map(|it| Gid::from_raw(it.1)))
                }),
            },
            Self::Mode(path, mode) => set_mode(path, *mode),
            Self::File(path) => open(&**path, OFlag::O_CREAT | OFlag::O_CLOEXEC, Mode::S_IRUSR).map(drop),
            Self::Link { target, path } => unistd::symlinkat(&**target, AT_FDCWD, &**path),
            Self::Bind { from, to, flags } => mount(Some(&**from), &**to, NONE, *flags, NONE),
            Self::ReadOnly { from, to } => bind_read_only(from, to),
            Self::Overlay { from, to, options } => {
                mount(Some("tearline"), &**to, Some("overlay"), MsFlags::empty(), Some(&**options))
                    .or_else(|_| bind_read_only(from, to))
            }
            Self::Root(path) => mount(Some(&**path), "/", NONE, MsFlags::MS_MOVE, NONE),
        };
        step("make the sandbox", made)
    }
}

fn bind_read_only(from: &CStr, to: &CStr) -> nix::Result<()> {
    match mount(Some(from), to, NONE, WHOLE, NONE) {
        Err(Errno::ENOENT | Errno::EACCES) => return Ok(()),
        bound => bound?,
    }
    let wanted = libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let path = to.as_ptr();
    let size = size_of_val(&wanted);
    // SAFETY: the kernel only reads the path and the attributes, which outlive the call.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_mount_setattr, libc::AT_FDCWD, path, libc::AT_RECURSIVE, &wanted, size)
    })
    .map(drop)
}

struct Planner {
    is_privileged: bool,
    mount_points: BTreeSet<PathBuf>,
    /// Folders that a user may write, and that lie in or are another's. An overlay cannot copy up what is another's.
    writable: Vec<PathBuf>,
    layer: PathBuf,
    steps: Vec<MountStep>,
}

fn text(path: impl AsRef<OsStr>) -> CString {
    CString::new(path.as_ref().as_bytes()).unwrap_or_default()
}

impl Planner {
    fn plan(paths: &SharedPaths, isolation: Isolation) -> io::Result<Vec<MountStep>> {
        let usual = [env::home_dir(), env::current_dir().ok(), Some(env::temp_dir()), Some("/var/tmp".into())];
        let writable = usual.into_iter().flatten().chain(["/run/lock".into()]).chain(paths.also.iter().cloned());
        let (scratch, root) = (Path::new(MOUNT_POINT), Path::new("/"));
        let mut planner = Self {
            is_privileged: isolation == Isolation::Privileged,
            mount_points: mount_points()?,
            writable: writable.map(|path| without_links(&path)).collect(),
            layer: scratch.join(LAYER),
            steps: vec![MountStep::Scratch(text(scratch.join(LAYER)))],
        };
        planner.directory(planner.inside(root), root);
        planner.bind(&planner.inside(root), root, MsFlags::MS_BIND);
        planner.cover(root)?;
        paths.shared.iter().for_each(|path| planner.bind(path, path, WHOLE));
        for folder in &paths.also {
            let above: Vec<_> = folder.ancestors().collect();
            above.into_iter().rev().for_each(|path| planner.directory(planner.inside(path), path));
            planner.bind(&scratch.join(STATE).join(place_of_also(folder)), folder, MsFlags::MS_BIND);
        }
        planner.bind(scratch, scratch, MsFlags::MS_BIND);
        if let Some(folder) = &paths.state {
            let state = scratch.join(STATE);
            planner.bind(folder, &state, MsFlags::MS_BIND);
            // tearline reaches the state through the old root.
            planner.steps.push(MountStep::Bind { from: text(folder), to: text(state), flags: MsFlags::MS_BIND });
        }
        planner.steps.push(MountStep::Root(text(planner.inside(root))));
        Ok(planner.steps)
    }

    /// Where a path of the new root is while that is being made.
    fn inside(&self, path: &Path) -> PathBuf {
        self.layer.join("root").join(path.strip_prefix("/").unwrap_or(path))
    }

    fn bind(&mut self, from: &Path, to: &Path, flags: MsFlags) {
        self.steps.push(MountStep::Bind { from: text(from), to: text(self.inside(to)), flags });
    }

    /// Makes a folder that stands for a real one.
    fn directory(&mut self, path: PathBuf, real: &Path) {
        let found = fs::metadata(real).ok();
        let owner = found.as_ref().filter(|_| self.is_privileged).map(|it| (it.uid(), it.gid()));
        self.steps.push(MountStep::Directory {
            path: text(path),
            mode: found.map_or(0o755, |it| it.mode() & 0o7777),
            owner,
        });
    }

    /// Such a folder is the user's own, and must not be more writable for that.
    fn restrict(&mut self, path: PathBuf, real: &Path) {
        if !self.is_privileged && access(real, AccessFlags::W_OK).is_err() {
            self.steps.push(MountStep::Mode(text(path), 0o555));
        }
    }

    /// The new root already has something of the same kind at `path`.
    fn cover(&mut self, path: &Path) -> io::Result<()> {
        let read_only = MountStep::ReadOnly { from: text(path), to: text(self.inside(path)) };
        let below = self.mounts_in(path);
        match path.to_str() {
            Some("/proc") => self.bind(path, path, WHOLE),
            Some("/sys") => self.steps.push(read_only),
            Some("/dev") => {
                self.steps.push(read_only);
                self.cover(Path::new("/dev/shm"))?;
            }
            _ if access(path, AccessFlags::R_OK | AccessFlags::X_OK).is_err() || !path.is_dir() => {
                self.steps.push(read_only)
            }
            _ if self.is_privileged || below.is_empty() => {
                self.overlay(path);
                below.iter().try_for_each(|path| self.cover(path))?;
            }
            _ => self.rebuild(path)?,
        }
        Ok(())
    }

    /// The outermost mount points below a folder.
    fn mounts_in(&self, folder: &Path) -> Vec<PathBuf> {
        let mut below: Vec<_> = self.mount_points.iter().filter(|it| it.starts_with(folder) && *it != folder).collect();
        below.dedup_by(|later, earlier| later.starts_with(earlier));
        below.into_iter().cloned().collect()
    }

    fn overlay(&mut self, path: &Path) {
        let [upper, work] = ["upper", "work"].map(|kind| self.layer.join(format!("{kind}-{}", self.steps.len())));
        self.directory(upper.clone(), path);
        self.directory(work.clone(), &self.layer.clone());
        let on_the_way = self.writable.iter().flat_map(|folder| folder.ancestors()).filter(|_| !self.is_privileged);
        let on_the_way = on_the_way.filter(|it| it.is_dir()).filter_map(|it| it.strip_prefix(path).ok());
        let copied: BTreeSet<PathBuf> = on_the_way.chain([Path::new("")]).map(Into::into).collect();
        copied.iter().for_each(|rest| self.directory(upper.join(rest), &path.join(rest)));
        copied.iter().for_each(|rest| self.restrict(upper.join(rest), &path.join(rest)));

        let escape = |byte: &u8| b"\\:,".contains(byte).then_some(b'\\').into_iter().chain([*byte]);
        let lower: Vec<_> = path.as_os_str().as_bytes().iter().flat_map(escape).collect();
        let features = if self.is_privileged { "redirect_dir=on" } else { "userxattr" };
        let rest = format!("{features},upperdir={},workdir={},lowerdir=", upper.display(), work.display());
        let options = text(OsStr::from_bytes(&[rest.as_bytes(), &lower].concat()));
        self.steps.push(MountStep::Overlay { from: text(path), to: text(self.inside(path)), options });
    }

    fn rebuild(&mut self, folder: &Path) -> io::Result<()> {
        for entry in fs::read_dir(folder)? {
            let (path, kind) = entry.and_then(|entry| Ok((entry.path(), entry.file_type()?)))?;
            if kind.is_symlink() {
                let link = |target| MountStep::Link { target: text(target), path: text(self.inside(&path)) };
                self.steps.extend(fs::read_link(&path).map(link));
                continue;
            } else if kind.is_dir() {
                self.directory(self.inside(&path), &path);
            } else {
                self.steps.push(MountStep::File(text(self.inside(&path))));
            }
            self.cover(&path)?;
        }
        self.restrict(self.inside(folder), folder);
        Ok(())
    }
}

/// proc_pid_mountinfo(5) has them as the fifth field, with four bytes written in octal.
fn mount_points() -> io::Result<BTreeSet<PathBuf>> {
    let table = fs::read("/proc/self/mountinfo")?;
    let unescape = |field: &[u8]| {
        let mut pieces = field.split(|byte| *byte == b'\\');
        let mut bytes = pieces.next().unwrap_or_default().to_vec();
        for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
            bytes.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
            bytes.extend(rest);
        }
        PathBuf::from(OsStr::from_bytes(&bytes))
    };
    let fields = table.split(|byte| *byte == b'\n').filter_map(|line| line.split(|byte| *byte == b' ').nth(4));
    Ok(fields.map(unescape).filter(|path| !path.starts_with(MOUNT_POINT)).collect())
}
