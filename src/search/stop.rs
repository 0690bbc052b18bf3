//! Asks work in progress to end soon, and hears what it is doing meanwhile.

use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

#[derive(Clone, Debug, Default)]
pub struct Stop {
    requested: Arc<AtomicBool>,
    deadline: Option<Instant>,
    parent: Option<Arc<Stop>>,
    doing: Arc<Mutex<Option<String>>>,
}

impl Stop {
    /// A stop that comes with this one or at the deadline. Requesting it leaves this one alone.
    pub fn child(&self, deadline: Option<Instant>) -> Self {
        Self { requested: Arc::default(), deadline, parent: Some(Arc::new(self.clone())), doing: self.doing.clone() }
    }

    /// For a slow step that has no other way to show its progress. None once it is over.
    pub fn tell(&self, doing: Option<String>) {
        *self.doing.lock() = doing;
    }

    pub fn doing(&self) -> Option<String> {
        self.doing.lock().clone()
    }

    pub fn request(&self) {
        self.requested.store(true, Ordering::Relaxed);
    }

    pub fn requested(&self) -> bool {
        self.requested.load(Ordering::Relaxed)
            || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
            || self.parent.as_ref().is_some_and(|parent| parent.requested())
    }
}
