//! The parts of a segment that no class has been seen to cover, fewest missing operations first.
//!
//! The parts only guide the search. What is judged is what the diagram says, so a frontier can
//! start again from the whole segment at any time.

use crate::model::{BoundedStates, Cube, Diagram, Leaf, Mask, Observation};
use std::collections::BTreeMap;
use std::sync::Arc;

pub struct Frontier {
    portion: BoundedStates,
    /// Keyed by a lower bound on what their open states miss.
    waiting: BTreeMap<u32, Vec<Region>>,
    /// The classes so far, and their share of the search if each branch halved it.
    classes: f64,
    share: f64,
}

/// The whole segment, or what agrees with an earlier run up to one observation and differs at it.
#[derive(Clone)]
pub struct Region {
    of: Option<(Arc<RegionSplit>, usize)>,
    share: f64,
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
        let waiting = [(0, vec![Region { of: None, share: 1.0 }])].into();
        Self { portion, waiting, classes: 0.0, share: 0.0 }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// An open state, and the part that it stands for until [`Self::split`].
    pub fn next(&mut self, diagram: &Diagram) -> Option<(Mask, Region)> {
        while let Some(mut fewest) = self.waiting.first_entry() {
            let part = fewest.get_mut().pop()?;
            if fewest.get().is_empty() {
                fewest.remove();
            }
            match self.portion.find(diagram, &part.cube(), |leaf| *leaf == Leaf::Open) {
                Some(mask) => return Some((mask, part)),
                None => self.share += part.share,
            }
        }
        None
    }

    /// Puts back what is left of a part without the class of a run. Returns the indices of the
    /// observations that branched.
    pub fn split(&mut self, part: Region, observations: &[Observation]) -> Vec<usize> {
        let mut share = part.share;
        let rest = part.cube().without(observations);
        let branched: Vec<_> = rest.iter().map(|(at, _)| *at).collect();
        let split =
            Arc::new(RegionSplit { part, observations: branched.iter().map(|at| observations[*at].clone()).collect() });
        for (at, (_, cube)) in rest.iter().enumerate() {
            share /= 2.0;
            let part = Region { of: Some((split.clone(), at)), share };
            self.waiting.entry(cube.missing() as u32).or_default().push(part);
        }
        self.classes += 1.0;
        self.share += share;
        branched
    }

    /// Counts classes that were found without it.
    pub fn count(&mut self, classes: u64) {
        self.classes += classes as f64;
    }

    /// A rough estimate, from how the search has branched so far.
    pub fn classes_left(&self) -> f64 {
        let waiting = self.waiting.values().map(Vec::len).sum::<usize>() as f64;
        if self.is_empty() || self.share == 0.0 {
            waiting
        } else {
            waiting.max(self.classes * (1.0 / self.share - 1.0))
        }
    }

    /// Whether every state within the bound has a verdict.
    pub fn is_covered(&self, diagram: &Diagram) -> bool {
        self.portion.is_covered(diagram)
    }
}
