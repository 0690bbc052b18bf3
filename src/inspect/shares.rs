//! How a segment's verdicts divide by the fate of each pending operation.

use super::counts::ColourCounts;
use crate::model::{Count, Cube, Diagram, Observation, OperationDigits};
use crate::store::StoredStream;
use anyhow::Result;

/// The states in which one operation has each fate. A fate that it cannot have holds no states.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shares {
    /// Its index among the stream's events.
    pub event: usize,
    pub absent: ColourCounts,
    /// With those where it leaves zeros.
    pub torn: ColourCounts,
    pub persisted: ColourCounts,
}

impl StoredStream {
    /// For each operation that is pending in a state's segment, its purpose and its shares.
    pub fn shares(&self, state: &Count) -> Result<Vec<(String, Shares)>> {
        let segment = self.locate(state)?;
        let shares = Shares::of(&self.diagram(segment)?, &self.plan.digits(segment).operations);
        Ok(shares.into_iter().map(|it| (self.plan.stream.operation(it.event).purpose.clone(), it)).collect())
    }
}

impl Shares {
    pub fn of(diagram: &Diagram, operations: &[OperationDigits]) -> Vec<Self> {
        let cube = |pending: &OperationDigits, lands| {
            Cube::of(&Observation::of_conditions(diagram.radices(), pending.conditions().map(|when| (when, lands))))
        };
        let cubes = operations.iter().flat_map(|pending| [cube(pending, false), cube(pending, true)]);
        let cubes: Vec<_> = cubes.chain([Cube::default()]).collect();
        let splits = ColourCounts::each(|wanted| diagram.counts_within(&cubes, wanted));
        let shares = |(pending, own): (&OperationDigits, &[ColourCounts])| {
            let can_be_absent = pending.digits().next().is_some() && !pending.is_partly_durable();
            let absent = if can_be_absent { own[0].clone() } else { ColourCounts::default() };
            let persisted = own[1].clone();
            let torn = splits[splits.len() - 1].without(&absent).without(&persisted);
            Self { event: pending.event, absent, torn, persisted }
        };
        operations.iter().zip(splits.chunks(2)).map(shares).collect()
    }
}
