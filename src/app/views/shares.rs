//! How a segment's verdicts divide by the fate of each pending operation.

use super::Split;
use crate::{
    app::Opened,
    model::{Count, Diagram, Fate, Landing, Radices},
};
use anyhow::Result;
use std::{collections::BTreeMap, ops::Range};

/// The states in which one operation has each fate. A fate that it cannot have holds no states.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shares {
    /// Its index among the stream's events.
    pub event: usize,
    pub absent: Split,
    /// With those where it leaves zeros.
    pub torn: Split,
    pub persisted: Split,
}

impl Opened {
    /// For each operation that is pending in a state's segment, its purpose and its shares.
    pub fn shares(&self, state: &Count) -> Result<Vec<(String, Shares)>> {
        let segment = self.locate(state)?;
        let shares = Shares::of(&self.diagram(segment)?, &self.plan.digits(&segment.pending).1);
        Ok(shares.into_iter().map(|it| (self.plan.stream.operation(it.event).purpose.clone(), it)).collect())
    }
}

impl Shares {
    pub fn of(diagram: &Diagram, landings: &[Landing]) -> Vec<Self> {
        let radices = diagram.radices();
        // A chain of names is many landings on one digit, and so one group.
        let runs: BTreeMap<_, _> = landings.iter().map(|it| (it.digits.start, it.digits.clone())).collect();
        let groups: Vec<_> = runs.into_values().map(|digits| (digits.clone(), settings(radices, digits))).collect();
        let mut given = Split::each(|wanted| diagram.counts_given(&groups, wanted).concat()).into_iter();
        let given: Vec<Vec<_>> = groups.iter().map(|(_, all)| given.by_ref().take(all.len()).collect()).collect();
        let whole = Split::each(|wanted| diagram.counts_before(&[radices.product()], wanted)).remove(0);
        let mut mask = vec![0; radices.len()];
        let shares = |landing: &Landing| {
            let group = groups.partition_point(|(digits, _)| digits.start < landing.digits.start);
            let (mut absent, mut persisted) = (Split::default(), Split::default());
            for (setting, split) in groups[group].1.iter().zip(&given[group]) {
                mask[landing.digits.clone()].copy_from_slice(setting);
                match landing.fate(&mask).0 {
                    Fate::Absent => absent.add(split),
                    Fate::Persisted => persisted.add(split),
                    Fate::Torn | Fate::Zeros => {}
                }
            }
            Self { event: landing.event, torn: whole.without(&absent).without(&persisted), absent, persisted }
        };
        landings.iter().map(shares).collect()
    }
}

/// Every value of a lone digit. Of a write's sectors, only none and all: the rest are tears.
fn settings(radices: &Radices, digits: Range<usize>) -> Vec<Vec<u32>> {
    match &radices[digits] {
        [radix] => (0..*radix).map(|value| vec![value]).collect(),
        sectors => vec![vec![0; sectors.len()], sectors.iter().map(|radix| radix - 1).collect()],
    }
}
