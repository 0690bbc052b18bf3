//! The tests that need a guest. The first fetches what is missing, and boots it.

#![allow(clippy::unwrap_used)]

mod calibration;
mod failures;
mod file_systems;
#[allow(dead_code)]
#[path = "../all/harness.rs"]
mod harness;
mod nix;
mod races;

use parking_lot::{Mutex, MutexGuard};

/// Each test keeps every core busy, so they take turns.
fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    tearline::internals::use_agent(harness::BINARY);
    TURN.lock()
}

impl harness::Ended {
    /// Lines of progress may come before the error.
    #[track_caller]
    fn fails_with(&self, cause: &str) {
        let error = self.stderr.split_once("error: ").map(|(_, error)| error);
        assert!(self.status == 2 && error.is_some_and(|error| error.contains(cause)), "{self:?}");
    }
}
