//! A worker: joins each run whose judge it can match, and pulls one piece at a time for each of its lanes.
//!
//! A worker that is refused never pulls, so it neither holds a piece up nor spoils one.

use super::error::{Result, cannot};
use super::server::{ACK_WAIT, QUEUE, Server};
use super::wire::{self, JudgedPlan, NOTICE_EVERY, NOTICES, PieceOrder, RunNotice, WorkerHello};
use crate::log::OrLog;
use crate::model::{Digest, PreparedSegment};
use crate::pipeline::{PieceError, PieceResult};
use crate::search::{JudgeError, SegmentJudge, Stop};
use async_nats::jetstream::consumer::PullConsumer;
use async_nats::jetstream::{AckKind, Message};
use futures_util::StreamExt;
use futures_util::future::join_all;
use parking_lot::Mutex;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use tokio::sync::Semaphore;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

/// A run is left when its coordinator has been silent for this long.
const PATIENCE: Duration = Duration::from_secs(15);

/// A frozen worker's request for a piece is void after this long.
const PULL_FOR: Duration = Duration::from_secs(1);

/// A piece that has been handed out this often may be what kills its workers.
const MOST_DELIVERIES: i64 = 5;

/// The machine that a worker runs on.
pub trait Host: Send + Sync + 'static {
    fn name(&self) -> String;

    /// How many pieces it judges at once on the CPU, over all runs.
    fn jobs(&self) -> usize;

    /// Makes the case that a run's object describes, or says why this machine is refused.
    fn admit(&self, object: &[u8], stop: &Stop) -> std::result::Result<JudgedPlan, String>;

    fn log(&self, line: &str);
}

struct Worker {
    server: Server,
    host: Box<dyn Host>,
    id: Digest,
    cores: Semaphore,
}

type LazySegment = OnceLock<std::result::Result<Box<dyn SegmentJudge>, JudgeError>>;

/// A worker's part in one run.
struct JoinedRun {
    worker: Arc<Worker>,
    notice: RunNotice,
    stop: Stop,
    /// None until the run's object is read.
    card: Mutex<Option<WorkerHello>>,
    pieces: AtomicU64,
    /// The segments of the latest pieces, the last used first.
    opened: Mutex<VecDeque<(usize, Arc<LazySegment>)>>,
}

/// Works until it is stopped. Pieces in hand then go back to the queue.
pub fn serve(server: Server, host: impl Host, stop: &Stop) -> Result<()> {
    let id = Digest::of(&server.client.new_inbox());
    let cores = Semaphore::new(host.jobs());
    let worker = Arc::new(Worker { server, host: Box::new(host), id, cores });
    worker.server.runtime.block_on(async {
        let mut notices = worker.server.client.subscribe(NOTICES).await.map_err(cannot("listen for runs"))?;
        worker.host.log(&format!("{} is waiting for work from {}", worker.host.name(), worker.server.address));
        let mut parts = BTreeMap::<Digest, (Arc<JoinedRun>, Instant)>::new();
        let mut tasks = JoinSet::new();
        while !stop.requested() && worker.server.ensure_permitted().is_ok() {
            let message = timeout(Duration::from_millis(100), notices.next()).await.ok().flatten();
            match message.and_then(|message| serde_json::from_slice::<RunNotice>(&message.payload).ok()) {
                Some(notice) if notice.ended => parts.remove(&notice.run).iter().for_each(|(part, _)| part.leave()),
                Some(notice) => {
                    let (part, heard) = parts.entry(notice.run).or_insert_with(|| {
                        let part = Arc::new(JoinedRun {
                            worker: worker.clone(),
                            notice,
                            stop: Default::default(),
                            card: Default::default(),
                            pieces: Default::default(),
                            opened: Default::default(),
                        });
                        tasks.spawn(part.clone().work());
                        (part, Instant::now())
                    });
                    *heard = Instant::now();
                    part.show_card().await;
                }
                None => {}
            }
            parts.extract_if(.., |_, (_, heard)| heard.elapsed() > PATIENCE).for_each(|(_, (part, _))| part.leave());
            while tasks.try_join_next().is_some() {}
        }
        parts.values().for_each(|(part, _)| part.leave());
        timeout(ACK_WAIT, async { (tasks.join_all().await, worker.server.client.flush().await) }).await.ok();
        worker.server.ensure_permitted()
    })
}

