//! Which pages of a shared mapping may have been stored to, so that a large one need not be compared whole.
//!
//! A store needs its page in the process's page table, and a page gets there only by a fault. So the table is read again
//! only after a fault. Once it holds many pages the process is made to drop them, which loses nothing of a shared mapping.

use super::mappings::windows;
use crate::model::FileId;
use crate::ptrace::{Call, PAGE_BYTES, Task};
use nix::errno::Errno;
use nix::unistd::{Whence, lseek};
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};

/// A process keeps this many bytes of pages, which are compared at each of its calls.
const KEPT_BYTES: u64 = 128 * PAGE_BYTES;

/// How much of a file's page table is read at once, between looks for its next data.
const STRIDE_BYTES: u64 = 2 << 20;

/// In an entry of `/proc/PID/pagemap`.
const PRESENT: u64 = 1 << 63;

#[derive(Default)]
pub(super) struct ResidentPages {
    /// Each task's process, and its count of faults when its page table was last read.
    tasks: FxHashMap<Task, (Task, u64)>,
    tables: FxHashMap<Task, PageTable>,
    /// The pages that have left a table since their file was last compared.
    left: Vec<(FileId, Range<u64>)>,
    /// The mappings that a task is in the middle of dropping.
    dropping: FxHashMap<Task, Vec<Range<u64>>>,
}

#[derive(Default)]
struct PageTable {
    pages: Vec<(FileId, Range<u64>)>,
    /// The addresses of the mappings that hold them.
    mappings: Vec<Range<u64>>,
}

impl ResidentPages {
    /// Reads a task's page table, if it may have changed.
    pub fn refresh(&mut self, task: Task, files: &[(FileId, &File)]) -> io::Result<()> {
        let faults = task.activity()?.faults;
        let known = self.tasks.get(&task).copied();
        if known.is_none_or(|(_, before)| before != faults) {
            let process = known.map_or_else(|| task.process(), |(process, _)| Ok(process))?;
            // A task that has let go of its memory, on its way out, tells nothing of its process.
            let Some(table) = PageTable::read(task, files)? else { return Ok(()) };
            self.left.extend(self.tables.insert(process, table).into_iter().flat_map(|old| old.pages));
            self.tasks.insert(task, (process, faults));
        }
        Ok(())
    }

    /// Pages have come to matter with no fault.
    pub fn distrust(&mut self) {
        self.tasks.clear();
    }

    pub fn ended(&mut self, task: Task) {
        self.tasks.remove(&task);
        self.dropping.remove(&task);
        self.left.extend(self.tables.remove(&task).into_iter().flat_map(|old| old.pages));
    }

    /// The parts of a file that are to be compared now, in order.
    pub fn take(&mut self, file: FileId) -> Vec<Range<u64>> {
        let present = self.tables.values().flat_map(|table| &table.pages).filter(|(of, _)| *of == file).cloned();
        let mut runs: Vec<_> = self.left.extract_if(.., |(of, _)| *of == file).chain(present).map(|it| it.1).collect();
        runs.sort_by_key(|run| run.start);
        runs.dedup_by(|next, kept| (next.start < kept.end).then(|| kept.end = kept.end.max(next.end)).is_some());
        runs
    }

    pub fn is_dropping(&self, task: Task) -> bool {
        self.dropping.contains_key(&task)
    }

    /// Has a task drop its pages if they are many. No other thread of it may be running, unless `is_alone` says that none
    /// is: one could store to a page, or map something else in its place, just before it goes.
    pub fn trim(&mut self, task: Task, is_alone: bool) -> io::Result<()> {
        let Some(table) = self.tasks.get(&task).and_then(|(process, _)| self.tables.get(process)) else {
            return Ok(());
        };
        let bytes: u64 = table.pages.iter().map(|(_, run)| run.end - run.start).sum();
        if bytes > KEPT_BYTES && (is_alone || task.activity()?.threads == 1) {
            self.dropping.insert(task, table.mappings.clone());
        }
        Ok(())
    }

    /// The next call by which a task drops them.
    pub fn next_drop(&mut self, task: Task) -> Option<Call> {
        let Some(Range { start, end }) = self.dropping.get_mut(&task)?.pop() else {
            self.dropping.remove(&task);
            self.tasks.remove(&task);
            return None;
        };
        Some(Call { number: libc::SYS_madvise, arguments: [start, end - start, libc::MADV_DONTNEED as u64, 0, 0, 0] })
    }
}

impl PageTable {
    fn read(task: Task, files: &[(FileId, &File)]) -> io::Result<Option<Self>> {
        let mut table = Self::default();
        let pagemap = File::open(task.proc("pagemap"))?;
        if pagemap.read_at(&mut [0; size_of::<u64>()], 0)? == 0 {
            return Ok(None);
        }
        let inodes = files.iter().map(|(_, handle)| Ok(handle.metadata()?.ino())).collect::<io::Result<Vec<_>>>()?;
        for window in windows(task, 0, u64::MAX)? {
            // The device may not be that of `stat`, so this goes by inode alone.
            let Some(at) = inodes.iter().position(|inode| *inode == window.mapping.key.inode) else { continue };
            let (file, handle) = files[at];
            let Range { start, end } = window.offsets;
            let known = table.pages.len();
            let mut offset = start;
            while offset < end {
                offset = match lseek(handle, offset as i64, Whence::SeekData) {
                    Err(Errno::ENXIO) => break,
                    data => (data? as u64 / PAGE_BYTES * PAGE_BYTES).min(end),
                };
                let mut entries = vec![0u64; ((end - offset).min(STRIDE_BYTES) / PAGE_BYTES) as usize];
                let first = (window.mapping.addresses.start + offset - start) / PAGE_BYTES;
                pagemap.read_at(bytemuck::cast_slice_mut(&mut entries), first * size_of::<u64>() as u64)?;
                for run in entries.chunk_by(|one, next| one & PRESENT == next & PRESENT) {
                    let pages = offset..offset + run.len() as u64 * PAGE_BYTES;
                    offset = pages.end;
                    table.pages.extend((run[0] & PRESENT != 0).then_some((file, pages)));
                }
            }
            table.mappings.extend((table.pages.len() > known).then_some(window.mapping.addresses));
        }
        Ok(Some(table))
    }
}
