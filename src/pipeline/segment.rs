//! One segment while it is judged: its diagram, and which work comes next.

use super::Job;
use crate::{
    judge::{Grain, Judge, JudgeError, Ruling, SegmentJudge, Stop},
    model::{Block, Diagram, Leaf, Mask, Plan, Scene},
    store::{Outline, Store, StoreError},
};
use std::sync::{Arc, OnceLock};

pub struct OpenSegment {
    pub diagram: Diagram,
    /// The diagram has changed since it was stored.
    pub dirty: bool,
    in_flight: usize,
    grain: Grain,
    /// Every open state before this has been handed out. None once all have.
    cursor: Option<Mask>,
    judge: Arc<LazyJudge>,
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
}

pub struct Done {
    pub segment: usize,
    /// What an error leaves unjudged: the block, or else the whole segment.
    block: Option<Block>,
    result: Result<Ruling, JudgeError>,
}

impl Work {
    pub fn run(self, stop: &Stop) -> Done {
        let LazyJudge { judge, plan, index, opened } = &*self.judge;
        match opened.get_or_init(|| judge.clone().open(Arc::new(Scene::new(plan.clone(), *index)))) {
            Ok(opened) => {
                let result = opened.judge(&self.block, stop);
                let block = (judge.profile().grain != Grain::Segment).then_some(self.block);
                Done { segment: *index, block, result }
            }
            Err(error) => Done { segment: *index, block: None, result: Err(error.clone()) },
        }
    }
}

impl OpenSegment {
    /// States that an earlier run could not judge are tried again.
    pub fn load(store: &Store, job: &Job, index: usize, outline: &Outline) -> Result<Self, StoreError> {
        let diagram = match store.diagram(outline)? {
            Some(stored) => stored.mapped(|leaf| if let Leaf::Unjudged(_) = leaf { Leaf::Open } else { leaf.clone() }),
            None => job.plan.blank_diagram(&job.plan.segments[index]),
        };
        let judge = LazyJudge { judge: job.judge.clone(), plan: job.plan.clone(), index, opened: OnceLock::new() };
        let (grain, cursor) = (job.judge.profile().grain, Some(vec![0; diagram.radices().len()]));
        Ok(Self { diagram, dirty: false, in_flight: 0, grain, cursor, judge: Arc::new(judge) })
    }

    pub fn next_work(&mut self) -> Option<Work> {
        let mask = self.diagram.next(&self.cursor.take()?, |leaf| *leaf == Leaf::Open)?;
        let radices = self.diagram.radices();
        let block = radices.block_around(mask, if let Grain::Block(limit) = self.grain { limit } else { 1 });
        let mut after = block.first.clone();
        if self.grain != Grain::Segment && radices.step(&mut after, block.free_digits) {
            self.cursor = Some(after);
        }
        self.in_flight += 1;
        Some(Work { judge: self.judge.clone(), block })
    }

    pub fn is_handed_out(&self) -> bool {
        self.cursor.is_none()
    }

    pub fn is_finished(&self) -> bool {
        self.in_flight == 0 && self.is_handed_out()
    }

    /// Takes in a result. Returns how many executions it took, and whether it has a red state.
    pub fn take(&mut self, Done { block, result, .. }: Done, stopped: bool) -> Result<(u64, bool), JudgeError> {
        self.in_flight -= 1;
        let ruling = match result {
            Ok(ruling) => ruling,
            Err(_) if stopped => return Ok((0, false)),
            Err(JudgeError::Unjudged(reason)) => {
                let (radices, leaf) = (self.diagram.radices(), Leaf::Unjudged(reason));
                let verdicts = match block {
                    Some(block) => Diagram::of_block(radices, &block, |diagram| diagram.leaf(leaf)),
                    None => Diagram::new(radices).mapped(|_| leaf.clone()),
                };
                Ruling::new(verdicts, 0)
            }
            Err(fatal) => return Err(fatal),
        };
        self.diagram.fill(&ruling.verdicts);
        self.dirty = true;
        Ok((ruling.executions, ruling.verdicts.leaves().any(Leaf::is_red)))
    }
}
