//! The times that a stream gives to its files and operations.

use crate::{
    model::{Inode, Time},
    trace::scheduler::{Dates, EPOCH, LAG, Times},
};
use std::{
    collections::BTreeMap,
    path::Path,
    time::{Duration, Instant, SystemTime},
};

/// How far a free clock moves for an operation.
const STEP: Duration = Duration::from_micros(10);

pub(super) struct Calendar {
    now: Duration,
    /// Set while no scheduler moves the clock: when it last moved itself.
    free_since: Option<Instant>,
    started: Time,
    /// For a time that the program is shown of a file in the base, the one that the stream has.
    of_base: BTreeMap<Time, Time>,
}

impl Calendar {
    pub fn new() -> Self {
        Self {
            now: EPOCH,
            free_since: Some(Instant::now()),
            started: real_now().saturating_sub(LAG).into(),
            of_base: BTreeMap::new(),
        }
    }

    /// Gives an inode of the base its time, in place of its real one.
    pub fn date(&mut self, inode: &mut Inode, path: &Path, (dates, shown): (&Dates, &Times)) {
        let (time, steady) = dates.get(path).copied().unwrap_or((EPOCH.into(), None));
        let seen = inode.attributes.modified.into_iter().chain(shown.get(path.as_os_str()).map(|it| Time::from(*it)));
        self.of_base.extend(seen.map(|seen| (seen, time)));
        (inode.attributes.modified, inode.attributes.steady_time) = (Some(time), steady);
    }

    pub fn set(&mut self, now: Duration) {
        (self.now, self.free_since) = (now, None);
    }

    /// A free clock counts only the whole seconds of a pause, so that two recordings mostly agree.
    pub fn now(&mut self) -> Time {
        if let Some(since) = &mut self.free_since {
            self.now +=
                STEP + Duration::from_secs((std::mem::replace(since, Instant::now()).elapsed() + LAG).as_secs());
        }
        self.now.into()
    }

    /// What becomes of a time that the program gives to a file. It may have it from another file, or from the real clock.
    pub fn translate(&mut self, given: Time) -> Time {
        match self.of_base.get(&given) {
            Some(time) => *time,
            None if (self.started..=real_now().into()).contains(&given) => self.now(),
            None => given,
        }
    }
}

fn real_now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
