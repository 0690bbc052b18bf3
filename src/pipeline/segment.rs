//! One segment while it is judged: its diagram, and which work comes next.

use super::{
    StreamJob,
    frontier::{Frontier, Part},
    pieces::Span,
    shard::{ELSEWHERE, Share},
};
use crate::judge::{Evidence, Grain, Judge, JudgeError, Ruling, SegmentJudge, Stop, is_flaky};
use crate::model::{Block, Bound, Cube, Diagram, Leaf, Mask, Observation, Plan, Scene};
use crate::store::{Effort, Outputs, Status, Store, StoreError};
use std::sync::{Arc, OnceLock};

/// How much of its red classes' output a segment keeps.
const OUTPUT_BYTES: usize = 32 << 10;

pub struct OpenSegment {
    pub diagram: Diagram,
    pub evidence: Evidence,
    pub outputs: Outputs,
    /// It has changed since it was stored.
    pub dirty: bool,
    pub in_flight: usize,
    pub search: Search,
    judge: Arc<LazyJudge>,
}

pub enum Search {
    /// In number order. Every open state before the cursor has been handed out, and with no cursor all have.
    Blocks(Option<Mask>),
    /// The same for an executor, whose pieces may come back in part.
    Spans(Vec<Span>),
    Classes(Frontier),
}

/// Opened by the first lane that needs it, so that the coordinator never waits for that.
struct LazyJudge {
    judge: Arc<dyn Judge>,
    plan: Arc<Plan>,
    index: usize,
    opened: OnceLock<Result<Box<dyn SegmentJudge>, JudgeError>>,
}

pub struct Work {
    judge: Arc<LazyJudge>,
    block: Block,
    part: Option<Part>,
}

pub struct Done {
    work: Work,
    result: Result<Ruling, JudgeError>,
}

impl Work {
    pub fn run(self, stop: &Stop) -> Done {
        let LazyJudge { judge, plan, index, opened } = &*self.judge;
        let opened = opened.get_or_init(|| judge.clone().open(Arc::new(Scene::new(plan.clone(), *index))));
        let result = opened.as_ref().map_err(Clone::clone).and_then(|opened| opened.judge(&self.block, stop));
        Done { work: self, result }
    }
}

impl Done {
    pub fn segment(&self) -> usize {
        self.work.judge.index
    }
}

impl OpenSegment {
    /// States that an earlier run could not judge are tried again, unless the judge was flaky on them.
    pub fn load(store: &Store, job: &StreamJob, status: &Status, index: usize) -> Result<Self, StoreError> {
        let (outline, segment) = (&status.outlines[index], &job.plan.segments[index]);
        let diagram = match store.diagram(outline)? {
            Some(stored) => stored.mapped(|leaf| match leaf {
                Leaf::Unjudged(_) if !is_flaky(leaf) => Leaf::Open,
                leaf => leaf.clone(),
            }),
            None => job.plan.blank_diagram(segment),
        };
        let search = match job.judge.profile().grain {
            Grain::Class | Grain::Block(1) => {
                Search::Classes(Frontier::new(job.limits.bound.portion(&job.plan, segment)))
            }
            _ if job.executor.is_some() => Search::Spans(vec![Span::whole(diagram.radices().len())]),
            Grain::Block(_) | Grain::Segment => Search::Blocks(Some(vec![0; diagram.radices().len()])),
        };
        let judge = LazyJudge { judge: job.judge.clone(), plan: job.plan.clone(), index, opened: OnceLock::new() };
        let (evidence, outputs) = (status.tallies[index].evidence.clone(), store.outputs(outline)?);
        Ok(Self { diagram, evidence, outputs, dirty: false, in_flight: 0, search, judge: Arc::new(judge) })
    }

    /// Closes the open states that belong to other shards.
    pub fn keep_to(&mut self, share: &Share) {
        self.diagram.fill(&share.fence(&self.judge.plan, self.judge.index, self.diagram.radices()));
        self.dirty = true;
    }

    pub fn has_judged_its_share(&self, bound: Bound) -> bool {
        let LazyJudge { plan, index, .. } = &*self.judge;
        let is_owed = |leaf: &Leaf| *leaf == Leaf::Open || matches!(leaf, Leaf::Unjudged(why) if why != ELSEWHERE);
        bound.portion(plan, &plan.segments[*index]).find(&self.diagram, &Cube::default(), is_owed).is_none()
    }

