//! Linux's page cache and a device, done the slow, plain way: it keeps every version of every page, and at a crash
//! tries every combination. It uses no digits, masks or images of the library.
//!
//! A file is a row of cells. A sector has two, and a page eight.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

pub const CELL_BYTES: usize = 512;
pub const SECTOR: usize = 2;
pub const PAGE: usize = 8;
pub const PAGES: usize = 3;

/// The two files that go through the cache, and the one that does not. Inode 0 is their directory.
pub const CACHED: [usize; 2] = [1, 2];
pub const DEVICE: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Through {
    Nothing,
    Data,
    Everything,
}

#[derive(Clone, Debug)]
pub enum Call {
    Write {
        file: usize,
        at: usize,
        cells: Vec<u8>,
        through: Through,
    },
    Truncate {
        file: usize,
        size: usize,
    },
    Chmod {
        file: usize,
        mode: u32,
    },
    /// Gives a file a name, and perhaps takes another away.
    Rename {
        from: Option<u8>,
        to: u8,
        file: usize,
    },
    Discard(Range<usize>),
    Sync {
        file: usize,
        data_only: bool,
    },
    Msync {
        file: usize,
        page: usize,
    },
    Mark,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Disk {
    pub names: BTreeMap<u8, usize>,
    /// By inode.
    pub modes: [u32; 4],
    pub files: [Vec<u8>; 4],
}

/// A value, and the time at which it was written.
type Page = [(u8, usize); PAGE];

#[derive(Clone)]
struct Version {
    page: Page,
    time: usize,
    /// It is the zeros of a dropped page, which only a tear can show.
    is_fresh: bool,
}

#[derive(Clone, Copy)]
struct Size {
    cells: usize,
    time: usize,
    is_truncation: bool,
}

struct File {
    cache: [Page; PAGES],
    /// The first of each list is durable.
    versions: [Vec<Version>; PAGES],
    sizes: Vec<Size>,
    /// The time and the size of every truncation.
    truncations: Vec<(usize, usize)>,
    /// When its inode last changed, and when its size or its blocks did.
    changed: [usize; 2],
    has_block: [[bool; PAGE]; PAGES],
}

/// One page of a write to the device.
struct Direct {
    cells: Vec<(usize, u8)>,
    middle: Option<usize>,
    is_discard: bool,
    is_durable: bool,
}

pub struct Machine {
    is_ordered: bool,
    base: Disk,
    time: usize,
    files: BTreeMap<usize, File>,
    device: Vec<Direct>,
    device_changed: usize,
    /// Renames and changes of mode, each with its time and whether it is durable.
    journal: Vec<(Call, usize, bool)>,
}

fn differing(one: &Page, other: &Page) -> Vec<usize> {
    let differs = |sector: &usize| (0..SECTOR).any(|at| one[sector * SECTOR + at].0 != other[sector * SECTOR + at].0);
    (0..PAGE / SECTOR).filter(differs).collect()
}

fn product<T: Clone>(choices: &[Vec<T>]) -> Vec<Vec<T>> {
    let longer = |all: Vec<Vec<T>>, next: &Vec<T>| {
        all.iter()
            .flat_map(|start| next.iter().map(move |it| [&start[..], std::slice::from_ref(it)].concat()))
            .collect()
    };
    choices.iter().fold(vec![Vec::new()], longer)
}

impl File {
    fn new(cells: &[u8]) -> Self {
        let cache: [Page; PAGES] =
            std::array::from_fn(|page| std::array::from_fn(|at| (*cells.get(page * PAGE + at).unwrap_or(&0), 0)));
        Self {
            versions: cache.map(|page| vec![Version { page, time: 0, is_fresh: false }]),
            sizes: vec![Size { cells: cells.len(), time: 0, is_truncation: false }],
            has_block: std::array::from_fn(|page| std::array::from_fn(|at| page * PAGE + at < cells.len())),
            truncations: Vec::new(),
            changed: [0; 2],
            cache,
        }
    }

