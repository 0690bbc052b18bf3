//! Judges one version: its walk, its files against the promise, and its accounts.

use super::check::Check;
use super::walk::{WalkFailure, Walked, walk};
use crate::model::{Bits, Recovery, Verdict};
use crate::pool::Bit;
use crate::pool::bits::ORACLES;
use crate::pool::format::*;
use crate::pool::promise::{Promise, StandingPromises};
use crate::pool::recover::Medium;
use crate::pool::writer::padded_name;
use bytemuck::bytes_of;
use bytes::Bytes;
use rustc_hash::FxHashSet;

/// A version, and why it is looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CheckedVersion {
    pub version: Version,
    /// Whether it is the outcome with the journal consulted, and with it ignored.
    pub recovered: [bool; 2],
    /// It is at or above the floor, so its space may not be reused.
    pub kept: bool,
    /// It is kept, and has a valid root.
    pub candidate: bool,
}

pub fn judge(
    medium: &impl Medium,
    standing: StandingPromises,
    subject: CheckedVersion,
    next: &mut Vec<Check>,
) -> Verdict {
    let CheckedVersion { version, recovered, kept, candidate } = subject;
    let root = version.generation;
    let is_outcome = recovered != [false; 2];
    let promise = standing.promise(&version);
    let mut bits = Bits::NONE;
    let mut oracles = Bit::UnpublishedRoot.when(promise.is_none());
    let recovery = match walk(medium, &version) {
        Err(failure) => {
            oracles |= Bit::WalkFailed.when(true);
            bits |= Bit::CandidateDamaged.when(candidate);
            match failure {
                WalkFailure::Malformed(faults) => bits |= faults,
                WalkFailure::Missing(pointer) => {
                    bits |= Bit::UnitLost.when(is_outcome && kept);
                    next.push(Check::Copies(pointer));
                }
            }
            Recovery::WalkFailed { root }
        }
        Ok(found) => {
            next.extend(found.pointers.iter().copied().map(Check::Copies));
            bits |= found.bits | files(&found, &version) | accounts(&found, &version, medium.geometry(), next);
            if let Some(promise) = promise.filter(|_| is_outcome) {
                let (differences, birth_changed) = compare(&found, promise, standing.blocks);
                oracles |= differences;
                bits |= Bit::InodeBirth.when(birth_changed);
            }
            Recovery::Walked { root, files: found.inodes.len() as u32, contents: contents_sum(&found) }
        }
    };
    let mut verdict = Verdict::of_bits(bits);
    for outcome in (0..2).filter(|outcome| recovered[*outcome]) {
        verdict.recoveries[outcome] = recovery;
        verdict.bits |= Bits(oracles.0 << (outcome * ORACLES));
    }
    verdict
}

/// The CRC-32C of each inode's entry, key included, plus each data block's payload checksum.
fn contents_sum(found: &Walked) -> u32 {
    let entry =
        |(key, value): &(Key, InodeValue)| crc32c::crc32c_append(crc32c::crc32c(bytes_of(key)), bytes_of(value));
    let blocks = found.blocks.iter().map(|(_, unit)| unit.header.payload_checksum);
    found.inodes.iter().map(entry).chain(blocks).fold(0, u32::wrapping_add)
}

/// The file oracles, as the first outcome's bits, and whether a file's birth is not the promised one.
fn compare(found: &Walked, promise: &Promise, blocks: &[Bytes]) -> (Bits, bool) {
    let mut bits = Bits::NONE;
    let mut birth_changed = false;
    let mut promised = promise.files.iter().peekable();
    for (key, inode) in &found.inodes {
        while promised.next_if(|file| file.inode < key.major).is_some() {
            bits |= Bit::FileMissing.when(true);
        }
        match promised.next_if(|file| file.inode == key.major && padded_name(&file.name) == inode.name) {
            None => bits |= Bit::FileExtra.when(true),
            Some(file) => {
                bits |= Bit::WrongContents.when(file.size != inode.size);
                birth_changed |= file.birth != inode.birth;
            }
        }
    }
    let wanted = promise.files.iter().flat_map(|file| {
        (0..).zip(&file.blocks).map(|(block, index)| (key(file.inode, block), &blocks[*index as usize][..]))
    });
    let held = found.blocks.iter().map(|(key, unit)| (*key, unit.used_and_padding().0));
    (bits | Bit::FileMissing.when(promised.peek().is_some()) | Bit::WrongContents.when(!held.eq(wanted)), birth_changed)
}

