//! The crash model done the slow, plain way: at every cut, try each fate of each pending call, and
//! replay the program from the start. It uses no digits, masks or images of the library.

use std::collections::BTreeMap;
use std::ops::Range;
use tearline::model::{CrashModel, NameModel, Tear};

/// A directory's inode, and a one-letter name in it.
pub type Name = (usize, u8);

/// Inodes below 2 are directories. A barrier's `lag` is how many calls returned while it ran.
#[derive(Clone, Debug)]
pub enum Call {
    Write { file: usize, offset: usize, bytes: Vec<u8>, synchronous: bool },
    Truncate { file: usize, size: usize },
    Allocate { file: usize, size: usize },
    Link { name: Name, target: Option<usize> },
    Rename { from: Name, to: Name, target: usize },
    Fsync { inode: usize, lag: usize },
    Msync { file: usize, start: usize, end: usize },
    Sync { lag: usize },
    Mark,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Disk {
    pub names: BTreeMap<Name, usize>,
    /// By inode.
    pub files: [Vec<u8>; 4],
}

pub struct Crashes {
    pub marks: usize,
    pub disks: Vec<Disk>,
    /// False where the model says which images there are, and not how they are numbered.
    pub in_number_order: bool,
}

#[derive(Clone)]
enum Fate {
    Absent,
    /// The file has the write's full size, and these ranges are new.
    Partly(Vec<Range<usize>>),
    Persisted,
}

/// The fates of the pending calls, by their place in the program.
type Fates = BTreeMap<usize, Fate>;

pub struct Simulator<'a> {
    pub calls: &'a [Call],
    pub model: CrashModel,
    pub base: Disk,
}

