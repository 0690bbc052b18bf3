#![doc = include_str!("../docs/library.md")]
// A module imports only from those listed before it. docs/architecture.md says what each is for.

pub use library::{CrashTest, Disk, File, Folder, Report, Result};
pub use model::{Count, NameModel, Tear};

#[doc(hidden)]
pub mod model;
#[doc(hidden)]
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
mod nix_build;
#[cfg(feature = "cli")]
mod text;
#[cfg(feature = "cli")]
mod store;
#[cfg(feature = "cli")]
mod inspect;
mod export;
#[doc(hidden)]
pub mod explain;
mod library;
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
