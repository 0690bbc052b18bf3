//! Scheduled runs: racing a program, and looking into, replaying and forking a run. docs/race.md describes them.

mod catalog;
mod crash_tests;
mod opened;
mod racing;
mod recipe;
mod replaying;
mod report;
mod steps;

pub use catalog::{Both, Found, find_either, list_runs};
pub use opened::{OpenedRun, terms};
pub use racing::{RaceRequest, SUFFIX, Search, kept_by_run, race};
pub use recipe::quote;
pub use replaying::Replayed;
pub use report::{RaceReport, RunReport};
pub use steps::{StepView, Whereabouts};
