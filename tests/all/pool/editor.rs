//! Edits a pool's structures, and seals them and their parents again so that only the edit is wrong.

use super::{Planned, recorded};
use bytemuck::{Pod, bytes_of};
use std::collections::{BTreeMap, HashMap};
use tearline::internals::format::*;
use tearline::internals::{Origin, Promises, Recording};
use tearline::model::{Change, Contents, Data, FileId, Inode, Stream, Tear, WriteKind};

/// Ends at generation 3 with the floor at 2, in its second mount. The last commit takes several
/// records, and writes all of the two files, ten blocks under one extent branch.
const SCRIPT: &str = "pool slots=64 fanout=8 record=8
    create a\n write a 100\n commit\n remount
    overwrite a 0 8000\n create b\n write b 100\n floor\n commit";
pub const NEWEST: u32 = 3;

/// The damage's first writes stay pending, so that a judge meets it both landed and in flight.
const PENDING_WRITES: usize = 5;

/// A unit is named by its path from the newest tree table: the entry taken in each node.
#[derive(Clone)]
pub struct Editor {
    pub geometry: Geometry,
    pub promises: Promises,
    healthy: BTreeMap<Location, Vec<u8>>,
    edits: Vec<(Location, Vec<u8>)>,
    /// The new checksum of each unit that was sealed again, by its old one.
    resealed: HashMap<u32, u32>,
}

impl Editor {
    pub fn new() -> Self {
        let Planned { plan, promises } = Planned::new(recorded(SCRIPT, None), Tear::None);
        let (image, mut promises) = (plan.crash_free(plan.stream.events.len()), Promises::clone(&promises));
        promises.versions.iter_mut().for_each(|promise| (promise.published_after, promise.marked_after) = (0, 0));
        let geometry = promises.geometry;
        let bytes = |location| {
            let (device, range) = geometry.bytes_at(location);
            (location, image.contents(FileId::device(device)).unwrap().read(range))
        };
        let healthy = geometry.locations().map(bytes).collect();
        Self { geometry, promises, healthy, edits: Vec::new(), resealed: HashMap::new() }
    }

    /// A stream of one segment, whose last state has all of the damage.
    pub fn recording(self) -> Recording {
        let (pending, landed) = self.edits.split_at(self.edits.len().min(PENDING_WRITES));
        let blank = |device| (format!("dev{device}"), Contents::zeros(self.geometry.device_bytes()));
        let mut devices: Vec<_> = (0..self.geometry.devices).map(blank).collect();
        for (location, bytes) in self.healthy.iter().chain(landed.iter().map(|(location, bytes)| (location, bytes))) {
            let (device, range) = self.geometry.bytes_at(*location);
            devices[device].1.write(range.start, bytes.clone().into());
        }
        let mut stream = Stream::new(Inode::devices(devices));
        for (location, bytes) in pending {
            let (device, range) = self.geometry.bytes_at(*location);
            let (file, data) = (FileId::device(device), Data::Bytes(bytes.clone().into()));
            stream.operate(
                Change::Write { file, offset: range.start, data, kind: WriteKind::Checksummed },
                "damage".into(),
            );
        }
        Recording { stream, origin: Origin::Pool(self.promises), notes: Vec::new() }
    }

    pub fn get<T: Pod>(&self, location: Location) -> T {
        read(self.edits.iter().find(|(at, _)| *at == location).map_or(&self.healthy[&location], |(_, bytes)| bytes))
    }

    pub fn put<T: Pod>(&mut self, location: Location, value: T) {
        self.put_bytes(location, bytes_of(&value).to_vec());
    }

    pub fn erase(&mut self, locations: impl IntoIterator<Item = Location>) {
        locations.into_iter().for_each(|location| self.put_bytes(location, vec![0; self.healthy[&location].len()]));
    }

    fn put_bytes(&mut self, location: Location, bytes: Vec<u8>) {
        match self.edits.iter_mut().find(|(at, _)| *at == location) {
            Some(edit) => edit.1 = bytes,
            None => self.edits.push((location, bytes)),
        }
    }

    /// Edits a configuration, root or record where it stands.
    pub fn label<T: Sealed>(&mut self, location: Location, edit: impl FnOnce(&mut T)) {
        let mut value = self.get(location);
        edit(&mut value);
        self.put(location, value.sealed());
    }

    /// Edits the configuration in force, on both devices.
    pub fn config(&mut self, edit: impl Fn(&mut Config)) {
        let slot = (0..2).max_by_key(|slot| self.get::<Config>(self.geometry.config(0, *slot)).counter).unwrap();
        (0..2).for_each(|device| self.label(self.geometry.config(device, slot), &edit));
    }

    pub fn root(&mut self, generation: u32, edit: impl FnOnce(&mut Root)) {
        self.label(self.geometry.root(generation), edit);
    }

