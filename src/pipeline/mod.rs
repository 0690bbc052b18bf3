//! Records and judges in the background, and publishes snapshots of its progress.
//!
//! One task records the next stream while another judges this one. The queue between them holds
//! one stream, and a judge has at most its lanes of work in flight.

mod coordinator;
mod job;
mod piece;
mod pieces;
mod shard;

pub use job::{Limits, PendingJob, StreamJob};
pub use piece::{Executor, Piece, PieceError, PieceResult, SLICE};

use crate::model::Conclusion;
use crate::search::{JudgeError, Stop};
use crate::store::{Status, Store, StoreError};
use anyhow::Context;
use std::sync::Arc;
use std::thread;
use std::time::Duration;
use tokio::sync::{mpsc, watch};

#[derive(Debug, thiserror::Error)]
enum PipelineError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Judge(#[from] JudgeError),
    #[error("cannot sort the red states into findings: {0:#}")]
    Findings(anyhow::Error),
    #[error("a judge failed: {0}")]
    Panic(#[from] tokio::task::JoinError),
}

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// The streams so far, in order. Everything that they count is in the store.
    pub streams: Vec<Arc<Status>>,
    /// The last stream is being judged.
    pub judging: bool,
    /// How many sources have not come to judging.
    pub waiting: usize,
    /// The name of each source that could not be recorded or judged, with the message.
    pub errors: Vec<(String, String)>,
    pub finished: bool,
}

impl Snapshot {
    /// If it has a source of this name, takes what a `later` run of only that source came to. Beside other sources
    /// a pass is not taken, since what changed in between may have broken those.
    pub fn replace(&mut self, name: &str, later: &Self) {
        let has_others = self.streams.len() + self.errors.len() + self.waiting > 1;
        let passes = later.streams.iter().any(|status| status.entry.conclusion() < Conclusion::Incomplete);
        if !(matches!(self.of(name), (None, None)) || has_others && passes) {
            self.streams.retain(|status| status.entry.name != name);
            self.streams.extend(later.streams.iter().cloned());
            self.errors.retain(|(of, _)| of != name);
            self.errors.extend(later.errors.iter().cloned());
            self.errors.extend((later.waiting > 0).then(|| (name.into(), "stopped before it was judged again".into())));
        }
    }

    /// A source's stream and its error, as far as it has them.
    pub fn of(&self, name: &str) -> (Option<&Status>, Option<&str>) {
        let status = self.streams.iter().find(|status| status.entry.name == name).map(|status| &**status);
        (status, self.errors.iter().find(|(of, _)| of == name).map(|(_, message)| message.as_str()))
    }
}

/// A running pipeline. Dropping it cancels it, and waits until what was judged is stored.
pub struct Pipeline {
    snapshots: watch::Receiver<Snapshot>,
    paused: watch::Sender<bool>,
    stop: Stop,
    thread: Option<thread::JoinHandle<()>>,
}

impl Pipeline {
    pub fn start(store: Arc<Store>, sources: Vec<PendingJob>) -> std::io::Result<Self> {
        let (publisher, snapshots) = watch::channel(Snapshot { waiting: sources.len(), ..Snapshot::default() });
        let (paused, pause) = watch::channel(false);
        let stop = Stop::default();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let shared = PipelineContext { store, publisher, pause, stop: stop.clone() };
        let thread = thread::Builder::new().name("pipeline".into());
        let thread = thread.spawn(move || runtime.block_on(shared.run(sources)))?;
        Ok(Self { snapshots, paused, stop, thread: Some(thread) })
    }

    /// Judges one stream to its end, or until it is stopped.
    pub fn judge_one(store: Arc<Store>, job: StreamJob, stop: &Stop) -> anyhow::Result<Arc<Status>> {
        let pipeline = Self::start(store, vec![job.into()])?;
        while !pipeline.snapshot().finished && !stop.requested() {
            thread::sleep(Duration::from_millis(2));
        }
        pipeline.cancel();
        let mut snapshot = pipeline.finish();
        match snapshot.errors.pop() {
            Some((_, message)) => Err(anyhow::anyhow!(message)),
            None => snapshot.streams.pop().context("stopped before any state was judged"),
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let died = self.snapshots.has_changed().is_err();
        let mut snapshot = self.snapshots.borrow().clone();
        if died && !snapshot.finished {
            snapshot.errors.push(("tearline".into(), "the pipeline failed".into()));
            (snapshot.judging, snapshot.finished) = (false, true);
        }
        snapshot
    }

    /// Work in flight ends, and no more starts until it is resumed.
    pub fn set_paused(&self, paused: bool) {
        self.paused.send_replace(paused);
    }

    pub fn is_paused(&self) -> bool {
        *self.paused.borrow()
    }

    /// What the preparation of the next stream is at, if that is slow.
    pub fn doing(&self) -> Option<String> {
        self.stop.doing()
    }

    pub fn cancel(&self) {
        self.stop.request();
    }

    /// Waits for the end.
    pub fn finish(mut self) -> Snapshot {
        self.thread.take().map(thread::JoinHandle::join);
        self.snapshot()
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.cancel();
        self.thread.take().map(thread::JoinHandle::join);
    }
}

struct PipelineContext {
    store: Arc<Store>,
    publisher: watch::Sender<Snapshot>,
    pause: watch::Receiver<bool>,
    stop: Stop,
}

impl PipelineContext {
    /// Replaces the last stream of the snapshot.
    fn publish_again(&self, status: Status) {
        self.publisher.send_modify(|snapshot| {
            snapshot.streams.pop();
            snapshot.streams.push(Arc::new(status));
        });
    }

    async fn run(self, sources: Vec<PendingJob>) {
        let (recorded, mut jobs) = mpsc::channel(1);
        let stop = self.stop.clone();
        let recorder = tokio::spawn(async move {
            for PendingJob { name, record } in sources {
                let (Ok(place), false) = (recorded.reserve().await, stop.requested()) else { break };
                let own = stop.clone();
                let job = tokio::task::spawn_blocking(move || record(&own)).await;
                match job.unwrap_or_else(|panic| Err(format!("recording failed: {panic}"))) {
                    Err(_) if stop.requested() => break,
                    job => place.send((name, job)),
                }
            }
        });
        while let Some((name, job)) = jobs.recv().await {
            self.publisher.send_modify(|snapshot| snapshot.waiting -= 1);
            let result = match job {
                Ok(job) => coordinator::judge(&self, job).await.map_err(|error| error.to_string()),
                Err(message) => Err(message),
            };
            self.publisher.send_modify(|snapshot| {
                snapshot.judging = false;
                snapshot.errors.extend(result.err().map(|message| (name, message)));
            });
        }
        if recorder.await.is_ok() {
            self.publisher.send_modify(|snapshot| snapshot.finished = true);
        }
    }
}
