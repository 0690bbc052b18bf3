//! Linux AIO, all of which is done here, in memory that has the kernel's layout: libaio reads it with no call.

use super::completions::Recipient;
use super::flights::{Follows, Queue};
use super::waits::Patience;
use super::{AsyncIo, Diversion, Next, Purpose, answer, call, failure};
use crate::ptrace::{Call, Task, outcome};
use crate::record::program::recorder::error::RecordError;
use bytemuck::{Pod, Zeroable};
use nix::errno::Errno;
use std::os::fd::OwnedFd;

/// `struct aio_ring` has eight 32-bit words, and `struct io_event` four 64-bit ones.
const HEADER_BYTES: u64 = 32;
const EVENT_BYTES: u64 = 32;
const HEAD: u64 = 8;
const TAIL: u64 = 12;
const MAGIC: u32 = 0xa10a_10a1;

/// The kernel's usual `aio-max-nr`.
const MOST_EVENTS: u32 = 65_536;

/// `IOCB_FLAG_RESFD`.
const HAS_BELL: u32 = 1;

/// A thread that waits for another's requests looks this often.
const NAP_NANOSECONDS: i64 = 5_000_000;

/// `struct iocb`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Request {
    data: u64,
    _key: u32,
    own_flags: u32,
    operation: u16,
    _priority: u16,
    descriptor: i32,
    address: u64,
    length: u64,
    offset: u64,
    _reserved: u64,
    flags: u32,
    bell: i32,
}

#[derive(Clone, Copy)]
pub struct Context {
    process: Task,
    address: u64,
    /// One place always stays empty.
    places: u32,
}

pub enum ContextStep {
    /// Its memory is being mapped. The address goes to `result`.
    Map {
        places: u32,
        result: u64,
    },
    Request {
        context: Context,
        event: [u64; 2],
        bell: Option<OwnedFd>,
    },
}

impl Context {
    fn queue(&self) -> Queue {
        Queue::Context { process: self.process, address: self.address }
    }

    /// The place of the oldest event, and how many there are.
    fn events(&self) -> nix::Result<(u32, u32)> {
        let [head, tail]: [u32; 2] = bytemuck::cast(self.process.read_word(self.address + HEAD)?);
        let (head, tail) = (head % self.places, tail % self.places);
        Ok((head, (tail + self.places - head) % self.places))
    }

    fn place(&self, number: u32) -> u64 {
        self.address + HEADER_BYTES + EVENT_BYTES * u64::from(number % self.places)
    }

    pub fn push(&self, [data, request]: [u64; 2], result: i64) -> nix::Result<()> {
        let (head, count) = self.events()?;
        self.process.write(self.place(head + count), bytemuck::bytes_of(&[data, request, result as u64, 0]))?;
        self.process.write(self.address + TAIL, &((head + count + 1) % self.places).to_ne_bytes())
    }

    /// Moves up to `most` events to an address.
    fn take(&self, most: i64, address: u64) -> nix::Result<i64> {
        let (head, count) = self.events()?;
        let count = i64::from(count).min(most) as u32;
        for at in 0..count {
            let event = self.process.read(self.place(head + at), EVENT_BYTES as usize)?;
            self.process.write(address.wrapping_add(EVENT_BYTES * u64::from(at)), &event)?;
        }
        self.process.write(self.address + HEAD, &((head + count) % self.places).to_ne_bytes()).map(|()| count.into())
    }
}

impl AsyncIo {
    pub(super) fn set_up_context(task: Task, own: &Call) -> Diversion {
        let (events, result) = (own.int(0) as u32, own.arguments[1]);
        match task.read_word(result) {
            Ok(0) if events > MOST_EVENTS => answer(failure(Errno::EAGAIN)),
            Ok(0) if events > 0 => {
                // The kernel leaves at least as much room.
                let places = (2 * events).max(127);
                let bytes = HEADER_BYTES + EVENT_BYTES * u64::from(places);
                let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
                let map = call(libc::SYS_mmap, [0, bytes, access as u64, kind as u64, u64::MAX]);
                Ok(Some((map, Purpose::Context(ContextStep::Map { places, result }))))
            }
            other => answer(failure(other.err().unwrap_or(Errno::EINVAL))),
        }
    }

    pub(super) fn use_context(&mut self, task: Task, own: &Call) -> Diversion {
        let queue = Queue::Context { process: task.process()?, address: own.arguments[0] };
        let Some(&context) = self.contexts.get(&queue) else { return answer(failure(Errno::EINVAL)) };
        let progress = self.progress.get(&task).copied().unwrap_or(0);
        let next = match own.number {
            libc::SYS_io_submit => self.submit_next(task, own, context, progress),
            libc::SYS_io_destroy => {
                self.deliver_all();
                self.contexts.remove(&queue);
                return answer(0);
            }
            _ => self.wait_for_events(task, own, context, progress),
        };
        match next {
            Ok(next) => Ok(Some(next)),
            Err(_) if own.number == libc::SYS_io_submit && progress > 0 => answer(progress),
            Err(errno) => answer(failure(errno)),
        }
    }

