//! A damaged pool for every oracle bit.

use super::Planned;
use super::editor::{Editor, NEWEST};
use tearline::internals::format::*;
use tearline::internals::{BITS, Bit, Recording, judge_state};
use tearline::model::{Bits, Recovery, Tear, Verdict};

const TABLE: &[usize] = &[];
const INODES: &[usize] = &[0];
const EXTENT_LEAF: &[usize] = &[1, 0];
const DATA: &[usize] = &[1, 0, 1];
/// Its rows are the four counters and then two mounts.
const ACCOUNTING: &[usize] = &[3];

/// Each recording has one small segment, whose all-persisted state sets the bit.
pub fn damaged_cases() -> Vec<(Bit, Recording)> {
    let healthy = Editor::new();
    let case = |&(bit, ..): &(Bit, &str, &str, &str)| {
        let mut editor = healthy.clone();
        damage(bit, &mut editor);
        (bit, editor.recording())
    };
    BITS.iter().map(case).collect()
}

/// The match is exhaustive, so a new bit does not compile without its case.
fn damage(bit: Bit, pool: &mut Editor) {
    let geometry = pool.geometry;
    let inode = |pool: &mut Editor, edit: fn(&mut Key, &mut InodeValue)| pool.entry(INODES, 1, edit);
    let row = |pool: &mut Editor, at, edit: fn(&mut Key, &mut Row)| pool.entry(ACCOUNTING, at, edit);
    let mirror = |pool: &mut Editor, edit: fn(&mut Unit)| {
        let location = pool.copies(DATA)[1];
        let mut unit = pool.get(location);
        edit(&mut unit);
        pool.put(location, unit);
    };
    match bit {
        Bit::NoRoot => pool.erase((0..=NEWEST).map(|slot| geometry.root(slot))),
        Bit::BareNoRoot => pool.erase((0..4).map(Location)),
        Bit::StaleRoot => pool.erase([geometry.root(NEWEST)].into_iter().chain(pool.records(NEWEST))),
        Bit::BareStaleRoot => {
            pool.put(geometry.root(NEWEST + 1), pool.get::<Root>(geometry.root(NEWEST)));
            pool.erase([geometry.root(NEWEST)]);
        }
        Bit::WalkFailed => {
            pool.erase(pool.copies(DATA));
            pool.erase([geometry.root(NEWEST)]);
        }
        Bit::BareWalkFailed => pool.erase(pool.copies(INODES)),
        Bit::UnpublishedRoot => {
            pool.promises.versions.pop();
            pool.erase([geometry.root(NEWEST)]);
        }
        Bit::BareUnpublishedRoot => {
            let promised = pool.promises.clone();
            row(pool, 5, |_, row| row.closed = 1);
            pool.promises = promised;
        }
        Bit::FileMissing => pool.unit(INODES, |unit| {
            (unit.header.count, unit.header.last) = (1, unit.header.first);
            unit.payload[unit.header.entry_bytes as usize..].fill(0);
        }),
        Bit::BareFileMissing => pool.entry(INODES, 0, |_, inode: &mut InodeValue| inode.name[1] = b'x'),
        Bit::FileExtra => inode(pool, |_, inode| inode.name[NAME_BYTES - 1] = b'x'),
        Bit::BareFileExtra => inode(pool, |key, _| key.major += 1),
        Bit::WrongContents => pool.unit(DATA, |unit| unit.payload[700] ^= 1),
        Bit::BareWrongContents => inode(pool, |_, inode| inode.size -= 1),

        Bit::RootWithoutRecords => pool.erase(pool.records(NEWEST - 1)),
        Bit::UnitLost => pool.last_record(|record| record.units[0].checksum ^= 1),

        Bit::HeaderIdentity => pool.unit(DATA, |unit| unit.header.serial += 1),
        Bit::HeaderLevel => pool.unit(INODES, |unit| unit.header.level = 1),
        Bit::HeaderKeyRange => pool.unit(INODES, |unit| unit.header.last.major += 1),
        Bit::HeaderBirth => pool.pointer(DATA, |pointer| pointer.birth -= 1),
        Bit::HeaderTree => pool.unit(INODES, |unit| unit.header.tree = TREE_EXTENTS),
        Bit::HeaderPool => pool.unit(DATA, |unit| unit.header.pool += 1),
        Bit::UnitClass => pool.unit(DATA, |unit| unit.header.kind = CLASS_NODE),
        Bit::EntryWidth => pool.unit(INODES, |unit| unit.header.entry_bytes = 0),
        Bit::MirrorsDiffer => pool.erase([pool.copies(DATA)[0]]),

        Bit::CopyMissing => pool.erase([pool.copies(TABLE)[1]]),
        Bit::HeaderChecksum => mirror(pool, |unit| unit.header.count ^= 1),
        Bit::PointerChecksum => pool.pointer(DATA, |pointer| pointer.checksum ^= 1),
        Bit::PayloadChecksum => mirror(pool, |unit| unit.payload[0] ^= 1),
        Bit::UnitPadding => pool.unit(INODES, |unit| unit.payload[PAYLOAD_BYTES - 1] = 1),
        Bit::LabelPadding => pool.root(1, |root| root.padding[7] = 1),
        Bit::LocationRange => pool.pointer(DATA, |pointer| pointer.locations[1] = u32::MAX),
        Bit::LocationOrder => pool.pointer(DATA, |pointer| pointer.locations.reverse()),

        Bit::Leaked => pool.allocation(true, |_, row| row.value = 0),
        Bit::Unallocated => pool.allocation(false, |key, _| key.major = geometry.slots - 1),
        Bit::ReleasedInUse => pool.allocation(false, |_, row| row.value = NEWEST),
        Bit::AllocationBirth => pool.allocation(false, |key, _| key.minor -= 1),
        Bit::ReleaseOrder => pool.allocation(true, |_, row| row.value = NEWEST + 1),
        Bit::LiveCount => row(pool, 0, |_, row| row.value += 1),
        Bit::HeldCount => row(pool, 1, |_, row| row.value += 1),
        Bit::InstanceRows => row(pool, 4, |key, _| key.minor = 0),
        Bit::InstanceCurrent => pool.version(|version| version.instance -= 1),
        Bit::AccountingRow => row(pool, 3, |key, _| key.minor = 1),

        Bit::BornLater => pool.pointer(TABLE, |pointer| pointer.birth += 1),
        Bit::ChildNewer => pool.pointer(EXTENT_LEAF, |pointer| pointer.birth -= 1),
        Bit::SerialWatermark => pool.version(|version| version.next_serial -= 1),
        Bit::CandidateDamaged => {
            let table = pool.get::<Root>(geometry.root(NEWEST - 1)).version.table;
            pool.erase(table.locations.map(|at| geometry.target(at).unwrap()));
        }

        Bit::UnitShared => {
            let other = pool.pointer_to(&[1, 0, 0]);
            pool.pointer(DATA, |pointer| *pointer = other);
        }
        Bit::RecordsOverlap => pool.allocation(false, |key, _| key.major -= 1),
        Bit::RecordRange => pool.allocation(true, |key, _| key.major = geometry.slots),
        Bit::SpaceTotal => row(pool, 2, |_, row| row.value = u32::MAX),

        Bit::NoWalkableRoot => {
            damage(Bit::CandidateDamaged, pool);
            pool.erase(pool.copies(TABLE));
        }
        Bit::NoOlderRoot => pool.erase([geometry.root(NEWEST - 1)]),
        Bit::SpaceReused => mirror(pool, |unit| {
            unit.header.birth += 1;
            *unit = unit.sealed();
        }),
        Bit::RootMisplaced => pool.put(geometry.root(NEWEST + 2), pool.get::<Root>(geometry.root(1))),
        Bit::RootForeign => pool.root(0, |root| root.pool += 1),
        Bit::RootFields => pool.root(0, |root| root.records = u32::MAX),
        Bit::RootOrder => pool.root(1, |root| root.version.next_serial = u32::MAX),
        Bit::InstanceOrder => pool.version(|version| version.instance += 1),
        Bit::FloorOrder => pool.config(|config| config.floor = NEWEST),
        Bit::ConfigMissing => pool.erase([geometry.config(1, 0), geometry.config(1, 1)]),
        Bit::ConfigGeometry => pool.label(geometry.config(0, 0), |config: &mut Config| config.geometry.slots += 1),
        Bit::ConfigFields => pool.config(|config| config.device = 0),
        Bit::ConfigOrder => pool.put(geometry.config(0, 1), pool.get::<Config>(geometry.config(0, 0))),
        Bit::ConfigAhead => pool.config(|config| config.watermark += 1),
        Bit::ConfigBehindMark => pool.config(|config| config.watermark -= 1),

        Bit::JournalMisplaced => {
            pool.put(geometry.record(0, geometry.journal - 1), pool.get::<Record>(pool.records(1)[0]));
        }
        Bit::JournalForeign => pool.last_record(|record| record.pool += 1),
        Bit::JournalMirrors => pool.label(pool.records(1)[1], |record: &mut Record| record.units[0].checksum ^= 1),
        Bit::JournalChain => pool.last_record(|record| record.previous ^= 1),
        Bit::JournalCounters => pool.last_record(|record| record.version.generation += 1),
        Bit::JournalOrdinal => pool.last_record(|record| record.ordinal -= 1),
        Bit::JournalCommitMarker => pool.last_record(|record| record.commit = 0),
        Bit::JournalFields => pool.last_record(|record| record.count = u32::MAX),
        Bit::JournalAnchor => pool.root(NEWEST, |root| root.record ^= 1),
        Bit::JournalAhead => pool.erase([geometry.root(NEWEST), geometry.root(NEWEST - 1)]),

        Bit::KeysUnsorted => pool.entry(EXTENT_LEAF, 2, |key, _: &mut Pointer| key.minor -= 1),
        Bit::Separator => pool.entry(&[1], 1, |key, _: &mut Pointer| key.minor += 1),
        Bit::NodeEmpty => pool.unit(INODES, |unit| unit.header.count = 0),
        Bit::NodeOverfull => pool.unit(INODES, |unit| unit.header.count = 1 << 26),
        Bit::TreeDepth => pool.pointer(EXTENT_LEAF, |pointer| pointer.level = 1),
        Bit::TableEntries => pool.entry(TABLE, 2, |key, _: &mut Pointer| key.minor = 1),
        Bit::InodeFields => inode(pool, |_, inode| inode.name[0] = 0),
        Bit::InodeBirth => inode(pool, |_, inode| inode.birth -= 1),
        Bit::InodeWatermark => row(pool, 3, |_, row| row.value -= 1),
        Bit::SizeBlocks => inode(pool, |_, inode| inode.size = u32::MAX),
        Bit::ExtentGap => pool.unit(DATA, |unit| unit.header.count -= 1),

        Bit::StrayForeign => pool.stray(1, |header| header.pool += 1),
        Bit::StrayMisplaced => pool.stray(0, |header| header.slot -= 1),
        Bit::StrayUnborn => pool.stray(1, |header| header.birth = NEWEST + 2),
        Bit::StrayMirrors => (0..2).for_each(|device| pool.stray(device, |header| header.count += device)),
    }
}

