//! Shares a stream's red states out among their causes, each state to exactly one.
//!
//! Segments are taken in order. Known causes take their states first. Of the rest, those that would be left by a
//! barrier after every operation name the causes that no barrier can help. Any other state misses an operation before
//! its crash point, so a barrier just before the last event removes it, and no later barrier does.

use super::cause::{Cause, CauseKind, Example};
use super::error::ExplainError;
use super::fix::{self, Fix, Reds};
use super::pending::{PendingOperations, WantedFate};
use super::states::States;
use crate::model::{Count, Diagram, Leaf, Plan, Recovery};
use crate::search::{Searched, Stop};
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, Default)]
pub struct Diagnosis {
    pub causes: Vec<Cause>,
    /// In stream order. Together they remove every red state that was overtaken.
    pub fixes: Vec<Fix>,
    /// The cause of the state that was asked about, and that state with all that does not matter put right.
    pub asked: Option<(usize, Example)>,
}

impl Diagnosis {
    /// The indices of the barriers that remove a state.
    pub fn fixes_for(&self, plan: &Plan, example: &Example) -> Vec<usize> {
        let pending = PendingOperations::new(plan, &plan.segments[example.segment]);
        let removes = |at: &usize| self.fixes[*at].removes(&pending).is_some_and(|it| it.has(&example.mask));
        (0..self.fixes.len()).filter(removes).collect()
    }
}

/// A plan's verdicts, by the index of the segment.
pub trait Verdicts {
    fn has_red(&self, segment: usize) -> bool;

    fn is_all_judged(&self) -> bool;

    fn diagram(&self, segment: usize) -> Result<Diagram, ExplainError>;
}

impl Verdicts for Searched {
    fn has_red(&self, segment: usize) -> bool {
        self.diagrams[segment].leaves().any(Leaf::is_red)
    }

    fn is_all_judged(&self) -> bool {
        self.totals.unjudged() == Count::ZERO
    }

    fn diagram(&self, segment: usize) -> Result<Diagram, ExplainError> {
        Ok(self.diagrams[segment].clone())
    }
}

pub fn diagnose(
    all: &dyn Verdicts,
    plan: &Plan,
    asked: Option<&Count>,
    stop: &Stop,
) -> Result<Diagnosis, ExplainError> {
    let (mut diagnosis, mut reds) = (Diagnosis::default(), Vec::new());
    for segment in plan.segments.iter().filter(|segment| all.has_red(segment.index)) {
        let verdicts = all.diagram(segment.index)?;
        let pending = PendingOperations::new(plan, segment);
        let within = asked.filter(|state| plan.locate(state).is_some_and(|found| found.index == segment.index));
        let mut sorter = Sorter {
            asked: within.map(|state| pending.radices.mask(&(state - &segment.first))),
            left: States::red(&verdicts),
            overtaken: States::none(&pending.radices),
            diagnosis: &mut diagnosis,
            pending: &pending,
            verdicts: &verdicts,
            stop,
        };
        (0..sorter.diagnosis.causes.len()).try_for_each(|cause| sorter.assign(cause))?;
        sorter.find_crash_free(left_out(all, &pending)?)?;
        sorter.find_torn()?;
        sorter.find_lingering()?;
        sorter.find_overtaken()?;
        let overtaken = sorter.overtaken;
        reds.push(Reds { all: States::red(&verdicts), overtaken, pending });
    }
    let fixes = diagnosis.causes.iter().filter_map(|cause| match &cause.kind {
        CauseKind::Overtaken { fix, .. } => Some(fix.clone()),
        _ => None,
    });
    let mut fixes = fix::narrow(fixes.collect(), &reds, stop)?;
    fixes.iter_mut().for_each(|fix| fix.hasten(plan, all.is_all_judged()));
    fixes.sort_by_key(|fix| (fix.before, fix.after));
    fixes.dedup_by(|later, earlier| earlier.does_for(later) && earlier.after == later.after);
    diagnosis.fixes = fixes;
    Ok(diagnosis)
}

/// For a segment that leaves out its all-persisted state, the next segment's state 0, if that is judged.
fn left_out(
    all: &dyn Verdicts,
    PendingOperations { plan, segment, .. }: &PendingOperations,
) -> Result<Option<Example>, ExplainError> {
    let Some(next) = plan.segments.get(segment.index + 1).filter(|_| segment.leaves_out_last) else { return Ok(None) };
    let verdicts = all.diagram(next.index)?;
    let next = PendingOperations::new(plan, next);
    Ok(Example::new(&next, &verdicts, next.crash_free(next.floor), next.floor))
}

/// One segment's red states, while they are shared out.
struct Sorter<'a> {
    diagnosis: &'a mut Diagnosis,
    pending: &'a PendingOperations<'a>,
    verdicts: &'a Diagram,
    asked: Option<Vec<u32>>,
    left: States,
    overtaken: States,
    stop: &'a Stop,
}

