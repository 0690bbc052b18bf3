//! The user's closures and options, and one execution of those that judge.

use super::Result;
use super::address::Address;
use super::session::{Promised, Session, Tape};
use super::watch::{Failure, Watch, caught};
use crate::model::{Bound, CrashModel, Image};
use crate::search::NamedQuery;
use std::any::Any;
use std::fmt::Debug;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

pub(super) type Closure<T = ()> = Box<dyn Fn(Session) -> Result<T> + Send + Sync>;

/// What a dump returns.
pub(super) trait Shown: Any + Debug + Send + Sync {
    fn equals(&self, other: &dyn Shown) -> bool;
}

impl<T: Any + Debug + Send + Sync + PartialEq> Shown for T {
    fn equals(&self, other: &dyn Shown) -> bool {
        (other as &dyn Any).downcast_ref() == Some(self)
    }
}

pub(super) struct Options {
    pub model: CrashModel,
    pub bound: Bound,
    pub crashes: u32,
    pub fail_calls: bool,
    pub allow_lost: bool,
    pub allow_empty_marks: bool,
    pub budget: Duration,
    pub timeout: Duration,
    pub jobs: usize,
}

pub(super) struct Closures {
    pub workload: Closure,
    pub check: Option<Closure>,
    pub dump: Option<Closure<Box<dyn Shown>>>,
    pub options: Options,
    pub watch: Watch,
    pub executions: AtomicU64,
}

/// How the closures that the test has ended on one state.
pub(super) struct Ending {
    pub check: Option<std::result::Result<(), Failure>>,
    pub dump: Option<std::result::Result<Box<dyn Shown>, Failure>>,
}

pub(super) struct Execution {
    pub ending: Ending,
    pub queries: Vec<NamedQuery>,
    pub tape: Option<Tape>,
    /// Its place among the test's executions, from 1.
    pub number: u64,
}

/// What an execution is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Verdict,
    /// What it writes is recorded.
    Recovery,
    /// A panic is printed as usual.
    Replay,
}

impl Closures {
    /// The check, and then the dump on what that leaves.
    pub fn execute(&self, (image, marks): (Image, Promised), address: Address, purpose: Purpose) -> Execution {
        let session = Session::new(image, Some(marks), (purpose == Purpose::Recovery).then(Tape::default));
        let is_quiet = purpose != Purpose::Replay;
        let ending = self.watch.during(address, self.options.timeout, || Ending {
            check: self.check.as_ref().map(|check| caught(is_quiet, || check(session.clone()))),
            dump: self.dump.as_ref().map(|dump| caught(is_quiet, || dump(session.clone()))),
        });
        let (queries, tape) = session.close();
        Execution { ending, queries, tape, number: self.executions.fetch_add(1, Ordering::Relaxed) + 1 }
    }
}

impl Ending {
    /// Two errors with one text show the same, and two panics do not.
    pub fn shows_as(&self, other: &Self) -> bool {
        match (&self.dump, &other.dump) {
            (Some(Ok(ours)), Some(Ok(theirs))) => (**ours).equals(&**theirs),
            (Some(Err(Failure::Error(ours))), Some(Err(Failure::Error(theirs)))) => ours == theirs,
            _ => false,
        }
    }

    pub fn shown(&self) -> Option<&dyn Shown> {
        self.dump.as_ref()?.as_deref().ok()
    }

    /// The first, in words.
    pub fn failure(&self) -> Option<String> {
        let check = self.check.as_ref().and_then(|it| it.as_ref().err()).map(|it| format!("the check {it}"));
        check.or(self.dump.as_ref().and_then(|it| it.as_ref().err()).map(|it| format!("the dump {it}")))
    }
}
