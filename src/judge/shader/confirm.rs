//! Holds a shader to a real tool, which settles the same states by classes. They must agree on red or green.

use crate::model::{Bits, Block, Count, Diagram, Digest, Leaf, Mask, PreparedSegment, Segment, Verdict, decimal};
use crate::search::{Evidence, Judge, JudgeError, JudgeOutput, Note, Profile, SegmentJudge, Stop, keep_cross_checked};
use parking_lot::Mutex;
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::sync::Arc;

pub struct ConfirmedJudge {
    shader: Arc<dyn Judge>,
    tool: Arc<dyn Judge>,
    tool_lanes: rayon::ThreadPool,
    profile: Profile,
}

struct ConfirmedSegment {
    judge: Arc<ConfirmedJudge>,
    prepared: Arc<PreparedSegment>,
    shader: Box<dyn SegmentJudge>,
    tool: Box<dyn SegmentJudge>,
    /// The tool's verdicts so far. A class reaches beyond the block that found it.
    opinion: Mutex<Diagram>,
}

impl ConfirmedJudge {
    /// It takes one block at a time, so the difference that it reports is the first of its segment.
    pub fn new(shader: Arc<dyn Judge>, tool: Arc<dyn Judge>) -> Result<Self, JudgeError> {
        let version = Digest::of(&(shader.profile().version, tool.profile().version));
        let tool_lanes = rayon::ThreadPoolBuilder::new().num_threads(tool.profile().lanes).build();
        let tool_lanes = tool_lanes.map_err(|error| JudgeError::Fatal(error.to_string()))?;
        Ok(Self { profile: Profile { version, lanes: 1, ..shader.profile().clone() }, shader, tool, tool_lanes })
    }
}

impl Judge for ConfirmedJudge {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn context(&self, segment: &Segment) -> Digest {
        Digest::of(&(self.shader.context(segment), self.tool.context(segment)))
    }

    fn open(self: Arc<Self>, prepared: Arc<PreparedSegment>) -> Result<Box<dyn SegmentJudge>, JudgeError> {
        let (shader, tool) = (self.shader.clone().open(prepared.clone())?, self.tool.clone().open(prepared.clone())?);
        let opinion = Mutex::new(prepared.plan.blank_diagram(prepared.segment()));
        Ok(Box::new(ConfirmedSegment { judge: self, prepared, shader, tool, opinion }))
    }

    fn parts(&self) -> BTreeMap<String, Digest> {
        self.tool.parts()
    }

    fn remarks(&self, evidence: &Evidence, whole: bool) -> Vec<Note> {
        self.tool.remarks(evidence, whole)
    }

    fn still_holds(&self, evidence: &Evidence) -> bool {
        self.tool.still_holds(evidence)
    }
}

impl ConfirmedSegment {
    /// Runs the tool until no state of the block is open. Each lane looks from its own part of the block.
    fn settle(
        &self,
        opinion: &mut Diagram,
        block: &Block,
        judged: &mut JudgeOutput,
        stop: &Stop,
    ) -> Result<(), JudgeError> {
        let radices = &self.prepared.radices;
        let lanes = self.judge.tool.profile().lanes as u64;
        let first = radices.offset(&block.first);
        let start = |lane| radices.mask(&(&first + Count::from(u64::from(block.states) * lane / lanes)));
        let starts: Vec<_> = (0..lanes).map(start).collect();
        while !stop.requested() {
            let open = starts.iter().filter_map(|start| opinion.next(start, |leaf| *leaf == Leaf::Open));
            let mut open: Vec<_> =
                open.filter(|mask| mask[block.free_digits..] == block.first[block.free_digits..]).collect();
            open.dedup();
            if open.is_empty() {
                break;
            }
            let classes = open.into_par_iter().map(|mask| self.tool.judge(&radices.block_around(mask, 1), stop));
            for class in self.judge.tool_lanes.install(|| classes.collect::<Result<Vec<_>, _>>())? {
                opinion.fill(&class.verdicts);
                judged.executions += class.executions;
                judged.evidence.add(&class.evidence);
            }
            *opinion = opinion.mapped(Leaf::clone);
        }
        Ok(())
    }
}

impl SegmentJudge for ConfirmedSegment {
    fn judge(&self, block: &Block, stop: &Stop) -> Result<JudgeOutput, JudgeError> {
        let mut judged = self.shader.judge(block, stop)?;
        let mut opinion = self.opinion.lock();
        self.settle(&mut opinion, block, &mut judged, stop)?;
        if let Some(mask) = first_dispute(&judged.verdicts, &opinion) {
            let state = decimal::grouped(&(self.prepared.radices.offset(&mask) + &self.prepared.segment().first));
            let shader = describe(judged.verdicts.get(&mask), self.judge.shader.profile());
            let tool = describe(opinion.get(&mask), self.judge.tool.profile());
            return Err(JudgeError::Fatal(format!(
                "the cross-check fails at state {state}: the shader gives {shader}, and the commands {tool}"
            )));
        }
        keep_cross_checked(&mut judged.verdicts, &opinion);
        Ok(judged)
    }
}

/// The first mask that is red in one diagram and green in the other.
pub fn first_dispute(one: &Diagram, other: &Diagram) -> Option<Mask> {
    let colour = |leaf: &Leaf| match leaf.verdict() {
        Some(verdict) => Leaf::Judged(Verdict::of_bits(Bits(verdict.is_red().into()))),
        None => Leaf::Open,
    };
    one.mapped(colour).first_difference(&other.mapped(colour))
}

fn describe(leaf: &Leaf, profile: &Profile) -> String {
    let Some(verdict) = leaf.verdict() else { return "nothing".into() };
    let names: String = profile.names(verdict.bits | verdict.allowed).iter().map(|name| format!(", {name}")).collect();
    format!("{} ({}{names})", if verdict.is_red() { "red" } else { "green" }, verdict.recoveries[0])
}
