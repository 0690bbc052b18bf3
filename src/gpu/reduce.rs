//! Turns a batch's rows into diagram nodes, reading back only what is distinct.

use super::device::{BufferAccess, Device, dispatch, unjudged};
use super::layout::{Level, Tally};
use super::source::{self, CANARY, LOG_WORDS, WIDE_ROW_WORDS};
use super::times::Stopwatch;
use crate::model::{Block, Diagram, Leaf, NodeId, Radices};
use crate::search::JudgeError;
use rustc_hash::FxHashMap;
use wgpu::{BindGroup, BindGroupLayout, Buffer, CommandEncoder, ComputePipeline};

/// A level joins digits until its groups would be wider than this.
const MAX_WIDTH: u32 = 16;
pub const REPORT_BYTES: u64 = size_of::<Tally>() as u64 + LOG_WORDS as u64 * 4;

/// What a judge's kernel leaves for each state.
#[derive(Clone, Copy)]
pub enum Rows {
    /// A row of this many words: word 0 of every row, then word 1 of every row, and so on.
    Written(u32),
    /// The id that shaders/shared/rows.wgsl gave its row.
    Numbered,
}

impl Rows {
    /// Its row, its id, and its share of the ids of later levels, which at least halve.
    pub const fn words_a_state(self) -> u32 {
        self.written_words() + 2
    }

    const fn written_words(self) -> u32 {
        if let Self::Written(words) = self { words } else { 0 }
    }
}

pub struct Reducer {
    layout: BindGroupLayout,
    pipeline: ComputePipeline,
    pub ids: u32,
}

/// The memory of one batch in flight.
pub struct BatchMemory {
    /// The rows if they are written, then each level's ids.
    pub words: Buffer,
    /// The keys and the rows of shaders/shared/rows.wgsl.
    pub keys: Buffer,
    pub rows: Buffer,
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
    /// False for the first if the judge has done its work.
    is_run: bool,
}

impl Reducer {
    /// Each level tells at most `ids` groups apart.
    pub fn new(device: &Device, ids: u32) -> Self {
        let layout =
            device.layout(&[BufferAccess::Uniform, BufferAccess::Write, BufferAccess::Write, BufferAccess::Write]);
        let pipeline = device.compile(&source::reducer_source(), "reduce", &[&layout]);
        Self { layout, pipeline, ids }
    }

    pub fn lane(&self, device: &Device, words: u32) -> BatchMemory {
        BatchMemory {
            words: device.zeroed::<u32>(words),
            keys: device.zeroed::<u32>(self.ids * (WIDE_ROW_WORDS + 1)),
            rows: device.zeroed::<u32>(self.ids * WIDE_ROW_WORDS),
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
        rows: Rows,
    ) -> Vec<ReducePass> {
        let steps = self.steps(radices, block, rows);
        while lane.levels.len() < steps.len() {
            let level = device.uniform(steps[0].level);
            let group = device.bind(&self.layout, &[&level, &lane.words, &lane.owners, &lane.report]);
            lane.levels.push((level, group));
        }
        for (ReducePass { level, .. }, (buffer, group)) in
            steps.iter().zip(&lane.levels).filter(|(step, _)| step.is_run)
        {
            device.write(buffer, &[*level]);
            encoder.clear_buffer(&lane.owners, 0, None);
            dispatch(encoder, &self.pipeline, &[group], level.groups);
        }
        steps
    }

    fn steps(&self, radices: &Radices, block: &Block, rows: Rows) -> Vec<ReducePass> {
        let mut level = Level {
            number: 0,
            groups: block.states,
            width: if let Rows::Written(words) = rows { words } else { WIDE_ROW_WORDS },
            input: 0,
            group_stride: 1,
            word_stride: block.states,
            output: rows.written_words() * block.states,
            ids: self.ids,
            canary: CANARY,
        };
        let mut steps = vec![ReducePass { level, digit: 0, is_run: matches!(rows, Rows::Written(_)) }];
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
            steps.push(ReducePass { level, digit, is_run: true });
        }
        steps
    }
}

/// The block's node, from a report that did not overflow.
pub fn node(
    steps: &[ReducePass],
    tally: Tally,
    log: &[u32],
    diagram: &mut Diagram,
    leaf: impl Fn(&[u32]) -> Option<Leaf>,
) -> Result<NodeId, JudgeError> {
    let whole = tally.reduced == steps.iter().filter(|step| step.is_run).map(|step| step.level.groups).sum::<u32>();
    let node = log.get(..tally.logged as usize).filter(|_| whole).and_then(|log| build(steps, log, diagram, leaf));
    node.ok_or_else(|| unjudged("a batch's reduction is incomplete"))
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
