//! Verdicts from elsewhere: checked against the plan, built anew, merged, and counted.

use super::limits::ImportLimits;
use super::packing::{OUTPUTS, VERDICTS};
use crate::model::{Cube, Diagram, Leaf, Observation, Plan, Radices, Segment, Verdict};
use crate::search::{Evidence, Outputs, dispute, is_flaky};
use crate::store::Tally;
use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeMap;

const MAX_REASON_BYTES: usize = 1 << 16;
const DIAGRAM_MEBIBYTES: u32 = 4096;

/// A [`Cube`] as it is encoded, with none of its invariants: the values that some digits may have.
type Class = BTreeMap<usize, Vec<bool>>;

/// Each segment's diagram and outputs, from their two sections.
pub(super) fn read(
    diagrams: &[u8],
    outputs: &[u8],
    plan: &Plan,
    bits: usize,
    limits: &ImportLimits,
) -> Result<Vec<(Diagram, Outputs)>> {
    let diagrams: Vec<Diagram> = limits.decode(VERDICTS, diagrams)?;
    let outputs: Vec<Vec<(Class, String)>> = limits.decode(OUTPUTS, outputs)?;
    ensure!([diagrams.len(), outputs.len()] == [plan.segments.len(); 2], "its verdicts are not one set to a segment");
    let read = |segment: &Segment, decoded: Diagram, outputs: Vec<(Class, String)>| {
        let radices = plan.digits(segment).radices.clone();
        limits.pass(decoded.size() as u64 * (radices.len() as u64 / 8))?;
        let diagram = checked(&decoded, &radices, bits)?;
        let left_out = |leaf: &Leaf| if *leaf == Leaf::LeftOut { Leaf::LeftOut } else { Leaf::Open };
        ensure!(diagram.mapped(left_out) == plan.blank_diagram(segment), "its verdicts leave out the wrong states");
        let outputs = outputs.into_iter().map(|(class, output)| Ok((cube(class, &radices)?, output)));
        Ok((diagram, outputs.collect::<Result<_>>()?))
    };
    let segments = plan.segments.iter().zip(diagrams).zip(outputs);
    segments
        .map(|((it, diagram), outputs)| read(it, diagram, outputs).with_context(|| format!("segment {}", it.index)))
        .collect()
}

/// One diagram from a worker or a coordinator.
pub fn read_diagram(bytes: &[u8], radices: &Radices, bits: usize) -> Result<Diagram, String> {
    let decoded = ImportLimits::new(DIAGRAM_MEBIBYTES).decode(VERDICTS, bytes);
    decoded.and_then(|decoded| checked(&decoded, radices, bits)).map_err(|error| error.to_string())
}

fn checked(decoded: &Diagram, radices: &Radices, bits: usize) -> Result<Diagram> {
    ensure!(decoded.radices() == radices, "its verdicts are over other digits");
    let is_long = |leaf: &Leaf| matches!(leaf, Leaf::Unjudged(reason) if reason.len() > MAX_REASON_BYTES);
    let diagram = decoded.rebuilt().filter(|it| !it.leaves().any(is_long)).context("its diagram is malformed")?;
    ensure_named(&diagram, bits).map(|()| diagram)
}

fn cube(class: Class, radices: &Radices) -> Result<Cube> {
    let fits = |(digit, same): (&usize, &Vec<bool>)| radices.get(*digit).is_some_and(|it| *it as usize == same.len());
    ensure!(class.iter().all(fits), "an output is for a class over other digits");
    Ok(Cube::of(&class.into_iter().map(|(digit, same)| Observation { digit, same }).collect::<Vec<_>>()))
}

/// Gives `mine` the leaves that only `theirs` has. A state on which a judge was flaky was red once,
/// so no verdict takes its place.
pub(super) fn merge(mine: &mut Diagram, theirs: &Diagram, segment: &Segment, limits: &ImportLimits) -> Result<()> {
    if mine == theirs {
        return Ok(());
    }
    ensure!(mine.radices() == theirs.radices(), "segment {} has the key of another", segment.index);
    mine.price_merge(theirs, |radix| limits.keep(4 + u64::from(radix)))?;
    if let Some((state, [before, new])) = dispute([mine, theirs], segment) {
        bail!("state {state} has two different verdicts: {new} in the file, and {before} before");
    }
    let mut merged = mine.mapped(|leaf| if leaf.verdict().is_some() { leaf.clone() } else { Leaf::Open });
    merged.fill(
        &theirs.mapped(|leaf| if leaf.verdict().is_some() || is_flaky(leaf) { leaf.clone() } else { Leaf::Open }),
    );
    merged.fill(mine);
    merged.fill(theirs);
    *mine = merged.mapped(Leaf::clone);
    Ok(())
}

/// What a diagram adds up to, for a judge with this many oracle bits.
pub(super) fn tally(
    diagram: &Diagram,
    plan: &Plan,
    segment: &Segment,
    bits: usize,
    limits: &ImportLimits,
) -> Result<Tally> {
    let since = segment.pending.first().map_or(0, |first| segment.cut - first);
    let is_name = |event: &&usize| plan.stream.operation(**event).change.is_journaled();
    // Whether `ordered` reaches a red state is asked once for each pending name.
    let questions = if diagram.leaves().any(Leaf::is_red) { segment.pending.iter().filter(is_name).count() } else { 0 };
    limits.pass((since + 8 * (1 + questions) * (diagram.size() + diagram.radices().len())) as u64)?;
    ensure_named(diagram, bits)?;
    Ok(Tally::of(diagram, plan, segment, Evidence::default()))
}

fn ensure_named(diagram: &Diagram, bits: usize) -> Result<()> {
    let needed = |verdict: &Verdict| (u128::BITS - (verdict.bits | verdict.allowed).0.leading_zeros()) as usize;
    let are_named = diagram.leaves().filter_map(Leaf::verdict).all(|verdict| needed(verdict) <= bits);
    ensure!(are_named, "a verdict has an oracle bit that its judge does not name");
    Ok(())
}
