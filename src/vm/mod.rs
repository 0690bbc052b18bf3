//! A Linux guest under QEMU. It takes neither root nor KVM, and has no network.
//!
//! A [`Guest`] sees the host's files, and goes by the real clock. An [`ExactGuest`] has only images, and does the very
//! same each time.

mod cache;
mod channel;
mod error;
mod exact;
mod guest;
mod initramfs;
mod kernel;
mod machine;
mod qemu;
mod snapshot;
pub mod tools;

pub use cache::cache;
pub use error::VmError;
pub use exact::{ExactGuest, ExactMachine, ExactSnapshot, Mailbox, PackedImage, libraries_of};
pub use guest::{BUSYBOX_INSIDE, Guest, Host, use_agent};
pub use kernel::Kernel;
pub use machine::Machine;
