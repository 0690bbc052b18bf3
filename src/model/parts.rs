//! Splits writes and truncations into the parts that land on their own, and notes when each becomes durable.
//!
//! A part lies in one page. Under `pages`, one that would change no byte of any state is left out.

use super::abandoned::AbandonedPages;
use super::barriers::Coverage;
use super::contents::Contents;
use super::crash_model::{CrashModel, Tear};
use super::digest::Digest;
use super::image::FileId;
use super::stream::{Data, NEVER, WriteKind};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Debug)]
pub(super) struct WritePart {
    pub event: usize,
    pub bytes: Range<u64>,
    pub role: Role,
    pub form: Form,
    /// The barrier that makes it durable.
    pub until: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Write,
    /// No barrier covers it. It matters until a durable write hides it.
    Discard,
    /// A truncation's zeroing of the rest of the page in which the file now ends.
    Tail,
    /// A page that the pending truncation `after` dropped is all zeros when a write brings it back.
    Fresh {
        after: usize,
    },
}

#[derive(Debug)]
pub(super) enum Form {
    /// It has a digit of its own, and may tear at this byte.
    Alone { middle: Option<u64> },
    /// It is the next version of a cached page, and changes these sectors.
    Version(Box<[SectorChange]>),
}

#[derive(Debug)]
pub(super) struct SectorChange {
    /// The part's own bytes in the sector.
    pub bytes: Range<u64>,
    /// Of all the sector's contents.
    pub before: Digest,
    pub after: Digest,
}

#[derive(Debug, Default)]
pub(super) struct WriteParts {
    /// In the order of their events.
    all: Vec<WritePart>,
    files: FxHashMap<FileId, Dirty>,
    pub pending: u64,
}

/// What is not yet durable in one file.
#[derive(Debug, Default)]
struct Dirty {
    /// The parts of each page, as indices.
    pages: BTreeMap<u64, Vec<usize>>,
    truncations: Vec<Truncation>,
}

#[derive(Debug)]
struct Truncation {
    event: usize,
    /// The first page that it drops, and what those held. A page leaves when it is written again.
    first_page: u64,
    dropped: Contents,
}

/// One file's operation, with the file as it was before.
pub(super) struct Splitter<'a> {
    pub parts: &'a mut WriteParts,
    pub model: CrashModel,
    pub file: FileId,
    pub event: usize,
    pub old: &'a Contents,
}

impl WriteParts {
    pub fn of(&self, event: usize) -> &[WritePart] {
        let rest = &self.all[self.all.partition_point(|part| part.event < event)..];
        &rest[..rest.partition_point(|part| part.event == event)]
    }

    pub fn is_pending(&self, event: usize) -> bool {
        self.of(event).iter().any(|part| part.until == NEVER)
    }

    /// `at` is the barrier's own event.
    pub fn settle(&mut self, model: CrashModel, coverage: &Coverage, abandoned: &AbandonedPages, at: usize) {
        let files: Vec<_> = coverage.file.map_or_else(|| self.files.keys().copied().collect(), |file| vec![file]);
        for file in files.into_iter().filter(|file| !coverage.spared.contains(file)) {
            let covered = |part: &WritePart| {
                part.event < coverage.before
                    && part.role != Role::Discard
                    && !(part.role == Role::Write && abandoned.has(file, part.bytes.start / model.page_bytes()))
            };
            let Some(dirty) = self.files.get_mut(&file) else { continue };
            let is_covered = |it: &mut Truncation| it.event < coverage.before && coverage.size.is_some();
            for truncation in dirty.truncations.extract_if(.., is_covered).collect::<Vec<_>>() {
                // What it dropped can no longer come back.
                self.end(file, truncation.first_page..u64::MAX, at, |part| {
                    if let Role::Fresh { after } = part.role {
                        after <= truncation.event
                    } else {
                        part.event < truncation.event
                    }
                });
            }
            self.end(file, model.pages(&coverage.bytes), at, covered);
            if let Some(own) = coverage.own
                && let [first, .., last] | [first @ last] = self.of(own)
            {
                let pages = model.pages(&(first.bytes.start..last.bytes.end));
                self.end(file, pages, at, |part| part.event == own && covered(part));
            }
            if self.files.get(&file).is_some_and(|dirty| dirty.pages.is_empty() && dirty.truncations.is_empty()) {
                self.files.remove(&file);
            }
        }
    }

    /// Ends the discards under a write that has become durable.
    pub fn hide(&mut self, model: CrashModel, file: FileId, (write, bytes): (usize, Range<u64>), at: usize) {
        self.end(file, model.pages(&bytes), at, |part| {
            part.role == Role::Discard
                && part.event < write
                && bytes.start <= part.bytes.start
                && part.bytes.end <= bytes.end
        });
    }

    fn end(&mut self, file: FileId, pages: Range<u64>, at: usize, ends: impl Fn(&WritePart) -> bool) {
        let Some(dirty) = self.files.get_mut(&file) else { return };
        let is_clean = |_: &u64, parts: &mut Vec<usize>| {
            for index in parts.extract_if(.., |index| ends(&self.all[*index])).collect::<Vec<_>>() {
                self.all[index].until = at;
                self.pending -= 1;
            }
            parts.is_empty()
        };
        dirty.pages.extract_if(pages, is_clean).for_each(drop);
    }
}

