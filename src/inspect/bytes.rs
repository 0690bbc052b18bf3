//! One write's range of its file: before the write, after it, and in a crash state.

use super::window::Window;
use crate::model::{Change, Contents, Count, Event, Fate, FileId, Image, PreparedSegment};
use crate::store::StoredStream;
use anyhow::{Context, Result};
use std::ops::Range;

/// Rows start at multiples of this, counted from the start of the file.
pub const ROW_BYTES: u64 = 16;

/// How much of a file a search holds at once.
const CHUNK_BYTES: u64 = 1 << 16;

#[derive(Clone, Debug)]
pub struct WriteBytes {
    /// Its index among the stream's events.
    pub event: usize,
    pub purpose: String,
    pub range: Range<u64>,
    /// None for a write that was issued after the crash.
    pub fate: Option<Fate>,
    pub pending: bool,
    /// The parts of it that reached the disk, in order. A later write may cover them.
    pub landed: Vec<Range<u64>>,
    /// The stream's writes before and after it.
    pub neighbours: [Option<usize>; 2],
    pub rows: Window<ByteRow>,
}

/// A byte is None outside the write, and past the end of the file.
#[derive(Clone, Debug)]
pub struct ByteRow {
    pub offset: u64,
    /// With every earlier operation persisted.
    pub old: Vec<Option<u8>>,
    pub new: Vec<Option<u8>>,
    pub crashed: Vec<Option<u8>>,
}

/// What the crashed bytes of a row equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agreement {
    Both,
    Old,
    New,
    Neither,
}

impl ByteRow {
    pub fn agreement(&self) -> Agreement {
        Agreement::of(&self.old, &self.new, &self.crashed)
    }
}

impl Agreement {
    fn of(old: &[Option<u8>], new: &[Option<u8>], crashed: &[Option<u8>]) -> Self {
        match (crashed == old, crashed == new) {
            (true, true) => Self::Both,
            (true, false) => Self::Old,
            (false, true) => Self::New,
            (false, false) => Self::Neither,
        }
    }
}

impl StoredStream {
    /// The write to look at first in a state: a torn one, or else a missing one that decides the verdict,
    /// or else the one nearest the crash.
    pub fn notable_write(&self, state: &Count) -> Result<usize> {
        let (view, cut) = (self.state(state)?, self.locate(state)?.cut);
        let pending = view.mask.iter().filter(|landed| self.written(landed.event).is_some());
        let rank = |fate| (fate == Fate::Persisted, fate == Fate::Absent);
        let notable = pending.min_by_key(|landed| (!landed.decides, rank(landed.fate))).map(|landed| landed.event);
        let nearest =
            || (0..cut).rev().chain(cut..self.plan.stream.events.len()).find(|at| self.written(*at).is_some());
        notable.or_else(nearest).context("this stream has no write")
    }

    /// The rows of the write at `event` that lie around `row`, or else around its first tear or difference.
    pub fn write_bytes(&self, state: &Count, event: usize, row: Option<usize>) -> Result<WriteBytes> {
        let (prepared, mask, versions) = self.versions(state, event)?;
        let range = versions.range.clone();
        let digits = self.plan.digits(prepared.segment());
        let pending = digits.operations.iter().find(|it| it.event == event);
        let issued = event < prepared.segment().cut;
        let fate = pending.map_or(Fate::Persisted, |pending| pending.fate(&mask));
        let mut landed = Vec::new();
        let mut start = range.start;
        if issued && matches!(fate, Fate::Torn | Fate::Persisted) {
            let size = versions.images[2].contents(versions.file).filter(|_| fate == Fate::Torn).map(Contents::size);
            let end = size.map_or(range.end, |size| size.min(range.end));
            for lost in pending.into_iter().flat_map(|it| it.lost_bytes(&mask)).chain(std::iter::once(end..end)) {
                landed.extend(Some(start..lost.start.min(end)).filter(|part| !part.is_empty()));
                start = lost.end;
            }
        }
        let load = |row| {
            let offset = versions.offset(row);
            let [old, new, crashed] = versions.read(offset..offset + ROW_BYTES);
            ByteRow { offset, old, new, crashed }
        };
        let mut edges = landed.iter().flat_map(|part| [part.start, part.end]);
        let tear = edges.find(|at| (range.start + 1..range.end).contains(at));
        // The row before a tear shows the other side of it.
        let before_tear = tear.map(|at| ((at - 1) / ROW_BYTES - range.start / ROW_BYTES) as usize);
        let row = row.or(before_tear).or_else(|| versions.next_run(0, Agreement::Both)).unwrap_or(0);
        let is_write = |at: &usize| self.written(*at).is_some();
        Ok(WriteBytes {
            purpose: self.plan.stream.operation(event).purpose.clone(),
            fate: issued.then_some(fate),
            pending: pending.is_some(),
            neighbours: [(0..event).rfind(is_write), (event + 1..self.plan.stream.events.len()).find(is_write)],
            rows: Window::around(row, versions.rows(), |rows| rows.map(load).collect()),
            event,
            range,
            landed,
        })
    }

