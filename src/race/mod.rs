//! Races: searches a program's schedules, shrinks a failure, and replays, forks and describes a run.

mod build;
mod crash_tests;
mod divergence;
mod fork;
mod lanes;
mod notation;
mod racing;
mod replay;
mod report;
mod search;
mod shrink;
mod steps;
mod variables;

pub use build::{BuildReport, BuildRequest, Comparison, build};
pub use notation::parse_schedule;
pub use racing::{RaceRequest, SearchOptions, race};
pub use replay::Replayed;
pub use report::{RaceReport, RunReport};
pub use search::Progress;
pub use steps::{StepSite, StepView};
