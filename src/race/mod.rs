//! Searches a program's schedules, shrinks a failure, and plays a run again.

mod lanes;
mod notation;
mod replay;
mod search;
mod shrink;
mod variables;

pub use notation::{parse_schedule, write_schedule};
pub use replay::{Divergence, changed_inputs, divergence, files_digest};
pub use search::{Census, Outcome, Progress, Race, Shrunk, Trial};
pub use variables::needed;

use crate::ptrace::TraceError;
use crate::record::program::ProgramError;

pub fn is_stop(error: &ProgramError) -> bool {
    matches!(error, ProgramError::Trace(TraceError::Stopped))
}
