//! The pool's bytes. Every field is a little-endian `u32`; docs/design/pool-format.md gives the meanings.

use bytemuck::Pod;
use serde::{Deserialize, Serialize};
use std::ops::Range;

const _: () = assert!(cfg!(target_endian = "little"), "structures are cast to and from their bytes");

pub const SECTOR_BYTES: usize = 512;
pub const UNIT_BYTES: usize = 1024;
pub const PAYLOAD_BYTES: usize = UNIT_BYTES - size_of::<Header>();
pub const NAME_BYTES: usize = 48;
pub const RECORD_UNITS: usize = 48;
/// A tree's root is at a level below this.
pub const MAX_LEVELS: u32 = 16;

pub const CLASS_DATA: u32 = 1;
pub const CLASS_NODE: u32 = 2;

pub const TREE_TABLE: u32 = 0;
pub const TREE_INODES: u32 = 1;
pub const TREE_EXTENTS: u32 = 2;
pub const TREE_ALLOCATION: u32 = 3;
pub const TREE_ACCOUNTING: u32 = 4;

pub const ROW_LIVE: u32 = 1;
pub const ROW_HELD: u32 = 2;
pub const ROW_FREE: u32 = 3;
pub const ROW_NEXT_INODE: u32 = 4;
pub const ROW_INSTANCE: u32 = 5;

/// Declares structures that are cast to and from bytes.
macro_rules! plain {
    ($($item:item)*) => {$(
        #[repr(C)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, bytemuck::Pod, bytemuck::Zeroable)]
        $item
    )*};
}

plain! {
    #[derive(Serialize, Deserialize)]
    pub struct Geometry {
        pub pool: u32,
        pub devices: u32,
        pub roots: u32,
        pub journal: u32,
        pub slots: u32,
    }

    pub struct Key {
        pub major: u32,
        pub minor: u32,
    }

    /// Serial 0 is the null pointer of an empty tree.
    pub struct Pointer {
        pub locations: [u32; 2],
        pub checksum: u32,
        pub birth: u32,
        pub serial: u32,
        pub level: u32,
    }

    /// What a root, and the record that can stand in for it, publish.
    pub struct Version {
        pub generation: u32,
        pub instance: u32,
        pub floor: u32,
        pub next_serial: u32,
        pub table: Pointer,
    }

    pub struct Config {
        pub magic: u32,
        pub geometry: Geometry,
        pub device: u32,
        pub counter: u32,
        pub instance: u32,
        pub floor: u32,
        pub watermark: u32,
        pub padding: [u32; 244],
        pub checksum: u32,
    }

    pub struct Root {
        pub magic: u32,
        pub pool: u32,
        pub version: Version,
        /// The sequence number and checksum of its commit's last record, and how many there are.
        pub sequence: u32,
        pub record: u32,
        pub records: u32,
        pub padding: [u32; 112],
        pub checksum: u32,
    }

    pub struct Named {
        pub slot: u32,
        pub checksum: u32,
    }

    pub struct Record {
        pub magic: u32,
        pub pool: u32,
        pub version: Version,
        pub sequence: u32,
        pub previous: u32,
        pub ordinal: u32,
        pub total: u32,
        pub commit: u32,
        pub count: u32,
        pub units: [Named; RECORD_UNITS],
        pub padding: [u32; 13],
        pub checksum: u32,
    }

    pub struct Header {
        pub magic: u32,
        pub pool: u32,
        pub serial: u32,
        pub slot: u32,
        pub birth: u32,
        pub kind: u32,
        pub tree: u32,
        pub level: u32,
        pub entry_bytes: u32,
        /// Entries in a node, or bytes in a data block.
        pub count: u32,
        pub first: Key,
        pub last: Key,
        pub payload_checksum: u32,
        pub checksum: u32,
    }

    pub struct Unit {
        pub header: Header,
        pub payload: [u8; PAYLOAD_BYTES],
    }

    pub struct InodeValue {
        pub size: u32,
        pub birth: u32,
        pub name: [u8; NAME_BYTES],
    }

    /// An allocation record, keyed by slot and birth, holds its release generation or 0. An
    /// accounting row holds a count, or a mount's first generation and whether it was unmounted.
    pub struct Row {
        pub value: u32,
        pub closed: u32,
    }
}

/// A structure that starts with a magic number and ends with the CRC-32C of the rest.
pub trait Sealed: Pod {
    const MAGIC: u32;

    fn sealed(mut self) -> Self {
        let words: &mut [u32] = bytemuck::cast_slice_mut(std::slice::from_mut(&mut self));
        let last = words.len() - 1;
        words[0] = Self::MAGIC;
        words[last] = crc32c::crc32c(bytemuck::cast_slice(&words[..last]));
        self
    }

