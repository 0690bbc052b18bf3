//! gdb or a shell inside a run that is held before a step. Each has a guest of its own, which is thrown away.

use super::files::RootFiles;
use super::machine::{Asked, Machine};
use super::orders::{Played, RELAY_MILLISECONDS, Relayed, Typed, Visit, read_some};
use crate::ptrace::{TraceError, cannot};
use crate::record::program::{PreparedProgram, ProgramError};
use crate::scheduler::{RunOptions, Schedule};
use crate::search::Stop;
use crate::vm::ExactGuest;
use crossterm::terminal;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

/// After this much output there is likely more, and no answer is waited for.
const MUCH_OUTPUT: usize = 2000;

impl Machine {
    /// Calls `attach` with the socket at which gdb finds the run.
    pub fn debug<T>(
        &self,
        program: &PreparedProgram,
        direction: (&Schedule, &RunOptions),
        step: u64,
        attach: impl FnOnce(&Path) -> T,
    ) -> Result<T, ProgramError> {
        let guest = self.hold(program, direction, step)?;
        let folder = tempfile::tempdir().map_err(cannot("make a socket for gdb"))?;
        let socket = folder.path().join("gdb");
        let listener = UnixListener::bind(&socket).map_err(cannot("make a socket for gdb"))?;
        let left = &Stop::default();
        thread::scope(|scope| {
            scope.spawn(move || listener.accept().map(|(gdb, _)| relay(guest, Visit::Gdb, gdb.as_fd(), &gdb, left)));
            let result = attach(&socket);
            left.request();
            // gdb may never have come.
            let _ = UnixStream::connect(&socket);
            Ok(result)
        })
    }

    /// Returns the shell's exit status. Each of `tools` has files, and the folders of them that go on the path.
    pub fn shell(
        &self,
        program: &PreparedProgram,
        direction: (&Schedule, &RunOptions),
        step: u64,
        tools: &[(RootFiles, Vec<PathBuf>)],
    ) -> Result<u8, ProgramError> {
        let files = tools
            .iter()
            .map(|(files, _)| files.tree())
            .collect::<Result<_, _>>()
            .map_err(cannot("read the files of --with"))?;
        let folders = tools
            .iter()
            .flat_map(|(_, folders)| folders)
            .flat_map(|folder| [folder.clone(), folder.join("bin")])
            .map(Into::into)
            .collect();
        let guest = self.hold(program, direction, step)?;
        let size =
            io::stdin().is_terminal().then(|| terminal::size().map_or((24, 80), |(columns, rows)| (rows, columns)));
        size.map(|_| terminal::enable_raw_mode()).transpose().map_err(cannot("set up the terminal"))?;
        let visit = Visit::Shell { tools: files, folders, size };
        let status = relay(guest, visit, io::stdin().as_fd(), io::stdout(), &self.stop);
        size.map(|_| terminal::disable_raw_mode()).transpose().map_err(cannot("restore the terminal"))?;
        status
    }

    fn hold(
        &self,
        program: &PreparedProgram,
        (schedule, options): (&Schedule, &RunOptions),
        step: u64,
    ) -> Result<ExactGuest, ProgramError> {
        let asked = Asked { program, preemptions: &schedule.preemptions, options, is_fresh: true, survey_from: None };
        let mut guest = self.stage()?.snapshot.start(&self.stop)?;
        match guest.ask(&asked.order(step)?, Duration::MAX, &self.stop)? {
            Played::Held => Ok(guest),
            Played::Ended(played, _) => Err(ProgramError::NoSuchStep { step, steps: played.run.step_count }),
        }
    }
}

fn relay(
    mut guest: ExactGuest,
    visit: Visit,
    input: BorrowedFd,
    mut output: impl Write,
    stop: &Stop,
) -> Result<u8, ProgramError> {
    let mut relayed = guest.ask(&visit, Duration::MAX, stop)?;
    loop {
        let bytes = match relayed {
            Relayed::Output(bytes) => bytes,
            Relayed::Ended(status) => return Ok(status),
        };
        output.write_all(&bytes).and_then(|()| output.flush()).map_err(|_| TraceError::Stopped)?;
        let typed: Typed = read_some(input, if bytes.len() < MUCH_OUTPUT { RELAY_MILLISECONDS } else { 0 });
        relayed = guest.ask(&typed, Duration::MAX, stop)?;
    }
}
