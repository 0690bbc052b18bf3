//! Which states a bound takes in, and when they are covered.

use super::Call;
use super::diagrams::masks;
use super::plans::{SYNC, plan, write};
use tearline::model::{Bits, Bound, Cube, Diagram, Leaf, Observation, Plan, Tear, Verdict};

/// The states that keep a bound from being covered when they alone have no verdict.
fn within(plan: &Plan, bound: Bound) -> Vec<u32> {
    let (green, mut within) = (Leaf::Judged(Verdict::of_bits(Bits::NONE)), Vec::new());
    for segment in &plan.segments {
        let (portion, blank, before) = (bound.states(plan, segment), plan.blank_diagram(segment), within.len());
        let radices = blank.radices();
        let numbers = u32::try_from(&segment.first).expect("few states")..;
        for (number, mask) in numbers.zip(masks(radices)) {
            let mut doubted = blank.clone();
            doubted.fill(&Diagram::of_state(radices, &mask, Leaf::Unjudged("no space".into())));
            doubted.fill(&Diagram::of_cube(radices, &Cube::default(), green.clone()));
            let open = doubted.mapped(|leaf| if let Leaf::Unjudged(_) = leaf { Leaf::Open } else { leaf.clone() });
            let found = portion.find(&blank, &Cube::of(&Observation::exactly(radices, &mask)), |it| *it == Leaf::Open);
            assert_eq!(
                [portion.is_covered(&doubted), portion.is_covered(&open)],
                [found.is_none(); 2],
                "state {number}"
            );
            assert!(found.as_ref().is_none_or(|(_, found)| *found == mask), "state {number}");
            within.extend(found.map(|_| number));
        }
        assert_eq!(bound.has(segment), within.len() > before, "segment {}", segment.index);
    }
    within
}

#[test]
fn marks_bound_the_states_that_were_on_disk_between_them() {
    // States 0 and 1 come before mark 1, and 2 between it and the sync. State 3 is the disk from the sync until after
    // mark 3, and 4 has the second write. States 5 and 6 follow mark 4.
    let calls = [write(2, 0, 1), Call::Mark, SYNC, Call::Mark, Call::Mark, write(2, 1, 1), Call::Mark];
    let plan = plan(&calls, Tear::None);
    let between = |from_mark, to_mark| within(&plan, Bound { from_mark, to_mark, ..Bound::default() });
    assert_eq!(between(None, None), [0, 1, 2, 3, 4, 5, 6]);
    assert_eq!(between(None, Some(1)), [0, 1]);
    assert_eq!(between(Some(1), Some(2)), [2, 3]);
    assert_eq!(between(Some(2), Some(3)), [3]);
    assert_eq!(between(Some(3), Some(4)), [3, 4]);
    assert_eq!(between(Some(4), None), [5, 6]);
}

#[test]
fn a_torn_write_and_each_name_that_has_not_landed_count_as_missing() {
    // The write is absent, torn either way or persisted, under each of 0, 1 and 2 names landed.
    let link = |name| Call::Link { name: (0, name), target: Some(3) };
    let plan = plan(&[write(2, 0, 4), link(b'b'), link(b'c')], Tear::Half);
    let at_most = |most| within(&plan, Bound { max_missing: Some(most), ..Bound::default() });
    // State 0 is the disk before the write, when nothing was missing.
    assert_eq!(at_most(0), [0, 11]);
    assert_eq!(at_most(1), [0, 7, 8, 9, 10, 11]);
    assert_eq!(at_most(2), [0, 3, 4, 5, 6, 7, 8, 9, 10, 11]);
    assert_eq!(at_most(3), Vec::from_iter(0..12));
}

#[test]
fn any_limit_makes_a_bound() {
    let none = Bound::default();
    let bounds = [none, Bound { max_missing: Some(0), ..none }, Bound { to_mark: Some(1), ..none }];
    assert_eq!(bounds.map(|bound| bound.is_set()), [false, true, true]);
}
