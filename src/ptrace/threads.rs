//! Numbers threads and processes together, from 1, as they appear.

use super::task::Task;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Threads {
    living: FxHashMap<Task, u32>,
    count: u32,
}

impl Threads {
    pub fn number(&mut self, task: Task) -> u32 {
        *self.living.entry(task).or_insert_with(|| {
            self.count += 1;
            self.count
        })
    }

    /// The kernel may give its id to another.
    pub fn ended(&mut self, task: Task) {
        self.living.remove(&task);
    }
}
