//! Turns a batch's rows into diagram nodes, reading back only what is distinct.

use super::device::{BufferAccess, Device, dispatch, unjudged};
use super::layout::{Level, Tally};
use super::source::{self, CANARY, LOG_WORDS};
use super::times::Stopwatch;
use crate::model::{Block, Diagram, Leaf, NodeId, Radices};
use crate::search::JudgeError;
use rustc_hash::FxHashMap;
use wgpu::{BindGroup, BindGroupLayout, Buffer, CommandEncoder, ComputePipeline};

/// The most words that any judge writes for a state.
pub const MOST_ROW_WORDS: u32 = 12;
/// A state's row, its id, and its share of the ids of later levels, which at least halve.
pub const STATE_BYTES: u64 = (MOST_ROW_WORDS as u64 + 2) * 4;
/// A level joins digits until its groups would be wider than this.
const MAX_WIDTH: u32 = 16;
pub const REPORT_BYTES: u64 = size_of::<Tally>() as u64 + LOG_WORDS as u64 * 4;

pub struct Reducer {
    layout: BindGroupLayout,
    pipeline: ComputePipeline,
    ids: u32,
}

/// The memory of one batch in flight.
pub struct BatchMemory {
    pub states: u32,
    /// Word 0 of every row, then word 1 of every row and so on, then each level's ids.
    pub words: Buffer,
    pub report: Buffer,
    pub findings: Buffer,
    pub stopwatch: Stopwatch,
    /// The report, the audit's findings, and the stopwatch's readings.
    pub readback: Buffer,
    owners: Buffer,
    levels: Vec<(Buffer, BindGroup)>,
}

/// One pass, and the first of the digits that it joins.
pub struct ReducePass {
    level: Level,
    digit: usize,
}

impl Reducer {
    /// Each level tells at most `ids` groups apart.
    pub fn new(device: &Device, ids: u32) -> Self {
        let layout =
            device.layout(&[BufferAccess::Uniform, BufferAccess::Write, BufferAccess::Write, BufferAccess::Write]);
        let pipeline = device.compile(&source::reducer_source(), "reduce", &[&layout]);
        Self { layout, pipeline, ids }
    }

    pub fn lane(&self, device: &Device, states: u32) -> BatchMemory {
        BatchMemory {
            states,
            words: device.buffer(u64::from(states) * STATE_BYTES),
            report: device.buffer(REPORT_BYTES),
            owners: device.buffer(u64::from(self.ids) * 4),
            readback: device.readback(REPORT_BYTES + FINDINGS_BYTES + Stopwatch::BYTES),
            findings: device.buffer(FINDINGS_BYTES),
            stopwatch: Stopwatch::new(device),
            levels: Vec::new(),
        }
    }

    /// Adds the passes that reduce a block's rows, and leave a report in the lane.
    pub fn encode(
        &self,
        device: &Device,
        lane: &mut BatchMemory,
        encoder: &mut CommandEncoder,
        radices: &Radices,
        block: &Block,
        row_words: u32,
    ) -> Vec<ReducePass> {
        let steps = self.steps(radices, block, row_words);
        while lane.levels.len() < steps.len() {
            let level = device.uniform(steps[0].level);
            let group = device.bind(&self.layout, &[&level, &lane.words, &lane.owners, &lane.report]);
            lane.levels.push((level, group));
        }
        for (ReducePass { level, .. }, (buffer, group)) in steps.iter().zip(&lane.levels) {
            device.write(buffer, &[*level]);
            encoder.clear_buffer(&lane.owners, 0, None);
            dispatch(encoder, &self.pipeline, &[group], level.groups);
        }
        steps
    }

    fn steps(&self, radices: &Radices, block: &Block, row_words: u32) -> Vec<ReducePass> {
        let mut level = Level {
            number: 0,
            groups: block.states,
            width: row_words,
            input: 0,
            group_stride: 1,
            word_stride: block.states,
            output: row_words * block.states,
            ids: self.ids,
            canary: CANARY,
        };
        let mut steps = vec![ReducePass { level, digit: 0 }];
        let mut next = 0;
        while level.groups > 1 {
            let digit = next;
            let mut width = 1;
            while next < block.free_digits && (width == 1 || width * radices[next] <= MAX_WIDTH) {
                (width, next) = (width * radices[next], next + 1);
            }
            level = Level {
                number: level.number + 1,
                groups: level.groups / width,
                width,
                input: level.output,
                group_stride: width,
                word_stride: 1,
                output: level.output + level.groups,
                ..level
            };
            steps.push(ReducePass { level, digit });
        }
        steps
    }
}

/// The block's node, or none if its rows were too varied for the tables.
pub fn node(
    steps: &[ReducePass],
    tally: Tally,
    log: &[u32],
    diagram: &mut Diagram,
    leaf: impl Fn(&[u32]) -> Option<Leaf>,
) -> Result<Option<NodeId>, JudgeError> {
    if tally.overflowed != 0 {
        return Ok(None);
    }
    let whole = tally.reduced == steps.iter().map(|step| step.level.groups).sum::<u32>();
    let node = log.get(..tally.logged as usize).filter(|_| whole).and_then(|log| build(steps, log, diagram, leaf));
    node.map(Some).ok_or_else(|| unjudged("a batch's reduction is incomplete"))
}

/// The node of the last level's one group, or none if the log lacks anything that it rests on.
fn build(
    steps: &[ReducePass],
    mut log: &[u32],
    diagram: &mut Diagram,
    leaf: impl Fn(&[u32]) -> Option<Leaf>,
) -> Option<NodeId> {
    let mut nodes: FxHashMap<(u32, u32), NodeId> = FxHashMap::default();
    while let [number, id, rest @ ..] = log {
        let step = steps.get(*number as usize)?;
        let words;
        (words, log) = rest.split_at_checked(step.level.width as usize)?;
        let node = match number.checked_sub(1) {
            None => diagram.leaf(leaf(words)?),
            Some(below) => {
                let children = words.iter().map(|child| nodes.get(&(below, *child)).copied());
                diagram.fold(step.digit, children.collect::<Option<_>>()?)
            }
        };
        if step.level.groups == 1 {
            return Some(node);
        }
        nodes.insert((*number, *id), node);
    }
    None
}

/// The room for an audit's findings: how many states it audited, and its first dispute.
pub const FINDINGS_BYTES: u64 = 8;
