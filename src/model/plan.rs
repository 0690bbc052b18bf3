//! Cuts a stream into segments, and numbers their states.

use super::{
    Barrier, Change, Count, CrashModel, Digest, Event, Image, Landing, NameModel, Radices, Scope, Stream, Tear,
    digits::{self, When},
};
use std::collections::BTreeSet;

/// A segment with more digits than this is refused: its counts alone would take minutes.
const MAX_DIGITS: u64 = 1 << 16;

/// The most operations, barriers and marks in a stream.
pub const MAX_EVENTS: usize = 4_000_000;

/// The most pending operations, summed over all barriers and marks. Each segment lists its own, so a long
/// stream that never syncs costs the square of its length.
const MAX_CARRIED: usize = 20_000_000;

/// How many crash-free images are kept along the stream, so that a scene starts near its segment.
const WAYPOINTS: usize = 32;

#[derive(Debug, thiserror::Error)]
pub enum TooLarge {
    #[error(
        "{digits} writes or sectors are pending at once before event {event}, and the limit is {MAX_DIGITS}; \
         a coarser --tear or a larger --sector gives fewer"
    )]
    Digits { event: usize, digits: u64 },
    #[error("the stream has more than {MAX_EVENTS} operations, barriers and marks, which is the limit")]
    Events,
    #[error(
        "by event {event}, operations that are never synced have been carried past barriers and marks more than \
         {MAX_CARRIED} times, which is the limit; --ignore such files, or narrow the marks with --mark"
    )]
    Carried { event: usize },
}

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
    extending: BTreeSet<usize>,
    waypoints: Vec<(usize, Image)>,
}

impl Plan {
    pub fn new(stream: Stream, model: CrashModel) -> Result<Self, TooLarge> {
        Self::metered(stream, model, |_, _| Ok(()))
    }

