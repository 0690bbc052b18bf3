//! The reference judge on healthy and faulty writers.

use super::{Planned, built_in, recorded};
use clap::ValueEnum;
use std::collections::HashSet;
use std::sync::Arc;
use tearline::internals::{BITS, BUILT_IN, Bit, Fault, ReferenceJudge, judge_state};
use tearline::model::{Conclusion, Count, Diagram, Leaf, Recovery, Tear, Totals};
use tearline::search::{Judge, Stop};

fn healthy_and_faulty() -> impl Iterator<Item = Option<Fault>> {
    [None].into_iter().chain(Fault::value_variants().iter().copied().map(Some))
}

#[test]
fn every_built_in_script_is_green() {
    for script in BUILT_IN {
        let planned = Planned::script(script.text, None);
        assert_eq!(planned.totals().green, planned.plan.states, "{}", script.name);
    }
}

#[test]
fn every_fault_turns_tiny_red_for_its_own_reason() {
    for &fault in Fault::value_variants() {
        let symptom = match fault {
            Fault::MissingBarrier => Bit::WalkFailed,
            Fault::MissingJournalBarrier => Bit::RootWithoutRecords,
            Fault::MissingFinalBarrier | Fault::OneConfigSlot => Bit::ConfigBehindMark,
            Fault::RootWithoutFua => Bit::ConfigAhead,
            Fault::OverwriteInPlace => Bit::BareWalkFailed,
            Fault::EarlyReuse => Bit::SpaceReused,
            Fault::EarlyMark => Bit::StaleRoot,
            Fault::LeakedAllocation => Bit::Leaked,
            Fault::DoubledAllocation => Bit::UnitLost,
            Fault::StaleChecksum => Bit::PointerChecksum,
            Fault::TruncateKeepsBlocks => Bit::SizeBlocks,
            Fault::DeleteKeepsInode => Bit::FileExtra,
            Fault::BrokenChain => Bit::JournalChain,
            Fault::MissingCommitMarker => Bit::JournalCommitMarker,
        };
        let totals = Planned::script(built_in("tiny"), Some(fault)).totals();
        assert!(totals.by_bit.contains_key(&(symptom as usize)), "{fault:?}");
        assert!(totals.states < 100_000u32.into(), "{fault:?}");
    }
}

/// With no barrier after its units, a commit of `n` mirrored units is green while no record has
/// landed (4^n states), and otherwise only when every copy has (3 ways for the two records, less
/// the all-persisted state, which belongs to the next segment).
#[test]
fn a_missing_barrier_is_red_in_exactly_the_states_with_a_record_and_not_every_copy() {
    let planned = Planned::script(built_in("to-rollback"), Some(Fault::MissingBarrier));
    let commits = planned.plan.segments.iter().filter(|segment| segment.pending.len() > 4);
    let red: Count = commits.map(|segment| 3u64 * ((1 << (segment.pending.len() - 2)) - 1)).sum();
    assert!(red > 500_000_000u32.into());
    assert_eq!(planned.totals().red, red);
}

#[test]
fn classes_and_enumeration_give_equal_diagrams() {
    for fault in healthy_and_faulty() {
        let planned = Planned::script(built_in("tiny"), fault);
        assert!(planned.diagrams(true) == planned.diagrams(false), "{fault:?}");
    }
}

/// Under `sectors` a location has several digits, and with one slot two writes of it are pending.
#[test]
fn classes_match_assembled_images_under_every_tear() {
    let script = "pool devices=1 slots=32\n create a\n commit\n remount\n delete a\n commit";
    for tear in [Tear::None, Tear::Half, Tear::Sectors] {
        for fault in [None, Some(Fault::MissingBarrier), Some(Fault::MissingFinalBarrier), Some(Fault::EarlyReuse)] {
            let planned = Planned::new(recorded(script, fault), tear);
            for (prepared, diagram) in planned.scenes().zip(planned.diagrams(true)) {
                let mut mask = vec![0; prepared.radices.len()];
                loop {
                    let expected = Leaf::Judged(judge_state(&prepared, &planned.promises, &mask));
                    assert!([&expected, &Leaf::LeftOut].contains(&diagram.get(&mask)), "{tear:?} {fault:?} {mask:?}");
                    if !prepared.radices.step(&mut mask, 0) {
                        break;
                    }
                }
            }
        }
    }
}

