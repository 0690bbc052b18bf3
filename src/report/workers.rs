//! What the report and the explorer say of workers and shards.

use super::progress::live_rate;
use crate::model::{Count, decimal};
use crate::store::{StreamEntry, WorkerStats};
use crate::text::words::count;
use num_traits::ToPrimitive;
use serde::Serialize;

#[derive(Serialize)]
pub struct WorkerReport {
    #[serde(flatten)]
    worker: WorkerStats,
    states_per_second: f64,
}

impl WorkerReport {
    pub fn of(worker: &WorkerStats) -> Self {
        Self {
            worker: worker.clone(),
            states_per_second: rate(worker).to_f64().map_or(f64::MAX, |rate| rate.min(f64::MAX)),
        }
    }
}

fn rate(worker: &WorkerStats) -> Count {
    decimal::per_second(&worker.states, worker.seconds)
}

/// A labelled line for the shard, and for each worker.
pub fn worker_lines(entry: &StreamEntry) -> Vec<(&'static str, String)> {
    let shard = entry.effort.shard.map(|share| {
        let standing = if share.done { "its share is all judged" } else { "its share is not all judged" };
        ("shard", format!("{} of {}; {standing}", share.shard.index, share.shard.count))
    });
    let worker = |worker: &WorkerStats| match &worker.refused {
        Some(why) => format!("{} is refused: {why}", worker.name),
        None => {
            let pieces = count(worker.pieces, "piece");
            let silent = if worker.silent { ", silent" } else { "" };
            format!("{} on {}: {}, {pieces}{silent}", worker.name, worker.adapter, live_rate(entry, &rate(worker)))
        }
    };
    shard.into_iter().chain(entry.effort.workers.iter().flatten().map(|it| ("worker", worker(it)))).collect()
}
