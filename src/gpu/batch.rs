//! Takes a block through any judge's kernel in batches, and gives its diagram.

use super::card::Gpu;
use super::device::unjudged;
use super::layout::{Batch, Digit, Division, Tally};
use super::reduce::{self, BatchMemory, FINDINGS_BYTES, REPORT_BYTES, ReducePass, Rows};
use super::times::GpuTimes;
use crate::model::{Block, Diagram, Leaf, NodeId, Radices};
use crate::search::{JudgeError, Stop};
use std::time::Instant;
use wgpu::{BindGroup, CommandEncoder};

/// What differs between judges.
pub trait Stages {
    const ROWS: Rows;

    /// Adds the pass that leaves each state's row in the lane, and counts it in the report.
    fn judge(&self, encoder: &mut CommandEncoder, block: &Block, batch: &BindGroup);

    fn audit(&self, _: &mut CommandEncoder, _: &Block, _: &BatchMemory) {}

    /// How many states the audit's findings vouch for.
    fn audited(&self, _: &Block, _findings: &[u32]) -> Result<u32, JudgeError> {
        Ok(0)
    }

    /// None for words that no kernel wrote.
    fn leaf(&self, row: &[u32]) -> Option<Leaf>;
}

pub struct Batches<'a, S> {
    pub gpu: &'a Gpu,
    pub stages: &'a S,
    pub radices: &'a Radices,
    pub most_states: u32,
}

impl Gpu {
    /// The bindings of shaders/shared/batch.wgsl and rows.wgsl.
    pub fn bind_batch(&self, radices: &Radices, block: &Block, lane: &BatchMemory) -> BindGroup {
        let mut digits = Vec::new();
        let mut divisions = Vec::new();
        let mut shift = 0;
        let mut undivided = 1;
        for (at, (&radix, &base)) in radices.iter().zip(&block.first).enumerate() {
            let values = if at < block.free_digits { radix } else { 1 };
            digits.push(Digit { base, shift, mask: values.next_power_of_two() - 1, spare: 0 });
            shift += values.next_power_of_two().ilog2();
            undivided *= values;
            if !values.is_power_of_two() {
                divisions.push(Division { states: std::mem::replace(&mut undivided, 1), next_shift: shift });
            }
        }
        let device = &self.device;
        let batch = device.uniform(Batch {
            states: block.states,
            threads: self.threads_for(block),
            divisions: divisions.len() as u32,
            ids: self.reducer.ids,
        });
        let [digits, divisions] = [device.upload(&digits), device.upload(&divisions)];
        let buffers = [&batch, &digits, &divisions, &lane.words, &lane.report, &lane.keys, &lane.rows];
        device.bind(&self.batch_layout, &buffers)
    }

    /// For a kernel in which a thread takes several states.
    pub fn threads_for(&self, block: &Block) -> u32 {
        block.states.min(self.threads)
    }
}

impl<S: Stages> Batches<'_, S> {
    pub fn verdicts(&self, block: &Block, stop: &Stop) -> Result<Diagram, JudgeError> {
        let mut failure = None;
        let verdicts = Diagram::of_block(self.radices, block, |diagram| {
            self.node(block, diagram, stop).unwrap_or_else(|error| {
                failure = Some(error);
                diagram.leaf(Leaf::Open)
            })
        });
        failure.map_or(Ok(verdicts), Err)
    }

    /// Judges a block whole if it can, and otherwise once for each value of its top free digit.
    fn node(&self, block: &Block, diagram: &mut Diagram, stop: &Stop) -> Result<NodeId, JudgeError> {
        if stop.requested() {
            return Ok(diagram.leaf(Leaf::Open));
        }
        if block.states <= self.most_states
            && let Some(node) = self.batch(block, diagram)?
        {
            return Ok(node);
        }
        let top = block.free_digits.checked_sub(1).ok_or_else(|| unjudged("one state overflowed the reduction"))?;
        let radix = self.radices[top];
        let mut part = Block { first: block.first.clone(), free_digits: top, states: block.states / radix };
        let child = |value| {
            part.first[top] = value;
            self.node(&part, diagram, stop)
        };
        let children = (0..radix).map(child).collect::<Result<_, _>>()?;
        Ok(diagram.fold(top, children))
    }

    /// Judges a block in one batch. Gives no node if the reduction overflowed.
    fn batch(&self, block: &Block, diagram: &mut Diagram) -> Result<Option<NodeId>, JudgeError> {
        let gpu = self.gpu;
        gpu.with_lane(block.states * S::ROWS.words_a_state(), |lane| {
            let device = &gpu.device;
            let mut encoder = gpu.device.encoder();
            let batch = gpu.bind_batch(self.radices, block, lane);
            lane.stopwatch.mark(&mut encoder, 0);
            self.stages.judge(&mut encoder, block, &batch);
            lane.stopwatch.mark(&mut encoder, 1);
            self.stages.audit(&mut encoder, block, lane);
            lane.stopwatch.mark(&mut encoder, 2);
            let steps = gpu.reducer.encode(device, lane, &mut encoder, self.radices, block, S::ROWS);
            lane.stopwatch.mark(&mut encoder, 3);
            encoder.copy_buffer_to_buffer(&lane.report, 0, &lane.readback, 0, REPORT_BYTES);
            encoder.copy_buffer_to_buffer(&lane.findings, 0, &lane.readback, REPORT_BYTES, FINDINGS_BYTES);
            encoder.clear_buffer(&lane.report, 0, Some(size_of::<Tally>() as u64));
            encoder.clear_buffer(&lane.findings, 0, None);
            encoder.clear_buffer(&lane.keys, 0, None);
            lane.stopwatch.copy(&mut encoder, &lane.readback, REPORT_BYTES + FINDINGS_BYTES);
            device.finish(encoder, &lane.readback, |words| self.read(block, lane, &steps, words, diagram))?
        })
    }

    fn read(
        &self,
        block: &Block,
        lane: &BatchMemory,
        steps: &[ReducePass],
        words: &[u32],
        diagram: &mut Diagram,
    ) -> Result<Option<NodeId>, JudgeError> {
        let gpu = self.gpu;
        let started = Instant::now();
        let (report, rest) = words.split_at(REPORT_BYTES as usize / 4);
        let (findings, readings) = rest.split_at(FINDINGS_BYTES as usize / 4);
        let (tally, log) = report.split_at(size_of::<Tally>() / 4);
        let tally: Tally = bytemuck::cast_slice(tally)[0];
        if tally.judged != block.states {
            return Err(unjudged(format!("a batch finished {} of its {} states", tally.judged, block.states)));
        }
        if tally.overflowed != 0 {
            return Ok(None);
        }
        let audited = self.stages.audited(block, findings)?;
        let node = reduce::node(steps, tally, log, diagram, |row| self.stages.leaf(row))?;
        gpu.spend(GpuTimes {
            audited: audited.into(),
            sampled: tally.sampled.into(),
            look_ups: tally.look_ups.into(),
            kernels: lane.stopwatch.laps(&gpu.device, readings),
            read_back: started.elapsed().as_secs_f64(),
            ..GpuTimes::default()
        });
        Ok(Some(node))
    }
}

/// One batch runs while another is read back and a third is set up.
pub const LANES: usize = 3;
