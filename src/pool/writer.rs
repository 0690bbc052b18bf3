//! A mounted pool: files, mounting and rollback. Nothing reaches a device before a commit.

use super::fault::Fault;
use super::format::*;
use super::recover::{self, Medium};
use super::script::PoolOptions;
use super::tree::BTree;
use bytemuck::Zeroable;
use std::collections::BTreeMap;

/// The block devices under a pool.
pub trait Devices: Medium {
    fn write(&mut self, location: Location, bytes: &[u8], how: WriteMode, purpose: String);
    /// Flushes every device.
    fn flush(&mut self);
    /// The version is about to be written where recovery can find it.
    fn publishing(&mut self, version: &Version);
    /// The commit of this generation returns to its caller.
    fn committed(&mut self, generation: u32);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteMode {
    Plain,
    /// A checksummed unit, to space that no root refers to.
    Unreferenced,
    Fua,
}

#[derive(Debug, thiserror::Error)]
pub enum PoolError {
    #[error("the pool is out of space")]
    Full,
    #[error("the journal is too small for a commit")]
    JournalFull,
    #[error("the pool cannot read {0} back")]
    Unreadable(String),
    #[error("{0}")]
    Refused(String),
}

impl From<Pointer> for PoolError {
    fn from(pointer: Pointer) -> Self {
        Self::Unreadable(format!("unit {}", pointer.locations[0]))
    }
}

pub struct Pool<D> {
    pub devices: D,
    pub(super) geometry: Geometry,
    pub(super) options: PoolOptions,
    pub(super) fault: Option<Fault>,
    /// The last configuration and root written.
    pub(super) config: Config,
    pub(super) root: Root,
    /// The generation of the next commit, and the floor that it will publish.
    pub(super) generation: u32,
    pub(super) floor: u32,
    pub(super) inodes: BTree,
    pub(super) extents: BTree,
    pub(super) allocation: BTree,
    pub(super) accounting: BTree,
    /// Data blocks changed since the last commit.
    pub(super) changed: BTreeMap<Key, Vec<u8>>,
}

impl<D: Devices> Pool<D> {
    /// Writes generations 0 and 1, both empty, so that an older root exists from the start.
    pub fn format(devices: D, options: PoolOptions) -> Result<Self, PoolError> {
        let geometry = *devices.geometry();
        let tree = |id| BTree::new(id, options.fanout as usize);
        let root = Root { version: Version { next_serial: 1, ..Version::zeroed() }, ..Root::zeroed() };
        let mut pool = Self {
            devices,
            geometry,
            options,
            fault: None,
            config: Config { geometry, instance: 1, ..Config::zeroed() },
            root,
            generation: 0,
            floor: 0,
            inodes: tree(TREE_INODES),
            extents: tree(TREE_EXTENTS),
            allocation: tree(TREE_ALLOCATION),
            accounting: tree(TREE_ACCOUNTING),
            changed: BTreeMap::new(),
        };
        pool.set_row(ROW_NEXT_INODE, 1);
        pool.open_instance();
        pool.commit()?;
        pool.commit()?;
        Ok(pool)
    }

    pub fn inject(&mut self, fault: Option<Fault>) {
        self.fault = fault;
    }

    pub fn create(&mut self, name: &str) {
        let inode = self.accounting.get::<Row>(key(ROW_NEXT_INODE, 0)).map_or(1, |row| row.value);
        self.set_row(ROW_NEXT_INODE, inode + 1);
        self.inodes.put(key(inode, 0), InodeValue { size: 0, birth: self.generation, name: padded_name(name) });
    }

    pub fn write(&mut self, name: &str, offset: u32, bytes: &[u8]) -> Result<(), PoolError> {
        let (inode, value) = self.find(name)?;
        let start = offset as usize;
        let end = offset as usize + bytes.len();
        if end > value.size as usize {
            self.resize(name, end as u32)?;
        }
        for block in start / PAYLOAD_BYTES..end.div_ceil(PAYLOAD_BYTES) {
            let base = block * PAYLOAD_BYTES;
            let from = start.max(base);
            let to = end.min(base + PAYLOAD_BYTES);
            self.block(key(inode, block as u32))?[from - base..to - base]
                .copy_from_slice(&bytes[from - start..to - start]);
        }
        Ok(())
    }

    /// Files have no holes: growth writes zeros.
    pub fn resize(&mut self, name: &str, size: u32) -> Result<(), PoolError> {
        let (inode, value) = self.find(name)?;
        self.inodes.put(key(inode, 0), InodeValue { size, ..value });
        if size == value.size || size < value.size && self.has(Fault::TruncateKeepsBlocks) {
            return Ok(());
        }
        let block_bytes = PAYLOAD_BYTES as u32;
        for block in size.min(value.size) / block_bytes..size.max(value.size).div_ceil(block_bytes) {
            match size.saturating_sub(block * block_bytes).min(block_bytes) {
                0 => {
                    self.changed.remove(&key(inode, block));
                    self.extents.remove(key(inode, block));
                }
                length => self.block(key(inode, block))?.resize(length as usize, 0),
            }
        }
        Ok(())
    }

