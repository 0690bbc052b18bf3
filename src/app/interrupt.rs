//! Turns the signals that ask a program to end into a request to stop.

use crate::search::Stop;
use std::{io, thread};
use tokio::signal::unix::{SignalKind, signal};

/// From now on, Ctrl-C, `kill` and a closed terminal set the returned flag, and end nothing themselves.
pub fn interrupts() -> io::Result<Stop> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let stop = Stop::default();
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let mut signals = runtime.block_on(async { signal(kind) })?;
        let stop = stop.clone();
        runtime.spawn(async move {
            signals.recv().await;
            stop.request();
        });
    }
    thread::Builder::new().name("signals".into()).spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(stop)
}
