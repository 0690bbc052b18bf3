//! The search over one segment's classes, with made-up checks that read digits and run no process.

use super::Dice;
use tearline::model::{
    Bits, Bound, Change, Contents, CrashModel, Cube, Data, Diagram, FileId, Inode, Leaf, Mask, Observation, Plan,
    Radices, Stream, Tear, Verdict, WriteKind,
};
use tearline::search::Frontier;

/// One segment of writes in place, each with four fates, of which the last is persisted.
fn start(writes: usize, max_missing: Option<u32>) -> (Frontier, Diagram) {
    let mut stream = Stream::new(Inode::devices(vec![("disk".into(), Contents::zeros(1024))]));
    for _ in 0..writes {
        let (file, data) = (FileId::device(0), Data::Zeros(1024));
        stream.operate(Change::Write { file, offset: 0, data, kind: WriteKind::Cached }, String::new());
    }
    let plan = Plan::new(stream, CrashModel::new(Tear::Half)).expect("few digits");
    let portion = Bound { max_missing, ..Bound::default() }.states(&plan, &plan.segments[0]);
    (Frontier::new(portion), plan.blank_diagram(&plan.segments[0]))
}

/// What it reads next depends on what it has seen, and its verdict on all of that.
fn check(seed: u64, radices: &Radices, mask: &[u32]) -> (Vec<Observation>, Leaf) {
    let (mut dice, mut seen) = (Dice(seed), Vec::new());
    for _ in 0..4 {
        let (digit, shows) = (dice.below(radices.len() as u64) as usize, [(); 4].map(|_| dice.below(3)));
        let shown = shows[mask[digit] as usize];
        seen.push(Observation::new(radices, digit, |value| shows[value as usize] == shown));
        dice = Dice(dice.below(u64::MAX) ^ shown);
    }
    (seen, Leaf::Judged(Verdict::of_bits(Bits(dice.0.into()))))
}

fn missing(mask: &[u32]) -> u32 {
    mask.iter().filter(|value| **value != 3).count() as u32
}

#[test]
fn each_class_within_the_bound_is_run_once_with_any_number_in_flight() {
    for seed in 0..60 {
        let (most, lanes) = ([None, Some(1), Some(2)][seed as usize % 3], 1 + seed as usize % 4);
        let (mut frontier, mut diagram) = start(4, most);
        let (radices, mut runs) = (diagram.radices().clone(), Vec::new());
        assert!(!frontier.is_covered(&diagram));
        while !frontier.is_empty() {
            let flying: Vec<_> = std::iter::from_fn(|| frontier.next(&diagram)).take(lanes).collect();
            for (mask, part) in flying {
                let (seen, leaf) = check(seed, &radices, &mask);
                assert!(!runs.contains(&leaf), "seed {seed}: the class of {mask:?} is run again");
                runs.push(leaf.clone());
                diagram.fill(&Diagram::of_cube(&radices, &Cube::of(&seen), leaf));
                frontier.split(part, &seen);
            }
        }
        assert!(frontier.is_covered(&diagram), "seed {seed}");
        let masks = (0..256).map(|number| (0..4).map(|digit| number >> (2 * digit) & 3).collect::<Mask>());
        for mask in masks.filter(|mask| *mask == [0; 4] || most.is_none_or(|most| missing(mask) <= most)) {
            assert_eq!(*diagram.get(&mask), check(seed, &radices, &mask).1, "seed {seed}, mask {mask:?}");
        }
    }
}

/// Runs the next state under a check that sees only whether each write is persisted.
fn run_next(frontier: &mut Frontier, diagram: &mut Diagram) -> Option<(Mask, Vec<usize>)> {
    let ((mask, part), radices) = (frontier.next(diagram)?, diagram.radices().clone());
    let whole = |digit: usize| Observation::new(&radices, digit, |value| (value == 3) == (mask[digit] == 3));
    let seen: Vec<_> = (0..mask.len()).map(whole).collect();
    diagram.fill(&Diagram::of_cube(&radices, &Cube::of(&seen), Leaf::Judged(Verdict::of_bits(Bits::NONE))));
    let branched = frontier.split(part, &seen);
    Some((mask, branched))
}

#[test]
fn shallow_states_are_run_first() {
    let (mut frontier, mut diagram) = start(4, None);
    let runs: Vec<_> = std::iter::from_fn(|| run_next(&mut frontier, &mut diagram)).collect();
    // The fewest writes to turn over, so that those which landed come first.
    let depth = |mask: &[u32]| (0..=4).map(|cut| (0..4).filter(|at| (mask[*at] == 3) != (*at < cut)).count()).min();
    let depths: Vec<_> = runs.iter().filter_map(|(mask, _)| depth(mask)).collect();
    assert_eq!(depths, [vec![0; 5], vec![1; 9], vec![2; 2]].concat());
}

#[test]
fn the_estimate_holds_the_number_of_classes_left() {
    let (mut frontier, mut diagram) = start(4, None);
    assert_eq!(frontier.classes_left(), 1.0..=1.0);
    run_next(&mut frontier, &mut diagram).unwrap();
    assert_eq!(frontier.classes_left(), 4.0..=255.0);
    for left in (0..15).rev() {
        run_next(&mut frontier, &mut diagram).unwrap();
        assert!(frontier.classes_left().contains(&left.into()), "{:?} for {left}", frontier.classes_left());
    }
    assert_eq!(frontier.classes_left(), 0.0..=0.0);
}

#[test]
fn classes_that_were_found_elsewhere_lower_the_estimate() {
    let (mut frontier, mut diagram) = start(2, None);
    run_next(&mut frontier, &mut diagram).unwrap();
    frontier.count(4);
    assert_eq!(frontier.classes_left(), 2.0..=11.0);
}