impl JoinedRun {
    fn log(&self, text: &str) {
        self.worker.host.log(&format!("{}: {text}", self.notice.name));
    }

    fn leave(&self) {
        if !self.stop.requested() {
            self.log(&format!("left; pieces judged: {}", self.pieces.load(Ordering::Relaxed)));
        }
        self.stop.request();
    }

    async fn show_card(&self) {
        let card = self.card.lock().clone();
        if let Some(card) = card.and_then(|card| serde_json::to_vec(&card).ok()) {
            self.worker
                .server
                .client
                .publish(wire::subject("workers", self.notice.run), card.into())
                .await
                .or_log("greet a run");
        }
    }

    async fn set_card(&self, adapter: &str, lanes: usize, refused: Option<String>) -> WorkerHello {
        let id = self.worker.id;
        let name = self.worker.host.name();
        let lanes = lanes.try_into().unwrap_or(u16::MAX);
        let card = WorkerHello { id, name, adapter: adapter.into(), lanes, refused };
        *self.card.lock() = Some(card.clone());
        self.show_card().await;
        card
    }

    async fn refuse(&self, why: String) {
        if !self.stop.requested() {
            self.stop.request();
            self.log(&format!("refused: {why}"));
            self.set_card("", 0, Some(why)).await;
        }
    }

    /// Tries until the server answers, or the run is left.
    async fn persist<T, F: Future<Output = Result<T>>>(&self, attempt: impl Fn() -> F) -> Option<T> {
        let mut told = false;
        while !self.stop.requested() {
            match attempt().await {
                Ok(value) => return Some(value),
                Err(error) if !std::mem::replace(&mut told, true) => self.log(&format!("{error}; trying again")),
                Err(_) => {}
            }
            sleep(NOTICE_EVERY).await;
        }
        None
    }

    async fn work(self: Arc<Self>) -> Option<()> {
        let server = &self.worker.server;
        let name = self.notice.run.to_string();
        let case = if self.notice.protocol == wire::protocol() {
            let object = self.persist(|| server.get(&name)).await?;
            let part = self.clone();
            let admit = move || match Digest::of(&object) == part.notice.object {
                true => part.worker.host.admit(&object, &part.stop),
                false => Err("the published stream does not have its hash".into()),
            };
            spawn_blocking(admit).await.unwrap_or_else(|panic| Err(panic.to_string()))
        } else {
            Err("its judge version differs, in tearline's build".into())
        };
        let case = match case {
            Ok(case) => Arc::new(case),
            Err(why) => {
                self.refuse(why).await;
                return None;
            }
        };
        let find = || async { server.jetstream.get_consumer_from_stream(&name, QUEUE).await.map_err(cannot("pull")) };
        let (consumer, profile): (PullConsumer, _) = (self.persist(find).await?, case.judge.profile());
        let card = self.set_card(&profile.adapter, profile.lanes, None).await;
        self.log(&format!("joined, with {} on {}", profile.backend, profile.adapter));
        join_all((0..profile.lanes).map(|_| self.pull(&consumer, &case, &card))).await;
        Some(())
    }

