//! The page model, against a simulator of the page cache and against answers worked out by hand.

use super::diagrams::masks;
use super::page_cache::{CACHED, CELL_BYTES, Call, DEVICE, Disk, Machine, PAGE, PAGES, SECTOR, Through};
use super::seeded;
use proptest::collection::vec;
use proptest::prelude::*;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use tearline::model::{
    Attribute, Binding, Body, Bound, Change, Contents, CrashModel, Cube, Data, Diagram, Event, Fate, FileId, Image,
    Inode, Leaf, NameModel, Operation, Plan, PreparedSegment, Query, Scope, Stream, Tear, Time, WriteKind,
};
use tearline::search::{Resolver, VaryingRanges};

const CELLS: usize = PAGE * PAGES;

/// A random program is cut short until it has at most this many states.
const MAX_STATES: u32 = 1500;

fn base() -> Disk {
    let files = [Vec::new(), (1..=11).collect(), Vec::new(), (0..CELLS as u8).map(|at| at % 16).collect()];
    Disk { names: [(b'a', 1), (b'b', 2)].into(), modes: [0o755; 4], files }
}

/// Cells have few values, so that many writes change only some of their sectors.
fn call() -> impl Strategy<Value = Call> {
    let cached = prop_oneof![3 => Just(CACHED[0]), 1 => Just(CACHED[1])];
    let through = prop_oneof![8 => Just(Through::Nothing), 1 => Just(Through::Data), 1 => Just(Through::Everything)];
    let cells = prop_oneof![vec(0..3u8, 1..3), vec(0..3u8, 1..9), vec(20..22u8, 1..11)];
    let file = prop_oneof![5 => cached.clone(), 1 => Just(DEVICE)];
    prop_oneof![
        12 => (file, 0..CELLS - 10, cells, through).prop_map(|(file, at, cells, through)| Call::Write { file, at, cells, through }),
        3 => (cached.clone(), prop_oneof![Just(0), 0..CELLS]).prop_map(|(file, size)| Call::Truncate { file, size }),
        1 => (cached.clone(), 0o600..0o603u32).prop_map(|(file, mode)| Call::Chmod { file, mode }),
        2 => (prop::option::of(b'a'..b'c'), b'b'..b'd', cached.clone()).prop_map(|(from, to, file)| Call::Rename { from, to, file }),
        1 => (0..CELLS - 10, 1..11usize).prop_map(|(at, length)| Call::Discard(at..at + length)),
        3 => (0..4usize, any::<bool>()).prop_map(|(file, data_only)| Call::Sync { file, data_only }),
        2 => (cached, 0..PAGES).prop_map(|(file, page)| Call::Msync { file, page }),
        1 => Just(Call::Mark),
    ]
}

fn bytes(cells: &[u8]) -> bytes::Bytes {
    cells.iter().flat_map(|cell| [*cell; CELL_BYTES]).collect()
}

/// The calls' stream, and what the simulator says that a crash before each cut can leave, if `simulates`.
fn record(calls: &[Call], names: NameModel, simulates: bool) -> (Stream, BTreeMap<usize, BTreeSet<Disk>>) {
    let (id, place) = (|inode: usize| FileId(inode as u32), |cell: usize| (cell * CELL_BYTES) as u64);
    let root = Body::Directory(base().names.into_iter().map(|(name, inode)| (vec![name].into(), id(inode))).collect());
    let files = base().files.into_iter().skip(1).map(|cells| Body::File(Contents::from(bytes(&cells))));
    let mut stream = Stream::new([root].into_iter().chain(files).map(|body| Inode::new(0o755, body)).collect());
    let (mut machine, mut crashes) = (Machine::new(base(), names == NameModel::Ordered), BTreeMap::new());
    let mut crash = |stream: &Stream, machine: &Machine| {
        crashes.extend(simulates.then(|| (stream.events.len(), machine.crashes())))
    };
    for call in calls {
        let bind = |name: u8, target| Binding { directory: FileId::ROOT, name: vec![name].into(), target };
        let change = match *call {
            // The recorder leaves out a truncation that changes nothing.
            Call::Truncate { file, size } if size == machine.now().files[file].len() => continue,
            Call::Truncate { file, size } => Some(Change::Resize { file: id(file), size: place(size) }),
            Call::Write { file, at, ref cells, .. } => {
                let kind = if file == DEVICE { WriteKind::Direct } else { WriteKind::Cached };
                Some(Change::Write { file: id(file), offset: place(at), data: Data::Bytes(bytes(cells)), kind })
            }
            Call::Discard(ref cells) => {
                let (offset, data) = (place(cells.start), Data::Zeros(place(cells.len())));
                Some(Change::Write { file: id(DEVICE), offset, data, kind: WriteKind::Discard })
            }
            Call::Chmod { file, mode } => {
                Some(Change::Attributes { file: id(file), set: vec![Attribute::Permissions(mode)] })
            }
            Call::Rename { from, to, file } => {
                let bindings =
                    from.map(|name| bind(name, None)).into_iter().chain([bind(to, Some(id(file)))]).collect();
                Some(Change::Names { bindings, moves_directory: false })
            }
            Call::Sync { .. } | Call::Msync { .. } | Call::Mark => None,
        };
        let (event, time) = (stream.events.len(), Some(Time::from_nanoseconds(stream.events.len() as i128)));
        stream.events.extend(change.map(|change| Event::Operation(Operation { change, purpose: String::new(), time })));
        machine.operate(call);
        let scope = match *call {
            Call::Sync { file, data_only } => {
                if data_only {
                    Scope::Data(id(file))
                } else {
                    Scope::File(id(file))
                }
            }
            Call::Msync { file, page } => Scope::Range(id(file), place(page * PAGE)..place((page + 1) * PAGE)),
            Call::Write { through: Through::Data, .. } => Scope::Operation(event),
            Call::Write { through: Through::Everything, .. } => Scope::OperationAndAttributes(event),
            Call::Mark => {
                crash(&stream, &machine);
                stream.mark("mark");
                continue;
            }
            _ => continue,
        };
        if !matches!(stream.events.last(), Some(Event::Barrier(_))) {
            crash(&stream, &machine);
        }
        stream.barrier(scope);
        machine.sync(call);
    }
    crash(&stream, &machine);
    (stream, crashes)
}

