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
use tearline::internals::{OneCore, use_agent};

static CORES: RwLock<()> = RwLock::new(());

/// Keeps a test to a core of its own, and so to one guest at a time.
fn turn() -> (RwLockReadGuard<'static, ()>, OneCore) {
    use_agent(harness::BINARY);
    (CORES.read(), OneCore::take().unwrap())
}

/// For a test of several guests at once, or of guests in this process, which has one pool of them.
fn turn_on_every_core() -> RwLockWriteGuard<'static, ()> {
    use_agent(harness::BINARY);
    CORES.write()
}

impl harness::Ended {
    /// Lines of progress may come before the error.
    #[track_caller]
    fn fails_with(&self, cause: &str) {
        let error = self.stderr.split_once("error: ").map(|(_, error)| error);
        assert!(self.status == 2 && error.is_some_and(|error| error.contains(cause)), "{self:?}");
    }
}
