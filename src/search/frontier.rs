//! The parts of a segment that no class has been seen to cover, in order of depth.
//!
//! The parts only guide the search. What is judged is what the diagram says, so a frontier can
//! start again from the whole segment at any time.

use crate::model::{BoundedStates, Cube, Diagram, Leaf, Mask, Observation};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

pub struct Frontier {
    portion: BoundedStates,
    /// Keyed by a lower bound on the depth of their open states.
    waiting: BTreeMap<u32, Vec<Region>>,
    /// The digits on which the search has branched, and how many classes it has found.
    branched: BTreeSet<usize>,
    classes: f64,
}

/// The whole segment, or what agrees with an earlier run up to one observation and differs at it.
#[derive(Clone)]
pub struct Region {
    of: Option<(Arc<RegionSplit>, usize)>,
}

struct RegionSplit {
    part: Region,
    observations: Vec<Observation>,
}

impl Region {
    pub fn cube(&self) -> Cube {
        let mut observations = Vec::new();
        let mut part = self;
        while let Some((split, at)) = &part.of {
            observations.extend_from_slice(&split.observations[..*at]);
            observations.push(split.observations[*at].opposite());
            part = &split.part;
        }
        Cube::of(&observations)
    }
}

impl Frontier {
    pub fn new(portion: BoundedStates) -> Self {
        Self { portion, waiting: [(0, vec![Region { of: None }])].into(), branched: BTreeSet::new(), classes: 0.0 }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// No state that it has yet to hand out is less deep.
    pub fn depth(&self) -> Option<u32> {
        self.waiting.keys().next().copied()
    }

    /// An open state of least depth, and the part that it stands for until [`Self::split`].
    pub fn next(&mut self, diagram: &Diagram) -> Option<(Mask, Region)> {
        while !self.is_empty() {
            if let Some(found) = self.next_at_its_depth(diagram) {
                return Some(found);
            }
        }
        None
    }

    /// The same, but none if that state is deeper than [`Self::depth`] said.
    pub fn next_at_its_depth(&mut self, diagram: &Diagram) -> Option<(Mask, Region)> {
        let depth = self.depth()?;
        while let Some(mut parts) = self.waiting.first_entry().filter(|parts| *parts.key() == depth) {
            let part = parts.get_mut().pop()?;
            if parts.get().is_empty() {
                parts.remove();
            }
            match self.portion.find(diagram, &part.cube(), |leaf| *leaf == Leaf::Open) {
                Some((deeper, _)) if deeper > depth => self.waiting.entry(deeper).or_default().push(part),
                Some((_, mask)) => return Some((mask, part)),
                None => {}
            }
        }
        None
    }

    /// Puts back what is left of a part without the class of a run. Returns the indices of the
    /// observations that branched.
    pub fn split(&mut self, part: Region, observations: &[Observation]) -> Vec<usize> {
        let mut branched = Vec::new();
        let mut depths = Vec::new();
        part.cube().each_without(observations, |at, cube| {
            branched.push(at);
            depths.push(self.portion.least_depth(cube));
        });
        let observations: Vec<_> = branched.iter().map(|at| observations[*at].clone()).collect();
        self.branched.extend(observations.iter().map(|observation| observation.digit));
        let split = Arc::new(RegionSplit { part, observations });
        for (at, depth) in depths.into_iter().enumerate().filter_map(|(at, depth)| Some((at, depth?))) {
            self.waiting.entry(depth).or_default().push(Region { of: Some((split.clone(), at)) });
        }
        self.classes += 1.0;
        branched
    }

    /// Counts classes that were found without it.
    pub fn count(&mut self, classes: u64) {
        self.classes += classes as f64;
    }

    /// From one class in each waiting part, to one for every mix of the digits that have mattered so far.
    pub fn classes_left(&self) -> RangeInclusive<f64> {
        let waiting = self.waiting.values().map(Vec::len).sum::<usize>() as f64;
        let mixes = if self.is_empty() { 0.0 } else { self.portion.most_apart(self.branched.iter().copied()) };
        waiting..=waiting.max(mixes - self.classes)
    }

    /// Whether every state within the bound has a verdict.
    pub fn is_covered(&self, diagram: &Diagram) -> bool {
        self.portion.is_covered(diagram)
    }
}
