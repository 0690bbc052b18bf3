//! The writer's copy-on-write B+tree.
//!
//! A node keeps its home on disk until it changes, and a change takes the homes of the whole path.
//! A branch's key is its child's first key. No node is empty but the root of an empty tree.

use super::format::{Key, PAYLOAD_BYTES, Pointer, entry_bytes, read};
use super::recover::{Medium, fetch};
use bytemuck::{Pod, Zeroable, bytes_of};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Home {
    /// Changed, with no slot yet.
    None,
    Reserved(u32),
    Written(Pointer),
}

#[derive(Debug)]
struct BTreeNode {
    level: u32,
    home: Home,
    entries: Vec<(Key, Vec<u8>)>,
    children: Vec<BTreeNode>,
}

#[derive(Debug)]
pub struct BTree {
    id: u32,
    fanout: usize,
    root: BTreeNode,
}

/// A changed node, ready to be written.
pub struct Draft<'a> {
    pub tree: u32,
    pub level: u32,
    pub slot: u32,
    pub entries: &'a [(Key, Vec<u8>)],
}

impl BTree {
    pub fn new(id: u32, fanout: usize) -> Self {
        Self { id, fanout, root: BTreeNode::new(0) }
    }

    /// Reads a whole tree, or gives the pointer of a node that has no good copy.
    pub fn load(medium: &impl Medium, id: u32, fanout: usize, pointer: Pointer) -> Result<Self, Pointer> {
        let root = if pointer.serial == 0 { BTreeNode::new(0) } else { BTreeNode::load(medium, pointer)? };
        Ok(Self { id, fanout, root })
    }

    pub fn get<T: Pod>(&self, key: Key) -> Option<T> {
        let mut node = &self.root;
        while node.level > 0 {
            node = &node.children[node.route(key)];
        }
        node.find(key).ok().map(|at| read(&node.entries[at].1))
    }

    pub fn entries<T: Pod>(&self) -> Vec<(Key, T)> {
        let mut entries = Vec::new();
        self.root.visit(&mut |node| {
            if node.level == 0 {
                entries.extend(node.entries.iter().map(|(key, value)| (*key, read::<T>(value))));
            }
        });
        entries
    }

    /// Returns whether that changed anything.
    pub fn put<T: Pod + PartialEq>(&mut self, key: Key, value: T) -> bool {
        let changes = self.get(key) != Some(value);
        if changes {
            self.change(key, Some(bytes_of(&value)));
        }
        changes
    }

    pub fn remove(&mut self, key: Key) {
        self.change(key, None);
    }

    /// Gives a slot to each changed node that has none, and lists the homes of all nodes.
    pub fn reserve<E>(&mut self, allocate: &mut impl FnMut() -> Result<u32, E>) -> Result<Vec<Home>, E> {
        let mut homes = Vec::new();
        if !self.root.entries.is_empty() {
            self.root.reserve(allocate, &mut homes)?;
        }
        Ok(homes)
    }

    /// Writes the nodes that have a reserved slot, children first, and returns the root's pointer.
    pub fn write(&mut self, write: &mut impl FnMut(Draft) -> Pointer) -> Pointer {
        self.root.write(self.id, write)
    }

    fn change(&mut self, key: Key, value: Option<&[u8]>) {
        let capacity = |level| self.fanout.min(PAYLOAD_BYTES / entry_bytes(self.id, level));
        self.root.change(key, value, &capacity);
        if self.root.entries.len() > capacity(self.root.level) {
            let parent = BTreeNode::new(self.root.level + 1);
            let mut left = std::mem::replace(&mut self.root, parent);
            let right = left.split();
            self.root.children = vec![left, right];
            self.root.relist();
        }
        while self.root.children.len() == 1 {
            self.root = self.root.children.remove(0);
        }
    }
}

impl BTreeNode {
    fn new(level: u32) -> Self {
        Self { level, home: Home::None, entries: Vec::new(), children: Vec::new() }
    }

    fn load(medium: &impl Medium, pointer: Pointer) -> Result<Self, Pointer> {
        let unit = fetch(medium, &pointer).ok_or(pointer)?;
        let entries: Vec<_> = unit.entries().map(|(key, value)| (key, value.to_vec())).collect();
        let children = entries.iter().filter(|_| pointer.level > 0).map(|(_, value)| Self::load(medium, read(value)));
        let children = children.collect::<Result<_, _>>()?;
        Ok(Self { level: pointer.level, home: Home::Written(pointer), entries, children })
    }