impl Sorter<'_> {
    fn assign(&mut self, index: usize) -> Result<(), ExplainError> {
        if self.stop.requested() {
            return Err(ExplainError::Stopped);
        }
        let cause = &mut self.diagnosis.causes[index];
        let Some(shown) = cause.shown_by(self.pending) else { return Ok(()) };
        let taken = self.left.and(&shown);
        self.left = self.left.without(&shown);
        cause.red += taken.count();
        taken.by_verdict(self.verdicts).iter().for_each(|(verdict, count)| cause.count(verdict, count));
        if let CauseKind::Overtaken { .. } = cause.kind {
            self.overtaken = taken.clone().or(&self.overtaken);
        }
        if let Some(mask) = self.asked.as_ref().filter(|mask| taken.has(mask)) {
            let reduced = self.pending.crash_points().into_iter().find_map(|point| {
                let want = |event| if event < point { WantedFate::AsOrPersisted } else { WantedFate::Absent };
                Example::new(self.pending, self.verdicts, self.pending.example(&taken, mask, want)?, point)
            });
            self.diagnosis.asked = reduced.map(|example| (index, example));
        }
        Ok(())
    }

    fn add(&mut self, kind: CauseKind, example: Example) -> Result<(), ExplainError> {
        self.diagnosis.causes.push(Cause {
            kind,
            red: Count::ZERO,
            by_bit: BTreeMap::new(),
            exits: BTreeSet::new(),
            example,
        });
        self.assign(self.diagnosis.causes.len() - 1)
    }

    /// Each run of crash points at which the program's own state is red.
    fn find_crash_free(&mut self, left_out: Option<Example>) -> Result<(), ExplainError> {
        let (points, PendingOperations { plan, segment, .. }) = (self.pending.crash_points(), self.pending);
        let last = points.len() - 1;
        let mask = |at: usize| self.pending.crash_free(points[at]);
        let ends_green = left_out.as_ref().is_some_and(|next| !next.verdict.is_red());
        // After a mark, more is asked of the same image. So its red says nothing of this segment, unless it shows no version.
        let is_red_here = |next: &Example| {
            plan.segments[next.segment].marks == segment.marks
                || matches!(next.verdict.recoveries[0], Recovery::Commands { dump: Some(_), version: None, .. })
        };
        let left_out = left_out.filter(|next| !ends_green && is_red_here(next));
        let is_red = |at: &usize| self.left.has(&mask(*at)) || *at == last && left_out.is_some();
        let red: Vec<_> = (0..=last).filter(is_red).collect();
        for run in red.chunk_by(|at, next| at + 1 == *next) {
            let first = run[0];
            let end = run[run.len() - 1] + 1;
            let operations = points[first.max(1)..=last.min(end)].iter().map(|point| point - 1).collect();
            let is_green =
                |at| self.verdicts.get(&mask(at)).verdict().map_or(at == last && ends_green, |it| !it.is_red());
            let opens = first > 0;
            let closes = end <= last;
            let until = (closes && is_green(end)).then(|| points[end] - 1);
            let kind = CauseKind::CrashFree { segment: segment.index, operations, opens, closes, until };
            let example = Example::new(self.pending, self.verdicts, mask(first), points[first]);
            if let Some(example) = example.or(left_out.clone()) {
                self.add(kind, example)?;
            }
        }
        Ok(())
    }

    fn find_torn(&mut self) -> Result<(), ExplainError> {
        let follows_pending = |point: &usize| point.checked_sub(1).is_some_and(|last| self.pending.has(last));
        for point in self.pending.crash_points().into_iter().filter(follows_pending) {
            let want = |event: usize| match (event + 1).cmp(&point) {
                Ordering::Less => WantedFate::Persisted,
                Ordering::Equal if self.pending.plan.lingers(event) => WantedFate::Persisted,
                Ordering::Equal => WantedFate::Any,
                Ordering::Greater => WantedFate::Absent,
            };
            let mask = self.pending.least_missing(&self.left, &[], want);
            if let Some(example) = mask.and_then(|mask| Example::new(self.pending, self.verdicts, mask, point)) {
                self.add(CauseKind::Torn(point - 1), example)?;
            }
        }
        Ok(())
    }

    /// As torn writes are found, but with any operation missing too that no barrier covers.
    fn find_lingering(&mut self) -> Result<(), ExplainError> {
        let PendingOperations { plan, segment, .. } = self.pending;
        if !segment.pending.iter().any(|event| plan.lingers(*event)) {
            return Ok(());
        }
        for point in self.pending.crash_points() {
            let want = |event: usize| match (event + 1).cmp(&point) {
                Ordering::Less if !plan.lingers(event) => WantedFate::Persisted,
                Ordering::Greater => WantedFate::Absent,
                _ => WantedFate::Any,
            };
            while let Some(mask) = self.pending.example(&self.left, &[], want)
                && let Some(example) = Example::new(self.pending, self.verdicts, mask, point)
                && let Some(&event) = example.missing.iter().rfind(|event| plan.lingers(**event))
            {
                let kind = if plan.is_abandoned(event) { CauseKind::Abandoned } else { CauseKind::Discard };
                self.add(kind(event), example)?;
            }
        }
        Ok(())
    }

    fn find_overtaken(&mut self) -> Result<(), ExplainError> {
        let points = self.pending.crash_points();
        loop {
            let until = |point: usize| move |event| if event < point { WantedFate::Any } else { WantedFate::Absent };
            let has_none = |point: &usize| self.pending.least_missing(&self.left, &[], until(*point)).is_none();
            let example = points.get(points.partition_point(has_none)).and_then(|&point| {
                Example::new(self.pending, self.verdicts, self.pending.example(&self.left, &[], until(point))?, point)
            });
            let Some(example) = example else { return Ok(()) };
            let before = example.crash_after.unwrap_or(0);
            let Some(&missing) =
                example.missing.iter().rfind(|event| **event < before && !self.pending.plan.lingers(**event))
            else {
                unreachable!("a state that misses nothing before its last event has a cause that no barrier helps");
            };
            self.add(CauseKind::Overtaken { missing, fix: Fix::new(self.pending, missing, before) }, example)?;
        }
    }
}
