//! One segment on the card: its tables and memos, and the judging of its blocks.

use super::{
    GpuJudge,
    device::{dispatch, unjudged},
    layout::{self, Anchor, Batch, Digit, Gathered, JournalSlot, Memo, Walk},
    reduce::Lane,
    source::CANARY,
    tables::Tables,
};
use crate::{
    judge::{JudgeError, Ruling, SegmentJudge, Stop},
    model::{Block, Diagram, Leaf, NodeId, Scene},
};
use std::sync::Arc;
use wgpu::BindGroup;

pub struct OpenSegment {
    judge: Arc<GpuJudge>,
    scene: Arc<Scene>,
    tables: BindGroup,
}

impl OpenSegment {
    /// Uploads the tables and starts the prepare kernels. The queue runs them before any batch.
    pub fn new(judge: Arc<GpuJudge>, scene: Arc<Scene>) -> Result<Self, JudgeError> {
        let (gpu, geometry) = (judge.gpu.clone(), judge.promises.geometry);
        let (device, standing) = (&gpu.device, judge.promises.standing(scene.segment()));
        let tables = Tables::new(&scene, &geometry, &judge.ids)?;
        let (subjects, roots) = (tables.subjects.len() as u32, tables.roots.len() as u32);
        let segment = layout::Segment {
            first_root: geometry.root(0).0,
            first_record: geometry.record(0, 0).0,
            first_unit: geometry.unit(0, 0).0,
            published: standing.published.len() as u32,
            marked: standing.marked,
            subjects: subjects.min(judge.batch_states),
            varying_slots: tables.varying_slots.len() as u32,
            canary: CANARY,
            geometry,
        };
        gpu.with_lane(1, |lane| {
            let buffers = [
                device.uniform(segment),
                device.upload(&tables.places),
                device.upload(&tables.terms),
                device.upload(&tables.choices),
                device.upload(&tables.varying_slots),
                device.upload(&tables.configs),
                device.upload(&tables.roots),
                device.upload(&tables.records),
                device.upload(&tables.subjects),
                device.upload(&tables.units),
                device.upload(&tables.inodes),
                device.upload(&tables.links),
                device.upload(&tables.rows),
                device.zeroed::<Walk>(subjects),
                device.zeroed::<Anchor>(roots),
                device.zeroed::<JournalSlot>(geometry.journal),
                device.zeroed::<Gathered>(1),
                device.zeroed::<Memo>(1),
            ];
            let open = Self { tables: device.bind(&gpu.layouts.segment, &buffers.each_ref()), judge, scene };
            let any_state = Block { first: vec![0; open.scene.radices.len()], free_digits: 0, states: 1 };
            let (batch, kernels) = (open.bind_batch(&any_state, lane), &open.judge.kernels);
            let (mut encoder, groups) = (device.encoder(), [&open.judge.promised, &open.tables, &batch]);
            dispatch(&mut encoder, &kernels.prepare_walks, &groups, segment.subjects);
            dispatch(&mut encoder, &kernels.prepare_scan, &groups, roots.max(geometry.journal).max(geometry.slots));
            dispatch(&mut encoder, &kernels.prepare_frame, &groups, 1);
            device.submit(encoder)?;
            Ok(open)
        })
    }

    fn bind_batch(&self, block: &Block, lane: &Lane) -> BindGroup {
        let (gpu, mut next_shift) = (&self.judge.gpu, 0);
        let digit = |(at, (&radix, &base)): (usize, (&u32, &u32))| {
            let bits = if at < block.free_digits { radix.next_power_of_two().ilog2() } else { 0 };
            next_shift += bits;
            Digit { base, shift: next_shift - bits, mask: (1 << bits) - 1, radix }
        };
        let digits: Vec<_> = self.scene.radices.iter().zip(&block.first).enumerate().map(digit).collect();
        let batch = gpu.device.uniform(Batch { states: block.states, free_digits: block.free_digits as u32 });
        gpu.device.bind(&gpu.layouts.batch, &[&batch, &gpu.device.upload(&digits), &lane.words, &lane.report])
    }

    /// Judges a block in one batch. Gives no node if the reduction overflowed.
    fn batch(&self, block: &Block, diagram: &mut Diagram) -> Result<Option<NodeId>, JudgeError> {
        let gpu = &self.judge.gpu;
        gpu.with_lane(block.states, |lane| {
            let mut encoder = gpu.device.encoder();
            let groups = [&self.judge.promised, &self.tables, &self.bind_batch(block, lane)];
            dispatch(&mut encoder, &self.judge.kernels.judge, &groups, block.states);
            gpu.reducer.reduce(&gpu.device, lane, encoder, block, diagram)
        })
    }

    /// Judges a block whole if it can, and otherwise once for each value of its top free digit.
    fn node(&self, block: &Block, diagram: &mut Diagram, stop: &Stop) -> Result<NodeId, JudgeError> {
        if stop.requested() {
            return Ok(diagram.leaf(Leaf::Open));
        }
        if block.states <= self.judge.batch_states
            && let Some(node) = self.batch(block, diagram)?
        {
            return Ok(node);
        }
        let top = block.free_digits.checked_sub(1).ok_or_else(|| unjudged("one state overflowed the reduction"))?;
        let radix = self.scene.radices[top];
        let mut part = Block { first: block.first.clone(), free_digits: top, states: block.states / radix };
        let child = |value| {
            part.first[top] = value;
            self.node(&part, diagram, stop)
        };
        let children = (0..radix).map(child).collect::<Result<_, _>>()?;
        Ok(diagram.fold(top, children))
    }
}

impl SegmentJudge for OpenSegment {
    fn judge(&self, block: &Block, stop: &Stop) -> Result<Ruling, JudgeError> {
        let mut failure = None;
        let verdicts = Diagram::of_block(&self.scene.radices, block, |diagram| {
            self.node(block, diagram, stop).unwrap_or_else(|error| {
                failure = Some(error);
                diagram.leaf(Leaf::Open)
            })
        });
        failure.map_or(Ok(Ruling::new(verdicts, 0)), Err)
    }
}
