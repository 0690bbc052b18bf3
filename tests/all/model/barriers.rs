//! What syncs make durable, and what failed ones give up on, against answers worked out by hand.
//!
//! Every write fills whole pages with one letter, and a sector is a page. So a file reads as a letter a page.

use super::diagrams::masks;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use tearline::model::{
    Attribute, Barrier, Binding, Body, Change, Contents, CrashModel, Cube, Data, Event, FileId, Image, Inode,
    NameModel, Operation, Plan, PreparedSegment, Query, Rules, Scope, Stream, Tear, Time, WriteKind,
};
use tearline::search::Resolver;

const PAGE: u64 = 4096;

/// It starts as `oo`.
const F: FileId = FileId(1);
/// It starts empty.
const G: FileId = FileId(2);

const PAGES: CrashModel = CrashModel { sector_bytes: PAGE as u32, ..CrashModel::new(Tear::Pages) };
const SECTORS: CrashModel = CrashModel { tear: Tear::Sectors, ..PAGES };
const WHOLE: CrashModel = CrashModel { tear: Tear::None, ..PAGES };
const ORDERED: CrashModel = CrashModel { names: NameModel::Ordered, ..PAGES };

fn bytes(pages: Range<u64>) -> Range<u64> {
    pages.start * PAGE..pages.end * PAGE
}

fn change(change: Change) -> Event {
    Event::Operation(Operation { change, purpose: String::new(), time: None })
}

fn write_as(kind: WriteKind, file: FileId, page: u64, letters: &str) -> Event {
    let data = match letters.trim_matches('0') {
        "" => Data::Zeros(letters.len() as u64 * PAGE),
        _ => Data::Bytes(letters.bytes().flat_map(|letter| [letter; PAGE as usize]).collect()),
    };
    change(Change::Write { file, offset: page * PAGE, data, kind })
}

fn write(file: FileId, page: u64, letters: &str) -> Event {
    write_as(WriteKind::Cached, file, page, letters)
}

fn resize(file: FileId, pages: u64) -> Event {
    change(Change::Resize { file, size: pages * PAGE })
}

fn set(attribute: Attribute) -> Event {
    change(Change::Attributes { file: F, set: vec![attribute] })
}

fn link(file: FileId) -> Event {
    let bindings = vec![Binding { directory: FileId::ROOT, name: "new".into(), target: Some(file) }];
    change(Change::Names { bindings, moves_directory: false })
}

fn dated(mut event: Event, seconds: i64) -> Event {
    if let Event::Operation(operation) = &mut event {
        operation.time = Some(Time { seconds, nanoseconds: 0 });
    }
    event
}

/// One that was called after so many events, and returns here.
fn sync_after(called_after: usize, scope: Scope) -> Event {
    Event::Barrier(Barrier { scope, called_after })
}

fn sync(scope: Scope) -> Event {
    sync_after(usize::MAX, scope)
}

fn failed(file: FileId, pages: Range<u64>) -> Event {
    sync(Scope::Failed(Some(file), bytes(pages)))
}

/// The segment of a crash after all the events.
fn last_segment(model: CrashModel, events: &[Event]) -> PreparedSegment {
    let root = Inode::new(0o755, Body::Directory([("f".into(), F), ("g".into(), G)].into()));
    let file = |length| Inode::new(0o644, Body::File(Contents::from(bytes::Bytes::from(vec![b'o'; length]))));
    let mut stream = Stream::new([root, file(2 * PAGE as usize), file(0)].into());
    for (at, mut event) in events.iter().cloned().enumerate() {
        if let Event::Barrier(barrier) = &mut event {
            barrier.called_after = barrier.called_after.min(at);
        }
        stream.events.push(event);
    }
    let plan = Arc::new(Plan::new(stream, model).expect("few digits"));
    PreparedSegment::new(plan.clone(), plan.segments.len() - 1)
}

/// All that a crash after the events can leave, as `show` tells it, in order.
fn shown(model: CrashModel, events: &[Event], show: impl Fn(&Image) -> String) -> String {
    let last = last_segment(model, events);
    let all: BTreeSet<_> = masks(&last.radices).iter().map(|mask| show(&last.image(mask))).collect();
    Vec::from_iter(all).join(" ")
}

