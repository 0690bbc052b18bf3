//! The times that a stream gives to its files and operations. They are those that the program saw, less a [`DateShift`].

use crate::files::{self, DateShift, EPOCH};
use crate::model::{Digest, Inode, Time};
use crate::ptrace::real_now;
use crate::scheduler::{Dates, LAG, Times, start_of};
use nix::sys::stat::stat;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(super) struct StreamDates {
    /// The scheduler's clock. With none, the program sees the times that the kernel gives.
    scheduled: Option<Duration>,
    /// The one that the kernel has given in the call that is being recorded.
    stamp: Option<Time>,
    start: Duration,
    shift: DateShift,
    /// The real moment at which the recording began.
    began: Time,
    /// For the real time of a file in the base, the one that the stream has.
    of_base: BTreeMap<Time, Time>,
}

impl StreamDates {
    pub fn new(times: &Times, is_scheduled: bool) -> Self {
        let start = start_of(times);
        let began = Time::from_nanoseconds(real_now() - LAG.as_nanos() as i128);
        let scheduled = is_scheduled.then_some(EPOCH);
        let shift = DateShift::of_start(start);
        Self { scheduled, stamp: None, start, shift, began, of_base: BTreeMap::new() }
    }

    /// Gives an inode of the base its time, in place of its real one.
    pub fn date(&mut self, inode: &mut Inode, path: &Path, dates: &Dates) {
        let real = inode.attributes.modified;
        let usual = (EPOCH.into(), None);
        let usual = real.filter(|_| self.scheduled.is_none()).map_or(usual, |real| (real, Some(Digest::of(&()))));
        let (time, steady) = dates.get(path).copied().unwrap_or(usual);
        self.of_base.extend(real.map(|real| (real, time)));
        (inode.attributes.modified, inode.attributes.steady_time) = (Some(time), steady);
    }

    pub fn set(&mut self, now: Duration) {
        self.scheduled = Some(now);
    }

    pub fn read_stamp(&mut self, file: impl FnOnce() -> Option<PathBuf>) {
        let status = self.scheduled.is_none().then(file).flatten().and_then(|path| stat(&path).ok());
        self.stamp = status.map(|status| files::modified(&status));
    }

    pub fn now(&self) -> Time {
        let real = || self.stamp.map_or_else(real_now, Time::in_nanoseconds).max(self.start.as_nanos() as i128);
        let from_epoch = || Time::from_nanoseconds(real() - self.start.as_nanos() as i128 + EPOCH.as_nanos() as i128);
        self.scheduled.map_or_else(from_epoch, Time::from)
    }

    /// What becomes of a time that the program gives to a file.
    pub fn given(&self, time: Time) -> Time {
        self.shift.stored(time)
    }

    /// What becomes of the time of a real file, which the program or the kernel may have given.
    pub fn translate(&self, real: Time) -> Time {
        let is_kernels = self.scheduled.is_some() && (self.began..=Time::from_nanoseconds(real_now())).contains(&real);
        self.of_base.get(&real).copied().unwrap_or_else(|| if is_kernels { self.now() } else { self.given(real) })
    }
}
