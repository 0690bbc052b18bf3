//! Tells an ordinary call that waits for a completion from one that only lets time pass.

use crate::ptrace::{Call, Task};
use std::fs;

/// Descriptors past so many are not looked at.
const MOST_WATCHED: usize = 4096;

/// What the kernel calls the descriptors by which a completion can be announced.
const BELLS: [&str; 3] = ["anon_inode:[io_uring]", "anon_inode:[eventfd]", "anon_inode:[eventpoll]"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    /// It blocks until a completion is announced, unless something else comes first.
    Waits,
    /// The program may be looking for a completion, and cannot count on one.
    Looks,
}

pub fn of(task: Task, call: &Call) -> Option<Patience> {
    let limit = |at: usize| call.arguments[at];
    let (watched, is_instant) = match call.number {
        libc::SYS_read => return is_bell(task, call.int(0)).then_some(Patience::Waits),
        libc::SYS_poll => (polled(task, call), call.int(2) == 0),
        libc::SYS_ppoll => (polled(task, call), is_no_time(task, limit(2))),
        libc::SYS_select | libc::SYS_pselect6 => (selected(task, call), is_no_time(task, limit(4))),
        libc::SYS_epoll_wait | libc::SYS_epoll_pwait => (registered(task, call), call.int(3) == 0),
        libc::SYS_epoll_pwait2 => (registered(task, call), is_no_time(task, limit(3))),
        libc::SYS_futex
        | libc::SYS_nanosleep
        | libc::SYS_clock_nanosleep
        | libc::SYS_sched_yield
        | libc::SYS_pause
        | libc::SYS_rt_sigsuspend
        | libc::SYS_wait4
        | libc::SYS_waitid
        | libc::SYS_exit => return Some(Patience::Looks),
        _ => return None,
    };
    let waits = !is_instant && watched.into_iter().any(|descriptor| is_bell(task, descriptor));
    Some(if waits { Patience::Waits } else { Patience::Looks })
}

/// Whether there is a `timespec` or a `timeval` at an address, and it is zero.
pub fn is_no_time(task: Task, address: u64) -> bool {
    task.read(address, 16).is_ok_and(|bytes| bytes == [0; 16])
}

fn is_bell(task: Task, descriptor: i32) -> bool {
    task.path(descriptor).is_ok_and(|path| BELLS.iter().any(|bell| path.as_os_str() == *bell))
}

fn polled(task: Task, call: &Call) -> Vec<i32> {
    let entries = task.read(call.arguments[0], (call.arguments[1] as usize).min(MOST_WATCHED) * 8).unwrap_or_default();
    entries.chunks_exact(8).map(|entry| bytemuck::pod_read_unaligned(&entry[..4])).collect()
}

fn selected(task: Task, call: &Call) -> Vec<i32> {
    let count = (call.int(0).max(0) as usize).min(MOST_WATCHED);
    let bits = task.read(call.arguments[1], count.div_ceil(8)).unwrap_or_default();
    (0..count).filter(|at| bits.get(at / 8).is_some_and(|byte| byte >> (at % 8) & 1 == 1)).map(|at| at as i32).collect()
}

fn registered(task: Task, call: &Call) -> Vec<i32> {
    let facts = fs::read_to_string(task.proc(format!("fdinfo/{}", call.int(0)))).unwrap_or_default();
    facts.lines().filter_map(|line| line.strip_prefix("tfd:")?.split_whitespace().next()?.parse().ok()).collect()
}
