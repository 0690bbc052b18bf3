//! One pass over a stream, which learns what each operation changes and when it becomes durable.

use super::abandoned::AbandonedPages;
use super::barriers::{ChangeTimes, Coverage};
use super::contents::Contents;
use super::crash_model::{CrashModel, Tear};
use super::image::{FileId, Image};
use super::limits::{MAX_CARRIED, MAX_DIGITS, MAX_EVENTS, TooLarge};
use super::parts::{Splitter, WriteParts};
use super::sizes::Sizes;
use super::stream::{Barrier, Change, Data, Event, NEVER, Operation, Scope, Stream, WriteKind};
use rustc_hash::FxHashSet;
use std::ops::Range;

/// How many crash-free images are kept along the stream, so that a prepared segment starts near its segment.
const WAYPOINTS: usize = 32;

#[derive(Debug, Default)]
pub(super) struct History {
    /// For each operation, the barrier after which it is no longer pending.
    pub durable_at: Vec<usize>,
    pub sizes: Sizes,
    /// Empty unless the model splits operations.
    pub parts: WriteParts,
    pub journal: ChangeTimes,
    /// The growth that an `msync` makes durable of writes that stay pending whole, in the order of the barriers.
    pub growth: Vec<Growth>,
    /// The writes that a failed sync has kept from a later barrier, or from the disk for good.
    pub abandoned: FxHashSet<usize>,
    /// Crash-free images, each with the number of events in it.
    pub waypoints: Vec<(usize, Image)>,
}

#[derive(Debug)]
pub(super) struct Growth {
    pub barrier: usize,
    pub called_after: usize,
    pub file: FileId,
    pub size: u64,
}

struct HistoryBuilder<'a> {
    stream: &'a Stream,
    model: CrashModel,
    history: History,
    image: Image,
    pending: Vec<usize>,
    /// The inodes that the base names. Any other is created by its first name.
    existing: FxHashSet<FileId>,
    abandoned: AbandonedPages,
}

impl History {
    pub fn new(stream: &Stream, model: CrashModel) -> Result<Self, TooLarge> {
        if stream.events.len() > MAX_EVENTS {
            return Err(TooLarge::Events);
        }
        let image = Image::new(stream.base.clone());
        let existing = image.files().flat_map(|it| image.entries(it).values().copied()).collect();
        let durable_at = vec![NEVER; stream.events.len()];
        let waypoints = vec![(0, image.clone())];
        let history = Self { durable_at, waypoints, ..Self::default() };
        let (pending, abandoned) = Default::default();
        let mut replay = HistoryBuilder { stream, model, history, image, pending, existing, abandoned };
        let stride = stream.events.len().div_ceil(WAYPOINTS).max(256);
        let mut carried = 0;
        for (at, event) in stream.events.iter().map(Some).chain([None]).enumerate() {
            if let Some(Event::Operation(operation)) = event {
                replay.operate(at, operation)?;
            } else {
                carried += replay.weigh(at)?;
                if carried > MAX_CARRIED {
                    return Err(TooLarge::Carried { event: at });
                } else if let Some(Event::Barrier(barrier)) = event {
                    replay.settle(at, barrier);
                }
            }
            if event.is_some() && (at + 1) % stride == 0 {
                replay.history.waypoints.push((at + 1, replay.image.clone()));
            }
        }
        replay.keep_back(&mut replay.pending.clone());
        Ok(replay.history)
    }

    pub fn grows(&self, event: usize) -> bool {
        self.sizes.of(event).is_some_and(|it| it.to() > it.from)
    }
}

