//! The checks that look at the copies of one unit.

use crate::model::Bits;
use crate::pool::Bit;
use crate::pool::format::{Header, Named, Pointer, Sealed, Unit, read};
use crate::pool::recover::{Medium, verified};

/// Says what is wrong with each copy that a pointer leads to.
pub fn copies(medium: &impl Medium, pointer: &Pointer) -> Bits {
    let [first, second] = pointer.locations.map(|at| {
        medium.geometry().target(at).map_or(Bit::LocationRange.when(true), |at| copy(medium.read(at), pointer))
    });
    first | second | Bit::MirrorsDiffer.when((first == Bits::NONE) != (second == Bits::NONE))
}

fn copy(bytes: &[u8], pointer: &Pointer) -> Bits {
    match Header::open(bytes) {
        None if Header::has_magic(bytes) => Bit::HeaderChecksum.when(true),
        None => Bit::CopyMissing.when(true),
        Some(header) if header.checksum != pointer.checksum => {
            Bit::PointerChecksum.when(true) | Bit::SpaceReused.when(header.birth > pointer.birth)
        }
        Some(_) => Bit::PayloadChecksum.when(!read::<Unit>(bytes).payload_verifies()),
    }
}

pub fn allocation_birth(medium: &impl Medium, slot: u32, birth: u32) -> Bits {
    Bit::AllocationBirth.when(headers(medium, slot).any(|header| header.birth != birth))
}

pub fn named(medium: &impl Medium, Named { slot, checksum }: Named) -> Bits {
    let geometry = medium.geometry();
    let missing = |device| verified(medium, geometry.unit(device, slot), checksum).is_none();
    Bit::UnitLost.when((0..geometry.devices).all(missing))
}

/// Checks a slot whether or not anything refers to it. Only headers count: contents may be torn.
pub fn stray(medium: &impl Medium, slot: u32, newest: u32) -> Bits {
    let mut bits = Bits::NONE;
    let mut mirror = None;
    for header in headers(medium, slot) {
        bits |= Bit::StrayForeign.when(header.pool != medium.geometry().pool)
            | Bit::StrayMisplaced.when(header.slot != slot)
            | Bit::StrayUnborn.when(header.birth > newest.wrapping_add(1))
            | Bit::StrayMirrors
                .when(mirror.is_some_and(|(serial, checksum)| serial == header.serial && checksum != header.checksum));
        mirror = Some((header.serial, header.checksum));
    }
    bits
}

/// The sound headers in a slot, over the devices.
fn headers(medium: &impl Medium, slot: u32) -> impl Iterator<Item = Header> {
    let geometry = medium.geometry();
    (0..geometry.devices).filter_map(move |device| Header::open(medium.read(geometry.unit(device, slot))))
}
