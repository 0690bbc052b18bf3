//! What the scheduler knows of one thread.

use super::clock::RunTime;
use super::futex::Waiter;
use super::random::SeededRandom;
use crate::model::{Digest, SiteId};
use crate::ptrace::{Call, Task};
use std::time::Duration;

pub(super) struct Thread<Pending> {
    pub task: Task,
    /// The index of its process's first thread, whose task names the process.
    pub process: usize,
    /// Its id as the program knows it. The first thread's is not needed.
    pub inner_id: i64,
    pub lineage: String,
    pub name: String,
    pub children: u32,
    pub steps: u64,
    pub wakes: u64,
    /// The length of the slices that it has used up since its last call.
    pub computed: Duration,
    pub state: State,
    pub stalled_until: RunTime,
    /// Its own random bytes, which no other thread's use can shift.
    pub dice: SeededRandom,
    /// What the handler is yet to hear the end of.
    pub pending: Option<(Call, Pending)>,
    /// Where it makes its present call.
    pub site: Option<SiteId>,
}

#[derive(Clone, Copy)]
pub(super) enum State {
    New,
    /// At the entry of a call.
    Calling(Call),
    /// At the exit of a call, which is to give this.
    Returning(Call, i64),
    Running,
    /// It has been stopped in its own code.
    Interrupted,
    Waiting(Wait),
    /// A process's first thread has ended, and cannot be reaped before the others.
    Zombie,
    Dead,
}

#[derive(Clone, Copy)]
pub(super) struct Wait {
    pub call: Call,
    pub on: On,
    pub deadline: Option<RunTime>,
}

/// For the first three, the thread stands at the exit of an interrupted call.
#[derive(Clone, Copy)]
pub(super) enum On {
    /// Only a signal or the deadline.
    Time,
    Futex(Waiter),
    /// The call is tried again when something may have changed. It has moved so many bytes already.
    Retry {
        done: u64,
    },
    /// It really sleeps in the call, since its partner has to find it there.
    Partner,
    /// It has called `vfork`, and that thread has its memory.
    Child(usize),
}

impl<Pending> Thread<Pending> {
    pub fn new(task: Task, process: usize, lineage: String) -> Self {
        Self {
            task,
            process,
            inner_id: 0,
            dice: SeededRandom(bytemuck::pod_read_unaligned(&Digest::of(&lineage).0[..8])),
            lineage,
            name: task.name().unwrap_or_default(),
            children: 0,
            steps: 0,
            wakes: 0,
            computed: Duration::ZERO,
            state: State::New,
            stalled_until: RunTime::ZERO,
            pending: None,
            site: None,
        }
    }

    pub fn has_a_step(&self) -> bool {
        matches!(self.state, State::New | State::Calling(_) | State::Returning(..) | State::Interrupted)
    }

    pub fn wait(&self) -> Option<Wait> {
        match self.state {
            State::Waiting(wait) => Some(wait),
            _ => None,
        }
    }
}
