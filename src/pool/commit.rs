//! A commit: units, barrier, journal, barrier, root with FUA, configuration, barrier, mark.

use super::fault::Fault;
use super::format::*;
use super::tree::{BTree, Draft, Home};
use super::writer::{Devices, Pool, PoolError, WriteMode};
use bytemuck::{Zeroable, bytes_of};
use std::collections::BTreeSet;

/// The units of one commit, sealed and in the order of their writes.
struct Batch {
    geometry: Geometry,
    generation: u32,
    next_serial: u32,
    units: Vec<(Unit, String)>,
}

impl Batch {
    fn add(&mut self, header: Header, payload: &[u8], purpose: String) -> Pointer {
        let header = Header { pool: self.geometry.pool, serial: self.next_serial, birth: self.generation, ..header };
        let mut unit = Unit { header, payload: [0; PAYLOAD_BYTES] };
        unit.payload[..payload.len()].copy_from_slice(payload);
        unit = unit.sealed();
        self.next_serial += 1;
        self.units.push((unit, purpose));
        let Header { slot, checksum, birth, serial, level, .. } = unit.header;
        let mirror = (self.geometry.devices - 1) * self.geometry.slots + slot;
        Pointer { locations: [slot, mirror], checksum, birth, serial, level }
    }

    fn add_node(&mut self, Draft { tree, level, slot, entries }: Draft) -> Pointer {
        let first = entries[0].0;
        let last = entries[entries.len() - 1].0;
        let count = entries.len() as u32;
        let entry_bytes = entry_bytes(tree, level) as u32;
        let header =
            Header { slot, kind: CLASS_NODE, tree, level, entry_bytes, count, first, last, ..Header::zeroed() };
        let payload: Vec<u8> = entries.iter().flat_map(|(key, value)| [bytes_of(key), value].concat()).collect();
        let name = ["tree table", "inode", "extent", "allocation", "accounting"][tree as usize];
        let shape = match (tree, level) {
            (TREE_TABLE, _) => "",
            (_, 0) => " leaf",
            _ => " branch",
        };
        self.add(header, &payload, format!("{name}{shape}"))
    }
}

impl<D: Devices> Pool<D> {
    pub fn commit(&mut self) -> Result<(), PoolError> {
        let (geometry, generation) = (self.geometry, self.generation);
        let referenced = self.forget_released();
        let recorded: BTreeSet<u32> = self.allocation.entries::<Row>().iter().map(|(key, _)| key.major).collect();
        let mut free = (0..geometry.slots).filter(|slot| !recorded.contains(slot));
        let mut allocate = || free.next().ok_or(PoolError::Full);
        let mut batch = Batch { geometry, generation, next_serial: self.root.version.next_serial, units: Vec::new() };

        self.add_data(&mut batch, &mut allocate)?;
        let table_slot = self.settle_allocation(&mut allocate)?;
        let trees = [&mut self.inodes, &mut self.extents, &mut self.allocation, &mut self.accounting];
        let entry = |(id, tree): (u32, &mut BTree)| {
            (key(id, 0), bytes_of(&tree.write(&mut |draft| batch.add_node(draft))).to_vec())
        };
        let entries: Vec<_> = (TREE_INODES..).zip(trees).map(entry).collect();
        let table = batch.add_node(Draft { tree: TREE_TABLE, level: 0, slot: table_slot, entries: &entries });

        for (unit, purpose) in &batch.units {
            let slot = unit.header.slot;
            let how = if referenced.contains(&slot) { WriteMode::Plain } else { WriteMode::Unreferenced };
            for device in 0..geometry.devices {
                self.devices.write(geometry.unit(device, slot), bytes_of(unit), how, format!("unit {slot} {purpose}"));
            }
        }
        self.flush_unless(Fault::MissingBarrier);
        let instance = self.config.instance;
        let floor = self.floor;
        let next_serial = batch.next_serial;
        self.publish(Version { generation, instance, floor, next_serial, table }, &batch)
    }

    /// Drops the records of space that no root at or above the durable floor refers to. Returns
    /// the slots that such a root does refer to.
    fn forget_released(&mut self) -> BTreeSet<u32> {
        let mut referenced = BTreeSet::new();
        for (key, Row { value: released, .. }) in self.allocation.entries() {
            let needed = released == 0 || released > self.config.floor;
            if needed {
                referenced.insert(key.major);
            }
            if !needed || released != 0 && self.has(Fault::EarlyReuse) {
                self.allocation.remove(key);
            }
        }
        referenced
    }

    fn add_data(
        &mut self,
        batch: &mut Batch,
        allocate: &mut impl FnMut() -> Result<u32, PoolError>,
    ) -> Result<(), PoolError> {
        for (key, bytes) in std::mem::take(&mut self.changed) {
            let old = self.extents.get::<Pointer>(key);
            let slot = match (self.fault, old, &batch.units[..]) {
                (Some(Fault::OverwriteInPlace), Some(old), _) => old.locations[0],
                (Some(Fault::DoubledAllocation), _, [(first, _)]) => first.header.slot,
                _ => allocate()?,
            };
            let kind = CLASS_DATA;
            let tree = TREE_EXTENTS;
            let count = bytes.len() as u32;
            let header = Header { slot, kind, tree, entry_bytes: 1, count, first: key, last: key, ..Header::zeroed() };
            let mut pointer = batch.add(header, &bytes, format!("data, inode {} block {}", key.major, key.minor));
            if let (Some(Fault::StaleChecksum), Some(old)) = (self.fault, old) {
                pointer.checksum = old.checksum;
            }
            self.extents.put(key, pointer);
        }
        Ok(())
    }

