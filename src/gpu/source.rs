//! The text of the shaders in shaders/shared/, after a generated prelude.

use super::device::GROUP_THREADS;
use super::layout::{Layout, shared_layouts};

/// Any number with three bits set.
pub const CANARY: u32 = 0b111;

/// The room for one batch's distinct rows and groups.
pub(super) const LOG_WORDS: u32 = 1 << 16;

/// The words of a row that its kernel numbers.
pub const WIDE_ROW_WORDS: u32 = 12;

const MAX_PROBES: u32 = 64;

const REPORT: &str = include_str!("../../shaders/shared/report.wgsl");
const BATCH: &str = include_str!("../../shaders/shared/batch.wgsl");
const ROWS: &str = include_str!("../../shaders/shared/rows.wgsl");
const REDUCE: &str = include_str!("../../shaders/shared/reduce.wgsl");

pub fn reducer_source() -> String {
    [&prelude(|_| true), REPORT, REDUCE].concat()
}

/// What a kernel needs besides [`batch_source`] to number its own rows.
pub fn numbering_source() -> String {
    format!("const ROW_WORDS = {WIDE_ROW_WORDS}u;\n{ROWS}")
}

/// What any judge's kernel needs to decode a state and to report.
pub fn batch_source() -> String {
    [&prelude(|layout| layout.name != "Level"), REPORT, BATCH].concat()
}

fn prelude(wanted: fn(&&Layout) -> bool) -> String {
    let constants = [("GROUP_THREADS", GROUP_THREADS), ("LOG_WORDS", LOG_WORDS), ("MAX_PROBES", MAX_PROBES)];
    let constants = constants.map(|(name, value)| format!("const {name} = {value}u;\n")).concat();
    let structures: String = shared_layouts().iter().filter(wanted).map(Layout::wgsl).collect();
    constants + "alias Counter = atomic<u32>;\n" + &structures
}
