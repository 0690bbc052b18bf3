//! Classes are exact: a state gets from its class the verdict that it would have got alone.

mod bounds;
mod unfinished;
mod warm;
mod workloads;

use crate::harness::Project;
use std::sync::Arc;
use tearline::internals::{StateView, Store, StoredStream};

/// Every state of the one stream in a store.
fn stored_states(project: &Project, store: &str) -> Vec<StateView> {
    let store = Arc::new(Store::read(&project.path(store)).expect("a store"));
    let status = Arc::new(store.status(store.names().expect("names")[0].1).expect("a stream"));
    let states = u32::try_from(&status.entry.totals.states).expect("few states");
    let opened = StoredStream::new(store, status).expect("a recording");
    (0..states).map(|state| opened.state(&state.into()).expect("a state")).collect()
}
