//! Settles a whole segment by classes.
//!
//! Each check is split into classes by what it alone reads, so checks of unrelated locations add
//! their classes and do not multiply them. Their diagrams are then joined.

use super::{
    check::Check,
    disk::{Disk, Tracked, View},
};
use crate::{
    judge::{JudgeError, Ruling, Stop},
    model::{Cube, Diagram, Leaf, Radices, Verdict},
    pool::Standing,
};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// One check's classes are given up past this many diagram nodes, which is about a gigabyte.
const MAX_NODES: usize = 1 << 23;

pub fn settle(disk: &Disk, radices: &Radices, standing: Standing, stop: &Stop) -> Result<Ruling, JudgeError> {
    let (view, settled) = (View::new(disk), FxHashMap::default());
    let mut explorer = Explorer { view, radices, standing, stop, settled, executions: 0 };
    let verdicts = match explorer.settle(&Check::Mount) {
        Ok(Settled::Everywhere(verdict)) => Diagram::of_cube(radices, &Cube::default(), Leaf::Judged(verdict)),
        Ok(Settled::Varying(diagram)) => Rc::unwrap_or_clone(diagram),
        Err(Halt::Stopped) => Diagram::new(radices),
        Err(Halt::TooMany) => return Err(JudgeError::Unjudged("the segment has too many classes to hold".into())),
    };
    Ok(Ruling::new(verdicts, explorer.executions))
}

/// The verdicts of a check and of all that follow from it, on every mask.
#[derive(Clone)]
enum Settled {
    Everywhere(Verdict),
    Varying(Rc<Diagram>),
}

enum Halt {
    Stopped,
    TooMany,
}

/// A check's own verdict, and the checks that follow.
type Outcome = (Verdict, Vec<Check>);

struct Explorer<'a> {
    view: View<'a>,
    radices: &'a Radices,
    standing: Standing<'a>,
    stop: &'a Stop,
    settled: FxHashMap<Check, Settled>,
    executions: u64,
}

impl Explorer<'_> {
    fn settle(&mut self, check: &Check) -> Result<Settled, Halt> {
        if let Some(settled) = self.settled.get(check) {
            return Ok(settled.clone());
        }
        let mut whole = Diagram::new(self.radices);
        for ((mut verdict, next), region) in self.outcomes(check)? {
            let mut varying = Vec::new();
            for check in &next {
                match self.settle(check)? {
                    Settled::Everywhere(other) => verdict = verdict.join(other),
                    Settled::Varying(diagram) => varying.push(diagram),
                }
            }
            let mut part = region.mapped(|leaf| if *leaf == Leaf::Open { Leaf::Open } else { Leaf::Judged(verdict) });
            for diagram in varying {
                self.go_on(part.size())?;
                part.join(&diagram);
            }
            whole.fill(&part);
        }
        let any_mask = self.radices.all_persisted();
        let settled = match whole.get(&any_mask) {
            Leaf::Judged(verdict) if whole.deciding_digits(&any_mask).is_empty() => Settled::Everywhere(*verdict),
            _ => Settled::Varying(Rc::new(whole.mapped(Leaf::clone))),
        };
        self.settled.insert(check.clone(), settled.clone());
        Ok(settled)
    }

    /// Runs a check once in each of its classes. Each outcome comes with a diagram that is open
    /// wherever the check has another.
    fn outcomes(&mut self, check: &Check) -> Result<FxHashMap<Outcome, Diagram>, Halt> {
        let (mut regions, mut waiting, mut nodes) = (FxHashMap::default(), vec![Cube::default()], 0);
        while let Some(cube) = waiting.pop() {
            self.go_on(nodes)?;
            let mut mask = self.radices.all_persisted();
            for digit in cube.narrowed() {
                while !cube.allows(digit, mask[digit]) {
                    mask[digit] -= 1;
                }
            }
            self.view.show(&mask);
            let (tracked, mut next) = (Tracked::new(&self.view), Vec::new());
            let verdict = check.run(&tracked, self.standing, &mut next);
            self.executions += 1;

            let observations = tracked.observations(self.radices);
            let region = regions.entry((verdict, next)).or_insert_with(|| Diagram::new(self.radices));
            let before = region.size();
            region.fill(&Diagram::of_cube(self.radices, &Cube::of(&observations), Leaf::Judged(verdict)));
            nodes += region.size() - before;
            waiting.extend(cube.without(&observations).into_iter().map(|(_, rest)| rest));
        }
        Ok(regions)
    }

    fn go_on(&self, nodes: usize) -> Result<(), Halt> {
        if self.stop.requested() {
            return Err(Halt::Stopped);
        }
        if nodes > MAX_NODES { Err(Halt::TooMany) } else { Ok(()) }
    }
}
