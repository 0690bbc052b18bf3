//! Holds back the results of requests until the program waits for them.
//!
//! Told at once, a program that does not wait would seem to have waited. They come in the least forgiving order, too:
//! syncs last, changes before those, and the newest of each kind first.

use super::aio::Context;
use super::flights::{Finished, Queue, Ticket};
use crate::ptrace::RingPoster;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{io, thread};

/// A program may also wait by watching its memory, with no call. It is told after this long, and from then on sooner.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);
const LATER_PATIENCE: Duration = Duration::from_millis(5);

/// A program that looks for results again and again, or waits while newer ones overtake this, gets it in the end.
const MOST_LOOKS: u32 = 16;

pub struct Completion {
    pub request: Finished,
    /// How often the program has looked or waited since.
    pub looks: u32,
    pub result: i64,
    pub to: Recipient,
}

pub enum Recipient {
    /// It asked not to be told of a success.
    Nobody,
    Ring {
        ring: Arc<OwnedFd>,
        user_data: u64,
    },
    /// `event` is its data and the address of its request. `bell` is an eventfd.
    Context {
        context: Context,
        event: [u64; 2],
        bell: Option<OwnedFd>,
    },
}

#[derive(Default)]
pub struct Completions {
    held: VecDeque<(Completion, Instant)>,
    /// Those that the program has been told of since this was last emptied.
    pub delivered: Vec<Ticket>,
    pub failure: Option<io::Error>,
    poster: Option<RingPoster>,
    has_lost_patience: bool,
}

impl Completions {
    pub fn watched() -> io::Result<Arc<Mutex<Self>>> {
        let completions = Arc::<Mutex<Self>>::default();
        let weak = Arc::downgrade(&completions);
        thread::Builder::new().name("completions".into()).spawn(move || watch(&weak)).map(|_| completions)
    }

    pub fn hold(&mut self, completion: Completion) {
        self.held.push_back((completion, Instant::now()));
    }

    pub fn held_for(&self, queue: Queue) -> usize {
        self.held.iter().filter(|(completion, _)| completion.request.queue == queue).count()
    }

    /// Says whether there were any.
    pub fn deliver_all(&mut self) -> bool {
        self.deliver(|_| true)
    }

    /// The program looks for results. If it also waits, each queue gives one. Says whether any was given.
    pub fn look(&mut self, waits: bool) -> bool {
        let before = self.held.len();
        self.age();
        let mut queues = Vec::from_iter(self.held.iter().map(|(it, _)| it.request.queue).filter(|_| waits));
        let mut seen = FxHashSet::default();
        queues.retain(|queue| seen.insert(*queue));
        queues.into_iter().for_each(|queue| _ = self.deliver_next(queue));
        self.held.len() < before
    }

    /// A thread waits for so many more of one queue. Says whether it got them.
    pub fn deliver_for(&mut self, queue: Queue, wanted: u32) -> bool {
        let is_served = (0..wanted).all(|_| self.deliver_next(queue));
        self.age();
        is_served
    }

    /// What a request must follow is older, so it is due no later.
    fn age(&mut self) {
        self.held.iter_mut().for_each(|(completion, _)| completion.looks += 1);
        self.deliver(|completion| completion.looks > MOST_LOOKS);
    }

    /// Gives one result that the program will see, after the silent ones that it must follow.
    fn deliver_next(&mut self, queue: Queue) -> bool {
        let told = self.held.iter().filter(|(it, _)| it.request.queue == queue && !matches!(it.to, Recipient::Nobody));
        let mut told = Vec::from_iter(told.map(|(it, _)| it.request));
        told.sort_by_key(|it| (it.has_synced, it.has_changed, Reverse(it.ticket)));
        let next = told.iter().find(|it| !told.iter().any(|other| it.must_follow(other)));
        next.is_some_and(|next| self.deliver(|it| it.request.ticket == next.ticket || next.must_follow(&it.request)))
    }

    fn deliver(&mut self, mut is_due: impl FnMut(&Completion) -> bool) -> bool {
        let due: VecDeque<_>;
        (due, self.held) = std::mem::take(&mut self.held).into_iter().partition(|(completion, _)| is_due(completion));
        for (completion, _) in &due {
            let told = self.tell(completion);
            self.failure = self.failure.take().or(told.err());
            self.delivered.push(completion.request.ticket);
        }
        !due.is_empty()
    }

    fn tell(&mut self, Completion { result, to, .. }: &Completion) -> io::Result<()> {
        match to {
            Recipient::Nobody => Ok(()),
            Recipient::Ring { ring, user_data } => {
                let poster = self.poster.take().map_or_else(RingPoster::new, Ok)?;
                self.poster.insert(poster).post(ring, *user_data, *result as i32)
            }
            Recipient::Context { context, event, bell } => {
                // A process that has ended, or has unmapped its context, is not there to be told.
                if context.push(*event, *result).is_ok() {
                    bell.as_ref().map(|bell| nix::unistd::write(bell, &1u64.to_ne_bytes())).transpose()?;
                }
                Ok(())
            }
        }
    }
}

fn watch(completions: &Weak<Mutex<Completions>>) {
    while let Some(shared) = completions.upgrade() {
        let mut completions = shared.lock();
        let patience = if completions.has_lost_patience { LATER_PATIENCE } else { FIRST_PATIENCE };
        if completions.held.back().is_some_and(|(_, since)| since.elapsed() > patience) {
            completions.has_lost_patience = completions.deliver_all();
        }
        drop(completions);
        drop(shared);
        thread::sleep(LATER_PATIENCE);
    }
}
