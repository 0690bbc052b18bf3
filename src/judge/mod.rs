//! Judges. Each takes work and returns results, and knows nothing of the store or the schedule.

pub mod command;
mod kind;
mod outside;
pub mod shader;

pub use kind::{FreshVerdict, JudgeKind};
pub use outside::changed_file;
