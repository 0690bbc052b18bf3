//! What a scheduled run was given, what it did and how it ended. Stored by position, like a stream.

use super::interrupts::ExactOptions;
use super::schedule::Preemption;
use super::times::Times;
use crate::model::{Digest, Exit, SiteId};
use crate::sandbox::{Environment, Printed};
use crate::search::Stop;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// What to keep of a run, and when to give up on it. Only the limits can change its course.
#[derive(Clone, Debug)]
pub struct RunOptions {
    pub steps: bool,
    /// Whether events, and steps if they are kept, get sites. An ending always has its own.
    pub stacks: bool,
    /// The processor time that a thread may use with no system call. Six times that, if it holds none up.
    pub patience: Duration,
    pub max_steps: Option<u64>,
    pub stand_ins: Option<Arc<StandIns>>,
    /// It is told how far the recording has come.
    pub progress: Stop,
    /// Set inside an exact machine.
    pub exact: Option<ExactOptions>,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self {
            steps: true,
            stacks: true,
            patience: Duration::from_secs(5),
            max_steps: None,
            stand_ins: None,
            progress: Stop::default(),
            exact: None,
        }
    }
}

/// An earlier run's inputs, to be seen at their own paths wherever this machine has something else.
#[derive(Debug)]
pub struct StandIns {
    pub inputs: Inputs,
    /// A copy of each [`Input::File`], by its contents. One that is the same here needs none.
    pub copies: BTreeMap<Digest, PathBuf>,
}

/// By absolute path, with no link in it.
pub type Inputs = BTreeMap<OsString, Input>;

/// What a run found at a path outside its folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Input {
    File {
        /// SHA-256, if the file was loaded or opened, and not just looked at.
        contents: Option<Digest>,
        size: u64,
        permissions: u32,
        /// Seconds since 1970.
        modified: i64,
    },
    /// With its names and their `DT_*` types, if it was listed.
    Directory(Option<Vec<(OsString, u8)>>),
    Link(OsString),
    Missing,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProgramCommand {
    /// The first is the path of the executable.
    pub arguments: Vec<OsString>,
    pub environment: Environment,
    pub ignore: Vec<String>,
    pub mark: Option<String>,
    pub times: Times,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    /// Covers the command, the folder that it started in, the inputs and the preemptions.
    pub id: Digest,
    pub command: ProgramCommand,
    pub inputs: Inputs,
    /// Those that had an effect. As a schedule they give this run again.
    pub preemptions: Vec<Preemption>,
    pub ending: Ending,
    /// Every thread of a deadlock, or the one that span or took a fatal signal. In a run that passed, those that a
    /// fault killed, and those that had to be ended.
    pub halted: Vec<Halted>,
    /// Thread number `n` is at `n - 1`.
    pub threads: Vec<ThreadName>,
    /// Empty unless [`RunOptions::steps`] was set.
    pub steps: Vec<RunStep>,
    pub step_count: u64,
    /// Covers every step's thread and hash, kept or not.
    pub trace: Digest,
    pub stdout: Printed,
    pub stderr: Printed,
    /// It waited for a process outside the trace, so it may not repeat.
    pub met_outsider: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Ending {
    /// That of the first process.
    Exit(Exit),
    Deadlock,
    /// A thread outlasted [`RunOptions::patience`].
    Spin,
    /// It reached [`RunOptions::max_steps`].
    Endless,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Halted {
    pub thread: u32,
    /// The call in which it waits.
    pub call: Option<String>,
    /// Among the stream's sites.
    pub site: Option<SiteId>,
    /// How its process ended, if a fault or an abort killed it and it is not the first.
    pub killed: Option<Exit>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ThreadName {
    /// As in a [`Preemption`].
    pub lineage: String,
    /// The last that it had.
    pub name: String,
    /// The number of its process's first thread.
    pub process: u32,
}

/// One thread's system call, and the code that it runs up to its next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunStep {
    pub thread: u32,
    /// A new thread's first step is `start`, and the rest of one that was cut short is [`RunStep::RESUME`].
    pub call: String,
    pub phase: Phase,
    /// Its arguments and result, in short. It may hold any character.
    pub detail: String,
    /// Covers the call, its arguments, its result and the data that it moved.
    pub hash: u64,
    /// How many events the stream had before it.
    pub events: usize,
    /// Among the stream's sites.
    pub site: Option<SiteId>,
    /// The indices among the run's preemptions of those made since the step before.
    pub preemptions: std::ops::Range<usize>,
}

/// A sync, a yield, a wake and a call that has to wait are two steps, between which other threads may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    Whole,
    Waits,
    Returns,
}

impl RunStep {
    pub const RESUME: &str = "resume";
}

impl Run {
    pub fn passed(&self) -> bool {
        self.ending == Ending::Exit(Exit::SUCCESS)
    }

    /// What befell the other processes of a run that passed, a clause each.
    pub fn loose_ends(&self) -> BTreeSet<String> {
        let clause = |halted: &Halted| {
            let name = &self.thread(self.thread(halted.thread)?.process)?.name;
            Some(match halted.killed {
                Some(exit) => format!("its process {name} {exit}"),
                None => format!("its process {name} has to be ended"),
            })
        };
        self.halted.iter().filter(|_| self.passed()).filter_map(clause).collect()
    }

    /// The first step at which two runs differ, or at which only one goes on. Both must have kept their steps.
    pub fn first_difference(&self, other: &Self) -> Option<usize> {
        let key = |run: &Self, at: usize| {
            let step = run.steps.get(at)?;
            Some((run.thread(step.thread)?.lineage.clone(), step.hash))
        };
        (0..self.steps.len().max(other.steps.len())).find(|at| key(self, *at) != key(other, *at))
    }

    pub fn thread(&self, number: u32) -> Option<&ThreadName> {
        self.threads.get(number.checked_sub(1)? as usize)
    }
}

/// It follows the words "the program".
impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exit(exit) => exit.fmt(f),
            Self::Deadlock => f.write_str("deadlocks"),
            Self::Spin => f.write_str("spins with no system call"),
            Self::Endless => f.write_str("does not end within the limit of steps"),
        }
    }
}
