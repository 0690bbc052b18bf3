//! The pipeline's executor: publishes a stream and its pieces, and takes the workers' results.

use super::error::{Result, cannot};
use super::pieces_out::{PieceOutcome, PiecesOut};
use super::server::{QUEUE, Server};
use super::wire::{self, JudgedPlan, NOTICE_EVERY, NOTICES, PieceAnswer, PieceOrder, RunNotice, WorkerHello};
use crate::log::OrLog;
use crate::model::{Diagram, Digest};
use crate::pipeline::{Executor, Piece, PieceError};
use crate::store::WorkerStats;
use async_nats::Subscriber;
use bytes::Bytes;
use futures_util::future::{BoxFuture, join_all};
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

/// How often the coordinator sees that the server still has what it published.
const CHECK_EVERY: Duration = Duration::from_secs(2);

/// A piece that fails this many times ends unjudged.
const TRIES: u32 = 5;

/// One run on a server. Dropping it sends the workers away, and removes the run.
pub struct ClusterExecutor {
    run: Arc<PublishedRun>,
    numbers: AtomicU64,
    tasks: Mutex<JoinSet<()>>,
}

struct PublishedRun {
    server: Server,
    case: JudgedPlan,
    notice: RunNotice,
    object: Vec<u8>,
    pieces: Mutex<PiecesOut>,
}

impl ClusterExecutor {
    /// `object` is all that a worker needs to make the same case.
    pub fn start(server: Server, name: String, case: JudgedPlan, object: Vec<u8>) -> Result<Self> {
        let id = Digest::of(&server.client.new_inbox());
        let runtime = server.runtime;
        let notice = RunNotice { run: id, protocol: wire::protocol(), name, object: Digest::of(&object), ended: false };
        let run = Arc::new(PublishedRun { server, case, notice, object, pieces: Mutex::default() });
        let tasks = runtime.block_on(async {
            let listen = |kind| run.server.client.subscribe(wire::subject(kind, id));
            let cards = listen("workers").await.map_err(cannot("listen for workers"))?;
            let answers = listen("results").await.map_err(cannot("listen for results"))?;
            run.server.permitting(run.set_up()).await??;
            let mut tasks = JoinSet::new();
            tasks.spawn(run.clone().call_workers());
            tasks.spawn(run.clone().keep_furnished());
            tasks.spawn(run.clone().take_cards(cards));
            tasks.spawn(run.clone().take_answers(answers));
            Ok(tasks)
        })?;
        Ok(Self { run, numbers: AtomicU64::new(0), tasks: Mutex::new(tasks) })
    }
}

impl Executor for ClusterExecutor {
    fn room(&self) -> usize {
        self.run.pieces.lock().room()
    }

    fn judge(&self, piece: Arc<Piece>) -> BoxFuture<'static, PieceOutcome> {
        let run = self.run.clone();
        let number = self.numbers.fetch_add(1, Ordering::Relaxed);
        // A set ends its task when it is dropped.
        let mut task = JoinSet::new();
        let judged = async move {
            let outcome = run.server.permitting(run.clone().see_through(number, piece)).await;
            outcome.unwrap_or_else(|denial| Err(PieceError::Fatal(denial.to_string())))
        };
        task.spawn_on(judged, self.run.server.runtime.handle());
        let lost = || Err(PieceError::Fatal("the task that waits for a piece failed".into()));
        async move { task.join_next().await.and_then(|joined| joined.ok()).unwrap_or_else(lost) }.boxed()
    }

    fn duplicates(&self) -> Vec<(usize, Diagram)> {
        self.run.pieces.lock().duplicates()
    }

    fn workers(&self) -> Vec<WorkerStats> {
        self.run.pieces.lock().workers()
    }
}

impl Drop for ClusterExecutor {
    fn drop(&mut self) {
        let mut tasks = std::mem::take(self.tasks.get_mut());
        let run = self.run.clone();
        self.run.server.finish(async move {
            tasks.shutdown().await;
            run.clear().await;
        });
    }
}

impl PublishedRun {
    async fn set_up(&self) -> Result<()> {
        let name = self.notice.run.to_string();
        self.server.set_up().await?;
        self.server.make_consumer(self.notice.run).await?;
        if !self.server.bucket().await?.info(&name).await.is_ok_and(|info| !info.deleted) {
            self.server.put(&name, &self.object).await?;
        }
        Ok(())
    }

    async fn keep_furnished(self: Arc<Self>) {
        loop {
            sleep(CHECK_EVERY).await;
            // The server may be away, and the next round tries again.
            self.set_up().await.or_log("publish a run again");
        }
    }

