//! Pool scripts, and through them the pool's writer.

use clap::ValueEnum;
use std::sync::Arc;
use tearline::internals::{Fault, Origin, Script, ScriptStep, judge_state, record_script};
use tearline::model::{CrashModel, Plan, PreparedSegment, Tear};

/// A larger script is parsed, and not run.
const MOST_BYTES: u32 = 20_000;
const MOST_SLOTS: u32 = 256;

/// The first byte chooses a fault or none, and a state. With no fault, that state is green.
pub fn script(input: &[u8]) -> bool {
    let Some((&choice, text)) = input.split_first() else { return false };
    let Ok(script) = Script::parse(&String::from_utf8_lossy(text)) else { return false };
    let bytes = script.steps.iter().map(|(_, step)| match step {
        ScriptStep::Write { bytes, .. } | ScriptStep::Truncate { size: bytes, .. } => *bytes,
        ScriptStep::Overwrite { offset, bytes, .. } => offset + bytes,
        _ => 0,
    });
    if bytes.fold(0, u32::saturating_add) > MOST_BYTES || script.options.slots.max(script.options.journal) > MOST_SLOTS
    {
        return true;
    }
    let fault = choice.checked_sub(128).map(|at| Fault::value_variants()[at as usize % Fault::value_variants().len()]);
    let Ok(recording) = record_script(&script, fault) else { return false };
    let Origin::Pool(promises) = &recording.origin else { panic!("a script's recording has promises") };
    let plan = Arc::new(Plan::new(recording.stream, CrashModel::new(Tear::Half)).expect("a small script has a plan"));
    let prepared =
        PreparedSegment::new(plan.clone(), plan.segments.len() - 1 - usize::from(choice) % plan.segments.len());
    let mask = prepared.radices.mask(&(&prepared.segment().states * (choice % 7) / 7u32));
    let verdict = judge_state(&prepared, promises, &mask);
    assert!(fault.is_some() || !verdict.is_red(), "a healthy pool is red: {verdict:?}");
    true
}
