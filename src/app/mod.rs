//! What a user can ask for. The command line and the explorer only parse and draw.

mod attempts;
mod backend;
mod bench;
mod catalog;
pub mod cluster;
pub mod doctor;
pub mod explain;
mod extract;
mod gc;
mod inspect;
mod interrupt;
mod junit;
mod prefixes;
mod report;
mod request;
pub mod runs;
mod session;
pub mod sharing;
pub mod source;
mod state;
mod suite;
pub mod views;
pub mod words;

pub use backend::{Backend, PoolJudges};
pub use bench::{Bench, LogBench, bench, bench_log};
pub use catalog::{Gate, Listed, find, forget, gate, list, lookup, read_if_any};
pub use gc::{Collected, Removed, gc};
pub use inspect::{Direction, Opened, StateRow};
pub use interrupt::interrupts;
pub use junit::junit;
pub use prefixes::prefix_tree;
pub use report::{NoResult, Report, StreamRow, suite_rows};
pub use request::{Request, Subject, demo};
pub use session::Session;
pub use state::{Landed, Outcome, Rejudged, Standing, StateView, VerdictView};
pub use suite::read_suite;
