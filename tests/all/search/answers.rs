//! Random streams and queries, with no processes. Answers are worked out from each image, the plain way.

use super::Dice;
use bytes::Bytes;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use tearline::model::{
    Binding, Body, Change, Contents, CrashModel, Cube, Data, Event, FileId, Image, Inode, Mask, NameModel, Plan,
    PreparedSegment, Query, Scope, Stream, Tear, WriteKind,
};
use tearline::search::{ExecutionCache, NamedQuery, Resolver, VaryingRanges};

const DIRECTORIES: [FileId; 3] = [FileId::ROOT, FileId(1), FileId(2)];
const FILES: [FileId; 3] = [FileId(3), FileId(4), FileId(5)];
const NAMES: [&str; 4] = ["a", "b", "d", "e"];
const MAX_STATES: u32 = 1500;

/// The root holds the file `a` and the directory `d`, which holds the file `b`. The rest have no name yet.
pub fn base() -> Arc<[Inode]> {
    let directory = |entries: &[(&'static str, u32)]| {
        Body::Directory(entries.iter().map(|it| (it.0.into(), FileId(it.1))).collect())
    };
    let file = |bytes: &'static [u8]| Body::File(Contents::from(Bytes::from(bytes)));
    let directories = [directory(&[("a", 3), ("d", 1)]), directory(&[("b", 4)]), directory(&[])];
    let bodies = directories.into_iter().chain([file(&[1, 2, 0, 0, 1, 1]), file(&[2, 1]), file(&[])]);
    bodies.map(|body| Inode::new(0o755, body)).collect()
}

fn random_stream(dice: &mut Dice) -> Stream {
    let mut stream = Stream::new(base());
    let mut names = BTreeMap::from([((FileId::ROOT, "a"), FILES[0]), ((FileId::ROOT, "d"), FileId(1))]);
    names.insert((FileId(1), "b"), FILES[1]);
    let mut unmade = Some(DIRECTORIES[2]);
    // Some streams crowd one file, and some only change names.
    let (files, kinds) = (&FILES[..=dice.below(3) as usize], dice.pick(&[0..14, 0..14, 0..9, 6..14]));
    for _ in 0..3 + dice.below(6) {
        let (file, place) = (dice.pick(files), (dice.pick(&DIRECTORIES), dice.pick(&NAMES)));
        let bound = dice.pick(&names.keys().copied().chain([place]).collect::<Vec<_>>());
        let bindings = match kinds.start + dice.below(kinds.end - kinds.start) {
            kind @ 0..6 => {
                stream.operate(data_change(dice, kind, file), String::new());
                continue;
            }
            6 | 7 => {
                let scopes = [Scope::File(file), Scope::File(place.0), Scope::Range(file, 2..8), Scope::Everything];
                stream.barrier(dice.pick(&scopes));
                continue;
            }
            8 => {
                stream.mark("mark");
                continue;
            }
            9 => vec![(place, Some(file))],
            10 if place.0 != FileId(2) && unmade.take().is_some() => vec![(place, Some(FileId(2)))],
            10 | 11 => vec![(bound, None)],
            _ => match names.get(&bound) {
                // A directory moves only to the root, and so never into itself.
                Some(moved) if DIRECTORIES.contains(moved) => {
                    vec![(bound, None), ((FileId::ROOT, place.1), Some(*moved))]
                }
                Some(moved) => vec![(bound, None), (place, Some(*moved))],
                None => continue,
            },
        };
        let moves_directory = bindings.get(1).and_then(|it| it.1).is_some_and(|it| DIRECTORIES.contains(&it));
        let bind = |(place, target): ((FileId, &'static str), Option<FileId>)| {
            names.remove(&place);
            names.extend(target.map(|target| (place, target)));
            Binding { directory: place.0, name: place.1.into(), target }
        };
        let bindings = bindings.into_iter().map(bind).collect();
        stream.operate(Change::Names { bindings, moves_directory }, String::new());
    }
    stream
}

/// Bytes have few values, so that different landings often give the same answer.
fn data_change(dice: &mut Dice, kind: u64, file: FileId) -> Change {
    let (offset, length) = (dice.below(8), 1 + dice.below(5));
    let write = |data| Change::Write { file, offset, data, kind: WriteKind::Cached };
    match kind {
        0 | 1 => Change::Resize { file, size: dice.below(12) },
        2 if dice.below(2) == 0 => Change::Extend { file, size: dice.below(12) },
        2 => write(Data::Zeros(length)),
        _ => write(Data::Bytes((0..length).map(|_| dice.below(3) as u8).collect())),
    }
}

fn random_query(dice: &mut Dice) -> Query {
    let (file, directory, start) =
        (dice.pick(&[FILES[0], FILES[0], FILES[1], FILES[2]]), dice.pick(&DIRECTORIES), dice.below(10));
    let range = start..start + 1 + dice.below(6);
    match dice.below(10) {
        0..3 => Query::Bytes { file, range },
        3 => Query::Size { file, within: range },
        4 => Query::Size { file, within: 0..u64::MAX },
        5 => Query::Name { directory, name: dice.pick(&NAMES).into() },
        6 => Query::Listing(directory),
        7 => Query::Links(file),
        8 => Query::Links(directory),
        _ => Query::Marks,
    }
}

fn answer(query: &Query, image: &Image, marks: usize) -> String {
    let contents = |file| image.contents(file).expect("a file");
    match query {
        Query::Bytes { file, range } => format!("{:?}", contents(*file).read(range.clone())),
        Query::Size { file, within } => contents(*file).size().clamp(within.start, within.end).to_string(),
        Query::Name { directory, name } => format!("{:?}", image.entries(*directory).get(name)),
        Query::Listing(directory) => format!("{:?}", image.entries(*directory)),
        Query::Links(of) if DIRECTORIES.contains(of) => {
            image.entries(*of).values().filter(|it| DIRECTORIES.contains(it)).count().to_string()
        }
        Query::Links(file) => {
            let (mut reached, mut waiting) = (BTreeSet::new(), vec![FileId::ROOT]);
            while let Some(next) = waiting.pop() {
                if reached.insert(next) {
                    waiting.extend(image.entries(next).values());
                }
            }
            reached.iter().flat_map(|it| image.entries(*it).values()).filter(|it| *it == file).count().to_string()
        }
        Query::Access(_) | Query::Time(_) => unreachable!("the page model's tests ask these"),
        Query::Marks => marks.to_string(),
        Query::Everything => {
            let names = DIRECTORIES.map(|directory| image.entries(directory));
            format!("{marks} {names:?} {:?}", FILES.map(|file| contents(file).read(0..contents(file).size())))
        }
    }
}

fn answers(queries: &[NamedQuery], image: &Image, marks: usize) -> Vec<String> {
    queries.iter().map(|(query, _)| answer(query, image, marks)).collect()
}

fn plan(stream: &Stream, tear: Tear, names: NameModel) -> Option<Arc<Plan>> {
    let plan =
        Plan::new(stream.clone(), CrashModel { sector_bytes: 2, names, ..CrashModel::new(tear) }).expect("few digits");
    (plan.states <= MAX_STATES.into()).then(|| Arc::new(plan))
}

/// Each seed's plan, over every tear mode and name model, with the dice that made it.
fn plans(seeds: u64) -> impl Iterator<Item = (u64, Dice, Arc<Plan>)> {
    (0..seeds).filter_map(|seed| {
        let mut dice = Dice(seed);
        let tear = dice.pick(&[Tear::None, Tear::Half, Tear::Sectors, Tear::Pages]);
        let names = dice.pick(&[NameModel::Posix, NameModel::Ordered]);
        plan(&random_stream(&mut dice), tear, names).map(|plan| (seed, dice, plan))
    })
}

fn scenes(plan: &Arc<Plan>) -> impl Iterator<Item = (Arc<PreparedSegment>, Vec<(Mask, Image)>)> {
    plan.segments.iter().map(|segment| {
        let prepared = Arc::new(PreparedSegment::new(plan.clone(), segment.index));
        let masks =
            (0..u32::try_from(prepared.radices.product()).expect("few")).map(|at| prepared.radices.mask(&at.into()));
        let states = masks.map(|mask| (mask.clone(), prepared.image(&mask))).collect();
        (prepared, states)
    })
}

#[test]
fn every_state_of_a_class_answers_its_query_alike() {
    let (mut alike, mut in_class, mut differing) = (0, 0, 0);
    for (seed, mut dice, plan) in plans(3000) {
        let varying = VaryingRanges::new(&plan.stream);
        for (prepared, states) in scenes(&plan) {
            let (resolver, marks) = (Resolver::new(prepared.clone()), prepared.segment().marks);
            for query in (0..8).map(|_| random_query(&mut dice)).collect::<Vec<_>>() {
                let truth: Vec<_> = states.iter().map(|(_, image)| answer(&query, image, marks)).collect();
                let narrowed = varying.narrow(&[(query.clone(), "test")]);
                for own in (0..6).map(|_| dice.below(states.len() as u64) as usize) {
                    let mask = &states[own].0;
                    let seen: Vec<_> = narrowed.iter().flat_map(|(part, _)| resolver.observe(mask, part)).collect();
                    let class = Cube::of(&seen);
                    assert!(class.holds(mask), "seed {seed}: {query:?} puts {mask:?} outside its own class");
                    for ((other, _), answer) in states.iter().zip(&truth) {
                        let (same, held) = (*answer == truth[own], class.holds(other));
                        assert!(same || !held, "seed {seed}: {query:?} tells {mask:?} from {other:?}: {plan:#?}");
                        alike += u64::from(same);
                        in_class += u64::from(held);
                        differing += u64::from(!same);
                    }
                }
            }
        }
    }
    assert!(differing > 100_000, "the queries tell only {differing} pairs of states apart");
    assert!(in_class * 2 > alike, "classes hold only {in_class} of {alike} pairs that answer alike");
}

/// A run whose next query depends on the answers so far, as a program's does.
fn run(seed: u64, image: &Image, marks: usize) -> (Vec<NamedQuery>, Vec<String>) {
    let (mut dice, mut queries) = (Dice(seed), Vec::new());
    for _ in 0..3 {
        let query = random_query(&mut dice);
        dice.0 = answer(&query, image, marks).bytes().fold(dice.0, |sum, byte| sum.rotate_left(5) ^ u64::from(byte));
        queries.push((query, "test"));
    }
    let answers = answers(&queries, image, marks);
    (queries, answers)
}

#[test]
fn a_run_is_recalled_only_for_a_state_that_would_repeat_it() {
    let (mut hits, mut misses) = (0, 0);
    for (seed, dice, plan) in plans(3000) {
        let (varying, memory) = (VaryingRanges::new(&plan.stream), ExecutionCache::default());
        for (prepared, states) in scenes(&plan) {
            for (mask, image) in states {
                let marks = prepared.segment().marks;
                let (queries, truth) = run(dice.0, &image, marks);
                if let Some((recalled, asked)) = memory.recall(&image, marks) {
                    assert_eq!((&recalled, asked), (&truth, varying.narrow(&queries)), "seed {seed}, mask {mask:?}");
                    hits += 1;
                } else {
                    memory.remember(&image, marks, &varying.narrow(&queries), truth);
                    misses += 1;
                }
            }
        }
    }
    assert!(hits > misses && misses > 4000, "{hits} runs were recalled, and {misses} were not");
}

#[test]
fn the_ordered_states_of_a_posix_plan_are_those_of_an_ordered_plan() {
    let images = |plan: &Arc<Plan>, only_ordered: bool| {
        // With nothing pending, a plan has the image at a mark only as a state after that mark.
        let marks = plan.stream.events.iter().enumerate().filter(|(_, event)| matches!(event, Event::Mark(_)));
        let at_mark = |(marks, (at, _))| answer(&Query::Everything, &plan.crash_free(at), marks);
        let mut images: BTreeSet<_> = marks.enumerate().map(at_mark).collect();
        for (prepared, states) in scenes(plan) {
            let cubes = plan.ordered_cubes(prepared.segment()).filter(|_| only_ordered);
            let cubes = cubes.map_or(vec![Cube::default()], Vec::from_iter);
            let kept = states.iter().filter(|(mask, _)| cubes.iter().any(|cube| cube.holds(mask)));
            images.extend(kept.map(|(_, image)| answer(&Query::Everything, image, prepared.segment().marks)));
        }
        images
    };
    let mut narrower = 0;
    for seed in 0..2000 {
        let stream = random_stream(&mut Dice(seed));
        let plans = plan(&stream, Tear::None, NameModel::Posix).zip(plan(&stream, Tear::None, NameModel::Ordered));
        let (posix, ordered) = plans.expect("few states");
        let expected = images(&ordered, false);
        assert_eq!(images(&posix, true), expected, "seed {seed}: {:#?}", stream.events);
        narrower += u32::from(images(&posix, false) != expected);
    }
    assert!(narrower > 200, "the models differ on only {narrower} streams");
}