/// An empty file is `-`.
fn endings(model: CrashModel, file: FileId, events: &[Event]) -> String {
    shown(model, events, |image| {
        let all = image.contents(file).map(|it| it.read(0..it.size())).expect("a file");
        let letters = all.into_iter().step_by(PAGE as usize).map(|byte| char::from(byte.max(b'0')));
        Some(String::from_iter(letters)).filter(|text| !text.is_empty()).unwrap_or("-".into())
    })
}

#[test]
fn a_page_whose_sync_has_failed_reaches_the_disk_only_if_it_is_written_again() {
    for model in [PAGES, SECTORS, WHOLE] {
        let after = |between: &[Event]| {
            endings(model, F, &[&[write(F, 0, "a"), write(F, 1, "b")], between, &[sync(Scope::File(F))]].concat())
        };
        assert_eq!(after(&[failed(F, 1..2)]), "ab ao");
        assert_eq!(after(&[sync(Scope::Failed(None, 0..u64::MAX))]), "ab ao ob oo");
        assert_eq!(after(&[failed(G, 0..2)]), "ab");
        assert_eq!(after(&[sync_after(1, Scope::Failed(Some(F), bytes(0..2)))]), "ab ob");
        assert_eq!(after(&[failed(F, 1..2), write(F, 0, "c")]), "cb co");
        assert_eq!(after(&[failed(F, 1..2), write(F, 1, "c")]), "ac");
        assert_eq!(after(&[failed(F, 0..2), write(F, 0, "cd")]), "cd");
        assert_eq!(after(&[failed(F, 1..2), resize(F, 1), resize(F, 2)]), "a0");
        let direct = [write_as(WriteKind::Direct, F, 1, "b"), failed(F, 0..2), sync(Scope::File(F))];
        assert_eq!(endings(model, F, &direct), "ob");
    }
}

#[test]
fn a_size_is_durable_only_up_to_the_pages_that_a_sync_has_given_up_on() {
    let after = |pages| endings(PAGES, G, &[write(G, 0, "abc"), failed(G, pages), sync(Scope::File(G))]);
    assert_eq!(after(2..3), "ab ab0 abc");
    assert_eq!(after(1..2), "a0c abc");
    let last_lost = [write(G, 0, "abc"), failed(G, 2..3), sync(Scope::File(G))];
    let size = |image: &Image| image.contents(G).unwrap().size().to_string();
    assert_eq!(shown(PAGES, &last_lost, size), "12288 8192");
    assert_eq!(endings(WHOLE, G, &[write(G, 0, "ab"), failed(G, 1..2), resize(G, 1), sync(Scope::File(G))]), "a");
}

#[test]
fn a_sync_of_everything_straight_after_a_barrier_can_miss_pages_that_were_only_overwritten() {
    let (other, all, mark) = (sync(Scope::File(G)), sync(Scope::Everything), Event::Mark("said".into()));
    let events = [write(F, 0, "a"), other.clone(), mark, all.clone()];
    assert_eq!([PAGES, ORDERED, WHOLE].map(|model| endings(model, F, &events)), ["ao oo", "ao", "ao"]);
    assert_eq!(endings(PAGES, F, &[write(F, 0, "a"), all.clone()]), "ao");
    assert_eq!(endings(PAGES, F, &[write(F, 0, "a"), other.clone(), sync(Scope::File(F))]), "ao");
    assert_eq!(endings(PAGES, F, &[write(F, 1, "ab"), other.clone(), all.clone()]), "oab");
    assert_eq!(endings(PAGES, F, &[write_as(WriteKind::Direct, F, 0, "a"), other, all]), "ao");
}

#[test]
fn a_sync_covers_nothing_that_came_after_its_call() {
    let late = || sync_after(1, Scope::File(F));
    for model in [PAGES, SECTORS, WHOLE] {
        assert_eq!(endings(model, F, &[write(F, 0, "a"), write(F, 1, "b"), late()]), "ab ao");
        assert_eq!(endings(model, F, &[write(F, 0, "a"), resize(F, 1), late()]), "a ao");
        assert_eq!(endings(model, F, &[write(F, 1, "b"), resize(F, 1), late()]), "o ob");
    }
    assert_eq!(endings(PAGES, F, &[resize(F, 1), write(F, 1, "b"), late()]), "o o0 ob");
    let names = |image: &Image| image.entries(FileId::ROOT).len().to_string();
    for (model, scope) in [(PAGES, FileId::ROOT), (ORDERED, FileId::ROOT), (ORDERED, F)] {
        let after = |called| shown(model, &[write(F, 0, "a"), link(F), sync_after(called, Scope::File(scope))], names);
        assert_eq!([after(1), after(2)], ["2 3", "3"]);
    }
}

