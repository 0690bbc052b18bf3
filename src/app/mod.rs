//! What a user can ask for. The command line and the explorer only parse and draw.

mod backend;
mod catalog;
pub mod doctor;
mod inspect;
mod interrupt;
mod report;
mod request;
mod state;
pub mod words;

pub use backend::{Backend, PoolJudges};
pub use catalog::{Listed, find, gate, list};
pub use inspect::{Direction, Opened, StateRow};
pub use interrupt::interrupts;
pub use report::Report;
pub use request::{Request, Subject, demo};
pub use state::{Landed, Outcome, Rejudged, Standing, StateView, VerdictView};
