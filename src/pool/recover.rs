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

/// The version that the journal reaches from a root. A commit applies whole or not at all.
pub fn replay(medium: &impl Medium, root: &Root) -> Version {
    let (mut version, mut previous, mut ordinal) = (root.version, root.record, 0);
    for step in 1..=medium.geometry().journal {
        let sequence = root.sequence.wrapping_add(step);
        let follows = |record: &Record| {
            (record.pool, record.sequence, record.previous) == (root.pool, sequence, previous)
                && (record.version.generation, record.ordinal) == (version.generation.wrapping_add(1), ordinal)
        };
        let Some(record) = records_at(medium, sequence).find(follows) else { break };
        (previous, ordinal) = (record.checksum, ordinal + 1);
        if record.commit == 1 {
            (version, ordinal) = (record.version, 0);
        }
    }
    version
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
