//! One private copy of an image, and the commands that run in it one after another.

use super::{
    Isolation, Output, TraceError, cannot,
    keeper::{Keeper, c_path},
    spawn::{Launch, Process, step},
    write_tree,
};
use crate::model::{Exit, Image};
use nix::{
    errno::Errno,
    fcntl::{FcntlArg, OFlag, fcntl},
    poll::{PollFd, PollFlags, poll},
    sys::statvfs::statvfs,
    unistd::chdir,
};
use std::{
    collections::BTreeMap,
    ffi::{CString, OsString},
    fs::{self, File},
    io::{self, PipeReader, PipeWriter, Read},
    os::{fd::AsFd, unix::ffi::OsStrExt},
    path::PathBuf,
    time::{Duration, Instant},
};

const STATE: &str = "state";

/// How often a waiting job looks at its clock and asks whether to stop.
const TICK_MILLISECONDS: u8 = 10;

/// With less free space than this, a command may have failed for the lack of it.
const LOW_SPACE_BYTES: u64 = 1 << 20;

/// The most that a pipe holds, unless root allows more.
const PIPE_BYTES: u64 = 1 << 20;

pub type Environment = BTreeMap<OsString, OsString>;

/// What a command leaves running lives until the job is dropped, and no longer.
pub struct Job {
    /// Dropped before the keeper, which as process 1 cannot end while one of these is unreaped.
    commands: Vec<Process>,
    keeper: Keeper,
    /// All commands share one pipe, so that a server's output is drained while later commands run.
    reader: PipeReader,
    writer: PipeWriter,
}

#[derive(Debug)]
pub struct Ran {
    pub exit: Exit,
    /// Standard output and standard error, of the command and of what earlier ones left running.
    pub output: Output,
}

impl Job {
    pub fn start(isolation: Isolation, image: &Image) -> Result<Self, TraceError> {
        let keeper = Keeper::start(isolation)?;
        write_tree(image, &keeper.outside.join(STATE)).map_err(cannot("write the state to the scratch space"))?;
        let (reader, writer) = io::pipe().map_err(cannot("make a pipe"))?;
        fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).map_err(cannot("make a pipe"))?;
        Ok(Self { commands: Vec::new(), keeper, reader, writer })
    }

    /// The copy of the image, as commands see it. It is their working directory.
    pub fn state(&self) -> PathBuf {
        self.keeper.inside.join(STATE)
    }

    /// Writes a file beside the state, and gives the path at which commands see it.
    pub fn provide(&self, name: &str, contents: &[u8]) -> Result<PathBuf, TraceError> {
        fs::write(self.keeper.outside.join(name), contents).map_err(cannot("write to the scratch space"))?;
        Ok(self.keeper.inside.join(name))
    }

    /// Runs `sh -c command` until it ends, times out or `stopped` says so.
    pub fn run(
        &mut self,
        command: &str,
        environment: &Environment,
        timeout: Duration,
        stopped: &dyn Fn() -> bool,
    ) -> Result<Ran, TraceError> {
        let process = self.launch(command, environment)?;
        let (started, mut output) = (Instant::now(), Output::default());
        let exit = loop {
            let mut ready = [process.as_fd(), self.reader.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            match poll(&mut ready, TICK_MILLISECONDS) {
                Ok(_) | Err(Errno::EINTR) => {}
                Err(errno) => return Err(cannot("wait for a command")(errno)),
            }
            // Asked before draining, so that nothing it printed is still in the pipe.
            let exit = process.exit()?;
            self.drain(&mut output)?;
            match exit {
                _ if stopped() => return Err(TraceError::Stopped),
                Some(exit) => break exit,
                None if started.elapsed() >= timeout => {
                    process.end();
                    break Exit::TimedOut;
                }
                None => {}
            }
        };
        self.commands.push(process);
        self.vouch()?;
        Ok(Ran { exit, output })
    }

    fn launch(&self, command: &str, environment: &Environment) -> Result<Process, TraceError> {
        let mut environment = environment.clone();
        if self.keeper.isolation == Isolation::Folder {
            environment.insert("TEARLINE_JOB".into(), self.keeper.inside.clone().into());
        }
        let environment =
            environment.iter().map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()));
        let environment = environment.collect::<Result<Vec<_>, _>>().map_err(cannot("pass the environment"))?;
        let command = CString::new(command).map_err(cannot("pass the command"))?;
        let (input, state) = (File::open("/dev/null").map_err(cannot("open /dev/null"))?, c_path(&self.state())?);
        let launch = Launch {
            arguments: &[c"/bin/sh", c"-c", &command],
            environment: &environment,
            input: input.as_fd(),
            output: self.writer.as_fd(),
            placement: self.keeper.placement(),
            prepare: &|| step("enter the state's folder", chdir(state.as_c_str())),
        };
        let process = launch.start()?;
        self.keeper.watch(&process)?;
        Ok(process)
    }

    /// Reads a pipeful at most, so that endless output cannot hold off a time-out.
    fn drain(&self, output: &mut Output) -> Result<(), TraceError> {
        let mut bytes = Vec::new();
        let read = (&self.reader).take(PIPE_BYTES).read_to_end(&mut bytes);
        output.push(&bytes);
        match read {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(cannot("read a command's output")(error)),
            _ => Ok(()),
        }
    }

    /// Fails if the way in which a command ended may be our doing.
    fn vouch(&self) -> Result<(), TraceError> {
        if !self.keeper.is_alive()? {
            return Err(TraceError::KeeperKilled);
        }
        let space = statvfs(&self.keeper.outside).map_err(cannot("measure the scratch space"))?;
        let no_blocks = space.blocks_available().saturating_mul(space.fragment_size()) < LOW_SPACE_BYTES;
        // A file system that sets no limit reports a total of zero.
        if no_blocks && space.blocks() > 0 || space.files_available() == 0 && space.files() > 0 {
            return Err(TraceError::ScratchFull);
        }
        Ok(())
    }
}

impl Drop for Job {
    /// The keeper kills by process group, so it goes while unreaped commands still hold those ids.
    fn drop(&mut self) {
        self.keeper.sweep();
    }
}
