//! What a plan says besides its images: limits, identities, fates, and the states that need no crash.

use super::{Call, flushed_groups, stream};
use std::sync::Arc;
use tearline::model::{
    Change, Count, CrashModel, Data, Event, FileId, Leaf, NameModel, OperationDigits, Plan, PreparedSegment, Stream,
    Tear, TooLarge, WriteKind,
};

/// Inode 2 has five bytes to start with, and inode 3 none.
pub fn write(file: usize, offset: usize, length: usize) -> Call {
    Call::Write { file, offset, bytes: vec![b'x'; length], synchronous: false }
}

pub const SYNC: Call = Call::Sync { lag: 0 };

pub fn model(tear: Tear) -> CrashModel {
    CrashModel { sector_bytes: 2, names: NameModel::Ordered, ..CrashModel::new(tear) }
}

pub fn plan(calls: &[Call], tear: Tear) -> Plan {
    Plan::new(stream(calls), model(tear)).expect("few digits")
}

/// The fates of a segment's pending operations, state by state.
fn fates(calls: &[Call], tear: Tear) -> Vec<String> {
    let prepared = PreparedSegment::new(Arc::new(plan(calls, tear)), 0);
    let operations = &prepared.plan.digits(prepared.segment()).operations;
    let words = |it: &OperationDigits, mask: &[u32]| {
        format!("{:?} {}", it.fate(mask), it.tear(mask).unwrap_or_default()).trim().to_owned()
    };
    let fates = |mask: Vec<u32>| operations.iter().map(|it| words(it, &mask)).collect::<Vec<_>>().join(", ");
    (0..u32::try_from(&prepared.plan.states).expect("few")).map(|at| fates(prepared.radices.mask(&at.into()))).collect()
}

#[test]
fn each_value_of_a_digit_has_its_fate() {
    let (first, second) = ("Torn first half new", "Torn second half new");
    assert_eq!(fates(&[write(3, 0, 4)], Tear::None), ["Absent", "Persisted"]);
    assert_eq!(fates(&[write(2, 0, 4)], Tear::Half), ["Absent", first, second, "Persisted"]);
    assert_eq!(fates(&[write(3, 0, 4)], Tear::Half), ["Absent", first, second, "Zeros", "Persisted"]);
    assert_eq!(fates(&[write(3, 0, 2)], Tear::Half), ["Absent", "Zeros", "Persisted"]);
    let (first, second) = ("Torn new sectors 10", "Torn new sectors 01");
    assert_eq!(fates(&[write(2, 0, 4)], Tear::Sectors), ["Absent", first, second, "Persisted"]);
    let hidden = ["10", "01", "11"].map(|new| format!("Torn new sectors {new}, without the file's new size"));
    let grown = ["Absent", &hidden[0], &hidden[1], &hidden[2], "Zeros", first, second, "Persisted"];
    assert_eq!(fates(&[write(3, 0, 4)], Tear::Sectors), grown);
    let links = [b'b', b'c'].map(|name| Call::Link { name: (0, name), target: Some(3) });
    assert_eq!(fates(&links, Tear::Half), ["Absent, Absent", "Persisted, Absent", "Persisted, Persisted"]);
}

#[test]
fn a_sync_just_after_another_barrier_leaves_an_overwrite_pending_as_xfs_does() {
    let other = Call::Fsync { inode: 3, lag: 0 };
    let is_left = |calls: &[Call], names| {
        let plan = Plan::new(stream(calls), CrashModel { names, ..model(Tear::Pages) }).unwrap();
        !plan.segments.last().unwrap().pending.is_empty()
    };
    assert!(is_left(&[write(2, 0, 1), other.clone(), Call::Mark, SYNC, SYNC], NameModel::Posix));
    assert!(!is_left(&[write(2, 0, 1), other.clone(), SYNC], NameModel::Ordered));
    assert!(!is_left(&[write(2, 0, 1), SYNC], NameModel::Posix));
    assert!(!is_left(&[write(2, 0, 9), other.clone(), SYNC], NameModel::Posix));
    assert!(!is_left(&[write(2, 0, 1), other.clone(), write(3, 0, 1), SYNC], NameModel::Posix));
    assert!(!is_left(&[write(2, 0, 1), other, SYNC, Call::Fsync { inode: 2, lag: 0 }], NameModel::Posix));
}

fn one_write(length: u64, kind: WriteKind) -> Stream {
    let mut stream = stream(&[]);
    let write = Change::Write { file: FileId(2), offset: 0, data: Data::Zeros(length), kind };
    stream.operate(write, String::new());
    stream
}

#[test]
fn only_half_takes_a_sources_word_that_a_tear_is_absence() {
    let states = |tear| Plan::new(one_write(4, WriteKind::Checksummed), model(tear)).unwrap().states;
    assert_eq!([Tear::Half, Tear::Sectors].map(states), [2u8, 4].map(Count::from));
    let prepared =
        PreparedSegment::new(Arc::new(Plan::new(one_write(4, WriteKind::Checksummed), model(Tear::Half)).unwrap()), 0);
    assert_eq!(prepared.image(&[1]).contents(FileId(2)).unwrap().read(0..5), b"\0\0\0\0!");
}

#[test]
fn only_a_sync_of_an_inode_that_changed_later_commits_a_name_under_the_ordered_model() {
    let landings_after = |calls: &[Call]| {
        let link = Call::Link { name: (0, b'b'), target: Some(3) };
        let plan = Plan::new(stream(&[&[link], calls].concat()), CrashModel::new(Tear::Half)).unwrap();
        plan.ordered_cubes(plan.segments.last().unwrap()).unwrap().count()
    };
    let synchronous = |offset| Call::Write { file: 2, offset, bytes: vec![1], synchronous: true };
    let sync = |inode| Call::Fsync { inode, lag: 0 };
    assert_eq!([&[synchronous(0)][..], &[sync(2)]].map(landings_after), [2; 2]);
    assert_eq!([&[synchronous(5)][..], &[write(2, 0, 1), sync(2)], &[sync(3)], &[sync(1)]].map(landings_after), [1; 4]);
}

