//! Why a stream is red, which barriers would make it green, and how two streams differ.
//!
//! All of it works on decision diagrams, and none enumerates states.

mod cause;
mod diagnosis;
mod difference;
mod fix;
mod pending;
mod proof;
mod states;

pub use cause::{Cause, Example, Kind};
pub use diagnosis::{Diagnosis, diagnose};
pub use difference::{Difference, paths, same_event};
pub use fix::Fix;
pub use proof::{Proved, Trial};

use crate::model::TooLarge;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum ExplainError {
    #[error("stopped before the red states were sorted into findings")]
    Stopped,
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Plan(#[from] TooLarge),
    #[error("there is no room to work in: {0}")]
    Scratch(#[from] std::io::Error),
    #[error("{0}")]
    Judge(String),
}
