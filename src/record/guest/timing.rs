//! When the kernel writes back. One recording shows one timing, so a program is recorded under several.

use serde::{Deserialize, Serialize};
use std::fmt;

/// Stored by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Timing {
    /// The kernel is left alone, and writes back after the exit.
    Natural,
    /// Names and sizes go ahead of data.
    Commits,
    /// Data goes ahead of names and sizes.
    Writeback,
    /// All goes in the program's order.
    Syncs,
}

impl Timing {
    pub const ALL: [Self; 4] = [Self::Natural, Self::Commits, Self::Writeback, Self::Syncs];
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Natural => "the kernel's own timing",
            Self::Commits => "a journal commit after each call",
            Self::Writeback => "writeback after each write",
            Self::Syncs => "writeback and a commit after each call",
        })
    }
}