    async fn pull(self: &Arc<Self>, consumer: &PullConsumer, case: &Arc<JudgedPlan>, card: &WorkerHello) {
        while !self.stop.requested() {
            let next = async {
                consumer
                    .batch()
                    .max_messages(1)
                    .expires(PULL_FOR)
                    .messages()
                    .await
                    .or_log("ask for a piece")?
                    .next()
                    .await
            };
            let Ok(Some(Ok(message))) = timeout(PULL_FOR * 2, next).await else {
                sleep(Duration::from_millis(10)).await;
                continue;
            };
            let keep = async {
                loop {
                    sleep(ACK_WAIT / 6).await;
                    message.ack_with(AckKind::Progress).await.or_log("keep a piece");
                }
            };
            let went_well = tokio::select! {
                went_well = self.take(&message, case, card) => went_well,
                () = keep => None,
            };
            message
                .ack_with(if went_well.is_some() { AckKind::Ack } else { AckKind::Nak(None) })
                .await
                .or_log("acknowledge a piece");
            // A worker that fails at once would otherwise be first to every piece.
            if went_well != Some(true) && !self.stop.requested() {
                sleep(NOTICE_EVERY).await;
            }
        }
    }

    /// Whether the piece was judged, or None if the coordinator has not taken an answer.
    async fn take(self: &Arc<Self>, message: &Message, case: &Arc<JudgedPlan>, card: &WorkerHello) -> Option<bool> {
        let server = &self.worker.server;
        let run = self.notice.run;
        let order: Arc<PieceOrder> = Arc::new(
            wire::decode(&server.unwrap(&message.payload).await.or_log("fetch a piece")?).or_log("read a piece")?,
        );
        let result = if message.info().ok()?.delivered > MOST_DELIVERIES {
            Err(PieceError::Lost(format!("{MOST_DELIVERIES} workers in turn took its piece, and none answered")))
        } else {
            let on_cpu = matches!(case.judge.profile().backend.as_str(), "reference" | "command");
            let _core = self.worker.cores.acquire_many(on_cpu.into()).await;
            let (part, case, order) = (self.clone(), case.clone(), order.clone());
            let judged = spawn_blocking(move || part.judge(&case, &order)).await;
            judged.unwrap_or_else(|panic| Err(PieceError::Piece(format!("a judge failed: {panic}"))))
        };
        if self.stop.requested() {
            return None;
        }
        let is_judged = result.as_ref().inspect_err(|failure| self.log(&format!("a piece failed: {failure}"))).is_ok();
        let answer = wire::encode(&case.answer(card.clone(), &order, result));
        let send = || async {
            let request = async_nats::Request::new().timeout(Some(ACK_WAIT)).payload(server.wrap(run, &answer).await?);
            server.client.send_request(wire::subject("results", run), request).await.map_err(cannot("send a result"))
        };
        let reply = self.persist(send).await?;
        if !reply.payload.is_empty() {
            self.refuse(String::from_utf8_lossy(&reply.payload).into()).await;
            return None;
        }
        self.pieces.fetch_add(is_judged.into(), Ordering::Relaxed);
        Some(is_judged)
    }

    fn judge(&self, case: &JudgedPlan, order: &PieceOrder) -> std::result::Result<PieceResult, PieceError> {
        let piece = case.piece(order).map_err(PieceError::Piece)?;
        let profile = case.judge.profile();
        let mut recent = self.opened.lock();
        let known = recent.iter().position(|(segment, _)| *segment == piece.segment).and_then(|at| recent.remove(at));
        let opened = known.map(|(_, opened)| opened).filter(|it| !matches!(it.get(), Some(Err(_)))).unwrap_or_default();
        recent.push_front((piece.segment, opened.clone()));
        recent.truncate(profile.lanes + 4);
        drop(recent);
        let open = || case.judge.clone().open(Arc::new(PreparedSegment::new(case.plan.clone(), piece.segment)));
        let judge =
            opened.get_or_init(open).as_deref().map_err(|error| PieceError::of(error.clone(), PieceError::Segment))?;
        let portion = case.bound.states(&case.plan, &case.plan.segments[piece.segment]);
        piece.judge(judge, profile.unit, portion, &self.stop)
    }
}
