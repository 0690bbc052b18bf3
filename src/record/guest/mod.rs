//! Records a program on a real file system in a guest, and has that guest's kernel recover crash states.

mod agent;
mod assembly;
mod facts;
mod file_system;
mod guests;
mod orders;
mod source;
mod timing;

pub use agent::serve;
pub use facts::GuestFacts;
pub use file_system::{FileSystem, USUAL_MAKERS};
pub use guests::{Guests, most_guests};
pub use orders::{DISK_BYTES, Mounted, Trouble};
pub use source::{GuestProgram, record_in_guest};
pub use timing::Timing;
