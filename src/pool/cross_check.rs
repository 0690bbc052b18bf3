//! Judges every state by two methods. A verdict stands only where both give it, whole.

use crate::model::{Block, Diagram, Digest, Leaf, PreparedSegment, Segment, decimal};
use crate::search::{Judge, JudgeError, JudgeOutput, Profile, SegmentJudge, Stop, keep_cross_checked};
use std::sync::{Arc, OnceLock};

pub struct CrossCheck {
    first: Arc<dyn Judge>,
    second: Arc<dyn Judge>,
    profile: Profile,
}

struct CrossCheckedSegment {
    prepared: Arc<PreparedSegment>,
    first: Box<dyn SegmentJudge>,
    second: Box<dyn SegmentJudge>,
    /// The second judge's verdicts on the whole segment.
    opinion: OnceLock<Result<Diagram, JudgeError>>,
    judge: Arc<CrossCheck>,
}

impl CrossCheck {
    /// `first` enumerates, and `second` settles a whole segment at once.
    pub fn new(first: Arc<dyn Judge>, second: Arc<dyn Judge>) -> Self {
        let version = Digest::of(&(first.profile().version, second.profile().version));
        Self { profile: Profile { version, ..first.profile().clone() }, first, second }
    }

    fn describe(&self, leaf: &Leaf) -> String {
        let Some(verdict) = leaf.verdict() else { return "nothing".into() };
        let names = self.profile.names(verdict.bits);
        format!("({}; {}; bits [{}])", verdict.recoveries[0], verdict.recoveries[1], names.join(", "))
    }
}

impl Judge for CrossCheck {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn context(&self, segment: &Segment) -> Digest {
        Digest::of(&(self.first.context(segment), self.second.context(segment)))
    }

    fn open(self: Arc<Self>, prepared: Arc<PreparedSegment>) -> Result<Box<dyn SegmentJudge>, JudgeError> {
        let (first, second) = (self.first.clone().open(prepared.clone())?, self.second.clone().open(prepared.clone())?);
        Ok(Box::new(CrossCheckedSegment { prepared, first, second, opinion: OnceLock::new(), judge: self }))
    }
}

impl SegmentJudge for CrossCheckedSegment {
    fn judge(&self, block: &Block, stop: &Stop) -> Result<JudgeOutput, JudgeError> {
        let opinion = self.opinion.get_or_init(|| Ok(self.second.judge(block, stop)?.verdicts));
        let opinion = opinion.as_ref().map_err(Clone::clone)?;
        let mut judged = self.first.judge(block, stop)?;
        let verdicts_alone =
            |diagram: &Diagram| diagram.mapped(|leaf| leaf.verdict().map_or(Leaf::Open, |it| Leaf::Judged(*it)));
        if let Some(mask) = verdicts_alone(&judged.verdicts).first_difference(&verdicts_alone(opinion)) {
            let state = decimal::grouped(&(self.prepared.radices.offset(&mask) + &self.prepared.segment().first));
            let [first, second] = [&judged.verdicts, opinion].map(|diagram| self.judge.describe(diagram.get(&mask)));
            let problem =
                format!("the cross-check fails at state {state}: enumeration gives {first}, and classes {second}");
            return Err(JudgeError::Fatal(problem));
        }
        keep_cross_checked(&mut judged.verdicts, opinion);
        Ok(judged)
    }
}
