//! Calls that the kernel may block: each is made with an interruption pending, and again until it succeeds.

use super::clock::{self, TimeUnit};
use super::control::{self, RESTART, RESTART_BY_BLOCK, RESTART_UNLESS_HANDLED};
use super::step::failure;
use super::thread::{On, State, Wait};
use super::{Halt, Scheduler, StreamHandler};
use crate::files::InodeKey;
use crate::ptrace::{Call, Task};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use std::io::IsTerminal;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

/// `/dev/null`, `/dev/zero` and `/dev/urandom`, which never wait but would cut a read short.
const MEMORY_DEVICES: u32 = 1;

/// A socket that is ready for writing takes this much.
const COPY_BYTES: u64 = 16 << 10;

pub(super) fn polls(call: &Call) -> bool {
    use libc::{SYS_epoll_pwait, SYS_epoll_pwait2, SYS_epoll_wait, SYS_poll, SYS_ppoll, SYS_pselect6, SYS_select};
    [SYS_poll, SYS_ppoll, SYS_select, SYS_pselect6, SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2]
        .contains(&call.number)
}

/// Whether `SA_RESTART` has an effect on it.
#[rustfmt::skip]
pub(super) fn restarts(call: &Call) -> bool {
    !polls(call) && !matches!(call.number,
        libc::SYS_pause | libc::SYS_rt_sigsuspend | libc::SYS_rt_sigtimedwait | libc::SYS_semop | libc::SYS_semtimedop
        | libc::SYS_msgsnd | libc::SYS_msgrcv | libc::SYS_io_uring_enter)
}

/// The argument that holds a call's time-out.
pub(super) fn time_limit(call: &Call) -> Option<(usize, TimeUnit)> {
    Some(match call.number {
        libc::SYS_poll => (2, TimeUnit::Milliseconds),
        libc::SYS_epoll_wait | libc::SYS_epoll_pwait => (3, TimeUnit::Milliseconds),
        libc::SYS_select => (4, TimeUnit::Timeval),
        libc::SYS_ppoll | libc::SYS_rt_sigtimedwait => (2, TimeUnit::Timespec),
        libc::SYS_epoll_pwait2 | libc::SYS_semtimedop => (3, TimeUnit::Timespec),
        libc::SYS_pselect6 => (4, TimeUnit::Timespec),
        libc::SYS_mq_timedsend | libc::SYS_mq_timedreceive => (4, TimeUnit::Moment),
        _ => return None,
    })
}

/// The address of the time-out with which a call waits for an io_uring, if it has `IORING_ENTER_EXT_ARG`.
fn ring_time_limit(task: Task, call: &Call) -> Option<u64> {
    let has_limit = call.number == libc::SYS_io_uring_enter && call.int(3) & 8 != 0;
    has_limit.then(|| task.read_word(call.arguments[4].wrapping_add(16)).ok()).flatten()
}

/// The buffers of a call that, uninterrupted, would not return before it had moved them all.
fn whole_transfer(task: Task, call: &Call) -> Option<Vec<Range<u64>>> {
    let [_, address, length, ..] = call.arguments;
    let waits_for_all = call.int(3) & (libc::MSG_WAITALL | libc::MSG_PEEK | libc::MSG_DONTWAIT) == libc::MSG_WAITALL;
    let one = || Some(std::iter::once(address..address.saturating_add(length)).collect());
    match call.number {
        libc::SYS_write => one(),
        libc::SYS_sendto if call.int(3) & libc::MSG_DONTWAIT == 0 => one(),
        libc::SYS_recvfrom if waits_for_all => one(),
        libc::SYS_writev => task.read_vectors(address, length).ok(),
        libc::SYS_sendmsg if call.int(2) & libc::MSG_DONTWAIT == 0 => {
            let field = |offset| task.read_word(address + offset as u64).ok();
            let (vectors, count) =
                (std::mem::offset_of!(libc::msghdr, msg_iov), std::mem::offset_of!(libc::msghdr, msg_iovlen));
            task.read_vectors(field(vectors)?, field(count)?).ok()
        }
        _ => None,
    }
}

