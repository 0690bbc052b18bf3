//! Judges a plan on this machine's threads, and keeps the verdicts in memory.

use super::evidence::Evidence;
use super::judge::{Judge, JudgeError, key_of};
use super::segment::{SegmentSearch, Work};
use super::stop::Stop;
use super::turns::Turns;
use crate::model::{Bound, Count, Diagram, Digest, Leaf, Plan, Totals};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, mpsc};
use std::thread;

/// A segment that an earlier plan also had is not judged again.
#[derive(Default)]
pub struct Driver {
    /// Stop at the first red state.
    pub fail_fast: bool,
    pub bound: Bound,
    known: BTreeMap<Digest, (Diagram, Evidence)>,
}

/// What a search found. The states that it did not come to are open, and count as unjudged.
pub struct Searched {
    /// One for each segment.
    pub diagrams: Vec<Diagram>,
    pub totals: Totals,
    pub executions: u64,
    /// Every state within the bound has a verdict.
    pub is_covered: bool,
}

impl Driver {
    /// A judge's panic goes on in the caller.
    pub fn judge(&mut self, judge: &Arc<dyn Judge>, plan: &Arc<Plan>, stop: &Stop) -> Result<Searched, JudgeError> {
        self.known.retain(|_, (_, evidence)| judge.still_holds(evidence));
        let keys: Vec<_> = plan.segments.iter().map(|segment| key_of(&**judge, segment)).collect();
        let start = |index: usize| {
            let (diagram, evidence) = self.known.get(&keys[index]).cloned().unzip();
            let mut search = SegmentSearch::new(judge.clone(), plan.clone(), index, self.bound, diagram);
            search.evidence = evidence.unwrap_or_default();
            search
        };
        let mut segments: Vec<_> = (0..keys.len()).map(start).collect();
        let turns = Turns::new(plan, (0..keys.len()).filter(|at| segments[*at].totals().unjudged() != Count::ZERO));
        self.run(&mut segments, turns, judge.profile().lanes, &stop.child(None))?;

        let mut searched =
            Searched { diagrams: Vec::new(), totals: Totals::default(), executions: 0, is_covered: true };
        for (key, segment) in keys.into_iter().zip(segments) {
            searched.is_covered &= segment.totals().unjudged() == Count::ZERO || segment.is_covered();
            searched.totals.add(&segment.totals());
            searched.executions += segment.counts.executions;
            searched.diagrams.push(segment.diagram.mapped(Leaf::clone));
            self.known.insert(key, (segment.diagram, segment.evidence));
        }
        Ok(searched)
    }

    fn run(
        &self,
        segments: &mut [SegmentSearch],
        mut turns: Turns,
        lanes: usize,
        stop: &Stop,
    ) -> Result<(), JudgeError> {
        let (give, queue) = mpsc::channel::<Work>();
        let (finish, finished) = mpsc::channel();
        let queue = Mutex::new(queue);
        let next = || queue.lock().recv();
        let lane = || {
            while let Ok(work) = next() {
                let _ = finish.send(panic::catch_unwind(AssertUnwindSafe(|| work.run(stop))));
            }
        };
        let mut hand_out = move || {
            let mut in_flight = 0;
            loop {
                while in_flight < lanes
                    && !stop.requested()
                    && let Some(index) = turns.take()
                {
                    in_flight += segments[index].next_work().into_iter().flat_map(|work| give.send(work)).count();
                    turns.offer(index, &segments[index]);
                }
                let Some(Ok(done)) = (in_flight > 0).then(|| finished.recv()) else { return Ok(()) };
                let done = done.unwrap_or_else(|panic| panic::resume_unwind(panic));
                let index = done.segment();
                in_flight -= 1;
                if segments[index].take(done, stop.requested())? && self.fail_fast {
                    stop.request();
                }
                turns.offer(index, &segments[index]);
            }
        };
        thread::scope(|scope| {
            (0..lanes).for_each(|_| drop(scope.spawn(lane)));
            let result = hand_out();
            stop.request();
            drop(hand_out);
            result
        })
    }
}
