//! Stops a thread that keeps its turn too long. The tracer is blocked then, so its owner does the watching.

use crate::ptrace::Task;
use parking_lot::{Mutex, MutexGuard};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A thread that holds no other up may just have much to compute.
pub(super) const ALONE_FACTOR: u32 = 6;

#[derive(Clone, Copy)]
pub(super) enum Alarm {
    Spins,
    /// It waits in the kernel, in a way that the scheduler does not know.
    Sleeps,
}

#[derive(Clone)]
pub struct Watchdog(Arc<Mutex<Watched>>);

#[derive(Default)]
struct Watched {
    patience: Duration,
    alone: bool,
    task: Option<Task>,
    /// When its turn was first noticed, and its processor time then.
    since: Option<(Instant, Duration)>,
    alarm: Option<Alarm>,
}

impl Watchdog {
    pub fn new(patience: Duration) -> Self {
        Self(Arc::new(Mutex::new(Watched { patience, alone: true, ..Watched::default() })))
    }

    fn lock(&self) -> MutexGuard<'_, Watched> {
        self.0.lock()
    }

    pub(super) fn set_alone(&self, alone: bool) {
        self.lock().alone = alone;
    }

    pub(super) fn watch(&self, task: Task) {
        let mut watched = self.lock();
        (watched.task, watched.since) = (Some(task), None);
    }

    pub(super) fn release(&self) -> Option<Alarm> {
        let mut watched = self.lock();
        watched.task = None;
        watched.alarm.take()
    }

    /// A spin is measured in processor time, so that a busy machine raises no alarm.
    pub fn check(&self) {
        let mut watched = self.lock();
        let Some((task, Ok(activity))) = watched.task.map(|task| (task, task.activity())) else { return };
        let (noticed, used) = *watched.since.get_or_insert((Instant::now(), activity.user_time));
        let limit = watched.patience.saturating_mul(if watched.alone { ALONE_FACTOR } else { 1 });
        if activity.user_time.saturating_sub(used) > limit {
            watched.alarm = Some(Alarm::Spins);
        } else if activity.state == b'S' && noticed.elapsed() > limit.max(Duration::from_secs(5)) {
            watched.alarm = Some(Alarm::Sleeps);
        } else {
            return;
        }
        // SAFETY: no pointer is passed.
        unsafe { libc::syscall(libc::SYS_tkill, task.0.as_raw(), libc::SIGSTOP) };
    }
}