    /// Gives every changed node a slot, and makes the allocation tree and the counters describe
    /// the result. That changes more nodes, so it repeats; it ends because records are only added.
    /// Returns the tree table's slot.
    fn settle_allocation(&mut self, allocate: &mut impl FnMut() -> Result<u32, PoolError>) -> Result<u32, PoolError> {
        let generation = self.generation;
        let claim = |home| match home {
            Home::Written(pointer) => Some(key(pointer.locations[0], pointer.birth)),
            Home::Reserved(slot) => Some(key(slot, generation)),
            Home::None => None,
        };
        let table_slot = allocate()?;
        let mut fixed = vec![Home::Reserved(table_slot)];
        fixed.extend(self.extents.entries().into_iter().map(|(_, pointer)| Home::Written(pointer)));
        fixed.extend(self.inodes.reserve(allocate)?);
        fixed.extend(self.extents.reserve(allocate)?);
        if self.has(Fault::LeakedAllocation) {
            fixed.push(Home::Written(self.root.version.table));
        }
        loop {
            let homes = [&fixed[..], &self.allocation.reserve(allocate)?, &self.accounting.reserve(allocate)?].concat();
            let live: BTreeSet<Key> = homes.into_iter().filter_map(claim).collect();
            let mut changed = false;
            for (key, row) in self.allocation.entries::<Row>() {
                if row.value == 0 && !live.contains(&key) {
                    changed |= self.allocation.put(key, Row { value: generation, ..row });
                }
            }
            for key in &live {
                changed |= self.allocation.put(*key, Row::zeroed());
            }
            let recorded = self.allocation.entries::<Row>().len() as u32;
            changed |= self.set_row(ROW_LIVE, live.len() as u32);
            changed |= self.set_row(ROW_HELD, recorded - live.len() as u32);
            changed |= self.set_row(ROW_FREE, self.geometry.slots.saturating_sub(recorded));
            if !changed {
                return Ok(table_slot);
            }
        }
    }

    fn publish(&mut self, version: Version, batch: &Batch) -> Result<(), PoolError> {
        let geometry = self.geometry;
        let generation = version.generation;
        if self.has(Fault::EarlyMark) {
            self.devices.committed(generation);
        }
        self.devices.publishing(&version);
        self.write_records(version, batch)?;
        self.flush_unless(Fault::MissingJournalBarrier);

        self.root = Root { pool: geometry.pool, version, ..self.root }.sealed();
        let how = if self.has(Fault::RootWithoutFua) { WriteMode::Plain } else { WriteMode::Fua };
        let location = geometry.root(generation % geometry.roots);
        self.devices.write(location, bytes_of(&self.root), how, format!("root {generation}"));

        (self.config.floor, self.config.watermark) = (version.floor, generation);
        self.write_config();
        self.flush_unless(Fault::MissingFinalBarrier);
        if !self.has(Fault::EarlyMark) {
            self.devices.committed(generation);
        }
        self.generation += 1;
        Ok(())
    }

    fn write_records(&mut self, version: Version, batch: &Batch) -> Result<(), PoolError> {
        let groups = batch.units.chunks(self.options.record as usize);
        let geometry = self.geometry;
        let total = groups.len() as u32;
        // The last root's records must outlive this commit's.
        if total + self.root.records > geometry.journal {
            return Err(PoolError::JournalFull);
        }
        for (ordinal, group) in (0..).zip(groups) {
            let sequence = self.root.sequence + 1;
            let previous = if self.has(Fault::BrokenChain) { 0 } else { self.root.record };
            let commit = u32::from(ordinal + 1 == total && !self.has(Fault::MissingCommitMarker));
            let pool = geometry.pool;
            let count = group.len() as u32;
            let mut record =
                Record { pool, version, sequence, previous, ordinal, total, commit, count, ..Record::zeroed() };
            for (named, (unit, _)) in record.units.iter_mut().zip(group) {
                *named = Named { slot: unit.header.slot, checksum: unit.header.checksum };
            }
            record = record.sealed();
            for device in 0..geometry.devices {
                let purpose = format!("journal record {}/{total} of commit {}", ordinal + 1, version.generation);
                let location = geometry.record(device, sequence % geometry.journal);
                self.devices.write(location, bytes_of(&record), WriteMode::Plain, purpose);
            }
            (self.root.sequence, self.root.record, self.root.records) = (sequence, record.checksum, total);
        }
        Ok(())
    }

    pub(super) fn write_config(&mut self) {
        self.config.counter += 1;
        let slot = if self.has(Fault::OneConfigSlot) { 0 } else { self.config.counter % 2 };
        for device in 0..self.geometry.devices {
            let config = Config { device, ..self.config }.sealed();
            let location = self.geometry.config(device, slot);
            self.devices.write(location, bytes_of(&config), WriteMode::Plain, format!("config slot {slot}"));
        }
    }

    fn flush_unless(&mut self, fault: Fault) {
        if !self.has(fault) {
            self.devices.flush();
        }
    }
}
