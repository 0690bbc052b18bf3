//! The journal's invariants, and the record checker's test of a root.

use super::check::{Check, Generations, any_set};
use crate::model::Bits;
use crate::pool::Bit;
use crate::pool::format::{RECORD_UNITS, Record, Version};
use crate::pool::recover::{Medium, records_at};

/// What a root says of its commit's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Anchor {
    pub version: Version,
    pub sequence: u32,
    pub record: u32,
    pub records: u32,
}

pub fn anchor(medium: &impl Medium, root: Anchor) -> Bits {
    let ring = medium.geometry().journal;
    let disagrees = |last: Record| {
        last.sequence == root.sequence
            && (last.checksum, last.version, last.total) != (root.record, root.version, root.records)
    };
    let accounted_for = |back: u32| {
        let sequence = root.sequence.wrapping_sub(back);
        records_at(medium, sequence).any(|record| {
            let own = (record.sequence, record.version.generation) == (sequence, root.version.generation);
            own || record.sequence >= root.sequence.wrapping_add(ring)
        })
    };
    Bit::JournalAnchor.when(records_at(medium, root.sequence).any(disagrees))
        | Bit::RootWithoutRecords.when(!(0..root.records.min(ring)).any(accounted_for))
}

/// Checks the sound records in one slot, each against the first sound copy of its predecessor.
pub fn records(medium: &impl Medium, slot: u32, reach: Generations, next: &mut Vec<Check>) -> Bits {
    let geometry = medium.geometry();
    let mut bits = Bits::NONE;
    let mut mirror = None;
    for record in records_at(medium, slot) {
        let (named, unused) = record.units.split_at(RECORD_UNITS.min(record.count as usize));
        let generation = record.version.generation;
        let is_last = record.ordinal.wrapping_add(1) == record.total;
        let off_devices = named.iter().any(|unit| unit.slot >= geometry.slots);
        bits |= Bit::JournalMisplaced.when(record.sequence % geometry.journal != slot)
            | Bit::JournalForeign.when(record.pool != geometry.pool)
            | Bit::LabelPadding.when(any_set(&record.padding) || any_set::<u32>(bytemuck::cast_slice(unused)))
            | Bit::JournalFields.when(record.count == 0 || record.count > RECORD_UNITS as u32 || off_devices)
            | Bit::JournalOrdinal.when(record.ordinal >= record.total)
            | Bit::JournalCommitMarker.when(record.commit != u32::from(is_last))
            | Bit::JournalAhead.when(generation > reach.newest.wrapping_add(1))
            | Bit::JournalMirrors
                .when(mirror.is_some_and(|(at, checksum)| at == record.sequence && checksum != record.checksum));
        mirror = Some((record.sequence, record.checksum));

        let sequence = record.sequence.wrapping_sub(1);
        if let Some(before) = records_at(medium, sequence).find(|before| before.sequence == sequence) {
            let ended = before.commit == 1;
            bits |= Bit::JournalChain.when(record.previous != before.checksum)
                | Bit::JournalCounters.when(generation != before.version.generation.wrapping_add(ended.into()))
                | Bit::JournalOrdinal.when(record.ordinal != if ended { 0 } else { before.ordinal.wrapping_add(1) });
        }
        if (reach.newest.max(reach.floor)..=reach.replayed).contains(&generation) {
            next.extend(named.iter().filter(|unit| unit.slot < geometry.slots).map(|unit| Check::Named(*unit)));
        }
    }
    bits
}
