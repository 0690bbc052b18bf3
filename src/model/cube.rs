//! Sets of states that are described digit by digit, and how a run's observations split them.

use super::Count;
use super::effect::When;
use super::mask::Radices;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// Something that a run saw, as the values of one digit under which it would have seen the same.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Observation {
    pub digit: usize,
    pub same: Vec<bool>,
}

impl Observation {
    pub fn new(radices: &Radices, digit: usize, same: impl FnMut(u32) -> bool) -> Self {
        Self { digit, same: (0..radices[digit]).map(same).collect() }
    }

    /// The masks under which each condition holds, or does not. There is one for a digit, where it is first named.
    /// A condition that always holds is passed over.
    pub fn of_conditions<'a>(radices: &Radices, conditions: impl IntoIterator<Item = (&'a When, bool)>) -> Vec<Self> {
        // Conditions that compare the same ranks leave a range of them, so thousands cost no more than one.
        type Allowed<'a> = Vec<(Option<&'a Arc<[u32]>>, Range<u32>)>;
        let mut digits = Vec::<(usize, Allowed)>::new();
        let mut places = FxHashMap::default();
        for (when, holds) in conditions {
            let (digit, ranks, least) = match when {
                When::Always => continue,
                When::AtLeast { digit, value } => (*digit, None, *value),
                When::Ranked { digit, ranks, least } => (*digit, Some(ranks), *least),
            };
            let place = *places.entry(digit).or_insert_with(|| {
                digits.push((digit, Vec::new()));
                digits.len() - 1
            });
            let allowed = &mut digits[place].1;
            let range = if holds { least..u32::MAX } else { 0..least };
            match allowed.iter_mut().find(|(known, _)| known.map(Arc::as_ptr) == ranks.map(Arc::as_ptr)) {
                Some((_, known)) => *known = known.start.max(range.start)..known.end.min(range.end),
                None => allowed.push((ranks, range)),
            }
        }
        let observation = |(digit, allowed): (usize, Allowed)| {
            Self::new(radices, digit, |value| {
                allowed.iter().all(|(ranks, range)| range.contains(&ranks.map_or(value, |it| it[value as usize])))
            })
        };
        digits.into_iter().map(observation).collect()
    }

    /// Those of a run that may have seen everything.
    pub fn exactly(radices: &Radices, mask: &[u32]) -> Vec<Self> {
        (0..radices.len()).map(|digit| Self::new(radices, digit, |value| value == mask[digit])).collect()
    }

    pub fn opposite(&self) -> Self {
        Self { digit: self.digit, same: self.same.iter().map(|same| !same).collect() }
    }
}

/// The states whose digits each have one of some values. The default is every state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cube(BTreeMap<usize, Vec<bool>>);

impl Cube {
    /// The class of a run: every state that would have shown it the same.
    pub fn of(observations: &[Observation]) -> Self {
        let mut cube = Self::default();
        observations.iter().for_each(|observation| cube.narrow(observation, true));
        cube
    }

    pub fn allows(&self, digit: usize, value: u32) -> bool {
        self.0.get(&digit).is_none_or(|values| values[value as usize])
    }

    pub fn holds(&self, mask: &[u32]) -> bool {
        self.narrowed().all(|digit| self.allows(digit, mask[digit]))
    }

    /// How many masks it holds.
    pub fn count(&self, radices: &Radices) -> Count {
        (0..radices.len()).map(|digit| (0..radices[digit]).filter(|it| self.allows(digit, *it)).count()).product()
    }

    pub fn narrows(&self, digit: usize) -> bool {
        self.0.contains_key(&digit)
    }

    /// The digits that may not have every value.
    pub fn narrowed(&self) -> impl Iterator<Item = usize> {
        self.0.keys().copied()
    }

    /// What is left of this cube without the class of a run on one of its states. The parts are
    /// disjoint: each agrees with the run up to one observation, and differs at it. Each comes
    /// with the index of that observation.
    pub fn without(self, observations: &[Observation]) -> Vec<(usize, Self)> {
        let mut rest = Vec::new();
        self.each_without(observations, |at, part| rest.push((at, part.clone())));
        rest
    }

    /// The same, one at a time.
    pub fn each_without(mut self, observations: &[Observation], mut take: impl FnMut(usize, &Self)) {
        for (at, observation) in observations.iter().enumerate() {
            let differs = |(value, same): (u32, &bool)| !same && self.allows(observation.digit, value);
            if (0..).zip(&observation.same).any(differs) {
                let before = self.0.get(&observation.digit).cloned();
                self.narrow(observation, false);
                take(at, &self);
                self.0.remove(&observation.digit);
                self.0.extend(before.map(|values| (observation.digit, values)));
                self.narrow(observation, true);
            }
        }
    }

    fn narrow(&mut self, Observation { digit, same }: &Observation, agreeing: bool) {
        if same.iter().any(|same| *same != agreeing) {
            let values = self.0.entry(*digit).or_insert_with(|| vec![true; same.len()]);
            values.iter_mut().zip(same).for_each(|(allowed, same)| *allowed &= *same == agreeing);
        }
    }
}
