//! Keeps large data in files that are mapped, so that it takes memory only while it is being read.
#![allow(unsafe_code)]

use bytes::Bytes;
use memmap2::{MmapOptions, MmapRaw, UncheckedAdvice};
use parking_lot::Mutex;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Once, Weak};
use std::time::Duration;
use std::{env, io, thread};

/// Data goes to a file once this much is on the heap, but for pieces of less than two sectors.
const MOST_ON_HEAP: usize = 16 << 20;
const LEAST_PIECE: usize = 1024;

const SPILL_FILE_BYTES: usize = 64 << 20;

/// Once the process has more pages of files than this, those of the data are given back. That is seen to this often,
/// and more often while it is needed.
const MOST_RESIDENT_PAGES: usize = (64 << 20) / 4096;
const LOOK_EVERY: Duration = Duration::from_millis(10);

static ON_HEAP: AtomicUsize = AtomicUsize::new(0);
static MAPPINGS: Mutex<Vec<Weak<MmapRaw>>> = Mutex::new(Vec::new());

/// The file with no name that is being filled, and how much of it is.
static SPILL: Mutex<Option<(File, Arc<MmapRaw>, usize)>> = Mutex::new(None);

struct OnHeap(Vec<u8>);

/// Bytes of a file that are never written again.
struct InFile(Arc<MmapRaw>, Range<usize>);

/// Takes data that is to be kept for long.
pub fn keep(data: Vec<u8>) -> io::Result<Bytes> {
    let length = data.len();
    if length < LEAST_PIECE {
        return Ok(data.into());
    } else if ON_HEAP.load(Ordering::Relaxed) + length <= MOST_ON_HEAP {
        ON_HEAP.fetch_add(length, Ordering::Relaxed);
        return Ok(Bytes::from_owner(OnHeap(data)));
    }
    // Unlike `/tmp`, this is seldom in memory.
    let folder = env::var_os("TMPDIR").unwrap_or_else(|| "/var/tmp".into());
    let failed = |error: io::Error| io::Error::new(error.kind(), format!("cannot keep data in {folder:?}: {error}"));
    let mut spill = SPILL.lock();
    let (file, mapping, used) = match spill.take().filter(|(_, mapping, used)| used + length <= mapping.len()) {
        Some(current) => spill.insert(current),
        None => {
            let file = tempfile::tempfile_in(&folder).map_err(failed)?;
            let mapping = map(&file, length.max(SPILL_FILE_BYTES)).map_err(failed)?;
            spill.insert((file, mapping, 0))
        }
    };
    file.write_all_at(&data, *used as u64).map_err(failed)?;
    *used += length;
    Ok(Bytes::from_owner(InFile(mapping.clone(), *used - length..*used)))
}

/// All of a file that no one changes.
pub fn contents_of(file: &File) -> io::Result<Bytes> {
    match file.metadata()?.len() as usize {
        0 => Ok(Bytes::new()),
        length => Ok(Bytes::from_owner(InFile(map(file, length)?, 0..length))),
    }
}

fn map(file: &File, length: usize) -> io::Result<Arc<MmapRaw>> {
    static WATCHER: Once = Once::new();
    let mapping = Arc::new(MmapOptions::new().len(length).map_raw_read_only(file)?);
    MAPPINGS.lock().push(Arc::downgrade(&mapping));
    WATCHER.call_once(|| drop(thread::spawn(give_pages_back)));
    Ok(mapping)
}

fn give_pages_back() {
    // proc_pid_statm(5) has them third.
    let resident = || fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(2)?.parse::<usize>().ok();
    let mut pause = LOOK_EVERY;
    loop {
        thread::sleep(pause);
        pause = LOOK_EVERY.min(pause * 9 / 8);
        if let Some(before) = resident().filter(|pages| *pages > MOST_RESIDENT_PAGES) {
            // SAFETY: a shared mapping that is only read has the same bytes afterwards.
            let give_back = |mapping: Arc<MmapRaw>| unsafe { mapping.unchecked_advise(UncheckedAdvice::DontNeed) };
            MAPPINGS.lock().retain(|mapping| mapping.upgrade().map(give_back).is_some());
            // The pages may be those of libraries.
            if resident() < Some(before) {
                pause = LOOK_EVERY / 8;
            }
        }
    }
}

impl AsRef<[u8]> for OnHeap {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for OnHeap {
    fn drop(&mut self) {
        ON_HEAP.fetch_sub(self.0.len(), Ordering::Relaxed);
    }
}

impl AsRef<[u8]> for InFile {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the range lies within the file and the mapping, which this keeps, and its bytes do not change.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().add(self.1.start), self.1.len()) }
    }
}
