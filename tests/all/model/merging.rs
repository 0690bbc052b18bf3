//! Two diagrams joined and compared, against plain vectors with an entry for every state.

use super::diagrams::{filled, masks, patch, radices};
use super::seeded;
use proptest::collection::vec;
use proptest::prelude::*;
use std::collections::HashSet;
use tearline::model::{Bits, Diagram, Leaf, Radices, Verdict};

fn judged(bits: u128) -> Leaf {
    Leaf::Judged(Verdict::of_bits(Bits(bits)))
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn joining_keeps_every_red_and_every_doubt(radices in radices(), [mine, theirs] in [vec(patch(), 0..8), vec(patch(), 0..8)]) {
        let ((mut diagram, mine), (other, theirs)) = (filled(&radices, &mine), filled(&radices, &theirs));
        diagram.join(&other);
        for ((mask, mine), theirs) in masks(&radices).iter().zip(mine).zip(theirs) {
            let expected = match (&mine, &theirs) {
                (Leaf::Judged(one), Leaf::Judged(other)) => judged(one.bits.0 | other.bits.0),
                (Leaf::Judged(_), Leaf::Unjudged(_)) => theirs,
                _ => mine,
            };
            prop_assert_eq!(diagram.get(mask), &expected);
        }
    }

    #[test]
    fn a_verdict_that_another_contradicts_is_withdrawn(
        radices in radices(), [mine, theirs] in [vec(patch(), 0..8), vec(patch(), 0..8)],
    ) {
        let ((mut diagram, mine), (other, theirs)) = (filled(&radices, &mine), filled(&radices, &theirs));
        diagram.withdraw(&other, "flaky");
        for ((mask, mine), theirs) in masks(&radices).iter().zip(mine).zip(theirs) {
            let stands = !matches!(mine, Leaf::Judged(_)) || theirs == Leaf::Open || theirs == mine;
            prop_assert_eq!(diagram.get(mask), &if stands { mine } else { Leaf::Unjudged("flaky".into()) });
        }
    }

    #[test]
    fn the_first_difference_is_between_states_that_both_have_settled(
        radices in radices(), [mine, theirs] in [vec(patch(), 0..8), vec(patch(), 0..8)],
    ) {
        let ((diagram, mine), (other, theirs)) = (filled(&radices, &mine), filled(&radices, &theirs));
        let first = mine.iter().zip(&theirs).position(|(one, other)| one != other && ![one, other].contains(&&Leaf::Open));
        prop_assert_eq!(diagram.first_difference(&other), first.map(|at| masks(&radices).swap_remove(at)));
        prop_assert_eq!(diagram.first_difference(&diagram), None);
    }

    #[test]
    fn diagrams_are_equal_when_their_states_are(radices in radices(), patches in vec(patch(), 1..6)) {
        let (diagram, plain) = filled(&radices, &patches);
        let backwards: Vec<_> = patches.iter().rev().cloned().collect();
        for patches in [&patches[..], &patches[1..], &patches[..patches.len() - 1], &backwards] {
            let (other, theirs) = filled(&radices, patches);
            prop_assert_eq!(diagram == other.mapped(Leaf::clone), plain == theirs);
        }
    }

    #[test]
    fn a_copy_has_no_leaf_that_no_state_has(radices in radices(), patches in vec(patch(), 0..10)) {
        let (diagram, plain) = filled(&radices, &patches);
        let (copy, expected) = (diagram.mapped(Leaf::clone), plain.iter().chain([&Leaf::Open]).collect::<HashSet<_>>());
        prop_assert_eq!(copy.leaves().collect::<HashSet<_>>(), expected);
    }
}

#[test]
fn the_same_test_of_another_digit_is_another_diagram() {
    let by_digit = |order: [u128; 4]| {
        let radices = Radices(vec![2, 2]);
        Diagram::of_block(&radices, &radices.block_around(vec![0, 0], 4), |diagram| {
            let nodes = order.map(|bits| diagram.leaf(judged(bits))).into();
            diagram.fold(0, nodes)
        })
    };
    let (low, high, both) = (by_digit([0, 1, 0, 1]), by_digit([0, 0, 1, 1]), by_digit([0, 0, 0, 1]));
    assert_ne!(low, high);
    assert_eq!([&low, &high, &both].map(|it| it.deciding_digits(&[0, 1])), [vec![0], vec![1], vec![1, 0]]);
    assert_eq!(both.deciding_digits(&[1, 0]), [1]);
    // The open leaf, the two verdicts, and a branch for each digit that matters.
    assert_eq!([low.size(), both.size()], [4, 5]);
    assert_ne!(Diagram::new(&Radices(vec![2])), Diagram::new(&Radices(vec![3])));
}
