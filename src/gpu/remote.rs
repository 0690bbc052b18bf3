//! A judge whose adapters are on other machines. It says what they must be, and judges nothing.

use crate::model::{BitName, Digest, PreparedSegment, Segment};
use crate::search::{Judge, JudgeError, Profile, SegmentJudge, WorkUnit};
use std::sync::Arc;

pub struct RemoteJudge {
    profile: Profile,
    context: Box<dyn Fn(&Segment) -> Digest + Send + Sync>,
}

impl RemoteJudge {
    pub fn new(
        backend: &str,
        version: Digest,
        bits: Vec<BitName>,
        context: impl Fn(&Segment) -> Digest + Send + Sync + 'static,
    ) -> Self {
        let (backend, adapter) = (backend.into(), "workers".into());
        let unit = WorkUnit::Block(u32::MAX);
        Self { profile: Profile { backend, adapter, version, bits, unit, lanes: 1 }, context: Box::new(context) }
    }
}

impl Judge for RemoteJudge {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn context(&self, segment: &Segment) -> Digest {
        (self.context)(segment)
    }

    fn open(self: Arc<Self>, _: Arc<PreparedSegment>) -> Result<Box<dyn SegmentJudge>, JudgeError> {
        Err(JudgeError::Fatal("this judge's adapters are on its workers".into()))
    }
}
