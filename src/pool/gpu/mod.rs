//! The WGSL judge for the pool. docs/design/gpu.md says how it works.
//!
//! It gives the reference's verdicts, bit for bit, and shares none of its checks.

mod audit;
mod kernels;
mod promised;
mod segment;
mod source;
mod structures;
mod tables;
mod versions;

pub use source::{Sets, judge_source};
pub use structures::layouts;

use crate::gpu::{Gpu, LANES, MultiGpuJudge, RemoteJudge, unjudged};
use crate::model::{Digest, PreparedSegment, Segment};
use crate::pool::format::Geometry;
use crate::pool::{MAX_SLOTS, Promises, bit_names};
use crate::search::{Judge, JudgeError, Profile, SegmentJudge, WorkUnit};
use kernels::{Kernels, Pipelines};
use promised::{Ids, Promised};
use segment::UploadedSegment;
use source::SETS;
use std::sync::Arc;

/// The room for the sets of slots of a large pool's walks. Every Vulkan device can bind this much.
const SCRATCH_BYTES: u32 = 1 << 27;

pub struct PoolGpuJudge {
    gpu: Arc<Gpu>,
    kernels: Arc<Kernels>,
    pipelines: Arc<Pipelines>,
    promises: Arc<Promises>,
    promised: wgpu::BindGroup,
    ids: Ids,
    /// The most threads that may walk in one dispatch.
    batch_states: u32,
    profile: Profile,
    fault: Option<InjectedFault>,
}

/// A deliberate error, which shows that the audit can fail.
#[derive(Clone, Copy, Debug)]
pub enum InjectedFault {
    /// The judge's tables say that every payload verifies.
    TrustPayloads,
    /// One of the twelve words of a verdict is overwritten, at this offset in each batch that has it.
    Word { offset: u32, word: u32, value: u32 },
    /// The audit's dispatch never runs.
    LostAudit,
}

/// A report that names a card never rests on a software adapter's verdicts.
fn version(hardware: bool) -> Digest {
    Digest::of(&("gpu", env!("TEARLINE_POOL_SOURCE"), hardware))
}

impl PoolGpuJudge {
    /// One judge over all these adapters.
    pub fn on_all(gpus: &[Arc<Gpu>], promises: &Arc<Promises>) -> Result<MultiGpuJudge, JudgeError> {
        MultiGpuJudge::of(gpus, |gpu| Ok(Arc::new(Self::new(gpu, promises.clone())?)))
    }

    /// The same judge on other machines' adapters.
    pub fn remote(promises: Arc<Promises>, hardware: bool) -> RemoteJudge {
        RemoteJudge::new("gpu", version(hardware), bit_names(), move |segment| promises.standing(segment).identity())
    }

    /// Fails with [`JudgeError::Unjudged`] if the pool is more than the kernels can hold.
    pub fn new(gpu: Arc<Gpu>, promises: Arc<Promises>) -> Result<Self, JudgeError> {
        let Geometry { slots, devices, roots, .. } = promises.geometry;
        for (count, limit, what) in [(slots, MAX_SLOTS, "slots"), (devices, 2, "devices"), (roots, u32::BITS, "roots")]
        {
            if count > limit {
                return Err(unjudged(format!("the pool has {count} {what}, and the shader takes at most {limit}")));
            }
        }
        let device = &gpu.device;
        let tables = Promised::new(&promises);
        let sets = Sets::for_slots(slots);
        let scratch_words = if sets == Sets::Wide { SETS * slots.div_ceil(u32::BITS) } else { 0 };
        let batch_states = gpu.batch_states.min(SCRATCH_BYTES / 4 / scratch_words.max(1));
        let kernels = Kernels::on(&gpu)?;
        let promised = device.checked(|| {
            let buffers = [
                device.upload(&tables.promises),
                device.upload(&tables.inodes),
                device.upload(&tables.blocks),
                device.zeroed::<u32>(batch_states * scratch_words),
            ];
            Ok(device.bind(&kernels.promises_layout, &buffers.each_ref()))
        })?;
        let profile = Profile {
            backend: "gpu".into(),
            adapter: gpu.adapter.clone(),
            version: version(gpu.hardware),
            bits: bit_names(),
            unit: WorkUnit::Block(batch_states),
            lanes: LANES,
        };
        Ok(Self {
            pipelines: kernels.pipelines(&gpu, sets)?,
            kernels,
            gpu,
            promises,
            promised,
            ids: tables.ids,
            batch_states,
            profile,
            fault: None,
        })
    }

    pub fn with_fault(self, fault: InjectedFault) -> Self {
        Self { fault: Some(fault), ..self }
    }
}

impl Judge for PoolGpuJudge {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn context(&self, segment: &Segment) -> Digest {
        self.promises.standing(segment).identity()
    }

    fn open(self: Arc<Self>, prepared: Arc<PreparedSegment>) -> Result<Box<dyn SegmentJudge>, JudgeError> {
        Ok(Box::new(UploadedSegment::new(self, prepared)?))
    }
}