#[test]
fn a_segment_may_have_65_536_digits_and_no_more() {
    let plan = |sectors: u64, tear| Plan::new(one_write(2 * sectors, WriteKind::Cached), model(tear));
    assert_eq!(plan(65_536, Tear::Sectors).unwrap().states, Count::from(2u8) << 65_536u32);
    let refusal = plan(65_537, Tear::Sectors).unwrap_err().to_string();
    assert!(refusal.starts_with("65537 writes, pages or sectors are pending at once before event 1"), "{refusal}");
    assert_eq!(plan(65_537, Tear::Half).unwrap().states, 5u8.into());
}

#[test]
fn planning_is_charged_before_each_barrier_and_mark() {
    let (calls, mut charges) = ([write(2, 0, 1), write(2, 1, 1), Call::Mark, SYNC, SYNC], Vec::new());
    let charge = |pending, states: &Count| {
        charges.push((pending, u32::try_from(states).unwrap()));
        Ok::<_, TooLarge>(())
    };
    Plan::metered(stream(&calls), model(Tear::None), charge).unwrap();
    assert_eq!(charges, [(2, 0), (2, 4), (2, 4)]);
}

#[test]
fn segments_share_an_identity_only_while_their_streams_start_alike() {
    let calls = [write(2, 0, 1), SYNC, write(2, 1, 1), Call::Mark, write(2, 2, 1)];
    let shared = |stream: Stream, tear| {
        let (ours, theirs) = (plan(&calls, Tear::None), Plan::new(stream, model(tear)).unwrap());
        let segments = ours.segments.iter().zip(&theirs.segments).filter(|(one, other)| one.identity == other.identity);
        (segments.count(), ours.identity == theirs.identity)
    };
    let with = |at: usize, call| {
        let mut calls = calls.clone();
        calls[at] = call;
        shared(stream(&calls), Tear::None)
    };
    assert_eq!(with(0, write(2, 3, 1)), (0, false));
    assert_eq!(with(1, Call::Fsync { inode: 2, lag: 0 }), (1, false));
    // This barrier leaves the write pending, so the first segment has one state more.
    assert_eq!(with(1, Call::Fsync { inode: 3, lag: 0 }), (0, false));
    assert_eq!(with(2, write(2, 3, 1)), (1, false));
    assert_eq!(with(4, write(2, 3, 1)), (2, false));
    assert_eq!(shared(stream(&calls), Tear::Half), (0, false));
    let mut other = stream(&calls);
    let Event::Operation(operation) = &mut other.events[0] else { panic!("a write") };
    operation.purpose = "in other words".into();
    assert_eq!(shared(other.clone(), Tear::None), (3, true));
    other.base = other.base.iter().chain(&other.base[..1]).cloned().collect();
    assert_eq!(shared(other, Tear::None), (0, false));
}

#[test]
fn a_blank_diagram_is_open_but_for_the_state_that_is_left_out() {
    let plan = plan(&[write(2, 0, 1), Call::Mark, SYNC], Tear::None);
    let leaves = |at: usize| [0, 1].map(|value| plan.blank_diagram(&plan.segments[at]).get(&[value]).clone());
    assert_eq!([leaves(0), leaves(1)], [[Leaf::Open, Leaf::Open], [Leaf::Open, Leaf::LeftOut]]);
}

#[test]
fn state_0_needs_no_crash_unless_a_later_write_is_durable() {
    let plan = plan(&[write(2, 0, 1), write(3, 0, 1), Call::Fsync { inode: 3, lag: 0 }], Tear::None);
    assert_eq!(plan.crash_free_masks(&plan.segments[0]), [[1, 1], [0, 0]]);
    assert_eq!(plan.crash_free_masks(&plan.segments[1]), [[1]]);
}

#[test]
fn the_crash_free_image_is_right_after_every_event_of_a_long_stream() {
    let plan = flushed_groups(&[600]);
    for events in 0..=600 {
        assert_eq!(plan.crash_free(events).contents(FileId::device(0)).unwrap().size(), events as u64);
    }
}

#[test]
fn the_marks_file_has_a_line_for_each_mark_so_far() {
    let mut stream = one_write(1, WriteKind::Cached);
    ["one", "two", "three"].into_iter().for_each(|text| stream.mark(text));
    assert_eq!(stream.marks_file(2), b"one\ntwo\n");
    assert_eq!(stream.operate(Change::Extend { file: FileId(2), size: 9 }, String::new()), 4);
}

#[test]
fn operations_may_be_carried_20_million_times_and_no_more() {
    let calls = [vec![write(2, 0, 1); 5000], vec![Call::Mark; 4001]].concat();
    // The 4,001st mark is the first to pass the limit.
    let refusal = Plan::new(stream(&calls), model(Tear::None)).unwrap_err();
    assert!(matches!(refusal, TooLarge::Carried { event: 9000 }), "{refusal}");
}

#[test]
fn a_stream_may_have_4_million_events_and_no_more() {
    // Another limit is passed early, so that the stream that fits is not planned to its end.
    let mut stream = stream(&vec![write(2, 0, 1); 65_537]);
    stream.events.resize(4_000_000, Event::Mark("".into()));
    assert!(matches!(Plan::new(stream.clone(), model(Tear::None)), Err(TooLarge::Digits { .. })));
    stream.mark("");
    assert!(matches!(Plan::new(stream, model(Tear::None)), Err(TooLarge::Events)));
}
