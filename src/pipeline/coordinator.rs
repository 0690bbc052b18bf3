//! Judges one stream: hands work to the judge's lanes or to an executor, folds the results in, and stores them.

use super::{
    PipelineError, Shared, StreamJob,
    piece::{Failure, Findings},
    pieces::{Handed, RangeSize},
    segment::{Done, OpenSegment},
    shard::Share,
    turns::Turns,
};
use crate::judge::{Evidence, Grain, Judge, Stop};
use crate::model::{Bound, Count, Digest, Leaf, Segment, Totals};
use crate::record::Recording;
use crate::store::{Effort, Entry, Outline, RunEntry, ShardEffort, Status, Tally};
use std::{
    collections::{BTreeMap, btree_map},
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::task::JoinSet;

/// How often results are stored and shown. A stop that gives no warning loses this much work.
const CHECKPOINT: Duration = Duration::from_millis(200);

enum Ended {
    Here(Done),
    Elsewhere(Handed, Result<Findings, Failure>),
}

struct Coordinator<'a> {
    shared: &'a Shared,
    job: StreamJob,
    status: Status,
    turns: Turns,
    open: BTreeMap<usize, OpenSegment>,
    /// How many segments have, or may have, an unjudged state within the bound.
    uncovered: usize,
    /// How many segments this run has opened.
    opened: usize,
    share: Option<Share>,
    /// As `uncovered`, but of the shard's own states.
    unshared: usize,
    range_size: RangeSize,
    lanes: JoinSet<Ended>,
    stop: Stop,
    started: Instant,
    paused_for: Duration,
}

pub(super) async fn judge(shared: &Shared, job: StreamJob) -> Result<(), PipelineError> {
    let started = Instant::now();
    let status = admit(shared, &job)?;
    shared.publisher.send_modify(|snapshot| {
        snapshot.streams.push(Arc::new(status.clone()));
        snapshot.judging = true;
    });
    let within = job.plan.segments.iter().filter(|segment| job.limits.bound.has(segment)).map(|it| it.index);
    let mut order: Vec<_> = within.filter(|at| status.tallies[*at].totals.unjudged() != Count::ZERO).collect();
    order.sort_by_key(|at| &status.outlines[*at].states);
    let (uncovered, turns) = (order.len(), Turns::new(status.outlines.len(), order));
    let share = job.limits.shard.map(|shard| Share::new(shard, &job.plan, job.judge.profile().grain));
    let (open, opened, range_size, lanes, stop, paused_for) = Default::default();
    let mut coordinator = Coordinator {
        shared,
        job,
        status,
        turns,
        open,
        uncovered,
        opened,
        share,
        unshared: uncovered,
        range_size,
        lanes,
        stop,
        started,
        paused_for,
    };
    let result = coordinator.run().await;
    coordinator.stop.request();
    coordinator.lanes.shutdown().await;
    result.and(coordinator.checkpoint(true))
}

/// Where a segment's verdicts from a judge are kept.
pub fn key_of(judge: &dyn Judge, segment: &Segment) -> Digest {
    Digest::of(&(segment.identity, judge.profile().version, judge.context(segment)))
}

