//! What every stream judged on one adapter shares: the device, compiled kernels and batch memory.

use super::{
    Adapter,
    device::{Access, Device},
    reduce::{Lane, Reducer, STATE_BYTES},
    source::{self, Sets},
};
use crate::judge::JudgeError;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use wgpu::{BindGroupLayout, ComputePipeline};

/// A batch's digits must pack into 32 bits, and its workgroups fit one dimension of a dispatch.
const MAX_BATCH_STATES: u32 = 1 << 22;

pub struct Gpu {
    pub(super) adapter: String,
    pub(super) device: Device,
    pub(super) batch_states: u32,
    pub(super) reducer: Reducer,
    pub(super) layouts: Layouts,
    kernels: Mutex<FxHashMap<Sets, Arc<Kernels>>>,
    idle_lanes: Mutex<Vec<Lane>>,
}

/// Sizes that change how work is cut up, and never a verdict.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    pub batch_states: u32,
    /// How many distinct rows or groups one level of the reduction can hold.
    pub ids: u32,
}

/// The three groups of bindings in shaders/disk.wgsl.
pub(super) struct Layouts {
    pub promises: BindGroupLayout,
    pub segment: BindGroupLayout,
    pub batch: BindGroupLayout,
}

pub(super) struct Kernels {
    pub prepare_walks: ComputePipeline,
    pub prepare_scan: ComputePipeline,
    pub prepare_frame: ComputePipeline,
    pub judge: ComputePipeline,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Gpu {
    pub fn new(adapter: &Adapter) -> Result<Self, JudgeError> {
        let batch_states = if adapter.hardware { MAX_BATCH_STATES } else { 1 << 14 };
        Self::tuned(adapter, Tuning { batch_states, ids: 1 << 14 })
    }

    pub fn tuned(adapter: &Adapter, tuning: Tuning) -> Result<Self, JudgeError> {
        use Access::{Read, Uniform, Write};
        let device = Device::open(adapter)?;
        let fitting = (device.binding_bytes() / STATE_BYTES).min(MAX_BATCH_STATES.into()) as u32;
        let (reducer, layouts) = device.checked(|| {
            let layouts = Layouts {
                promises: device.layout(&[Read, Read, Read, Write]),
                segment: device.layout(&[&[Uniform][..], &[Read; 12], &[Write; 5]].concat()),
                batch: device.layout(&[Uniform, Read, Write, Write]),
            };
            Ok((Reducer::new(&device, tuning.ids.max(1)), layouts))
        })?;
        Ok(Self {
            adapter: adapter.to_string(),
            device,
            batch_states: tuning.batch_states.min(fitting).max(1),
            reducer,
            layouts,
            kernels: Mutex::default(),
            idle_lanes: Mutex::default(),
        })
    }

    pub(super) fn kernels(&self, sets: Sets) -> Result<Arc<Kernels>, JudgeError> {
        let mut built = lock(&self.kernels);
        if let Some(kernels) = built.get(&sets) {
            return Ok(kernels.clone());
        }
        let (source, Layouts { promises, segment, batch }) = (&source::judge(sets), &self.layouts);
        let compile =
            |entry| self.device.checked(|| Ok(self.device.compile(source, entry, &[promises, segment, batch])));
        let [walks, scan, frame, judge] = std::thread::scope(|scope| {
            let entries = ["prepare_walks", "prepare_scan", "prepare_frame", "judge"];
            let threads = entries.map(|entry| scope.spawn(move || compile(entry)));
            threads.map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let kernels =
            Arc::new(Kernels { prepare_walks: walks?, prepare_scan: scan?, prepare_frame: frame?, judge: judge? });
        built.insert(sets, kernels.clone());
        Ok(kernels)
    }

    /// Lends `work` the memory for a batch. After an error that memory is in no known state, and is dropped.
    pub(super) fn with_lane<T>(
        &self,
        states: u32,
        work: impl FnOnce(&mut Lane) -> Result<T, JudgeError>,
    ) -> Result<T, JudgeError> {
        let idle = lock(&self.idle_lanes).pop().filter(|lane| lane.states >= states);
        let (result, lane) = self.device.checked(|| {
            let mut lane = idle.unwrap_or_else(|| self.reducer.lane(&self.device, states));
            Ok((work(&mut lane)?, lane))
        })?;
        lock(&self.idle_lanes).push(lane);
        Ok(result)
    }
}
