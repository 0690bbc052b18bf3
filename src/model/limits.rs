//! The largest stream that is numbered.

/// A segment with more digits than this is refused: its counts alone would take minutes.
pub(super) const MAX_DIGITS: u64 = 1 << 16;

/// The most operations, barriers and marks in a stream.
pub const MAX_EVENTS: usize = 4_000_000;

/// The most pending operations or parts of them, summed over all barriers and marks. Each segment lists its own, so a
/// long stream that never syncs costs the square of its length.
pub(super) const MAX_CARRIED: u64 = 20_000_000;

#[derive(Debug, thiserror::Error)]
pub enum TooLarge {
    #[error(
        "{digits} writes, pages or sectors are pending at once before event {event}, and the limit is {MAX_DIGITS}; \
         --tear half counts only whole writes"
    )]
    Digits { event: usize, digits: u64 },
    #[error("the stream has more than {MAX_EVENTS} operations, barriers and marks, which is the limit")]
    Events,
    #[error(
        "by event {event}, writes or pages that are never synced have been carried past barriers and marks more than \
         {MAX_CARRIED} times, which is the limit; --ignore such files, or narrow the marks with --mark"
    )]
    Carried { event: usize },
}
