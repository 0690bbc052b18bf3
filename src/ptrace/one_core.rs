//! Keeps a tracer and its tasks on one core. They take turns, and waking another core costs more than most calls do.

use super::task::Task;
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;
use parking_lot::Mutex;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// Those that a [`OneCore`] holds, once for each.
static TAKEN: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// While it lives, the thread that took it stays on one core, as do the threads and processes that this starts.
pub struct OneCore {
    core: usize,
    /// Those that the thread had.
    pub all: CpuSet,
}

impl OneCore {
    /// One of those that the fewest others hold, and of these the one that the kernel has chosen for the thread.
    pub fn take() -> nix::Result<Self> {
        let all = sched_getaffinity(THIS_THREAD)?;
        let here = sched_getcpu()?;
        let mut taken = TAKEN.lock();
        let cores = (0..CpuSet::count()).filter(|core| all.is_set(*core) == Ok(true));
        let core = cores.min_by_key(|core| (taken.iter().filter(|it| *it == core).count(), *core != here));
        let core = core.unwrap_or(here);
        taken.push(core);
        drop(taken);
        let held = Self { core, all };
        let mut one = CpuSet::new();
        one.set(core)?;
        sched_setaffinity(THIS_THREAD, &one).map(|()| held)
    }
}

impl Drop for OneCore {
    fn drop(&mut self) {
        let mut taken = TAKEN.lock();
        taken.iter().position(|core| *core == self.core).map(|at| taken.swap_remove(at));
        // It fails only if all those cores have gone, and the kernel has then moved the thread itself.
        let _ = sched_setaffinity(THIS_THREAD, &self.all);
    }
}

impl Task {
    /// The calling thread, to the methods here.
    pub const CALLER: Self = Self(THIS_THREAD);

    pub fn cores(self) -> nix::Result<CpuSet> {
        sched_getaffinity(self.0)
    }

    pub fn set_cores(self, cores: &CpuSet) -> nix::Result<()> {
        sched_setaffinity(self.0, cores)
    }
}
