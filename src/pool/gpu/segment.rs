//! One segment on the card: its tables and memos, and the judging of its blocks.

use super::audit::Audit;
use super::structures::{Anchor, Gathered, JournalSlot, Memo, Row, Segment, Walk};
use super::tables::SegmentTables;
use super::{InjectedFault, PoolGpuJudge};
use crate::gpu::{BatchMemory, Batches, CANARY, GpuTimes, Rows, Stages, dispatch};
use crate::model::{Block, Leaf, PreparedSegment};
use crate::search::{JudgeError, JudgeOutput, SegmentJudge, Stop};
use std::sync::Arc;
use std::time::Instant;
use wgpu::{BindGroup, CommandEncoder};

pub struct UploadedSegment {
    judge: Arc<PoolGpuJudge>,
    prepared: Arc<PreparedSegment>,
    tables: BindGroup,
    audit: Audit,
}

impl UploadedSegment {
    /// Uploads the tables and starts the prepare kernels. The queue runs them before any batch.
    pub fn new(judge: Arc<PoolGpuJudge>, prepared: Arc<PreparedSegment>) -> Result<Self, JudgeError> {
        let gpu = judge.gpu.clone();
        let geometry = judge.promises.geometry;
        let device = &gpu.device;
        let standing = judge.promises.standing(prepared.segment());
        let started = Instant::now();
        let mut tables = SegmentTables::new(&prepared, &geometry, &judge.ids)?;
        if let Some(InjectedFault::TrustPayloads) = judge.fault {
            tables.units.iter_mut().for_each(|unit| unit.payload_verifies = 1);
        }
        let (subjects, roots) = (tables.subjects.len() as u32, tables.roots.len() as u32);
        let [spoiled_state, spoiled_word, spoiled_value] = match judge.fault {
            Some(InjectedFault::Word { offset, word, value }) => [offset, word, value],
            _ => [u32::MAX; 3],
        };
        let segment = Segment {
            first_root: geometry.root(0).0,
            first_record: geometry.record(0, 0).0,
            first_unit: geometry.unit(0, 0).0,
            published: standing.published.len() as u32,
            marked: standing.marked,
            subjects: subjects.min(judge.batch_states),
            varying_slots: tables.varying_slots.len() as u32,
            canary: CANARY,
            spoiled_state,
            spoiled_word,
            spoiled_value,
            spare: 0,
            geometry,
        };
        gpu.with_lane(Self::ROWS.words_a_state(), |lane| {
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
            let audit = Audit::new(&judge.kernels.auditor, device, &mut encoder, prepared.clone(), geometry)?;
            let open = Self {
                tables: device.bind(&judge.kernels.segment_layout, &buffers.each_ref()),
                audit,
                judge,
                prepared,
            };
            let any_state = Block { first: vec![0; open.prepared.radices.len()], free_digits: 0, states: 1 };
            let batch = gpu.bind_batch(&open.prepared.radices, &any_state, lane);
            let kernels = &open.judge.pipelines;
            let groups = [&open.judge.promised, &open.tables, &batch];
            dispatch(&mut encoder, &kernels.prepare_walks, &groups, segment.subjects);
            dispatch(&mut encoder, &kernels.prepare_scan, &groups, roots.max(geometry.journal).max(geometry.slots));
            dispatch(&mut encoder, &kernels.prepare_frame, &groups, 1);
            device.submit(encoder)?;
            gpu.spend(GpuTimes { tables: started.elapsed().as_secs_f64(), ..GpuTimes::default() });
            Ok(open)
        })
    }
}

impl Stages for UploadedSegment {
    const ROWS: Rows = Rows::Numbered;

    fn judge(&self, encoder: &mut CommandEncoder, block: &Block, batch: &BindGroup) {
        let groups = [&self.judge.promised, &self.tables, batch];
        dispatch(encoder, &self.judge.pipelines.prepare_batch, &groups, 1);
        for kernel in &self.judge.pipelines.judges {
            dispatch(encoder, kernel, &groups, self.judge.gpu.threads_for(block));
        }
    }

    fn audit(&self, encoder: &mut CommandEncoder, block: &Block, lane: &BatchMemory) {
        let gpu = &self.judge.gpu;
        if !matches!(self.judge.fault, Some(InjectedFault::LostAudit)) {
            self.audit.encode(&self.judge.kernels.auditor, &gpu.device, encoder, block, gpu.threads_for(block), lane);
        }
    }

    fn audited(&self, block: &Block, findings: &[u32]) -> Result<u32, JudgeError> {
        self.audit.conclude(block, findings)
    }

    fn leaf(&self, row: &[u32]) -> Option<Leaf> {
        bytemuck::cast_slice::<u32, Row>(row)[0].verdict().map(Leaf::Judged)
    }
}

impl SegmentJudge for UploadedSegment {
    fn judge(&self, block: &Block, stop: &Stop) -> Result<JudgeOutput, JudgeError> {
        let (gpu, most_states) = (&*self.judge.gpu, self.judge.batch_states);
        let batches = Batches { gpu, stages: self, radices: &self.prepared.radices, most_states };
        Ok(JudgeOutput::new(batches.verdicts(block, stop)?, 0))
    }
}
