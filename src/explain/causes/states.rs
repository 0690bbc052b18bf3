//! Sets of one segment's states, as decision diagrams with two leaves.

use crate::model::{Count, Cube, Diagram, Leaf, Mask, MissingCounts, Radices, Verdict};

/// Members have this leaf and all others are open, so that filling one diagram from another is a union.
const MEMBER: Leaf = Leaf::LeftOut;

#[derive(Clone)]
pub struct States(Diagram);

impl States {
    pub fn none(radices: &Radices) -> Self {
        Self(Diagram::new(radices))
    }

    pub fn of_cube(radices: &Radices, cube: &Cube) -> Self {
        Self(Diagram::of_cube(radices, cube, MEMBER))
    }

    pub fn red(verdicts: &Diagram) -> Self {
        Self(verdicts.mapped(|leaf| if leaf.is_red() { MEMBER } else { Leaf::Open }))
    }

    pub fn complement(&self) -> Self {
        Self(self.0.mapped(|leaf| if *leaf == MEMBER { Leaf::Open } else { MEMBER }))
    }

    pub fn or(mut self, other: &Self) -> Self {
        self.0.fill(&other.0);
        self
    }

    pub fn without(&self, other: &Self) -> Self {
        self.complement().or(other).complement()
    }

    pub fn and(&self, other: &Self) -> Self {
        self.without(&other.complement())
    }

    pub fn has(&self, mask: &[u32]) -> bool {
        *self.0.get(mask) == MEMBER
    }

    pub fn is_empty(&self) -> bool {
        self.0.next(&vec![0; self.0.radices().len()], |leaf| *leaf == MEMBER).is_none()
    }

    pub fn count(&self) -> Count {
        self.0.counts().into_iter().filter(|(leaf, _)| **leaf == MEMBER).map(|(_, count)| count).sum()
    }

    /// The members' verdicts, each with how many have it.
    pub fn by_verdict(&self, verdicts: &Diagram) -> Vec<(Verdict, Count)> {
        let mut own = self.complement().0;
        own.fill(verdicts);
        own.counts().into_iter().filter_map(|(leaf, count)| Some((*leaf.verdict()?, count))).collect()
    }

    /// A member within a cube that has the fewest operations missing.
    pub fn least_missing(&self, cube: &Cube, missing: &MissingCounts) -> Option<Mask> {
        self.0.least_missing(cube, missing, |leaf| *leaf == MEMBER)
    }
}
