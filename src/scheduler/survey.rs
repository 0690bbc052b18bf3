//! Notes where a run in an exact machine could be preempted, and makes schedules from that.
//!
//! Most races of memory show the first time that a thread comes to their instructions. So each instruction that is new
//! to a thread is tried in turn, and a long computation is also cut at moments chosen by chance.

use super::random::SeededRandom;
use super::schedule::{Preemption, PreemptionKind};
use super::thread::{On, Thread};
use super::{Scheduler, StreamHandler};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;

/// A single step costs thousands of instructions. So many are taken in a run, in a step, and in a row in known code.
const IN_A_RUN: u64 = 15_000;
const IN_A_STEP: u64 = 1000;
const IN_KNOWN_CODE: u32 = 80;

/// With addresses not random, the program is below this and its libraries above.
const LIBRARIES: u64 = 0x7000_0000_0000;

/// In less, the kernel's own part is too large for a moment to be likely to lie in the program's.
const LONG_NANOSECONDS: u64 = 400_000;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    /// The machine's clock has stopped a thread, so the run is sure to repeat only from the same snapshot.
    pub is_timed: bool,
    steps: Vec<SurveyedStep>,
}

/// One before or in which another thread could run.
#[derive(Debug, Serialize, Deserialize)]
struct SurveyedStep {
    thread: String,
    step: u64,
    can_give_way: bool,
    /// After how many instructions it comes to each new one, and whether that is the program's own.
    places: Vec<(u64, bool)>,
    nanoseconds: u64,
}

pub(super) struct Surveyor {
    from: u64,
    survey: Arc<Mutex<Survey>>,
    known: FxHashSet<(usize, u64)>,
    left: u64,
    /// The step in hand, whether its own code counts, and how far that has come in all and through known code.
    step: Option<SurveyedStep>,
    has_rival: bool,
    taken: u64,
    in_known_code: u32,
}

impl Surveyor {
    pub fn new(from: u64, survey: Arc<Mutex<Survey>>) -> Self {
        Self {
            from,
            survey,
            known: FxHashSet::default(),
            left: IN_A_RUN,
            step: None,
            has_rival: false,
            taken: 0,
            in_known_code: 0,
        }
    }

    /// How many single steps to take at most.
    pub fn start_own_code(&mut self, has_rival: bool) -> u64 {
        (self.has_rival, self.taken, self.in_known_code) = (has_rival && self.step.is_some(), 0, 0);
        if self.has_rival { IN_A_STEP.min(self.left) } else { 0 }
    }

    /// Says whether more single steps are worth taking.
    pub fn stands_at(&mut self, thread: usize, address: u64) -> bool {
        (self.taken, self.left) = (self.taken + 1, self.left.saturating_sub(1));
        self.in_known_code += 1;
        if let Some(step) = self.step.as_mut().filter(|_| self.known.insert((thread, address))) {
            step.places.push((self.taken, address < LIBRARIES));
            self.in_known_code = 0;
        }
        self.in_known_code < IN_KNOWN_CODE
    }

    pub fn has_taken(&mut self, time: Duration) {
        self.step.iter_mut().filter(|_| self.has_rival).for_each(|step| step.nanoseconds = time.as_nanos() as u64);
    }

    fn end_step(&mut self) {
        let is_of_use = |step: &SurveyedStep| step.can_give_way || step.nanoseconds > 0 || !step.places.is_empty();
        self.survey.lock().steps.extend(self.step.take().filter(is_of_use));
    }
}

impl<H: StreamHandler> Scheduler<H> {
    /// Whether another thread could run if this one were held back.
    pub(super) fn has_rival(&self, index: usize) -> bool {
        let could_run = |other: &Thread<_>| {
            other.has_a_step()
                || other.wait().is_some_and(|wait| {
                    let is_for_child = matches!(wait.call.number, libc::SYS_wait4 | libc::SYS_waitid);
                    wait.deadline.is_some() || matches!(wait.on, On::Retry { .. }) && !is_for_child
                })
        };
        self.interrupts.is_some() && self.living.iter().any(|other| *other != index && could_run(&self.threads[*other]))
    }

