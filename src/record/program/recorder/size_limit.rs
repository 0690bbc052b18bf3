//! Ends a program that passes a limit or cannot be recorded further, since it may never end by itself.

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
    reason_to_end: Arc<Mutex<Option<RecordError>>>,
}

impl SizeLimit {
    pub fn new(room: MemoryLimit) -> Self {
        Self { room, largest: Arc::default(), reason_to_end: Arc::default() }
    }

    pub fn give_up(&self, reason: RecordError) {
        self.reason_to_end.lock().get_or_insert(reason);
    }

    pub fn has_not_given_up(&self) -> Result<(), RecordError> {
        self.reason_to_end.lock().take().map_or(Ok(()), Err)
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
        let waited = wait(&|| self.weigh(0, 0).is_err() || self.reason_to_end.lock().is_some());
        self.has_not_given_up().and(self.weigh(0, 0)).and(waited.map_err(Into::into))
    }
}
