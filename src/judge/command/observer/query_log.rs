//! The queries so far, and the bytes and sizes that the check has made its own.
//!
//! Names need no such record: a call that binds or unbinds one has asked what it held.

use crate::model::{FileId, Query};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Default)]
pub(super) struct QueryLog {
    /// The call that is being looked at.
    pub call: &'static str,
    pub queries: Vec<(Query, &'static str)>,
    pub doubt: Option<String>,
    /// How often it was asked, repeats included.
    pub asks: u64,
    asked: FxHashSet<Query>,
    own: FxHashMap<FileId, OwnChanges>,
}

#[derive(Default)]
struct OwnChanges {
    /// The end of each range by its start. They neither overlap nor touch.
    bytes: BTreeMap<u64, u64>,
    /// A size that was found below this no longer shows. Truncation hides every size.
    size_floor: u64,
}

impl QueryLog {
    pub fn ask(&mut self, query: Query) {
        self.asks += 1;
        if self.doubt.is_none() && self.asked.insert(query.clone()) {
            self.queries.push((query, self.call));
        }
    }

    pub fn doubt(&mut self, reason: impl Into<String>) {
        self.ask(Query::Everything);
        self.doubt.get_or_insert_with(|| reason.into());
    }

    pub fn ask_size(&mut self, file: FileId, within: Range<u64>) {
        let within = within.start.max(self.own.get(&file).map_or(0, |own| own.size_floor))..within.end;
        if !within.is_empty() {
            self.ask(Query::Size { file, within });
        }
    }

    /// A read of `range` from a file that is now `size` long.
    pub fn read(&mut self, file: FileId, range: Range<u64>, size: u64) {
        self.ask_size(file, range.clone());
        // That answer says how much of the range exists.
        let mut start = range.start;
        let end = range.end.min(size);
        let own = &self.own.entry(file).or_default().bytes;
        let first = own.range(..=start).next_back().map_or(start, |(first, _)| *first);
        let mut found = Vec::new();
        for (&from, &to) in own.range(first..).take_while(|(from, _)| **from < end) {
            found.push(start..from);
            start = start.max(to);
        }
        found.push(start..end);
        for range in found.into_iter().filter(|range| !range.is_empty()) {
            self.ask(Query::Bytes { file, range });
        }
    }

    pub fn overwrote(&mut self, file: FileId, Range { mut start, mut end }: Range<u64>) {
        let own = &mut self.own.entry(file).or_default().bytes;
        while let Some((&from, &to)) = own.range(..=end).next_back().filter(|(_, to)| **to >= start) {
            own.remove(&from);
            (start, end) = (start.min(from), end.max(to));
        }
        own.insert(start, end);
    }

    pub fn grew(&mut self, file: FileId, size: u64) {
        let own = self.own.entry(file).or_default();
        own.size_floor = own.size_floor.max(size);
    }

    pub fn truncated(&mut self, file: FileId, size: u64) {
        self.overwrote(file, size..u64::MAX);
        self.grew(file, u64::MAX);
    }
}