fn last_verdict(recording: Recording) -> Verdict {
    let planned = Planned::new(recording, Tear::Half);
    let prepared = planned.scenes().last().unwrap();
    judge_state(&prepared, &planned.promises, &prepared.radices.all_persisted())
}

#[test]
fn every_bit_is_set_by_its_damage() {
    let missed = |(bit, recording): (Bit, Recording)| (!last_verdict(recording).bits.has(bit as usize)).then_some(bit);
    assert_eq!(damaged_cases().into_iter().filter_map(missed).collect::<Vec<_>>(), []);
}

#[test]
fn a_harmless_edit_that_is_sealed_again_sets_no_bit() {
    let mut pool = Editor::new();
    pool.allocation(true, |_, row| row.closed = 7);
    pool.stray(0, |_| {});
    let verdict = last_verdict(pool.recording());
    assert_eq!(verdict.bits, Bits::NONE);
    assert!(matches!(verdict.recoveries, [Recovery::Walked { root: NEWEST, files: 2, .. }, Recovery::Walked { .. }]));
}

#[test]
fn damage_that_only_the_journal_leads_to_spares_the_other_outcome() {
    let mut pool = Editor::new();
    damage(Bit::WalkFailed, &mut pool);
    let verdict = last_verdict(pool.recording());
    assert_eq!(verdict.recoveries[0], Recovery::WalkFailed { root: NEWEST });
    assert!(matches!(verdict.recoveries[1], Recovery::Walked { root: 2, files: 1, .. }));
    assert!(!verdict.bits.has(Bit::BareWalkFailed as usize));
}

