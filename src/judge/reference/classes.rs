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
    model::{Bits, Cube, Diagram, Leaf, Observation, Radices, Verdict},
    pool::Standing,
};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// One check is given up past this many diagram nodes and observations, well under a gigabyte.
const MAX_NODES: usize = 1 << 22;

/// Checks follow from one another this deep at most, which a thread's stack holds. Only a commit
/// of as many records goes deeper.
const MAX_DEPTH: usize = 1200;

pub fn settle(disk: &Disk, radices: &Radices, standing: Standing, stop: &Stop) -> Result<Ruling, JudgeError> {
    let (view, settled) = (View::new(disk), FxHashMap::default());
    let mut explorer = Explorer { view, radices, standing, stop, settled, executions: 0 };
    let verdicts = match explorer.settle(&Check::Mount, 0) {
        Ok(settled) => settled.into_diagram(radices),
        Err(Halt::Stopped) => Diagram::new(radices),
        Err(Halt::TooMany) => return Err(JudgeError::Unjudged("the segment has too many classes to hold".into())),
    };
    Ok(Ruling::new(verdicts, explorer.executions))
}

fn everywhere(radices: &Radices, verdict: Verdict) -> Diagram {
    Diagram::of_cube(radices, &Cube::default(), Leaf::Judged(verdict))
}

/// The verdicts of a check and of all that follow from it, on every mask.
#[derive(Clone)]
enum Settled {
    Everywhere(Verdict),
    Varying(Rc<Diagram>),
}

impl Settled {
    fn of(diagram: &Diagram) -> Self {
        let any_mask = diagram.radices().all_persisted();
        match diagram.get(&any_mask) {
            Leaf::Judged(verdict) if diagram.deciding_digits(&any_mask).is_empty() => Self::Everywhere(*verdict),
            _ => Self::Varying(Rc::new(diagram.mapped(Leaf::clone))),
        }
    }

    fn into_diagram(self, radices: &Radices) -> Diagram {
        match self {
            Self::Everywhere(verdict) => everywhere(radices, verdict),
            Self::Varying(diagram) => Rc::unwrap_or_clone(diagram),
        }
    }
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
    fn settle(&mut self, check: &Check, depth: usize) -> Result<Settled, Halt> {
        if let Some(settled) = self.settled.get(check) {
            return Ok(settled.clone());
        }
        if depth > MAX_DEPTH {
            return Err(Halt::TooMany);
        }
        let (first, others) = self.outcomes(check)?;
        let mut settled = self.follow(first, depth)?;
        if !others.is_empty() {
            let mut whole = Diagram::new(self.radices);
            for (outcome, mut region) in others {
                region.join(&self.follow(outcome, depth)?.into_diagram(self.radices));
                whole.fill(&region);
            }
            whole.fill(&settled.into_diagram(self.radices));
            settled = Settled::of(&whole);
        }
        self.settled.insert(check.clone(), settled.clone());
        Ok(settled)
    }

    /// Joins an outcome's verdict with those of the checks that follow from it.
    fn follow(&mut self, (mut verdict, next): Outcome, depth: usize) -> Result<Settled, Halt> {
        let mut varying = Vec::new();
        for check in &next {
            match self.settle(check, depth + 1)? {
                Settled::Everywhere(other) => verdict = verdict.join(other),
                Settled::Varying(diagram) => varying.push(diagram),
            }
        }
        if varying.is_empty() {
            return Ok(Settled::Everywhere(verdict));
        }
        let mut joined = everywhere(self.radices, verdict);
        for diagram in varying {
            self.go_on(joined.size())?;
            joined.join(&diagram);
        }
        Ok(Settled::of(&joined))
    }

    /// Runs a check once in each of its classes. Each outcome but the first comes with a diagram
    /// that is open wherever the check has another. Most checks have one outcome, and need none.
    fn outcomes(&mut self, check: &Check) -> Result<(Outcome, FxHashMap<Outcome, Diagram>), Halt> {
        let (first, observations) = self.run(check, &Cube::default());
        let (mut regions, mut waiting, mut nodes) = (FxHashMap::default(), Cube::default().without(&observations), 0);
        while let Some((_, cube)) = waiting.pop() {
            self.go_on(nodes)?;
            let (outcome, observations) = self.run(check, &cube);
            if outcome != first {
                let region = regions.entry(outcome).or_insert_with(|| Diagram::new(self.radices));
                let (before, leaf) = (region.size(), Leaf::Judged(Verdict::of_bits(Bits::NONE)));
                region.fill(&Diagram::of_cube(self.radices, &Cube::of(&observations), leaf));
                nodes += region.size() - before;
            }
            nodes += observations.len();
            waiting.extend(cube.without(&observations));
        }
        self.go_on(nodes).map(|()| (first, regions))
    }

    /// Runs a check on one state of a cube.
    fn run(&mut self, check: &Check, cube: &Cube) -> (Outcome, Vec<Observation>) {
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
        ((verdict, next), tracked.observations(self.radices))
    }

    fn go_on(&self, nodes: usize) -> Result<(), Halt> {
        if self.stop.requested() {
            return Err(Halt::Stopped);
        }
        if nodes > MAX_NODES { Err(Halt::TooMany) } else { Ok(()) }
    }
}
