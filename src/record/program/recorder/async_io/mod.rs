//! Records io_uring and AIO. The submitting thread makes each request on a file as the ordinary call that does the same,
//! which is recorded like any other. Its result reaches the program once that waits.

mod aio;
mod completions;
mod flights;
mod ring_calls;
mod uring;
mod waits;

use super::builder::StreamBuilder;
use super::error::RecordError;
use crate::files::InodeKey;
use crate::ptrace::{Call, Detour, Task};
use completions::{Completion, Completions, Recipient};
use flights::{Flights, Queue};
use libc::c_long;
use nix::errno::Errno;
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;
use waits::Patience;

const SYS_IO_PGETEVENTS: c_long = 333;

#[derive(Default)]
pub(super) struct AsyncIo {
    pub flights: Flights,
    /// The program has asked a ring for a time-out.
    pub has_real_timers: bool,
    rings: FxHashMap<u64, uring::Ring>,
    contexts: FxHashMap<Queue, aio::Context>,
    /// None until the program sets a queue up.
    completions: Option<Arc<Mutex<Completions>>>,
    detours: FxHashMap<Task, (Detour, Purpose)>,
    /// How far each task has come with a call that takes several detours.
    progress: FxHashMap<Task, i64>,
    /// The tasks whose last call waits for a completion.
    waiting: FxHashSet<Task>,
}

/// Why a task makes another call than its own, and so what follows when that returns.
enum Purpose {
    /// Its own returns this.
    Answer(i64),
    /// It makes its own again, and has then come this far.
    Progress(i64),
    Ring(uring::RingStep),
    Context(aio::ContextStep),
}

/// Another call to make, if any.
type Diversion = Result<Option<(Call, Purpose)>, RecordError>;

/// What a task does after a detour.
enum Next {
    Again,
    Answer(i64),
}

fn call<const N: usize>(number: c_long, given: [u64; N]) -> Call {
    Call { number, arguments: std::array::from_fn(|at| given.get(at).copied().unwrap_or(0)) }
}

fn answer(value: i64) -> Diversion {
    Ok(Some((call(libc::SYS_getpid, []), Purpose::Answer(value))))
}

fn failure(errno: Errno) -> i64 {
    -(errno as i64)
}

impl AsyncIo {
    /// `consoles` are the outputs that can have marks.
    pub fn divert(
        &mut self,
        task: Task,
        own: &Call,
        consoles: impl Iterator<Item = InodeKey>,
        builder: &mut StreamBuilder,
    ) -> Result<Option<Call>, RecordError> {
        if matches!(own.number, libc::SYS_io_uring_setup | libc::SYS_io_setup) && self.completions.is_none() {
            self.completions = Some(Completions::watched()?);
        }
        if self.completions.is_none() {
            return Ok(None);
        }
        self.collect(builder)?;
        self.waiting.remove(&task);
        let diversion = match own.number {
            libc::SYS_io_uring_setup => Self::set_up_ring(task, own),
            libc::SYS_io_uring_register => self.register(task, own),
            libc::SYS_io_uring_enter => self.enter_ring(task, own, &Vec::from_iter(consoles), builder),
            libc::SYS_io_setup => Self::set_up_context(task, own),
            libc::SYS_io_submit | libc::SYS_io_getevents | SYS_IO_PGETEVENTS | libc::SYS_io_destroy => {
                self.use_context(task, own)
            }
            _ => {
                match waits::of(task, own) {
                    Some(Patience::Waits) => _ = self.waiting.insert(task) && self.let_time_pass(),
                    Some(Patience::Looks) => _ = self.let_time_pass(),
                    None => {}
                }
                Ok(None)
            }
        };
        self.collect(builder)?;
        let Some((other, purpose)) = diversion? else { return Ok(None) };
        self.detours.insert(task, (Detour::start(task, &other)?, purpose));
        Ok(Some(other))
    }

    /// A task's call has returned.
    pub fn returned(&mut self, task: Task, builder: &mut StreamBuilder) -> Result<(), RecordError> {
        // Another thread may have told it of a completion meanwhile.
        self.collect(builder)?;
        let Some((detour, purpose)) = self.detours.remove(&task) else { return Ok(()) };
        let value = task.returned()?;
        let next = match purpose {
            Purpose::Answer(value) => Next::Answer(value),
            Purpose::Progress(progress) => self.go_on(task, progress),
            Purpose::Ring(step) => self.after_ring_step(task, step, value)?,
            Purpose::Context(step) => self.after_context_step(task, step, value)?,
        };
        match next {
            Next::Again => Ok(detour.try_again(task)?),
            Next::Answer(value) => {
                self.progress.remove(&task);
                Ok(detour.answer(task, value)?)
            }
        }
    }

    pub fn ended(&mut self, task: Task) {
        self.detours.remove(&task);
        self.progress.remove(&task);
        self.waiting.remove(&task);
        self.flights.stop(task);
    }

    /// Says whether the program had any results to be told.
    pub fn deliver_all(&mut self) -> bool {
        self.completions().is_some_and(|mut completions| completions.deliver_all())
    }

    /// A task has stopped working. If any waits for a result, each queue gives one. Says whether one was given.
    pub fn let_time_pass(&mut self) -> bool {
        let is_awaited = !self.waiting.is_empty();
        self.completions().is_some_and(|mut completions| completions.look(is_awaited))
    }

    /// A task asks one queue for so many more results than it holds.
    fn ask(&mut self, task: Task, queue: Queue, wanted: u32, patience: Patience) {
        if patience == Patience::Looks {
            self.let_time_pass();
        } else if self.completions().is_some_and(|mut completions| !completions.deliver_for(queue, wanted)) {
            self.waiting.insert(task);
        }
    }

    fn go_on(&mut self, task: Task, progress: i64) -> Next {
        self.progress.insert(task, progress);
        Next::Again
    }

    /// The request that a task was doing has its result.
    fn hold(&mut self, task: Task, result: i64, to: Recipient) {
        let completion = self.flights.stop(task).map(|request| Completion { request, result, to, looks: 0 });
        self.completions().zip(completion).into_iter().for_each(|(mut all, completion)| all.hold(completion));
    }

    /// Puts the syncs in the stream whose completion the program has been told of.
    fn collect(&mut self, builder: &mut StreamBuilder) -> Result<(), RecordError> {
        let Some(mut completions) = self.completions.as_ref().map(|it| it.lock()) else { return Ok(()) };
        completions.delivered.drain(..).for_each(|ticket| self.flights.complete(ticket, builder));
        completions.failure.take().map_or(Ok(()), |error| Err(RecordError::Completion(error)))
    }

    fn completions(&self) -> Option<MutexGuard<'_, Completions>> {
        self.completions.as_ref().map(|completions| completions.lock())
    }
}