#[test]
fn a_sync_of_a_range_covers_its_pages_and_the_growth_up_to_its_end() {
    let after = |model, file, pages| {
        endings(model, file, &[write(file, 0, "a"), write(file, 1, "b"), sync(Scope::Range(file, bytes(pages)))])
    };
    for model in [PAGES, WHOLE] {
        assert_eq!([0..1, 1..2, 0..2].map(|pages| after(model, F, pages)), ["ab ao", "ab ob", "ab"]);
    }
    assert_eq!([0..1, 1..2].map(|pages| after(PAGES, G, pages)), ["a a0 ab", "0b ab"]);
    assert_eq!(after(WHOLE, G, 0..1), "a ab");
    assert_eq!(endings(WHOLE, F, &[write(F, 0, "a"), sync(Scope::Range(F, 0..100))]), "ao");
}

#[test]
fn under_ordered_the_sync_of_a_file_covers_a_name_only_after_the_files_next_change() {
    let plan = last_segment(ORDERED, &[write(F, 0, "a"), link(G), write(G, 0, "b"), write(F, 0, "c")]).plan;
    assert_eq!([F, G].map(|file| plan.earliest_sync(file, &[1])), [3, 1]);
}

#[test]
fn in_format_1_only_the_last_sector_of_an_append_can_be_zeros() {
    let last = last_segment(CrashModel { rules: Rules::Format1, ..SECTORS }, &[write(G, 0, "abc")]);
    assert_eq!(last.radices[..], [2, 2, 3]);
}

#[test]
fn only_a_sync_that_takes_attributes_makes_a_mode_durable() {
    let mode = |image: &Image| format!("{:o}", image.inode(F).permissions);
    let after = |scope| shown(PAGES, &[set(Attribute::Permissions(0o600)), write(F, 0, "a"), sync(scope)], mode);
    let leave = [Scope::Data(F), Scope::Range(F, bytes(0..2)), Scope::Operation(1), Scope::File(G)];
    assert_eq!(leave.map(after), ["600 644"; 4]);
    assert_eq!([Scope::File(F), Scope::OperationAndAttributes(1), Scope::Everything].map(after), ["600"; 3]);
}

#[test]
fn an_allocation_grows_a_file_and_never_shrinks_it() {
    let extend = |pages: u64| change(Change::Extend { file: F, size: pages * PAGE });
    for model in [PAGES, WHOLE] {
        assert_eq!(endings(model, F, &[extend(3), extend(1)]), "oo oo0");
        assert_eq!(endings(model, F, &[extend(3), sync(Scope::File(G))]), "oo oo0");
        assert_eq!(endings(model, F, &[extend(3), sync(Scope::Data(F))]), "oo0");
    }
}

#[test]
fn zeros_land_page_by_page_over_bytes_that_are_durable_or_pending() {
    for model in [PAGES, SECTORS] {
        assert_eq!(endings(model, F, &[write(F, 0, "00")]), "00 0o o0 oo");
        let twice = [write_as(WriteKind::Direct, F, 1, "0"), write_as(WriteKind::Direct, F, 1, "0")];
        assert_eq!(endings(model, F, &[&twice[..], &[sync(Scope::Operation(1))]].concat()), "o0");
    }
}

#[test]
fn a_discard_stays_pending_until_a_later_durable_write_hides_it() {
    let (discard, flush) = (write_as(WriteKind::Discard, F, 0, "00"), sync(Scope::File(F)));
    let direct = |page| write_as(WriteKind::Direct, F, page, "a");
    for model in [PAGES, SECTORS] {
        assert_eq!(endings(model, F, &[discard.clone(), flush.clone()]), "00 0o o0 oo");
        assert_eq!(endings(model, F, &[discard.clone(), direct(0), flush.clone()]), "a0 ao");
        assert_eq!(endings(model, F, &[discard.clone(), direct(1), flush.clone()]), "0a oa");
        assert_eq!(endings(model, F, &[direct(0), discard.clone(), flush.clone()]), "00 0o a0 ao");
    }
}

