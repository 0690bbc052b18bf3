//! The pool's oracle bits: seven oracles on each recovery, two record criteria, and the invariants.
//! The shader's constants and the docs' table come from this list.

use crate::model::{BitName, Bits};

macro_rules! bits {
    ($($group:literal { $($variant:ident $name:literal $meaning:literal)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Bit { $($($variant,)*)* }

        /// Each bit with its group, name and meaning, in bit order.
        pub const BITS: &[(Bit, &str, &str, &str)] = &[$($((Bit::$variant, $group, $name, $meaning),)*)*];
    };
}

bits! {
    "oracles, journal consulted" {
        NoRoot "no-root" "Recovery finds no configuration or no root"
        StaleRoot "stale-root" "The root is older than the newest that landed, or than the last mark"
        WalkFailed "walk-failed" "A unit of the recovered version cannot be read, or is malformed"
        UnpublishedRoot "unpublished-root" "The recovered version was never published"
        FileMissing "file-missing" "A promised file is not there"
        FileExtra "file-extra" "A file is there that should not exist"
        WrongContents "wrong-contents" "A size or a block differs from the promise"
    }
    "oracles, journal ignored" {
        BareNoRoot "no-root-without-journal" "Recovery finds no configuration or no root"
        BareStaleRoot "stale-root-without-journal" "The root is older than the newest that landed"
        BareWalkFailed "walk-failed-without-journal" "A unit of the recovered version cannot be read, or is malformed"
        BareUnpublishedRoot "unpublished-root-without-journal" "The recovered version was never published"
        BareFileMissing "file-missing-without-journal" "A promised file is not there"
        BareFileExtra "file-extra-without-journal" "A file is there that should not exist"
        BareWrongContents "wrong-contents-without-journal" "A size or a block differs from the promise"
    }
    "record checker" {
        RootWithoutRecords "root-without-records" "A root is on disk with none of its records, and the ring has not passed them"
        UnitLost "unit-lost" "Every copy of a unit of a recovered version is missing, and reuse was not legal"
    }
    "self-description" {
        HeaderIdentity "header-identity" "A header's serial or slot is not its pointer's"
        HeaderLevel "header-level" "A header's level is not its pointer's"
        HeaderKeyRange "header-key-range" "A header's key range is not that of its contents"
        HeaderBirth "header-birth" "A header's birth is not its pointer's"
        HeaderTree "header-tree" "A unit belongs to another tree than the one that points to it"
        HeaderPool "header-pool" "A referenced unit belongs to another pool"
        UnitClass "unit-class" "Data stands where a node should, or the reverse"
        EntryWidth "entry-width" "The entry width is not that of the tree and level"
        MirrorsDiffer "mirrors-differ" "One copy of a referenced unit verifies, and the other does not"
    }
    "checksums" {
        CopyMissing "copy-missing" "A pointer's location holds no unit"
        HeaderChecksum "header-checksum" "A referenced header fails its own checksum"
        PointerChecksum "pointer-checksum" "A pointer's checksum is not that of the unit at its location"
        PayloadChecksum "payload-checksum" "A referenced unit's contents fail their checksum"
        UnitPadding "unit-padding" "The unused part of a unit is not zero"
        LabelPadding "label-padding" "The unused part of a configuration, root or record is not zero"
        LocationRange "location-range" "A pointer leads off the devices"
        LocationOrder "location-order" "A pointer's locations are not one slot on the first and the last device"
    }
    "accounting" {
        Leaked "leaked" "A slot is allocated, and nothing refers to it"
        Unallocated "unallocated" "A referenced slot has no allocation record"
        ReleasedInUse "released-in-use" "A referenced slot is recorded as released"
        AllocationBirth "allocation-birth" "An allocated slot holds a unit of another birth than its record's"
        ReleaseOrder "release-order" "A record's birth, release and version are out of order"
        LiveCount "live-count" "The count of allocated slots is wrong"
        HeldCount "held-count" "The count of released slots is wrong"
        InstanceRows "instance-rows" "The mounts are not numbered from 1, or their generations are out of order"
        InstanceCurrent "instance-current" "The last mount's row is not the version's instance"
        AccountingRow "accounting-row" "An accounting row is of no known kind"
    }
    "crash" {
        BornLater "born-later" "A version refers to a unit of a later generation"
        ChildNewer "child-newer" "A unit is newer than the node that points to it"
        SerialWatermark "serial-watermark" "A version refers to a serial that it had not issued"
        CandidateDamaged "candidate-damaged" "A root at or above the floor cannot be walked"
    }
    "allocator" {
        UnitShared "unit-shared" "Two pointers of one version lead to one slot"
        RecordsOverlap "records-overlap" "Two allocation records claim one slot"
        RecordRange "record-range" "An allocation record is for a slot off the devices"
        SpaceTotal "space-total" "Free, allocated and released slots do not add up to the total"
    }
    "roots and configuration" {
        NoWalkableRoot "no-walkable-root" "No root at or above the floor can be walked"
        NoOlderRoot "no-older-root" "The root before the newest is gone"
        SpaceReused "space-reused" "A newer unit stands where a version at or above the floor points"
        RootMisplaced "root-misplaced" "A root is not in the slot of its generation"
        RootForeign "root-foreign" "A root belongs to another pool"
        RootFields "root-fields" "A root's floor, instance or record count is out of range"
        RootOrder "root-order" "An older root has a higher floor, instance, serial or sequence than the newest"
        InstanceOrder "instance-order" "The newest root's instance is above the configuration's"
        FloorOrder "floor-order" "The configuration's floor is above the newest root's"
        ConfigMissing "config-missing" "A device has no valid configuration"
        ConfigGeometry "config-geometry" "A configuration gives another geometry or pool"
        ConfigFields "config-fields" "A configuration's device, instance or floor is out of range"
        ConfigOrder "config-order" "Two configurations are out of order, or one device's two have the same counter"
        ConfigAhead "config-ahead" "The configuration's watermark is above the newest root"
        ConfigBehindMark "config-behind-mark" "The configuration's watermark is below the last mark"
    }
    "journal" {
        JournalMisplaced "journal-misplaced" "A record is not in the slot of its sequence number"
        JournalForeign "journal-foreign" "A record belongs to another pool"
        JournalMirrors "journal-mirrors" "Two copies of one record differ"
        JournalChain "journal-chain" "A record does not carry its predecessor's checksum"
        JournalCounters "journal-counters" "A record's generation does not follow its predecessor's"
        JournalOrdinal "journal-ordinal" "A record's ordinal is out of range, or does not follow its predecessor's"
        JournalCommitMarker "journal-commit-marker" "The commit marker is not on a commit's last record alone"
        JournalFields "journal-fields" "A record names no unit, too many, or a slot off the devices"
        JournalAnchor "journal-anchor" "A root and its last record disagree"
        JournalAhead "journal-ahead" "A record is more than one generation past the newest root"
    }
    "inodes and trees" {
        KeysUnsorted "keys-unsorted" "A tree's keys do not rise"
        Separator "separator" "A unit's first key is not the key that leads to it"
        NodeEmpty "node-empty" "A unit holds nothing"
        NodeOverfull "node-overfull" "A unit's count is more than fits"
        TreeDepth "tree-depth" "A pointer's level is not the one below its parent's, or is too high"
        TableEntries "table-entries" "The tree table does not list exactly the four trees"
        InodeFields "inode-fields" "An inode has no name, an illegal key, or a birth after its version"
        InodeBirth "inode-birth" "A file's birth has changed"
        InodeWatermark "inode-watermark" "An inode number is not below the next to be issued"
        SizeBlocks "size-blocks" "The inodes' sizes are not the lengths of their blocks"
        ExtentGap "extent-gap" "A file's blocks are not consecutive from 0, or a short one is not last"
    }
    "scan of all units" {
        StrayForeign "stray-foreign" "A unit belongs to another pool"
        StrayMisplaced "stray-misplaced" "A unit is not in the slot that its header names"
        StrayUnborn "stray-unborn" "A unit is more than one generation past the newest root"
        StrayMirrors "stray-mirrors" "Two copies with one serial differ"
    }
}

/// How many oracles each recovery has. Those of the second follow those of the first.
pub const ORACLES: usize = Bit::BareNoRoot as usize;

impl Bit {
    /// This bit, if the condition holds.
    pub fn when(self, condition: bool) -> Bits {
        Bits(u128::from(condition) << self as usize)
    }
}

pub fn bit_names() -> Vec<BitName> {
    BITS.iter().map(|&(_, _, name, meaning)| BitName { name: name.into(), meaning: meaning.into() }).collect()
}
