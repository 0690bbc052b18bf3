//! Plays a program's schedules in an exact machine, where the scheduler can also stop a thread in its own code.

mod agent;
mod files;
mod machine;
mod orders;
mod visits;

pub use agent::serve;
pub use files::{RootFiles, tree_of};
pub use machine::{BuildFacts, Machine, MachineFacts};