    /// The next row that starts a run of rows in which old, new and crashed differ in one way. It wraps
    /// around, and is None if they differ nowhere.
    pub fn next_difference(&self, state: &Count, event: usize, after: usize) -> Result<Option<usize>> {
        let versions = self.versions(state, event)?.2;
        let offset = versions.offset(after);
        let [old, new, crashed] = versions.read(offset..offset + ROW_BYTES);
        let onward = versions.next_run(after + 1, Agreement::of(&old, &new, &crashed));
        Ok(onward.or_else(|| versions.next_run(0, Agreement::Both)))
    }

    fn written(&self, event: usize) -> Option<(FileId, Range<u64>)> {
        let Event::Operation(operation) = self.plan.stream.events.get(event)? else { return None };
        let Change::Write { file, offset, data, .. } = &operation.change else { return None };
        Some((*file, *offset..offset + data.length()))
    }

    fn versions(&self, state: &Count, event: usize) -> Result<(PreparedSegment, Vec<u32>, FileVersions)> {
        let (file, range) = self.written(event).with_context(|| format!("event {event} is not a write"))?;
        let segment = self.locate(state)?;
        let prepared = PreparedSegment::new(self.plan.clone(), segment.index);
        let mask = prepared.radices.mask(&(state - &segment.first));
        let images = [self.plan.crash_free(event), self.plan.crash_free(event + 1), prepared.image(&mask)];
        Ok((prepared, mask, FileVersions { file, range, images }))
    }
}

/// The old, new and crashed file.
struct FileVersions {
    file: FileId,
    range: Range<u64>,
    images: [Image; 3],
}

impl FileVersions {
    fn rows(&self) -> usize {
        (self.range.end.div_ceil(ROW_BYTES) - self.range.start / ROW_BYTES) as usize
    }

    fn offset(&self, row: usize) -> u64 {
        (self.range.start / ROW_BYTES + row as u64) * ROW_BYTES
    }

    fn files(&self) -> impl Iterator<Item = &Contents> {
        self.images.iter().filter_map(|image| image.contents(self.file))
    }

    fn read(&self, part: Range<u64>) -> [Vec<Option<u8>>; 3] {
        self.images.each_ref().map(|image| {
            let Some(file) = image.contents(self.file) else { return Vec::new() };
            let held = self.range.start..self.range.end.min(file.size());
            part.clone().zip(file.read(part.clone())).map(|(at, byte)| held.contains(&at).then_some(byte)).collect()
        })
    }

    fn next_run(&self, mut row: usize, mut last: Agreement) -> Option<usize> {
        while row < self.rows() {
            let start = self.offset(row);
            let end = self.offset(self.rows()).min(start + CHUNK_BYTES);
            let [old, new, crashed] = self.read(start..end);
            for at in (0..new.len()).step_by(ROW_BYTES as usize).map(|at| at..at + ROW_BYTES as usize) {
                let agreement = Agreement::of(&old[at.clone()], &new[at.clone()], &crashed[at]);
                if agreement != Agreement::Both && agreement != last {
                    return Some(row);
                }
                (row, last) = (row + 1, agreement);
            }
            // A discard may span terabytes. Where all three have a hole, every row is like the last.
            let since = end - ROW_BYTES;
            let data = self.files().filter_map(|file| Some(file.extents(since..u64::MAX).next()?.0));
            let ends = self.files().map(Contents::size).filter(|size| *size >= since);
            let change = data.chain(ends).fold(self.range.end, u64::min);
            row += (change.saturating_sub(end) / ROW_BYTES) as usize;
        }
        None
    }
}
