//! A judge whose adapters are on other machines. It says what they must be, and judges nothing.

use super::{Grain, Judge, JudgeError, Profile, SegmentJudge};
use crate::model::{BitName, Digest, Scene, Segment};
use std::sync::Arc;

pub struct Absent {
    profile: Profile,
    context: Box<dyn Fn(&Segment) -> Digest + Send + Sync>,
}

impl Absent {
    pub(super) fn new(
        backend: &str,
        version: Digest,
        bits: Vec<BitName>,
        context: impl Fn(&Segment) -> Digest + Send + Sync + 'static,
    ) -> Self {
        let (backend, adapter, grain) = (backend.into(), "workers".into(), Grain::Block(u32::MAX));
        Self { profile: Profile { backend, adapter, version, bits, grain, lanes: 1 }, context: Box::new(context) }
    }
}

impl Judge for Absent {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn context(&self, segment: &Segment) -> Digest {
        (self.context)(segment)
    }

    fn open(self: Arc<Self>, _: Arc<Scene>) -> Result<Box<dyn SegmentJudge>, JudgeError> {
        Err(JudgeError::Fatal("this judge's adapters are on its workers".into()))
    }
}
