//! Sources. Each gives a stream.

pub mod blocklog;
mod memory_limit;
mod pool;
pub mod program;
mod recording;

pub use pool::record_script;
pub use recording::{Circumstances, Origin, Recording};
