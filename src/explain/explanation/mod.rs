//! Explanations and comparisons, as a front end shows them and as `--json` gives them.

mod advice;
mod compare;
mod findings;
mod groups;
mod id;
mod json;
mod kernels;
mod known;
mod lines;
mod picture;
mod sentences;
mod steps;

pub use compare::{Comparison, compare, find_side};
pub use json::{CauseName, Explanation, Finding, Proof, Rerun};
pub use kernels::KernelSearch;
pub use known::EarlierRun;
pub use lines::{FINDINGS_TOLD, Line, Tone};

use std::time::Duration;

pub const PROOF_BUDGET: Duration = Duration::from_secs(600);
