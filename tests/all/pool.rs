//! The built-in pool and its reference judge.

#![allow(clippy::unwrap_used)]

pub mod damage;
pub mod editor;
mod judging;
mod scripts;

use std::sync::Arc;
use tearline::internals::{BuiltIn, Fault, Origin, Promises, Recording, ReferenceJudge, Script, record_script};
use tearline::model::{CrashModel, Diagram, Leaf, Plan, PreparedSegment, Tear, Totals};
use tearline::search::{Judge, Stop, WorkUnit};

fn built_in(name: &str) -> &'static str {
    BuiltIn::named(name).unwrap().text
}

fn recorded(text: &str, fault: Option<Fault>) -> Recording {
    record_script(&Script::parse(text).unwrap(), fault).unwrap()
}

/// A recording under a crash model.
struct Planned {
    plan: Arc<Plan>,
    promises: Arc<Promises>,
}

impl Planned {
    fn new(recording: Recording, tear: Tear) -> Self {
        let Origin::Pool(promises) = recording.origin else { panic!("not a pool's recording") };
        let plan = Plan::new(recording.stream, CrashModel::new(tear)).unwrap();
        Self { plan: Arc::new(plan), promises: Arc::new(promises) }
    }

    fn script(text: &str, fault: Option<Fault>) -> Self {
        Self::new(recorded(text, fault), Tear::Half)
    }

    fn scenes(&self) -> impl Iterator<Item = Arc<PreparedSegment>> {
        (0..self.plan.segments.len()).map(|index| Arc::new(PreparedSegment::new(self.plan.clone(), index)))
    }

    /// Each segment's verdicts, with no state left open.
    fn diagrams(&self, by_classes: bool) -> Vec<Diagram> {
        let reference = Arc::new(ReferenceJudge::new(self.promises.clone(), by_classes, 1));
        let limit = match reference.profile().unit {
            WorkUnit::Block(states) => states,
            _ => 1,
        };
        let settle = |prepared: Arc<PreparedSegment>| {
            let judge = reference.clone().open(prepared.clone()).unwrap();
            let mut diagram = self.plan.blank_diagram(prepared.segment());
            while let Some(mask) = diagram.next(&vec![0; prepared.radices.len()], |leaf| *leaf == Leaf::Open) {
                diagram.fill(
                    &judge.judge(&prepared.radices.block_around(mask, limit), &Stop::default()).unwrap().verdicts,
                );
            }
            diagram
        };
        self.scenes().map(settle).collect()
    }

    fn totals(&self) -> Totals {
        let mut totals = Totals::default();
        self.diagrams(true).iter().for_each(|diagram| totals.exchange(&Totals::default(), &Totals::of(diagram)));
        totals
    }
}