    fn has_magic(bytes: &[u8]) -> bool {
        bytes.starts_with(&Self::MAGIC.to_le_bytes())
    }

    /// The structure at the start of `bytes`, if it is sound: magic and checksum are right.
    fn open(bytes: &[u8]) -> Option<Self> {
        let (body, checksum) = bytes[..size_of::<Self>()].split_last_chunk()?;
        (Self::has_magic(bytes) && crc32c::crc32c(body) == u32::from_le_bytes(*checksum)).then(|| read(bytes))
    }
}

impl Sealed for Config {
    const MAGIC: u32 = u32::from_le_bytes(*b"TLcf");
}
impl Sealed for Root {
    const MAGIC: u32 = u32::from_le_bytes(*b"TLrt");
}
impl Sealed for Record {
    const MAGIC: u32 = u32::from_le_bytes(*b"TLjr");
}
impl Sealed for Header {
    const MAGIC: u32 = u32::from_le_bytes(*b"TLun");
}

/// The structure at the start of `bytes`.
pub fn read<T: Pod>(bytes: &[u8]) -> T {
    bytemuck::pod_read_unaligned(&bytes[..size_of::<T>()])
}

pub fn key(major: u32, minor: u32) -> Key {
    Key { major, minor }
}

/// The width of an entry, key included, in a node of a tree.
pub fn entry_bytes(tree: u32, level: u32) -> usize {
    size_of::<Key>()
        + match (tree, level) {
            (TREE_INODES, 0) => size_of::<InodeValue>(),
            (TREE_ALLOCATION | TREE_ACCOUNTING, 0) => size_of::<Row>(),
            _ => size_of::<Pointer>(),
        }
}

impl Unit {
    pub fn sealed(mut self) -> Self {
        self.header.payload_checksum = crc32c::crc32c(&self.payload);
        self.header = self.header.sealed();
        self
    }

    pub fn payload_verifies(&self) -> bool {
        crc32c::crc32c(&self.payload) == self.header.payload_checksum
    }

    /// The part of the payload that the header says is in use, and the rest.
    pub fn used_and_padding(&self) -> (&[u8], &[u8]) {
        let used = u64::from(self.header.count) * u64::from(self.header.entry_bytes);
        self.payload.split_at(used.min(PAYLOAD_BYTES as u64) as usize)
    }

    /// A node's keys and values. Its entry width must have been checked.
    pub fn entries(&self) -> impl Iterator<Item = (Key, &[u8])> {
        let entries = self.used_and_padding().0.chunks_exact(self.header.entry_bytes as usize);
        entries.map(|entry| (read(entry), &entry[size_of::<Key>()..]))
    }
}

/// A place that holds one structure. They are numbered densely: configurations, roots, records, units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location(pub u32);

impl Geometry {
    pub fn config(&self, device: u32, slot: u32) -> Location {
        Location(device * 2 + slot)
    }

    pub fn root(&self, slot: u32) -> Location {
        Location(self.devices * 2 + slot)
    }

    pub fn record(&self, device: u32, slot: u32) -> Location {
        Location(self.root(self.roots).0 + device * self.journal + slot)
    }

    pub fn unit(&self, device: u32, slot: u32) -> Location {
        Location(self.record(self.devices, 0).0 + device * self.slots + slot)
    }

    /// The unit at one of a pointer's locations, if that is on a device.
    pub fn target(&self, location: u32) -> Option<Location> {
        (location < self.devices * self.slots).then(|| self.unit(0, location))
    }

    pub fn locations(&self) -> impl Iterator<Item = Location> + use<> {
        (0..self.unit(self.devices, 0).0).map(Location)
    }

    pub fn device_bytes(&self) -> u64 {
        self.bytes_at(self.unit(0, self.slots - 1)).1.end
    }

    /// A location's device and byte range.
    pub fn bytes_at(&self, Location(at): Location) -> (usize, Range<u64>) {
        let (roots, records, units) = (self.root(0).0, self.record(0, 0).0, self.unit(0, 0).0);
        let (device, sector, sectors) = if at < roots {
            (at / 2, at % 2 * 2, 2)
        } else if at < records {
            ((at - roots) % self.devices, 4 + (at - roots), 1)
        } else if at < units {
            ((at - records) / self.journal, 4 + self.roots + (at - records) % self.journal, 1)
        } else {
            let first = (4 + self.roots + self.journal).next_multiple_of(8);
            ((at - units) / self.slots, first + (at - units) % self.slots * 2, 2)
        };
        let offset = |sector: u32| u64::from(sector) * SECTOR_BYTES as u64;
        (device as usize, offset(sector)..offset(sector + sectors))
    }
}
