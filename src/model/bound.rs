//! A stated smaller space, for a stream that is too large to search whole.

use super::Moments;
use super::cube::Cube;
use super::diagram::{Diagram, Leaf, Shortfall};
use super::digits::Digits;
use super::mask::Mask;
use super::operation_digits::Fate;
use super::plan::{Plan, Segment};
use super::special_states::MissingCounts;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// The default is no bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bound {
    /// The most operations that a state leaves short of persisted.
    pub max_missing: Option<u32>,
    /// Only crashes after this mark, and before that one. Marks count from 1.
    pub from_mark: Option<usize>,
    pub to_mark: Option<usize>,
    /// The greatest depth. With `max_missing`, a state need be within only one of the two.
    #[serde(default)]
    pub depth: Option<u32>,
}

impl Bound {
    /// Every search covers depth 0, the states that a kill leaves.
    pub fn near(depth: Option<u32>, max_missing: Option<u32>) -> Self {
        Self { depth: depth.or(max_missing.map(|_| 0)), max_missing, ..Self::default() }
    }

    /// Whether it has every state that another has, in any stream.
    pub fn covers(&self, other: &Self) -> bool {
        let is_limited = |bound: &Self| bound.depth.or(bound.max_missing).is_some();
        let reaches = is_limited(other) && self.depth >= other.depth && self.max_missing >= other.max_missing;
        let (ours, theirs) = (self.marks(), other.marks());
        (reaches || !is_limited(self)) && ours.start <= theirs.start && ours.end >= theirs.end
    }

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
        let has_cut = self.has_marks(segment.marks);
        BoundedStates {
            shortfall: self.max_missing.and_then(|most| shortfall(&digits, &missing, most)),
            missing,
            moments: plan.moments(segment),
            digits,
            most_depth: self.depth.or(self.max_missing.is_none().then_some(u32::MAX)).filter(|_| has_cut),
            most_missing: self.max_missing.filter(|_| has_cut),
            has_first: self.has_settled(segment),
        }
    }

    fn marks(&self) -> Range<usize> {
        self.from_mark.unwrap_or(0)..self.to_mark.unwrap_or(usize::MAX)
    }

    fn has_marks(&self, marks: usize) -> bool {
        self.marks().contains(&marks)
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
    moments: Moments,
    /// Both are none if the segment's own cut is outside the bound.
    most_depth: Option<u32>,
    most_missing: Option<u32>,
    /// State 0 stands for a moment within the bound at which nothing was pending, and so nothing missing.
    has_first: bool,
}

impl BoundedStates {
    /// Of its states in a cube whose leaf is wanted, one of low depth, with that depth.
    pub fn find(&self, diagram: &Diagram, cube: &Cube, wanted: impl Fn(&Leaf) -> bool) -> Option<(u32, Mask)> {
        let near = |most: u32| {
            let mask = diagram.least_missing(cube, &self.missing, &wanted)?;
            let short = || self.digits.operations.iter().filter(|it| it.fate(&mask) != Fate::Persisted).count();
            if self.missing.of(&mask) <= most || short() <= most as usize {
                return Some(mask);
            }
            diagram.short_of_few(cube, self.shortfall.as_ref()?, &wanted)
        };
        let first = || self.has_first.then(|| vec![0; diagram.radices().len()]);
        let other = || {
            let mask = self.most_missing.and_then(near);
            mask.or_else(|| first().filter(|it| cube.holds(it) && wanted(diagram.get(it))))
        };
        let shallow = self.most_depth.and_then(|most| diagram.shallowest(cube, &self.moments, most, &wanted));
        shallow.or_else(|| other().map(|mask| (self.moments.depth(&mask), mask)))
    }

    /// No state of a cube is less deep. None if that shows all of them to be outside the bound.
    pub fn least_depth(&self, cube: &Cube) -> Option<u32> {
        let least = self.moments.distances_to(cube).into_iter().min()?;
        let has_first = || self.has_first && cube.narrowed().all(|digit| cube.allows(digit, 0));
        (Some(least) <= self.most_depth || self.most_missing.is_some() || has_first()).then_some(least)
    }

    /// At most this many of its states differ from each other in these digits.
    pub fn most_apart(&self, digits: impl Iterator<Item = usize>) -> f64 {
        let others = digits.map(|digit| f64::from(self.digits.radices[digit] - 1));
        let all = |others: &[f64]| others.iter().map(|count| count + 1.0).product::<f64>();
        let others: Vec<_> = others.collect();
        let Some(most) = self.most_depth.filter(|most| (*most as usize) < others.len() && self.most_missing.is_none())
        else {
            return all(&others);
        };
        // The ways in which so many digits can differ from a moment.
        let mut ways = [vec![1.0], vec![0.0; most as usize]].concat();
        for count in &others {
            (1..ways.len()).rev().for_each(|differing| ways[differing] += ways[differing - 1] * count);
        }
        all(&others).min(ways.iter().sum::<f64>() * self.moments.count as f64)
    }

    /// Whether each of its states has a verdict.
    pub fn is_covered(&self, diagram: &Diagram) -> bool {
        self.find(diagram, &Cube::default(), |leaf| leaf.lacks_verdict()).is_none()
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let near = match (self.max_missing, self.depth) {
            (Some(most), Some(depth)) => Some(format!("with at most {most} missing or to depth {depth}")),
            (Some(most), None) => Some(format!("with at most {most} missing")),
            (None, depth) => depth.map(|depth| format!("to depth {depth}")),
        };
        let parts = [
            near,
            self.from_mark.map(|mark| format!("after mark {mark}")),
            self.to_mark.map(|mark| format!("before mark {mark}")),
        ];
        write!(f, "states {}", parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
