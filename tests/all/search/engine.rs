//! What the class engine leaves out, keeps together and calls things, on streams written by hand.

use super::answers::base;
use bytes::Bytes;
use std::ops::Range;
use std::sync::Arc;
use tearline::model::{
    Action, Binding, Change, CrashModel, Cube, Data, FileId, Image, Plan, PreparedSegment, Query, Stream, Tear,
    WriteKind,
};
use tearline::search::{ExecutionCache, Resolver, VaryingRanges};

/// `a`, which starts as 1 2 0 0 1 1.
const A: FileId = FileId(3);
/// `d/b`, which starts as 2 1.
const B: FileId = FileId(4);
const D: FileId = FileId(1);
const UNNAMED: FileId = FileId(5);

fn write(file: FileId, offset: u64, bytes: &'static [u8]) -> Change {
    Change::Write { file, offset, data: Data::Bytes(bytes.into()), kind: WriteKind::Cached }
}

fn link(directory: FileId, name: &'static str, target: FileId) -> Change {
    Change::Names {
        bindings: vec![Binding { directory, name: name.into(), target: Some(target) }],
        moves_directory: false,
    }
}

fn stream(changes: &[Change]) -> Stream {
    let mut stream = Stream::new(base());
    for change in changes {
        stream.operate(change.clone(), String::new());
    }
    stream
}

fn bytes(range: Range<u64>) -> Query {
    Query::Bytes { file: A, range }
}

fn size(file: FileId) -> Query {
    Query::Size { file, within: 0..u64::MAX }
}

fn name(directory: FileId, name: &'static str) -> Query {
    Query::Name { directory, name: name.into() }
}

#[test]
fn a_query_is_cut_down_to_what_some_operation_changes() {
    let changes = [write(A, 1, b"x"), write(A, 4, b"x"), write(A, 5, b"x"), write(A, 3, b""), link(D, "e", B)];
    let varying = VaryingRanges::new(&stream(&changes));
    let narrowed = |queries: &[Query]| {
        let asked: Vec<_> = queries.iter().map(|query| (query.clone(), "test")).collect();
        varying.narrow(&asked).into_iter().map(|(query, _)| query).collect::<Vec<_>>()
    };
    assert_eq!(narrowed(&[bytes(0..9)]), [bytes(1..2), bytes(4..6)]);
    assert_eq!(narrowed(&[bytes(2..4), size(A), size(B), name(D, "b"), name(FileId::ROOT, "e")]), []);
    assert_eq!(narrowed(&[name(D, "e"), Query::Listing(D), Query::Links(B)]), [name(D, "e")]);
}

#[test]
fn files_are_called_by_their_last_path() {
    let varying = VaryingRanges::new(&stream(&[write(A, 0, b"x"), write(UNNAMED, 0, b"x"), link(D, "e", A)]));
    assert_eq!(Vec::from_iter(varying.written_files()), [A]);
    let subjects = [size(A), size(B), name(FileId::ROOT, "z"), name(D, "z")].map(|query| varying.subject(&query));
    assert_eq!(subjects, ["d/e", "d/b", "z", "d/z"]);
}

/// The class of a state of untorn changes. Each has a 1 where it landed, a 0 where it did not, and a dot if either will do.
fn class(changes: &[Change], query: Query, state: &str) -> String {
    let plan = Plan::new(stream(changes), CrashModel::new(Tear::None)).expect("few digits");
    let mask: Vec<_> = state.bytes().map(|digit| u32::from(digit == b'1')).collect();
    let cube = Cube::of(&Resolver::new(Arc::new(PreparedSegment::new(Arc::new(plan), 0))).observe(&mask, &query));
    let shown = |(digit, own)| if cube.allows(digit, 0) && cube.allows(digit, 1) { '.' } else { own };
    state.chars().enumerate().map(shown).collect()
}