    fn size(&self) -> usize {
        self.sizes[self.sizes.len() - 1].cells
    }

    fn store(&mut self, number: usize, page: Page, time: usize) {
        let (old, versions) = (std::mem::replace(&mut self.cache[number], page), &mut self.versions[number]);
        if !differing(&old, &page).is_empty() {
            if !differing(&versions[versions.len() - 1].page, &old).is_empty() {
                let dropped = self
                    .truncations
                    .iter()
                    .find(|(at, size)| *at > versions[versions.len() - 1].time && *size <= number * PAGE);
                versions.push(Version { page: old, time: dropped.expect("a truncation").0, is_fresh: true });
            }
            versions.push(Version { page, time, is_fresh: false });
        }
    }

    /// The size on disk can stop at a page's end that lies between two sizes of a file that grew by writing.
    fn stop_at(&mut self, cells: usize) {
        let since = self.sizes.iter().rposition(|size| size.is_truncation).unwrap_or(0);
        let next =
            (since + 1..self.sizes.len()).find(|at| self.sizes[at - 1].cells < cells && cells < self.sizes[*at].cells);
        next.into_iter().for_each(|at| self.sizes.insert(at, Size { cells, ..self.sizes[at] }));
    }

    fn write(&mut self, at: usize, cells: &[u8], time: usize) {
        let (old, end) = (self.size(), at + cells.len());
        self.changed[0] = time;
        if end > old {
            self.sizes.push(Size { cells: end, time, is_truncation: false });
            self.stop_at(old.next_multiple_of(PAGE));
            self.changed[1] = time;
        }
        for number in at / PAGE..end.div_ceil(PAGE) {
            if !self.has_block[number].contains(&true) {
                self.changed[1] = time;
            }
            let mut page = self.cache[number];
            for place in (at..end).filter(|place| place / PAGE == number) {
                (page[place % PAGE], self.has_block[number][place % PAGE]) = ((cells[place - at], time), true);
            }
            self.store(number, page, time);
            self.stop_at((number + 1) * PAGE);
        }
    }

    fn truncate(&mut self, size: usize, time: usize) {
        for number in size / PAGE..PAGES {
            let mut page = self.cache[number];
            let end = size.saturating_sub(number * PAGE);
            page[end..].fill((0, time));
            self.has_block[number][end..].fill(false);
            if number * PAGE < size { self.store(number, page, time) } else { self.cache[number] = page }
        }
        self.truncations.push((time, size));
        self.sizes.push(Size { cells: size, time, is_truncation: true });
        self.changed = [time; 2];
    }

    /// Writes some pages back, with every truncation and the growth up to `end`.
    fn sync(&mut self, pages: Range<usize>, end: usize) {
        self.stop_at(end);
        let since = self.sizes.iter().rposition(|size| size.is_truncation).unwrap_or(0);
        let durable = (since..self.sizes.len()).rfind(|at| self.sizes[*at].cells <= end).unwrap_or(since);
        for Size { cells, time, .. } in self
            .sizes
            .drain(..durable)
            .skip(1)
            .collect::<Vec<_>>()
            .into_iter()
            .chain((durable > 0).then(|| self.sizes[0]))
            .filter(|it| it.is_truncation)
        {
            for versions in &mut self.versions[cells.div_ceil(PAGE)..] {
                versions.retain(|version| version.time > time);
                versions.insert(0, Version { page: [(0, time); PAGE], time, is_fresh: false });
            }
        }
        for versions in &mut self.versions[pages] {
            versions.drain(..versions.len() - 1);
        }
    }

