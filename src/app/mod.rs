//! What the command line and the explorer share: a session over a store, the demo, `doctor` and `bench`.

pub mod bench;
mod demo;
pub mod doctor;
mod interrupt;
mod sequel;
mod session;
mod watch;

pub use demo::demo;
pub use interrupt::interrupts;
pub use sequel::{open_address, open_sequel};
pub use session::Session;
pub use watch::{Watcher, files_behind};