fn plan(calls: &[Call], tear: Tear, names: NameModel) -> Arc<Plan> {
    let model = CrashModel { sector_bytes: (SECTOR * CELL_BYTES) as u32, names, ..CrashModel::new(tear) };
    Arc::new(Plan::new(record(calls, names, false).0, model).expect("few digits"))
}

/// The longest start of a program that has few states.
fn fitting(calls: &[Call], tear: Tear, names: NameModel) -> &[Call] {
    let fits = |calls: &&[Call]| plan(calls, tear, names).states <= MAX_STATES.into();
    (0..=calls.len()).rev().map(|length| &calls[..length]).find(fits).expect("an empty program has one state")
}

fn disk(image: &Image) -> Disk {
    let cells = |inode| {
        let bytes = image.contents(FileId(inode)).map_or(Vec::new(), |it| it.read(0..it.size()));
        assert!(bytes.chunks(CELL_BYTES).all(|cell| *cell == [cell[0]; CELL_BYTES]), "a cell is mixed or short");
        bytes.into_iter().step_by(CELL_BYTES).collect()
    };
    Disk {
        names: image.entries(FileId::ROOT).iter().map(|(name, file)| (name[0], file.0 as usize)).collect(),
        modes: [0, 1, 2, 3].map(|inode| image.inode(FileId(inode)).permissions),
        files: [0, 1, 2, 3].map(cells),
    }
}

fn prepared_segments(plan: &Arc<Plan>) -> impl Iterator<Item = PreparedSegment> {
    plan.segments.iter().map(|segment| PreparedSegment::new(plan.clone(), segment.index))
}

/// By cut, with the state that a segment leaves out.
fn disks(plan: &Arc<Plan>) -> BTreeMap<usize, BTreeSet<Disk>> {
    let of =
        |prepared: &PreparedSegment| masks(&prepared.radices).iter().map(|mask| disk(&prepared.image(mask))).collect();
    prepared_segments(plan).map(|prepared| (prepared.segment().cut, of(&prepared))).collect()
}

fn names() -> impl Strategy<Value = NameModel> {
    prop::sample::select(&[NameModel::Posix, NameModel::Ordered][..])
}

fn query() -> impl Strategy<Value = Query> {
    let (file, range) =
        ((1..4u32).prop_map(FileId), (0..13_000u64, 1..9000u64).prop_map(|(at, length)| at..at + length));
    prop_oneof![
        3 => (file.clone(), range.clone()).prop_map(|(file, range)| Query::Bytes { file, range }),
        1 => (file.clone(), range).prop_map(|(file, within)| Query::Size { file, within }),
        1 => file.clone().prop_map(Query::Access),
        1 => file.prop_map(Query::Time),
    ]
}

