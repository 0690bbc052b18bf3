//! Sources. Each gives a stream.

pub mod blocklog;
pub mod pool;
pub mod program;
pub mod stage;

use crate::{model::Stream, pool::Promises};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// What a source gives. Stored by position, like the types of a stream.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recording {
    pub stream: Stream,
    pub origin: Origin,
    /// What a reader of the verdicts should know about the recording, a sentence each.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Origin {
    Pool(Promises),
    /// The root directory names one file, the device.
    BlockLog,
    Program,
    /// A block log with marks of its own, which are these, counting from 1. The kernel logs a mark at once, ahead of
    /// earlier writes that no flush has covered.
    MarkedLog(BTreeSet<usize>),
}

impl Origin {
    pub fn is_log(&self) -> bool {
        matches!(self, Self::BlockLog | Self::MarkedLog(_))
    }
}
