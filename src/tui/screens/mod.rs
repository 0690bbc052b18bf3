//! The full-body screens.

use super::Binding;

/// The keys that open screens, and each screen's own keys. They join the one action table.
pub const BINDINGS: &[Binding] = &[];
