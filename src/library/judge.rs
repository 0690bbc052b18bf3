//! Gives the class engine the verdict of a state, and with it that of the state's class.

use super::closures::Purpose;
use super::course::{Course, State};
use super::hunt::{Trouble, hunt};
use super::promises::bit_names;
use crate::model::{Bits, Block, Cube, Diagram, Digest, Leaf, Observation, PreparedSegment, Query, Segment, Verdict};
use crate::search::{Judge, JudgeError, JudgeOutput, NamedQuery, Profile, Resolver, SegmentJudge, Stop, WorkUnit};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// The search goes on this long after its first red state, for other findings.
const AFTER_RED: Duration = Duration::from_secs(2);

/// An execution that is quicker than this costs less than finding its class.
const QUICK: Duration = Duration::from_micros(30);

/// Where such a one has a class to itself, up to this many states around it are simply run.
const NEIGHBOURS: u32 = 256;

pub(super) struct ClosureJudge {
    course: Course,
    profile: Profile,
    /// Set if it judges the recovery from each state, and not the state. It takes the first trouble with one.
    pub of_recoveries: Option<Mutex<Option<Trouble>>>,
    red_since: OnceLock<Instant>,
    /// Some execution has asked about what the stream changes.
    pub has_looked: AtomicBool,
}

struct ClosureSegment {
    judge: Arc<ClosureJudge>,
    prepared: Arc<PreparedSegment>,
    resolver: Resolver,
}

impl ClosureJudge {
    pub fn new(course: Course, of_recoveries: bool) -> Arc<Self> {
        // A state whose recovery is being judged has taken a lane already.
        let lanes = if course.gathered.is_some() { 1 } else { course.closures().options.jobs };
        let (backend, adapter) = ("closure".into(), "the test's own process".into());
        let version = Digest([0; 32]);
        Arc::new(Self {
            course,
            profile: Profile { backend, adapter, version, bits: bit_names(), unit: WorkUnit::Class, lanes },
            of_recoveries: of_recoveries.then(Mutex::default),
            red_since: OnceLock::new(),
            has_looked: false.into(),
        })
    }
}

impl Judge for ClosureJudge {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    /// Its verdicts are kept in no store that outlasts it.
    fn context(&self, _: &Segment) -> Digest {
        self.profile.version
    }

    fn open(self: Arc<Self>, prepared: Arc<PreparedSegment>) -> Result<Box<dyn SegmentJudge>, JudgeError> {
        Ok(Box::new(ClosureSegment { judge: self, resolver: Resolver::new(prepared.clone()), prepared }))
    }
}

impl SegmentJudge for ClosureSegment {
    fn judge(&self, block: &Block, stop: &Stop) -> Result<JudgeOutput, JudgeError> {
        let state = State { prepared: &self.prepared, mask: &block.first };
        if let Some(first_trouble) = &self.judge.of_recoveries {
            return self.judge_recovery(&state, stop).map_err(|trouble| {
                first_trouble.lock().get_or_insert(trouble);
                JudgeError::Fatal("a recovery does not pass".into())
            });
        }
        let judged = self.judge_class(&state);
        if judged.verdicts.leaves().any(Leaf::is_red) {
            self.judge.red_since.get_or_init(Instant::now);
        }
        if self.judge.red_since.get().is_some_and(|since| since.elapsed() > AFTER_RED) {
            stop.request();
        }
        Ok(judged)
    }
}

impl ClosureSegment {
    fn judge_class(&self, state: &State) -> JudgeOutput {
        let (course, radices, marks) = (&self.judge.course, &self.prepared.radices, self.prepared.segment().marks);
        let started = Instant::now();
        let judged = course.judge(state, marks, Purpose::Verdict);
        let is_quick = started.elapsed() < QUICK;
        let mut asks_for_marks = asks_for_marks(&judged.execution.queries);
        let mut output = self.class_of(state.mask, &judged.execution.queries, judged.leaf);

        let is_alone = || Cube::of(&output.observations).count(radices) == 1u32.into();
        if is_quick && course.bound.depth.is_none() && is_alone() {
            let Block { mut first, free_digits, .. } = radices.block_around(state.mask.into(), NEIGHBOURS);
            let block = radices.block_around(first.clone(), NEIGHBOURS);
            output.observations = Observation::exactly(radices, &first).split_off(free_digits);
            output.verdicts = Diagram::of_block(radices, &block, |diagram| {
                let leaves = (0..radices[..free_digits].iter().product::<u32>()).map(|_| {
                    let judged =
                        course.judge(&State { prepared: &self.prepared, mask: &first }, marks, Purpose::Verdict);
                    asks_for_marks |= self::asks_for_marks(&judged.execution.queries);
                    radices.step(&mut first, 0);
                    diagram.leaf(judged.leaf)
                });
                let leaves = leaves.collect();
                diagram.fold(0, leaves)
            });
        }

        let first = State { prepared: &self.prepared, mask: &vec![0; radices.len()] };
        if asks_for_marks
            && output.verdicts.get(first.mask).verdict().is_some_and(|verdict| !verdict.is_red())
            && let Some(earlier) = course.judge_earlier(&first, Purpose::Verdict)
        {
            let class = std::mem::replace(&mut output.verdicts, Diagram::of_state(radices, first.mask, earlier.leaf));
            output.verdicts.fill(&class);
        }
        output
    }

    /// The class is that of all that was asked, in the recovery and in every state that a crash leaves of it.
    fn judge_recovery(&self, state: &State, stop: &Stop) -> Result<JudgeOutput, Trouble> {
        let queries = self.hunt_recovery(state, None, stop)?;
        let output = self.class_of(state.mask, &queries, Leaf::Judged(Verdict::of_bits(Bits::NONE)));
        let first = State { prepared: &self.prepared, mask: &vec![0; state.mask.len()] };
        if asks_for_marks(&queries) && *output.verdicts.get(first.mask) != Leaf::Open {
            for marks in self.judge.course.earlier_marks(&first) {
                self.hunt_recovery(&first, Some(marks), stop)?;
            }
        }
        Ok(output)
    }

    /// Gives all that was asked.
    fn hunt_recovery(
        &self,
        state: &State,
        earlier_marks: Option<usize>,
        stop: &Stop,
    ) -> Result<Vec<NamedQuery>, Trouble> {
        let course = &self.judge.course;
        let (sequel, mut queries) = course.after_power_cut(state, earlier_marks)?;
        if let Some(sequel) = sequel {
            hunt(&sequel, stop)?;
            queries.extend(sequel.gathered.iter().flat_map(|gathered| std::mem::take(&mut gathered.lock().queries)));
            course.gather(&queries);
        }
        Ok(queries)
    }

    fn class_of(&self, mask: &[u32], queries: &[NamedQuery], leaf: Leaf) -> JudgeOutput {
        let queries = self.judge.course.varying.narrow(queries);
        if queries.iter().any(|(query, _)| *query != Query::Marks) {
            self.judge.has_looked.store(true, Ordering::Relaxed);
        }
        let observations: Vec<_> = queries.iter().flat_map(|(query, _)| self.resolver.observe(mask, query)).collect();
        let verdicts = Diagram::of_cube(&self.prepared.radices, &Cube::of(&observations), leaf);
        assert_ne!(*verdicts.get(mask), Leaf::Open, "a class holds the state that was run");
        JudgeOutput { observations, ..JudgeOutput::new(verdicts, 1) }
    }
}

fn asks_for_marks(queries: &[NamedQuery]) -> bool {
    queries.iter().any(|(query, _)| *query == Query::Marks)
}