    fn pages(versions: &[Version]) -> Vec<Page> {
        let (mut pages, latest) = (BTreeSet::new(), versions[versions.len() - 1].page);
        let changes: Vec<_> = versions
            .windows(2)
            .filter(|it| !it[1].is_fresh)
            .map(|it| (differing(&it[0].page, &it[1].page), it[0].page))
            .collect();
        for (at, later) in versions.iter().enumerate().filter(|(_, version)| !version.is_fresh) {
            pages.insert(later.page);
            let fresh = versions[..at].iter().rfind(|version| version.is_fresh);
            for earlier in [&versions[0], &versions[at.saturating_sub(1)]].into_iter().chain(fresh) {
                let sectors = differing(&earlier.page, &later.page);
                for first_is_new in [true, false].into_iter().filter(|_| sectors.len() > 1) {
                    let is_new = |cell: usize| (cell / SECTOR < sectors[sectors.len() / 2]) == first_is_new;
                    pages.insert(std::array::from_fn(
                        |cell| if is_new(cell) { later.page[cell] } else { earlier.page[cell] },
                    ));
                }
            }
        }
        for (own, before) in &changes {
            if changes.iter().filter(|(other, _)| other.iter().any(|sector| own.contains(sector))).count() == 1 {
                pages.insert(std::array::from_fn(|cell| {
                    if own.contains(&(cell / SECTOR)) { before[cell] } else { latest[cell] }
                }));
            }
        }
        pages.into_iter().collect()
    }

    fn crashes(&self) -> BTreeSet<Vec<u8>> {
        let mut crashes = BTreeSet::new();
        for pages in product(&self.versions.each_ref().map(|versions| Self::pages(versions))) {
            for size in &self.sizes {
                let is_cut = |place, written| {
                    self.truncations.iter().any(|it| (written + 1..=size.time).contains(&it.0) && place >= it.1)
                };
                let cells = pages.iter().flatten().take(size.cells).enumerate();
                crashes.insert(
                    cells.map(|(place, (value, written))| if is_cut(place, *written) { 0 } else { *value }).collect(),
                );
            }
        }
        crashes
    }
}

impl Machine {
    pub fn new(base: Disk, is_ordered: bool) -> Self {
        let files = CACHED.map(|file| (file, File::new(&base.files[file]))).into();
        Self { is_ordered, base, time: 0, files, device: Vec::new(), device_changed: 0, journal: Vec::new() }
    }

    /// What the program itself sees.
    pub fn now(&self) -> Disk {
        let mut disk = self.metadata(&vec![true; self.journal.len()]);
        self.device.iter().flat_map(|write| &write.cells).for_each(|(at, value)| disk.files[DEVICE][*at] = *value);
        for (inode, file) in &self.files {
            disk.files[*inode] = file.cache.iter().flatten().take(file.size()).map(|cell| cell.0).collect();
        }
        disk
    }

    /// A write that goes through is made here, and [synced](Self::sync) as a step of its own.
    pub fn operate(&mut self, call: &Call) {
        self.time += 1;
        let (time, names) = (self.time, self.now().names);
        match call {
            Call::Write { file: DEVICE, at, cells, .. } => self.write_direct(*at, cells, false),
            Call::Discard(range) => self.write_direct(range.start, &vec![0; range.len()], true),
            Call::Write { file, at, cells, .. } => self.file(*file).write(*at, cells, time),
            Call::Truncate { file, size } => self.file(*file).truncate(*size, time),
            Call::Chmod { file, .. } => self.file(*file).changed[0] = time,
            Call::Rename { from, to, file } => {
                let unnamed = [*from, Some(*to)].into_iter().filter_map(|name| names.get(&name?));
                unnamed.chain([file]).for_each(|inode| self.file(*inode).changed[0] = time);
            }
            Call::Sync { .. } | Call::Msync { .. } | Call::Mark => {}
        }
        if let Call::Chmod { .. } | Call::Rename { .. } = call {
            self.journal.push((call.clone(), time, false));
        }
    }

