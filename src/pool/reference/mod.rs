//! The CPU reference judge of the pool. It runs the pool's own recovery on a state's bytes.
//!
//! A verdict is the join of small checks (`check`). They run state by state, or each over its own
//! classes (`classes`), and both ways give the same verdicts.

mod check;
mod classes;
mod disk;
mod journal;
mod mount;
mod units;
mod version;
mod walk;

use crate::model::{Block, Diagram, Digest, Leaf, PreparedSegment, Segment, Verdict};
use crate::pool::{Promises, bit_names};
use crate::search::{Judge, JudgeError, JudgeOutput, Profile, SegmentJudge, Stop, WorkUnit};
use disk::{Assembled, Disk, MaskedDisk};
use std::sync::Arc;

/// A state costs about as much as the pool has slots, so a block is this many slots' worth of states.
const BLOCK_SLOTS: u32 = 1 << 17;

/// Judges one state from its assembled image.
pub fn judge_state(prepared: &PreparedSegment, promises: &Promises, mask: &[u32]) -> Verdict {
    check::judge(&Assembled::new(promises.geometry, &prepared.image(mask)), promises.standing(prepared.segment()))
}

pub struct ReferenceJudge {
    promises: Arc<Promises>,
    profile: Profile,
}

impl ReferenceJudge {
    pub fn new(promises: Arc<Promises>, by_classes: bool, threads: usize) -> Self {
        let lanes = threads.max(1);
        let block_states = (BLOCK_SLOTS / promises.geometry.slots).clamp(1, 1024);
        let profile = Profile {
            backend: "reference".into(),
            adapter: format!("{lanes} CPU thread{}", if lanes == 1 { "" } else { "s" }),
            version: Digest::of(&("reference", env!("TEARLINE_POOL_SOURCE"), by_classes)),
            bits: bit_names(),
            unit: if by_classes { WorkUnit::Segment } else { WorkUnit::Block(block_states) },
            lanes,
        };
        Self { promises, profile }
    }
}

impl Judge for ReferenceJudge {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn context(&self, segment: &Segment) -> Digest {
        self.promises.standing(segment).identity()
    }

    fn open(self: Arc<Self>, prepared: Arc<PreparedSegment>) -> Result<Box<dyn SegmentJudge>, JudgeError> {
        Ok(Box::new(ReferenceSegment { disk: Disk::new(self.promises.geometry, &prepared), prepared, reference: self }))
    }
}

struct ReferenceSegment {
    reference: Arc<ReferenceJudge>,
    prepared: Arc<PreparedSegment>,
    disk: Disk,
}

impl SegmentJudge for ReferenceSegment {
    fn judge(&self, block: &Block, stop: &Stop) -> Result<JudgeOutput, JudgeError> {
        let radices = &self.prepared.radices;
        let standing = self.reference.promises.standing(self.prepared.segment());
        if self.reference.profile.unit == WorkUnit::Segment {
            return classes::settle(&self.disk, radices, standing, stop);
        }
        let mut view = MaskedDisk::new(&self.disk);
        let mut mask = block.first.clone();
        let mut executions = 0;
        let verdicts = Diagram::of_block(radices, block, |diagram| {
            let leaf = |_| {
                if stop.requested() {
                    return diagram.leaf(Leaf::Open);
                }
                view.show(&mask);
                radices.step(&mut mask, 0);
                executions += 1;
                diagram.leaf(Leaf::Judged(check::judge(&view, standing)))
            };
            let leaves = (0..block.states).map(leaf).collect();
            diagram.fold(0, leaves)
        });
        Ok(JudgeOutput::new(verdicts, executions))
    }
}