/// The call that goes on with a transfer after `done` bytes, if any are left.
fn remainder(task: Task, call: &Call, mut done: u64) -> Option<Call> {
    let rest = whole_transfer(task, call)?.into_iter().find_map(|buffer| {
        let start = buffer.start.saturating_add(done);
        done = done.saturating_sub(buffer.end - buffer.start);
        (start < buffer.end).then_some(start..buffer.end)
    })?;
    let (number, flags) = match call.number {
        libc::SYS_write | libc::SYS_writev => (libc::SYS_write, 0),
        libc::SYS_sendmsg => (libc::SYS_sendto, call.arguments[2]),
        number => (number, call.arguments[3]),
    };
    let blocks = task.position(call.int(0)).is_ok_and(|position| position.flags & libc::O_NONBLOCK == 0);
    blocks.then_some(Call { number, arguments: [call.arguments[0], rest.start, rest.end - rest.start, flags, 0, 0] })
}

impl<H: StreamHandler> Scheduler<H> {
    /// The list is fixed, since an interruption spoils other calls, such as `fork`.
    #[rustfmt::skip]
    pub(super) fn may_wait(&self, index: usize, call: &Call) -> bool {
        let is_stream = |argument| self.threads[index].task.status(call.int(argument)).is_ok_and(|status| {
            match status.st_mode & libc::S_IFMT {
                _ if self.surroundings.console.contains(&InodeKey::from(&status)) => false,
                libc::S_IFCHR => libc::major(status.st_rdev) != MEMORY_DEVICES,
                libc::S_IFREG | libc::S_IFDIR | libc::S_IFBLK => false,
                _ => true,
            }
        });
        match call.number {
            libc::SYS_read | libc::SYS_readv | libc::SYS_preadv2 | libc::SYS_write | libc::SYS_writev
            | libc::SYS_pwritev2 | libc::SYS_vmsplice | libc::SYS_tee | libc::SYS_sendfile => is_stream(0),
            libc::SYS_io_uring_enter => call.int(1) == 0,
            libc::SYS_splice => is_stream(0) || is_stream(2),
            libc::SYS_fcntl => matches!(call.int(1), libc::F_SETLKW | libc::F_OFD_SETLKW),
            libc::SYS_accept | libc::SYS_accept4 | libc::SYS_connect | libc::SYS_sendto | libc::SYS_recvfrom
            | libc::SYS_sendmsg | libc::SYS_recvmsg | libc::SYS_sendmmsg | libc::SYS_recvmmsg | libc::SYS_flock
            | libc::SYS_wait4 | libc::SYS_waitid => true,
            _ => !restarts(call) || time_limit(call).is_some(),
        }
    }

    pub(super) fn first_try(&mut self, index: usize, call: &Call) -> Result<Option<i64>, Halt> {
        let task = self.threads[index].task;
        let limit = time_limit(call).map(|(argument, unit)| self.deadline(task, call.arguments[argument], unit));
        let limit = limit.or_else(|| Some(self.deadline(task, ring_time_limit(task, call)?, TimeUnit::Timespec)));
        if matches!(limit, Some(Err(_))) || limit == Some(Ok(Some(self.now))) {
            // It cannot wait. A thread that polls like this and finds nothing gives way.
            let value = self.attempt(index, call, call, false)?;
            return Ok(if value > 0 { Some(value) } else { self.give_way(index, call, value) });
        }
        let mut done = 0;
        if let Some(value) = self.try_call(index, call, &mut done)? {
            return Ok(Some(value));
        }
        // A handshake on loopback is over by now, though `connect` has not seen that.
        if call.number == libc::SYS_connect {
            self.news.note_activity();
        }
        let deadline = match limit {
            Some(deadline) => deadline?,
            None => self.socket_timeout(index, call).and_then(|limit: Duration| clock::after(self.now, limit)),
        };
        self.park(index, Wait { call: *call, on: On::Retry { done }, deadline }).map(|()| None)
    }

    pub(super) fn retry(&mut self, index: usize, wait: Wait) -> Result<(), Halt> {
        let On::Retry { mut done } = wait.on else { return Ok(()) };
        if matches!(wait.call.number, libc::SYS_pause | libc::SYS_rt_sigsuspend) {
            return Ok(());
        }
        self.control.rewind(self.threads[index].task)?;
        match self.try_call(index, &wait.call, &mut done)? {
            Some(value) => self.end_wait(index, &wait, value),
            None => self.threads[index].state = State::Waiting(Wait { on: On::Retry { done }, ..wait }),
        }
        Ok(())
    }

