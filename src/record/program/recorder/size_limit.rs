//! Ends a program that passes a limit, since one that does may never end by itself.

use super::error::RecordError;
use crate::model::{MAX_EVENTS, TooLarge};
use crate::ptrace::TraceError;
use crate::record::memory_limit::MemoryLimit;
use parking_lot::Mutex;
use std::sync::Arc;

/// The tracer weighs the stream, and the thread that waits for it holds a clone.
#[derive(Clone)]
pub(super) struct SizeLimit {
    room: MemoryLimit,
    largest: Arc<Mutex<(usize, u64)>>,
}

impl SizeLimit {
    pub fn new(room: MemoryLimit) -> Self {
        Self { room, largest: Arc::default() }
    }

    pub fn weigh(&self, events: usize, data_bytes: u64) -> Result<(), RecordError> {
        let largest = &mut *self.largest.lock();
        *largest = (largest.0.max(events), largest.1.max(data_bytes));
        if largest.0 > MAX_EVENTS {
            return Err(TooLarge::Events.into());
        }
        Ok(self.room.admit("the program writes", largest.1)?)
    }

    /// Runs a wait, which is to stop once the function that it is given says so.
    pub fn guard(&self, wait: impl FnOnce(&dyn Fn() -> bool) -> Result<(), TraceError>) -> Result<(), RecordError> {
        let waited = wait(&|| self.weigh(0, 0).is_err());
        self.weigh(0, 0).and(waited.map_err(Into::into))
    }
}
