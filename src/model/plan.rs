//! Cuts a stream into segments, and numbers their states.

use super::Count;
use super::Fate;
use super::barriers::Coverage;
use super::crash_model::CrashModel;
use super::digest::Digest;
use super::digits::{Cut, Digits};
use super::history::History;
use super::image::{FileId, Image};
use super::limits::TooLarge;
use super::stream::{Barrier, Event, Scope, Stream};
use parking_lot::Mutex;
use std::ops::Range;
use std::sync::Arc;

/// The operations pending just before a cut. A cut that leaves no state of its own has no segment.
#[derive(Clone, Debug)]
pub struct Segment {
    pub index: usize,
    /// How many events precede its cut.
    pub cut: usize,
    /// The pending operations, as indices among the events, in issue order.
    pub pending: Vec<usize>,
    /// How many marks precede its cut.
    pub marks: usize,
    /// Set if state 0 is also the disk at moments with nothing pending, which have no state of their own:
    /// how many marks precede the earliest of them.
    pub settled_since: Option<usize>,
    pub first: Count,
    pub states: Count,
    /// The all-persisted state is left out, being the next segment's state 0.
    pub leaves_out_last: bool,
    /// Covers the base, the crash model and every event before the cut. Streams that start alike
    /// share their first identities.
    pub identity: Digest,
}

/// A stream under a crash model.
#[derive(Debug)]
pub struct Plan {
    pub stream: Stream,
    pub model: CrashModel,
    pub segments: Vec<Segment>,
    pub states: Count,
    /// Covers the whole stream and the model.
    pub identity: Digest,
    pub(super) history: History,
    /// Those of the segment that was last asked about, since a view asks again at every key.
    digits: Mutex<Option<(usize, Arc<Digits>)>>,
}

impl Segment {
    /// Each count of marks, below its own, with which the image of its state 0 was on disk too.
    pub fn earlier_marks(&self) -> Range<usize> {
        self.settled_since.unwrap_or(self.marks)..self.marks
    }
}

impl Plan {
    pub fn new(stream: Stream, model: CrashModel) -> Result<Self, TooLarge> {
        Self::metered(stream, model, |_, _| Ok(()))
    }

    /// Before each barrier and mark, `charge` is told how many operations or parts of them are pending and how many
    /// states there are so far, and may refuse to go on.
    pub fn metered<E: From<TooLarge>>(
        stream: Stream,
        model: CrashModel,
        mut charge: impl FnMut(usize, &Count) -> Result<(), E>,
    ) -> Result<Self, E> {
        let history = History::new(&stream, model)?;
        let identity = model.identity(&stream);
        let mut plan = Self {
            stream,
            model,
            segments: Default::default(),
            states: Default::default(),
            identity,
            history,
            digits: Default::default(),
        };
        let mut pending = Vec::new();
        let (mut marks, mut at) = (0, 0);
        let mut settled = None;
        while let Some(event) = plan.stream.events.get(at) {
            if pending.is_empty() {
                settled.get_or_insert(marks);
            }
            let mut end = at + 1;
            match event {
                Event::Operation(_) => pending.push(at),
                Event::Mark(_) => {
                    charge(plan.weight(&pending), &plan.states)?;
                    plan.cut(at, pending.clone(), (marks, &mut settled), pending.is_empty());
                    marks += 1;
                }
                Event::Barrier(_) => {
                    end = at;
                    while let Some(Event::Barrier(_)) = plan.stream.events.get(end) {
                        charge(plan.weight(&pending), &plan.states)?;
                        end += 1;
                    }
                    let before = pending.clone();
                    pending.retain(|event| plan.history.durable_at[*event] >= end);
                    plan.cut(at, before, (marks, &mut settled), pending.is_empty());
                }
            }
            plan.identity = plan.stream.events[at..end].iter().fold(plan.identity, |so_far, event| event.after(so_far));
            at = end;
        }
        plan.cut(at, pending, (marks, &mut settled), false);
        Ok(plan)
    }

    /// The segment that holds a state number.
    pub fn locate(&self, state: &Count) -> Option<&Segment> {
        let after = self.segments.partition_point(|segment| segment.first <= *state);
        (*state < self.states).then(|| &self.segments[after - 1])
    }