impl HistoryBuilder<'_> {
    /// What a cut before this event carries.
    fn weigh(&self, at: usize) -> Result<u64, TooLarge> {
        let History { parts, sizes, .. } = &self.history;
        let operations = self.pending.len() as u64;
        let sectors = |&event: &usize| match &self.stream.operation(event).change {
            Change::Write { data, .. } => data.length().div_ceil(self.model.sector_bytes.into()),
            _ => 1,
        };
        let (digits, carried) = match self.model.tear {
            _ if self.model.splits() => {
                let digits = operations.max(parts.pending);
                (digits, digits.max(sizes.pending_stops))
            }
            Tear::Sectors => (self.pending.iter().map(sectors).fold(0, u64::saturating_add), operations),
            _ => (operations, operations),
        };
        if digits > MAX_DIGITS { Err(TooLarge::Digits { event: at, digits }) } else { Ok(carried) }
    }

    fn operate(&mut self, at: usize, operation: &Operation) -> Result<(), TooLarge> {
        self.pending.push(at);
        self.abandoned.rewrite(self.model, &operation.change);
        let file = operation.change.inode();
        let size = |image: &Image| image.contents(file).map_or(0, Contents::size);
        let from = size(&self.image);
        let allocates = self.note(at, &operation.change)?;
        operation.effects().iter().for_each(|effect| self.image.apply(effect.file, &effect.action));
        let to = size(&self.image);
        let History { sizes, journal, .. } = &mut self.history;
        let is_write = matches!(operation.change, Change::Write { .. });
        if from != to {
            sizes.change(file, at, [from, to], !is_write);
        }
        if from != to || allocates || !matches!(operation.change, Change::Write { kind: WriteKind::Mapped, .. }) {
            journal.note(file, at, from != to || allocates);
        }
        if let Change::Write { offset, data: Data::Bytes(bytes), kind, .. } = &operation.change
            && self.model.splits()
            && sizes.pending_stops > 0
        {
            let page_bytes = self.model.page_bytes();
            let end = offset + bytes.len() as u64;
            // Growth dirties the page in which the file ended, too.
            let ends = self.model.pages(&(*offset..end)).map(|page| (page + 1) * page_bytes);
            for stop in (to > from).then(|| from.next_multiple_of(page_bytes)).into_iter().chain(ends) {
                sizes.may_stop_at(file, if kind.is_cached() { stop } else { stop.min(end) }, at);
            }
        }
        Ok(())
    }

    /// Looks at the image before a change. Returns whether the change gives its file new blocks.
    fn note(&mut self, at: usize, change: &Change) -> Result<bool, TooLarge> {
        let History { parts, journal, .. } = &mut self.history;
        let model = self.model;
        let file = change.inode();
        match (change, self.image.contents(file)) {
            (Change::Names { bindings, .. }, _) => {
                for binding in bindings {
                    let unbound = self.image.entries(binding.directory).get(&binding.name);
                    unbound.into_iter().for_each(|inode| journal.note(*inode, at, false));
                    binding.target.into_iter().for_each(|inode| journal.note(inode, at, self.existing.insert(inode)));
                }
            }
            (Change::Resize { size, .. }, Some(old)) if model.splits() && *size < old.size() => {
                Splitter { parts, model, file, event: at, old }.truncate(*size);
            }
            (Change::Write { offset, data, kind, .. }, Some(old)) => {
                let bytes = *offset..offset + data.length();
                if model.splits() && !bytes.is_empty() {
                    split(Splitter { parts, model, file, event: at, old }, &bytes, data, *kind)?;
                }
                let page = |page: u64| page * model.page_bytes()..(page + 1) * model.page_bytes();
                let is_hole = |number| old.extents(page(number)).next().is_none();
                return Ok(matches!(data, Data::Bytes(_)) && model.pages(&bytes).any(is_hole));
            }
            _ => {}
        }
        Ok(false)
    }

    /// Takes out of some operations those that have an abandoned page.
    fn keep_back(&mut self, events: &mut Vec<usize>) {
        let is_held =
            |event: &mut usize| self.abandoned.holds_part_of(self.model, &self.stream.operation(*event).change);
        self.history.abandoned.extend(events.extract_if(.., is_held));
    }

    fn settle(&mut self, at: usize, barrier: &Barrier) {
        let (stream, model) = (self.stream, self.model);
        if let Scope::Failed(file, bytes) = &barrier.scope {
            let earlier = self.pending.iter().filter(|event| **event < barrier.called_after);
            let changes = earlier.map(|event| &stream.operation(*event).change);
            let own = changes.filter(|change| file.is_none_or(|file| file == change.inode()));
            return own.for_each(|change| self.abandoned.abandon(model, change, bytes));
        }
        let mut coverage = Coverage::new(stream, model, &self.history.journal, barrier);
        coverage.spare_overwrites((stream, model), &self.pending, |event| self.history.sizes.is_pending(event));
        let mut covered = coverage.operations((stream, model), &self.pending, |event| self.history.grows(event));
        self.keep_back(&mut covered);
        let History { durable_at, sizes, parts, growth, .. } = &mut self.history;
        let size = |file| self.image.contents(file).map_or(0, Contents::size);
        sizes.settle(&coverage, at, |file| self.abandoned.size_reached(model, file, size(file)));
        if model.splits() {
            parts.settle(model, &coverage, &self.abandoned, at);
            for &event in &covered {
                if let Change::Write { file, offset, data, kind } = &stream.operation(event).change
                    && *kind != WriteKind::Discard
                {
                    parts.hide(model, *file, (event, *offset..offset + data.length()), at);
                }
            }
            covered.retain(|event| !parts.is_pending(*event) && !sizes.is_pending(*event));
        } else if let Scope::Range(file, _) = barrier.scope {
            let of_file = self.pending.iter().filter(|event| stream.operation(**event).change.inode() == file);
            let size = of_file.rev().find_map(|event| sizes.of(*event)?.durable(at + 1));
            growth.extend(size.map(|size| Growth { barrier: at, called_after: barrier.called_after, file, size }));
        }
        covered.into_iter().for_each(|event| durable_at[event] = at);
        self.pending.retain(|event| durable_at[*event] == NEVER);
    }
}

fn split(mut splitter: Splitter, bytes: &Range<u64>, data: &Data, kind: WriteKind) -> Result<(), TooLarge> {
    let Splitter { model, event, old, .. } = splitter;
    let pages = model.pages(bytes);
    let mut new = old.slice(pages.start * model.page_bytes()..pages.end * model.page_bytes());
    match data {
        Data::Bytes(data) => new.write(bytes.start, data.clone()),
        Data::Zeros(_) => new.clear(bytes.clone()),
    }
    for page in splitter.pages_of(bytes, data, kind).into_iter().flatten() {
        splitter.write(page, bytes, kind, &new);
        if splitter.parts.pending > MAX_DIGITS {
            return Err(TooLarge::Digits { event: event + 1, digits: splitter.parts.pending });
        }
    }
    Ok(())
}
