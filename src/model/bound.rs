//! A stated smaller space, for a stream that is too large to search whole.

use super::Segment;
use serde::{Deserialize, Serialize};
use std::fmt;

/// The default is no bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bound {
    /// The most operations that a state leaves short of persisted.
    pub max_missing: Option<u32>,
    /// Only crashes after this mark, and before that one. Marks count from 1.
    pub from_mark: Option<usize>,
    pub to_mark: Option<usize>,
}

impl Bound {
    pub fn is_set(&self) -> bool {
        *self != Self::default()
    }

    pub fn has(&self, segment: &Segment) -> bool {
        (self.from_mark.unwrap_or(0)..self.to_mark.unwrap_or(usize::MAX)).contains(&segment.marks)
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.max_missing.map(|most| format!("with at most {most} missing")),
            self.from_mark.map(|mark| format!("after mark {mark}")),
            self.to_mark.map(|mark| format!("before mark {mark}")),
        ];
        write!(f, "states {}", parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