fn answer(query: &Query, image: &Image) -> Vec<u8> {
    let contents = |file: &FileId| image.contents(*file).expect("a file");
    match query {
        Query::Bytes { file, range } => contents(file).read(range.clone()),
        Query::Size { file, within } => contents(file).size().clamp(within.start, within.end).to_le_bytes().into(),
        Query::Access(file) => image.inode(*file).permissions.to_le_bytes().into(),
        Query::Time(file) => format!("{:?}", image.inode(*file).attributes.modified).into(),
        other => panic!("{other:?} is never asked"),
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn numbered_images_are_those_of_a_naive_page_cache(calls in vec(call(), 1..12), names in names()) {
        let calls = fitting(&calls, Tear::Pages, names);
        let mut found = disks(&plan(calls, Tear::Pages, names));
        for (cut, expected) in record(calls, names, true).1 {
            match found.remove(&cut) {
                Some(found) => {
                    let (lacking, extra) = (expected.difference(&found).next(), found.difference(&expected).next());
                    prop_assert_eq!((lacking, extra), (None, None), "before event {}", cut);
                }
                None => prop_assert_eq!(expected.len(), 1, "event {} has no segment", cut),
            }
        }
        prop_assert!(found.is_empty());
    }

    #[test]
    fn sectors_reaches_every_image_that_pages_does(calls in vec(call(), 1..10), names in names()) {
        let calls = fitting(&calls, Tear::Sectors, names);
        let by_sector = disks(&plan(calls, Tear::Sectors, names));
        for (cut, by_page) in disks(&plan(calls, Tear::Pages, names)) {
            prop_assert!(by_sector.get(&cut).map_or(by_page.len() == 1, |all| all.is_superset(&by_page)), "event {}", cut);
        }
    }

    #[test]
    fn every_state_of_a_class_answers_alike(
        calls in vec(call(), 1..10), queries in vec(query(), 4), by_sector: bool, own: prop::sample::Index,
    ) {
        let tear = if by_sector { Tear::Sectors } else { Tear::Pages };
        let plan = plan(fitting(&calls, tear, NameModel::Posix), tear, NameModel::Posix);
        let varying = VaryingRanges::new(&plan.stream);
        for prepared in prepared_segments(&plan).map(Arc::new) {
            let (all, resolver) = (masks(&prepared.radices), Resolver::new(prepared.clone()));
            let own: &Vec<u32> = own.get(&all);
            for query in &queries {
                let seen = varying.narrow(&[(query.clone(), "test")]).into_iter().flat_map(|(it, _)| resolver.observe(own, &it));
                let (class, expected) = (Cube::of(&seen.collect::<Vec<_>>()), answer(query, &prepared.image(own)));
                prop_assert!(class.holds(own));
                let odd = all.iter().find(|mask| class.holds(mask) && answer(query, &prepared.image(mask)) != expected);
                prop_assert_eq!(odd, None, "{:?} on {:?}", query, own);
            }
        }
    }

    #[test]
    fn the_states_of_depth_0_are_the_crash_free_images_since_the_last_barrier_or_mark(
        calls in vec(call(), 1..8),
        tear in prop::sample::select(&[Tear::None, Tear::Half, Tear::Pages][..]),
        names in names(),
    ) {
        let plan = plan(fitting(&calls, tear, names), tear, names);
        for prepared in prepared_segments(&plan) {
            let segment = prepared.segment();
            let moments = plan.moments(segment);
            let kills = masks(&prepared.radices).into_iter().filter(|mask| moments.depth(mask) == 0);
            let is_operation = |at: &usize| matches!(plan.stream.events[*at], Event::Operation(_));
            let points = (0..segment.cut).rev().take_while(is_operation).chain([segment.cut]);
            prop_assert_eq!(
                kills.map(|mask| disk(&prepared.image(&mask))).collect::<BTreeSet<_>>(),
                points.map(|events| disk(&plan.crash_free(events))).collect()
            );
        }
    }

    #[test]
    fn a_search_to_a_depth_finds_just_those_states_in_order(calls in vec(call(), 1..7), most in 0..4u32, names in names()) {
        let plan = plan(fitting(&calls, Tear::Pages, names), Tear::Pages, names);
        let segment = plan.segments.iter().max_by_key(|segment| &segment.states).unwrap();
        let radices = &plan.digits(segment).radices;
        let moments = plan.moments(segment);
        let apart = |mask: &[u32], moment| -> u32 {
            (0..mask.len()).map(|digit| moments.distance(digit, mask[digit], moments.value(digit, moment))).sum()
        };
        let depth = |mask: &[u32]| (0..moments.count).map(|moment| apart(mask, moment)).min().unwrap();
        let portion = Bound::near(Some(most), None).states(&plan, segment);
        let mut diagram = Diagram::new(radices);
        let mut found = Vec::new();
        while let Some((deep, mask)) = portion.find(&diagram, &Cube::default(), |leaf| *leaf == Leaf::Open) {
            prop_assert_eq!(plan.shallowest_unjudged(segment, &diagram), Some(deep));
            diagram.fill(&Diagram::of_state(radices, &mask, Leaf::LeftOut));
            found.push((deep, mask));
        }
        prop_assert!(found.is_sorted_by_key(|(deep, _)| *deep));
        let within = masks(radices).into_iter().map(|mask| (depth(&mask), mask)).filter(|(deep, _)| *deep <= most);
        prop_assert_eq!(BTreeSet::from_iter(found), within.collect());
    }

    #[test]
    fn a_bound_counts_an_operation_once_however_many_pages_it_lacks(calls in vec(call(), 1..6), most in 0..3u32) {
        let plan = plan(fitting(&calls, Tear::Pages, NameModel::Posix), Tear::Pages, NameModel::Posix);
        let segment = plan.segments.iter().max_by_key(|segment| &segment.states).unwrap();
        let (digits, bound) = (plan.digits(segment), Bound { max_missing: Some(most), ..Bound::default() });
        let (portion, mut diagram, mut found) = (bound.states(&plan, segment), Diagram::new(&digits.radices), BTreeSet::new());
        while let Some((_, mask)) = portion.find(&diagram, &Cube::default(), |leaf| *leaf == Leaf::Open) {
            diagram.fill(&Diagram::of_state(&digits.radices, &mask, Leaf::LeftOut));
            prop_assert!(found.insert(mask));
        }
        let short = |mask: &[u32]| digits.operations.iter().filter(|it| it.fate(mask) != Fate::Persisted).count();
        let is_settled = |mask: &[u32]| segment.settled_since.is_some() && mask.iter().all(|value| *value == 0);
        let within = masks(&digits.radices).into_iter().filter(|mask| short(mask) <= most as usize || is_settled(mask));
        prop_assert_eq!(found, within.collect::<BTreeSet<_>>());
    }
}

fn write(file: usize, at: usize, cells: &[u8]) -> Call {
    Call::Write { file, at, cells: cells.into(), through: Through::Nothing }
}

/// What a crash at the end leaves of a file, a digit a cell.
fn endings(calls: &[Call], file: usize) -> Vec<String> {
    let last = disks(&plan(calls, Tear::Pages, NameModel::Posix)).pop_last().expect("a segment").1;
    let text = |disk: &Disk| disk.files[file].iter().map(|cell| format!("{cell:x}")).collect::<String>();
    last.iter().map(text).collect::<BTreeSet<_>>().into_iter().collect()
}

#[test]
fn within_a_sector_later_bytes_never_land_without_earlier_ones() {
    assert_eq!(endings(&[write(2, 0, &[1]), write(2, 1, &[2])], 2), ["", "0", "00", "1", "10", "12"]);
}

#[test]
fn a_page_can_lack_any_one_write_that_has_its_sectors_to_itself() {
    let calls = [0, 2, 4].map(|at| write(1, at, &[15]));
    let starts = ["12345", "12f4f", "f2345", "f234f", "f2f45", "f2f4f", "12f45"];
    assert_eq!(endings(&calls, 1), Vec::from_iter(BTreeSet::from(starts).iter().map(|start| format!("{start}6789ab"))));
}

#[test]
fn a_truncation_drops_whole_pages_with_its_size_and_never_brings_old_bytes_back() {
    assert_eq!(endings(&[Call::Truncate { file: 1, size: 0 }], 1), ["", "123456789ab"]);
    let regrown = [Call::Truncate { file: 1, size: 8 }, Call::Truncate { file: 1, size: 10 }];
    assert_eq!(endings(&regrown, 1), ["12345678", "1234567800", "123456789ab"]);
    // The page in which it ends is zeroed in place, before the size changes.
    assert_eq!(endings(&[Call::Truncate { file: 1, size: 10 }], 1), ["123456789a", "123456789a0", "123456789ab"]);
}

#[test]
fn a_tear_is_told_by_the_pages_of_the_write() {
    let told = |calls: &[Call], mask: &[u32]| {
        let plan = plan(calls, Tear::Pages, NameModel::Posix);
        let pending = &plan.digits(&plan.segments[0]).operations[0];
        format!("{:?} {}", pending.fate(mask), pending.tear(mask).unwrap_or_default())
    };
    let append = [write(2, 0, &[1; CELLS])];
    assert_eq!(told(&append, &[3, 0, 3, 3]), "Torn landed but for its second page");
    assert_eq!(
        told(&append, &[2, 3, 1, 3]),
        "Torn landed but for the start of its first page and the end of its third page"
    );
    assert_eq!(told(&append, &[3, 3, 3, 1]), "Torn landed but for the file's growth past 4096 bytes");
    assert_eq!(told(&append, &[0, 0, 0, 2]), "Zeros the file grew only to 8192 bytes");
    assert_eq!([[0, 0, 0, 3], [0; 4], [3; 4]].map(|mask| told(&append, &mask)), ["Zeros ", "Absent ", "Persisted "]);
}
