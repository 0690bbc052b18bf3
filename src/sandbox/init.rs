//! The process that holds a job's scratch space, and whose end is the end of all that the job started.
//!
//! It reads a pipe whose other end only tearline has. So it ends, and cleans up, even when
//! tearline is killed.

use super::namespaces::{self, Identity, MOUNT_POINT, PRIVATE};
use super::overlay::LAYER;
use crate::ptrace::{Launch, Placement, Process, TraceError, cannot};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::Serialize;
use std::env;
use std::ffi::{CStr, CString};
use std::fs::{self, File, Permissions};
use std::io::{self, PipeWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// The folder of the scratch space that holds the state.
pub(super) const STATE: &str = "state";

/// What stands in for an init with a plain folder, `$JOB`, which lies in `$1`. It is told each command's process group, and knows a daemon
/// that left its group by the `$TEARLINE_JOB` that it inherited.
const SWEEP: &CStr = cr#"
groups=$(cat)
for group in $groups; do kill -s KILL -- "-$group"; done
for round in 1 2 3 4 5 6 7 8; do
    left=$(grep -lsxzF "TEARLINE_JOB=$JOB" /proc/[0-9]*/environ)
    [ -n "$left" ] || break
    for path in $left; do path=${path#/proc/}; kill -s KILL "${path%/environ}"; done
done
rm -rf "$1" || { chmod -R u+rwx "$1"; rm -rf "$1"; }
"#;

static CAT: OnceLock<&CStr> = OnceLock::new();

/// For a machine that has no `/bin/cat`, which is what an init runs.
pub fn use_cat(path: &'static CStr) {
    CAT.get_or_init(|| path);
}

/// What stands between a job and the rest of the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Isolation {
    /// Its own mounts, processes, network and System V objects, in a user namespace.
    Unprivileged,
    /// The same with no user namespace, in which root could not read others' files or mount an image.
    Privileged,
    /// A temporary folder, which `$TEARLINE_JOB` names.
    Folder,
}

impl Isolation {
    fn flags(self) -> libc::c_int {
        match self {
            Self::Unprivileged => PRIVATE | libc::CLONE_NEWUSER,
            Self::Privileged => PRIVATE,
            Self::Folder => 0,
        }
    }
}

pub(super) struct NamespaceInit {
    pub isolation: Isolation,
    /// The scratch space, as commands see it.
    pub inside: PathBuf,
    /// The same, as we reach it.
    pub outside: PathBuf,
    process: Process,
    lifeline: Option<PipeWriter>,
}

impl NamespaceInit {
    pub fn start(isolation: Isolation) -> Result<Self, TraceError> {
        Self::launch(isolation, None)
    }

    /// An init with this one's scratch space, and otherwise new namespaces. A folder has none.
    pub fn nested(&self) -> Result<Option<Self>, TraceError> {
        (self.isolation != Isolation::Folder).then(|| Self::launch(self.isolation, Some(self))).transpose()
    }

    fn launch(isolation: Isolation, outer: Option<&Self>) -> Result<Self, TraceError> {
        let (input, lifeline) = io::pipe().map_err(cannot("make a pipe"))?;
        let output = File::options().write(true).open("/dev/null").map_err(cannot("open /dev/null"))?;
        let launch = Launch {
            arguments: &[CAT.get().copied().unwrap_or(c"/bin/cat")],
            environment: &[],
            input: input.as_fd(),
            output: output.as_fd(),
            errors: output.as_fd(),
            placement: Placement::New(isolation.flags()),
            prepare: &|| Ok(()),
        };
        let (process, inside, outside) = if isolation == Isolation::Folder {
            let parent = fs::canonicalize(env::temp_dir()).map_err(cannot("find the temporary folder"))?;
            let folder = tempfile::Builder::new().prefix("tearline-job-").tempdir_in(parent);
            let folder = folder.map_err(cannot("make a temporary folder"))?;
            // A command that drops its privileges can pass through both, and no one else knows the second's name.
            let inner = tempfile::Builder::new().rand_bytes(16).prefix("").tempdir_in(folder.path());
            let inner = inner.map_err(cannot("make a temporary folder"))?.keep();
            for path in [folder.path(), &inner] {
                fs::set_permissions(path, Permissions::from_mode(0o711)).map_err(cannot("make a temporary folder"))?;
            }
            let path = c_path(folder.path())?;
            let job = c_path(&Path::new("JOB=/").join(inner.strip_prefix("/").unwrap_or(&inner)))?;
            let arguments = &[c"/bin/sh", c"-c", SWEEP, c"tearline-keeper", &path];
            let process = Launch { arguments, environment: &[job], placement: Placement::Here, ..launch }.start()?;
            drop(folder.keep());
            (process, inner.clone(), inner)
        } else if let Some(outer) = outer {
            let joined = isolation.flags() & (libc::CLONE_NEWUSER | libc::CLONE_NEWNS);
            let placement = Placement::Beside { other: &outer.process, joined, new: PRIVATE };
            let process = Launch { placement, prepare: &namespaces::set_up, ..launch }.start()?;
            (process, outer.inside.clone(), outer.outside.clone())
        } else {
            namespaces::make_mount_point()?;
            let identity = (isolation == Isolation::Unprivileged).then(Identity::ours);
            let prepare = &|| {
                identity.iter().try_for_each(Identity::assume)?;
                namespaces::mount_scratch()?;
                namespaces::set_up()
            };
            let process = Launch { prepare, ..launch }.start()?;
            let outside = format!("/proc/{}/root{}", process.id, MOUNT_POINT);
            (process, MOUNT_POINT.into(), outside.into())
        };
        Ok(Self { isolation, inside, outside, process, lifeline: Some(lifeline) })
    }

    pub fn id(&self) -> i32 {
        self.process.id.as_raw()
    }

    /// The root of the job's mounts, as we reach it.
    pub fn root(&self) -> PathBuf {
        format!("/proc/{}/root", self.process.id).into()
    }

    /// Where the job's writes outside the scratch space go, as we reach it.
    pub fn layer(&self) -> PathBuf {
        self.root().join(self.inside.strip_prefix("/").unwrap_or(&self.inside)).join(LAYER)
    }

    /// The folder in `/proc` of each process in its namespace but itself.
    pub fn processes(&self) -> io::Result<Vec<PathBuf>> {
        let mut entries = fs::read_dir(self.root().join("proc"))?.collect::<io::Result<Vec<_>>>()?;
        entries.retain(|entry| entry.file_name().to_str().and_then(|id| id.parse().ok()) > Some(1u32));
        Ok(entries.iter().map(fs::DirEntry::path).collect())
    }

    /// A place in its namespace of processes, with every right there.
    pub fn among_its_processes(&self) -> Placement<'_> {
        let joined = self.isolation.flags() & (libc::CLONE_NEWUSER | libc::CLONE_NEWPID);
        Placement::Beside { other: &self.process, joined, new: 0 }
    }

    /// Where the job's commands go.
    pub fn placement(&self) -> Placement<'_> {
        match self.isolation {
            Isolation::Folder => Placement::Here,
            isolation => Placement::Beside { other: &self.process, joined: isolation.flags(), new: 0 },
        }
    }

    pub fn watch(&self, command: &Process) -> Result<(), TraceError> {
        let told = self.lifeline.as_ref().map(|mut lifeline| writeln!(lifeline, "{}", command.id));
        told.transpose().map(drop).map_err(|_| TraceError::InitKilled)
    }

    pub fn is_alive(&self) -> Result<bool, TraceError> {
        Ok(self.process.exit()?.is_none())
    }

    /// In namespaces the kernel cleans up once the init is dead. A folder's init does it itself.
    pub fn sweep(&mut self) {
        if self.lifeline.take().is_some() && self.isolation == Isolation::Folder {
            let mut ended = [PollFd::new(self.process.as_fd(), PollFlags::POLLIN)];
            while poll(&mut ended, PollTimeout::NONE) == Err(Errno::EINTR) {}
        }
    }
}

impl Drop for NamespaceInit {
    fn drop(&mut self) {
        self.sweep();
    }
}

pub fn c_path(path: &Path) -> Result<CString, TraceError> {
    CString::new(path.as_os_str().as_bytes()).map_err(cannot("pass a path"))
}
