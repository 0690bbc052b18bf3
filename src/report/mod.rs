//! A stream's result as JSON, JUnit, SARIF, lines and tables.

mod cases;
mod json;
mod junit;
mod prefixes;
mod progress;
mod sarif;
mod summary;
mod table;
mod unfinished;
mod workers;

pub use cases::cases;
pub use json::{NoResult, Report, StreamRow, suite_rows};
pub use junit::junit;
pub use prefixes::prefix_tree;
pub use progress::{left, live_rate, mean_rate, percent_judged};
pub use sarif::sarif;
pub use summary::summary;
pub use table::{columns, segments, table};
pub use unfinished::has_open_states;
