//! Judges one stream: hands work to the judge's lanes, folds the results in, and stores them.

use super::{
    Job, PipelineError, Shared,
    segment::{Done, OpenSegment},
};
use crate::{
    judge::{Grain, Stop},
    model::{Count, Digest, Leaf, Totals},
    record::Recording,
    store::{Effort, Entry, Outline, Status, Tally},
};
use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::task::JoinSet;

/// How often results are stored and shown. A stop that gives no warning loses this much work.
const CHECKPOINT: Duration = Duration::from_millis(200);

/// A segment takes this many pieces of work before the others have their turn, and then twice as
/// many each time, so that one that will never finish hides no red in the rest.
const FIRST_TURN: u64 = 64;

struct Coordinator<'a> {
    shared: &'a Shared,
    job: Job,
    status: Status,
    turns: VecDeque<Turn>,
    open: BTreeMap<usize, OpenSegment>,
    lanes: JoinSet<Done>,
    stop: Stop,
    started: Instant,
    paused_for: Duration,
}

struct Turn {
    segment: usize,
    length: u64,
    taken: u64,
}

pub(super) async fn judge(shared: &Shared, job: Job) -> Result<(), PipelineError> {
    let started = Instant::now();
    let status = admit(shared, &job)?;
    shared.publisher.send_modify(|snapshot| {
        snapshot.streams.push(Arc::new(status.clone()));
        snapshot.judging = true;
    });
    let unfinished = (0..status.tallies.len()).filter(|&at| status.tallies[at].totals.unjudged() != Count::ZERO);
    let mut turns: Vec<_> = unfinished.map(|segment| Turn { segment, length: FIRST_TURN, taken: 0 }).collect();
    turns.sort_by_key(|turn| &status.outlines[turn.segment].states);
    let (open, lanes, stop, paused_for) = Default::default();
    let mut coordinator =
        Coordinator { shared, job, status, turns: turns.into(), open, lanes, stop, started, paused_for };
    let result = coordinator.run().await;
    coordinator.stop.request();
    coordinator.lanes.shutdown().await;
    result.and(coordinator.checkpoint())
}

fn admit(shared: &Shared, job: &Job) -> Result<Status, PipelineError> {
    let profile = job.judge.profile().clone();
    let outlines = job.plan.segments.iter().map(|segment| Outline {
        key: Digest::of(&(segment.identity, profile.version, job.judge.context(segment))),
        operations: segment.pending.len(),
        first: segment.first.clone(),
        states: segment.states.clone(),
    });
    let outlines: Arc<[Outline]> = outlines.collect();
    let recording = Recording { stream: job.plan.stream.clone(), origin: job.origin.clone(), notes: Vec::new() };
    let entry = Entry {
        id: Digest::of(&(job.plan.identity, outlines.iter().map(|outline| outline.key).collect::<Vec<_>>())),
        name: job.name.clone(),
        recording: Digest::of(&recording),
        model: job.plan.model,
        commands: job.commands.clone(),
        profile,
        notes: job.notes.clone(),
        totals: Totals::default(),
        effort: Effort::default(),
    };
    Ok(shared.store.admit(entry, outlines, &recording)?)
}

impl Coordinator<'_> {
    async fn run(&mut self) -> Result<(), PipelineError> {
        let mut due = Instant::now() + CHECKPOINT;
        loop {
            let spent = self.job.limits.budget.is_some_and(|budget| self.elapsed() >= budget);
            let failed = self.job.limits.fail_fast && self.status.entry.totals.red != Count::ZERO;
            if spent || failed || self.shared.stop.requested() {
                self.stop.request();
            }
            let paused = *self.shared.pause.borrow() && !self.stop.requested();
            if !paused && !self.stop.requested() {
                self.dispatch()?;
            }
            if !self.lanes.is_empty() {
                if let Ok(Some(done)) = tokio::time::timeout_at(due.into(), self.lanes.join_next()).await {
                    self.take(done?)?;
                }
            } else if paused {
                let since = Instant::now();
                tokio::time::sleep(CHECKPOINT / 4).await;
                self.paused_for += since.elapsed();
            } else {
                return Ok(());
            }
            let now = Instant::now();
            if now >= due {
                self.checkpoint()?;
                due = Instant::now() + CHECKPOINT.max(now.elapsed() * 10);
            }
        }
    }

    fn dispatch(&mut self) -> Result<(), PipelineError> {
        while self.lanes.len() < self.job.judge.profile().lanes
            && let Some(Turn { segment: index, length, taken }) = self.turns.pop_front()
        {
            let segment = match self.open.entry(index) {
                std::collections::btree_map::Entry::Occupied(open) => open.into_mut(),
                std::collections::btree_map::Entry::Vacant(place) => {
                    place.insert(OpenSegment::load(&self.shared.store, &self.job, index, &self.status.outlines[index])?)
                }
            };
            let Some(work) = segment.next_work() else { continue };
            let stop = self.stop.clone();
            self.lanes.spawn_blocking(move || work.run(&stop));
            if segment.is_handed_out() {
                continue;
            }
            if taken + 1 < length {
                self.turns.push_front(Turn { segment: index, length, taken: taken + 1 });
            } else {
                self.turns.push_back(Turn { segment: index, length: length * 2, taken: 0 });
            }
        }
        Ok(())
    }

    fn take(&mut self, done: Done) -> Result<(), PipelineError> {
        let Some(segment) = self.open.get_mut(&done.segment) else { return Ok(()) };
        let (executions, red) = segment.take(done, self.stop.requested())?;
        self.status.entry.effort.executions += executions;
        if red && self.status.entry.totals.red == Count::ZERO {
            self.checkpoint()?;
        }
        Ok(())
    }

    /// Stores what has changed, and only then shows it.
    fn checkpoint(&mut self) -> Result<(), PipelineError> {
        let before = self.status.entry.totals.judged();
        for (index, segment) in self.open.iter_mut().filter(|(_, segment)| segment.dirty) {
            segment.diagram = segment.diagram.mapped(Leaf::clone);
            self.status.set_tally(*index, Tally::of(&segment.diagram));
        }
        let (settled, seconds) = (self.status.entry.totals.judged() - before, self.elapsed().as_secs_f64());
        let effort = &mut self.status.entry.effort;
        effort.seconds = seconds;
        match self.job.judge.profile().grain {
            Grain::Block(_) => effort.enumerated += settled,
            Grain::Class | Grain::Segment => effort.by_class += settled,
        }
        let dirty = self.open.iter().filter(|(_, segment)| segment.dirty);
        self.shared.store.save(&self.status, dirty.map(|(index, segment)| (*index, &segment.diagram)))?;
        self.open.retain(|_, segment| {
            segment.dirty = false;
            !segment.is_finished()
        });
        self.shared.publisher.send_modify(|snapshot| {
            snapshot.streams.pop();
            snapshot.streams.push(Arc::new(self.status.clone()));
        });
        Ok(())
    }

    fn elapsed(&self) -> Duration {
        self.started.elapsed() - self.paused_for
    }
}
