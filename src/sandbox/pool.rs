//! What jobs share, so that each need not write its whole state.

use super::{
    init::{Isolation, NamespaceInit},
    overlay::SharedPaths,
    scratch_tree::ScratchTree,
};
use crate::files::{DateShift, InodeKeys};
use crate::model::{Image, Time};
use crate::ptrace::TraceError;
use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

/// Any number of threads can start jobs on one bench. It keeps as many trees as jobs have run at once.
#[derive(Clone)]
pub struct SandboxPool {
    pub(super) isolation: Isolation,
    pub(super) sandbox: SharedPaths,
    /// The date at which each job starts, if not the real one, and the times that its files can have.
    pub now: Option<(Time, Arc<BTreeSet<Time>>)>,
    shift: DateShift,
    pub(super) is_crowded: bool,
    idle: Arc<Mutex<Vec<ScratchTree>>>,
}

impl SandboxPool {
    pub fn new(isolation: Isolation) -> Self {
        Self {
            isolation,
            sandbox: SharedPaths::default(),
            now: None,
            shift: DateShift::default(),
            is_crowded: false,
            idle: Arc::default(),
        }
    }

    pub fn within(self, sandbox: SharedPaths) -> Self {
        Self { sandbox, ..self }
    }

    /// The same for jobs that run beside others. With no namespaces, they may make no file outside.
    pub fn crowded(&self) -> Self {
        Self { is_crowded: true, ..self.clone() }
    }

    pub fn sandbox(&self) -> &SharedPaths {
        &self.sandbox
    }

    /// Each job starts at this date, and its files have the times that their program saw.
    pub fn starting_at(self, now: Time, shift: DateShift, recorded: BTreeSet<Time>) -> Self {
        Self { now: Some((now, recorded.into())), shift, ..self }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<ScratchTree>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A site that holds `image`, and nothing of any earlier job.
    pub(super) fn take(&self, image: &Image) -> Result<Sandbox, TraceError> {
        let idle = self.idle().pop();
        let patched = idle.and_then(|mut lane| lane.patch(image).is_ok().then_some(lane));
        let lane = patched.map_or_else(|| ScratchTree::lasting(self.isolation, image, self.shift), Ok)?;
        Ok(Sandbox { nested: lane.keeper.nested()?, lane: Some(lane), bench: Some(self.clone()), reusable: false })
    }
}

/// Where one job runs.
pub(super) struct Sandbox {
    /// The keeper of the job's own namespaces, if the lane's are to outlast it.
    nested: Option<NamespaceInit>,
    /// Taken only when the site is dropped.
    lane: Option<ScratchTree>,
    bench: Option<SandboxPool>,
    /// Whether every process of the job has ended, and none did anything that the observer doubts.
    pub reusable: bool,
}

impl Sandbox {
    pub fn alone(isolation: Isolation, image: &Image) -> Result<Self, TraceError> {
        Ok(Self { nested: None, lane: Some(ScratchTree::for_one_job(isolation, image)?), bench: None, reusable: false })
    }

    fn lane(&self) -> &ScratchTree {
        self.lane.as_ref().expect("a site has its lane until it is dropped")
    }

    pub fn keeper(&self) -> &NamespaceInit {
        self.nested.as_ref().unwrap_or(&self.lane().keeper)
    }

    pub fn keys(&self) -> Arc<InodeKeys> {
        self.lane().tree.keys.clone()
    }

    /// Ends the lane now, unless it is to be used again.
    pub fn sweep(&mut self) {
        if let Some(lane) = self.lane.as_mut().filter(|_| !self.reusable) {
            lane.keeper.sweep();
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.nested = None;
        if let Some(bench) = self.bench.as_ref().filter(|_| self.reusable) {
            bench.idle().extend(self.lane.take());
        }
    }
}
