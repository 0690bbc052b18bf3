//! Sorts red states by their causes, finds the barriers that remove them, and proves that they do.
//!
//! All of it works on decision diagrams, and none enumerates states.

mod cause;
mod diagnosis;
mod difference;
mod error;
mod fix;
mod pending;
mod proof;
mod states;

pub use cause::{Cause, CauseKind, Example};
pub use diagnosis::{Diagnosis, Verdicts, diagnose};
pub use difference::{Difference, paths, same_event};
pub use error::ExplainError;
pub use fix::{Fix, FixedStream};
pub use proof::{ProofAttempt, Proved};
