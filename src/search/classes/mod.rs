//! Classes: every state, from few executions.
//!
//! A run sees only the answers to its queries. Each answer rests on a few digits, and every state
//! that agrees on those would have given the same run. States that differ in them may still give
//! the same answers, and those are found by remembering runs.

mod cache;
mod resolve;
mod varying;

pub use cache::ExecutionCache;
pub use resolve::Resolver;
pub use varying::VaryingRanges;

use crate::model::Query;

/// A query, with the call that asked it.
pub type NamedQuery = (Query, &'static str);
