//! What the report and the explorer say of workers and shards.

use crate::app::words::{self, count, live_rate};
use crate::model::{Count, decimal};
use crate::store::{Effort, Entry, Worker};
use num_traits::ToPrimitive;
use serde::Serialize;

#[derive(Serialize)]
pub struct WorkerReport {
    #[serde(flatten)]
    worker: Worker,
    states_per_second: f64,
}

impl WorkerReport {
    pub fn of(worker: &Worker) -> Self {
        Self {
            worker: worker.clone(),
            states_per_second: rate(worker).to_f64().map_or(f64::MAX, |rate| rate.min(f64::MAX)),
        }
    }
}

fn rate(worker: &Worker) -> Count {
    decimal::per_second(&worker.states, worker.seconds)
}

/// A labelled line for the shard, and for each worker.
pub fn summary(entry: &Entry) -> Vec<(&'static str, String)> {
    let shard = entry.effort.shard.map(|share| {
        let standing = if share.done { "its share is all judged" } else { "its share is not all judged" };
        ("shard", format!("{} of {}; {standing}", share.shard.index, share.shard.count))
    });
    let worker = |worker: &Worker| match &worker.refused {
        Some(why) => format!("{} is refused: {why}", worker.name),
        None => {
            let (pieces, silent) = (count(worker.pieces, "piece"), if worker.silent { ", silent" } else { "" });
            format!("{} on {}: {}, {pieces}{silent}", worker.name, worker.adapter, live_rate(entry, &rate(worker)))
        }
    };
    shard.into_iter().chain(entry.effort.workers.iter().flatten().map(|it| ("worker", worker(it)))).collect()
}

/// Set while a run through a server has nobody to judge for it.
pub fn waiting(effort: &Effort) -> Option<String> {
    let workers = effort.workers.as_ref().filter(|workers| !workers.iter().any(Worker::is_working))?;
    let refusal = workers.iter().find_map(|it| Some(format!("; {} is refused: {}", it.name, it.refused.as_ref()?)));
    Some(format!("waiting for a worker{}", words::printable(&refusal.unwrap_or_default())))
}
