//! Classes are exact: a state gets from its class the verdict that it would have got alone.

mod answers;
mod bounds;
mod workloads;

use crate::harness::Project;
use std::sync::Arc;
use tearline::{
    app::{Opened, StateView},
    store::Store,
};

/// SplitMix64, so that a seed names one case for good.
struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) % limit
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u64) as usize].clone()
    }
}

/// Every state of the one stream in a store.
fn stored_states(project: &Project, store: &str) -> Vec<StateView> {
    let store = Arc::new(Store::read(&project.path(store)).expect("a store"));
    let status = Arc::new(store.status(store.names().expect("names")[0].1).expect("a stream"));
    let states = u32::try_from(&status.entry.totals.states).expect("few states");
    let opened = Opened::new(store, status).expect("a recording");
    (0..states).map(|state| opened.state(&state.into()).expect("a state")).collect()
}
