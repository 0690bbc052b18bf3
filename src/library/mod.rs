//! Crash tests inside `cargo test`: storage in memory that records, and closures as the judge.

#![forbid(unsafe_code)]

mod address;
mod closures;
mod course;
mod crash_test;
mod file;
mod findings;
mod folder;
mod hunt;
mod judge;
mod promises;
mod report;
mod session;
mod watch;

pub use crash_test::CrashTest;
pub use file::{Disk, File};
pub use folder::Folder;
pub use report::Report;

/// What a closure returns. `?` works on any error, and `Err("why".into())` makes one.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;
