//! Why a program's recording failed.

use crate::model::{Exit, TooLarge};
use crate::ptrace::TraceError;
use crate::record::memory_limit::OverMemoryLimit;
use nix::errno::Errno;
use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error(transparent)]
    Trace(#[from] TraceError),
    #[error(transparent)]
    NoRoom(#[from] OverMemoryLimit),
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error("cannot read {path}: {error}")]
    Unreadable { path: PathBuf, error: io::Error },
    #[error("the program {exit}{}{}", quoted(errors), crossing.iter().map(|from| after_crossing(from)).collect::<String>())]
    Failed { exit: Exit, errors: String, crossing: Option<PathBuf> },
    #[error("cannot follow one of the program's system calls: {0}")]
    Call(io::Error),
    #[error("the program makes 32-bit system calls, which cannot be recorded")]
    ForeignCall,
    #[error("the program {0}, which cannot be recorded")]
    Ring(&'static str),
    #[error("cannot give the program the result of its asynchronous call; io_uring takes Linux 5.18: {0}")]
    Completion(io::Error),
    #[error("the program cannot be scheduled: {0}. --free-running records it without a schedule")]
    Unschedulable(String),
    #[error(
        "the recording is incomplete: {path} {how}. Something outside the trace may have changed it; \
         --ignore leaves it out"
    )]
    Unfaithful { path: PathBuf, how: String },
}

impl From<io::Error> for RecordError {
    fn from(error: io::Error) -> Self {
        Self::Call(error)
    }
}

impl From<Errno> for RecordError {
    fn from(errno: Errno) -> Self {
        Self::Call(errno.into())
    }
}

/// What a command printed, as the end of a message about it.
pub fn quoted(output: &impl ToString) -> String {
    match output.to_string().trim_end() {
        "" => String::new(),
        text => format!(":\n{text}"),
    }
}

fn after_crossing(from: &Path) -> String {
    format!(
        "\nIt tried to move {from:?} into its folder, which failed with EXDEV: that is another device, as on many \
         machines. Make a temporary file beside its target."
    )
}
