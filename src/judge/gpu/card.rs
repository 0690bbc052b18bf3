//! What every stream judged on one adapter shares: the device, compiled kernels and batch memory.

use super::{
    adapter::Adapter,
    audit::Auditor,
    device::{Access, Device},
    reduce::{Lane, Reducer, STATE_BYTES},
    source::{self, Sets},
    spent::Spent,
};
use crate::judge::JudgeError;
use rustc_hash::FxHashMap;
use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};
use wgpu::{BindGroupLayout, ComputePipeline};

/// A batch's digits must pack into 32 bits, and its workgroups fit one dimension of a dispatch.
const MAX_BATCH_STATES: u32 = 1 << 22;

pub struct Gpu {
    pub adapter: String,
    pub hardware: bool,
    pub device: Device,
    pub batch_states: u32,
    pub(super) reducer: Reducer,
    pub(super) auditor: Auditor,
    pub layouts: Layouts,
    spent: Mutex<Spent>,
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

/// The three groups of bindings in shaders/disk.wgsl and shaders/batch.wgsl.
pub struct Layouts {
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

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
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
        let started = Instant::now();
        let (reducer, auditor, layouts) = device.checked(|| {
            let layouts = Layouts {
                promises: device.layout(&[Read, Read, Read, Write]),
                segment: device.layout(&[&[Uniform][..], &[Read; 12], &[Write; 5]].concat()),
                batch: device.layout(&[Uniform, Read, Write, Write]),
            };
            Ok((Reducer::new(&device, tuning.ids.max(1)), Auditor::new(&device), layouts))
        })?;
        Ok(Self {
            adapter: adapter.to_string(),
            hardware: adapter.hardware,
            device,
            batch_states: tuning.batch_states.min(fitting).max(1),
            reducer,
            auditor,
            spent: Mutex::new(Spent { shader_build: started.elapsed().as_secs_f64(), ..Spent::default() }),
            layouts,
            kernels: Mutex::default(),
            idle_lanes: Mutex::default(),
        })
    }

    /// What it has done since it was opened, or since this was last called.
    pub fn take_spent(&self) -> Spent {
        std::mem::take(&mut lock(&self.spent))
    }

    pub(super) fn spend(&self, more: Spent) {
        lock(&self.spent).add(more);
    }

    /// Takes the device away, as a driver's reset would.
    pub fn destroy(&self) {
        self.device.destroy();
    }

    pub(super) fn kernels(&self, sets: Sets) -> Result<Arc<Kernels>, JudgeError> {
        let mut built = lock(&self.kernels);
        if let Some(kernels) = built.get(&sets) {
            return Ok(kernels.clone());
        }
        let started = Instant::now();
        let (source, Layouts { promises, segment, batch }) = (&source::judge_source(sets), &self.layouts);
        let compile =
            |entry| self.device.checked(|| Ok(self.device.compile(source, entry, &[promises, segment, batch])));
        let [walks, scan, frame, judge] = std::thread::scope(|scope| {
            let entries = ["prepare_walks", "prepare_scan", "prepare_frame", "judge"];
            let threads = entries.map(|entry| scope.spawn(move || compile(entry)));
            threads.map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let kernels =
            Arc::new(Kernels { prepare_walks: walks?, prepare_scan: scan?, prepare_frame: frame?, judge: judge? });
        self.spend(Spent { shader_build: started.elapsed().as_secs_f64(), ..Spent::default() });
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
