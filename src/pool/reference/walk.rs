//! Reads every unit of one version, and checks each against the pointer that leads to it.
//!
//! The order is depth first and by entry: the table, inodes, extents with each data block at its
//! entry, allocation, accounting. A walk ends at the first unit that it cannot use, and then
//! reports on that unit alone.

use super::check::any_set;
use crate::model::Bits;
use crate::pool::Bit;
use crate::pool::format::*;
use crate::pool::recover::{Medium, fetch};
use rustc_hash::FxHashSet;

/// All that a version holds, in the order met.
#[derive(Default)]
pub struct Walked {
    pub bits: Bits,
    pub pointers: Vec<Pointer>,
    /// The slot of each pointer's first location.
    pub reached: FxHashSet<u32>,
    pub inodes: Vec<(Key, InodeValue)>,
    pub blocks: Vec<(Key, Unit)>,
    pub allocation: Vec<(Key, Row)>,
    pub accounting: Vec<(Key, Row)>,
}

pub enum WalkFailure {
    /// No copy verifies.
    Missing(Pointer),
    Malformed(Bits),
}

/// What the way to a unit says that it is.
#[derive(Clone, Copy)]
struct Expected {
    kind: u32,
    tree: u32,
    /// A tree's root may be at any level, and has no key that leads to it.
    level: Option<u32>,
    key: Option<Key>,
    /// The birth in the pointer to its parent, or the version's generation.
    parent_birth: u32,
}

pub fn walk(medium: &impl Medium, version: &Version) -> Result<Walked, WalkFailure> {
    let mut walker = Walker { medium, version, last_key: None, found: Walked::default() };
    let top =
        Expected { kind: CLASS_NODE, tree: TREE_TABLE, level: Some(0), key: None, parent_birth: version.generation };
    let table = walker.unit(version.table, top)?;
    let trees = TREE_INODES..=TREE_ACCOUNTING;
    require(Bit::TableEntries.when(!table.entries().map(|(key, _)| key).eq(trees.map(|tree| key(tree, 0)))))?;
    for (key, value) in table.entries() {
        let pointer: Pointer = read(value);
        walker.last_key = None;
        if pointer.serial != 0 {
            walker
                .node(pointer, Expected { tree: key.major, level: None, parent_birth: version.table.birth, ..top })?;
        }
    }
    Ok(walker.found)
}

fn require(faults: Bits) -> Result<(), WalkFailure> {
    if faults == Bits::NONE { Ok(()) } else { Err(WalkFailure::Malformed(faults)) }
}

struct Walker<'a, M> {
    medium: &'a M,
    version: &'a Version,
    /// The last key of a leaf in this tree. Separators tie the branches' keys to the leaves'.
    last_key: Option<Key>,
    found: Walked,
}

impl<M: Medium> Walker<'_, M> {
    fn node(&mut self, pointer: Pointer, expected: Expected) -> Result<(), WalkFailure> {
        let unit = self.unit(pointer, expected)?;
        for (key, value) in unit.entries() {
            let level = Some(pointer.level.saturating_sub(1));
            let child = Expected { level, key: Some(key), parent_birth: pointer.birth, ..expected };
            if pointer.level > 0 {
                self.node(read(value), child)?;
                continue;
            }
            self.found.bits |= Bit::KeysUnsorted.when(self.last_key.replace(key) >= Some(key));
            match expected.tree {
                TREE_INODES => self.found.inodes.push((key, read(value))),
                TREE_EXTENTS => {
                    let block = self.unit(read(value), Expected { kind: CLASS_DATA, ..child })?;
                    self.found.blocks.push((key, block));
                }
                TREE_ALLOCATION => self.found.allocation.push((key, read(value))),
                _ => self.found.accounting.push((key, read(value))),
            }
        }
        Ok(())
    }

    /// Follows one pointer. A unit that comes back has entries that can be read.
    fn unit(&mut self, pointer: Pointer, expected: Expected) -> Result<Unit, WalkFailure> {
        let geometry = self.medium.geometry();
        require(
            Bit::LocationRange.when(pointer.locations.iter().any(|at| geometry.target(*at).is_none()))
                | Bit::TreeDepth.when(expected.level.map_or(pointer.level >= MAX_LEVELS, |at| at != pointer.level)),
        )?;
        let slot = pointer.locations[0] % geometry.slots;
        require(Bit::UnitShared.when(!self.found.reached.insert(slot)))?;
        let unit = fetch(self.medium, &pointer).ok_or(WalkFailure::Missing(pointer))?;

        let header = &unit.header;
        let width = if expected.kind == CLASS_DATA { 1 } else { entry_bytes(expected.tree, pointer.level) };
        require(
            Bit::UnitClass.when(header.kind != expected.kind)
                | Bit::HeaderLevel.when(header.level != pointer.level)
                | Bit::EntryWidth.when(header.entry_bytes as usize != width)
                | Bit::NodeEmpty.when(header.count == 0)
                | Bit::NodeOverfull.when(header.count as usize > PAYLOAD_BYTES / width),
        )?;

        let (used, padding) = unit.used_and_padding();
        let (first, last): (Key, Key) = match expected.kind {
            CLASS_DATA => (header.first, header.first),
            _ => (read(used), read(&used[used.len() - width..])),
        };
        self.found.pointers.push(pointer);
        self.found.bits |= Bit::HeaderIdentity.when((header.serial, header.slot) != (pointer.serial, slot))
            | Bit::HeaderKeyRange.when((header.first, header.last) != (first, last))
            | Bit::HeaderBirth.when(header.birth != pointer.birth)
            | Bit::HeaderTree.when(header.tree != expected.tree)
            | Bit::HeaderPool.when(header.pool != geometry.pool)
            | Bit::UnitPadding.when(any_set(padding))
            | Bit::LocationOrder.when(pointer.locations != [slot, (geometry.devices - 1) * geometry.slots + slot])
            | Bit::BornLater.when(pointer.birth > self.version.generation)
            | Bit::ChildNewer.when(pointer.birth > expected.parent_birth)
            | Bit::SerialWatermark.when(pointer.serial >= self.version.next_serial)
            | Bit::Separator.when(expected.key.is_some_and(|key| key != first));
        Ok(unit)
    }
}
