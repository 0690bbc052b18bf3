//! Rewrites what `stat` and `statx` have told a task.

use super::task::{PAGE_BYTES, Task};
use super::timeline::Timeline;
use crate::model::Time;
use std::mem::offset_of;

const BLOCK_BYTES: u64 = 512;

const SHOWN_DEVICE: u64 = 2;

/// Where a kind of status has its size, its count of blocks and the first of its times, and how many those are.
#[derive(Clone, Copy)]
pub struct StatLayout {
    size: usize,
    blocks: usize,
    times: (usize, usize),
    /// Where it has its device, and how it spells one.
    device: (usize, fn(u64) -> u64),
}

impl StatLayout {
    pub const STAT: Self = Self {
        size: offset_of!(libc::stat, st_size),
        blocks: offset_of!(libc::stat, st_blocks),
        times: (offset_of!(libc::stat, st_atime), 3),
        device: (offset_of!(libc::stat, st_dev), |device| device),
    };
    pub const STATX: Self = Self {
        size: offset_of!(libc::statx, stx_size),
        blocks: offset_of!(libc::statx, stx_blocks),
        times: (offset_of!(libc::statx, stx_atime), 4),
        device: (offset_of!(libc::statx, stx_dev_major), |it| {
            u64::from(libc::minor(it)) << 32 | u64::from(libc::major(it))
        }),
    };

    /// Gives a file of the scratch space the device that a scheduled program sees, and puts its times on a timeline.
    pub fn steady(self, task: Task, address: u64, timeline: &Timeline, scratch: u64) -> nix::Result<()> {
        let device = address + self.device.0 as u64;
        let spelt = self.device.1;
        if task.read_word(device)? == spelt(scratch) {
            task.write(device, &spelt(SHOWN_DEVICE).to_ne_bytes())?;
        }
        let address = address + self.times.0 as u64;
        let mut words: Vec<i64> = bytemuck::pod_collect_to_vec(&task.read(address, 16 * self.times.1)?);
        for pair in words.chunks_mut(2) {
            let time = timeline.file_time(Time { seconds: pair[0], nanoseconds: pair[1] as u32 });
            pair.copy_from_slice(&[time.seconds, time.nanoseconds.into()]);
        }
        task.write(address, bytemuck::cast_slice(&words))
    }

    /// Rewrites a status in a task's memory.
    pub fn settle(self, task: Task, address: u64, size: Option<u64>, time: Time) -> nix::Result<()> {
        let mut bytes = task.read(address, self.times.0 + 16 * self.times.1)?;
        self.settle_bytes(&mut bytes, size, time);
        task.write(address, &bytes)
    }

    /// A `struct stat` as it would be once it was settled.
    pub fn settled(status: &libc::stat, size: Option<u64>, time: Time) -> Vec<u8> {
        // SAFETY: the structure names its own padding, so the kernel has written every byte of it.
        let mut bytes =
            unsafe { std::slice::from_raw_parts((&raw const *status).cast(), size_of_val(status)) }.to_vec();
        Self::STAT.settle_bytes(&mut bytes, size, time);
        bytes
    }

    fn settle_bytes(self, bytes: &mut [u8], size: Option<u64>, time: Time) {
        let mut put = |at: usize, new: &[u8]| bytes[at..][..new.len()].copy_from_slice(new);
        if let Some(size) = size {
            put(self.size, &size.to_ne_bytes());
            put(self.blocks, &(size.div_ceil(PAGE_BYTES) * (PAGE_BYTES / BLOCK_BYTES)).to_ne_bytes());
        }
        put(self.times.0, bytemuck::cast_slice(&[time.seconds, time.nanoseconds.into()].repeat(self.times.1)));
    }
}
