//! Counts as decimal text: in JSON, on the screen and as people type them.

use super::Count;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};

pub fn serialize<S: Serializer>(count: &Count, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(count)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Count, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
}

/// `1204775310` as `1,204,775,310`.
pub fn grouped(count: &Count) -> String {
    let digits = count.to_string();
    let groups = digits.as_bytes().rchunks(3).rev();
    groups.map(String::from_utf8_lossy).collect::<Vec<_>>().join(",")
}

/// The same up to 15 digits, and past that rounded down, as `7.5 × 10^25`.
pub fn amount(count: &Count) -> String {
    if *count < Count::from(10u32).pow(15) { grouped(count) } else { power_of_ten(count) }
}

/// Rounded down to two digits. It must have as many.
pub fn power_of_ten(count: &Count) -> String {
    let digits = count.to_string();
    format!("{}.{} × 10^{}", &digits[..1], &digits[1..2], digits.len() - 1)
}

/// A count in at most seven characters, rounded down: `9,999`, `268M`, `3.1e35`.
pub fn short(count: &Count) -> String {
    let digits = count.to_string();
    let suffix = match digits.len() {
        ..=4 => return grouped(count),
        5..=6 => 'k',
        7..=9 => 'M',
        10..=12 => 'G',
        length => return format!("{}.{}e{}", &digits[..1], &digits[1..2], length - 1),
    };
    match (digits.len() - 1) % 3 + 1 {
        1 => format!("{}.{}{suffix}", &digits[..1], &digits[1..2]),
        whole => format!("{}{suffix}", &digits[..whole]),
    }
}

/// Reads a count with or without the separators that [`grouped`] and people put in it.
pub fn parse(text: &str) -> Option<Count> {
    text.replace(|c: char| c == ',' || c == '_' || c.is_whitespace(), "").parse().ok()
}

/// `count / seconds`, rounded down, for counts past the range of a float. It is 0 when no time has passed.
pub fn per_second(count: &Count, seconds: f64) -> Count {
    match (seconds * 1e9) as u128 {
        0 => Count::ZERO,
        nanoseconds => count * 1_000_000_000u32 / nanoseconds,
    }
}

/// `part / whole` for counts past the range of a float. It is 1 when `whole` is zero.
pub fn share(part: &Count, whole: &Count) -> f64 {
    const SCALE: u32 = 1 << 30;
    if *whole == Count::ZERO {
        return 1.0;
    }
    u32::try_from(part * SCALE / whole).map_or(1.0, |scaled| f64::from(scaled) / f64::from(SCALE))
}
