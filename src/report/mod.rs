//! A stream's result as JSON, JUnit, lines and tables.

mod json;
mod junit;
mod prefixes;
mod progress;
mod summary;
mod table;
mod unfinished;
mod workers;

pub use json::{NoResult, Report, StreamRow, suite_rows};
pub use junit::junit;
pub use prefixes::prefix_tree;
pub use progress::{left, live_rate, percent_judged};
pub use summary::summary;
pub use table::{columns, segments, table};
pub use unfinished::has_open_states;
