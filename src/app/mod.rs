//! What a user can ask for. The command line and the explorer only parse and draw.

pub mod bench;
mod demo;
pub mod doctor;
mod interrupt;
mod session;

pub use demo::demo;
pub use interrupt::interrupts;
pub use session::Session;
