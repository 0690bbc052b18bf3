//! tearline records what a storage system writes, numbers every state that a power cut could leave,
//! and judges them all.
//!
//! A module imports only from those listed before it. docs/architecture.md says what each is for.
//! Without the feature `cli` there are only the model, the search and the causes of red.

pub mod model;
pub mod search;
#[cfg(feature = "cli")]
mod log;
#[cfg(feature = "cli")]
mod spelling;
#[cfg(feature = "cli")]
mod gpu;
#[cfg(feature = "cli")]
mod pool;
#[cfg(feature = "cli")]
mod files;
#[cfg(feature = "cli")]
mod ptrace;
#[cfg(feature = "cli")]
mod sandbox;
#[cfg(feature = "cli")]
mod vm;
#[cfg(feature = "cli")]
mod scheduler;
#[cfg(feature = "cli")]
mod record;
#[cfg(feature = "cli")]
mod judge;
#[cfg(feature = "cli")]
mod text;
#[cfg(feature = "cli")]
mod store;
#[cfg(feature = "cli")]
mod inspect;
#[cfg(feature = "cli")]
mod export;
pub mod explain;
#[cfg(feature = "cli")]
mod pipeline;
#[cfg(feature = "cli")]
mod report;
#[cfg(feature = "cli")]
mod cluster;
#[cfg(feature = "cli")]
mod request;
#[cfg(feature = "cli")]
mod race;
#[cfg(feature = "cli")]
mod app;
#[cfg(feature = "cli")]
mod tui;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod internals;
