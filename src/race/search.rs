//! Plays many schedules, counts their outcomes, and shrinks a failure.

use super::divergence::is_stop;
use super::lanes;
use super::shrink::fewest;
use crate::log::OrLog;
use crate::record::program::{PreparedProgram, ProgramError, RecordedRun};
use crate::scheduler::{Ending, Preemption, PreemptionKind, RunOptions, Schedule};
use crate::search::Stop;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

/// Shrinking can stick at two preemptions where another failure gives one, so it starts from several.
const FAILURES_SHRUNK: usize = 6;

const FEW_PREEMPTIONS: usize = 6;
const LONG_STALL: PreemptionKind = PreemptionKind::Stall(1_000_000);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ScheduleOutcome {
    Passed,
    /// Neither a pass nor a failure, for this reason.
    Unjudged(String),
    /// In any other way than by exiting 0.
    Ended(Ending),
    /// A crash could leave a red state.
    Red,
    /// The judge fails on what the program leaves, with no crash.
    Rejected,
    /// A build leaves other files than usual: these, in words.
    Differs(String),
}

/// Judges the stream of a run that exited 0.
pub type CrashTest<'a> = dyn Fn(&RecordedRun) -> ScheduleOutcome + Sync + 'a;

/// A schedule, and what came of it.
#[derive(Clone, Debug)]
pub struct TriedSchedule {
    pub preemptions: Vec<Preemption>,
    pub outcome: ScheduleOutcome,
}

#[derive(Debug, Default)]
pub struct Progress {
    pub schedules: AtomicU64,
    pub failing: AtomicU64,
    pub shrinks: AtomicU64,
}

pub struct Race<'a> {
    pub stage: &'a PreparedProgram,
    pub options: RunOptions,
    /// Every schedule starts with these, and varies only from `from_step` on.
    pub kept: Vec<Preemption>,
    pub from_step: u64,
    pub jobs: usize,
    pub crash_test: &'a CrashTest<'a>,
    pub progress: &'a Progress,
    pub stop: &'a Stop,
}

#[derive(Clone, Debug, Default)]
pub struct OutcomeCounts {
    pub endings: Vec<(ScheduleOutcome, u64)>,
    traces: FxHashSet<[u8; 32]>,
    /// Those with the fewest preemptions, each with its number in the search.
    failing: Vec<(u64, TriedSchedule)>,
    passing: Option<(u64, TriedSchedule)>,
}

pub struct Shrunk {
    pub tried: TriedSchedule,
    /// Without any one of its preemptions it has another outcome.
    pub is_least: bool,
}

impl ScheduleOutcome {
    pub fn is_failure(&self) -> bool {
        !matches!(self, Self::Passed | Self::Unjudged(_))
    }

    /// Each such run takes as long as the limit that ended it.
    pub fn is_slow(&self) -> bool {
        matches!(self, Self::Ended(Ending::Spin | Ending::Endless))
    }
}

/// It follows the words "the program".
impl fmt::Display for ScheduleOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passed => f.write_str("passes"),
            Self::Unjudged(why) => write!(f, "is unjudged: {why}"),
            Self::Ended(ending) => ending.fmt(f),
            Self::Red => f.write_str("has a red crash state"),
            Self::Rejected => f.write_str("fails the judge with no crash"),
            Self::Differs(files) => write!(f, "builds another {files}"),
        }
    }
}

impl OutcomeCounts {
    pub fn count(&self, wanted: impl Fn(&ScheduleOutcome) -> bool) -> u64 {
        self.endings.iter().filter(|(outcome, _)| wanted(outcome)).map(|(_, count)| count).sum()
    }

    /// How many different traces there were.
    pub fn distinct(&self) -> usize {
        self.traces.len()
    }

    /// The first schedule is number 0.
    pub fn add(&mut self, number: u64, played: Option<RecordedRun>, outcome: ScheduleOutcome) {
        match self.endings.iter_mut().find(|(known, _)| *known == outcome) {
            Some((_, count)) => *count += 1,
            None => self.endings.push((outcome.clone(), 1)),
        }
        self.endings.sort_by_cached_key(|(outcome, count)| (u64::MAX - count, outcome.to_string()));
        let Some(RecordedRun { run, .. }) = played else { return };
        self.traces.insert(run.trace.0);
        let rank = |(number, tried): &(u64, TriedSchedule)| (tried.preemptions.len(), *number);
        let new = (number, TriedSchedule { preemptions: run.preemptions, outcome });
        if new.1.outcome.is_failure() {
            self.failing.push(new);
            self.failing.sort_by_key(rank);
            self.failing.dedup_by(|one, other| one.1.preemptions == other.1.preemptions);
            self.failing.truncate(FAILURES_SHRUNK);
        } else if new.1.outcome == ScheduleOutcome::Passed {
            self.passing = self.passing.take().into_iter().chain([new]).min_by_key(rank);
        }
    }
}

