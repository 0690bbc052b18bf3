//! The coordinator's account of the pieces that are out, and of who has answered.

use super::wire::WorkerHello;
use crate::model::{Count, Diagram, Digest, Totals};
use crate::pipeline::{Piece, PieceError, PieceResult};
use crate::store::WorkerStats;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use tokio::sync::mpsc;

/// A worker that is not heard from for this long is shown as silent.
const SILENCE: Duration = Duration::from_secs(3);

pub(super) type PieceOutcome = Result<PieceResult, PieceError>;

#[derive(Default)]
pub(super) struct PiecesOut {
    pub out: BTreeMap<u64, (Arc<Piece>, mpsc::UnboundedSender<PieceOutcome>)>,
    /// Pieces that have a result, for as long as the pipeline has not folded it in.
    answered: BTreeMap<u64, Weak<Piece>>,
    duplicates: Vec<(u64, usize, Diagram)>,
    workers: BTreeMap<Digest, KnownWorker>,
}

struct KnownWorker {
    shown: WorkerStats,
    lanes: usize,
    first: Instant,
    last: Instant,
}

impl PiecesOut {
    /// A refusal stays.
    pub fn hear(&mut self, card: WorkerHello) {
        let now = Instant::now();
        let WorkerHello { id, name, adapter, lanes, refused } = card;
        let shown = WorkerStats { name, adapter, ..WorkerStats::default() };
        let heard = self.workers.entry(id).or_insert(KnownWorker { shown, lanes: lanes.into(), first: now, last: now });
        heard.last = now;
        heard.shown.refused = heard.shown.refused.take().or(refused);
    }

    /// Passes a checked result to whoever waits for its piece. Fails if it is not of that piece.
    pub fn enter(&mut self, worker: Digest, number: u64, segment: usize, outcome: PieceOutcome) -> Result<(), String> {
        let Some((piece, waiting)) = self.out.get(&number).cloned() else {
            self.duplicates.extend(outcome.ok().map(|found| (number, segment, found.verdicts)));
            return Ok(());
        };
        if piece.segment != segment || outcome.as_ref().is_ok_and(|found| !piece.admits(&found.verdicts)) {
            return Err("its verdicts are not those of its piece".into());
        }
        if let (Ok(found), Some(KnownWorker { shown, first, .. })) = (&outcome, self.workers.get_mut(&worker)) {
            shown.pieces += 1;
            shown.states += Totals::of(&found.verdicts).judged();
            shown.executions += found.executions;
            shown.seconds = first.elapsed().as_secs_f64();
            self.out.remove(&number);
            self.answered.insert(number, Arc::downgrade(&piece));
        }
        waiting.send(outcome).ok();
        Ok(())
    }

    /// Takes the second results whose first ones are there to be compared with.
    pub fn duplicates(&mut self) -> Vec<(usize, Diagram)> {
        self.answered.retain(|_, piece| piece.strong_count() > 0);
        let ready = self.duplicates.extract_if(.., |(number, ..)| !self.answered.contains_key(number));
        ready.map(|(_, segment, verdicts)| (segment, verdicts)).collect()
    }

    /// Two for each lane, so that a worker finds its next piece waiting.
    pub fn room(&self) -> usize {
        let working = self.workers.values().filter(|it| it.shown.refused.is_none() && it.last.elapsed() < SILENCE);
        2 + 2 * working.map(|heard| heard.lanes).sum::<usize>()
    }

    pub fn workers(&self) -> Vec<WorkerStats> {
        let shown =
            |heard: &KnownWorker| WorkerStats { silent: heard.last.elapsed() >= SILENCE, ..heard.shown.clone() };
        let mut workers: Vec<_> = self.workers.values().map(shown).collect();
        workers.sort_by_key(|worker| (worker.states == Count::ZERO, worker.name.clone()));
        workers
    }
}
