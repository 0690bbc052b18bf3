//! Judges one stream: hands work to the judge's lanes or to an executor, folds the results in, and stores them.

use super::job::StreamJob;
use super::piece::{PieceError, PieceResult};
use super::pieces::{self, PieceOut, RangeSize};
use super::shard::{self, ShardStates};
use super::{PipelineContext, PipelineError};
use crate::model::{Bound, Count, Digest, Leaf, Segment, Totals};
use crate::search::{Evidence, FinishedWork, Pass, SegmentSearch, Stop, Turns, WorkUnit, is_postponed, key_of};
use crate::store::{
    Effort, RunEntry, SegmentOutline, ShardEffort, Status, Store, StoreError, StoredStream, StreamEntry, Tally,
};
use num_traits::ToPrimitive;
use std::collections::{BTreeMap, BTreeSet, btree_map};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::task::JoinSet;

/// How often results are stored and shown. A stop that gives no warning loses this much work.
const CHECKPOINT: Duration = Duration::from_millis(200);

enum Finished {
    Here(FinishedWork),
    Elsewhere(PieceOut, Result<PieceResult, PieceError>),
}

struct Coordinator<'a> {
    shared: &'a PipelineContext,
    job: StreamJob,
    status: Status,
    pass: Pass,
    /// The segments that the pass over first crashes has left for the next.
    postponed: Vec<usize>,
    turns: Turns,
    open: BTreeMap<usize, SegmentSearch>,
    /// The open segments that have changed since they were stored.
    dirty: BTreeSet<usize>,
    /// How many segments have, or may have, an unjudged state within the bound.
    uncovered: usize,
    /// For each segment, a depth below which it has no unjudged state. None if it has none at all.
    unjudged_depths: Vec<Option<u32>>,
    share: Option<ShardStates>,
    /// As `uncovered`, but of the shard's own states.
    unshared: usize,
    range_size: RangeSize,
    lanes: JoinSet<Finished>,
    stop: Stop,
    started: Instant,
    paused_for: Duration,
}

pub async fn judge(shared: &PipelineContext, job: StreamJob) -> Result<(), PipelineError> {
    let started = Instant::now();
    let status = admit(shared, &job)?;
    shared.publisher.send_modify(|snapshot| {
        snapshot.streams.push(Arc::new(status.clone()));
        snapshot.judging = true;
    });
    let within = job.plan.segments.iter().filter(|segment| job.limits.bound.has(segment)).map(|it| it.index);
    let unjudged: Vec<_> = within.filter(|at| status.tallies[*at].totals.unjudged() != Count::ZERO).collect();
    tracing::info!(judge = ?job.judge.profile().adapter, open_segments = unjudged.len(), "judging");
    let has_unjudged = status.tallies.iter().map(|tally| tally.totals.unjudged() != Count::ZERO);
    let unjudged_depths = has_unjudged.map(|has| has.then_some(0)).collect();
    let mut coordinator = Coordinator {
        shared,
        status,
        pass: if job.executor.is_some() || job.limits.shard.is_some() { Pass::Whole } else { Pass::FirstCrashes },
        postponed: Vec::new(),
        open: BTreeMap::new(),
        dirty: BTreeSet::new(),
        uncovered: unjudged.len(),
        unjudged_depths,
        share: job.limits.shard.map(|shard| ShardStates::new(shard, &job.plan, job.judge.profile().unit)),
        unshared: unjudged.len(),
        turns: Turns::new(&job.plan, unjudged.into_iter()),
        job,
        range_size: RangeSize::default(),
        lanes: JoinSet::new(),
        stop: Stop::default(),
        started,
        paused_for: Duration::ZERO,
    };
    let result = coordinator.run().await;
    coordinator.stop.request();
    coordinator.lanes.shutdown().await;
    result.and(coordinator.checkpoint(true))?;
    accept(shared, coordinator.job, coordinator.status)
}

/// Until this is stored the stream is plainly red, so a stop loses only the acceptance.
fn accept(shared: &PipelineContext, job: StreamJob, mut status: Status) -> Result<(), PipelineError> {
    if job.accept.is_empty() {
        return Ok(());
    }
    let stream = StoredStream {
        store: shared.store.clone(),
        status: Arc::new(status.clone()),
        plan: job.plan,
        origin: job.origin,
        lineage: None,
    };
    status.entry.acceptance = match stream.acceptance(&job.accept, &shared.stop) {
        Err(_) if shared.stop.requested() => return Ok(()),
        acceptance => acceptance.map_err(PipelineError::Findings)?,
    };
    shared.store.keep_acceptance(&status.entry)?;
    shared.publish_again(status);
    Ok(())
}

