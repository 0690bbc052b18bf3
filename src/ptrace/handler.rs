//! What the tracer tells its user, and what the user may answer.

use super::filter::Calls;
use super::task::Task;
use crate::model::Exit;
use nix::errno::Errno;

/// A system call of the x86-64 ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// One of `libc::SYS_*`.
    pub number: libc::c_long,
    pub arguments: [u64; 6],
}

impl Call {
    /// An argument of type `int`, such as a descriptor or flags. The kernel ignores the upper half.
    pub fn int(&self, index: usize) -> i32 {
        self.arguments[index] as i32
    }
}

/// What becomes of a call that is about to run.
pub enum CallAction<Pending> {
    Run,
    /// It does not run, and fails.
    Refuse(Errno),
    /// It does not run, and returns this.
    Answer(u64),
    /// It runs, and [`Handler::exit`] hears its result.
    Await(Pending),
    /// The same, and no other traced call starts meanwhile. Only for a call that cannot wait on another task.
    Alone(Pending),
    /// Another call runs alone in its place, and [`Handler::exit`] hears that one's result.
    Instead(Call, Pending),
    /// Another call runs alone in its place. If that succeeds, the task sees `result`.
    Replace {
        with: Call,
        result: u64,
    },
}

impl<Pending> CallAction<Pending> {
    pub fn map<T>(self, change: impl FnOnce(Pending) -> T) -> CallAction<T> {
        match self {
            Self::Run => CallAction::Run,
            Self::Refuse(errno) => CallAction::Refuse(errno),
            Self::Answer(value) => CallAction::Answer(value),
            Self::Await(pending) => CallAction::Await(change(pending)),
            Self::Alone(pending) => CallAction::Alone(change(pending)),
            Self::Instead(with, pending) => CallAction::Instead(with, change(pending)),
            Self::Replace { with, result } => CallAction::Replace { with, result },
        }
    }
}

/// Every method runs on the tracer's thread, and the task is stopped unless it has ended.
pub trait Handler: Send + 'static {
    /// What is carried from a call's entry to its exit.
    type Pending;

    fn calls() -> Calls;

    /// Whether it wants [`Self::before_any_call`] and [`Self::divert`].
    const SEES_EVERY_CALL: bool = false;

    /// The task is about to make a call, traced or not. `is_alone` says that all others are stopped. It first makes the
    /// call that this gives, which must not be a traced one, and then comes here again.
    fn before_any_call(&mut self, _task: Task, _is_alone: bool) -> Option<Call> {
        None
    }

    /// The task is entering a call, traced or not. This may start a [`Detour`](super::Detour), and give its call.
    fn divert(&mut self, _task: Task, _call: &Call) -> Option<Call> {
        None
    }

    /// The task's call, whichever it was, has returned, and all that was to be heard of it has been.
    fn after_any_call(&mut self, _task: Task) {}

    fn enter(&mut self, task: Task, call: &Call) -> CallAction<Self::Pending>;

    /// False if a call is to run [alone](CallAction::Alone) only for the sake of other tasks.
    fn needs_result(&self, _call: &Call, _pending: &Self::Pending) -> bool {
        true
    }

    /// What an awaited call is to return in place of `value`.
    fn amend(&mut self, _task: Task, _call: &Call, value: i64) -> i64 {
        value
    }

    /// A call that a signal interrupts fails, perhaps with `UnknownErrno`, and enters again if it is restarted.
    fn exit(&mut self, task: Task, call: &Call, pending: Self::Pending, result: Result<u64, Errno>);

    /// The task died within an awaited call, which may have had any part of its effect.
    fn abandoned(&mut self, task: Task, call: &Call, pending: Self::Pending);

    /// A call of another ABI (`int 0x80`, x32) is about to run.
    fn foreign(&mut self, task: Task);

    /// Whether a program that is to become a [`Template`](super::Template) may first make this call. Every copy will
    /// seem to have made it, with the same result.
    fn can_share(&mut self, _task: Task, _call: &Call) -> bool {
        false
    }

    /// All that has happened so far is part of a template, if this allows it.
    fn becomes_template(&mut self) -> bool {
        false
    }

    /// It is a new copy of a template.
    fn copied(&mut self, _task: Task) {}

    /// It made a thread or a process, which may have run already.
    fn spawned(&mut self, _parent: Task, _child: Task) {}

    /// It has a new program, and the id of its process if it was another thread.
    fn executed(&mut self, _task: Task) {}

    /// It is about to end, and still has its memory and descriptors. A killed task may skip this.
    fn exiting(&mut self, _task: Task) {}

    /// `first` tells the process that [`super::tracer::Tracer::start`] last started from what descends from it.
    fn ended(&mut self, _task: Task, _exit: Exit, _first: bool) {}
}

/// What runs on the tracer's thread, and decides when each task goes on.
pub trait TaskDriver: 'static {
    type Outcome: Send + 'static;

    fn seize(&mut self, task: Task) -> nix::Result<()>;

    /// Traces until `first` ends, and gives its exit, or until no task is left.
    fn follow(&mut self, first: Option<Task>) -> nix::Result<Option<Exit>>;

    fn finish(self) -> Self::Outcome;
}
