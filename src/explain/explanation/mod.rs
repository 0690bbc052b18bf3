//! Explanations and comparisons, as a front end shows them and as `--json` gives them.

mod advice;
mod compare;
mod findings;
mod json;
mod lines;
mod steps;

pub use compare::{Comparison, compare, find_side};
pub use json::{Explanation, Proof};
pub use lines::{Line, Tone};

use std::time::Duration;

pub const PROOF_BUDGET: Duration = Duration::from_secs(600);
