//! The pool's own recovery: choose a configuration and a root, replay the journal, read units.
//! Mounting and the reference judge both go through it.

use super::format::{Config, Geometry, Header, Location, Pointer, Record, Root, Sealed, Unit, Version, read};

/// The bytes of a pool's devices.
pub trait Medium {
    fn geometry(&self) -> &Geometry;
    fn read(&self, location: Location) -> &[u8];
}

/// The valid configuration with the highest counter. Of equals, the first wins.
pub fn choose_config(medium: &impl Medium) -> Option<Config> {
    let geometry = medium.geometry();
    let sound = (0..geometry.devices * 2).rev().filter_map(|at| Config::open(medium.read(Location(at))));
    sound.filter(|config| config.geometry == *geometry).max_by_key(|config| config.counter)
}

/// The roots that are sound, of this pool and in their own slots, newest first.
pub fn valid_roots(medium: &impl Medium) -> Vec<Root> {
    let geometry = medium.geometry();
    let valid = |slot| {
        let root = Root::open(medium.read(geometry.root(slot)))?;
        (root.pool == geometry.pool && root.version.generation % geometry.roots == slot).then_some(root)
    };
    let mut roots: Vec<_> = (0..geometry.roots).filter_map(valid).collect();
    roots.sort_by_key(|root| std::cmp::Reverse(root.version.generation));
    roots
}

/// The sound copies of what the journal holds in the slot of a sequence number.
pub fn records_at(medium: &impl Medium, sequence: u32) -> impl Iterator<Item = Record> {
    let geometry = medium.geometry();
    let copy = move |device| Record::open(medium.read(geometry.record(device, sequence % geometry.journal)));
    (0..geometry.devices).filter_map(copy)
}

/// A place on the journal's way from a root. A commit applies whole or not at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct JournalCursor {
    /// That of the last whole commit.
    pub version: Version,
    /// The last record's sequence number and checksum, and the ordinal that is due.
    sequence: u32,
    previous: u32,
    ordinal: u32,
    records: u32,
}

impl JournalCursor {
    pub fn new(root: &Root) -> Self {
        Self { version: root.version, sequence: root.sequence, previous: root.record, ordinal: 0, records: 0 }
    }

    /// Takes the next record, if one follows. It goes at most once round the ring.
    pub fn step(&self, medium: &impl Medium) -> Option<Self> {
        if self.records == medium.geometry().journal {
            return None;
        }
        let (sequence, generation) = (self.sequence.wrapping_add(1), self.version.generation.wrapping_add(1));
        let record = records_at(medium, sequence).find(|record| {
            (record.pool, record.sequence, record.previous) == (medium.geometry().pool, sequence, self.previous)
                && (record.version.generation, record.ordinal) == (generation, self.ordinal)
        })?;
        let (version, ordinal) =
            if record.commit == 1 { (record.version, 0) } else { (self.version, self.ordinal + 1) };
        Some(Self { version, sequence, previous: record.checksum, ordinal, records: self.records + 1 })
    }
}

/// The version that the journal reaches from a valid root.
pub fn replay(medium: &impl Medium, root: &Root) -> Version {
    let mut replay = JournalCursor::new(root);
    while let Some(next) = replay.step(medium) {
        replay = next;
    }
    replay.version
}

/// The unit at a location, if it is whole and has this checksum.
pub fn verified(medium: &impl Medium, location: Location, checksum: u32) -> Option<Unit> {
    let bytes = medium.read(location);
    Header::open(bytes).filter(|header| header.checksum == checksum)?;
    Some(read::<Unit>(bytes)).filter(Unit::payload_verifies)
}

/// The first copy that verifies against a pointer.
pub fn fetch(medium: &impl Medium, pointer: &Pointer) -> Option<Unit> {
    pointer.locations.iter().find_map(|&at| verified(medium, medium.geometry().target(at)?, pointer.checksum))
}