    pub fn next_work(&mut self) -> Option<Work> {
        let (radices, grain) = (self.diagram.radices(), self.judge.judge.profile().grain);
        let (block, part) = match &mut self.search {
            Search::Classes(frontier) => {
                let (mask, part) = frontier.next(&self.diagram)?;
                (radices.block_around(mask, 1), Some(part))
            }
            Search::Blocks(cursor) => {
                let mask = self.diagram.next(&cursor.take()?, |leaf| *leaf == Leaf::Open)?;
                let block = radices.block_around(mask, if let Grain::Block(limit) = grain { limit } else { 1 });
                let mut after = block.first.clone();
                *cursor = (grain != Grain::Segment && radices.step(&mut after, block.free_digits)).then_some(after);
                (block, None)
            }
            Search::Spans(_) => unreachable!("only a job with an executor is searched by spans"),
        };
        self.in_flight += 1;
        Some(Work { judge: self.judge.clone(), block, part })
    }

    pub fn has_work(&self) -> bool {
        match &self.search {
            Search::Blocks(cursor) => cursor.is_some(),
            Search::Spans(spans) => !spans.is_empty(),
            Search::Classes(frontier) => !frontier.is_empty(),
        }
    }

    pub fn is_finished(&self) -> bool {
        self.in_flight == 0 && !self.has_work()
    }

    /// Whether every state within the run's bound has a verdict.
    pub fn is_covered(&self) -> bool {
        matches!(&self.search, Search::Classes(frontier) if frontier.is_covered(&self.diagram))
    }

    pub fn classes_left(&self) -> f64 {
        if let Search::Classes(frontier) = &self.search { frontier.classes_left() } else { 0.0 }
    }

    /// Takes in a result, and returns whether it has a red state.
    pub fn take(
        &mut self,
        Done { work, result }: Done,
        stopped: bool,
        effort: &mut Effort,
    ) -> Result<bool, JudgeError> {
        self.in_flight -= 1;
        let ruling = match result {
            Ok(ruling) => ruling,
            Err(_) if stopped => return Ok(false),
            Err(JudgeError::Unjudged(reason)) => self.unjudged(&work.block, Leaf::Unjudged(reason)),
            Err(fatal) => return Err(fatal),
        };
        self.diagram.fill(&ruling.verdicts);
        self.evidence.add(&ruling.evidence);
        self.dirty = true;
        effort.executions += ruling.executions;
        if let (Search::Classes(frontier), Some(part)) = (&mut self.search, work.part) {
            effort.classes += 1;
            count_branches(effort, frontier.split(part, &ruling.observations), &ruling.causes);
        }
        keep_output(&mut self.outputs, ruling.output.map(|it| (Cube::of(&ruling.observations), it)));
        Ok(ruling.verdicts.leaves().any(Leaf::is_red))
    }

    /// A failure leaves its block unjudged, or the whole segment where that was the work or could not be opened.
    fn unjudged(&self, block: &Block, leaf: Leaf) -> Ruling {
        let radices = self.diagram.radices();
        if self.judge.judge.profile().grain == Grain::Segment || matches!(self.judge.opened.get(), Some(Err(_))) {
            return Ruling::new(Diagram::new(radices).mapped(|_| leaf.clone()), 0);
        }
        let verdicts = Diagram::of_block(radices, block, |diagram| diagram.leaf(leaf));
        Ruling { observations: Observation::exactly(radices, &block.first), ..Ruling::new(verdicts, 0) }
    }
}

/// `branched` are indices into `causes`.
pub fn count_branches(effort: &mut Effort, branched: Vec<usize>, causes: &[Arc<str>]) {
    for cause in branched.into_iter().filter_map(|at| causes.get(at)) {
        *effort.branches.entry(cause.to_string()).or_default() += 1;
    }
}

pub fn keep_output(outputs: &mut Outputs, new: Option<(Cube, String)>) {
    let kept: usize = outputs.iter().map(|(_, output)| output.len() + size_of::<Cube>()).sum();
    outputs.extend(new.filter(|_| kept < OUTPUT_BYTES));
}
