//! A stopped thread's memory and descriptors.

use nix::errno::Errno;
use nix::sys::stat::{FileStat, stat};
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const PAGE_BYTES: u64 = 4096;

/// A traced thread, by its id in our own namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Task(pub Pid);

/// The state of an open file description.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub offset: u64,
    /// `O_*` flags.
    pub flags: i32,
}

pub struct Activity {
    /// The letter that `ps` shows.
    pub state: u8,
    pub user_time: Duration,
    /// Minor and major page faults.
    pub faults: u64,
    /// Of its process.
    pub threads: u64,
}

impl Activity {
    /// From a `stat` file of `/proc`, whose times are in hundredths of a second.
    pub fn read(path: &Path) -> io::Result<Self> {
        let bytes = fs::read(path)?;
        let after_name = String::from_utf8_lossy(bytes.rsplit(|byte| *byte == b')').next().unwrap_or_default());
        let fields: Vec<_> = after_name.split_whitespace().collect();
        // proc_pid_stat(5) numbers them from the id, so the state is the third.
        let number = |field: usize| {
            fields.get(field - 3).and_then(|it| it.parse::<u64>().ok()).ok_or(io::ErrorKind::InvalidData)
        };
        let state = fields.first().and_then(|state| state.bytes().next()).ok_or(io::ErrorKind::InvalidData)?;
        let user_time = Duration::from_millis(10 * number(14)?);
        let faults = number(10)? + number(12)?;
        Ok(Self { state, user_time, faults, threads: number(20)? })
    }
}

/// Sets of signals, in which signal `n` is bit `n - 1`.
pub struct Signals {
    pub pending: u64,
    blocked: u64,
    ignored: u64,
    caught: u64,
}

impl Signals {
    /// Whether one is pending that runs a handler, or ends or stops the process.
    pub fn would_wake(&self) -> bool {
        let harmless = [libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH].map(|signal| 1u64 << (signal - 1));
        self.pending & !self.blocked & !self.ignored & (self.caught | !harmless.iter().sum::<u64>()) != 0
    }
}

impl Task {
    /// An entry of its folder in `/proc`.
    pub fn proc(self, entry: impl Display) -> PathBuf {
        format!("/proc/{}/{entry}", self.0).into()
    }

