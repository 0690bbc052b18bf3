//! Verdicts from elsewhere: checked against the plan, built anew, merged, and counted.

use super::{
    allowance::Allowance,
    parcel::{OUTPUTS, VERDICTS},
};
use crate::{
    judge::{Evidence, FLAKY},
    model::{Block, Change, Cube, Diagram, Leaf, Observation, Plan, Radices, Segment, Verdict, decimal},
    store::{Outputs, Tally},
};
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use std::collections::{BTreeMap, HashSet};

const MAX_REASON_BYTES: usize = 1 << 16;
const DIAGRAM_MEBIBYTES: u32 = 4096;

/// A [`Diagram`] as it is encoded, with none of its invariants.
#[derive(Deserialize)]
struct Table {
    radices: Radices,
    nodes: Vec<Row>,
    root: u32,
}

#[derive(Deserialize)]
enum Row {
    Leaf(Leaf),
    Branch { digit: usize, children: Vec<u32> },
}

/// The same for a [`Cube`]: the values that some digits may have.
type Class = BTreeMap<usize, Vec<bool>>;

/// Each segment's diagram and outputs, from their two sections.
pub(super) fn read(
    diagrams: &[u8],
    outputs: &[u8],
    plan: &Plan,
    bits: usize,
    allowance: &Allowance,
) -> Result<Vec<(Diagram, Outputs)>> {
    let tables: Vec<Table> = allowance.decode(VERDICTS, diagrams)?;
    let outputs: Vec<Vec<(Class, String)>> = allowance.decode(OUTPUTS, outputs)?;
    ensure!([tables.len(), outputs.len()] == [plan.segments.len(); 2], "its verdicts are not one set to a segment");
    let read = |segment: &Segment, table: Table, outputs: Vec<(Class, String)>| {
        let radices = plan.digits(&segment.pending).0;
        ensure!(table.radices == radices, "its verdicts are over other digits");
        allowance.pass(table.nodes.len() as u64 * (radices.len() as u64 / 8))?;
        let diagram = table.build()?;
        ensure_named(&diagram, bits)?;
        let left_out = |leaf: &Leaf| if *leaf == Leaf::LeftOut { Leaf::LeftOut } else { Leaf::Open };
        ensure!(diagram.mapped(left_out) == plan.blank_diagram(segment), "its verdicts leave out the wrong states");
        let outputs = outputs.into_iter().map(|(class, output)| Ok((cube(class, &radices)?, output)));
        Ok((diagram, outputs.collect::<Result<_>>()?))
    };
    let segments = plan.segments.iter().zip(tables).zip(outputs);
    segments
        .map(|((it, table), outputs)| read(it, table, outputs).with_context(|| format!("segment {}", it.index)))
        .collect()
}

/// One diagram from a worker or a coordinator.
pub(in crate::app) fn read_diagram(bytes: &[u8], radices: &Radices, bits: usize) -> Result<Diagram, String> {
    let read = || {
        let table: Table = Allowance::new(DIAGRAM_MEBIBYTES).decode(VERDICTS, bytes)?;
        ensure!(table.radices == *radices, "its verdicts are over other digits");
        let diagram = table.build()?;
        ensure_named(&diagram, bits).map(|()| diagram)
    };
    read().map_err(|error| error.to_string())
}

impl Table {
    fn tested(&self, node: u32) -> Option<usize> {
        match self.nodes[node as usize] {
            Row::Leaf(_) => None,
            Row::Branch { digit, .. } => Some(digit),
        }
    }

    fn child(&self, node: u32, of_digit: usize, value: u32) -> u32 {
        match &self.nodes[node as usize] {
            Row::Branch { digit, children } if *digit == of_digit => children[value as usize],
            _ => node,
        }
    }

    fn build(self) -> Result<Diagram> {
        ensure!((self.root as usize) < self.nodes.len(), "its diagram has no root");
        for (at, node) in self.nodes.iter().enumerate() {
            let is_sound = match node {
                Row::Leaf(Leaf::Unjudged(reason)) => reason.len() <= MAX_REASON_BYTES,
                Row::Leaf(_) => true,
                Row::Branch { digit, children } => {
                    self.radices.get(*digit).is_some_and(|radix| *radix as usize == children.len())
                        && children.iter().all(|&child| (child as usize) < at && self.tested(child) < Some(*digit))
                }
            };
            ensure!(is_sound, "node {at} of its diagram is malformed");
        }
        let whole = Block { first: Vec::new(), free_digits: self.radices.len(), states: 0 };
        let diagram = Diagram::of_block(&self.radices, &whole, |diagram| {
            let mut built = Vec::with_capacity(self.nodes.len());
            for node in self.nodes {
                built.push(match node {
                    Row::Leaf(leaf) => diagram.leaf(leaf),
                    Row::Branch { digit, children } => {
                        diagram.fold(digit, children.iter().map(|child| built[*child as usize]).collect())
                    }
                });
            }
            built[self.root as usize]
        });
        Ok(diagram.mapped(Leaf::clone))
    }
}

