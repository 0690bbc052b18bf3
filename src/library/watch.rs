//! Runs the user's closures, which may panic or never end.

use super::address::Address;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

thread_local! {
    /// Set while this thread's panics are verdicts, and are not to be printed. It takes the place of the first.
    static PLACE: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// How a closure ended badly.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Failure {
    Error(String),
    Panic(String),
}

/// Knows what each thread is running, and by when that must end.
#[derive(Default)]
pub(super) struct Watch(Mutex<FxHashMap<ThreadId, (Option<Instant>, Address)>>);

impl Watch {
    pub fn during<T>(&self, address: Address, limit: Duration, work: impl FnOnce() -> T) -> T {
        let thread = thread::current().id();
        self.0.lock().insert(thread, (Instant::now().checked_add(limit), address));
        let result = work();
        self.0.lock().remove(&thread);
        result
    }

    pub fn overdue(&self) -> Option<Address> {
        let running = self.0.lock();
        running.values().find(|(end, _)| end.is_some_and(|end| end < Instant::now())).map(|(_, it)| it.clone())
    }
}

pub(super) fn caught<T>(is_quiet: bool, closure: impl FnOnce() -> super::Result<T>) -> Result<T, Failure> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            let place = panic.location().map(|place| format!("at {}:{}", place.file(), place.line()));
            let keep = |kept: &RefCell<Option<String>>| {
                kept.borrow_mut().as_mut().map(|kept| kept.extend(place.filter(|_| kept.is_empty())))
            };
            if PLACE.try_with(keep).ok().flatten().is_none() {
                usual(panic);
            }
        }));
    });
    PLACE.set(is_quiet.then(String::new));
    let result = panic::catch_unwind(AssertUnwindSafe(|| closure().map_err(|error| error.to_string())));
    let place = PLACE.take().unwrap_or_default();
    match result {
        Ok(result) => result.map_err(Failure::Error),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(Failure::Panic(format!("{place}: {}", text.unwrap_or_default())))
        }
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Error(text) => write!(f, "fails: {text}"),
            Self::Panic(text) => write!(f, "panics {text}"),
        }
    }
}