    pub fn delete(&mut self, name: &str) -> Result<(), PoolError> {
        self.resize(name, 0)?;
        if !self.has(Fault::DeleteKeepsInode) {
            self.inodes.remove(key(self.find(name)?.0, 0));
        }
        Ok(())
    }

    /// Takes effect with the next commit.
    pub fn raise_floor(&mut self, generation: u32) -> Result<(), PoolError> {
        if generation < self.floor {
            return Err(PoolError::Refused(format!("the floor is already above generation {generation}")));
        }
        self.floor = generation;
        Ok(())
    }

    /// Takes an older version's files, for the next commit to publish anew.
    pub fn roll_back(&mut self, generation: u32) -> Result<(), PoolError> {
        let refused = |why: &str| PoolError::Refused(format!("generation {generation} {why}"));
        if generation < self.floor {
            return Err(refused("is below the floor"));
        }
        let roots = recover::valid_roots(&self.devices);
        let root = roots.iter().find(|root| root.version.generation == generation);
        [self.inodes, self.extents, _, _] =
            self.load(&root.ok_or_else(|| refused("has left the root ring"))?.version)?;
        Ok(())
    }

    /// Marks the mount as ended cleanly, for the next commit.
    pub fn close_instance(&mut self) {
        let key = key(ROW_INSTANCE, self.config.instance);
        let row = self.accounting.get::<Row>(key).unwrap_or(Row::zeroed());
        self.accounting.put(key, Row { closed: 1, ..row });
    }

    /// Forgets all that is in memory, recovers from the bytes, and starts a new instance.
    pub fn mount(&mut self) -> Result<(), PoolError> {
        let unreadable = |what: &str| PoolError::Unreadable(what.into());
        self.config = recover::choose_config(&self.devices).ok_or_else(|| unreadable("a configuration"))?;
        self.root = *recover::valid_roots(&self.devices).first().ok_or_else(|| unreadable("a root"))?;
        let version = recover::replay(&self.devices, &self.root);
        [self.inodes, self.extents, self.allocation, self.accounting] = self.load(&version)?;
        (self.generation, self.floor) = (version.generation + 1, version.floor);
        self.config.instance += 1;
        self.write_config();
        self.devices.flush();
        self.open_instance();
        Ok(())
    }

    pub(super) fn has(&self, fault: Fault) -> bool {
        self.fault == Some(fault)
    }

    pub(super) fn set_row(&mut self, kind: u32, value: u32) -> bool {
        self.accounting.put(key(kind, 0), Row { value, closed: 0 })
    }

    fn open_instance(&mut self) {
        self.accounting.put(key(ROW_INSTANCE, self.config.instance), Row { value: self.generation, closed: 0 });
    }

    fn load(&self, version: &Version) -> Result<[BTree; 4], PoolError> {
        let fanout = self.options.fanout as usize;
        let table = BTree::load(&self.devices, TREE_TABLE, fanout, version.table)?;
        let tree = |id| BTree::load(&self.devices, id, fanout, table.get(key(id, 0)).ok_or(version.table)?);
        Ok([tree(TREE_INODES)?, tree(TREE_EXTENTS)?, tree(TREE_ALLOCATION)?, tree(TREE_ACCOUNTING)?])
    }

    fn find(&self, name: &str) -> Result<(u32, InodeValue), PoolError> {
        let name_bytes = padded_name(name);
        let found = self.inodes.entries::<InodeValue>().into_iter().rfind(|(_, value)| value.name == name_bytes);
        found.map(|(key, value)| (key.major, value)).ok_or_else(|| PoolError::Unreadable(format!("file {name:?}")))
    }

    /// A block's bytes, read in if need be, for changing.
    fn block(&mut self, key: Key) -> Result<&mut Vec<u8>, PoolError> {
        if let (false, Some(pointer)) = (self.changed.contains_key(&key), self.extents.get::<Pointer>(key)) {
            let unit = recover::fetch(&self.devices, &pointer).ok_or(pointer)?;
            self.changed.insert(key, unit.used_and_padding().0.to_vec());
        }
        Ok(self.changed.entry(key).or_default())
    }
}

/// A name as an inode holds it.
pub fn padded_name(name: &str) -> [u8; NAME_BYTES] {
    std::array::from_fn(|at| name.as_bytes().get(at).copied().unwrap_or(0))
}
