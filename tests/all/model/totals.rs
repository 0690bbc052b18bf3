//! Verdicts, and the counts and conclusions that follow from them.

use std::collections::BTreeMap;
use tearline::model::{Bits, Conclusion, Count, Diagram, Exit, Leaf, Radices, Recovery, Totals, Verdict};

fn judged(first: Recovery, bits: u128, allowed: u128) -> Leaf {
    Leaf::Judged(Verdict { recoveries: [first, Recovery::NoRoot], bits: Bits(bits), allowed: Bits(allowed) })
}

fn commands(check: Option<Exit>, dump: Option<Exit>) -> Recovery {
    Recovery::Commands { recover: Some(Exit::Code(99)), check, dump, version: None }
}

/// The totals of a segment that has each leaf so many times.
fn totals(leaves: &[(usize, Leaf)]) -> Totals {
    let leaves: Vec<_> = leaves.iter().flat_map(|(count, leaf)| vec![leaf.clone(); *count]).collect();
    let radices = Radices(vec![leaves.len() as u32]);
    let mut diagram = Diagram::new(&radices);
    (0..).zip(leaves).for_each(|(state, leaf)| diagram.fill(&Diagram::of_state(&radices, &[state], leaf)));
    Totals::of(&diagram)
}

fn counts<K: Ord, const N: usize>(counts: [(impl Into<K>, u32); N]) -> BTreeMap<K, Count> {
    counts.into_iter().map(|(key, count)| (key.into(), count.into())).collect()
}

fn mixed() -> Vec<(usize, Leaf)> {
    vec![
        (2, Leaf::Open),
        (3, Leaf::Unjudged("no space".into())),
        (5, judged(commands(Some(Exit::SUCCESS), Some(Exit::Code(4))), 0, 0b10)),
        (7, judged(commands(None, Some(Exit::Signal(9))), 0b11, 0)),
        (11, judged(commands(Some(Exit::TimedOut), None), 1 << 127, 0)),
        (13, judged(Recovery::Shader { outcome: 6 }, 0, 0)),
        (1, Leaf::LeftOut),
    ]
}

#[test]
fn each_state_counts_once_by_colour_and_under_its_bits_status_and_reason() {
    let found = totals(&mixed());
    let expected = Totals {
        states: 41u8.into(),
        green: 18u8.into(),
        red: 18u8.into(),
        by_bit: counts([(0usize, 7), (1, 12), (127, 11)]),
        by_status: counts([("0", 5), ("signal 9", 7), ("timeout", 11), ("6", 13)]),
        by_reason: counts([("no space", 3)]),
    };
    assert_eq!(found, expected);
    assert_eq!([found.judged(), found.unjudged()], [36u8.into(), 5u8.into()]);
    assert_eq!(postcard::from_bytes::<Totals>(&postcard::to_stdvec(&found).unwrap()).unwrap(), expected);
}

#[test]
fn only_a_segment_whose_every_state_is_green_is_green() {
    let with = |leaf| totals(&[(9, judged(Recovery::NotRun, 0, 0)), (1, leaf)]).conclusion();
    assert_eq!(with(Leaf::LeftOut), Conclusion::Green);
    assert_eq!(with(judged(Recovery::NotRun, 0, 1)), Conclusion::Green);
    assert_eq!(with(Leaf::Open), Conclusion::Incomplete);
    assert_eq!(with(Leaf::Unjudged("no space".into())), Conclusion::Incomplete);
    assert_eq!(with(judged(Recovery::NotRun, 1, 0)), Conclusion::Red);
    assert_eq!(totals(&mixed()).conclusion(), Conclusion::Red);
    let untouched = Totals::unjudged_only(7u8.into());
    assert_eq!((untouched.unjudged(), untouched.conclusion()), (7u8.into(), Conclusion::Incomplete));
}

#[test]
fn parts_add_up_and_one_can_be_exchanged() {
    let (kept, old) = (&mixed()[..4], &mixed()[1..]);
    let new = [(17, judged(Recovery::Shader { outcome: 2 }, 0b100, 0)), (29, judged(Recovery::NotRun, 0, 0))];
    let mut sum = totals(kept);
    sum.add(&totals(old));
    assert_eq!(sum, totals(&[kept, old].concat()));
    sum.exchange(&totals(old), &totals(&new));
    assert_eq!(sum, totals(&[kept, &new].concat()));
}

#[test]
fn joined_verdicts_have_the_bits_and_recoveries_of_both() {
    let (ran, not_run) = ([Recovery::NoRoot, Recovery::WalkFailed { root: 3 }], Recovery::NotRun);
    let one = Verdict { recoveries: [ran[0], not_run], bits: Bits(0b0011), allowed: Bits(0b0011_0000) };
    let other = Verdict { recoveries: [not_run, ran[1]], bits: Bits(0b0110), allowed: Bits(0b0110_0000) };
    assert_eq!(one.join(other), Verdict { recoveries: ran, bits: Bits(0b0111), allowed: Bits(0b0111_0000) });
    let mut bits = Bits(0b0011);
    bits |= Bits(0b0110);
    assert_eq!((bits, Bits::only(3)), (Bits(0b0111), Bits(0b1000)));
}

#[test]
fn a_leaf_is_red_only_with_a_bit_that_is_not_allowed() {
    let found: Vec<_> = mixed().iter().map(|(_, leaf)| (leaf.verdict().is_some(), leaf.is_red())).collect();
    let (none, green, red) = ((false, false), (true, false), (true, true));
    assert_eq!(found, [none, none, green, red, red, green, none]);
}
