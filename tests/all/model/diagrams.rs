//! Diagrams and cubes against plain vectors with an entry for every state.

use super::seeded;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use std::collections::HashMap;
use tearline::model::{Bits, Count, Cube, Diagram, Leaf, Mask, MissingCounts, Observation, Radices, Verdict};

/// A digit, and its values as bits.
pub type Seen = (Index, u8);

#[derive(Clone, Debug)]
pub enum Patch {
    State(Index, Leaf),
    Cube(Vec<Seen>, Leaf),
    Block(Index, u32, Vec<Leaf>),
}

pub fn radices() -> impl Strategy<Value = Radices> {
    vec(2..5u32, 1..6).prop_map(Radices)
}

pub fn seen() -> impl Strategy<Value = Vec<Seen>> {
    vec(any::<Seen>(), 0..4)
}

pub fn patch() -> impl Strategy<Value = Patch> {
    let judged = |bits| Leaf::Judged(Verdict::of_bits(Bits(bits)));
    let leaf = prop::sample::select(vec![judged(0), judged(1), judged(2), Leaf::Unjudged("why".into()), Leaf::Open]);
    prop_oneof![
        (any::<Index>(), leaf.clone()).prop_map(|(at, leaf)| Patch::State(at, leaf)),
        (seen(), leaf.clone()).prop_map(|(seen, leaf)| Patch::Cube(seen, leaf)),
        (any::<Index>(), 1..70u32, vec(leaf, 1..7)).prop_map(|(at, limit, leaves)| Patch::Block(at, limit, leaves)),
    ]
}

/// Every mask, in number order.
pub fn masks(radices: &Radices) -> Vec<Mask> {
    radices.iter().fold(vec![Vec::new()], |lower, radix| {
        (0..*radix).flat_map(|value| lower.iter().map(move |mask| [mask, &[value][..]].concat())).collect()
    })
}

/// Observations that a run on `witness` could have made.
pub fn observations(radices: &Radices, seen: &[Seen], witness: &[u32]) -> Vec<Observation> {
    let observation = |(digit, values): &Seen| {
        let digit = digit.index(radices.len());
        Observation::new(radices, digit, |value| values >> value & 1 == 1 || value == witness[digit])
    };
    seen.iter().map(observation).collect()
}

pub fn agrees(mask: &[u32], observations: &[Observation]) -> bool {
    observations.iter().all(|observation| observation.same[mask[observation.digit] as usize])
}

