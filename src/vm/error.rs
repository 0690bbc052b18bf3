//! Why a guest could not start, or gave no answer.

use std::io;
use std::time::Duration;

#[derive(Debug, thiserror::Error)]
pub enum VmError {
    /// Something that a guest is made of is missing or unfit.
    #[error("{0}")]
    Lacking(String),
    #[error("cannot {doing}: {error}")]
    System { doing: &'static str, error: io::Error },
    #[error("stopped")]
    Stopped,
    #[error("the guest hangs: it gave no answer in {}{}", humantime::format_duration(*limit), below(log))]
    Hung { limit: Duration, log: String },
    /// It holds the kernel's log.
    #[error("the guest's kernel crashed{}", below(.0))]
    Oops(String),
    /// Anything else that ends a guest, with what was last printed.
    #[error("the guest ended{}", below(.0))]
    Ended(String),
    /// The agent says why it could not do as it was told.
    #[error("{0}")]
    Refused(String),
}

pub(super) fn cannot<E: Into<io::Error>>(doing: &'static str) -> impl Fn(E) -> VmError {
    move |error| VmError::System { doing, error: error.into() }
}

fn below(log: &str) -> String {
    if log.is_empty() { String::new() } else { format!(":\n{log}") }
}
