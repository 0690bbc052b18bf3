//! Collects what commands print.

use super::output::{KEPT_OF_A_DUMP, Output};
use crate::model::{Digest, Exit};
use crate::ptrace::{TraceError, cannot};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use sha2::{Digest as _, Sha256};
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

/// How often a waiting job looks at its clock and asks whether to stop.
const TICK_MILLISECONDS: u8 = 10;

/// The most that a pipe holds, unless root allows more.
const PIPE_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
enum PipeKind {
    Stdout,
    Stderr,
    /// What an earlier command left running. It is drained and shown, but is in no digest.
    Earlier,
}

/// The ends at which we read a command's standard output and standard error.
pub(super) type Readers = [Arc<PipeReader>; 2];

#[derive(Default)]
pub(super) struct Capture {
    pipes: Vec<(Arc<PipeReader>, PipeKind)>,
    output: Output,
    stdout: Output<KEPT_OF_A_DUMP>,
    stdout_hash: Sha256,
    stderr_hash: Sha256,
}

impl Capture {
    /// The standard output and standard error of the next command.
    pub fn open(&mut self) -> Result<[PipeWriter; 2], TraceError> {
        let open = || {
            let (reader, writer) = io::pipe().map_err(cannot("make a pipe"))?;
            fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).map_err(cannot("make a pipe"))?;
            Ok::<_, TraceError>((Arc::new(reader), writer))
        };
        let (output, errors) = (open()?, open()?);
        self.listen([output.0, errors.0]);
        Ok([output.1, errors.1])
    }

    /// Those that the last command writes to.
    pub fn readers(&self) -> Option<Readers> {
        self.pipes.last_chunk().map(|[(output, _), (errors, _)]| [output.clone(), errors.clone()])
    }

    /// The next command writes to these. What is in them now is thrown away.
    pub fn listen(&mut self, readers: Readers) {
        let earlier = self.pipes.drain(..).map(|(pipe, _)| (pipe, PipeKind::Earlier));
        let mut pipes: Vec<_> = earlier.filter(|(pipe, _)| !readers.iter().any(|it| Arc::ptr_eq(it, pipe))).collect();
        for (reader, kind) in readers.into_iter().zip([PipeKind::Stdout, PipeKind::Stderr]) {
            while (&*reader).read(&mut [0; 4096]).is_ok_and(|length| length > 0) {}
            pipes.push((reader, kind));
        }
        *self = Self { pipes, ..Self::default() };
    }

    /// Collects output for a tick at most, and says whether `done` was readable before it did.
    pub fn wait(&mut self, done: BorrowedFd) -> Result<bool, TraceError> {
        let watched = std::iter::once(done).chain(self.pipes.iter().map(|(pipe, _)| pipe.as_fd()));
        let mut ready: Vec<_> = watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        let done = match poll(&mut ready, TICK_MILLISECONDS) {
            Ok(_) | Err(Errno::EINTR) => ready[0].any() == Some(true),
            Err(errno) => return Err(cannot("wait for a command")(errno)),
        };
        for (pipe, source) in std::mem::take(&mut self.pipes) {
            // A pipeful at most, so that endless output cannot hold off a time-out.
            let mut bytes = Vec::new();
            match (&*pipe).take(PIPE_BYTES).read_to_end(&mut bytes) {
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => {
                    return Err(cannot("read a command's output")(error));
                }
                Ok(length) if (length as u64) < PIPE_BYTES => {}
                _ => self.pipes.push((pipe, source)),
            }
            self.push(source, &bytes);
        }
        Ok(done)
    }

    fn push(&mut self, source: PipeKind, bytes: &[u8]) {
        self.output.push(bytes);
        match source {
            PipeKind::Stdout => {
                self.stdout.push(bytes);
                self.stdout_hash.update(bytes);
            }
            PipeKind::Stderr => self.stderr_hash.update(bytes),
            PipeKind::Earlier => {}
        }
    }

    pub fn close(&mut self, exit: Exit) -> CommandResult {
        CommandResult {
            exit,
            output: std::mem::take(&mut self.output),
            stdout: std::mem::take(&mut self.stdout),
            stdout_digest: Digest(self.stdout_hash.finalize_reset().into()),
            stderr_digest: Digest(self.stderr_hash.finalize_reset().into()),
        }
    }
}

#[derive(Debug)]
pub struct CommandResult {
    pub exit: Exit,
    /// Standard output and standard error, of the command and of what earlier ones left running.
    pub output: Output,
    /// The command's own standard output.
    pub stdout: Output<KEPT_OF_A_DUMP>,
    /// SHA-256 of all of it, however long.
    pub stdout_digest: Digest,
    pub stderr_digest: Digest,
}