/// The invariants of inodes and extents, which need no promise.
fn files(found: &Walked, version: &Version) -> Bits {
    let mut bits = Bits::NONE;
    let mut unaccounted_bytes = 0u32;
    let next_inode = counter(found, ROW_NEXT_INODE);
    for (key, inode) in &found.inodes {
        let illegal = inode.name[0] == 0 || key.major == 0 || key.minor != 0 || inode.birth > version.generation;
        bits |= Bit::InodeFields.when(illegal) | Bit::InodeWatermark.when(key.major >= next_inode);
        unaccounted_bytes = unaccounted_bytes.wrapping_add(inode.size);
    }
    let mut before: Option<(Key, u32)> = None;
    for (key, unit) in &found.blocks {
        bits |= Bit::ExtentGap.when(match before.filter(|(before, _)| before.major == key.major) {
            Some((before, bytes)) => key.minor != before.minor.wrapping_add(1) || bytes != PAYLOAD_BYTES as u32,
            None => key.minor != 0,
        });
        before = Some((*key, unit.header.count));
        unaccounted_bytes = unaccounted_bytes.wrapping_sub(unit.header.count);
    }
    bits | Bit::SizeBlocks.when(unaccounted_bytes != 0)
}

/// The invariants of allocation records and accounting rows.
fn accounts(found: &Walked, version: &Version, geometry: &Geometry, next: &mut Vec<Check>) -> Bits {
    let mut bits = Bits::NONE;
    let generation = version.generation;
    let (mut live, mut held) = (FxHashSet::default(), FxHashSet::default());
    for &(Key { major: slot, minor: birth }, Row { value: released, .. }) in &found.allocation {
        if slot >= geometry.slots {
            bits |= Bit::RecordRange.when(true);
            continue;
        }
        let misordered = birth > generation || released != 0 && (released <= birth || released > generation);
        bits |=
            Bit::ReleaseOrder.when(misordered) | Bit::RecordsOverlap.when(live.contains(&slot) || held.contains(&slot));
        if released == 0 {
            live.insert(slot);
            next.push(Check::AllocationBirth { slot, birth });
        } else {
            held.insert(slot);
        }
    }

    let mut instance = 0u32;
    let mut began = 0;
    for (key, row) in &found.accounting {
        if key.major == ROW_INSTANCE {
            let misordered = row.value < began || row.value > generation;
            bits |= Bit::InstanceRows.when(key.minor != instance.wrapping_add(1) || misordered);
            (instance, began) = (key.minor, row.value);
        } else {
            bits |= Bit::AccountingRow.when(!(ROW_LIVE..=ROW_NEXT_INODE).contains(&key.major) || key.minor != 0);
        }
    }

    let [live_row, held_row, free_row] = [ROW_LIVE, ROW_HELD, ROW_FREE].map(|row| counter(found, row));
    bits | Bit::Leaked.when(!live.is_subset(&found.reached))
        | Bit::Unallocated.when(found.reached.iter().any(|slot| !live.contains(slot) && !held.contains(slot)))
        | Bit::ReleasedInUse.when(!held.is_disjoint(&found.reached))
        | Bit::LiveCount.when(live_row as usize != live.len())
        | Bit::HeldCount.when(held_row as usize != held.len())
        | Bit::SpaceTotal.when(live_row.wrapping_add(held_row).wrapping_add(free_row) != geometry.slots)
        | Bit::InstanceCurrent.when(instance != version.instance)
}

/// The value in the last accounting row of a kind, or 0.
fn counter(found: &Walked, kind: u32) -> u32 {
    found.accounting.iter().rfind(|(at, _)| *at == key(kind, 0)).map_or(0, |(_, row)| row.value)
}
