//! tearline records what a storage system writes, numbers every state that a power cut could leave,
//! and judges them all.

mod app;
pub mod cli;
mod cluster;
mod explain;
mod files;
pub mod internals;
mod judge;
pub mod model;
mod pipeline;
mod pool;
mod ptrace;
mod race;
mod record;
mod sandbox;
mod scheduler;
mod spelling;
mod store;
mod tui;