impl Simulator<'_> {
    pub fn segments(&self) -> Vec<Crashes> {
        let (mut segments, mut pending) = (Vec::new(), Vec::new());
        // The calls that had returned and those that were pending, when a run of barriers began.
        let mut cut: Option<(usize, Vec<usize>)> = None;
        for at in 0..=self.calls.len() {
            let call = self.calls.get(at);
            if let Some(Call::Fsync { .. } | Call::Msync { .. } | Call::Sync { .. }) = call {
                cut.get_or_insert((at, pending.clone()));
                let covered: Vec<_> = pending.iter().copied().filter(|earlier| self.covers(at, *earlier)).collect();
                let follows = |earlier, later| earlier < later && self.in_order(earlier) && self.in_order(later);
                pending.retain(|&earlier| !covered.iter().any(|&later| earlier == later || follows(earlier, later)));
                continue;
            }
            if let Some((returned, before)) = cut.take() {
                segments.push(self.crashes(returned, &before, pending.is_empty()));
            }
            match call {
                None => segments.push(self.crashes(at, &pending, false)),
                Some(Call::Mark) => segments.push(self.crashes(at, &pending, pending.is_empty())),
                Some(Call::Write { synchronous: true, .. }) => cut = Some((at + 1, [&pending[..], &[at]].concat())),
                Some(_) => pending.push(at),
            }
        }
        segments.retain(|segment| !segment.disks.is_empty());
        segments
    }

    fn covers(&self, barrier: usize, call: usize) -> bool {
        use Call::*;
        match (&self.calls[barrier], &self.calls[call]) {
            (Fsync { lag, .. } | Sync { lag }, _) if call + lag >= barrier => false,
            (Sync { .. }, _) => true,
            (_, Link { .. } | Rename { .. }) if self.model.names == NameModel::Ordered => true,
            (Fsync { inode, .. }, Link { name, .. } | Rename { to: name, .. }) => name.0 == *inode,
            (Fsync { inode, .. }, Write { file, .. } | Truncate { file, .. } | Allocate { file, .. }) => file == inode,
            (Msync { file: mapped, start, end }, Write { file, offset, bytes, .. }) => {
                file == mapped && (*offset..offset + bytes.len()).all(|byte| (*start..*end).contains(&byte))
            }
            _ => false,
        }
    }

    fn in_order(&self, call: usize) -> bool {
        match self.calls[call] {
            Call::Rename { target: 0 | 1, .. } => true,
            Call::Rename { .. } | Call::Link { .. } => self.model.names == NameModel::Ordered,
            _ => false,
        }
    }

    fn extends(&self, call: usize) -> bool {
        matches!(&self.calls[call], Call::Write { file, offset, bytes, .. }
            if offset + bytes.len() > self.replay(call, &Fates::new()).files[*file].len())
    }

    fn crashes(&self, returned: usize, pending: &[usize], all_become_durable: bool) -> Crashes {
        let chain: Vec<_> = pending.iter().copied().filter(|call| self.in_order(*call)).collect();
        let mut worlds = vec![Fates::new()];
        for &call in pending.iter().filter(|call| !chain.iter().skip(1).any(|link| link == *call)) {
            let choices: Vec<Fates> = if self.in_order(call) {
                let lost_from = |landed| chain[landed..].iter().map(|link| (*link, Fate::Absent)).collect();
                (0..=chain.len()).map(lost_from).collect()
            } else {
                self.fates(call).into_iter().map(|fate| Fates::from([(call, fate)])).collect()
            };
            // The earlier calls vary fastest.
            let with = |choice: &Fates, world: &Fates| world.clone().into_iter().chain(choice.clone()).collect();
            worlds = choices.iter().flat_map(|choice| worlds.iter().map(|world| with(choice, world))).collect();
        }
        if all_become_durable {
            worlds.pop();
        }
        Crashes {
            marks: self.calls[..returned].iter().filter(|call| matches!(call, Call::Mark)).count(),
            disks: worlds.iter().map(|fates| self.replay(returned, fates)).collect(),
            in_number_order: self.model.tear != Tear::Sectors || !pending.iter().any(|call| self.extends(*call)),
        }
    }

    fn fates(&self, call: usize) -> Vec<Fate> {
        let mut fates = vec![Fate::Absent];
        if let Call::Write { offset, bytes, .. } = &self.calls[call]
            && self.model.tear != Tear::None
        {
            let places: Vec<_> = (*offset..offset + bytes.len()).collect();
            let size = self.model.sector_bytes as usize;
            let sectors = places.chunk_by(|one, next| one / size == next / size);
            let sectors: Vec<_> = sectors.map(|sector| sector[0]..sector[0] + sector.len()).collect();
            if self.model.tear == Tear::Sectors {
                let subset = |bits: u32| (0..).zip(&sectors).filter(move |(at, _)| bits >> at & 1 == 1);
                let subset = |bits| Fate::Partly(subset(bits).map(|(_, sector)| sector.clone()).collect());
                fates.extend((1..(1 << sectors.len()) - 1).map(subset));
            } else if sectors.len() > 1 {
                let (first, second) = sectors.split_at(sectors.len() / 2);
                fates.extend([Fate::Partly(first.to_vec()), Fate::Partly(second.to_vec())]);
            }
            if self.extends(call) {
                fates.push(Fate::Partly(Vec::new()));
            }
        }
        fates.push(Fate::Persisted);
        fates
    }

    fn replay(&self, returned: usize, fates: &Fates) -> Disk {
        let mut disk = self.base.clone();
        let grow = |file: &mut Vec<u8>, size: usize| file.resize(file.len().max(size), 0);
        for (at, call) in self.calls[..returned].iter().enumerate() {
            match (fates.get(&at).unwrap_or(&Fate::Persisted), call) {
                (Fate::Absent, _) => {}
                (fate, Call::Write { file, offset, bytes, .. }) => {
                    grow(&mut disk.files[*file], offset + bytes.len());
                    for (place, byte) in (*offset..).zip(bytes) {
                        if !matches!(fate, Fate::Partly(new) if !new.iter().any(|range| range.contains(&place))) {
                            disk.files[*file][place] = *byte;
                        }
                    }
                }
                (_, Call::Truncate { file, size }) => disk.files[*file].resize(*size, 0),
                (_, Call::Allocate { file, size }) => grow(&mut disk.files[*file], *size),
                (_, Call::Link { name, target: Some(target) }) => drop(disk.names.insert(*name, *target)),
                (_, Call::Link { name, target: None }) => drop(disk.names.remove(name)),
                (_, Call::Rename { from, to, target }) => {
                    disk.names.remove(from);
                    disk.names.insert(*to, *target);
                }
                _ => {}
            }
        }
        disk
    }
}
