//! What every stream judged on one adapter shares: the device, compiled kernels and batch memory.

use super::adapter::Adapter;
use super::device::{BufferAccess, Device, MOST_THREADS};
use super::reduce::{BatchMemory, Reducer};
use super::times::GpuTimes;
use crate::search::JudgeError;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::any::{Any, TypeId};
use std::sync::Arc;
use std::time::Instant;
use wgpu::BindGroupLayout;

/// A batch's digits must pack into 32 bits. Those of radix 5 waste the most, and ten of them take 30.
const MAX_BATCH_STATES: u32 = 1 << 24;
/// The most that any judge's batch takes for a state.
const STATE_BYTES: u64 = 16;

pub struct Gpu {
    pub adapter: String,
    pub hardware: bool,
    pub device: Device,
    pub batch_states: u32,
    pub(super) threads: u32,
    pub(super) reducer: Reducer,
    /// The bindings of shaders/shared/batch.wgsl.
    pub batch_layout: BindGroupLayout,
    spent: Mutex<GpuTimes>,
    /// What judges have compiled for it, by type.
    compiled: Mutex<FxHashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
    idle_lanes: Mutex<Vec<BatchMemory>>,
}

/// Sizes that change how work is cut up, and never a verdict.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    pub batch_states: u32,
    /// How many threads share a batch, where a thread can take several states.
    pub threads: u32,
    /// How many distinct rows or groups one level of the reduction can hold.
    pub ids: u32,
}

impl Gpu {
    pub fn new(adapter: &Adapter) -> Result<Self, JudgeError> {
        let batch_states = if adapter.hardware { MAX_BATCH_STATES } else { 1 << 14 };
        Self::tuned(adapter, Tuning { batch_states, threads: MOST_THREADS, ids: 1 << 14 })
    }

    pub fn tuned(adapter: &Adapter, tuning: Tuning) -> Result<Self, JudgeError> {
        use BufferAccess::{Read, Uniform, Write};
        let device = Device::open(adapter)?;
        let fitting = (device.binding_bytes() / STATE_BYTES).min(MAX_BATCH_STATES.into()) as u32;
        let started = Instant::now();
        let (reducer, batch_layout) = device.checked(|| {
            Ok((
                Reducer::new(&device, tuning.ids.max(1)),
                device.layout(&[Uniform, Read, Read, Write, Write, Write, Write]),
            ))
        })?;
        Ok(Self {
            adapter: adapter.to_string(),
            hardware: adapter.hardware,
            device,
            batch_states: tuning.batch_states.min(fitting).max(1),
            threads: tuning.threads.clamp(1, MOST_THREADS),
            reducer,
            spent: Mutex::new(GpuTimes { shader_build: started.elapsed().as_secs_f64(), ..GpuTimes::default() }),
            batch_layout,
            compiled: Mutex::default(),
            idle_lanes: Mutex::default(),
        })
    }

    /// What it has done since it was opened, or since this was last called.
    pub fn take_spent(&self) -> GpuTimes {
        std::mem::take(&mut self.spent.lock())
    }

    pub fn spend(&self, more: GpuTimes) {
        self.spent.lock().add(more);
    }

    /// Takes the device away, as a driver's reset would.
    pub fn destroy(&self) {
        self.device.destroy();
    }

    /// The one `T` of this adapter, which `compile` makes when it is first wanted.
    pub fn compiled<T: Any + Send + Sync>(
        &self,
        compile: impl FnOnce() -> Result<T, JudgeError>,
    ) -> Result<Arc<T>, JudgeError> {
        let mut compiled = self.compiled.lock();
        if let Some(Ok(known)) = compiled.get(&TypeId::of::<T>()).cloned().map(Arc::downcast) {
            return Ok(known);
        }
        let new = Arc::new(self.compiling(compile)?);
        compiled.insert(TypeId::of::<T>(), new.clone());
        Ok(new)
    }

    /// Counts the time of `work` as that of building shaders.
    pub fn compiling<T>(&self, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let result = work();
        self.spend(GpuTimes { shader_build: started.elapsed().as_secs_f64(), ..GpuTimes::default() });
        result
    }

    /// Lends `work` the memory for a batch. After an error that memory is in no known state, and is dropped.
    pub fn with_lane<T>(
        &self,
        words: u32,
        work: impl FnOnce(&mut BatchMemory) -> Result<T, JudgeError>,
    ) -> Result<T, JudgeError> {
        let idle = self.idle_lanes.lock().pop().filter(|lane| lane.words.size() >= u64::from(words) * 4);
        let (result, lane) = self.device.checked(|| {
            let mut lane = idle.unwrap_or_else(|| self.reducer.lane(&self.device, words));
            Ok((work(&mut lane)?, lane))
        })?;
        self.idle_lanes.lock().push(lane);
        Ok(result)
    }
}
