//! A Linux guest under QEMU, which runs the host's own programs. It takes neither root nor KVM, and has no network.

mod channel;
mod error;
mod guest;
mod initramfs;
mod kernel;
mod machine;
mod qemu;
mod snapshot;
pub mod tools;

pub use error::VmError;
pub use guest::{BUSYBOX_INSIDE, Guest, Host, use_agent};
pub use kernel::Kernel;
pub use machine::Machine;
