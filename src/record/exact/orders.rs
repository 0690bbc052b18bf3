//! What the host asks of the agent of an exact machine, and what comes back.

use crate::model::Inode;
use crate::record::program::RecordedRun;
use crate::scheduler::{ProgramCommand, ScheduleTable, Survey};
use bytes::Bytes;
use nix::poll::{PollFd, PollFlags, poll};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::time::Duration;

/// Plays of one run differ only in what takes the same work to read whatever it is.
#[derive(Serialize, Deserialize)]
pub(super) struct Play {
    pub command: ProgramCommand,
    pub base: Vec<Inode>,
    pub patience: Duration,
    pub keeps_steps: bool,
    pub survey_from: Option<u64>,
    pub table: ScheduleTable,
    pub max_steps: [u8; 8],
    /// The run is held before this step.
    pub visit_at: [u8; 8],
}

#[derive(Serialize, Deserialize)]
pub(super) enum Played {
    Ended(Box<RecordedRun>, Survey),
    /// The next order is a [`Visit`].
    Held,
}

/// Each is answered with [`Relayed`], and so is each [`Typed`] that follows.
#[derive(Serialize, Deserialize)]
pub(super) enum Visit {
    Gdb,
    Shell {
        /// More files for the root, and the folders of them that go on the path.
        tools: Vec<Vec<Inode>>,
        folders: Vec<OsString>,
        /// Rows and columns, if it is to have a terminal.
        size: Option<(u16, u16)>,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) enum Relayed {
    Output(Bytes),
    Ended(u8),
}

/// None is the end of the input.
pub(super) type Typed = Option<Bytes>;

/// Neither end waits longer for the other, and the machine stands still while the host does.
pub(super) const RELAY_MILLISECONDS: u8 = 20;

/// What there is to read at once, after a short wait at most. None at the end.
pub(super) fn read_some(from: BorrowedFd, milliseconds: u8) -> Typed {
    let mut bytes = vec![0; 1 << 16];
    if poll(&mut [PollFd::new(from, PollFlags::POLLIN)], milliseconds) != Ok(1) {
        return Some(Bytes::new());
    }
    let length = nix::unistd::read(from, &mut bytes).ok().filter(|length| *length > 0)?;
    Some(Bytes::copy_from_slice(&bytes[..length]))
}
