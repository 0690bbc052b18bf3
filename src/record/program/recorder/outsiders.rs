//! What is known of files outside the model, in case they are moved or linked into it.

use crate::files::Key;
use crate::model::Inode;
use crate::ptrace::Node;
use rustc_hash::{FxHashMap, FxHashSet};
use std::{collections::BTreeSet, io, path::PathBuf};

#[derive(Default)]
pub(super) struct Outsiders {
    /// How many changes there have been. Each of those below has the count at its latest.
    changes: u64,
    /// Those written since their last sync.
    unsynced: FxHashMap<Key, u64>,
    /// Those whose attributes have changed since their last `fsync`, with the ones that are durable.
    attributes: FxHashMap<Key, (u64, Inode)>,
    /// Those that can change with no call, so that no sync vouches for them.
    mapped: FxHashSet<Key>,
    /// The paths at which some arrived.
    pub arrived: BTreeSet<PathBuf>,
}

/// What a sync covers if it succeeds.
pub(super) struct Synced {
    /// None for every file.
    file: Option<Key>,
    data_only: bool,
    changes: u64,
}

impl Outsiders {
    /// Returns whether the file was clean.
    pub fn writing(&mut self, file: Key) -> bool {
        self.changes += 1;
        self.unsynced.insert(file, self.changes).is_none()
    }

    pub fn mapping(&mut self, file: Key) {
        self.mapped.insert(file);
    }

    pub fn changing_attributes(&mut self, node: &Node) -> io::Result<()> {
        self.changes += 1;
        self.attributes.entry(Key::from(&node.status)).or_insert((0, node.attributes()?)).0 = self.changes;
        Ok(())
    }

    /// A new inode has this key now.
    pub fn created(&mut self, file: Key) {
        self.attributes.remove(&file);
    }

    pub fn sync(&self, file: Option<Key>, data_only: bool) -> Synced {
        Synced { file, data_only, changes: self.changes }
    }

    pub fn succeeded(&mut self, sync: &Synced) {
        let covers = |file: &Key, change: u64| sync.file.is_none_or(|own| own == *file) && change <= sync.changes;
        self.unsynced.retain(|file, change| !covers(file, *change));
        self.attributes.retain(|file, (change, _)| sync.data_only || !covers(file, *change));
    }

    /// For a file that enters the model: whether its data is pending, and its durable attributes if those are.
    pub fn take(&mut self, file: Key) -> (bool, Option<Inode>) {
        (
            self.unsynced.remove(&file).is_some() | self.mapped.remove(&file),
            self.attributes.remove(&file).map(|it| it.1),
        )
    }
}
