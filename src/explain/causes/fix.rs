//! A barrier that a stream lacks: which states it would remove, and the stream with it added.

use super::error::ExplainError;
use super::pending::{PendingOperations, WantedFate};
use super::states::States;
use crate::model::{Barrier, Change, Event, FileId, Plan, Scope, Stream};
use crate::search::Stop;

/// A sync of one file or directory, or a flush of one device.
#[derive(Clone, Debug)]
pub struct Fix {
    pub file: FileId,
    /// The operation or mark that it goes just before.
    pub before: usize,
    /// The last operation that it must follow.
    pub after: usize,
    /// The operations that it is to make durable, in order.
    pub covers: Vec<usize>,
}

impl Fix {
    /// The narrowest barrier that makes `missing` durable before another event.
    pub(super) fn new(pending: &PendingOperations, missing: usize, before: usize) -> Self {
        let file = pending.plan.stream.operation(missing).change.inode();
        let covers = pending.plan.covered_by_sync(pending.segment, file, before);
        Self { file, before, after: pending.plan.earliest_sync(file, &covers), covers }
    }

    /// Whether it comes no later than another, and still covers all that the other is to.
    pub fn does_for(&self, other: &Self) -> bool {
        self.file == other.file && (other.after + 1..=other.before).contains(&self.before)
    }

    /// Moves it to its earliest right place: ahead of a rename or link of its file. Where states are unjudged, any
    /// event may be the one that it must precede, so it goes straight after the run of changes that it is to cover.
    pub(super) fn hasten(&mut self, plan: &Plan, is_all_judged: bool) {
        let change = |event: usize| match &plan.stream.events[event] {
            Event::Operation(operation) => Some(&operation.change),
            _ => None,
        };
        let mut between =
            (self.after + 1..self.before).filter(|at| !matches!(plan.stream.events[*at], Event::Barrier(_)));
        let names_it = |event: &usize| {
            matches!(change(*event), Some(Change::Names { bindings, .. })
                if bindings.iter().any(|binding| binding.target == Some(self.file)))
        };
        let ends_the_run = |event: &usize| change(*event).is_none_or(|change| change.inode() != self.file);
        let next = if is_all_judged { between.find(names_it) } else { between.find(ends_the_run) };
        self.before = next.unwrap_or(self.before);
        if !is_all_judged {
            self.covers.extend((self.after + 1..self.before).filter(|event| change(*event).is_some()));
            self.after = self.covers.iter().copied().fold(self.after, usize::max);
        }
    }

    /// The states of a segment that could no longer come about. None where it changes nothing.
    pub(super) fn removes(&self, pending: &PendingOperations) -> Option<States> {
        if self.before >= pending.segment.cut || !self.covers.iter().any(|event| pending.has(*event)) {
            return None;
        }
        let mut kept = pending.all(&self.covers, WantedFate::Persisted);
        if self.before >= pending.floor {
            kept = kept
                .or(&pending.such_that(|event| if event < self.before { WantedFate::Any } else { WantedFate::Absent }));
        }
        Some(kept.complement())
    }
}

/// One segment's red states, and those of them that a barrier is advised for.
pub(super) struct Reds<'a> {
    pub pending: PendingOperations<'a>,
    pub all: States,
    pub overtaken: States,
}

/// Drops each barrier without which the others still remove the overtaken states. Then cuts what each covers down to
/// the least that removes the same red states.
pub(super) fn narrow(mut fixes: Vec<Fix>, reds: &[Reds], stop: &Stop) -> Result<Vec<Fix>, ExplainError> {
    for cutting in [false, true] {
        for at in (0..fixes.len()).rev() {
            if stop.requested() {
                return Err(ExplainError::Stopped);
            }
            let mut fix = fixes.remove(at);
            let alone = reds.iter().filter_map(|Reds { pending, all, overtaken }| {
                let mut own = if cutting { all } else { overtaken }.and(&fix.removes(pending)?);
                for other in &fixes {
                    if own.is_empty() {
                        return None;
                    }
                    own = other.removes(pending).map(|removed| own.without(&removed)).unwrap_or(own);
                }
                (!own.is_empty()).then_some((pending, own))
            });
            let alone: Vec<_> = alone.collect();
            if alone.is_empty() {
                continue;
            }
            if cutting {
                let too_early = |last: &usize| {
                    let covered = &fix.covers[..fix.covers.partition_point(|event| event <= last)];
                    alone.iter().any(|(pending, own)| !own.and(&pending.all(covered, WantedFate::Persisted)).is_empty())
                };
                fix.covers.truncate(fix.covers.partition_point(too_early) + 1);
                fix.after = alone[0].0.plan.earliest_sync(fix.file, &fix.covers);
            }
            fixes.insert(at, fix);
        }
    }
    fixes.sort_by_key(|fix| (fix.before, fix.after));
    Ok(fixes)
}

/// A stream with barriers added.
pub struct FixedStream {
    pub stream: Stream,
    /// Where each event of the original is now.
    moved: Vec<usize>,
}

impl FixedStream {
    pub fn new(original: &Stream, fixes: &[Fix]) -> Self {
        let mut stream = Stream::new(original.base.clone());
        let mut moved = Vec::<usize>::new();
        let count = |moved: &[usize], events: usize| events.checked_sub(1).map_or(0, |last| moved[last] + 1);
        for (at, event) in original.events.iter().enumerate() {
            fixes.iter().filter(|fix| fix.before == at).for_each(|fix| stream.barrier(Scope::File(fix.file)));
            moved.push(stream.events.len());
            let mut event = event.clone();
            if let Event::Barrier(Barrier { scope, called_after }) = &mut event {
                *called_after = count(&moved, at.min(*called_after));
                if let Scope::Operation(only) | Scope::OperationAndAttributes(only) = scope {
                    *only = moved.get(*only).copied().unwrap_or(usize::MAX);
                }
            }
            stream.events.push(event);
        }
        Self { stream, moved }
    }

    /// How many events there now are up to the last of the original's first `events`.
    pub fn events_now(&self, events: usize) -> usize {
        events.min(self.moved.len()).checked_sub(1).map_or(0, |last| self.moved[last] + 1)
    }

    /// A barrier for this stream, as one for the original.
    pub fn in_original(&self, Fix { file, before, after, covers }: &Fix) -> Fix {
        let back = |event: &usize| self.moved.partition_point(|moved| moved < event);
        Fix { file: *file, before: back(before), after: back(after), covers: covers.iter().map(back).collect() }
    }
}
