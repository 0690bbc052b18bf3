//! Runs a set-up on the scheduler's date, for as long as it keeps to the job.
//!
//! On the machine's own files a false date could do harm, as when a tool clears what looks old.

use crate::log::OrLog;
use crate::model::{Digest, Exit};
use crate::ptrace;
use crate::ptrace::calls::TRACED;
use crate::ptrace::{
    Call, CallAction, Calls, DATE_CALLS, Handler, NewNames, RewrittenDeadline, StatLayout, Task, Timeline, TraceError,
    Tracer, WriteGuard, cannot, real_now,
};
use crate::sandbox::{Environment, Invocation, Job};
use crate::scheduler::{INPUT_CALLS, InputReader};
use libc::{SYS_getdents64, *};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use std::ffi::CString;
use std::fs::File;
use std::os::fd::AsFd;
use std::sync::{Arc, LazyLock};

/// They give 0 when their time is up.
const WAITS: [c_long; 9] = [
    SYS_nanosleep,
    SYS_clock_nanosleep,
    SYS_poll,
    SYS_ppoll,
    SYS_select,
    SYS_pselect6,
    SYS_epoll_wait,
    SYS_epoll_pwait,
    SYS_epoll_pwait2,
];

const OTHERS: [c_long; 3] = [SYS_fstat, SYS_connect, SYS_getdents64];

struct Rehearsal {
    timeline: Timeline,
    /// That of the scratch space.
    device: u64,
    inputs: InputReader,
}

enum PendingRewrite {
    Wait { since: i128, lent: Option<RewrittenDeadline> },
    Status(u64, StatLayout),
}

impl Handler for Rehearsal {
    type Pending = PendingRewrite;

    fn calls() -> Calls {
        static CALLS: LazyLock<Vec<c_long>> =
            LazyLock::new(|| [&TRACED[..], &DATE_CALLS, &WAITS, INPUT_CALLS, &OTHERS].concat());
        Calls::Only(&CALLS)
    }

    fn enter(&mut self, task: Task, call: &Call) -> CallAction<PendingRewrite> {
        self.inputs.before(task, call);
        if let Some(folder) = (call.number == SYS_getdents64).then(|| task.path(call.int(0)).ok()).flatten() {
            let entries = || ptrace::list(&task.handle(call.int(0))).unwrap_or_default().into_iter();
            self.inputs.listed(folder, || entries().map(|(name, kind, _)| (name, kind)).collect());
        }
        let wait = |lent| PendingRewrite::Wait { since: real_now(), lent };
        match (call.number, self.timeline.enter(task, call).unwrap_or(CallAction::Run)) {
            (libc::SYS_stat | libc::SYS_lstat | libc::SYS_fstat, _) => {
                CallAction::Await(PendingRewrite::Status(call.arguments[1], StatLayout::STAT))
            }
            (libc::SYS_newfstatat, _) => CallAction::Await(PendingRewrite::Status(call.arguments[2], StatLayout::STAT)),
            (libc::SYS_statx, _) => CallAction::Await(PendingRewrite::Status(call.arguments[4], StatLayout::STATX)),
            (number, CallAction::Run) if number == SYS_futex || WAITS.contains(&number) => {
                CallAction::Await(wait(None))
            }
            (_, entry) => entry.map(|lent| wait(Some(lent))),
        }
    }

    /// A task whose memory we cannot reach has been killed.
    fn exit(&mut self, task: Task, call: &Call, pending: PendingRewrite, result: Result<u64, Errno>) {
        match pending {
            PendingRewrite::Wait { since, lent } => {
                lent.map(|lent| lent.restore(task));
                if result == Err(Errno::ETIMEDOUT) || result == Ok(0) && WAITS.contains(&call.number) {
                    self.timeline.waited(since);
                }
            }
            PendingRewrite::Status(address, layout) => {
                _ = result.and_then(|_| layout.steady(task, address, &self.timeline, self.device))
            }
        }
    }

    fn executed(&mut self, task: Task) {
        self.inputs.loaded(task);
        task.hide_vdso().or_log("hide the real clock");
    }

    fn abandoned(&mut self, _: Task, _: &Call, _: PendingRewrite) {}

    /// The guard refuses it, which ends the rehearsal.
    fn foreign(&mut self, _: Task) {}
}

impl Job {
    /// Gives the clock as the command left it, and a digest of the outside files that it used.
    /// If the command fails, would change anything outside the job, or leaves a
    /// process, this gives nothing, and the machine is as it was.
    pub fn rehearse(
        &self,
        command: &str,
        environment: &Environment,
        timeline: Timeline,
        stopped: &dyn Fn() -> bool,
    ) -> Result<Option<(Timeline, Digest)>, TraceError> {
        let guard = Arc::new(WriteGuard::new(vec![self.scratch().into()], NewNames::Rehearsal));
        let command = CString::new(command).map_err(cannot("pass the command"))?;
        let null = File::options().write(true).open("/dev/null").map_err(cannot("open /dev/null"))?;
        let arguments = &[c"/bin/sh", c"-c", &command];
        let output = null.as_fd();
        let device = nix::sys::stat::stat(&self.state_from_outside()).map_err(cannot("find the scratch space"))?.st_dev;
        let inputs = InputReader::new(vec![self.scratch().into(), "/proc".into(), "/sys".into()], timeline.beginning());
        let mut tracer = Tracer::new(Rehearsal { timeline, device, inputs }, Some(guard.clone()))?;
        self.trace(&mut tracer, &Invocation { arguments, environment, output, errors: output, prepare: &|| Ok(()) })?;
        while poll(&mut [PollFd::new(tracer.as_fd(), PollFlags::POLLIN)], 10u8) != Ok(1) {
            if stopped() {
                return Err(TraceError::Stopped);
            } else if guard.refused.get().is_some() {
                return Ok(None);
            }
        }
        let is_over = tracer.answer()? == Some(Exit::SUCCESS) && !self.has_processes();
        let Rehearsal { timeline, inputs, .. } = tracer.finish()?;
        Ok((is_over && guard.refused.get().is_none() && !guard.has_leftovers()).then(|| (timeline, inputs.digest())))
    }
}
