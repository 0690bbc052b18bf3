//! A stated smaller space, for a stream that is too large to search whole.

use super::cube::Cube;
use super::diagram::{Diagram, Leaf, Shortfall};
use super::digits::Digits;
use super::mask::Mask;
use super::operation_digits::Fate;
use super::plan::{Plan, Segment};
use super::special_states::MissingCounts;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Arc;

/// The default is no bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bound {
    /// The most operations that a state leaves short of persisted.
    pub max_missing: Option<u32>,
    /// Only crashes after this mark, and before that one. Marks count from 1.
    pub from_mark: Option<usize>,
    pub to_mark: Option<usize>,
}

impl Bound {
    pub fn is_set(&self) -> bool {
        *self != Self::default()
    }

    /// Whether any of a segment's states is within it.
    pub fn has(&self, segment: &Segment) -> bool {
        self.has_marks(segment.marks) || self.has_settled(segment)
    }

    pub fn states(&self, plan: &Plan, segment: &Segment) -> BoundedStates {
        let digits = plan.digits(segment);
        let missing = MissingCounts::new(&digits);
        BoundedStates {
            shortfall: self.max_missing.and_then(|most| shortfall(&digits, &missing, most)),
            missing,
            digits,
            most_missing: self.has_marks(segment.marks).then_some(self.max_missing.unwrap_or(u32::MAX)),
            has_first: self.has_settled(segment),
        }
    }

    fn has_marks(&self, marks: usize) -> bool {
        (self.from_mark.unwrap_or(0)..self.to_mark.unwrap_or(usize::MAX)).contains(&marks)
    }

    fn has_settled(&self, segment: &Segment) -> bool {
        segment.settled_since.is_some_and(|since| (since..=segment.marks).any(|marks| self.has_marks(marks)))
    }
}

/// None if each operation has one digit, so that [`MissingCounts`] counts it once.
fn shortfall(Digits { radices, operations, .. }: &Digits, missing: &MissingCounts, most: u32) -> Option<Shortfall> {
    operations.iter().find(|pending| pending.digits().count() > 1)?;
    let few = |digit| (0..radices[digit]).filter(move |value| missing.at(digit, *value) <= most);
    let mut values: Vec<Vec<_>> =
        (0..radices.len()).map(|digit| few(digit).map(|it| (it, Vec::new())).collect()).collect();
    for (operation, pending) in operations.iter().enumerate() {
        for (digit, share) in pending.shares() {
            let lacking = values[digit].iter_mut().filter(|(value, _)| share.fate(*value) != Fate::Persisted);
            lacking.for_each(|(_, operations)| operations.push(operation));
        }
    }
    let lowest_digits = operations.iter().map(|pending| pending.digits().min().unwrap_or(0)).collect();
    Some(Shortfall { most: most as usize, values, lowest_digits })
}

/// The states of one segment that are within a bound.
pub struct BoundedStates {
    digits: Arc<Digits>,
    missing: MissingCounts,
    shortfall: Option<Shortfall>,
    /// None if the segment's own cut is outside the bound.
    most_missing: Option<u32>,
    /// State 0 stands for a moment within the bound at which nothing was pending, and so nothing missing.
    has_first: bool,
}

impl BoundedStates {
    /// Of its states in a cube whose leaf is wanted, one with few operations missing.
    pub fn find(&self, diagram: &Diagram, cube: &Cube, wanted: impl Fn(&Leaf) -> bool) -> Option<Mask> {
        let near = |most: u32| {
            let mask = diagram.least_missing(cube, &self.missing, &wanted)?;
            let short = || self.digits.operations.iter().filter(|it| it.fate(&mask) != Fate::Persisted).count();
            if self.missing.of(&mask) <= most || short() <= most as usize {
                return Some(mask);
            }
            diagram.short_of_few(cube, self.shortfall.as_ref()?, &wanted)
        };
        let first = || self.has_first.then(|| vec![0; diagram.radices().len()]);
        self.most_missing.and_then(near).or_else(|| first().filter(|it| cube.holds(it) && wanted(diagram.get(it))))
    }

    /// Whether each of its states has a verdict.
    pub fn is_covered(&self, diagram: &Diagram) -> bool {
        self.find(diagram, &Cube::default(), |leaf| matches!(leaf, Leaf::Open | Leaf::Unjudged(_))).is_none()
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.max_missing.map(|most| format!("with at most {most} missing")),
            self.from_mark.map(|mark| format!("after mark {mark}")),
            self.to_mark.map(|mark| format!("before mark {mark}")),
        ];
        write!(f, "states {}", parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