fn admit(shared: &Shared, job: &StreamJob) -> Result<Status, PipelineError> {
    let mut profile = job.judge.profile().clone();
    if job.executor.is_some() {
        profile.adapter = "workers".into();
    }
    let key = |segment: &Segment| key_of(&*job.judge, segment);
    let outlines: Arc<[Outline]> = job.plan.segments.iter().map(|segment| Outline::of(segment, key(segment))).collect();
    let keys: Vec<_> = outlines.iter().map(|outline| outline.key).collect();
    let recording = Recording { stream: job.plan.stream.clone(), origin: job.origin.clone(), notes: Vec::new() };
    let entry = Entry {
        id: Entry::id_of(&job.plan, &keys, job.limits.bound),
        name: job.name.clone(),
        recording: Digest::of(&recording),
        model: job.plan.model,
        is_program: job.origin.is_program(),
        commands: job.commands.clone(),
        profile,
        notes: job.notes.clone(),
        versions: job.versions.clone(),
        bound: job.limits.bound,
        bound_covered: false,
        outside: Default::default(),
        imported: false,
        demands: job.demands.clone(),
        totals: Totals::default(),
        effort: Effort {
            workers: job.executor.as_ref().map(|executor| executor.workers()),
            shard: job.limits.shard.map(|shard| ShardEffort { shard, done: false }),
            ..Effort::default()
        },
    };
    job.attempt.iter().try_for_each(|attempt| attempt.ensure_stands(&shared.store))?;
    let status = shared.store.admit(entry, outlines, &recording, job.is_demo)?;
    job.attempt.iter().try_for_each(|attempt| attempt.finish(&shared.store))?;
    if let Some((entry, run)) = job.run.as_deref() {
        let entry = RunEntry { stream: Some(status.entry.id), recording: status.entry.recording, ..entry.clone() };
        shared.store.keep_run(&entry, run, &recording)?;
    }
    Ok(status)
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
            self.compare_duplicates()?;
            // A piece that is out may never come back, so a stop does not wait for it.
            if self.job.executor.is_some() && self.stop.requested() {
                return Ok(());
            } else if !self.lanes.is_empty() {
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
                self.checkpoint(false)?;
                due = Instant::now() + CHECKPOINT.max(now.elapsed() * 10);
            }
        }
    }

    fn dispatch(&mut self) -> Result<(), PipelineError> {
        let profile = self.job.judge.profile();
        let room = self.job.executor.as_ref().map_or(profile.lanes, |executor| executor.room());
        while self.lanes.len() < room
            && let Some(index) = self.turns.take()
        {
            let segment = match self.open.entry(index) {
                btree_map::Entry::Occupied(open) => open.into_mut(),
                btree_map::Entry::Vacant(place) => {
                    self.opened += 1;
                    let segment = place.insert(OpenSegment::load(&self.shared.store, &self.job, &self.status, index)?);
                    self.share.iter().for_each(|share| segment.keep_to(share));
                    segment
                }
            };
            if let Some(executor) = &self.job.executor {
                if let Some(handed) = segment.next_piece(index, profile.grain, &self.range_size) {
                    let result = executor.judge(handed.piece.clone());
                    self.lanes.spawn(async move { Ended::Elsewhere(handed, result.await) });
                }
            } else if let Some(work) = segment.next_work() {
                let stop = self.stop.clone();
                self.lanes.spawn_blocking(move || Ended::Here(work.run(&stop)));
            }
            if segment.has_work() {
                self.turns.offer(index);
            }
        }
        Ok(())
    }

    fn compare_duplicates(&mut self) -> Result<(), PipelineError> {
        for (index, verdicts) in self.job.executor.iter().flat_map(|executor| executor.duplicates()) {
            let segment = &self.job.plan.segments[index];
            if let Some(open) = self.open.get_mut(&index) {
                open.compare(&verdicts, segment)?;
                continue;
            }
            let mut stored = OpenSegment::load(&self.shared.store, &self.job, &self.status, index)?;
            if let Err(dispute) = stored.compare(&verdicts, segment) {
                self.open.insert(index, stored);
                (self.uncovered, self.unshared) = (self.uncovered + 1, self.unshared + 1);
                return Err(dispute.into());
            }
        }
        Ok(())
    }

    fn take(&mut self, ended: Ended) -> Result<(), PipelineError> {
        let index = match &ended {
            Ended::Here(done) => done.segment(),
            Ended::Elsewhere(handed, _) => handed.piece.segment,
        };
        let Some(segment) = self.open.get_mut(&index) else { return Ok(()) };
        let effort = &mut self.status.entry.effort;
        let red = match ended {
            Ended::Here(done) => segment.take(done, self.stop.requested(), effort)?,
            Ended::Elsewhere(handed, result) => segment.take_piece(handed, result, &mut self.range_size, effort)?,
        };
        if segment.has_work() {
            self.turns.offer(index);
        }
        if red && self.status.entry.totals.red == Count::ZERO {
            self.checkpoint(false)?;
        }
        Ok(())
    }

    /// Stores what has changed, and only then shows it.
    fn checkpoint(&mut self, last: bool) -> Result<(), PipelineError> {
        let (before, plan) = (self.status.entry.totals.judged(), &self.job.plan);
        for (index, segment) in self.open.iter_mut().filter(|(_, segment)| segment.dirty) {
            segment.diagram = segment.diagram.mapped(Leaf::clone);
            let tally = Tally::of(&segment.diagram, plan, &plan.segments[*index], segment.evidence.clone());
            self.status.set_tally(*index, tally);
        }
        let closing = || self.open.values().filter(|it| last || it.is_finished());
        self.uncovered -= closing().filter(|it| it.is_covered()).count();
        if let Some(shard) = &mut self.status.entry.effort.shard {
            self.unshared -= closing().filter(|it| it.has_judged_its_share(self.job.limits.bound)).count();
            shard.done = self.unshared == 0;
        }
        self.status.entry.bound_covered = self.uncovered == 0;
        // A dispute takes verdicts away.
        self.count_effort(self.status.entry.totals.judged().max(before.clone()) - before);
        if last {
            let mut evidence = Evidence::default();
            self.status.tallies.iter().for_each(|tally| evidence.add(&tally.evidence));
            let Bound { from_mark, to_mark, .. } = self.job.limits.bound;
            let whole = self.status.entry.totals.judged() == self.status.entry.totals.states
                || self.uncovered == 0 && from_mark.or(to_mark).is_none();
            self.status.entry.notes.extend(self.job.judge.remarks(&evidence, whole));
        }
        let dirty = self.open.iter().filter(|(_, segment)| segment.dirty);
        self.shared.store.save(&self.status, dirty.map(|(index, it)| (*index, &it.diagram, &it.outputs)))?;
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

    fn count_effort(&mut self, settled: Count) {
        let (seconds, grain) = (self.elapsed().as_secs_f64(), self.job.judge.profile().grain);
        let effort = &mut self.status.entry.effort;
        effort.seconds = seconds;
        effort.workers = self.job.executor.as_ref().map(|executor| executor.workers());
        match grain {
            Grain::Block(_) => effort.enumerated += settled,
            Grain::Class | Grain::Segment => effort.by_class += settled,
        }
        if grain == Grain::Class && effort.classes > 0 {
            let (done, left) = (effort.classes as f64, self.open.values().map(OpenSegment::classes_left).sum::<f64>());
            let left = left + self.turns.untouched() as f64 * (done + left) / self.opened as f64;
            effort.executions_left = Some((left * effort.executions.max(1) as f64 / done).ceil().min(f64::MAX));
        }
    }

    fn elapsed(&self) -> Duration {
        self.started.elapsed() - self.paused_for
    }
}