fn admit(shared: &PipelineContext, job: &StreamJob) -> Result<Status, PipelineError> {
    let mut profile = job.judge.profile().clone();
    if job.executor.is_some() {
        profile.adapter = "workers".into();
    }
    let key = |segment: &Segment| key_of(&*job.judge, segment);
    let outlines: Arc<[SegmentOutline]> =
        job.plan.segments.iter().map(|segment| SegmentOutline::of(segment, key(segment))).collect();
    let keys: Vec<_> = outlines.iter().map(|outline| outline.key).collect();
    let recording = job.recording();
    let entry = StreamEntry {
        id: StreamEntry::id_of(&job.plan, &keys, job.limits.bound),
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
        depth_complete: None,
        outside: Default::default(),
        imported: false,
        demands: job.demands.clone(),
        totals: Totals::default(),
        acceptance: Default::default(),
        effort: Effort {
            workers: job.executor.as_ref().map(|executor| executor.workers()),
            shard: job.limits.shard.map(|shard| ShardEffort { shard, done: false }),
            ..Effort::default()
        },
    };
    job.attempt.iter().try_for_each(|attempt| attempt.ensure_stands(&shared.store))?;
    let status = shared.store.admit(entry, outlines, &recording, job.is_demo)?;
    if let Some(memory) = &job.memory {
        shared.store.keep_memory(&status.entry, memory)?;
    }
    job.typed.iter().try_for_each(|typed| shared.store.keep_typed(&job.name, typed))?;
    job.attempt.iter().try_for_each(|attempt| attempt.finish(&shared.store))?;
    if let Some((entry, run)) = job.run.as_deref() {
        let entry = RunEntry { stream: Some(status.entry.id), recording: status.entry.recording, ..entry.clone() };
        shared.store.keep_run(&entry, run, &recording)?;
    }
    Ok(status)
}

