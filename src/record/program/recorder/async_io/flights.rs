//! Requests that have been made, and of whose completion the program has not been told.
//!
//! Until then a real kernel may not have done them. So a sync covers none of them unless it was made to follow them, and
//! a sync that is one of them is not in the stream yet.

use crate::model::{Barrier, Change, Event, Scope};
use crate::ptrace::Task;
use crate::record::program::recorder::builder::StreamBuilder;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

/// Numbers requests in the order of their submission.
pub type Ticket = u64;

/// An io_uring, by its inode, or an AIO context.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Queue {
    Ring(u64),
    Context { process: Task, address: u64 },
}

/// Which requests of its own queue have completed when a request starts.
#[derive(Clone, Copy)]
pub struct Follows {
    /// Those before this one, since a drain has come between.
    pub all_before: Ticket,
    /// Those from this one on, which are linked to it.
    pub chain_from: Ticket,
}

impl Follows {
    /// Whether an earlier request of the same queue is one of them.
    fn covers(&self, earlier: Ticket) -> bool {
        !(self.all_before..self.chain_from).contains(&earlier)
    }
}

/// A request that has its result.
#[derive(Clone, Copy)]
pub struct Finished {
    pub ticket: Ticket,
    pub queue: Queue,
    follows: Follows,
    pub has_synced: bool,
    pub has_changed: bool,
}

impl Finished {
    pub fn must_follow(&self, other: &Self) -> bool {
        self.queue == other.queue && other.ticket < self.ticket && self.follows.covers(other.ticket)
    }
}

struct Flight {
    queue: Queue,
    follows: Follows,
    /// The bytes that a sync is limited to.
    range: Option<Range<u64>>,
    events: Range<usize>,
    barriers: Vec<Barrier>,
}

#[derive(Default)]
pub struct Flights {
    all: BTreeMap<Ticket, Flight>,
    /// The request that each task is doing now.
    running: FxHashMap<Task, Ticket>,
    pub next: Ticket,
}

impl Flights {
    pub fn start(&mut self, task: Task, queue: Queue, follows: Follows, range: Option<Range<u64>>) {
        self.all.insert(self.next, Flight { queue, follows, range, events: 0..0, barriers: Vec::new() });
        self.running.insert(task, self.next);
        self.next += 1;
    }

    pub fn stop(&mut self, task: Task) -> Option<Finished> {
        let ticket = self.running.remove(&task)?;
        let Flight { queue, follows, ref events, ref barriers, .. } = *self.all.get(&ticket)?;
        Some(Finished { ticket, queue, follows, has_synced: !barriers.is_empty(), has_changed: !events.is_empty() })
    }

    /// A task's call has added these events.
    pub fn made(&mut self, task: Task, events: Range<usize>) {
        self.own(task).into_iter().for_each(|flight| flight.events = events.clone());
    }

    /// A task's call has come to a barrier. That of a request waits for its completion.
    pub fn barrier(&mut self, task: Task, barrier: Barrier, builder: &mut StreamBuilder) {
        match self.own(task) {
            Some(flight) => flight.barriers.push(barrier),
            None => builder.barrier(barrier.scope, barrier.called_after),
        }
    }

    /// The program has been told.
    pub fn complete(&mut self, ticket: Ticket, builder: &mut StreamBuilder) {
        let barriers = self.all.remove(&ticket).into_iter().flat_map(|flight| flight.barriers);
        barriers.for_each(|barrier| builder.barrier(barrier.scope, barrier.called_after));
    }

    /// A task's request is about to change something, so the syncs that it follows are over.
    pub fn end_earlier_syncs(&mut self, task: Task, builder: &mut StreamBuilder) {
        let precedes = self.precedence(task);
        for (_, flight) in self.all.iter_mut().filter(|(ticket, flight)| precedes(**ticket, flight.queue)) {
            flight.barriers.drain(..).for_each(|barrier| builder.barrier(barrier.scope, barrier.called_after));
        }
    }

    /// The barriers of a sync that a task is starting. They leave out what is still in flight.
    pub fn covering(&self, task: Task, scope: Scope, builder: &StreamBuilder) -> Vec<Barrier> {
        let range = self.running.get(&task).and_then(|ticket| self.all.get(ticket)?.range.clone());
        let (scope, file) = match (scope, range) {
            (Scope::File(file) | Scope::Data(file), Some(range)) | (Scope::Range(file, range), _) => {
                (Scope::Range(file, range), Some(file))
            }
            (scope @ (Scope::File(file) | Scope::Data(file)), _) => (scope, Some(file)),
            (scope, _) => (scope, None),
        };
        let change = |event: usize| match &builder.events()[event] {
            Event::Operation(operation) => Some(&operation.change),
            _ => None,
        };
        let is_own = |change: &Change| file.is_none_or(|file| file == change.inode());
        let precedes = self.precedence(task);
        let beside = self.all.iter().filter(|(ticket, flight)| !precedes(**ticket, flight.queue));
        let in_flight: Vec<_> = beside.flat_map(|(_, flight)| flight.events.clone()).collect();
        // Where names land in order, a sync of any folder commits them all.
        let matters = |event: &usize| change(*event).is_some_and(|it| is_own(it) || it.is_journaled());
        let called_after = in_flight.iter().copied().filter(matters).min().unwrap_or(builder.position());

        let is_covered = |event: &usize| match (change(*event).filter(|it| is_own(it)), &scope) {
            _ if in_flight.contains(event) => false,
            (Some(Change::Write { offset, data, .. }), Scope::Range(_, range)) => {
                range.start <= *offset && offset + data.length() <= range.end
            }
            (change, _) => matches!(change, Some(Change::Write { .. })),
        };
        let later = (called_after..builder.position()).filter(is_covered);
        let later: Vec<_> =
            later.map(|event| Barrier { scope: Scope::Operation(event), called_after: event + 1 }).collect();
        [vec![Barrier { scope, called_after }], later].concat()
    }

    fn own(&mut self, task: Task) -> Option<&mut Flight> {
        self.all.get_mut(self.running.get(&task)?)
    }

    /// Tells whether a request is sure to have completed before the one that a task is doing.
    fn precedence(&self, task: Task) -> impl Fn(Ticket, Queue) -> bool + use<> {
        let own = self.running.get(&task).and_then(|ticket| self.all.get(ticket)).map(|it| (it.queue, it.follows));
        move |ticket, of| own.is_some_and(|(queue, follows)| queue == of && follows.covers(ticket))
    }
}
