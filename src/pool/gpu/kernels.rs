//! The pool's compiled shaders on one adapter.

use super::audit::Auditor;
use super::source::{Sets, judge_source};
use crate::gpu::{BufferAccess, Gpu};
use crate::search::JudgeError;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use wgpu::{BindGroupLayout, ComputePipeline};

pub(super) struct Kernels {
    pub auditor: Auditor,
    /// The two groups of bindings in shaders/pool/disk.wgsl.
    pub promises_layout: BindGroupLayout,
    pub segment_layout: BindGroupLayout,
    pipelines: Mutex<FxHashMap<Sets, Arc<Pipelines>>>,
}

/// The judge's entry points, for pools of one size.
pub(super) struct Pipelines {
    pub prepare_walks: ComputePipeline,
    pub prepare_scan: ComputePipeline,
    pub prepare_frame: ComputePipeline,
    pub prepare_batch: ComputePipeline,
    /// For a batch whose frame is settled, and for any other.
    pub judges: [ComputePipeline; 2],
}

impl Kernels {
    pub fn on(gpu: &Gpu) -> Result<Arc<Self>, JudgeError> {
        use BufferAccess::{Read, Uniform, Write};
        let device = &gpu.device;
        let compile = || {
            Ok(Self {
                auditor: Auditor::new(device),
                promises_layout: device.layout(&[Read, Read, Read, Write]),
                segment_layout: device.layout(&[&[Uniform][..], &[Read; 12], &[Write; 5]].concat()),
                pipelines: Mutex::default(),
            })
        };
        gpu.compiled(|| device.checked(compile))
    }

    pub fn pipelines(&self, gpu: &Gpu, sets: Sets) -> Result<Arc<Pipelines>, JudgeError> {
        let mut built = self.pipelines.lock();
        if let Some(pipelines) = built.get(&sets) {
            return Ok(pipelines.clone());
        }
        let source = &judge_source(sets);
        let layouts = &[&self.promises_layout, &self.segment_layout, &gpu.batch_layout];
        let compile = |entry| gpu.device.checked(|| Ok(gpu.device.compile(source, entry, layouts)));
        let [walks, scan, frame, batch, settled, unsettled] = gpu.compiling(|| {
            std::thread::scope(|scope| {
                let entries = [
                    "prepare_walks",
                    "prepare_scan",
                    "prepare_frame",
                    "prepare_batch",
                    "judge_settled",
                    "judge_unsettled",
                ];
                let threads = entries.map(|entry| scope.spawn(move || compile(entry)));
                threads.map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            })
        });
        let pipelines = Pipelines {
            prepare_walks: walks?,
            prepare_scan: scan?,
            prepare_frame: frame?,
            prepare_batch: batch?,
            judges: [settled?, unsettled?],
        };
        Ok(built.entry(sets).or_insert(Arc::new(pipelines)).clone())
    }
}