#[test]
fn a_torn_write_to_unreferenced_space_is_judged_as_an_absent_one() {
    // Later commits reuse slots, so a tear mixes two real units.
    let script =
        "pool devices=1 slots=32\n create a\n floor\n commit\n write a 900\n floor\n commit\n delete a\n commit";
    let planned = Planned::new(recorded(script, None), Tear::Sectors);
    let mut torn_states = 0;
    for (prepared, diagram) in planned.scenes().zip(planned.diagrams(false)) {
        let is_unit = |event| planned.plan.stream.operation(event).purpose.contains(" unit ");
        let (mut mask, digits) = (vec![0; prepared.radices.len()], planned.plan.digits(prepared.segment()));
        while prepared.radices.step(&mut mask, 0) {
            let mut reduced = mask.clone();
            for pending in digits.operations.iter().filter(|pending| is_unit(pending.event)) {
                if pending.digits().any(|digit| mask[digit] == 0) {
                    pending.digits().for_each(|digit| reduced[digit] = 0);
                }
            }
            torn_states += usize::from(reduced != mask);
            assert_eq!(diagram.get(&mask), diagram.get(&reduced));
        }
    }
    assert!(torn_states > 4000);
    assert_eq!(
        Planned::new(recorded(built_in("to-rollback"), None), Tear::Sectors).totals().conclusion(),
        Conclusion::Green
    );
}

#[test]
fn the_journal_recovers_a_commit_whose_root_has_not_landed() {
    let planned = Planned::script("create a\n write a 10\n commit", None);
    let mut outcomes = HashSet::new();
    for diagram in planned.diagrams(true) {
        for verdict in diagram.counts().into_iter().filter_map(|(leaf, _)| leaf.verdict()) {
            outcomes.insert(verdict.recoveries.map(|recovery| match recovery {
                Recovery::Walked { root, files, .. } => (root, files),
                other => panic!("{other}"),
            }));
        }
    }
    assert_eq!(outcomes, HashSet::from([[(1, 0), (1, 0)], [(2, 1), (1, 0)], [(2, 1), (2, 1)]]));
}

#[test]
fn a_stopped_judge_leaves_its_states_open() {
    let (planned, stop) = (Planned::script(built_in("tiny"), None), Stop::default());
    let prepared = planned.scenes().next().unwrap();
    stop.request();
    for by_classes in [false, true] {
        let judge =
            Arc::new(ReferenceJudge::new(planned.promises.clone(), by_classes, 1)).open(prepared.clone()).unwrap();
        let judged = judge.judge(&prepared.radices.block_around(prepared.radices.all_persisted(), 64), &stop).unwrap();
        assert!(judged.verdicts == Diagram::new(&prepared.radices));
    }
}

#[test]
fn the_manual_lists_every_bit_and_fault() {
    let manual = include_str!("../../../docs/design/pool.md");
    let bits = BITS.iter().map(|(_, _, name, meaning)| format!("| `{name}` | {meaning} |"));
    let faults = Fault::value_variants().iter().map(|fault| format!("| `{}` | {} |", fault.name(), fault.meaning()));
    assert_eq!(bits.chain(faults).filter(|row| !manual.contains(row)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn classes_that_do_not_fit_are_unjudged_and_never_green() {
    let planned = Planned::script("create a\nwrite a 24k\ncommit", Some(Fault::MissingBarrier));
    let prepared = planned.scenes().next().unwrap();
    let diagram = planned.diagrams(true).remove(0);
    let totals = Totals::of(&diagram);
    assert!(totals.red > Count::ZERO && totals.unjudged() > Count::ZERO);
    let mut mask = prepared.radices.all_persisted();
    for digit in 0..mask.len() {
        mask[digit] = 0;
        let expected = judge_state(&prepared, &planned.promises, &mask);
        assert!(diagram.get(&mask).verdict().is_none_or(|verdict| *verdict == expected), "{mask:?}");
        mask[digit] = u32::from(digit % 4 != 0);
    }
}

#[test]
fn a_commit_of_a_thousand_records_is_settled_by_classes() {
    let planned = Planned::script("pool devices=1 record=1\ncreate a\nwrite a 1M\ncommit", None);
    assert_eq!(planned.totals().conclusion(), Conclusion::Green);
}