fn cube(class: Class, radices: &Radices) -> Result<Cube> {
    let fits = |(digit, same): (&usize, &Vec<bool>)| radices.get(*digit).is_some_and(|it| *it as usize == same.len());
    ensure!(class.iter().all(fits), "an output is for a class over other digits");
    Ok(Cube::of(&class.into_iter().map(|(digit, same)| Observation { digit, same }).collect::<Vec<_>>()))
}

/// Gives `mine` the leaves that only `theirs` has. A state on which a judge was flaky was red once,
/// so no verdict takes its place.
pub(super) fn merge(mine: &mut Diagram, theirs: &Diagram, segment: &Segment, allowance: &Allowance) -> Result<()> {
    if mine == theirs {
        return Ok(());
    }
    ensure!(mine.radices() == theirs.radices(), "segment {} has the key of another", segment.index);
    pay_for_pairs(mine, theirs, allowance)?;
    let is_flaky = |leaf: &Leaf| matches!(leaf, Leaf::Unjudged(reason) if reason.starts_with(FLAKY));
    let claims = |diagram: &Diagram| {
        diagram.mapped(|leaf| match leaf {
            leaf if is_flaky(leaf) => Leaf::Unjudged(FLAKY.into()),
            Leaf::Unjudged(_) => Leaf::Open,
            leaf => leaf.clone(),
        })
    };
    if let Some(mask) = claims(mine).first_difference(&claims(theirs)) {
        let word = |diagram: &Diagram| match diagram.get(&mask).verdict() {
            Some(verdict) => format!("{} ({})", if verdict.is_red() { "red" } else { "green" }, verdict.recoveries[0]),
            None => "flaky".into(),
        };
        let state = decimal::grouped(&(mine.radices().offset(&mask) + &segment.first));
        bail!("state {state} has two different verdicts: {} in the file, and {} before", word(theirs), word(mine));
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

/// Two small diagrams can merge to the product of their sizes.
fn pay_for_pairs(mine: &Diagram, theirs: &Diagram, allowance: &Allowance) -> Result<()> {
    let table = |diagram| postcard::from_bytes::<Table>(&postcard::to_stdvec(diagram)?);
    let (mine, theirs) = (table(mine)?, table(theirs)?);
    let (mut waiting, mut seen) = (vec![(mine.root, theirs.root)], HashSet::new());
    while let Some((left, right)) = waiting.pop() {
        let Some(digit) = mine.tested(left).max(theirs.tested(right)) else { continue };
        allowance.keep(4 + u64::from(mine.radices[digit]))?;
        let pair = |value| (mine.child(left, digit, value), theirs.child(right, digit, value));
        waiting.extend((0..mine.radices[digit]).map(pair).filter(|pair| seen.insert(*pair)));
    }
    Ok(())
}

/// What a diagram adds up to, for a judge with this many oracle bits.
pub(super) fn tally(
    diagram: &Diagram,
    plan: &Plan,
    segment: &Segment,
    bits: usize,
    allowance: &Allowance,
) -> Result<Tally> {
    let since = segment.pending.first().map_or(0, |first| segment.cut - first);
    let is_name = |event: &&usize| matches!(plan.stream.operation(**event).change, Change::Names { .. });
    // Whether `ordered` reaches a red state is asked once for each pending name.
    let questions = if diagram.leaves().any(Leaf::is_red) { segment.pending.iter().filter(is_name).count() } else { 0 };
    allowance.pass((since + 8 * (1 + questions) * (diagram.size() + diagram.radices().len())) as u64)?;
    ensure_named(diagram, bits)?;
    Ok(Tally::of(diagram, plan, segment, Evidence::default()))
}

fn ensure_named(diagram: &Diagram, bits: usize) -> Result<()> {
    let needed = |verdict: &Verdict| (u128::BITS - (verdict.bits | verdict.allowed).0.leading_zeros()) as usize;
    let are_named = diagram.leaves().filter_map(Leaf::verdict).all(|verdict| needed(verdict) <= bits);
    ensure!(are_named, "a verdict has an oracle bit that its judge does not name");
    Ok(())
}