    fn find(&self, key: Key) -> Result<usize, usize> {
        self.entries.binary_search_by_key(&key, |(key, _)| *key)
    }

    fn route(&self, key: Key) -> usize {
        self.find(key).unwrap_or_else(|after| after.saturating_sub(1))
    }

    fn visit(&self, visitor: &mut impl FnMut(&Self)) {
        visitor(self);
        self.children.iter().for_each(|child| child.visit(visitor));
    }

    fn touch(&mut self) {
        if let Home::Written(_) = self.home {
            self.home = Home::None;
        }
    }

    fn change(&mut self, key: Key, value: Option<&[u8]>, capacity: &impl Fn(u32) -> usize) {
        self.touch();
        if self.level == 0 {
            match (self.find(key), value) {
                (Ok(at), Some(value)) => self.entries[at].1 = value.to_vec(),
                (Err(at), Some(value)) => self.entries.insert(at, (key, value.to_vec())),
                (Ok(at), None) => drop(self.entries.remove(at)),
                (Err(_), None) => {}
            }
            return;
        }
        let mut at = self.route(key);
        let limit = capacity(self.level - 1);
        self.children[at].change(key, value, capacity);
        if value.is_none() && self.children[at].entries.len() < limit.div_ceil(2) {
            at = at.saturating_sub(1);
            let right = self.children.remove(at + 1);
            let left = &mut self.children[at];
            left.touch();
            left.entries.extend(right.entries);
            left.children.extend(right.children);
        }
        if self.children[at].entries.len() > limit {
            let right = self.children[at].split();
            self.children.insert(at + 1, right);
        }
        self.relist();
    }

    fn split(&mut self) -> Self {
        let half = self.entries.len().div_ceil(2);
        let children = self.children.split_off(half.min(self.children.len()));
        Self { entries: self.entries.split_off(half), children, ..Self::new(self.level) }
    }

    /// Makes a branch's keys follow its children. The pointers are filled in when it is written.
    fn relist(&mut self) {
        self.entries = self.children.iter().map(|child| (child.entries[0].0, Vec::new())).collect();
    }

    fn reserve<E>(&mut self, allocate: &mut impl FnMut() -> Result<u32, E>, homes: &mut Vec<Home>) -> Result<(), E> {
        self.children.iter_mut().try_for_each(|child| child.reserve(allocate, homes))?;
        if self.home == Home::None {
            self.home = Home::Reserved(allocate()?);
        }
        homes.push(self.home);
        Ok(())
    }

    fn write(&mut self, tree: u32, write: &mut impl FnMut(Draft) -> Pointer) -> Pointer {
        let slot = match self.home {
            Home::Written(pointer) => return pointer,
            Home::Reserved(slot) => slot,
            Home::None => return Pointer::zeroed(),
        };
        for (entry, child) in self.entries.iter_mut().zip(&mut self.children) {
            entry.1 = bytes_of(&child.write(tree, write)).to_vec();
        }
        let pointer = write(Draft { tree, level: self.level, slot, entries: &self.entries });
        self.home = Home::Written(pointer);
        pointer
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pool::format::{Row, TREE_ALLOCATION, key};
    use std::collections::BTreeMap;

    #[test]
    fn a_tree_holds_what_a_map_holds_while_it_splits_and_shrinks() {
        for fanout in [4, 5, 9] {
            let (mut tree, mut map) = (BTree::new(TREE_ALLOCATION, fanout), BTreeMap::new());
            for step in 0..300u32 {
                let key = key(step * 7919 % 211, 0);
                let row = Row { value: step, closed: 0 };
                tree.put(key, row);
                map.insert(key, row);
            }
            assert!(tree.root.level >= 2);
            for step in 0..211 {
                assert_eq!(tree.entries::<Row>(), map.clone().into_iter().collect::<Vec<_>>());
                tree.root.visit(&mut |node| assert!((1..=fanout).contains(&node.entries.len())));
                tree.remove(key(step * 37 % 211, 0));
                map.remove(&key(step * 37 % 211, 0));
            }
            assert_eq!((tree.root.level, tree.root.entries.len()), (0, 0));
        }
    }
}
