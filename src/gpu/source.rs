//! The text of the shaders in shaders/shared/, after a generated prelude.

use super::device::GROUP_THREADS;
use super::layout::{Layout, shared_layouts};

/// Any number with three bits set.
pub const CANARY: u32 = 0b111;

/// The room for one batch's distinct rows and groups.
pub(super) const LOG_WORDS: u32 = 1 << 16;

const MAX_PROBES: u32 = 64;

const REPORT: &str = include_str!("../../shaders/shared/report.wgsl");
const BATCH: &str = include_str!("../../shaders/shared/batch.wgsl");
const REDUCE: &str = include_str!("../../shaders/shared/reduce.wgsl");

pub fn reducer_source() -> String {
    [&prelude(|_| true), &format!("const MAX_PROBES = {MAX_PROBES}u;\n"), REPORT, REDUCE].concat()
}

/// What any judge's kernel needs to decode a state and to report.
pub fn batch_source() -> String {
    [&prelude(|layout| layout.name != "Level"), REPORT, BATCH].concat()
}

fn prelude(wanted: fn(&&Layout) -> bool) -> String {
    let constants = format!("const GROUP_THREADS = {GROUP_THREADS}u;\nconst LOG_WORDS = {LOG_WORDS}u;\n");
    let structures: String = shared_layouts().iter().filter(wanted).map(Layout::wgsl).collect();
    constants + "alias Counter = atomic<u32>;\n" + &structures
}
