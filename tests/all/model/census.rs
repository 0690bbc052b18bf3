//! Counts over parts of a segment, against a walk over every mask.

use super::diagrams::{agrees, filled, masks, observations, patch, radices, seen};
use super::seeded;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use tearline::model::{Count, Cube, Leaf, Mask, Observation};

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn reds_are_counted_before_any_offset(radices in radices(), patches in vec(patch(), 0..10)) {
        let (diagram, plain) = filled(&radices, &patches);
        let offsets = 0..plain.len() + 2;
        let reds = |offset| Count::from(plain.iter().take(offset).filter(|leaf| leaf.is_red()).count());
        let found = diagram.counts_before(&Vec::from_iter(offsets.clone().map(Count::from)), Leaf::is_red);
        prop_assert_eq!(found, Vec::from_iter(offsets.map(reds)));
    }

    #[test]
    fn reds_are_counted_within_any_cubes(
        radices in radices(), patches in vec(patch(), 0..10), cubes in vec((seen(), any::<Index>()), 1..6),
    ) {
        let ((diagram, plain), all) = (filled(&radices, &patches), masks(&radices));
        let cubes = cubes.iter().map(|(seen, witness)| Cube::of(&observations(&radices, seen, witness.get::<Mask>(&all))));
        let cubes: Vec<_> = cubes.collect();
        let reds = |cube: &Cube| all.iter().zip(&plain).filter(|(mask, leaf)| cube.holds(mask) && leaf.is_red()).count();
        prop_assert_eq!(diagram.counts_within(&cubes, Leaf::is_red), Vec::from_iter(cubes.iter().map(reds).map(Count::from)));
    }

    #[test]
    fn a_cube_knows_its_masks(radices in radices(), seen in seen(), witness in any::<Index>()) {
        let all = masks(&radices);
        let seen = observations(&radices, &seen, witness.get::<Mask>(&all));
        let (cube, inside) = (Cube::of(&seen), Vec::from_iter(all.iter().filter(|mask| agrees(mask, &seen))));
        prop_assert_eq!(&Vec::from_iter(all.iter().filter(|mask| cube.holds(mask))), &inside);
        prop_assert_eq!(cube.count(&radices), inside.len().into());
        let lacks = |digit: usize, value| inside.iter().all(|mask| mask[digit] != value);
        let digits = || 0..radices.len();
        let narrowed = digits().filter(|digit| (0..radices[*digit]).any(|value| lacks(*digit, value)));
        prop_assert_eq!(Vec::from_iter(cube.narrowed()), Vec::from_iter(narrowed));
    }

    #[test]
    fn a_run_that_saw_everything_is_a_class_of_one(radices in radices(), witness in any::<Index>()) {
        let all = masks(&radices);
        let witness: &Mask = witness.get(&all);
        let seen = Observation::exactly(&radices, witness);
        prop_assert_eq!(Vec::from_iter(all.iter().filter(|mask| agrees(mask, &seen))), [witness]);
    }

    #[test]
    fn stepping_by_blocks_visits_every_mask_once(radices in radices(), limit in 1..70u32) {
        let all = masks(&radices);
        let sizes = (0..=radices.len()).map(|digits| radices[..digits].iter().product::<u32>());
        let largest = sizes.filter(|size| *size <= limit).max().unwrap_or(1);
        let mut mask = all[0].clone();
        for (at, expected) in all.iter().enumerate().step_by(largest as usize) {
            let block = radices.block_around(mask.clone(), limit);
            prop_assert_eq!((&block.first, block.states), (expected, largest));
            prop_assert_eq!(radices.step(&mut mask, block.free_digits), at + (largest as usize) < all.len());
        }
        prop_assert_eq!(all.last(), Some(&radices.all_persisted()));
    }
}