pub fn filled(radices: &Radices, patches: &[Patch]) -> (Diagram, Vec<Leaf>) {
    let masks = masks(radices);
    let (mut diagram, mut plain) = (Diagram::new(radices), vec![Leaf::Open; masks.len()]);
    for (turn, patch) in patches.iter().enumerate() {
        let (patch, changes): (_, Vec<_>) = match patch {
            Patch::State(at, leaf) => {
                (Diagram::of_state(radices, at.get::<Mask>(&masks), leaf.clone()), vec![(at.index(masks.len()), leaf)])
            }
            Patch::Cube(seen, leaf) => {
                let seen = observations(radices, seen, &masks[turn * 7 % masks.len()]);
                let inside = (0..masks.len()).filter(|at| agrees(&masks[*at], &seen));
                (Diagram::of_cube(radices, &Cube::of(&seen), leaf.clone()), inside.map(|at| (at, leaf)).collect())
            }
            Patch::Block(at, limit, leaves) => {
                let block = radices.block_around(at.get(&masks).clone(), *limit);
                assert!(block.states <= *limit);
                let (at, states) = (at.index(masks.len()), block.states as usize);
                let leaves = leaves.iter().cycle().take(states);
                let patch = Diagram::of_block(radices, &block, |diagram| {
                    let nodes = leaves.clone().map(|leaf| diagram.leaf(leaf.clone())).collect();
                    diagram.fold(0, nodes)
                });
                (patch, (at - at % states..).zip(leaves).collect())
            }
        };
        diagram.fill(&patch);
        for (at, leaf) in changes {
            if plain[at] == Leaf::Open {
                plain[at] = leaf.clone();
            }
        }
    }
    (diagram, plain)
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn filling_settles_only_open_states_and_counts_are_exact(radices in radices(), patches in vec(patch(), 0..10)) {
        let (diagram, plain) = filled(&radices, &patches);
        let mut counts = HashMap::<_, Count>::new();
        plain.iter().for_each(|leaf| *counts.entry(leaf).or_default() += 1u8);
        let stored = postcard::from_bytes(&postcard::to_stdvec(&diagram.mapped(Leaf::clone))?)?;
        for diagram in [diagram, stored] {
            let leaves: Vec<_> = masks(&radices).iter().map(|mask| diagram.get(mask).clone()).collect();
            prop_assert_eq!(&leaves, &plain);
            prop_assert_eq!(diagram.counts().len(), counts.len());
            prop_assert_eq!(&HashMap::from_iter(diagram.counts()), &counts);
        }
    }

    #[test]
    fn next_and_previous_find_the_nearest_red(radices in radices(), patches in vec(patch(), 0..10)) {
        let ((diagram, plain), masks) = (filled(&radices, &patches), masks(&radices));
        let red = |at: &usize| plain[*at].is_red();
        for (from, mask) in masks.iter().enumerate() {
            prop_assert_eq!(diagram.next(mask, Leaf::is_red), (from..masks.len()).find(red).map(|at| masks[at].clone()));
            prop_assert_eq!(diagram.previous(mask, Leaf::is_red), (0..=from).rfind(red).map(|at| masks[at].clone()));
        }
    }

    #[test]
    fn least_missing_finds_the_open_state_of_a_cube_with_the_fewest_missing(
        radices in radices(), patches in vec(patch(), 0..10), seen in seen(), witness in any::<Index>(),
    ) {
        let ((diagram, plain), masks) = (filled(&radices, &patches), masks(&radices));
        let seen = observations(&radices, &seen, witness.get::<Mask>(&masks));
        let open: Vec<_> = masks.iter().zip(&plain).filter(|(mask, leaf)| **leaf == Leaf::Open && agrees(mask, &seen)).collect();
        let missing = MissingCounts(radices.iter().map(|radix| (0..*radix).rev().collect()).collect());
        let short = |mask: &Mask| radices.iter().zip(mask).map(|(radix, value)| radix - 1 - value).sum::<u32>();
        let found = diagram.least_missing(&Cube::of(&seen), &missing, |leaf| *leaf == Leaf::Open);
        prop_assert_eq!(found.as_ref().map(short), open.iter().map(|(mask, _)| short(mask)).min());
        prop_assert!(found.is_none_or(|found| open.iter().any(|(mask, _)| **mask == found)));
    }

    #[test]
    fn a_class_and_the_parts_without_it_partition_a_cube(
        radices in radices(), outer in seen(), run in seen(), witness in any::<Index>(),
    ) {
        let masks = masks(&radices);
        let [outer, run] = [outer, run].map(|seen| observations(&radices, &seen, witness.get::<Mask>(&masks)));
        let parts = Cube::of(&outer).without(&run);
        let holds = |cube: &Cube, mask: &Mask| mask.iter().enumerate().all(|(digit, value)| cube.allows(digit, *value));
        for mask in &masks {
            let found: Vec<_> = parts.iter().filter(|(_, part)| holds(part, mask)).map(|(at, _)| *at).collect();
            let first_difference = (0..run.len()).find(|at| !agrees(mask, &run[*at..=*at]));
            prop_assert_eq!(found, Vec::from_iter(first_difference.filter(|_| agrees(mask, &outer))));
        }
        prop_assert!(parts.iter().all(|(_, part)| masks.iter().any(|mask| holds(part, mask))));
    }
}