    fn submit_next(&mut self, task: Task, own: &Call, context: Context, done: i64) -> nix::Result<(Call, Purpose)> {
        match own.arguments[1] as i64 {
            ..0 => return Err(Errno::EINVAL),
            count if count == done => return Ok((call(libc::SYS_getpid, []), Purpose::Answer(done))),
            _ => {}
        }
        let held = self.completions().map_or(0, |completions| completions.held_for(context.queue()));
        if held as u32 + context.events()?.1 + 1 >= context.places {
            return Err(Errno::EAGAIN);
        }
        let place = task.read_word(own.arguments[2].wrapping_add(8 * done as u64))?;
        let request: Request = bytemuck::pod_read_unaligned(&task.read(place, size_of::<Request>())?);
        task.status(request.descriptor).ok().filter(|_| request.descriptor >= 0).ok_or(Errno::EBADF)?;
        let descriptor = request.descriptor as u64;
        let transfer = |number, [vectors, count]: [u64; 2]| {
            super::ring_calls::transfer(number, descriptor, [vectors, count], request.offset, request.own_flags)
        };
        let single = || task.lend_words([request.address, request.length]).map(|vector| [vector, 1]);
        // `IOCB_CMD_*`. Kernels before 4.18 have no poll either.
        let ordinary = match request.operation {
            _ if (request.offset as i64) < 0 => return Err(Errno::EINVAL),
            0 => transfer(libc::SYS_preadv2, single()?),
            1 => transfer(libc::SYS_pwritev2, single()?),
            2 => call(libc::SYS_fsync, [descriptor]),
            3 => call(libc::SYS_fdatasync, [descriptor]),
            7 => transfer(libc::SYS_preadv2, [request.address, request.length]),
            8 => transfer(libc::SYS_pwritev2, [request.address, request.length]),
            _ => return Err(Errno::EINVAL),
        };
        let bell =
            (request.flags & HAS_BELL != 0).then(|| context.process.borrow_descriptor(request.bell)).transpose()?;
        self.flights.start(task, context.queue(), Follows { all_before: 0, chain_from: self.flights.next }, None);
        Ok((ordinary, Purpose::Context(ContextStep::Request { context, event: [request.data, place], bell })))
    }

    /// `waited` is in nanoseconds.
    fn wait_for_events(
        &mut self,
        task: Task,
        own: &Call,
        context: Context,
        waited: i64,
    ) -> nix::Result<(Call, Purpose)> {
        let [_, least, most, events, limit, _] = own.arguments;
        let (least, most) = (least as i64, most as i64);
        if !(0..=most).contains(&least) {
            return Err(Errno::EINVAL);
        }
        let limit = (limit != 0).then(|| task.read(limit, 16)).transpose()?.map_or(i64::MAX, |bytes| {
            let [seconds, nanoseconds]: [i64; 2] = bytemuck::pod_read_unaligned(&bytes);
            seconds.saturating_mul(1_000_000_000).saturating_add(nanoseconds)
        });
        let wanted = (least.min(context.places.into()) as u32).saturating_sub(context.events()?.1);
        let patience = if least == 0 || limit == 0 { Patience::Looks } else { Patience::Waits };
        self.ask(task, context.queue(), wanted, patience);
        if i64::from(context.events()?.1) >= least || waited >= limit {
            return Ok((call(libc::SYS_getpid, []), Purpose::Answer(context.take(most, events)?)));
        }
        let nap = NAP_NANOSECONDS.min(limit - waited);
        Ok((call(libc::SYS_nanosleep, [task.lend_words([0, nap as u64])?]), Purpose::Progress(waited + nap)))
    }

    pub(super) fn after_context_step(
        &mut self,
        task: Task,
        step: ContextStep,
        value: i64,
    ) -> Result<Next, RecordError> {
        match step {
            ContextStep::Map { places, result } => {
                let Ok(address) = outcome(value) else { return Ok(Next::Answer(value)) };
                let context = Context { process: task.process()?, address, places };
                task.write(address, bytemuck::bytes_of(&[0, places, 0, 0, MAGIC, 1, 0, HEADER_BYTES as u32]))?;
                self.contexts.insert(context.queue(), context);
                Ok(Next::Answer(task.write(result, &address.to_ne_bytes()).map_or_else(failure, |()| 0)))
            }
            ContextStep::Request { context, event, bell } => {
                self.hold(task, value, Recipient::Context { context, event, bell });
                Ok(self.go_on(task, self.progress.get(&task).map_or(1, |done| done + 1)))
            }
        }
    }
}
