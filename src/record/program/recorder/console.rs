//! The program's standard output and standard error.

use crate::files::InodeKey;
use crate::ptrace::{TraceError, cannot};
use crate::sandbox::Hashed;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl, open};
use nix::poll::{PollFd, PollFlags, poll};
use nix::pty::{PtyMaster, grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::stat::{Mode, fstat};
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// How often a waiting recorder looks at its clock and asks whether to stop.
const TICK_MILLISECONDS: u8 = 10;

/// No more is read at a time, so that endless output cannot hold off a stop.
const DRAIN_BYTES: u64 = 1 << 20;

pub(super) struct Console {
    /// A raw pseudo-terminal, since programs hold back what they print to a pipe.
    pub terminal: OwnedFd,
    pub terminal_key: InodeKey,
    pub errors: PipeWriter,
    pub printed_errors: Hashed,
    /// Only drained: marks are taken from the calls that write them.
    screen: PtyMaster,
    error_reader: PipeReader,
}

impl Console {
    pub fn open() -> io::Result<Self> {
        let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        let screen = posix_openpt(flags | OFlag::O_NONBLOCK)?;
        grantpt(&screen).and_then(|()| unlockpt(&screen))?;
        let terminal = open(ptsname_r(&screen)?.as_str(), flags, Mode::empty())?;
        let mut settings = tcgetattr(&terminal)?;
        cfmakeraw(&mut settings);
        tcsetattr(&terminal, SetArg::TCSANOW, &settings)?;
        let (error_reader, errors) = io::pipe()?;
        fcntl(&error_reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let terminal_key = InodeKey::from(&fstat(&terminal)?);
        Ok(Self { terminal, terminal_key, errors, printed_errors: Hashed::default(), screen, error_reader })
    }

    /// Takes output for a tick at most, and says whether `done` was readable before it did.
    pub fn wait(&mut self, done: BorrowedFd) -> Result<bool, TraceError> {
        let mut ready =
            [done, self.screen.as_fd(), self.error_reader.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let done = match poll(&mut ready, TICK_MILLISECONDS) {
            Ok(_) | Err(Errno::EINTR) => ready[0].any() == Some(true),
            Err(errno) => return Err(cannot("wait for the program")(errno)),
        };
        drain(&mut self.screen)?;
        self.printed_errors.push(&drain(&mut self.error_reader)?);
        Ok(done)
    }
}

fn drain(source: impl Read) -> Result<Vec<u8>, TraceError> {
    let mut bytes = Vec::new();
    match source.take(DRAIN_BYTES).read_to_end(&mut bytes) {
        Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(cannot("read the program's output")(error)),
        _ => Ok(bytes),
    }
}