#[test]
fn a_time_lands_with_a_new_size_apart_from_an_overwrite_and_before_a_name() {
    let with_time = |file| {
        move |image: &Image| {
            let pages = image.contents(file).map_or(0, |it| it.size() / PAGE);
            format!("{pages}@{}", image.inode(file).attributes.modified.map_or(0, |time| time.seconds))
        }
    };
    assert_eq!(shown(PAGES, &[dated(write(G, 0, "a"), 7)], with_time(G)), "0@0 1@7");
    assert_eq!(shown(PAGES, &[dated(write(F, 0, "a"), 7), dated(write(F, 1, "b"), 8)], with_time(F)), "2@0 2@8");
    assert_eq!(shown(PAGES, &[dated(write(F, 0, "a"), 7), sync(Scope::File(F))], with_time(F)), "2@7");
    assert_eq!(shown(PAGES, &[dated(link(F), 7)], with_time(FileId::ROOT)), "0@7");
    assert_eq!(shown(PAGES, &[dated(set(Attribute::Owner(Some(1))), 7)], with_time(F)), "2@0");
    let states = |events: &[Event]| masks(&last_segment(PAGES, events).radices).len();
    assert_eq!([states(&[dated(write(F, 0, "a"), 7)]), states(&[write(F, 0, "a")])], [4, 2]);
}

#[test]
fn a_time_before_1970_counts_its_nanoseconds_forwards() {
    let time = Time::from_nanoseconds(-1_500_000_001);
    assert_eq!((time.seconds, time.nanoseconds, time.in_nanoseconds()), (-2, 499_999_999, -1_500_000_001));
}

#[test]
fn a_class_agrees_in_every_attribute_and_asks_no_more() {
    let extended = |name: &'static str| Attribute::Extended { name: name.into(), value: Some("v".into()) };
    let attributes = [Attribute::Permissions(0o600), extended("a"), Attribute::Owner(Some(1)), extended("b")];
    let again = [Attribute::Permissions(0o640), extended("a"), Attribute::Group(None)];
    let events = Vec::from_iter(attributes.into_iter().chain(again).map(set));
    let last = Arc::new(last_segment(PAGES, &events));
    let (all, resolver) = (masks(&last.radices), Resolver::new(last.clone()));
    let inodes = Vec::from_iter(all.iter().map(|mask| last.image(mask).inode(F).clone()));
    let mut classes = BTreeSet::new();
    for (own, inode) in all.iter().zip(&inodes) {
        let class = Cube::of(&resolver.observe(own, &Query::Access(F)));
        let members = Vec::from_iter((0..all.len()).filter(|at| class.holds(&all[*at])));
        assert!(class.holds(own) && members.iter().all(|at| inode.access_changes(&inodes[*at]).is_empty()), "{own:?}");
        classes.insert(members);
    }
    // Three ways each for the mode and for `a`, and two each for the owner and for `b`.
    assert_eq!(classes.len(), 36);
}

#[test]
fn no_crash_comes_before_a_write_of_which_a_part_is_durable() {
    let earliest = |events: &[Event]| {
        let last = last_segment(PAGES, events);
        last.plan.earliest_crash(last.segment())
    };
    assert_eq!(earliest(&[write(F, 0, "ab")]), 0);
    assert_eq!(earliest(&[write(F, 0, "ab"), sync(Scope::Range(F, bytes(0..1)))]), 1);
}

#[test]
fn a_write_is_made_to_land_or_not_by_the_least_change() {
    let last = last_segment(PAGES, &[write(F, 0, "ab"), write(F, 0, "c")]);
    let digits = last.plan.digits(last.segment());
    let (all, none) = (Vec::from_iter(last.radices.iter().map(|radix| radix - 1)), vec![0; last.radices.len()]);
    let after = |mut mask: Vec<u32>, operation: usize, lands| {
        digits.operations[operation].set(&last.radices, &mut mask, lands);
        let pages = last.image(&mask).contents(F).expect("a file").read(bytes(0..2));
        String::from_iter(pages.into_iter().step_by(PAGE as usize).map(char::from))
    };
    assert_eq!([after(none.clone(), 0, true), after(none, 1, true)], ["ab", "co"]);
    assert_eq!([after(all.clone(), 0, false), after(all, 1, false)], ["oo", "ab"]);
}

