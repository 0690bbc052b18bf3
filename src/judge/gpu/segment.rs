//! One segment on the card: its tables and memos, and the judging of its blocks.

use super::{
    GpuJudge, Slip, Spent,
    audit::{Audit, FINDINGS_BYTES},
    device::{dispatch, unjudged},
    layout::{self, Anchor, Batch, Digit, Gathered, JournalSlot, Memo, Tally, Walk},
    reduce::{self, Lane, REPORT_BYTES, Step},
    source::CANARY,
    tables::Tables,
};
use crate::{
    judge::{JudgeError, Ruling, SegmentJudge, Stop},
    model::{Block, Diagram, Leaf, NodeId, Scene},
};
use std::{sync::Arc, time::Instant};
use wgpu::BindGroup;

pub struct OpenSegment {
    judge: Arc<GpuJudge>,
    scene: Arc<Scene>,
    tables: BindGroup,
    audit: Audit,
}

impl OpenSegment {
    /// Uploads the tables and starts the prepare kernels. The queue runs them before any batch.
    pub fn new(judge: Arc<GpuJudge>, scene: Arc<Scene>) -> Result<Self, JudgeError> {
        let (gpu, geometry) = (judge.gpu.clone(), judge.promises.geometry);
        let (device, standing) = (&gpu.device, judge.promises.standing(scene.segment()));
        let started = Instant::now();
        let mut tables = Tables::new(&scene, &geometry, &judge.ids)?;
        if let Some(Slip::TrustPayloads) = judge.slip {
            tables.units.iter_mut().for_each(|unit| unit.payload_verifies = 1);
        }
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
            let mut encoder = device.encoder();
            let audit = Audit::new(&gpu.auditor, device, &mut encoder, scene.clone(), geometry)?;
            let open = Self { tables: device.bind(&gpu.layouts.segment, &buffers.each_ref()), audit, judge, scene };
            let any_state = Block { first: vec![0; open.scene.radices.len()], free_digits: 0, states: 1 };
            let (batch, kernels) = (open.bind_batch(&any_state, lane), &open.judge.kernels);
            let groups = [&open.judge.promised, &open.tables, &batch];
            dispatch(&mut encoder, &kernels.prepare_walks, &groups, segment.subjects);
            dispatch(&mut encoder, &kernels.prepare_scan, &groups, roots.max(geometry.journal).max(geometry.slots));
            dispatch(&mut encoder, &kernels.prepare_frame, &groups, 1);
            device.submit(encoder)?;
            gpu.spend(Spent { tables: started.elapsed().as_secs_f64(), ..Spent::default() });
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
            let (device, mut encoder) = (&gpu.device, gpu.device.encoder());
            let groups = [&self.judge.promised, &self.tables, &self.bind_batch(block, lane)];
            lane.stopwatch.mark(&mut encoder, 0);
            dispatch(&mut encoder, &self.judge.kernels.judge, &groups, block.states);
            if let Some(Slip::Word { offset, word, value }) = self.judge.slip
                && offset < block.states
            {
                let at = u64::from(word * block.states + offset) * 4;
                encoder.copy_buffer_to_buffer(&device.upload(&[value]), 0, &lane.words, at, 4);
            }
            lane.stopwatch.mark(&mut encoder, 1);
            if !matches!(self.judge.slip, Some(Slip::LostAudit)) {
                self.audit.encode(&gpu.auditor, device, &mut encoder, block, [&lane.words, &lane.findings]);
            }
            lane.stopwatch.mark(&mut encoder, 2);
            let steps = gpu.reducer.encode(device, lane, &mut encoder, &self.scene.radices, block);
            lane.stopwatch.mark(&mut encoder, 3);
            encoder.copy_buffer_to_buffer(&lane.report, 0, &lane.readback, 0, REPORT_BYTES);
            encoder.copy_buffer_to_buffer(&lane.findings, 0, &lane.readback, REPORT_BYTES, FINDINGS_BYTES);
            encoder.clear_buffer(&lane.report, 0, Some(size_of::<Tally>() as u64));
            encoder.clear_buffer(&lane.findings, 0, None);
            lane.stopwatch.copy(&mut encoder, &lane.readback, REPORT_BYTES + FINDINGS_BYTES);
            device.finish(encoder, &lane.readback, |words| self.read(block, lane, &steps, words, diagram))?
        })
    }

    fn read(
        &self,
        block: &Block,
        lane: &Lane,
        steps: &[Step],
        words: &[u32],
        diagram: &mut Diagram,
    ) -> Result<Option<NodeId>, JudgeError> {
        let (gpu, started) = (&self.judge.gpu, Instant::now());
        let (report, rest) = words.split_at(REPORT_BYTES as usize / 4);
        let (findings, readings) = rest.split_at(FINDINGS_BYTES as usize / 4);
        let (tally, log) = report.split_at(size_of::<Tally>() / 4);
        let tally: Tally = bytemuck::cast_slice(tally)[0];
        if tally.judged != block.states {
            return Err(unjudged(format!("a batch finished {} of its {} states", tally.judged, block.states)));
        }
        let audited = self.audit.conclude(block, findings)?;
        let node = reduce::node(steps, tally, log, diagram)?;
        gpu.spend(Spent {
            audited: node.map_or(0, |_| audited.into()),
            sampled: tally.sampled.into(),
            look_ups: tally.look_ups.into(),
            kernels: lane.stopwatch.laps(&gpu.device, readings),
            read_back: started.elapsed().as_secs_f64(),
            ..Spent::default()
        });
        Ok(node)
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
