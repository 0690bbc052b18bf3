//! Reaches into a task's io_uring. The layouts are those of `linux/io_uring.h`.

use bytemuck::{Pod, Zeroable};
use io_uring::{IoUring, opcode, types};
use memmap2::{MmapOptions, MmapRaw};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

const SETUP_SQE128: u32 = 1 << 10;
const SETUP_NO_SQARRAY: u32 = 1 << 16;

/// Where in the ring's file its submissions are.
const OFFSET_OF_ENTRIES: u64 = 0x1000_0000;

/// `struct io_uring_params`, as the kernel filled it in.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct RingLayout {
    entries: u32,
    _completion_entries: u32,
    pub flags: u32,
    _others: [u32; 7],
    /// These are offsets into the ring's memory.
    head: u32,
    tail: u32,
    _masks_and_counts: [u32; 4],
    array: u32,
    _reserved: [u32; 3],
    completion_head: u32,
    completion_tail: u32,
}

/// `struct io_uring_sqe`. What most fields mean depends on the operation.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct RingEntry {
    pub operation: u8,
    pub flags: u8,
    _priority: u16,
    pub descriptor: i32,
    pub offset: u64,
    pub address: u64,
    pub length: u32,
    pub own_flags: u32,
    pub user_data: u64,
    _buffer_and_personality: u32,
    /// The slot, counting from 1, into which to open a file.
    pub slot: u32,
    pub third_address: u64,
    _reserved: u64,
}

impl RingEntry {
    pub fn with_flags(self, flags: u8) -> Self {
        Self { flags, ..self }
    }
}

/// Our own mapping of a ring. Its task may change it at any time, so every place is checked.
pub struct RingMemory {
    layout: RingLayout,
    counters: MmapRaw,
    entries: MmapRaw,
}

impl RingMemory {
    pub fn map(ring: &OwnedFd, layout: RingLayout) -> io::Result<Self> {
        let counters = (layout.array + 4 * layout.entries).max(layout.completion_tail + 4);
        let entries = layout.entries as usize * Self::entry_bytes(&layout);
        Ok(Self {
            counters: MmapOptions::new().len(counters as usize).map_raw(ring)?,
            entries: MmapOptions::new().offset(OFFSET_OF_ENTRIES).len(entries).map_raw(ring)?,
            layout,
        })
    }

    /// The number of the first submission that the kernel has not taken.
    pub fn head(&self) -> u32 {
        self.counter(self.layout.head)
    }

    /// How many submissions wait for the kernel.
    pub fn waiting(&self) -> u32 {
        self.counter(self.layout.tail).wrapping_sub(self.head()).min(self.layout.entries)
    }

    /// How many completions wait for the task.
    pub fn completions(&self) -> u32 {
        self.counter(self.layout.completion_tail).wrapping_sub(self.counter(self.layout.completion_head))
    }

    /// Where a submission's entry is. The kernel drops one that has none.
    pub fn place(&self, number: u32) -> Option<u32> {
        let at = number % self.layout.entries;
        let is_direct = self.layout.flags & SETUP_NO_SQARRAY != 0;
        Some(if is_direct { at } else { self.counter(self.layout.array + 4 * at) })
            .filter(|it| *it < self.layout.entries)
    }

    pub fn entry(&self, place: u32) -> RingEntry {
        // SAFETY: the pointer is aligned and within the mapping, and any bytes are an entry.
        unsafe { self.pointer(place).read_volatile() }
    }

    pub fn set_entry(&self, place: u32, entry: RingEntry) {
        // SAFETY: as above, and no reference into the mapping exists.
        unsafe { self.pointer(place).write_volatile(entry) }
    }

    fn pointer(&self, place: u32) -> *mut RingEntry {
        assert!(place < self.layout.entries, "a place comes from `place`");
        self.entries.as_mut_ptr().wrapping_add(place as usize * Self::entry_bytes(&self.layout)).cast()
    }

    fn counter(&self, offset: u32) -> u32 {
        assert!(offset.is_multiple_of(4) && (offset as usize) < self.counters.len(), "the kernel gave the offset");
        // SAFETY: the word is aligned and within the mapping's pages.
        unsafe { self.counters.as_ptr().add(offset as usize).cast::<u32>().read_volatile() }
    }

    fn entry_bytes(layout: &RingLayout) -> usize {
        size_of::<RingEntry>() << u32::from(layout.flags & SETUP_SQE128 != 0)
    }
}

/// A ring of our own, which can put a completion in any other. That takes Linux 5.18.
pub struct RingPoster(IoUring);

impl RingPoster {
    pub fn new() -> io::Result<Self> {
        IoUring::new(1).map(Self)
    }

    pub fn post(&mut self, ring: &OwnedFd, user_data: u64, result: i32) -> io::Result<()> {
        let message = opcode::MsgRingData::new(types::Fd(ring.as_raw_fd()), result, user_data, None).build();
        // SAFETY: the entry names no memory, and the descriptor stays open until it has completed.
        unsafe { self.0.submission().push(&message) }.map_err(io::Error::other)?;
        while self.0.completion().is_empty() {
            match self.0.submit_and_wait(1) {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
        }
        let failure = self.0.completion().find(|done| done.result() < 0);
        failure.map_or(Ok(()), |done| Err(io::Error::from_raw_os_error(-done.result())))
    }
}