    /// Before each barrier and mark, `charge` is told how many operations are pending and how many
    /// states there are so far, and may refuse to go on.
    pub fn metered<E: From<TooLarge>>(
        stream: Stream,
        model: CrashModel,
        mut charge: impl FnMut(usize, &Count) -> Result<(), E>,
    ) -> Result<Self, E> {
        let (extending, waypoints, identity) = (BTreeSet::new(), Vec::new(), Digest([0; 32]));
        let mut plan =
            Self { stream, model, segments: Vec::new(), states: Count::ZERO, identity, extending, waypoints };
        plan.refuse_excess()?;
        (plan.extending, plan.waypoints) = replay(&plan.stream);
        plan.identity = Digest::of(&(&plan.stream.base, model));
        let (mut pending, mut marks, mut at) = (Vec::new(), 0, 0);
        let mut settled = None;
        while let Some(event) = plan.stream.events.get(at) {
            if pending.is_empty() {
                settled.get_or_insert(marks);
            }
            let mut end = at + 1;
            match event {
                Event::Operation(_) => pending.push(at),
                Event::Mark(_) => {
                    charge(pending.len(), &plan.states)?;
                    plan.cut(at, pending.clone(), (marks, &mut settled), pending.is_empty());
                    marks += 1;
                }
                Event::Barrier(_) => {
                    let before = pending.clone();
                    end = at;
                    while let Some(Event::Barrier(barrier)) = plan.stream.events.get(end) {
                        charge(pending.len(), &plan.states)?;
                        plan.settle(barrier, &mut pending);
                        end += 1;
                    }
                    plan.cut(at, before, (marks, &mut settled), pending.is_empty());
                }
            }
            for event in &plan.stream.events[at..end] {
                plan.identity = match event {
                    Event::Operation(operation) => Digest::of(&(plan.identity, 0u8, &operation.change)),
                    other => Digest::of(&(plan.identity, other)),
                };
            }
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
        let nearest = self.waypoints.partition_point(|(at, _)| *at <= events) - 1;
        let (from, mut image) = self.waypoints[nearest].clone();
        self.stream.events[from..events].iter().for_each(|event| persist(&mut image, event));
        image
    }

    pub fn digits(&self, pending: &[usize]) -> (Radices, Vec<Landing>) {
        digits::assign(&self.stream, self.model, &self.extending, pending)
    }

    /// Only counts, so that a refusal comes before any hashing or large arithmetic.
    fn refuse_excess(&self) -> Result<(), TooLarge> {
        if self.stream.events.len() > MAX_EVENTS {
            return Err(TooLarge::Events);
        }
        let digits_of = |&event: &usize| match &self.stream.operation(event).change {
            Change::Write { data, .. } if self.model.tear == Tear::Sectors => {
                data.length().div_ceil(self.model.sector_bytes.into())
            }
            _ => 1,
        };
        let (mut pending, mut digits, mut carried) = (Vec::new(), 0u64, 0);
        for (at, event) in self.stream.events.iter().map(Some).chain([None]).enumerate() {
            if let Some(Event::Operation(_)) = event {
                pending.push(at);
                digits = digits.saturating_add(digits_of(&at));
                continue;
            }
            carried += pending.len();
            if digits > MAX_DIGITS {
                return Err(TooLarge::Digits { event: at, digits });
            } else if carried > MAX_CARRIED {
                return Err(TooLarge::Carried { event: at });
            } else if let Some(Event::Barrier(barrier)) = event {
                self.settle(barrier, &mut pending);
                digits = pending.iter().map(digits_of).sum();
            }
        }
        Ok(())
    }

    fn cut(
        &mut self,
        cut: usize,
        pending: Vec<usize>,
        (marks, settled): (usize, &mut Option<usize>),
        leaves_out_last: bool,
    ) {
        let states = self.digits(&pending).0.product() - u32::from(leaves_out_last);
        if states != Count::ZERO {
            let first = self.states.clone();
            self.states += &states;
            let (index, identity) = (self.segments.len(), Digest::of(&(self.identity, leaves_out_last)));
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

    /// Removes from `pending` what a barrier makes durable.
    pub fn settle(&self, barrier: &Barrier, pending: &mut Vec<usize>) {
        let change = |event: usize| &self.stream.operation(event).change;
        let covered = |event: usize| event < barrier.called_after && self.covers(&barrier.scope, event, change(event));
        // A chain lands in order, so a durable link takes the earlier ones with it.
        let chained = |event: usize| digits::in_chain(self.model, change(event));
        let last_link = pending.iter().copied().rfind(|&event| chained(event) && covered(event));
        pending.retain(|&event| !(covered(event) || chained(event) && Some(event) < last_link));
    }

    fn covers(&self, scope: &Scope, event: usize, change: &Change) -> bool {
        match (scope, change) {
            (Scope::Everything, _) => true,
            (Scope::Operation(only), _) => *only == event,
            (_, Change::Names { .. }) if self.model.names == NameModel::Ordered => true,
            (Scope::File(synced), Change::Names { bindings, .. }) => {
                bindings.last().is_some_and(|binding| binding.directory == *synced)
            }
            (
                Scope::File(synced),
                Change::Write { file, .. } | Change::Resize { file, .. } | Change::Extend { file, .. },
            ) => synced == file,
            (Scope::Range(synced, range), Change::Write { file, offset, data, .. }) => {
                synced == file && range.start <= *offset && offset + data.length() <= range.end
            }
            (Scope::Range(..), _) => false,
        }
    }
}

fn persist(image: &mut Image, event: &Event) {
    if let Event::Operation(operation) = event {
        for effect in digits::whole(&operation.change, When::Always) {
            image.apply(effect.file, &effect.action);
        }
    }
}

/// Runs the stream with no crash, to find the writes that extend their file and to keep waypoints.
fn replay(stream: &Stream) -> (BTreeSet<usize>, Vec<(usize, Image)>) {
    let stride = stream.events.len().div_ceil(WAYPOINTS).max(256);
    let mut image = Image::new(stream.base.clone());
    let (mut extending, mut waypoints) = (BTreeSet::new(), vec![(0, image.clone())]);
    for (at, event) in stream.events.iter().enumerate() {
        if let Event::Operation(operation) = event
            && let Change::Write { file, offset, data, .. } = &operation.change
            && image.contents(*file).is_some_and(|contents| offset + data.length() > contents.size())
        {
            extending.insert(at);
        }
        persist(&mut image, event);
        if (at + 1) % stride == 0 {
            waypoints.push((at + 1, image.clone()));
        }
    }
    (extending, waypoints)
}