impl Splitter<'_> {
    /// The pages in which a write may change something, in order.
    pub fn pages_of(&self, bytes: &Range<u64>, data: &Data, kind: WriteKind) -> Vec<Range<u64>> {
        let pages = self.model.pages(bytes);
        if matches!(data, Data::Bytes(_)) || self.model.tear == Tear::Sectors && kind != WriteKind::Discard {
            return vec![pages];
        }
        // Zeros may span terabytes.
        let extents = self.old.extents(bytes.clone()).map(|(at, data)| self.model.pages(&(at..at + data.len() as u64)));
        let dirty = self.parts.files.get(&self.file).into_iter().flat_map(|dirty| dirty.pages.range(pages.clone()));
        let mut runs: Vec<_> = extents.chain(dirty.map(|(page, _)| *page..page + 1)).collect();
        runs.sort_by_key(|run| run.start);
        runs.dedup_by(|next, kept| (next.start <= kept.end).then(|| kept.end = kept.end.max(next.end)).is_some());
        runs
    }

    /// `new` is the file after the write, at least in this page.
    pub fn write(&mut self, page: u64, written: &Range<u64>, kind: WriteKind, new: &Contents) {
        let whole = self.page(page);
        let bytes = whole.start.max(written.start)..whole.end.min(written.end);
        let role = if kind == WriteKind::Discard { Role::Discard } else { Role::Write };
        let is_by_sector = self.is_by_sector();
        let changes =
            if is_by_sector && role == Role::Write { Vec::new() } else { self.changes(&bytes, self.old, new) };
        let is_dirty = self.parts.files.get(&self.file).is_some_and(|dirty| dirty.pages.contains_key(&page));
        if kind.is_cached() && (is_by_sector || !changes.is_empty()) {
            self.freshen(page);
        }
        let sectors: Vec<_> = self.model.sectors(bytes.clone()).collect();
        // Over a part that is pending, a write matters even where it changes nothing.
        let matters = |part: &Range<u64>| is_dirty || changes.iter().any(|change| part.contains(&change.bytes.start));
        if is_by_sector {
            let sectors = sectors.into_iter().filter(|sector| role == Role::Write || matters(sector));
            sectors.for_each(|bytes| self.add(bytes, role, Form::Alone { middle: None }));
        } else if kind.is_cached() {
            self.add_version(bytes, role, changes);
        } else if matters(&bytes) {
            let middle = sectors[sectors.len() / 2].start;
            let tears = role == Role::Write
                && sectors.len() > 1
                && matters(&(bytes.start..middle))
                && matters(&(middle..bytes.end));
            self.add(bytes, role, Form::Alone { middle: tears.then_some(middle) });
        }
    }

    /// The page in which the file now ends is written with its rest zeroed. Later pages are only dropped.
    pub fn truncate(&mut self, size: u64) {
        let first_page = size.div_ceil(self.model.page_bytes());
        let tail = size..self.page(first_page).start;
        if !tail.is_empty() {
            let changes = self.changes(&tail, self.old, &self.old.slice(self.page(first_page - 1).start..size));
            self.add_version(tail.clone(), Role::Tail, changes);
        }
        let truncation = Truncation { event: self.event, first_page, dropped: self.old.slice(tail.end..u64::MAX) };
        self.parts.files.entry(self.file).or_default().truncations.push(truncation);
    }

    fn freshen(&mut self, page: u64) {
        let bytes = self.page(page);
        let truncations = self.parts.files.get_mut(&self.file).into_iter().flat_map(|dirty| &mut dirty.truncations);
        let mut holding = truncations.rev().filter(|it| it.dropped.extents(bytes.clone()).next().is_some());
        let Some(truncation) = holding.next() else { return };
        let dropped = truncation.dropped.slice(bytes.clone());
        truncation.dropped.clear(bytes.clone());
        let role = Role::Fresh { after: truncation.event };
        let changes = self.changes(&bytes, &dropped, &Contents::default());
        self.add_version(bytes, role, changes);
    }

    fn add_version(&mut self, bytes: Range<u64>, role: Role, changes: Vec<SectorChange>) {
        if self.is_by_sector() {
            changes.into_iter().for_each(|change| self.add(change.bytes, role, Form::Alone { middle: None }));
        } else if !changes.is_empty() {
            self.add(bytes, role, Form::Version(changes.into()));
        }
    }

    fn add(&mut self, bytes: Range<u64>, role: Role, form: Form) {
        let dirty = self.parts.files.entry(self.file).or_default();
        dirty.pages.entry(bytes.start / self.model.page_bytes()).or_default().push(self.parts.all.len());
        self.parts.all.push(WritePart { event: self.event, bytes, role, form, until: NEVER });
        self.parts.pending += 1;
    }

    /// The sectors of `bytes` in which two files differ.
    fn changes(&self, bytes: &Range<u64>, old: &Contents, new: &Contents) -> Vec<SectorChange> {
        let size = u64::from(self.model.sector_bytes);
        let change = |bytes: Range<u64>| {
            // A page of one sector cannot tear, so its versions are never compared, and the sector may be huge.
            let start = bytes.start - bytes.start % size;
            let sector = if size < self.model.page_bytes() { start..start + size } else { bytes.clone() };
            let [before, after] = [old, new].map(|file| file.digest(sector.clone()));
            (before != after).then_some(SectorChange { bytes, before, after })
        };
        self.model.sectors(bytes.clone()).filter_map(change).collect()
    }

    fn page(&self, page: u64) -> Range<u64> {
        page * self.model.page_bytes()..(page + 1) * self.model.page_bytes()
    }

    fn is_by_sector(&self) -> bool {
        self.model.tear == Tear::Sectors
    }
}
