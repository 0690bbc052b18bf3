//! The guest's disk, which lives in the agent's memory: what it does with requests, and what it notes of them.

use crate::model::{Contents, Data};
use crate::record::guest::orders::{DiskEvent, is_zeros};
use bytes::Bytes;
use rustc_hash::FxHashSet;
use std::ops::Range;

/// The least that a request is about.
const SECTOR_BYTES: u64 = 512;

pub(super) struct Request {
    pub handle: [u8; 8],
    pub range: Range<u64>,
    pub kind: RequestKind,
}

pub(super) enum RequestKind {
    Read,
    /// With no data it is a discard.
    Write {
        data: Option<Bytes>,
        is_through: bool,
    },
    Flush,
}

/// A request's handle, with what it read, or nothing if it fails.
pub(super) type Reply = ([u8; 8], Option<Vec<u8>>);

#[derive(Default)]
pub(super) struct Disk {
    pub contents: Contents,
    log: Option<Vec<DiskEvent>>,
    pub watch: Option<Watch>,
}

/// What a recovery has been given of the disk as the crash left it.
///
/// A kernel reads ahead, as ext4 does in its journal, and each block that it was given would split a class. So a read of
/// bytes that differ between states waits until nothing else can go on, and fails if the recovery ends without it.
#[derive(Default)]
pub(super) struct Watch {
    pub reads: Vec<Range<u64>>,
    /// The sectors that it has written itself.
    own: FxHashSet<u64>,
    /// In order, and apart.
    held: Vec<Range<u64>>,
    waiting: Vec<Request>,
}

impl Watch {
    pub fn new(held: Vec<Range<u64>>) -> Self {
        Self { held, ..Self::default() }
    }

    fn holds(&self, range: &Range<u64>) -> bool {
        self.held.get(self.held.partition_point(|it| it.end <= range.start)).is_some_and(|it| it.start < range.end)
    }

    fn note_read(&mut self, range: &Range<u64>) {
        for sector in sectors(range).filter(|sector| !self.own.contains(sector)) {
            let start = sector * SECTOR_BYTES;
            match self.reads.last_mut().filter(|last| last.end == start) {
                Some(last) => last.end += SECTOR_BYTES,
                None => self.reads.push(start..start + SECTOR_BYTES),
            }
        }
    }
}

fn sectors(range: &Range<u64>) -> Range<u64> {
    range.start / SECTOR_BYTES..range.end / SECTOR_BYTES
}

impl Disk {
    /// Gives the contents that the log starts from.
    pub fn start_log(&mut self) -> Contents {
        self.log = Some(Vec::new());
        self.contents.clone()
    }

    pub fn logged(&self) -> usize {
        self.log.as_ref().map_or(0, Vec::len)
    }

    pub fn end_log(&mut self) -> Vec<DiskEvent> {
        self.log.take().unwrap_or_default()
    }

    /// Serves requests that were all in flight at once. So a flush covers none of these writes, and they may all land
    /// before it ends.
    pub fn serve(&mut self, requests: Vec<Request>) -> Vec<Reply> {
        let (called_after, mut barriers, mut replies) = (self.logged(), Vec::new(), Vec::new());
        for request in requests {
            match &request.kind {
                RequestKind::Read => {
                    match self.watch.as_mut().filter(|watch| watch.holds(&request.range)) {
                        Some(watch) => watch.waiting.push(request),
                        None => replies.push(self.read(&request)),
                    }
                    continue;
                }
                RequestKind::Write { data, is_through } => {
                    barriers.extend(is_through.then(|| DiskEvent::WrittenThrough(self.logged())));
                    self.write(&request.range, data.clone());
                }
                RequestKind::Flush => barriers.push(DiskEvent::Flush { called_after }),
            }
            replies.push((request.handle, Some(Vec::new())));
        }
        if let Some(log) = &mut self.log {
            log.extend(barriers);
        }
        replies
    }

    pub fn has_waiting(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| !watch.waiting.is_empty())
    }

    /// Serves the read that the kernel most likely waits for: the first of the latest run of neighbours.
    pub fn release(&mut self) -> Option<Reply> {
        let waiting = &mut self.watch.as_mut()?.waiting;
        let run = waiting.chunk_by(|one, next| one.range.end == next.range.start).next_back()?.len();
        let request = waiting.remove(waiting.len() - run);
        Some(self.read(&request))
    }

    /// Fails the reads that wait, and holds no more.
    pub fn refuse_waiting(&mut self) -> Vec<Reply> {
        let Some(watch) = &mut self.watch else { return Vec::new() };
        watch.held.clear();
        watch.waiting.drain(..).map(|request| (request.handle, None)).collect()
    }

    fn read(&mut self, request: &Request) -> Reply {
        self.watch.iter_mut().for_each(|watch| watch.note_read(&request.range));
        (request.handle, Some(self.contents.read(request.range.clone())))
    }

    fn write(&mut self, range: &Range<u64>, data: Option<Bytes>) {
        self.contents.clear(range.clone());
        if let Some(bytes) = &data {
            self.watch.iter_mut().for_each(|watch| watch.own.extend(sectors(range)));
            if !is_zeros(bytes) {
                self.contents.write(range.start, bytes.clone());
            }
        }
        if let Some(log) = &mut self.log {
            let data = data.map_or(Data::Zeros(range.end - range.start), Data::Bytes);
            log.push(DiskEvent::Write { offset: range.start, data });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(handle: u8, page: u64, kind: RequestKind) -> Request {
        Request { handle: [handle; 8], range: page * 4096..(page + 1) * 4096, kind }
    }

    fn write(handle: u8, page: u64, is_through: bool) -> Request {
        request(handle, page, RequestKind::Write { data: Some(vec![handle; 4096].into()), is_through })
    }

    #[test]
    fn a_flush_covers_only_the_writes_that_had_been_answered() {
        let mut disk = Disk::default();
        disk.start_log();
        disk.serve(vec![write(1, 0, false)]);
        disk.serve(vec![write(2, 1, false), request(3, 0, RequestKind::Flush), write(4, 2, true)]);
        use DiskEvent::*;
        let log = disk.end_log();
        assert!(matches!(
            log[..],
            [Write { .. }, Write { .. }, Write { .. }, Flush { called_after: 1 }, WrittenThrough(2)]
        ));
    }

    #[test]
    fn only_reads_that_were_served_from_the_crash_count() {
        let held = std::iter::once(4096..4 * 4096).collect();
        let mut disk = Disk { watch: Some(Watch::new(held)), ..Disk::default() };
        let reads = [0, 1, 2, 3, 7].map(|page| request(page, page.into(), RequestKind::Read));
        assert_eq!(disk.serve([write(9, 7, false)].into_iter().chain(reads).collect()).len(), 3);
        assert_eq!(disk.release().map(|reply| reply.0), Some([1; 8]));
        assert_eq!(disk.refuse_waiting(), [([2; 8], None), ([3; 8], None)]);
        assert_eq!(disk.watch.map(|watch| watch.reads), Some(std::iter::once(0..2 * 4096).collect()));
    }
}
