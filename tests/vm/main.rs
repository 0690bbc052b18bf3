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

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

static TURN: RwLock<()> = RwLock::new(());

/// Most tests keep every core busy, so they take turns.
fn turn() -> RwLockWriteGuard<'static, ()> {
    tearline::internals::use_agent(harness::BINARY);
    TURN.write()
}

/// For a test that has one guest at a time.
fn shared_turn() -> RwLockReadGuard<'static, ()> {
    TURN.read()
}

impl harness::Ended {
    /// Lines of progress may come before the error.
    #[track_caller]
    fn fails_with(&self, cause: &str) {
        let error = self.stderr.split_once("error: ").map(|(_, error)| error);
        assert!(self.status == 2 && error.is_some_and(|error| error.contains(cause)), "{self:?}");
    }
}
