//! Scheduled runs: racing a program, and looking into, replaying and forking a run.
//! docs/reference/race.md describes them.

mod catalog;
mod crash_tests;
mod opened;
pub(super) mod racing;
mod recipe;
mod replaying;
mod report;
mod steps;

pub use catalog::{Both, Found, find_either, list_runs};
pub use opened::OpenedRun;
pub(super) use opened::terms;
pub(super) use racing::kept_by_run;
pub use racing::{RaceRequest, Search, race};
pub use recipe::quote;
pub use replaying::Replayed;
pub use report::{Blame, RaceReport, RunReport};
pub use steps::{StepView, Whereabouts};