#[test]
fn a_read_does_not_rest_on_writes_that_are_hidden_or_change_nothing() {
    let zeros = |offset| Change::Write { file: A, offset, data: Data::Zeros(2), kind: WriteKind::Cached };
    assert_eq!(class(&[write(A, 0, b"x"), write(A, 0, b"y"), write(A, 0, b"z")], bytes(0..1), "110"), ".10");
    assert_eq!(class(&[write(A, 0, b"x"), write(A, 0, b"x")], bytes(0..1), "10"), "1.");
    assert_eq!(class(&[write(A, 0, &[1, 2]), zeros(2), write(A, 2, &[0, 0])], bytes(0..6), "101"), "...");
    assert_eq!(class(&[zeros(0), write(A, 0, &[0, 0]), zeros(0)], bytes(0..2), "100"), "1..");
    assert_eq!(class(&[write(A, 0, b"x"), write(A, 2, b"x")], bytes(1..2), "00"), "..");
}

#[test]
fn a_size_rests_only_on_what_could_leave_it_higher_or_lower() {
    let (set, raise) = (|size| Change::Resize { file: A, size }, |size| Change::Extend { file: A, size });
    assert_eq!(class(&[raise(4), raise(6), set(6)], size(A), "010"), "...");
    assert_eq!(class(&[raise(4), raise(6), set(6)], size(A), "111"), "...");
    assert_eq!(class(&[raise(7), raise(8), raise(8), raise(9)], size(A), "1010"), "..10");
    assert_eq!(class(&[raise(9), set(2), raise(3)], size(A), "111"), ".11");
    assert_eq!(class(&[set(2), raise(3), raise(9)], size(A), "001"), "..1");
}

#[test]
fn runs_are_told_apart_by_bytes_on_any_page_and_not_by_holes() {
    let image = |writes: &[(u64, u8, usize)]| {
        let mut image = Image::new(base());
        for &(offset, byte, length) in writes {
            image.apply(UNNAMED, &Action::Put { offset, data: Bytes::from(vec![byte; length]) });
        }
        image
    };
    let distinct = [
        image(&[]),
        image(&[(100, 1, 1)]),
        image(&[(4095, 1, 1)]),
        image(&[(4095, 1, 2)]),
        image(&[(4096, 1, 1)]),
        image(&[(8192, 1, 1)]),
        image(&[(8192, 1, 1), (12_287, 1, 1)]),
        image(&[(8192, 1, 1), (20_000, 1, 1)]),
    ];
    let (memory, asked) = (ExecutionCache::default(), [(Query::Bytes { file: UNNAMED, range: 100..20_001 }, "read")]);
    let recall = |image: &Image| memory.recall(image, 0).map(|(result, _)| result);
    for (at, image) in distinct.iter().enumerate() {
        assert_eq!(recall(image), None, "image {at}");
        memory.remember(image, 0, &asked, at);
    }
    assert_eq!(recall(&image(&[(99, 1, 1), (4000, 0, 9000), (20_001, 1, 1)])), Some(0));
    assert_eq!(recall(&image(&[(0, 0, 30_000), (8192, 1, 1), (9000, 0, 1)])), Some(5));
}

#[test]
fn runs_that_ask_in_either_order_are_both_recalled() {
    let (memory, start) = (ExecutionCache::default(), Image::new(base()));
    let grown = |file| {
        let mut image = start.clone();
        image.apply(file, &Action::Grow(9));
        image
    };
    let orders = [[A, B], [B, A]].map(|files| files.map(|file| (size(file), "stat")).to_vec());
    memory.remember(&grown(A), 0, &orders[0], "a");
    memory.remember(&grown(B), 0, &orders[1], "b");
    assert_eq!(memory.recall(&grown(A), 0), Some(("a", orders[0].clone())));
    assert_eq!(memory.recall(&grown(B), 0), Some(("b", orders[1].clone())));
    assert_eq!(memory.recall(&start, 0), None);
}

#[test]
fn a_run_of_a_million_queries_is_not_remembered() {
    let (memory, image) = (ExecutionCache::default(), Image::new(base()));
    memory.remember(&image, 0, &vec![(Query::Marks, "read"); 1 << 20], ());
    assert!(memory.recall(&image, 0).is_none());
}
