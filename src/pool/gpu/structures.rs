//! The structures that the host and the pool's shaders share. Their WGSL is generated from this file.
//!
//! A flag is a `u32` that is 0 or 1. A structure that holds a [`BitSet`] is aligned to 16 bytes on
//! the card, which is what the `spare` fields are for.

use crate::gpu::WIDE_ROW_WORDS;
use crate::gpu::layout::{Counter, Layout, describe, shared};
use crate::model::{Bits, Recovery, Verdict};
use crate::pool::format::{Geometry, Header, Key, Named, Pointer, RECORD_UNITS, Version};

pub type BitSet = [u32; 4];
pub type Pair = [u32; 2];
pub type Triple = [u32; 3];
pub type NamedUnits = [Named; RECORD_UNITS];
pub type Counters = [u32; 4];

pub(super) const ALIASES: &str = "alias BitSet = vec4u;
alias Pair = array<u32, 2>;
alias Triple = array<u32, 3>;
alias NamedUnits = array<Named, RECORD_UNITS>;
alias Counters = array<atomic<u32>, 4>;
";

const FORMAT: &[Layout] = describe! {
    Geometry { pool: u32, devices: u32, roots: u32, journal: u32, slots: u32 }
    Key { major: u32, minor: u32 }
    Named { slot: u32, checksum: u32 }
    Pointer { locations: Pair, checksum: u32, birth: u32, serial: u32, level: u32 }
    Version { generation: u32, instance: u32, floor: u32, next_serial: u32, table: Pointer }
    Header {
        magic: u32, pool: u32, serial: u32, slot: u32, birth: u32, kind: u32, tree: u32, level: u32,
        entry_bytes: u32, count: u32, first: Key, last: Key, payload_checksum: u32, checksum: u32
    }
};

pub fn layouts() -> impl Iterator<Item = &'static Layout> {
    FORMAT.iter().chain(OWN)
}

