//! Covers every state of a plan with a judge, by enumeration or by classes. It needs no store.

mod classes;
mod dispute;
mod driver;
mod evidence;
pub mod failed_marks;
pub mod own_versions;
mod frontier;
mod judge;
mod locate;
mod note;
mod segment;
mod span;
mod stop;
mod turns;

pub use classes::{ExecutionCache, NamedQuery, Resolver, VaryingRanges};
pub use dispute::{FLAKY, claims, dispute, is_flaky, keep_cross_checked};
pub use driver::{Driver, Searched};
pub use evidence::{Evidence, OutsideFile};
pub use frontier::{Frontier, Region};
pub use judge::{
    Adapters, Judge, JudgeError, JudgeOptions, JudgeOutput, POSTPONED, Profile, ReadyJudge, SegmentJudge, WorkUnit,
    all_cores, is_postponed, key_of,
};
pub use locate::locate;
pub use note::Note;
pub use segment::{FinishedWork, Order, Outputs, Pass, SearchCounts, SegmentSearch, keep_output};
pub use span::Span;
pub use stop::Stop;
pub use turns::Turns;
