//! Two methods on every state.

use crate::harness::Project;
use std::sync::Arc;
use tearline::internals::{BuiltIn, CrossCheck, Origin, ReferenceJudge, Script, record_script};
use tearline::model::{CrashModel, Leaf, Plan, PreparedSegment, Tear};
use tearline::search::{Judge, JudgeError, JudgeOutput, Stop};

#[test]
fn both_methods_agree_and_reuse_nothing_that_only_one_judged() {
    let project = Project::new();
    for backend in ["gpu", "reference"] {
        let line = format!("pool tiny --fault missing-barrier --backend {backend} --no-classes");
        let (alone, crossed) = (project.json(&line, 1), project.json(&format!("{line} --cross-check"), 1));
        assert_eq!([&crossed["red"], &crossed["enumerated"]], [&alone["red"], &alone["states"]]);
    }
}

/// The last state of `tiny`, where the second judge was promised other contents if `misled`.
fn last_state(misled: bool, stop: &Stop) -> (Plan, Result<JudgeOutput, JudgeError>) {
    let script = Script::parse(BuiltIn::named("tiny").expect("a script").text).expect("a sound script");
    let recording = record_script(&script, None).expect("a recording");
    let Origin::Pool(promises) = recording.origin else { panic!("no promises") };
    let mut other = promises.clone();
    other.versions.iter_mut().flat_map(|it| &mut it.files).for_each(|file| file.size += u32::from(misled));
    let [first, second] =
        [(promises, false), (other, true)].map(|(it, classes)| ReferenceJudge::new(Arc::new(it), classes, 1));
    let plan = || Plan::new(recording.stream.clone(), CrashModel::new(Tear::Half)).expect("a plan");
    let prepared = Arc::new(PreparedSegment::new(Arc::new(plan()), plan().segments.len() - 1));
    let block = prepared.radices.block_around(prepared.radices.all_persisted(), 1);
    let opened = Arc::new(CrossCheck::new(Arc::new(first), Arc::new(second))).open(prepared).expect("a judge");
    let judged = opened.judge(&block, stop).and_then(|_| opened.judge(&block, &Stop::default()));
    (plan(), judged)
}

#[test]
fn a_difference_stops_the_run_and_names_the_state() {
    let (plan, Err(JudgeError::Fatal(message))) = last_state(true, &Stop::default()) else { panic!("no difference") };
    assert!(message.replace(',', "").contains(&format!("state {}:", plan.states - 1u32)), "{message}");
    assert!(message.contains("wrong-contents"), "{message}");
}

#[test]
fn a_state_that_only_one_method_reached_is_unjudged() {
    let stop = Stop::default();
    assert!(matches!(last_state(false, &stop).1.unwrap().verdicts.get(&[]), Leaf::Judged(_)));
    stop.request();
    assert!(matches!(last_state(false, &stop).1.unwrap().verdicts.get(&[]), Leaf::Unjudged(_)));
}
