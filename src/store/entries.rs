//! What the store holds about a stream. These are kept as JSON, so a new field needs only a default.

use crate::{
    judge::{Profile, command::Commands},
    model::{Count, CrashModel, Diagram, Digest, Leaf, Totals, decimal},
};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A recording, with its crash model, its judge and its totals.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub id: Digest,
    pub name: String,
    pub recording: Digest,
    pub model: CrashModel,
    /// The pool's judges need no settings.
    pub commands: Option<Commands>,
    pub profile: Profile,
    pub notes: Vec<String>,
    pub totals: Totals,
    pub effort: Effort,
}

/// How the latest run settled the judged states.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Effort {
    #[serde(with = "decimal")]
    pub enumerated: Count,
    #[serde(with = "decimal")]
    pub by_class: Count,
    pub executions: u64,
    pub seconds: f64,
}

/// A segment's place in its stream, and the key of its verdicts, which streams share.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outline {
    pub key: Digest,
    pub operations: usize,
    #[serde(with = "decimal")]
    pub first: Count,
    #[serde(with = "decimal")]
    pub states: Count,
}

/// What a segment's diagram adds up to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tally {
    pub totals: Totals,
    /// As an offset from the segment's first state.
    pub first_red: Option<Count>,
}

impl Tally {
    pub fn of(diagram: &Diagram) -> Self {
        let radices = diagram.radices();
        let first_red = diagram.next(&vec![0; radices.len()], Leaf::is_red);
        Self { totals: Totals::of(diagram), first_red: first_red.map(|mask| radices.offset(&mask)) }
    }
}

/// Where a stream stands. The entry's totals are the sum of the tallies.
#[derive(Clone, Debug)]
pub struct Status {
    pub entry: Entry,
    pub outlines: Arc<[Outline]>,
    pub tallies: Vec<Arc<Tally>>,
}

impl Status {
    pub fn segments(&self) -> impl DoubleEndedIterator<Item = (&Outline, &Arc<Tally>)> + ExactSizeIterator {
        self.outlines.iter().zip(&self.tallies)
    }

    pub fn first_red(&self) -> Option<Count> {
        self.segments().find_map(|(outline, tally)| Some(tally.first_red.as_ref()? + &outline.first))
    }

    /// The judged states that the latest run did not settle itself.
    pub fn reused(&self) -> Count {
        let Entry { totals, effort, .. } = &self.entry;
        totals.judged() - &effort.enumerated - &effort.by_class
    }

    pub fn set_tally(&mut self, segment: usize, tally: Tally) {
        self.entry.totals.exchange(&self.tallies[segment].totals, &tally.totals);
        self.tallies[segment] = Arc::new(tally);
    }
}
