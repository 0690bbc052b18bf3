//! Futexes, kept by the scheduler so that it knows who waits, and decides who wakes: the longest waiter first.

use super::clock::TimeUnit;
use super::step::{Emulated, EmulatedResult, value};
use super::thread::{On, State, Wait};
use super::{Halt, Scheduler, StreamHandler};
use crate::ptrace::{Call, Task};
use nix::errno::Errno;

const ANY_BITS: u32 = u32::MAX;

/// At one wake in so many a thread gives way, so that it cannot starve another of a lock.
const WAKES_A_TURN: u64 = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Word {
    Private { process: usize, address: u64 },
    Shared { inode: u64, offset: u64 },
}

#[derive(Clone, Copy)]
pub(super) struct Waiter {
    word: Word,
    /// Where it saw what, unless it has been moved to another word.
    seen: Option<(u64, u32)>,
    bits: u32,
    ticket: u64,
}

fn command(call: &Call) -> i32 {
    call.int(1) & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME)
}

fn load(task: Task, address: u64) -> nix::Result<u32> {
    task.read(address, size_of::<u32>()).map(|bytes| bytemuck::pod_read_unaligned(&bytes))
}

impl<H: StreamHandler> Scheduler<H> {
    pub(super) fn futex_call(&mut self, index: usize, call: &Call) -> Emulated {
        if call.number != libc::SYS_futex {
            return Ok(None);
        }
        let (task, process) = (self.threads[index].task, self.threads[index].process);
        let word = |address| {
            let mappings = (call.int(1) & libc::FUTEX_PRIVATE_FLAG == 0).then(|| task.mappings().ok()).flatten();
            match mappings.iter().flatten().find(|it| it.is_shared && it.addresses.contains(&address)) {
                Some(mapping) => Word::Shared { inode: mapping.key.inode, offset: mapping.offset_of(address) },
                None => Word::Private { process, address },
            }
        };
        let [address, _, _, timeout, other, _] = call.arguments;
        let [count, other_count, last] = [2, 3, 5].map(|argument| call.int(argument) as u32);
        match command(call) {
            libc::FUTEX_WAIT_BITSET | libc::FUTEX_WAKE_BITSET if last == 0 => Err(Errno::EINVAL),
            command @ (libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET) => {
                let (unit, bits) =
                    if command == libc::FUTEX_WAIT { (TimeUnit::Timespec, ANY_BITS) } else { (TimeUnit::Moment, last) };
                let deadline = self.deadline(task, timeout, unit)?;
                if load(task, address)? != count {
                    return Err(Errno::EAGAIN);
                }
                self.futex_tickets += 1;
                let waiter =
                    Waiter { word: word(address), seen: Some((address, count)), bits, ticket: self.futex_tickets };
                Ok(Some(EmulatedResult::Wait(Wait { call: *call, on: On::Futex(waiter), deadline })))
            }
            libc::FUTEX_WAKE => value(self.wake(word(address), ANY_BITS, count.max(1))),
            libc::FUTEX_WAKE_BITSET => value(self.wake(word(address), last, count.max(1))),
            libc::FUTEX_CMP_REQUEUE if load(task, address)? != last => Err(Errno::EAGAIN),
            libc::FUTEX_REQUEUE | libc::FUTEX_CMP_REQUEUE => {
                let woken = self.wake(word(address), ANY_BITS, count);
                let moved = self.waiters(word(address), ANY_BITS, other_count);
                for index in &moved {
                    if let State::Waiting(Wait { on: On::Futex(waiter), .. }) = &mut self.threads[*index].state {
                        (waiter.word, waiter.seen) = (word(other), None);
                    }
                }
                value(woken + moved.len() as i64)
            }
            libc::FUTEX_WAKE_OP => {
                let also = operate(task, other, last)?;
                let woken = self.wake(word(address), ANY_BITS, count.max(1));
                value(woken + if also { self.wake(word(other), ANY_BITS, other_count.max(1)) } else { 0 })
            }
            _ => Ok(None),
        }
    }

    /// A wake is two steps, so that the woken thread can get a lock before its waker takes that again.
    pub(super) fn pause_after_wake(&mut self, index: usize, call: &Call, woken: i64) {
        let thread = &mut self.threads[index];
        (thread.state, thread.wakes) = (State::Returning(*call, woken), thread.wakes + 1);
        if thread.wakes.is_multiple_of(WAKES_A_TURN) {
            self.slice = 0;
        }
    }

    /// The kernel keeps those with priority inheritance, and hands each to the waiter that sleeps there.
    pub(super) fn inheriting_futex_call(&mut self, index: usize, call: &Call) -> Result<Option<i64>, Halt> {
        let waits = [libc::FUTEX_LOCK_PI, libc::FUTEX_LOCK_PI2, libc::FUTEX_WAIT_REQUEUE_PI].contains(&command(call));
        if waits && call.arguments[3] != 0 {
            return Err(Halt::Unschedulable("it waits with a time-out for a mutex with priority inheritance".into()));
        }
        self.meet(index, call)
    }

    fn waiters(&self, word: Word, bits: u32, most: u32) -> Vec<usize> {
        let ticket = |index: &usize| match self.threads[*index].wait()?.on {
            On::Futex(waiter) if waiter.word == word && waiter.bits & bits != 0 => Some((waiter.ticket, *index)),
            _ => None,
        };
        let mut waiters: Vec<_> = self.living.iter().filter_map(ticket).collect();
        waiters.sort_unstable();
        waiters.into_iter().map(|(_, index)| index).take(most as usize).collect()
    }

    fn wake(&mut self, word: Word, bits: u32, most: u32) -> i64 {
        let woken = self.waiters(word, bits, most);
        for index in &woken {
            self.threads[*index].wait().iter().for_each(|wait| self.end_wait(*index, wait, 0));
        }
        woken.len() as i64
    }

    /// As a thread ends, the kernel changes the words of its join and its robust mutexes, with no call.
    pub(super) fn wake_changed_futexes(&mut self) {
        for index in self.living.clone() {
            if let Some(wait @ Wait { on: On::Futex(Waiter { seen: Some((address, seen)), .. }), .. }) =
                self.threads[index].wait()
                && load(self.threads[index].task, address).is_ok_and(|now| now != seen)
            {
                self.end_wait(index, &wait, 0);
            }
        }
    }
}

/// Changes a word as `FUTEX_WAKE_OP` encodes it, and says whether its old value passes the comparison.
fn operate(task: Task, address: u64, encoded: u32) -> nix::Result<bool> {
    let (operation, comparison) = ((encoded >> 28) as i32, (encoded >> 24 & 15) as i32);
    let (operand, comparand) = ((encoded << 8) as i32 >> 20, (encoded << 20) as i32 >> 20);
    let operand = if operation & libc::FUTEX_OP_OPARG_SHIFT != 0 { 1 << (operand & 31) } else { operand };
    let old = load(task, address)? as i32;
    let new = [operand, old.wrapping_add(operand), old | operand, old & !operand, old ^ operand];
    task.write(address, &new.get(operation as usize & 7).ok_or(Errno::ENOSYS)?.to_ne_bytes())?;
    let order = old.cmp(&comparand);
    let passes = [order.is_eq(), order.is_ne(), order.is_lt(), order.is_le(), order.is_gt(), order.is_ge()];
    passes.get(comparison as usize).copied().ok_or(Errno::ENOSYS)
}
