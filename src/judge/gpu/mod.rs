//! The WGSL judge for the pool. docs/gpu.md says how it works.
//!
//! It gives the reference's verdicts, bit for bit, and shares none of its checks.

mod adapter;
mod audit;
mod batch;
mod card;
mod cards;
mod device;
mod fleet;
pub mod layout;
mod promised;
mod reduce;
mod segment;
mod source;
mod spent;
mod tables;
mod versions;

pub use adapter::{Adapter, adapters};
pub use batch::{Batches, Stages};
pub use card::{Gpu, Tuning, lock};
pub use cards::Cards;
pub use device::{Access, dispatch, unjudged};
pub use fleet::Fleet;
pub use reduce::Lane;
pub use source::{CANARY, Sets, batch, judge_source};
pub use spent::Spent;

use crate::judge::{Grain, Judge, JudgeError, Profile, SegmentJudge, absent::Absent};
use crate::model::{Digest, Scene, Segment};
use crate::pool::{MAX_SLOTS, Promises, bit_names, format::Geometry};
use card::Kernels;
use promised::{Ids, Promised};
use segment::OpenSegment;
use source::SETS;
use std::sync::Arc;

/// The room for the sets of slots of a large pool's walks. Every Vulkan device can bind this much.
const SCRATCH_BYTES: u32 = 1 << 27;
/// One batch runs while another is read back and a third is set up.
pub const LANES: usize = 3;

pub struct GpuJudge {
    gpu: Arc<Gpu>,
    kernels: Arc<Kernels>,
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
        let scratch_words = if sets == Sets::Wide { SETS * slots.div_ceil(u32::BITS) } else { 0 };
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
        Ok(Box::new(OpenSegment::new(self, scene)?))
    }
}