    /// A thread is about to take a step. The own code of the one before a fork's first is still open to change.
    pub(super) fn survey_step(&mut self, index: usize) {
        let has_rival = self.has_rival(index);
        let Some(surveyor) = self.interrupts.as_mut().and_then(|it| it.surveyor.as_mut()) else { return };
        let (Thread { lineage, steps, .. }, at) = (&self.threads[index], self.journal.count);
        surveyor.end_step();
        surveyor.step = (at + 1 >= surveyor.from).then(|| SurveyedStep {
            thread: lineage.clone(),
            step: *steps,
            can_give_way: has_rival && at >= surveyor.from,
            places: Vec::new(),
            nanoseconds: 0,
        });
    }
}

impl SurveyedStep {
    fn with(&self, action: PreemptionKind) -> Preemption {
        Preemption { thread: self.thread.clone(), step: self.step, action }
    }
}

impl Survey {
    /// The lower half of `seed` counts the schedules of one search.
    pub fn schedule(&self, seed: u64) -> Vec<Preemption> {
        let (mut dice, number) = (SeededRandom(seed), (seed & u64::from(u32::MAX)) as usize);
        let mut own = self.places(true);
        let mut order = SeededRandom(seed >> 32);
        own.sort_by_cached_key(|_| order.next());
        let any = |mut all: Vec<Preemption>, dice: &mut SeededRandom| {
            (!all.is_empty()).then(|| all.swap_remove(dice.below(all.len() as u64) as usize))
        };
        let (first, more) = match number % 8 {
            0 | 2 | 4 | 6 if number / 2 < own.len() => return vec![own.swap_remove(number / 2)],
            1 => (self.at_a_call(&mut dice), 0),
            3 => (any(self.places(false), &mut dice), 0),
            5 => (self.at_a_call(&mut dice), 1 + dice.below(4)),
            7 => (self.at_a_moment(&mut dice), 0),
            _ => (any(own.clone(), &mut dice), 1 + dice.below(2)),
        };
        let mut schedule = Vec::from_iter(first.or_else(|| self.at_a_call(&mut dice)));
        for _ in 0..more {
            schedule.extend(if dice.below(3) == 0 { any(own.clone(), &mut dice) } else { self.at_a_call(&mut dice) });
        }
        // The others may first have to wait for a time-out, as for Python's lock.
        if let Some(first) = schedule.first().filter(|it| it.action.is_within_a_step() && dice.below(2) == 0) {
            schedule.push(Preemption { step: first.step + 1, action: stall(&mut dice), ..first.clone() });
        }
        schedule
    }

    fn places(&self, are_own: bool) -> Vec<Preemption> {
        let of_step = |step: &SurveyedStep| {
            let counts = step.places.iter().filter(|(_, is_own)| *is_own == are_own);
            Vec::from_iter(counts.map(|(count, _)| step.with(PreemptionKind::Instructions(*count))))
        };
        self.steps.iter().flat_map(of_step).collect()
    }

    fn at_a_call(&self, dice: &mut SeededRandom) -> Option<Preemption> {
        let steps: Vec<_> = self.steps.iter().filter(|step| step.can_give_way).collect();
        let mut any = || steps.get(dice.below(steps.len().max(1) as u64) as usize);
        let (step, other) = (any()?, any()?);
        Some(step.with(if dice.below(3) == 0 { stall(dice) } else { PreemptionKind::SwitchTo(other.thread.clone()) }))
    }

    /// Each nanosecond of the long steps is as likely as any other.
    fn at_a_moment(&self, dice: &mut SeededRandom) -> Option<Preemption> {
        let long = || self.steps.iter().filter(|step| step.nanoseconds >= LONG_NANOSECONDS);
        let mut moment = dice.below(long().map(|step| step.nanoseconds).sum::<u64>().max(1));
        for step in long() {
            match moment.checked_sub(step.nanoseconds) {
                Some(rest) => moment = rest,
                None => return Some(step.with(PreemptionKind::Nanoseconds(moment + 1))),
            }
        }
        None
    }
}

fn stall(dice: &mut SeededRandom) -> PreemptionKind {
    PreemptionKind::Stall(10u64.pow(2 + dice.below(5) as u32))
}
