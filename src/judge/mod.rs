//! The user's judges, commands and shaders, a guest's kernel, and the choice between them and the pool's own.

pub mod command;
pub mod guest;
mod kind;
mod outside;
pub mod shader;

pub use kind::{FreshVerdict, JudgeKind, Lineage};
pub use outside::{changed_file, contents_of};