impl Race<'_> {
    /// Keeps no steps and no stacks, which only a run that is looked at needs.
    pub fn play(&self, schedule: &Schedule) -> Result<RecordedRun, ProgramError> {
        let options = RunOptions { steps: false, stacks: false, ..self.options.clone() };
        self.stage.play(schedule, &options, &|| self.stop.requested())
    }

    pub fn outcome(&self, played: &RecordedRun) -> ScheduleOutcome {
        if !played.run.passed() {
            return ScheduleOutcome::Ended(played.run.ending);
        }
        match (self.crash_test)(played) {
            ScheduleOutcome::Passed => {
                let doubt = self.stage.doubt(&played.run, &self.options, &|| self.stop.requested());
                doubt.map_or(ScheduleOutcome::Passed, ScheduleOutcome::Unjudged)
            }
            outcome => outcome,
        }
    }

    /// Adds schedules 1 up to `schedules` to a census that has schedule 0. It ends early at a stop, at the
    /// deadline, at a failure that is slow to repeat, and with `fail_fast` at any failure.
    pub fn search(
        &self,
        census: OutcomeCounts,
        schedules: u64,
        seed: u32,
        until: (Option<Instant>, bool),
    ) -> OutcomeCounts {
        let (deadline, fail_fast) = until;
        let census = Mutex::new(census);
        let lock = || census.lock();
        lanes::first(schedules.saturating_sub(1), self.jobs, |at| {
            let enough = lock().count(|outcome| outcome.is_slow() || fail_fast && outcome.is_failure()) > 0;
            if enough || self.stop.requested() || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Some(());
            }
            let schedule = Schedule::fork(self.kept.clone(), self.from_step, (u64::from(seed) << 32).wrapping_add(at));
            let (outcome, played) = match self.play(&schedule) {
                Ok(played) => (self.outcome(&played), Some(played)),
                Err(error) if is_stop(&error) => return Some(()),
                Err(error) => (ScheduleOutcome::Unjudged(error.to_string()), None),
            };
            let mut census = lock();
            census.add(at + 1, played, outcome);
            self.progress.schedules.store(census.count(|_| true), Ordering::Relaxed);
            self.progress.failing.store(census.count(ScheduleOutcome::is_failure), Ordering::Relaxed);
            None
        });
        std::mem::take(&mut lock())
    }

    /// Plays one more schedule, and counts it unless it passes.
    pub fn retry(&self, census: &mut OutcomeCounts, preemptions: Vec<Preemption>) {
        let (outcome, played) = match self.play(&Schedule::of(preemptions)) {
            Ok(played) => (self.outcome(&played), Some(played)),
            Err(error) => (ScheduleOutcome::Unjudged(error.to_string()), None),
        };
        if outcome != ScheduleOutcome::Passed {
            census.add(census.count(|_| true), played, outcome);
        }
    }

    /// The failure with the fewest preemptions that shrinking reaches.
    pub fn failing(&self, census: &OutcomeCounts) -> Option<Shrunk> {
        let mut best: Option<Shrunk> = None;
        for (_, tried) in &census.failing {
            let length = |shrunk: &Shrunk| shrunk.tried.preemptions.len();
            if best.as_ref().is_some_and(|best| length(best) <= self.kept.len() + 1 || tried.outcome.is_slow()) {
                break;
            }
            best = best.into_iter().chain([self.shrink(tried)]).min_by_key(length);
        }
        best
    }

    /// A passing schedule, as like the failing one as can be found.
    pub fn passing(&self, census: &OutcomeCounts, failing: Option<&TriedSchedule>) -> Option<TriedSchedule> {
        let varied = failing.filter(|tried| tried.preemptions.len() > self.kept.len() + 1);
        let nearest =
            varied.and_then(|tried| self.attempt(tried.preemptions.split_last()?.1.into(), &ScheduleOutcome::Passed));
        let nearest = nearest.map(|preemptions| TriedSchedule { preemptions, outcome: ScheduleOutcome::Passed });
        nearest.or_else(|| census.passing.as_ref().map(|(_, tried)| self.shrink(tried).tried))
    }

    fn shrink(&self, TriedSchedule { preemptions, outcome }: &TriedSchedule) -> Shrunk {
        let (kept, varied) = preemptions.split_at(self.kept.len().min(preemptions.len()));
        let (varied, is_least) = fewest(varied.into(), self.jobs, |part| {
            Some(self.attempt([kept, &part].concat(), outcome)?.strip_prefix(kept)?.into())
        });
        let varied = self.single(kept, &varied, outcome).unwrap_or(varied);
        let tried = TriedSchedule { preemptions: [kept, &varied].concat(), outcome: outcome.clone() };
        Shrunk { tried, is_least: is_least && !self.stop.requested() }
    }

    /// Several preemptions that are all needed may only serve to hold one thread back, which one can do alone.
    fn single(&self, kept: &[Preemption], varied: &[Preemption], wanted: &ScheduleOutcome) -> Option<Vec<Preemption>> {
        let few = Some(varied).filter(|varied| (2..=FEW_PREEMPTIONS).contains(&varied.len()))?;
        let actions = few.iter().map(|preemption| preemption.action.clone()).chain([LONG_STALL]);
        let at_each =
            |action: PreemptionKind| few.iter().map(move |it| Preemption { action: action.clone(), ..it.clone() });
        let singles: Vec<_> = actions.flat_map(at_each).collect();
        lanes::first(singles.len() as u64, self.jobs, |at| {
            Some(self.attempt([kept, &singles[at as usize..][..1]].concat(), wanted)?.strip_prefix(kept)?.into())
        })
    }

    /// The preemptions that had an effect, if the schedule has that outcome.
    fn attempt(&self, preemptions: Vec<Preemption>, wanted: &ScheduleOutcome) -> Option<Vec<Preemption>> {
        if self.stop.requested() {
            return None;
        }
        self.progress.shrinks.fetch_add(1, Ordering::Relaxed);
        let played = self.play(&Schedule::of(preemptions)).or_log("play a schedule")?;
        let has_it = match wanted {
            ScheduleOutcome::Ended(ending) => played.run.ending == *ending,
            _ => self.outcome(&played) == *wanted,
        };
        has_it.then_some(played.run.preemptions)
    }
}