shared! {
    struct Segment {
        /// The numbers of the first location of each kind.
        first_root: u32,
        first_record: u32,
        first_unit: u32,
        /// How many promises stand, and the generation of the last mark.
        published: u32,
        marked: u32,
        /// How many subjects are walked in advance.
        subjects: u32,
        varying_slots: u32,
        canary: u32,
        /// For tests of the audit: in each batch, this state's verdict has this word set to this value.
        spoiled_state: u32,
        spoiled_word: u32,
        spoiled_value: u32,
        spare: u32,
        geometry: Geometry,
    }

    /// With no terms, `first` is the location's one item. Otherwise the terms sum to an index
    /// into `choices`, from `first`.
    struct Place {
        first: u32,
        first_term: u32,
        terms: u32,
        /// That of the first term, whose stride is 1.
        digit: u32,
    }

    struct Term {
        digit: u32,
        stride: u32,
    }

    struct ConfigFacts {
        geometry: Geometry,
        device: u32,
        counter: u32,
        instance: u32,
        floor: u32,
        watermark: u32,
        dirty_padding: u32,
    }

    struct RootFacts {
        pool: u32,
        version: Version,
        /// Its version's index in `subjects`. Equal versions have one index.
        subject: u32,
        sequence: u32,
        record: u32,
        records: u32,
        dirty_padding: u32,
    }

    struct RecordFacts {
        pool: u32,
        generation: u32,
        subject: u32,
        sequence: u32,
        previous: u32,
        ordinal: u32,
        total: u32,
        commit: u32,
        count: u32,
        checksum: u32,
        dirty_padding: u32,
        units: NamedUnits,
    }

    struct UnitFacts {
        header: Header,
        payload_verifies: u32,
        dirty_padding: u32,
        /// The id of the bytes in use, if they are those of any promised block.
        content: u32,
        /// A node's first entry, in `inodes`, `links` or `rows` by its header's entry width.
        entries: u32,
        first_key: Key,
        last_key: Key,
    }

    struct InodeEntry {
        key: Key,
        size: u32,
        birth: u32,
        /// The id of its name, if any promised file has it.
        name: u32,
        first_letter: u32,
        checksum: u32,
    }

    struct LinkEntry {
        key: Key,
        pointer: Pointer,
    }

    struct RowEntry {
        key: Key,
        value: u32,
    }

    struct PromiseFacts {
        table_checksum: u32,
        first_file: u32,
        end_file: u32,
        first_block: u32,
        end_block: u32,
    }

    struct PromisedInode {
        inode: u32,
        size: u32,
        birth: u32,
        name: u32,
    }

    struct PromisedBlock {
        key: Key,
        content: u32,
    }

    struct Outcome {
        kind: u32,
        root: u32,
        files: u32,
        contents: u32,
    }

    /// One state's verdict.
    struct Row {
        bits: BitSet,
        replayed: Outcome,
        bare: Outcome,
    }

    /// What a walk finds. Here and below, `settled` says that a memo holds in every state.
    struct Walk {
        bits: BitSet,
        /// The bits that count only if the version is recovered, with the oracles as the first recovery's.
        if_recovered: BitSet,
        outcome: Outcome,
        unit_missing: u32,
        settled: u32,
        spare: Pair,
    }

    /// What the configurations and the roots say, before the journal is read.
    struct Labels {
        bits: BitSet,
        /// The newest valid root's item, or UNSOUND if recovery cannot start.
        root: u32,
        /// A bit for each slot with a valid root.
        valid_roots: u32,
        landed: u32,
        floor: u32,
    }

    struct Anchor {
        bits: BitSet,
        settled: u32,
        spare: Triple,
    }

    /// One slot of the journal, over the devices.
    struct JournalSlot {
        bits: BitSet,
        /// The range of its sound records' generations.
        oldest: u32,
        newest: u32,
        settled: u32,
        /// Every unit that it names is there in every state.
        units_settled: u32,
    }

    /// A verdict but for the scan of the units, and what that scan needs.
    struct Frame {
        row: Row,
        mounted: u32,
        newest: u32,
        spare: Pair,
    }

    struct Memo {
        labels: Labels,
        frame: Frame,
        /// The scan of the slots that do not vary. It is whole if `scanned` is the number of slots.
        stray_bits: BitSet,
        latest_birth: u32,
        scanned: u32,
        labels_settled: u32,
        frame_settled: u32,
        /// The labels and the frame hold for the segment. If not, they are worked out again for each batch.
        is_final: u32,
        spare: Triple,
    }

    /// Where the threads of that scan gather their findings.
    struct Gathered {
        stray_bits: Counters,
        latest_birth: Counter,
        scanned: Counter,
    }
}

/// The item of a location that holds no sound structure.
pub const UNSOUND: u32 = 0;
/// The item of a unit whose header has the magic number and a wrong checksum.
pub const BAD_HEADER: u32 = 1;
/// The id of a name or a block that was never promised.
pub const UNKNOWN: u32 = u32::MAX;

/// The kinds of outcome. None is 0, so that memory that was never written is no verdict.
pub const OUTCOME_NO_ROOT: u32 = 1;
pub const OUTCOME_FAILED: u32 = 2;
pub const OUTCOME_WALKED: u32 = 3;

const _: () = assert!(size_of::<Row>() == WIDE_ROW_WORDS as usize * 4);

impl Row {
    pub fn verdict(&self) -> Option<Verdict> {
        let recovery = |Outcome { kind, root, files, contents }| match kind {
            OUTCOME_NO_ROOT => Some(Recovery::NoRoot),
            OUTCOME_FAILED => Some(Recovery::WalkFailed { root }),
            OUTCOME_WALKED => Some(Recovery::Walked { root, files, contents }),
            _ => None,
        };
        let recoveries = [recovery(self.replayed)?, recovery(self.bare)?];
        Some(Verdict { recoveries, ..Verdict::of_bits(Bits(bytemuck::cast(self.bits))) })
    }
}
