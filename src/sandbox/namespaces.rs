//! Furnishes new namespaces: an identity, a scratch file system, `/proc` and a loopback network.

use crate::ptrace::{ChildFailure, TraceError, cannot, step};
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::mount::{MsFlags, mount};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::sys::stat::Mode;
use nix::unistd;
use std::ffi::CStr;
use std::os::fd::AsRawFd;
use std::{fs, io};

/// Where every job's scratch space is mounted. Outside a job it is an empty folder, so it hides nothing.
pub(super) const MOUNT_POINT: &str = "/tmp/.tearline-job";

/// System V memory is private too, or what a program left there would outlive the power cut.
pub(super) const PRIVATE: libc::c_int =
    libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWNET | libc::CLONE_NEWIPC;

pub(super) fn make_mount_point() -> Result<(), TraceError> {
    let made = match fs::create_dir(MOUNT_POINT) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => fs::symlink_metadata(MOUNT_POINT)
            .and_then(|found| if found.is_dir() { Ok(()) } else { Err(Errno::ENOTDIR.into()) }),
        other => other,
    };
    made.map_err(cannot("make the mount point /tmp/.tearline-job"))
}

/// Maps the user and the group to themselves, so that files have their usual owners.
pub(super) struct Identity([(&'static CStr, String); 3]);

impl Identity {
    pub fn ours() -> Self {
        let (user, group) = (unistd::geteuid(), unistd::getegid());
        Self([
            (c"/proc/self/setgroups", "deny".into()),
            (c"/proc/self/uid_map", format!("{user} {user} 1")),
            (c"/proc/self/gid_map", format!("{group} {group} 1")),
        ])
    }

    /// Runs in the child.
    pub fn assume(&self) -> Result<(), ChildFailure> {
        self.0.iter().try_for_each(|(path, text)| {
            let file = open(*path, OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty());
            step("map the user into a namespace", file.and_then(|file| unistd::write(file, text.as_bytes()))).map(drop)
        })
    }
}

const NONE: Option<&str> = None;
const PLAIN: MsFlags = MsFlags::MS_NOSUID.union(MsFlags::MS_NODEV);

/// Runs in the child. nix copies short paths on the stack.
pub(super) fn mount_scratch() -> Result<(), ChildFailure> {
    step("make mounts private", mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE))?;
    step("mount the scratch space", mount(Some("tearline"), MOUNT_POINT, Some("tmpfs"), PLAIN, Some("mode=755")))
}

/// Runs in the child, which is process 1 of its namespace.
pub(super) fn set_up() -> Result<(), ChildFailure> {
    step("mount /proc", mount(Some("proc"), "/proc", Some("proc"), PLAIN | MsFlags::MS_NOEXEC, NONE))?;
    step("bring up the loopback network", raise_loopback())?;
    // Orphans become its children, and are reaped at once if it ignores SIGCHLD, which outlasts `execve`.
    // SAFETY: this installs no handler.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    Ok(())
}

fn raise_loopback() -> nix::Result<()> {
    let socket = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    // SAFETY: zeros are a valid `ifreq`, and SIOCSIFFLAGS reads one.
    Errno::result(unsafe {
        let mut request = libc::ifreq { ifr_name, ..std::mem::zeroed() };
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    })
    .map(drop)
}