    pub fn read(self, address: u64, length: usize) -> nix::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let remote = [RemoteIoVec { base: address as usize, len: length }];
        let read = process_vm_readv(self.0, &mut [IoSliceMut::new(&mut bytes)], &remote)?;
        if read == length { Ok(bytes) } else { Err(Errno::EFAULT) }
    }

    pub fn read_word(self, address: u64) -> nix::Result<u64> {
        self.read(address, size_of::<u64>()).map(|bytes| bytemuck::pod_read_unaligned(&bytes))
    }

    /// A path, without its terminator. It fails as the kernel would.
    pub fn read_string(self, mut address: u64) -> nix::Result<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() < libc::PATH_MAX as usize {
            // The next page may be unmapped.
            let part = self.read(address, (PAGE_BYTES - address % PAGE_BYTES).min(256) as usize)?;
            text.extend(part.iter().take_while(|byte| **byte != 0));
            if part.contains(&0) {
                return Ok(text);
            }
            address += part.len() as u64;
        }
        Err(Errno::ENAMETOOLONG)
    }

    /// The addresses that an array of `struct iovec` names.
    pub fn read_vectors(self, address: u64, count: u64) -> nix::Result<Vec<Range<u64>>> {
        if count > libc::UIO_MAXIOV as u64 {
            return Err(Errno::EINVAL);
        }
        let bytes = self.read(address, count as usize * size_of::<libc::iovec>())?;
        let vectors = bytes.chunks(size_of::<libc::iovec>()).map(bytemuck::pod_read_unaligned::<[u64; 2]>);
        Ok(vectors.map(|[base, length]| base..base.saturating_add(length)).collect())
    }

    pub fn write(self, address: u64, bytes: &[u8]) -> nix::Result<()> {
        let remote = [RemoteIoVec { base: address as usize, len: bytes.len() }];
        let written = process_vm_writev(self.0, &[IoSlice::new(bytes)], &remote)?;
        if written == bytes.len() { Ok(()) } else { Err(Errno::EFAULT) }
    }

    /// A path by which we reach the file of a descriptor, named or not. `AT_FDCWD` is the working directory.
    pub fn handle(self, descriptor: i32) -> PathBuf {
        if descriptor == libc::AT_FDCWD { self.proc("cwd") } else { self.proc(format_args!("fd/{descriptor}")) }
    }

    /// It fails with `ENOENT` if the descriptor is not open.
    pub fn status(self, descriptor: i32) -> nix::Result<FileStat> {
        stat(&self.handle(descriptor))
    }

    /// The path of a descriptor's file, as the task sees it.
    pub fn path(self, descriptor: i32) -> io::Result<PathBuf> {
        fs::read_link(self.handle(descriptor))
    }

    pub fn position(self, descriptor: i32) -> io::Result<Position> {
        // Both fields come first, and one read gives them.
        let mut bytes = [0; 64];
        let length = File::open(self.proc(format_args!("fdinfo/{descriptor}")))?.read(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes[..length]);
        let field = |name| text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let offset = field("pos:").and_then(|text| text.parse::<i64>().ok());
        let flags = field("flags:").and_then(|text| i32::from_str_radix(text, 8).ok());
        let (offset, flags) = offset.zip(flags).ok_or(io::ErrorKind::InvalidData)?;
        Ok(Position { offset: offset as u64, flags })
    }

    /// A descriptor of our own for the same open file. The task must be the first of its process.
    pub fn borrow_descriptor(self, descriptor: i32) -> nix::Result<OwnedFd> {
        // SAFETY: no pointer is passed, and each call gives a new descriptor that nothing else owns.
        unsafe {
            let own = |result| Errno::result(result).map(|descriptor: i64| OwnedFd::from_raw_fd(descriptor as i32));
            let process = own(libc::syscall(libc::SYS_pidfd_open, self.0.as_raw(), 0))?;
            own(libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), descriptor, 0))
        }
    }

    /// The first task of its process.
    pub fn process(self) -> io::Result<Self> {
        let status = fs::read(self.proc("status"))?;
        let id =
            String::from_utf8_lossy(&status).lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
        Ok(Self(Pid::from_raw(id.ok_or(io::ErrorKind::InvalidData)?)))
    }

    /// Its id in its own namespace, if we are its parent.
    pub fn id_if_our_child(self) -> Option<i32> {
        let status = fs::read(self.proc("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let last = |name| status.lines().find_map(|line| line.strip_prefix(name))?.rsplit('\t').next()?.parse().ok();
        last("NStgid:").filter(|_| last("PPid:") == Some(std::process::id() as i32))
    }

    pub fn activity(self) -> io::Result<Activity> {
        Activity::read(&self.proc(format_args!("task/{}/stat", self.0)))
    }

    pub fn signals(self) -> io::Result<Signals> {
        let status = fs::read(self.proc("status"))?;
        let status = String::from_utf8_lossy(&status);
        let set = |name| {
            let digits = status.lines().find_map(|line| line.strip_prefix(name));
            digits.and_then(|digits| u64::from_str_radix(digits.trim(), 16).ok()).ok_or(io::ErrorKind::InvalidData)
        };
        Ok(Signals {
            pending: set("SigPnd:")? | set("ShdPnd:")?,
            blocked: set("SigBlk:")?,
            ignored: set("SigIgn:")?,
            caught: set("SigCgt:")?,
        })
    }

    /// The name of its program, for a message.
    pub fn name(self) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.proc("comm"))?).trim_end().to_owned())
    }
}
