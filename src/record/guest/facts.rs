//! What is kept beside a guest's block operations: the program's own calls. Stored by position.

use super::timing::Timing;
use crate::model::{Digest, FileId, Image, Stream};
use crate::record::ProgramFacts;
use serde::{Deserialize, Serialize};

/// The name that a state gives to its disk.
pub(super) const DISK: &str = "disk.img";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GuestFacts {
    pub file_system: String,
    /// The kernel's release.
    pub kernel: String,
    /// No other recording has it.
    pub token: Digest,
    /// In the order of the stream's devices.
    pub runs: Vec<TimedRun>,
    /// In the order of the stream's events.
    pub moments: Vec<Moment>,
}

/// The program's run under one timing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TimedRun {
    pub timing: Timing,
    pub stream: Stream,
    pub program: ProgramFacts,
}

/// Where the program stands during some of the disk's events.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Moment {
    /// The first of those events.
    pub from: usize,
    pub timing: Timing,
    /// Such as "after `truncate f to 0`".
    pub words: String,
}

impl GuestFacts {
    pub fn moment_of(&self, event: usize) -> Option<&Moment> {
        self.moments[..self.moments.partition_point(|moment| moment.from <= event)].last()
    }

    /// The index of the run that a state is of, and the file that is its disk.
    pub fn disk_of(image: &Image) -> (usize, FileId) {
        let file = image.entries(FileId::ROOT).values().next().copied().unwrap_or(FileId::device(0));
        (file.0 as usize - 1, file)
    }
}
