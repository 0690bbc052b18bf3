//! Schedules: where a run departs from the usual order of its threads.
//!
//! Usually a thread runs until it waits, syncs, yields or has had its slice, and the next in order of creation follows.

use super::random::SeededRandom;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::fmt;

/// The default is the usual order throughout.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedule {
    /// One whose step never comes has no effect, so any part of a list is a schedule too.
    pub preemptions: Vec<Preemption>,
    /// From its first step on, it decides in place of the list.
    pub search: Option<RandomChoices>,
}

/// A thread is passed over when it would take a step. Those for one step apply in turn, each time that it comes up.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Preemption {
    /// Its lineage: `1.2` is the second thread or process that the first one made, under any schedule.
    pub thread: String,
    /// How many steps it has taken itself, so that dropping one preemption does not shift the rest.
    pub step: u64,
    pub action: PreemptionKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PreemptionKind {
    /// That thread runs, or if it cannot, the next that can.
    SwitchTo(String),
    /// It sleeps for so many microseconds of the run's clock, in which others' sleeps and time-outs may end.
    Stall(u64),
    /// In an exact machine: the step is taken, but its own code is stopped after so many instructions, and the next
    /// thread runs. The rest of that code is a step of its own.
    Instructions(u64),
    /// The same, after so many nanoseconds of the machine's clock.
    Nanoseconds(u64),
}

impl PreemptionKind {
    pub fn is_within_a_step(&self) -> bool {
        matches!(self, Self::Instructions(_) | Self::Nanoseconds(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RandomChoices {
    pub policy: Policy,
    pub seed: u64,
    /// An index among the run's steps.
    pub from_step: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    /// Now and then, any other thread runs.
    Random,
    /// The thread of the highest priority runs, and now and then it drops to the lowest.
    Priority,
    /// Now and then, a thread stalls for between 100 µs and 1 s.
    Stalls,
}

impl Schedule {
    pub fn of(preemptions: Vec<Preemption>) -> Self {
        Self { preemptions, search: None }
    }

    /// Consecutive seeds take the policies in turn.
    pub fn searching(seed: u64) -> Self {
        Self::fork(Vec::new(), 0, seed)
    }

    /// Keeps a run's steps before `from_step`, and varies the rest.
    pub fn fork(preemptions: Vec<Preemption>, from_step: u64, seed: u64) -> Self {
        let policy = [Policy::Random, Policy::Priority, Policy::Stalls][(seed % 3) as usize];
        Self { preemptions, search: Some(RandomChoices { policy, seed, from_step }) }
    }
}

impl fmt::Display for Preemption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "thread {} after {} of its steps ", self.thread, self.step)?;
        match &self.action {
            PreemptionKind::SwitchTo(other) => write!(f, "gives way to thread {other}"),
            PreemptionKind::Stall(microseconds) => write!(f, "stalls for {microseconds} µs"),
            PreemptionKind::Instructions(count) => write!(f, "is stopped {count} instructions into the next"),
            PreemptionKind::Nanoseconds(count) => write!(f, "is stopped {count} ns into the next"),
        }
    }
}

/// A choice that has to be made.
pub(super) struct Turn<'a> {
    pub run_step: u64,
    /// The thread that would usually run, and its own count of steps.
    pub usual: &'a str,
    pub step: u64,
    /// The others that can run.
    pub others: &'a [&'a str],
    /// The thread that has just given up its turn, and may be waiting for another by polling.
    pub polling: Option<&'a str>,
}

pub(super) struct Chooser {
    listed: FxHashMap<u64, Vec<(String, VecDeque<PreemptionKind>)>>,
    search: Option<RandomChoices>,
    dice: SeededRandom,
    /// The search acts at one step in so many. Seeds differ in it, since programs differ in length.
    rarity: u64,
    priorities: FxHashMap<String, i64>,
    lowest: i64,
}

impl Chooser {
    pub fn new(Schedule { preemptions, search }: Schedule) -> Self {
        let mut listed: FxHashMap<_, Vec<(String, VecDeque<_>)>> = FxHashMap::default();
        for Preemption { thread, step, action } in preemptions {
            let threads = listed.entry(step).or_default();
            match threads.iter_mut().find(|(known, _)| *known == thread) {
                Some((_, actions)) => actions.push_back(action),
                None => threads.push((thread, [action].into())),
            }
        }
        let mut dice = SeededRandom(search.map_or(0, |search| search.seed));
        let rarity = [3, 6, 12, 40, 150, 1000][dice.below(6) as usize];
        Self { listed, search, dice, rarity, priorities: FxHashMap::default(), lowest: 0 }
    }

    pub fn choose(&mut self, turn: &Turn) -> Option<PreemptionKind> {
        let Some(search) = self.search.filter(|search| turn.run_step >= search.from_step) else {
            let (_, actions) = self.listed.get_mut(&turn.step)?.iter_mut().find(|(thread, _)| thread == turn.usual)?;
            return actions.pop_front();
        };
        let acts = self.dice.below(self.rarity) == 0;
        match search.policy {
            Policy::Random if acts && !turn.others.is_empty() => {
                Some(PreemptionKind::SwitchTo(turn.others[self.dice.below(turn.others.len() as u64) as usize].into()))
            }
            Policy::Stalls if acts => Some(PreemptionKind::Stall(10u64.pow(2 + self.dice.below(5) as u32))),
            Policy::Priority => {
                for thread in turn.polling.into_iter().chain(acts.then_some(turn.usual)) {
                    self.lowest -= 1;
                    self.priorities.insert(thread.into(), self.lowest);
                }
                let mut priority = |thread: &&str| {
                    *self.priorities.entry((*thread).into()).or_insert_with(|| self.dice.below(1 << 32) as i64)
                };
                let highest = turn.others.iter().copied().chain([turn.usual]).max_by_key(&mut priority)?;
                (highest != turn.usual).then(|| PreemptionKind::SwitchTo(highest.into()))
            }
            Policy::Random | Policy::Stalls => None,
        }
    }
}
