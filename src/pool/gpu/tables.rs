//! One segment's tables: every item that a location can hold, and which one a mask picks.
//!
//! An item states facts about one run of bytes, such as its fields and whether its checksum is
//! right. Nothing here relates two locations or looks at a state.

use super::promised::Ids;
use super::structures::{
    BAD_HEADER, ConfigFacts, InodeEntry, LinkEntry, Place, RecordFacts, RootFacts, RowEntry, Term, UNSOUND, UnitFacts,
};
use super::versions;
use crate::model::PreparedSegment;
use crate::pool::format::*;
use crate::search::JudgeError;
use bytemuck::Zeroable;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct SegmentTables {
    pub places: Vec<Place>,
    pub terms: Vec<Term>,
    pub choices: Vec<u32>,
    /// The unit slots that vary on any device.
    pub varying_slots: Vec<u32>,
    pub configs: Vec<ConfigFacts>,
    pub roots: Vec<RootFacts>,
    pub records: Vec<RecordFacts>,
    /// Each version that any root or record publishes, once.
    pub subjects: Vec<Version>,
    pub units: Vec<UnitFacts>,
    pub inodes: Vec<InodeEntry>,
    pub links: Vec<LinkEntry>,
    pub rows: Vec<RowEntry>,
    subject_of: FxHashMap<Version, u32>,
}

fn push<T>(table: &mut Vec<T>, item: T) -> u32 {
    table.push(item);
    table.len() as u32 - 1
}

fn any_set(bytes: &[u8]) -> bool {
    bytes.iter().any(|byte| *byte != 0)
}

impl SegmentTables {
    pub fn new(prepared: &PreparedSegment, geometry: &Geometry, ids: &Ids) -> Result<Self, JudgeError> {
        let mut tables = Self {
            configs: vec![Zeroable::zeroed(); UNSOUND as usize + 1],
            roots: vec![Zeroable::zeroed(); UNSOUND as usize + 1],
            records: vec![Zeroable::zeroed(); UNSOUND as usize + 1],
            units: vec![Zeroable::zeroed(); BAD_HEADER as usize + 1],
            ..Self::default()
        };
        let kinds = [geometry.root(0), geometry.record(0, 0), geometry.unit(0, 0)];
        let mut known = FxHashMap::default();
        for location in geometry.locations() {
            let kind = kinds.partition_point(|first| *first <= location);
            let versions = versions::list(prepared, geometry, location)?;
            let item = |bytes: Vec<u8>| {
                *known.entry((kind, bytes)).or_insert_with_key(|(_, bytes)| {
                    let item = match kind {
                        0 => tables.add_config(bytes),
                        1 => tables.add_root(bytes),
                        2 => tables.add_record(bytes),
                        _ => tables.add_unit(bytes, ids),
                    };
                    item.unwrap_or(UNSOUND)
                })
            };
            let items: Vec<u32> = versions.bytes.into_iter().map(item).collect();
            tables.add_place(&items, &versions.strides);
        }
        let varies = |device, slot| tables.places[geometry.unit(device, slot).0 as usize].terms > 0;
        tables.varying_slots =
            (0..geometry.slots).filter(|&slot| (0..geometry.devices).any(|device| varies(device, slot))).collect();
        Ok(tables)
    }

    fn add_place(&mut self, items: &[u32], strides: &[(usize, u32)]) {
        if items.iter().all(|item| *item == items[0]) {
            return self.places.push(Place { first: items[0], first_term: 0, terms: 0, digit: 0 });
        }
        let (first, first_term) = (self.choices.len() as u32, self.terms.len() as u32);
        self.places.push(Place { first, first_term, terms: strides.len() as u32, digit: strides[0].0 as u32 });
        self.choices.extend(items);
        self.terms.extend(strides.iter().map(|&(digit, stride)| Term { digit: digit as u32, stride }));
    }

    fn subject(&mut self, version: Version) -> u32 {
        *self.subject_of.entry(version).or_insert_with(|| push(&mut self.subjects, version))
    }

    fn add_config(&mut self, bytes: &[u8]) -> Option<u32> {
        let Config { geometry, device, counter, instance, floor, watermark, padding, .. } = Config::open(bytes)?;
        let dirty_padding = any_set(bytemuck::cast_slice(&padding)).into();
        let facts = ConfigFacts { geometry, device, counter, instance, floor, watermark, dirty_padding };
        Some(push(&mut self.configs, facts))
    }

    fn add_root(&mut self, bytes: &[u8]) -> Option<u32> {
        let Root { pool, version, sequence, record, records, padding, .. } = Root::open(bytes)?;
        let subject = self.subject(version);
        let dirty_padding = any_set(bytemuck::cast_slice(&padding)).into();
        Some(push(&mut self.roots, RootFacts { pool, version, subject, sequence, record, records, dirty_padding }))
    }

    fn add_record(&mut self, bytes: &[u8]) -> Option<u32> {
        let record = Record::open(bytes)?;
        let unused = &record.units[RECORD_UNITS.min(record.count as usize)..];
        let dirty = any_set(bytemuck::cast_slice(&record.padding)) || any_set(bytemuck::cast_slice(unused));
        let facts = RecordFacts {
            pool: record.pool,
            generation: record.version.generation,
            subject: self.subject(record.version),
            sequence: record.sequence,
            previous: record.previous,
            ordinal: record.ordinal,
            total: record.total,
            commit: record.commit,
            count: record.count,
            checksum: record.checksum,
            dirty_padding: dirty.into(),
            units: record.units,
        };
        Some(push(&mut self.records, facts))
    }

    fn add_unit(&mut self, bytes: &[u8], ids: &Ids) -> Option<u32> {
        let Some(header) = Header::open(bytes) else { return Header::has_magic(bytes).then_some(BAD_HEADER) };
        let unit: Unit = read(bytes);
        let (used, padding) = unit.used_and_padding();
        let mut facts = UnitFacts {
            header,
            payload_verifies: unit.payload_verifies().into(),
            dirty_padding: any_set(padding).into(),
            content: ids.content(used),
            entries: 0,
            first_key: header.first,
            last_key: header.first,
        };
        if header.kind == CLASS_NODE
            && let Some(entries) = self.add_entries(&unit, ids)
            && let (Some((first_key, _)), Some((last_key, _))) = (unit.entries().next(), unit.entries().last())
        {
            facts = UnitFacts { entries, first_key, last_key, ..facts };
        }
        Some(push(&mut self.units, facts))
    }

    /// Reads a node's entries as its header's width suggests. The walk checks that width first.
    fn add_entries(&mut self, unit: &Unit, ids: &Ids) -> Option<u32> {
        let has_width = |tree| unit.header.entry_bytes as usize == entry_bytes(tree, 0);
        let first;
        if has_width(TREE_INODES) {
            first = self.inodes.len();
            self.inodes.extend(unit.entries().map(|(key, value)| {
                let InodeValue { size, birth, name } = read(value);
                let checksum = crc32c::crc32c_append(crc32c::crc32c(bytemuck::bytes_of(&key)), value);
                InodeEntry { key, size, birth, name: ids.name(&name), first_letter: name[0].into(), checksum }
            }));
        } else if has_width(TREE_EXTENTS) {
            first = self.links.len();
            self.links.extend(unit.entries().map(|(key, value)| LinkEntry { key, pointer: read(value) }));
        } else if has_width(TREE_ALLOCATION) {
            first = self.rows.len();
            self.rows.extend(unit.entries().map(|(key, value)| RowEntry { key, value: read::<Row>(value).value }));
        } else {
            return None;
        }
        Some(first as u32)
    }
}
