//! What jobs share, so that each need not write its whole state.

use super::Isolation;

/// Any number of threads can start jobs on one bench.
#[derive(Clone)]
pub struct Bench {
    pub(super) isolation: Isolation,
}

impl Bench {
    pub fn new(isolation: Isolation) -> Self {
        Self { isolation }
    }
}