    /// The kernel's copies give up at an interruption even if they could go on. So this asks both ends instead, and if
    /// they are ready gives a call that is too short to wait.
    fn ready_copy(&self, index: usize, call: &Call) -> Option<Call> {
        let (from, to, length, flags) = match call.number {
            libc::SYS_sendfile => (1, 0, 3, 0),
            libc::SYS_splice => (0, 2, 4, call.arguments[5]),
            libc::SYS_tee => (0, 1, 2, call.arguments[3]),
            _ => return None,
        };
        let process = self.threads[self.threads[index].process].task;
        let would_wait = |argument, event| {
            let blocks = process.position(call.int(argument)).is_ok_and(|it| it.flags & libc::O_NONBLOCK == 0);
            let end = process.borrow_descriptor(call.int(argument));
            blocks && end.is_ok_and(|end| poll(&mut [PollFd::new(end.as_fd(), event)], 0u8) == Ok(0))
        };
        let waits = would_wait(from, PollFlags::POLLIN) || would_wait(to, PollFlags::POLLOUT);
        let mut short = *call;
        short.arguments[length] = call.arguments[length].min(COPY_BYTES);
        (!waits || flags as u32 & libc::SPLICE_F_NONBLOCK != 0).then_some(short)
    }

    fn terminal_written(&self, index: usize, call: &Call) -> Option<OwnedFd> {
        let process = self.threads[self.threads[index].process].task;
        let is_device = || process.status(call.int(0)).is_ok_and(|it| it.st_mode & libc::S_IFMT == libc::S_IFCHR);
        let writes = matches!(call.number, libc::SYS_write | libc::SYS_writev | libc::SYS_pwritev2) && is_device();
        writes.then(|| process.borrow_descriptor(call.int(0)).ok()).flatten().filter(IsTerminal::is_terminal)
    }

    /// A terminal takes nothing from an interrupted call. So it is made non-blocking for this one, which no other thread
    /// can notice, and the interruption comes afterwards.
    fn write_terminal(&mut self, index: usize, call: &Call, with: &Call, terminal: &OwnedFd) -> Result<i64, Halt> {
        let flags = OFlag::from_bits_retain(fcntl(terminal, FcntlArg::F_GETFL)?);
        fcntl(terminal, FcntlArg::F_SETFL(flags | OFlag::O_NONBLOCK))?;
        let value = self.attempt(index, call, with, false);
        fcntl(terminal, FcntlArg::F_SETFL(flags))?;
        let value = value?;
        nix::sys::ptrace::interrupt(self.threads[index].task.0)?;
        self.news.typed |= value > 0;
        Ok(if value == failure(Errno::EAGAIN) && !flags.contains(OFlag::O_NONBLOCK) { RESTART } else { value })
    }

    /// Takes a thread from the call's entry to its exit, and gives the result unless it has to wait.
    fn try_call(&mut self, index: usize, call: &Call, done: &mut u64) -> Result<Option<i64>, Halt> {
        let task = self.threads[index].task;
        let mut with = (*done > 0).then(|| remainder(task, call, *done)).flatten().unwrap_or(*call);
        if let Some((argument, unit)) = time_limit(call) {
            with.arguments[argument] = if unit == TimeUnit::Milliseconds { u64::MAX } else { 0 };
        }
        let (ready, terminal) = (self.ready_copy(index, call), self.terminal_written(index, call));
        let value = loop {
            let value = match &terminal {
                Some(terminal) => self.write_terminal(index, call, &with, terminal)?,
                None => self.attempt(index, call, ready.as_ref().unwrap_or(&with), ready.is_none())?,
            };
            self.hear(index, value);
            if [RESTART, RESTART_UNLESS_HANDLED, RESTART_BY_BLOCK, failure(Errno::EINTR)].contains(&value) {
                return Ok(None);
            }
            self.news.note_activity();
            if value <= 0 {
                break if *done > 0 { *done as i64 } else { value };
            }
            *done += value as u64;
            let Some(rest) = remainder(task, call, *done) else { break *done as i64 };
            self.control.rewind(task)?;
            with = rest;
        };
        control::set_result(task, value)?;
        self.amend(index, call, value).map(|()| Some(value))
    }
}
