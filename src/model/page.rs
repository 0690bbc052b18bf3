//! What a cached page can hold after a crash: the values of its digit.
//!
//! A sector lands whole, so a value is just how far each sector has come through the page's versions.

use super::digest::Digest;
use super::parts::{Form, Role, SectorChange, WritePart};
use rustc_hash::FxHashSet;

/// For each sector that changes, the last of the page's parts that it holds, counting from 1.
type SectorDepths = Vec<u32>;

pub(super) struct Page {
    /// The numbers of the sectors that change, in order.
    pub sectors: Vec<u64>,
    /// The durable version is first and the latest last. Each tear comes just before its later version.
    pub values: Vec<SectorDepths>,
}

#[derive(Clone)]
struct PageValue {
    reach: SectorDepths,
    contents: Vec<Digest>,
}

impl WritePart {
    pub fn changes(&self) -> &[SectorChange] {
        if let Form::Version(changes) = &self.form { changes } else { &[] }
    }
}

impl Page {
    /// `parts` are those that are pending, in order.
    pub fn new(parts: &[&WritePart], sector_bytes: u64) -> Self {
        let number = |change: &SectorChange| change.bytes.start / sector_bytes;
        let mut firsts: Vec<_> =
            parts.iter().flat_map(|part| part.changes()).map(|it| (number(it), it.before)).collect();
        firsts.sort_by_key(|(sector, _)| *sector);
        firsts.dedup_by_key(|(sector, _)| *sector);
        let (sectors, contents): (Vec<_>, _) = firsts.into_iter().unzip();
        let place = |change: &SectorChange| sectors.partition_point(|sector| *sector < number(change));

        let durable = PageValue { reach: vec![0; sectors.len()], contents };
        let (mut values, mut latest) = (vec![durable.reach.clone()], durable.clone());
        let mut fresh = None;
        let mut writers = vec![0; sectors.len()];
        let mut undone = Vec::new();
        for (rank, part) in (1..).zip(parts) {
            let previous = latest.clone();
            for change in part.changes() {
                (latest.reach[place(change)], latest.contents[place(change)]) = (rank, change.after);
            }
            // The zeros of a dropped page are never written back, but they are what a later version tears over.
            if let Role::Fresh { .. } = part.role {
                fresh = Some(latest.clone());
                continue;
            }
            values.extend([&durable].into_iter().chain(&fresh).chain([&previous]).flat_map(|it| it.tears(&latest)));
            values.push(latest.reach.clone());
            part.changes().iter().for_each(|change| writers[place(change)] += 1);
            undone.push((part, previous.reach));
        }
        let last = values.pop();
        for (part, before) in undone {
            if part.changes().iter().all(|change| writers[place(change)] == 1) {
                let mut less = latest.reach.clone();
                part.changes().iter().for_each(|change| less[place(change)] = before[place(change)]);
                values.push(less);
            }
        }
        values.extend(last);
        let mut seen = FxHashSet::default();
        values.retain(|reach| seen.insert(reach.clone()));
        Self { sectors, values }
    }
}

impl PageValue {
    /// Of the sectors in which a later version differs, only the first half is new, or only the second.
    fn tears(&self, later: &Self) -> Vec<SectorDepths> {
        let differing: Vec<_> = (0..self.reach.len()).filter(|at| self.contents[*at] != later.contents[*at]).collect();
        if differing.len() < 2 {
            return Vec::new();
        }
        let middle = differing[differing.len() / 2];
        [[later, self], [self, later]]
            .map(|[first, second]| [&first.reach[..middle], &second.reach[middle..]].concat())
            .into()
    }
}
