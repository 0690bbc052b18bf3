//! The WGSL judge for the pool. docs/design/gpu.md says how it works.
//!
//! It gives the reference's verdicts, bit for bit, and shares none of its checks.

mod adapter;
mod audit;
pub(super) mod batch;
pub(super) mod card;
mod cards;
pub(super) mod device;
mod fleet;
pub(super) mod layout;
mod promised;
pub(super) mod reduce;
mod segment;
pub(super) mod source;
mod spent;
mod tables;
pub(super) mod versions;

pub use adapter::{Adapter, adapters};
pub use card::{Gpu, Tuning};
pub use cards::Cards;
pub use fleet::Fleet;
pub use layout::{Layout, layouts};
pub use source::{Sets, judge as shader_source};
pub use spent::Spent;

use super::{Absent, Grain, Judge, JudgeError, Profile, SegmentJudge};
use crate::{
    model::{Digest, Scene, Segment},
    pool::{MAX_SLOTS, Promises, bit_names, format::Geometry},
};
use device::unjudged;
use promised::{Ids, Promised};
use std::sync::Arc;

/// The room for the sets of slots of a large pool's walks. Every Vulkan device can bind this much.
const SCRATCH_BYTES: u32 = 1 << 27;
/// One batch runs while another is read back and a third is set up.
pub(super) const LANES: usize = 3;

pub struct GpuJudge {
    gpu: Arc<Gpu>,
    kernels: Arc<card::Kernels>,
    promises: Arc<Promises>,
    promised: wgpu::BindGroup,
    ids: Ids,
    /// The most threads that may walk in one dispatch.
    batch_states: u32,
    profile: Profile,
    slip: Option<Slip>,
}

/// A deliberate error, which shows that the audit can fail.
#[derive(Clone, Copy, Debug)]
pub enum Slip {
    /// The judge's tables say that every payload verifies.
    TrustPayloads,
    /// One of the twelve words of a verdict is overwritten, at this offset in each batch that has it.
    Word { offset: u32, word: u32, value: u32 },
    /// The audit's dispatch never runs.
    LostAudit,
}

/// A report that names a card never rests on a software adapter's verdicts.
fn version(hardware: bool) -> Digest {
    Digest::of(&(env!("TEARLINE_GPU_SOURCE"), hardware))
}

impl GpuJudge {
    /// The same judge on other machines' adapters.
    pub fn absent(promises: Arc<Promises>, hardware: bool) -> Absent {
        Absent::new("gpu", version(hardware), bit_names(), move |segment| promises.standing(segment).identity())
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
        let (device, tables, sets) = (&gpu.device, Promised::new(&promises), Sets::for_slots(slots));
        let scratch_words = if sets == Sets::Wide { source::SETS * slots.div_ceil(u32::BITS) } else { 0 };
        let batch_states = gpu.batch_states.min(SCRATCH_BYTES / 4 / scratch_words.max(1));
        let promised = device.checked(|| {
            let buffers = [
                device.upload(&tables.promises),
                device.upload(&tables.inodes),
                device.upload(&tables.blocks),
                device.zeroed::<u32>(batch_states * scratch_words),
            ];
            Ok(device.bind(&gpu.layouts.promises, &buffers.each_ref()))
        })?;
        let profile = Profile {
            backend: "gpu".into(),
            adapter: gpu.adapter.clone(),
            version: version(gpu.hardware),
            bits: bit_names(),
            grain: Grain::Block(batch_states),
            lanes: LANES,
        };
        Ok(Self {
            kernels: gpu.kernels(sets)?,
            gpu,
            promises,
            promised,
            ids: tables.ids,
            batch_states,
            profile,
            slip: None,
        })
    }

    pub fn with_slip(self, slip: Slip) -> Self {
        Self { slip: Some(slip), ..self }
    }
}

impl Judge for GpuJudge {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn context(&self, segment: &Segment) -> Digest {
        self.promises.standing(segment).identity()
    }

    fn open(self: Arc<Self>, scene: Arc<Scene>) -> Result<Box<dyn SegmentJudge>, JudgeError> {
        Ok(Box::new(segment::OpenSegment::new(self, scene)?))
    }
}