    pub fn sync(&mut self, call: &Call) {
        let (file, pages, end, data_only) = match *call {
            Call::Sync { file, data_only } => (file, 0..PAGES, usize::MAX, data_only),
            Call::Msync { file, page } => (file, page..page + 1, (page + 1) * PAGE, true),
            Call::Write { file, at, ref cells, through } => {
                (file, at / PAGE..(at + cells.len()).div_ceil(PAGE), at + cells.len(), through == Through::Data)
            }
            _ => panic!("{call:?} is no sync"),
        };
        if file == DEVICE {
            let own = if let Call::Write { .. } = call { pages.len() } else { usize::MAX };
            self.device.iter_mut().rev().take(own).for_each(|write| write.is_durable = !write.is_discard);
        }
        let changed = if file == DEVICE { [self.device_changed, 0] } else { [self.time; 2] };
        let commits = self.files.get(&file).map_or(changed, |it| it.changed)[usize::from(data_only)];
        self.files.get_mut(&file).into_iter().for_each(|it| it.sync(pages.clone(), end));
        for (change, time, is_durable) in &mut self.journal {
            *is_durable |= match *change {
                _ if self.is_ordered => *time <= commits,
                Call::Chmod { file: own, .. } => own == file && !data_only,
                _ => file == 0,
            };
        }
    }

    pub fn crashes(&self) -> BTreeSet<Disk> {
        let landed = product(
            &self.journal.iter().map(|it| if it.2 { vec![true] } else { vec![true, false] }).collect::<Vec<_>>(),
        );
        let in_order = |landed: &&Vec<bool>| !self.is_ordered || landed.is_sorted_by(|one, next| one >= next);
        let mut disks: BTreeSet<_> = landed.iter().filter(in_order).map(|landed| self.metadata(landed)).collect();
        let files = self.files.iter().map(|(inode, file)| (*inode, file.crashes()));
        for (inode, crashes) in files.chain([(DEVICE, self.device_crashes())]) {
            let with = |mut disk: Disk, cells: &Vec<u8>| {
                disk.files[inode] = cells.clone();
                disk
            };
            disks = disks.iter().flat_map(|disk| crashes.iter().map(|cells| with(disk.clone(), cells))).collect();
        }
        disks
    }

    fn file(&mut self, inode: usize) -> &mut File {
        self.files.get_mut(&inode).expect("a cached file")
    }

    fn write_direct(&mut self, at: usize, cells: &[u8], is_discard: bool) {
        let placed = Vec::from_iter((at..).zip(cells.iter().copied()));
        for page in placed.chunk_by(|one, next| one.0 / PAGE == next.0 / PAGE) {
            let sectors = page.chunk_by(|one, next| one.0 / SECTOR == next.0 / SECTOR);
            let sectors: Vec<_> = sectors.collect();
            let middle = (sectors.len() > 1 && !is_discard).then(|| sectors[sectors.len() / 2][0].0);
            self.device.push(Direct { cells: page.into(), middle, is_discard, is_durable: false });
        }
        self.device_changed = self.time;
    }

    fn device_crashes(&self) -> BTreeSet<Vec<u8>> {
        let mut crashes = BTreeSet::from([self.base.files[DEVICE].clone()]);
        for write in &self.device {
            let halves = write.middle.into_iter().flat_map(|middle| [0..middle, middle..usize::MAX]);
            let parts: Vec<_> =
                [0..usize::MAX, 0..0].into_iter().chain(halves).take(if write.is_durable { 1 } else { 4 }).collect();
            let land = |mut cells: Vec<u8>, part: &Range<usize>| {
                write.cells.iter().filter(|it| part.contains(&it.0)).for_each(|(at, value)| cells[*at] = *value);
                cells
            };
            crashes = crashes.iter().flat_map(|cells| parts.iter().map(|part| land(cells.clone(), part))).collect();
        }
        crashes
    }

    fn metadata(&self, landed: &[bool]) -> Disk {
        let mut disk = self.base.clone();
        for ((change, ..), _) in self.journal.iter().zip(landed).filter(|(_, landed)| **landed) {
            match *change {
                Call::Chmod { file, mode } => disk.modes[file] = mode,
                Call::Rename { from, to, file } => {
                    from.map(|name| disk.names.remove(&name));
                    disk.names.insert(to, file);
                }
                _ => panic!("{change:?} is not journaled"),
            }
        }
        disk
    }
}
