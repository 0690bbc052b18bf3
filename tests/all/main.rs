//! Every integration test, in one binary. The first three modules need only the core.

mod library;
mod model;
mod search;

#[cfg(feature = "cli")]
mod blocklog;
#[cfg(feature = "cli")]
mod ci;
#[cfg(feature = "cli")]
mod classes;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "cli")]
mod cluster;
#[cfg(feature = "cli")]
mod command;
#[cfg(feature = "cli")]
mod cross_check;
#[cfg(feature = "cli")]
mod disks;
#[cfg(feature = "cli")]
mod durability;
#[cfg(feature = "cli")]
mod earned;
#[cfg(feature = "cli")]
mod examples;
#[cfg(feature = "cli")]
mod explain;
#[cfg(feature = "cli")]
mod explorer;
#[cfg(feature = "cli")]
mod failed_calls;
#[cfg(feature = "cli")]
mod frozen;
#[cfg(feature = "cli")]
mod fuzzed;
#[cfg(feature = "cli")]
mod gc;
#[cfg(feature = "cli")]
mod gpu;
#[cfg(feature = "cli")]
mod harness;
#[cfg(feature = "cli")]
mod input;
#[cfg(feature = "cli")]
mod install;
#[cfg(feature = "cli")]
mod limits;
#[cfg(feature = "cli")]
mod manual;
#[cfg(feature = "cli")]
mod observe;
#[cfg(feature = "cli")]
mod pool;
#[cfg(feature = "cli")]
mod race;
#[cfg(feature = "cli")]
mod recorder;
#[cfg(feature = "cli")]
mod recovery;
#[cfg(feature = "cli")]
mod run;
#[cfg(feature = "cli")]
mod schedules;
#[cfg(feature = "cli")]
mod shader;
#[cfg(feature = "cli")]
mod sharing;
#[cfg(feature = "cli")]
mod sites;
#[cfg(feature = "cli")]
mod store;
#[cfg(feature = "cli")]
mod suite;
#[cfg(feature = "cli")]
mod views;
