//! Sources. Each gives a stream.

pub mod blocklog;
pub mod pool;
pub mod program;
pub mod stage;

use crate::{model::Stream, pool::Promises};
use serde::{Deserialize, Serialize};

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
}