fn load(
    store: &Store,
    job: &StreamJob,
    status: &Status,
    index: usize,
    pass: Pass,
) -> Result<SegmentSearch, StoreError> {
    let outline = &status.outlines[index];
    let mut search = SegmentSearch::new(
        job.judge.clone(),
        job.plan.clone(),
        index,
        (job.limits.bound, pass),
        store.diagram(outline)?,
    );
    search.evidence = status.tallies[index].evidence.clone();
    search.outputs = store.outputs(outline)?;
    Ok(search)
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
            } else if self.stop.requested() || !self.start_next_pass()? {
                return Ok(());
            }
            let now = Instant::now();
            if now >= due {
                self.checkpoint(false)?;
                due = Instant::now() + CHECKPOINT.max(now.elapsed() * 10);
            }
        }
    }

    /// Returns whether there is one.
    fn start_next_pass(&mut self) -> Result<bool, PipelineError> {
        self.status.entry.effort.finished = Some(self.pass);
        if self.pass == Pass::Whole {
            return Ok(false);
        }
        // It closes the segments, and finds those that are postponed.
        self.checkpoint(false)?;
        self.pass = Pass::Whole;
        self.turns = Turns::new(&self.job.plan, self.postponed.drain(..));
        Ok(true)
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
                    let segment = place.insert(load(&self.shared.store, &self.job, &self.status, index, self.pass)?);
                    if let Some(share) = &self.share {
                        segment.diagram.fill(&share.fence(&self.job.plan, index, segment.diagram.radices()));
                    }
                    self.dirty.insert(index);
                    segment
                }
            };
            if let Some(executor) = &self.job.executor {
                if let Some(out) = pieces::next_piece(segment, index, profile.unit, &self.range_size) {
                    let result = executor.judge(out.piece.clone());
                    self.lanes.spawn(async move { Finished::Elsewhere(out, result.await) });
                }
            } else if let Some(work) = segment.next_work() {
                let stop = self.stop.clone();
                self.lanes.spawn_blocking(move || Finished::Here(work.run(&stop)));
            }
            self.turns.offer(index, segment);
        }
        Ok(())
    }

    fn compare_duplicates(&mut self) -> Result<(), PipelineError> {
        for (index, verdicts) in self.job.executor.iter().flat_map(|executor| executor.duplicates()) {
            let mut closed = None;
            let search = match self.open.get_mut(&index) {
                Some(open) => open,
                None => closed.insert(load(&self.shared.store, &self.job, &self.status, index, self.pass)?),
            };
            if let Err(dispute) = pieces::compare(search, &verdicts, &self.job.plan.segments[index]) {
                self.uncovered += usize::from(closed.is_some());
                self.unshared += usize::from(closed.is_some());
                self.open.extend(closed.map(|search| (index, search)));
                self.dirty.insert(index);
                return Err(dispute.into());
            }
        }
        Ok(())
    }

    fn take(&mut self, finished: Finished) -> Result<(), PipelineError> {
        let index = match &finished {
            Finished::Here(done) => done.segment(),
            Finished::Elsewhere(out, _) => out.piece.segment,
        };
        let Some(segment) = self.open.get_mut(&index) else { return Ok(()) };
        self.dirty.insert(index);
        let red = match finished {
            Finished::Here(done) => segment.take(done, self.stop.requested())?,
            Finished::Elsewhere(out, result) => pieces::take_piece(segment, out, result, &mut self.range_size)?,
        };
        self.status.entry.effort.add(std::mem::take(&mut segment.counts));
        self.turns.offer(index, segment);
        if red && self.status.entry.totals.red == Count::ZERO {
            self.checkpoint(false)?;
        }
        Ok(())
    }

    /// Stores what has changed, and only then shows it.
    fn checkpoint(&mut self, last: bool) -> Result<(), PipelineError> {
        let before = self.status.entry.totals.judged();
        let plan = &self.job.plan;
        for (index, segment) in self.open.iter_mut().filter(|(index, _)| self.dirty.contains(index)) {
            segment.diagram = segment.diagram.mapped(Leaf::clone);
            let tally = Tally::of(&segment.diagram, plan, &plan.segments[*index], segment.evidence.clone());
            assert_eq!(tally.totals.states, plan.segments[*index].states, "a tally counts every state of its segment");
            self.status.set_tally(*index, tally);
            self.unjudged_depths[*index] = plan.shallowest_unjudged(&plan.segments[*index], &segment.diagram);
        }
        self.status.entry.set_depth(self.unjudged_depths.iter().flatten().min().copied());
        let closing = || self.open.iter().filter(|(_, it)| last || it.is_finished());
        self.uncovered -= closing().filter(|(_, it)| it.is_covered()).count();
        let waiting = closing().filter(|(_, it)| it.diagram.leaves().any(is_postponed) && !it.is_covered());
        self.postponed.extend(waiting.map(|(index, _)| *index));
        if let Some(shard) = &mut self.status.entry.effort.shard {
            let within = |index: usize| self.job.limits.bound.states(plan, &plan.segments[index]);
            self.unshared -=
                closing().filter(|(index, it)| shard::has_judged_its_share(&within(**index), &it.diagram)).count();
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
        let dirty = self.open.iter().filter(|(index, _)| self.dirty.contains(index));
        self.shared.store.save(&self.status, dirty.map(|(index, it)| (*index, &it.diagram, &it.outputs)))?;
        self.open.retain(|_, segment| !segment.is_finished());
        self.dirty.clear();
        self.shared.publish_again(self.status.clone());
        Ok(())
    }

    fn count_effort(&mut self, settled: Count) {
        let seconds = self.elapsed().as_secs_f64();
        let unit = self.job.judge.profile().unit;
        let effort = &mut self.status.entry.effort;
        effort.seconds = seconds;
        effort.workers = self.job.executor.as_ref().map(|executor| executor.workers());
        match unit {
            WorkUnit::Block(_) => effort.enumerated += settled,
            WorkUnit::Class | WorkUnit::Segment => effort.by_class += settled,
        }
        if unit == WorkUnit::Class && effort.classes > 0 {
            let open = self.open.values().map(SegmentSearch::classes_left);
            let states = |index: usize| self.job.plan.segments[index].states.to_f64().unwrap_or(f64::MAX);
            let left = open.chain(self.turns.untouched().map(|index| 1.0..=states(index)));
            let (least, most) = left.fold((0.0, 0.0), |sums, it| (sums.0 + it.start(), sums.1 + it.end()));
            // Some classes need no execution, and a red one needs two.
            let each = effort.executions.max(1) as f64 / effort.classes as f64;
            effort.executions_left = Some((least * each.min(1.0)).ceil());
            effort.executions_left_at_most = Some((most * each.max(1.0)).ceil().min(f64::MAX));
        }
    }

    fn elapsed(&self) -> Duration {
        self.job.spent + self.started.elapsed() - self.paused_for
    }
}