#[test]
fn classes_agree_with_enumeration_on_every_damaged_pool() {
    for (bit, recording) in damaged_cases() {
        let planned = Planned::new(recording, Tear::Half);
        assert!(planned.diagrams(true) == planned.diagrams(false), "{bit:?}");
    }
}

/// Any word of any structure may hold anything, with the checksums right.
#[test]
fn extreme_values_in_sealed_structures_never_panic_the_judge() {
    let healthy = Editor::new();
    let mut red = 0;
    for (word, value) in (1..40).flat_map(|word| [0, 1 << 31, u32::MAX].map(|value| (word, value))) {
        let set = |bytes: &mut [u8]| bytes[word * 4..][..4].copy_from_slice(&value.to_le_bytes());
        for target in 0..9 {
            let mut pool = healthy.clone();
            match target {
                0 => pool.config(|config| set(bytemuck::bytes_of_mut(config))),
                1 => pool.root(NEWEST, |root| set(bytemuck::bytes_of_mut(root))),
                2 => pool.last_record(|record| set(bytemuck::bytes_of_mut(record))),
                _ => {
                    let path = [TABLE, INODES, &[1], EXTENT_LEAF, DATA, ACCOUNTING][target - 3];
                    pool.unit(path, |unit| set(bytemuck::bytes_of_mut(unit)));
                }
            }
            red += usize::from(last_verdict(pool.recording()).is_red());
        }
    }
    assert!(red > 39 * 3 * 9 / 2, "only {red} were red");
}