    /// What cannot be removed now expires.
    async fn clear(&self) {
        let jetstream = &self.server.jetstream;
        let id = self.notice.run;
        self.announce(true).await;
        jetstream.delete_consumer_from_stream(id.to_string(), QUEUE).await.or_log("remove a run's consumer");
        self.remove_objects().await;
        // Last, since the server may still be storing a piece that was sent as the run ended.
        if let Ok(queue) = jetstream.get_stream_no_info(QUEUE).await {
            queue.purge().filter(wire::subject("pieces", id)).await.or_log("remove a run's pieces");
        }
    }

    async fn remove_objects(&self) {
        let id = self.notice.run;
        let Ok(bucket) = self.server.bucket().await else { return };
        bucket.delete(id.to_string()).await.or_log("remove a run's recording");
        let Ok(objects) = bucket.list().await else { return };
        let names: Vec<_> = objects.filter_map(async |object| Some(object.ok()?.name)).collect().await;
        join_all(names.iter().filter(|name| name.starts_with(&id.to_string())).map(|name| bucket.delete(name))).await;
    }

    async fn announce(&self, ended: bool) {
        let notice = serde_json::to_vec(&RunNotice { ended, ..self.notice.clone() }).unwrap_or_default();
        self.server.client.publish(NOTICES, notice.into()).await.or_log("announce a run");
    }

    async fn call_workers(self: Arc<Self>) {
        loop {
            self.announce(false).await;
            sleep(NOTICE_EVERY).await;
        }
    }

    async fn take_cards(self: Arc<Self>, mut cards: Subscriber) {
        while let Some(message) = cards.next().await {
            serde_json::from_slice(&message.payload).into_iter().for_each(|card| self.pieces.lock().hear(card));
        }
    }

    /// The reply is empty, or says why the worker is refused. An answer that cannot be read gets none.
    async fn take_answers(self: Arc<Self>, answers: Subscriber) {
        let take = async |message: async_nats::Message| {
            let answer = wire::decode(&self.server.unwrap(&message.payload).await.or_log("fetch a result")?)
                .or_log("read a result")?;
            let refusal = self.enter(answer).err().unwrap_or_default();
            self.server.client.publish(message.reply?, refusal.into()).await.ok()
        };
        answers.for_each_concurrent(16, |message| take(message).map(drop)).await;
    }

    fn enter(&self, answer: PieceAnswer) -> std::result::Result<(), String> {
        let card = answer.worker.clone();
        let (number, segment) = (answer.number, answer.segment);
        let checked = self.case.check(answer);
        let mut pieces = self.pieces.lock();
        pieces.hear(card.clone());
        let entered = checked.and_then(|outcome| pieces.enter(card.id, number, segment, outcome));
        pieces.hear(WorkerHello { refused: entered.clone().err(), ..card });
        entered
    }

    /// Publishes a piece whenever it has no result and the queue does not have it.
    async fn see_through(self: Arc<Self>, number: u64, piece: Arc<Piece>) -> PieceOutcome {
        let order = wire::encode(&PieceOrder::of(number, &piece));
        let (sender, mut outcomes) = mpsc::unbounded_channel();
        self.pieces.lock().out.insert(number, (piece, sender));
        let mut tries = 0;
        loop {
            let outcome = tokio::select! {
                Some(outcome) = outcomes.recv() => outcome,
                () = self.keep_queued(&order) => continue,
            };
            tries += 1;
            if tries == TRIES || !matches!(outcome, Err(PieceError::Piece(_) | PieceError::Segment(_))) {
                self.pieces.lock().out.remove(&number);
                // A result may have come right behind the last failure.
                let late = std::iter::from_fn(|| outcomes.try_recv().ok()).find(PieceOutcome::is_ok);
                return late.unwrap_or(outcome);
            }
        }
    }

    /// Returns once the piece is not known to be in the queue.
    async fn keep_queued(&self, order: &[u8]) {
        let published = self.publish(order).await;
        loop {
            sleep(CHECK_EVERY).await;
            let Ok((sequence, message)) = &published else { return };
            let Ok(queue) = self.server.jetstream.get_stream_no_info(QUEUE).await else { return };
            // No answer in time says nothing about the queue. A new one may have the same numbers.
            let found = timeout(CHECK_EVERY, queue.get_raw_message(*sequence)).await;
            let subject = wire::subject("pieces", self.notice.run);
            if found.is_ok_and(|it| !it.is_ok_and(|it| it.payload == message && it.subject.as_str() == subject)) {
                return;
            }
        }
    }

    async fn publish(&self, order: &[u8]) -> Result<(u64, Bytes)> {
        let message = self.server.wrap(self.notice.run, order).await?;
        let sent = self.server.jetstream.publish(wire::subject("pieces", self.notice.run), message.clone()).await;
        let stored = sent.map_err(cannot("publish a piece"))?.await.map_err(cannot("publish a piece"))?;
        Ok((stored.sequence, message))
    }
}
