//! Settles a whole segment by classes.
//!
//! Each check is split into classes by what it alone reads, so checks of unrelated locations add
//! their classes and do not multiply them. Their diagrams are then joined. Nothing here recurses,
//! since a replay is a chain of as many checks as a commit has records.

use super::check::Check;
use super::disk::{Disk, MaskedDisk, Tracked};
use crate::model::{Bits, Cube, Diagram, Leaf, Observation, Radices, Verdict};
use crate::pool::promise::StandingPromises;
use crate::search::{JudgeError, JudgeOutput, Stop};
use rustc_hash::FxHashMap;

/// What one check may spend, in diagram nodes and observations: well under a gigabyte. The classes
/// that it has not reached by then are unjudged.
const MAX_NODES: usize = 1 << 22;

/// Splitting a class takes memory as the square of its observations.
const MAX_OBSERVATIONS: usize = 1 << 11;

const TOO_MANY: &str = "recovery reads so many pending writes that their classes do not fit in memory";

pub fn settle(
    disk: &Disk,
    radices: &Radices,
    standing: StandingPromises,
    stop: &Stop,
) -> Result<JudgeOutput, JudgeError> {
    let (view, settled) = (MaskedDisk::new(disk), FxHashMap::default());
    let mut explorer = ClassSearch { view, radices, standing, stop, settled, executions: 0 };
    let verdicts = match explorer.settle_all() {
        Ok(diagram) => diagram,
        Err(Unfinished::Stopped) => Diagram::new(radices),
        Err(Unfinished::TooMany) => return Err(JudgeError::Unjudged(TOO_MANY.into())),
    };
    Ok(JudgeOutput::new(verdicts, explorer.executions))
}

/// The verdicts of a check and of all that follow from it, on every mask.
#[derive(Clone)]
enum Settled {
    Everywhere(Verdict),
    Varying(Diagram),
}

impl Settled {
    fn of(diagram: &Diagram) -> Self {
        let any_mask = diagram.radices().all_persisted();
        match diagram.get(&any_mask) {
            Leaf::Judged(verdict) if diagram.deciding_digits(&any_mask).is_empty() => Self::Everywhere(*verdict),
            _ => Self::Varying(diagram.mapped(Leaf::clone)),
        }
    }

    fn into_diagram(self, radices: &Radices) -> Diagram {
        match self {
            Self::Everywhere(verdict) => Diagram::of_cube(radices, &Cube::default(), Leaf::Judged(verdict)),
            Self::Varying(diagram) => diagram,
        }
    }
}

enum Unfinished {
    Stopped,
    TooMany,
}

/// A check's own verdict, and the checks that follow.
type CheckResult = (Verdict, Vec<Check>);

/// Where a check has each of its outcomes. Most checks have one, and then need no diagram.
struct Regions {
    /// The outcome wherever nothing below applies.
    usual: CheckResult,
    /// Each diagram is open outside its outcome's classes.
    others: FxHashMap<CheckResult, Diagram>,
    unreached: Vec<Cube>,
}

struct ClassSearch<'a> {
    view: MaskedDisk<'a>,
    radices: &'a Radices,
    standing: StandingPromises<'a>,
    stop: &'a Stop,
    settled: FxHashMap<Check, Settled>,
    executions: u64,
}

impl ClassSearch<'_> {
    /// Settles each check after all that follow from it.
    fn settle_all(&mut self) -> Result<Diagram, Unfinished> {
        let mut waiting = vec![(Check::Mount, None)];
        while let Some((check, regions)) = waiting.pop() {
            if let Some(regions) = regions {
                let settled = self.combine(regions)?;
                self.settled.insert(check, settled);
            } else if !self.settled.contains_key(&check) {
                let regions = self.explore(&check)?;
                let outcomes = regions.others.keys().chain([&regions.usual]);
                let next: Vec<_> = outcomes.flat_map(|(_, next)| next).map(|check| (check.clone(), None)).collect();
                waiting.push((check, Some(regions)));
                waiting.extend(next);
            }
        }
        Ok(self.settled[&Check::Mount].clone().into_diagram(self.radices))
    }

    /// Runs a check once in each of its classes.
    fn explore(&mut self, check: &Check) -> Result<Regions, Unfinished> {
        let (usual, observations) = self.run(check, &Cube::default())?;
        let mut others = FxHashMap::default();
        let mut waiting = Cube::default().without(&observations);
        let mut nodes = 0;
        while nodes < MAX_NODES
            && let Some((_, cube)) = waiting.pop()
        {
            let (outcome, observations) = self.run(check, &cube)?;
            if outcome != usual {
                let region = others.entry(outcome).or_insert_with(|| Diagram::new(self.radices));
                let before = region.size();
                let leaf = Leaf::Judged(Verdict::of_bits(Bits::NONE));
                region.fill(&Diagram::of_cube(self.radices, &Cube::of(&observations), leaf));
                nodes += region.size() - before;
            }
            nodes += observations.len();
            waiting.extend(cube.without(&observations));
        }
        Ok(Regions { usual, others, unreached: waiting.into_iter().map(|(_, cube)| cube).collect() })
    }

    /// Runs a check on one state of a cube.
    fn run(&mut self, check: &Check, cube: &Cube) -> Result<(CheckResult, Vec<Observation>), Unfinished> {
        self.go_on(0)?;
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
        if observations.len() > MAX_OBSERVATIONS {
            Err(Unfinished::TooMany)
        } else {
            Ok(((verdict, next), observations))
        }
    }

    fn combine(&self, Regions { usual, others, unreached }: Regions) -> Result<Settled, Unfinished> {
        let usual = self.follow(usual)?;
        if others.is_empty() && unreached.is_empty() {
            return Ok(usual);
        }
        let mut whole = Diagram::new(self.radices);
        for cube in unreached {
            self.go_on(whole.size())?;
            whole.fill(&Diagram::of_cube(self.radices, &cube, Leaf::Unjudged(TOO_MANY.into())));
        }
        for (outcome, mut region) in others {
            self.go_on(whole.size())?;
            region.join(&self.follow(outcome)?.into_diagram(self.radices));
            whole.fill(&region);
        }
        whole.fill(&usual.into_diagram(self.radices));
        Ok(Settled::of(&whole))
    }

    /// Joins an outcome's verdict with those of the checks that follow from it.
    fn follow(&self, (mut verdict, next): CheckResult) -> Result<Settled, Unfinished> {
        let mut varying = Vec::new();
        for check in &next {
            match &self.settled[check] {
                Settled::Everywhere(other) => verdict = verdict.join(*other),
                Settled::Varying(diagram) => varying.push(diagram),
            }
        }
        if varying.is_empty() {
            return Ok(Settled::Everywhere(verdict));
        }
        let mut joined = Settled::Everywhere(verdict).into_diagram(self.radices);
        for diagram in varying {
            self.go_on(joined.size())?;
            joined.join(diagram);
        }
        Ok(Settled::of(&joined))
    }

    fn go_on(&self, nodes: usize) -> Result<(), Unfinished> {
        if self.stop.requested() {
            return Err(Unfinished::Stopped);
        }
        if nodes > MAX_NODES { Err(Unfinished::TooMany) } else { Ok(()) }
    }
}
