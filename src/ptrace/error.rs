//! Failures of tearline's own while it runs a command.

use super::guard::Refusal;
use std::io;
use std::path::PathBuf;

/// A failure of tearline's own, which says nothing about a command or a state.
#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error("cannot {doing}: {error}")]
    System { doing: &'static str, error: io::Error },
    #[error("the scratch space is full")]
    ScratchFull,
    #[error("the process that keeps the scratch space was killed")]
    InitKilled,
    #[error(transparent)]
    Refused(Refusal),
    #[error(
        "a command would change {0:?}, which the sandbox cannot copy: it is another owner's or group's, or lies beside a \
         mount. Start tearline in its folder, record that with --also, or let the write through with --share"
    )]
    Unlayered(PathBuf),
    #[error("cannot share {0:?}: {1}")]
    Unshared(PathBuf, io::Error),
    #[error("stopped")]
    Stopped,
}

/// Names the step at which a system call failed.
pub fn cannot<E: Into<io::Error>>(doing: &'static str) -> impl FnOnce(E) -> TraceError {
    move |error| TraceError::System { doing, error: error.into() }
}