    /// Every copy of a generation's records, in order.
    pub fn records(&self, generation: u32) -> Vec<Location> {
        let Root { sequence, records, .. } = self.get(self.geometry.root(generation));
        let copies = |sequence| [0, 1].map(|device| self.geometry.record(device, sequence % self.geometry.journal));
        (sequence + 1 - records..=sequence).flat_map(copies).collect()
    }

    /// Edits both copies of the newest record, and keeps its root in step.
    pub fn last_record(&mut self, edit: impl Fn(&mut Record)) {
        for location in self.records(NEWEST).into_iter().rev().take(2) {
            self.label(location, &edit);
            let checksum = self.get::<Record>(location).checksum;
            self.root(NEWEST, |root| root.record = checksum);
        }
    }

    /// Edits the newest version in its root, its records and its promise.
    pub fn version(&mut self, edit: impl FnOnce(&mut Version)) {
        let mut version = self.get::<Root>(self.geometry.root(NEWEST)).version;
        edit(&mut version);
        let (records, resealed) = (self.records(NEWEST), self.resealed.clone());
        let mut previous = self.get::<Record>(records[0]).previous;
        for copies in records.chunks(2) {
            for &location in copies {
                self.label(location, |record: &mut Record| {
                    (record.version, record.previous) = (version, previous);
                    for unit in &mut record.units {
                        unit.checksum = *resealed.get(&unit.checksum).unwrap_or(&unit.checksum);
                    }
                });
            }
            previous = self.get::<Record>(copies[0]).checksum;
        }
        self.root(NEWEST, |root| (root.version, root.record) = (version, previous));
        self.promises.versions[NEWEST as usize].table_checksum = version.table.checksum;
    }

    pub fn pointer_to(&self, path: &[usize]) -> Pointer {
        match path.split_last() {
            None => self.get::<Root>(self.geometry.root(NEWEST)).version.table,
            Some((at, parent)) => read(self.get::<Unit>(self.copies(parent)[0]).entries().nth(*at).unwrap().1),
        }
    }

    pub fn copies(&self, path: &[usize]) -> [Location; 2] {
        self.pointer_to(path).locations.map(|at| self.geometry.target(at).unwrap())
    }

    pub fn unit(&mut self, path: &[usize], edit: impl FnOnce(&mut Unit)) {
        let mut unit = self.get(self.copies(path)[0]);
        edit(&mut unit);
        self.replace(path, unit.sealed());
    }

    /// Edits the pointer that leads to a unit.
    pub fn pointer(&mut self, path: &[usize], edit: impl FnOnce(&mut Pointer)) {
        match path.split_last() {
            None => self.version(|version| edit(&mut version.table)),
            Some((at, parent)) => self.entry(parent, *at, |_, pointer| edit(pointer)),
        }
    }

    pub fn entry<T: Pod>(&mut self, node: &[usize], at: usize, edit: impl FnOnce(&mut Key, &mut T)) {
        let mut unit: Unit = self.get(self.copies(node)[0]);
        let (key, value) = unit.payload[at * unit.header.entry_bytes as usize..].split_at_mut(size_of::<Key>());
        let mut entry: (Key, T) = (read(key), read(value));
        edit(&mut entry.0, &mut entry.1);
        key.copy_from_slice(bytes_of(&entry.0));
        value[..size_of::<T>()].copy_from_slice(bytes_of(&entry.1));
        self.replace(node, unit.sealed());
    }

    fn replace(&mut self, path: &[usize], unit: Unit) {
        self.resealed.insert(self.pointer_to(path).checksum, unit.header.checksum);
        self.copies(path).into_iter().for_each(|location| self.put(location, unit));
        self.pointer(path, |pointer| pointer.checksum = unit.header.checksum);
    }

    /// Edits the last allocation record that is released, or the last that is not.
    pub fn allocation(&mut self, released: bool, edit: impl FnOnce(&mut Key, &mut Row)) {
        let mut waiting = vec![vec![TREE_ALLOCATION as usize - 1]];
        loop {
            let path = waiting.pop().unwrap();
            let unit: Unit = self.get(self.copies(&path)[0]);
            let values: Vec<_> = unit.entries().map(|(_, value)| value).collect();
            if unit.header.level > 0 {
                waiting.extend((0..values.len()).map(|at| [&path[..], &[at]].concat()));
            } else if let Some(at) = values.iter().rposition(|row| (read::<Row>(row).value != 0) == released) {
                return self.entry(&path, at, edit);
            }
        }
    }

    /// Leaves an edited copy of the tree table in the last slot of a device, which nothing refers to.
    pub fn stray(&mut self, device: u32, edit: impl FnOnce(&mut Header)) {
        let mut unit: Unit = self.get(self.copies(&[])[0]);
        unit.header.slot = self.geometry.slots - 1;
        let location = self.geometry.unit(device, unit.header.slot);
        edit(&mut unit.header);
        self.put(location, unit.sealed());
    }
}
