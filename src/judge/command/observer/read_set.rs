//! What a job's commands saw.

use super::sharing::SideEffects;
use crate::model::Query;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

#[derive(Clone, Debug, Default)]
pub struct ReadSet {
    /// In the order first asked, without repeats, each with the call that asked it.
    pub queries: Vec<(Query, &'static str)>,
    /// Why the queries end in [`Query::Everything`], if they do.
    pub doubt: Option<String>,
    /// The files outside the state on which the run may depend, by absolute path, whether or not they exist.
    /// It leaves out `/proc`, `/sys`, `/dev` but for `/dev/shm`, the scratch space, and what the job made or only wrote.
    pub outside: BTreeMap<PathBuf, FileUse>,
    /// Those of them that were not there when the job first used them.
    pub absent: BTreeSet<PathBuf>,
    /// The paths outside the state that the job made, removed, or opened to write.
    pub written: BTreeSet<PathBuf>,
    /// Every path outside the state that it read or looked for, without links, its own included.
    pub reached: BTreeMap<PathBuf, FileUse>,
    /// The programs that ended by themselves.
    pub ended: BTreeSet<EndedProgram>,
    /// How many calls stopped for the tracer.
    pub calls: u64,
    pub side_effects: SideEffects,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EndedProgram {
    /// How many of the job's commands had ended when it started.
    pub command: usize,
    pub name: String,
    pub failed: bool,
}

/// How much of an outside file was used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub enum FileUse {
    /// Whether it exists, and its status.
    Looked,
    /// It was opened for reading, or executed.
    Read,
    Listed,
}

impl ReadSet {
    pub fn blind(doubt: String) -> Self {
        Self { queries: vec![(Query::Everything, "untraced")], doubt: Some(doubt), ..Self::default() }
    }
}
