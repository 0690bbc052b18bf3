//! The date at which recorded programs start, and how a stream's times relate to it.

use crate::model::Time;
use std::time::Duration;

/// The date at which a run usually begins, 18 May 2033. It lies ahead, so that no real file is from the future.
pub const EPOCH: Duration = Duration::from_secs(2_000_000_000);

pub const SECOND: i128 = 1_000_000_000;

/// A stream dates its files as if its program had started at [`EPOCH`]. This is how much later it did.
#[derive(Clone, Copy, Debug, Default)]
pub struct DateShift(i128);

impl DateShift {
    /// An older time stands for itself.
    const EARLIEST: i128 = EPOCH.as_nanos() as i128 - 86_400 * SECOND;

    pub fn of_start(start: Duration) -> Self {
        Self(start.as_nanos() as i128 - EPOCH.as_nanos() as i128)
    }

    /// What a time in the stream was to the program.
    pub fn shown(self, time: Time) -> Time {
        let moment = time.in_nanoseconds();
        Time::from_nanoseconds(if moment < Self::EARLIEST { moment } else { moment + self.0 })
    }

    /// The reverse.
    pub fn stored(self, time: Time) -> Time {
        Self(-self.0).shown(time)
    }
}
