//! What jobs share, so that each need not write its whole state.

use super::init::{Isolation, NamespaceInit};
use super::overlay::SharedPaths;
use super::scratch_tree::ScratchTree;
use crate::files::{DateShift, InodeKeys};
use crate::log::OrLog;
use crate::model::{Image, Time};
use crate::ptrace::TraceError;
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

/// Any number of threads can start jobs from one pool. It keeps as many trees as jobs have run at once.
#[derive(Clone)]
pub struct SandboxPool {
    pub isolation: Isolation,
    pub(super) paths: SharedPaths,
    /// The date at which each job starts, if not the real one, and the times that its files can have.
    pub now: Option<(Time, Arc<BTreeSet<Time>>)>,
    pub shift: DateShift,
    pub(super) is_crowded: bool,
    idle: Arc<Mutex<Vec<ScratchTree>>>,
}

impl SandboxPool {
    pub fn new(isolation: Isolation) -> Self {
        Self {
            isolation,
            paths: SharedPaths::default(),
            now: None,
            shift: DateShift::default(),
            is_crowded: false,
            idle: Arc::default(),
        }
    }

    pub fn within(self, paths: SharedPaths) -> Self {
        Self { paths, ..self }
    }

    /// The same for jobs that run beside others. With no namespaces, they may make no file outside.
    pub fn crowded(&self) -> Self {
        Self { is_crowded: true, ..self.clone() }
    }

    pub fn paths(&self) -> &SharedPaths {
        &self.paths
    }

    /// Each job starts at this date, and its files have the times that their program saw.
    pub fn starting_at(self, now: Time, shift: DateShift, recorded: BTreeSet<Time>) -> Self {
        Self { now: Some((now, recorded.into())), shift, ..self }
    }

    /// A sandbox that holds `image`, and nothing of any earlier job.
    pub(super) fn take(&self, image: &Image) -> Result<Sandbox, TraceError> {
        let idle = self.idle.lock().pop();
        let patched =
            idle.and_then(|mut scratch| scratch.patch(image).or_log("reuse a scratch tree").map(|()| scratch));
        let scratch = patched.map_or_else(|| ScratchTree::lasting(self.isolation, image, self.shift), Ok)?;
        Ok(Sandbox {
            nested: scratch.init.nested()?,
            scratch: Some(scratch),
            pool: Some(self.clone()),
            reusable: false,
        })
    }
}

/// Where one job runs.
pub(super) struct Sandbox {
    /// The init of the job's own namespaces, if the tree's are to outlast it.
    nested: Option<NamespaceInit>,
    /// Taken only when the sandbox is dropped.
    scratch: Option<ScratchTree>,
    pool: Option<SandboxPool>,
    /// Whether every process of the job has ended, and none did anything that the observer doubts.
    pub reusable: bool,
}

impl Sandbox {
    pub fn alone(isolation: Isolation, image: &Image) -> Result<Self, TraceError> {
        Ok(Self {
            nested: None,
            scratch: Some(ScratchTree::for_one_job(isolation, image)?),
            pool: None,
            reusable: false,
        })
    }

    fn scratch(&self) -> &ScratchTree {
        self.scratch.as_ref().expect("a sandbox has its tree until it is dropped")
    }

    pub fn init(&self) -> &NamespaceInit {
        self.nested.as_ref().unwrap_or(&self.scratch().init)
    }

    pub fn keys(&self) -> Arc<InodeKeys> {
        self.scratch().tree.keys.clone()
    }

    /// Makes its tree hold another image. After a failure it is of no use.
    pub fn patch(&mut self, image: &Image) -> io::Result<()> {
        self.reusable = false;
        self.scratch.iter_mut().try_for_each(|scratch| scratch.patch(image))
    }

    /// Ends the tree now, unless it is to be used again.
    pub fn sweep(&mut self) {
        if let Some(scratch) = self.scratch.as_mut().filter(|_| !self.reusable) {
            scratch.init.sweep();
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.nested = None;
        if let Some(pool) = self.pool.as_ref().filter(|_| self.reusable) {
            pool.idle.lock().extend(self.scratch.take());
        }
    }
}