fn radices(model: CrashModel, events: &[Event]) -> Vec<u32> {
    last_segment(model, events).radices.to_vec()
}

#[test]
fn a_page_that_a_truncation_drops_is_pending_until_that_is_durable() {
    let dropped = |called| [write(F, 1, "b"), resize(F, 1), sync_after(called, Scope::Range(F, bytes(0..1)))];
    assert_eq!([0, 1, 2].map(|called| endings(PAGES, F, &dropped(called))), ["o ob oo", "o ob oo", "o"]);
    assert!(radices(PAGES, &dropped(2)).is_empty());
}

#[test]
fn a_discard_that_is_hidden_has_no_digit_and_a_write_keeps_its_own() {
    let (discard, direct) = (write_as(WriteKind::Discard, F, 0, "00"), write_as(WriteKind::Direct, F, 0, "a"));
    assert_eq!(radices(PAGES, &[discard, direct.clone(), sync(Scope::File(F))]), [2]);
    assert_eq!(radices(PAGES, &[write_as(WriteKind::Direct, F, 0, "b"), direct, sync(Scope::Operation(1))]), [2]);
}

#[test]
fn zeros_over_a_hole_have_a_digit_only_by_sector() {
    let zeros = [resize(G, 2), sync(Scope::File(G)), write(G, 0, "00")];
    assert_eq!([PAGES, SECTORS].map(|model| radices(model, &zeros)), [vec![], vec![2, 2]]);
}

#[test]
fn what_is_durable_counts_against_no_limit() {
    let many = || change(Change::Write { file: G, offset: 0, data: Data::Zeros(PAGE << 15), kind: WriteKind::Direct });
    let flush = || sync(Scope::File(G));
    assert!(radices(SECTORS, &[resize(G, 1 << 15), many(), flush(), many(), flush(), many(), flush()]).is_empty());
    let appends = (0..7000).flat_map(|page| [resize(G, page + 1), flush()]);
    assert!(radices(PAGES, &Vec::from_iter(appends)).is_empty());
}

#[test]
fn zeros_land_on_each_page_that_holds_something_and_skip_the_holes_between() {
    let zeros = [write(G, 0, "a"), write(G, 2, "b"), sync(Scope::File(G)), write(G, 0, "000")];
    assert_eq!(endings(PAGES, G, &zeros), "000 00b a00 a0b");
    let vast = change(Change::Write { file: F, offset: 0, data: Data::Zeros(1 << 40), kind: WriteKind::Direct });
    let after = [write(F, 1 << 27, "a"), resize(F, 1 << 28), sync(Scope::File(F)), vast];
    assert_eq!(radices(PAGES, &after), [2, 2, 2]);
}

#[test]
fn a_direct_write_tears_only_if_both_its_halves_matter() {
    let direct = |kind, data| change(Change::Write { file: F, offset: 0, data, kind });
    let put =
        |letters: &str| direct(WriteKind::Direct, Data::Bytes(letters.bytes().flat_map(|it| [it; 512]).collect()));
    let radices = |events: &[Event]| radices(CrashModel::new(Tear::Pages), events);
    assert_eq!(["ab", "abc", "ao", "ob", "a"].map(|letters| radices(&[put(letters)])), [[4], [4], [2], [2], [2]]);
    assert_eq!([radices(&[put("a"), put("b")]), radices(&[put("a"), put("ao")])], [[2, 2], [2, 4]]);
    assert_eq!(radices(&[direct(WriteKind::Discard, Data::Zeros(1024))]), [2]);
}

#[test]
fn a_truncation_that_cuts_off_only_zeros_dirties_no_page() {
    let data = Data::Bytes([[b'a'; 100], [0; 100]].concat().into());
    let written = change(Change::Write { file: G, offset: 0, data, kind: WriteKind::Cached });
    let cut = |size| [written.clone(), sync(Scope::File(G)), change(Change::Resize { file: G, size })];
    assert_eq!([150, 50].map(|size| radices(CrashModel::new(Tear::Pages), &cut(size))), [vec![2], vec![2, 2]]);
}
