//! The shaders' text: a generated prelude of constants and structures, then the files in shaders/pool/.

use super::structures::{ALIASES, *};
use crate::gpu::layout::Layout;
use crate::gpu::{batch_source, numbering_source};
use crate::pool::BITS;
use crate::pool::bits::ORACLES;
use crate::pool::format::{self, *};

/// How many sets of slots a walk keeps.
pub const SETS: u32 = 3;

const SETS_NARROW: &str = include_str!("../../../shaders/pool/sets_narrow.wgsl");
const SETS_WIDE: &str = include_str!("../../../shaders/pool/sets_wide.wgsl");
const JUDGE: [&str; 8] = [
    include_str!("../../../shaders/pool/disk.wgsl"),
    include_str!("../../../shaders/pool/units.wgsl"),
    include_str!("../../../shaders/pool/walk.wgsl"),
    include_str!("../../../shaders/pool/leaves.wgsl"),
    include_str!("../../../shaders/pool/journal.wgsl"),
    include_str!("../../../shaders/pool/labels.wgsl"),
    include_str!("../../../shaders/pool/recover.wgsl"),
    include_str!("../../../shaders/pool/kernels.wgsl"),
];

/// Where a walk keeps its sets of slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sets {
    /// In the thread's own memory, this many words each.
    Narrow(u32),
    Wide,
}

impl Sets {
    /// There are few kinds, so that most pools share one build.
    pub fn for_slots(slots: u32) -> Self {
        [8, 16].into_iter().find(|words| slots <= words * u32::BITS).map_or(Self::Wide, Self::Narrow)
    }
}

pub fn judge_source(sets: Sets) -> String {
    let sets = match sets {
        Sets::Narrow(words) => format!("const SET_WORDS = {words}u;\n{SETS_NARROW}"),
        Sets::Wide => SETS_WIDE.into(),
    };
    [batch_source(), numbering_source(), prelude(), sets, JUDGE.concat()].concat()
}

pub fn prelude() -> String {
    macro_rules! named {
        ($($name:ident)*) => { [$((stringify!($name), $name as u64)),*] };
    }
    const INODE_ENTRY_BYTES: usize = size_of::<Key>() + size_of::<InodeValue>();
    const LINK_ENTRY_BYTES: usize = size_of::<LinkEntry>();
    const ROW_ENTRY_BYTES: usize = size_of::<Key>() + size_of::<format::Row>();
    let constants = named! {
        ORACLES UNSOUND BAD_HEADER OUTCOME_NO_ROOT OUTCOME_FAILED OUTCOME_WALKED
        PAYLOAD_BYTES RECORD_UNITS MAX_LEVELS CLASS_DATA CLASS_NODE INODE_ENTRY_BYTES LINK_ENTRY_BYTES ROW_ENTRY_BYTES
        TREE_TABLE TREE_INODES TREE_EXTENTS TREE_ALLOCATION TREE_ACCOUNTING
        ROW_LIVE ROW_HELD ROW_FREE ROW_NEXT_INODE ROW_INSTANCE SETS
    };
    let constants = constants.iter().map(|(name, value)| format!("const {name} = {value}u;\n"));
    let bits = BITS.iter().map(|&(bit, _, name, _)| {
        let [a, b, c, d]: BitSet = bytemuck::cast(bit.when(true).0);
        format!("const {} = BitSet({a}u, {b}u, {c}u, {d}u);\n", name.to_uppercase().replace('-', "_"))
    });
    let structures = layouts().map(Layout::wgsl);
    constants.chain(bits).chain(structures).chain([ALIASES.into()]).collect()
}
