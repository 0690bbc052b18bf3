//! One judge over several adapters. A block goes to the least busy, and to another if that one is lost.

use super::card::Gpu;
use super::device::unjudged;
use crate::model::{Block, Digest, PreparedSegment, Segment};
use crate::search::{Judge, JudgeError, JudgeOutput, Profile, SegmentJudge, Stop, WorkUnit};
use parking_lot::Mutex;
use std::sync::{Arc, OnceLock};

pub struct MultiGpuJudge {
    /// Never empty.
    members: Vec<Member>,
    /// How many blocks each member has in hand, over all segments.
    busy: Mutex<Vec<usize>>,
    profile: Profile,
}

struct Member {
    gpu: Arc<Gpu>,
    judge: Arc<dyn Judge>,
}

impl MultiGpuJudge {
    /// Leaves out the adapters that are already lost, and fails if that is all of them.
    pub fn of(
        gpus: &[Arc<Gpu>],
        judge_on: impl Fn(Arc<Gpu>) -> Result<Arc<dyn Judge>, JudgeError>,
    ) -> Result<Self, JudgeError> {
        let mut members = Vec::new();
        let mut loss = unjudged("there is no adapter");
        for gpu in gpus {
            match judge_on(gpu.clone()) {
                Ok(judge) => members.push(Member { gpu: gpu.clone(), judge }),
                Err(error) if gpu.device.is_broken() => loss = error,
                Err(error) => return Err(error),
            }
        }
        let profiles = || members.iter().map(|member| member.judge.profile());
        let states = |profile: &&Profile| if let WorkUnit::Block(states) = profile.unit { states } else { 1 };
        let smallest = profiles().min_by_key(states).ok_or(loss)?.clone();
        let profile = Profile { adapter: names(&members), lanes: profiles().map(|it| it.lanes).sum(), ..smallest };
        Ok(Self { busy: Mutex::new(vec![0; members.len()]), members, profile })
    }

    fn is_lost(&self, member: usize) -> bool {
        self.members[member].gpu.device.is_broken()
    }

    /// Runs `work` on a member, which is a lost one only if all are. That one gives its reason.
    fn with_member<T>(&self, work: impl Fn(usize) -> Result<T, JudgeError>) -> Result<T, JudgeError> {
        loop {
            let mut busy = self.busy.lock();
            let member = (0..busy.len()).min_by_key(|&member| (self.is_lost(member), busy[member])).unwrap_or(0);
            busy[member] += 1;
            drop(busy);
            let result = work(member);
            self.busy.lock()[member] -= 1;
            let another = self.is_lost(member) && (0..self.members.len()).any(|other| !self.is_lost(other));
            if !(another && matches!(result, Err(JudgeError::Unjudged(_)))) {
                return result;
            }
        }
    }
}

fn names(members: &[Member]) -> String {
    let mut names: Vec<_> = members.iter().map(|member| member.gpu.adapter.as_str()).collect();
    names.sort_unstable();
    let counted = |alike: &[&str]| match alike {
        [only] => (*only).to_owned(),
        _ => format!("{} x {}", alike.len(), alike[0]),
    };
    names.chunk_by(|one, other| one == other).map(counted).collect::<Vec<_>>().join(" and ")
}

impl Judge for MultiGpuJudge {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn context(&self, segment: &Segment) -> Digest {
        self.members[0].judge.context(segment)
    }

    fn open(self: Arc<Self>, prepared: Arc<PreparedSegment>) -> Result<Box<dyn SegmentJudge>, JudgeError> {
        let shared =
            MultiGpuSegment { opened: self.members.iter().map(|_| OnceLock::new()).collect(), fleet: self, prepared };
        // A segment that cannot be opened is unjudged whole, and not block by block.
        shared.fleet.with_member(|member| shared.on(member).map(drop))?;
        Ok(Box::new(shared))
    }
}

/// A segment, uploaded to each member when that first takes a block of it.
struct MultiGpuSegment {
    fleet: Arc<MultiGpuJudge>,
    prepared: Arc<PreparedSegment>,
    opened: Vec<OnceLock<Result<Box<dyn SegmentJudge>, JudgeError>>>,
}

impl MultiGpuSegment {
    fn on(&self, member: usize) -> Result<&dyn SegmentJudge, JudgeError> {
        let open = || self.fleet.members[member].judge.clone().open(self.prepared.clone());
        self.opened[member].get_or_init(open).as_deref().map_err(Clone::clone)
    }
}

impl SegmentJudge for MultiGpuSegment {
    fn judge(&self, block: &Block, stop: &Stop) -> Result<JudgeOutput, JudgeError> {
        self.fleet.with_member(|member| self.on(member)?.judge(block, stop))
    }
}