    /// The image with every operation among the first `events` events persisted.
    pub fn crash_free(&self, events: usize) -> Image {
        let waypoints = &self.history.waypoints;
        let (from, image) = waypoints[waypoints.partition_point(|(at, _)| *at <= events) - 1].clone();
        image.after(&self.stream.events[from..events])
    }

    pub fn digits(&self, segment: &Segment) -> Arc<Digits> {
        let last = || self.digits.lock();
        if let Some((_, digits)) = last().as_ref().filter(|(index, _)| *index == segment.index) {
            return digits.clone();
        }
        let digits = Arc::new(self.before(segment.cut, &segment.pending).digits());
        *last() = Some((segment.index, digits.clone()));
        digits
    }

    /// The fewest events that precede a crash in this segment.
    pub fn earliest_crash(&self, segment: &Segment) -> usize {
        let digits = self.digits(segment);
        let happened = |at: &usize| match self.stream.events[*at] {
            Event::Operation(_) => {
                segment.pending.binary_search(at).ok().is_none_or(|place| digits.operations[place].is_partly_durable())
            }
            Event::Barrier(_) => false,
            Event::Mark(_) => true,
        };
        (0..segment.cut).rfind(happened).map_or(0, |at| at + 1)
    }

    /// The fewest events that precede a crash that leaves this state. A later operation was not lost, but never made.
    pub fn crash_point(&self, segment: &Segment, mask: &[u32]) -> usize {
        let digits = self.digits(segment);
        let last = digits.operations.iter().rfind(|it| it.fate(mask) != Fate::Absent);
        last.map_or(0, |it| it.event + 1).max(self.earliest_crash(segment))
    }

    /// Those of a segment's operations that an `fsync` just before an event would make durable.
    pub fn covered_by_sync(&self, segment: &Segment, file: FileId, before: usize) -> Vec<usize> {
        let coverage = self.coverage(&Barrier { scope: Scope::File(file), called_after: before });
        let mut covered = coverage.operations((&self.stream, self.model), &segment.pending, |_| false);
        covered.retain(|event| !self.lingers(*event));
        covered
    }

    /// The last event that an `fsync` must follow if it is to cover these operations, which are in order.
    pub fn earliest_sync(&self, file: FileId, covered: &[usize]) -> usize {
        let link = covered.iter().rfind(|event| self.model.chains(&self.stream.operation(**event).change));
        let sync_after = |event: usize| self.coverage(&Barrier { scope: Scope::File(file), called_after: event + 1 });
        let link = link.filter(|link| sync_after(**link).commits <= **link);
        link.and_then(|link| self.history.journal.next_change(file, *link)).max(covered.last().copied()).unwrap_or(0)
    }

    /// Whether no barrier makes an operation durable: it is a discard, or [abandoned](Self::is_abandoned).
    pub fn lingers(&self, event: usize) -> bool {
        self.model.splits() && self.stream.operation(event).change.is_discard() || self.is_abandoned(event)
    }

    /// Whether an operation is a write that a failed sync has given up on.
    pub fn is_abandoned(&self, event: usize) -> bool {
        self.history.abandoned.contains(&event)
    }

    pub(super) fn coverage(&self, barrier: &Barrier) -> Coverage {
        Coverage::new(&self.stream, self.model, &self.history.journal, barrier)
    }

    fn before<'a>(&'a self, at: usize, pending: &'a [usize]) -> Cut<'a> {
        Cut { stream: &self.stream, model: self.model, history: &self.history, pending, at }
    }

    fn weight(&self, pending: &[usize]) -> usize {
        pending.iter().map(|event| self.history.parts.of(*event).len().max(1)).sum()
    }

    fn cut(
        &mut self,
        cut: usize,
        pending: Vec<usize>,
        (marks, settled): (usize, &mut Option<usize>),
        leaves_out_last: bool,
    ) {
        let states = self.before(cut, &pending).radices().product() - u32::from(leaves_out_last);
        if states != Count::ZERO {
            let first = self.states.clone();
            self.states += &states;
            let index = self.segments.len();
            let identity = Digest::of(&(self.identity, leaves_out_last));
            let settled_since = settled.take();
            self.segments.push(Segment {
                index,
                cut,
                pending,
                marks,
                settled_since,
                first,
                states,
                leaves_out_last,
                identity,
            });
        }
    }
}
