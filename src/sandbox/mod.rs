//! Runs users' commands on a private copy of an image, and leaves nothing of them behind.

#![allow(unsafe_code)]

mod capture;
mod environment;
mod folders;
mod init;
mod job;
mod lockdown;
mod namespaces;
mod output;
mod overlay;
mod pool;
mod probe;
mod scratch_tree;
mod simple_command;
mod warm;

pub use capture::CommandResult;
pub use environment::{Environment, inherited_environment, is_secret_of_ours, put_on_path, umask};
pub use folders::{ALSO, Folders, WORK, place_of_also};
pub use init::{Isolation, c_path, use_cat};
pub use job::{Invocation, Job, UNTRACED};
pub use output::{Hashed, Output, Printed};
pub use overlay::{SharedPaths, unlayered};
pub use pool::SandboxPool;
pub use probe::namespaces_available;
pub use simple_command::in_place_of_shell;
pub use warm::{FIRST_TEMPLATE_ID, Warmth};
