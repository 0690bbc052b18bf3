//! io_uring. The ring is the kernel's, and so are requests on sockets, pipes and timers. Any other is made as an
//! ordinary call, and reaches the kernel as a request that does nothing and has no completion.

use super::completions::Recipient;
use super::flights::{Follows, Queue, Ticket};
use super::ring_calls::{self, CLOSE, LINK_TIMEOUT, SPLICE, TIMEOUT, Target, UPDATE_FILES};
use super::waits::{Patience, is_no_time};
use super::{AsyncIo, Diversion, Next, Purpose, answer, call, failure};
use crate::files::InodeKey;
use crate::ptrace::{Call, RingEntry, RingLayout, RingMemory, Task};
use crate::record::program::recorder::builder::StreamBuilder;
use crate::record::program::recorder::error::RecordError;
use bytemuck::Zeroable;
use nix::errno::Errno;
use rustc_hash::FxHashMap;
use std::os::fd::OwnedFd;
use std::sync::Arc;

/// `IORING_SETUP_*`. The others move the ring out of our reach, and fail as they do on Linux 6.4.
const POLLED: u32 = 0b11;
const KNOWN_SETUP: u32 = 0x1_3fff;

/// `IOSQE_*`.
const FIXED_FILE: u8 = 1;
const DRAIN: u8 = 2;
const LINK: u8 = 4;
const HARD_LINK: u8 = 8;
const SELECTS_BUFFER: u8 = 32;
const SKIP_SUCCESS: u8 = 64;

/// `IORING_ENTER_GETEVENTS`.
const WAITS: i32 = 1;
/// `IORING_ENTER_EXT_ARG`. The third word of the extras is the address of a time-out.
const HAS_EXTRAS: i32 = 8;

/// A registered file gets a descriptor from this one on, since the program may close its own.
const FIRST_HIDDEN: u64 = 512;

pub struct Ring {
    layout: RingLayout,
    /// The number of the first submission that has not been looked at.
    examined: u32,
    /// The submissions that were changed, by number, each with its place and its entry as it was.
    changed: Vec<(u32, u32, RingEntry)>,
    /// The descriptors of those registered files that are stored ones.
    slots: FxHashMap<u32, i32>,
    /// Every request before this one has been drained, and the last one was itself a drain.
    drained: Ticket,
    follows_drain: bool,
    /// Of the submission before, if that is linked to the next.
    link: Option<Link>,
}

#[derive(Clone, Copy)]
enum Link {
    /// The chain's first request.
    Made(Ticket),
    Broken(Ticket),
    LeftToKernel,
}

pub enum RingStep {
    /// The address of its parameters.
    SetUp(u64),
    Request(Box<MadeRequest>),
    /// The kernel is taking so many submissions. The program's own call then waits, or does not.
    Submit {
        ring: OpenRing,
        count: u32,
        waits: bool,
    },
    /// One of the files that are being registered gets its hidden descriptor.
    Hide {
        ring: u64,
        slot: u32,
        next: i64,
    },
}

pub struct MadeRequest {
    ring: OpenRing,
    place: u32,
    entry: RingEntry,
    chain_from: Ticket,
    length: Option<u64>,
    opens: bool,
}

#[derive(Clone)]
pub struct OpenRing {
    inode: u64,
    file: Arc<OwnedFd>,
    memory: Arc<RingMemory>,
}

fn target(task: Task, descriptor: i32, consoles: &[InodeKey]) -> Target {
    match task.status(descriptor).ok().filter(|_| descriptor >= 0) {
        Some(status) if consoles.contains(&InodeKey::from(&status)) => Target::Console,
        Some(status) if matches!(status.st_mode & libc::S_IFMT, libc::S_IFREG | libc::S_IFDIR | libc::S_IFBLK) => {
            // Newer kernels call an eventfd, a ring and the like regular files.
            if task.path(descriptor).is_ok_and(|path| path.is_absolute()) { Target::Stored } else { Target::Other }
        }
        _ => Target::Other,
    }
}

impl AsyncIo {
    pub(super) fn set_up_ring(task: Task, own: &Call) -> Diversion {
        let Ok(bytes) = task.read(own.arguments[1], size_of::<RingLayout>()) else { return Ok(None) };
        match bytemuck::pod_read_unaligned::<RingLayout>(&bytes).flags {
            flags if flags & POLLED != 0 => Err(RecordError::Ring("sets up a polled io_uring")),
            flags if flags & !KNOWN_SETUP != 0 => answer(failure(Errno::EINVAL)),
            _ => Ok(Some((*own, Purpose::Ring(RingStep::SetUp(own.arguments[1]))))),
        }
    }

    pub(super) fn register(&mut self, task: Task, own: &Call) -> Diversion {
        let [_, _, argument, count, ..] = own.arguments;
        let Ok(inode) = task.status(own.int(0)).map(|status| status.st_ino) else { return Ok(None) };
        let Some(ring) = self.rings.get_mut(&inode) else { return Ok(None) };
        let word = |at: u64| task.read_word(argument.wrapping_add(8 * at)).unwrap_or(0);
        // `IORING_REGISTER_*`: the first slot, the address of the descriptors, and how many there are.
        let (first, descriptors, count) = match own.int(1) {
            2 => (0, argument, count as u32),
            6 => (word(0) as u32, word(1), count as u32),
            13 => (0, word(2), word(0) as u32),
            14 => (word(0) as u32, word(1), word(3) as u32),
            3 => {
                ring.slots.clear();
                return Ok(None);
            }
            // A ring with no descriptor, or with new memory, would be out of our reach.
            20 | 33 => return answer(failure(Errno::EINVAL)),
            _ => return Ok(None),
        };
        for at in self.progress.remove(&task).unwrap_or(0) as u32..count {
            let Ok(bytes) = task.read(descriptors.wrapping_add(4 * u64::from(at)), 4) else { break };
            let (descriptor, slot) = (bytemuck::pod_read_unaligned::<i32>(&bytes), first.wrapping_add(at));
            if target(task, descriptor, &[]) == Target::Stored {
                let hide = match ring.slots.get(&slot) {
                    Some(old) => call(libc::SYS_dup3, [descriptor as u64, *old as u64, libc::O_CLOEXEC as u64]),
                    None => call(libc::SYS_fcntl, [descriptor as u64, libc::F_DUPFD_CLOEXEC as u64, FIRST_HIDDEN]),
                };
                return Ok(Some((hide, Purpose::Ring(RingStep::Hide { ring: inode, slot, next: i64::from(at) + 1 }))));
            } else if descriptor != -2 {
                // That is `IORING_REGISTER_FILES_SKIP`.
                ring.slots.remove(&slot);
            }
        }
        Ok(None)
    }

    /// Each submission takes a detour. Then the kernel is given them all, and last the program waits.
    pub(super) fn enter_ring(
        &mut self,
        task: Task,
        own: &Call,
        consoles: &[InodeKey],
        builder: &mut StreamBuilder,
    ) -> Diversion {
        let Some(ring) = self.open_ring(task, own.int(0))? else { return Ok(None) };
        let waits = own.int(3) & WAITS != 0;
        let submitted = self.progress.remove(&task);
        let count = ring.memory.waiting().min(own.int(1) as u32);
        if submitted.is_some() || count == 0 {
            let is_instant = own.int(3) & HAS_EXTRAS != 0
                && task.read_word(own.arguments[4].wrapping_add(16)).is_ok_and(|limit| is_no_time(task, limit));
            let patience = if own.int(2) == 0 || is_instant { Patience::Looks } else { Patience::Waits };
            if waits {
                let wanted = (own.int(2) as u32).saturating_sub(ring.memory.completions());
                self.ask(task, Queue::Ring(ring.inode), wanted, patience);
            }
            let mut wait = *own;
            wait.arguments[1] = 0;
            return Ok(submitted.or((own.int(1) != 0).then_some(0)).map(|count| (wait, Purpose::Answer(count))));
        }
        while self.rings[&ring.inode].examined.wrapping_sub(ring.memory.head()) < count {
            if let Some(diversion) = self.examine_next(task, &ring, consoles, builder)? {
                return Ok(Some(diversion));
            }
        }
        let submit = call(libc::SYS_io_uring_enter, [own.arguments[0], count.into()]);
        Ok(Some((submit, Purpose::Ring(RingStep::Submit { ring, count, waits }))))
    }

    fn open_ring(&self, task: Task, descriptor: i32) -> Result<Option<OpenRing>, RecordError> {
        let inode = task.status(descriptor).ok().map(|status| status.st_ino);
        let Some((&inode, ring)) = inode.and_then(|inode| self.rings.get_key_value(&inode)) else { return Ok(None) };
        let file = task.process()?.borrow_descriptor(descriptor)?;
        Ok(Some(OpenRing { inode, memory: RingMemory::map(&file, ring.layout)?.into(), file: file.into() }))
    }

    /// None if the submission needs no call.
    fn examine_next(
        &mut self,
        task: Task,
        open: &OpenRing,
        consoles: &[InodeKey],
        builder: &mut StreamBuilder,
    ) -> Diversion {
        let Some(ring) = self.rings.get_mut(&open.inode) else { return Ok(None) };
        let number = ring.examined;
        ring.examined = number.wrapping_add(1);
        let Some(place) = open.memory.place(number) else { return Ok(None) };
        let entry = open.memory.entry(place);
        let link = ring.link.take();
        let closes_slot = entry.operation == CLOSE && entry.slot != 0;
        let slot = if closes_slot {
            Some(entry.slot - 1)
        } else {
            (entry.flags & FIXED_FILE != 0).then_some(entry.descriptor as u32)
        };
        let descriptor = slot.map_or(entry.descriptor, |slot| ring.slots.get(&slot).copied().unwrap_or(-1));
        let target = target(task, descriptor, consoles);
        let ordinary =
            ring_calls::ordinary(task, &entry, descriptor, target)?.filter(|_| entry.flags & SELECTS_BUFFER == 0);
        let opens = ordinary.as_ref().is_some_and(|it| matches!(it.call.number, libc::SYS_openat | libc::SYS_openat2));
        if let Some(what) = match entry.operation {
            SPLICE if target != Target::Other => Some("splices into a file through an io_uring"),
            UPDATE_FILES => Some("changes an io_uring's registered files with a request"),
            _ if opens && entry.slot == u32::MAX => Some("has an io_uring choose the slot of a file that it opens"),
            _ if matches!(link, Some(Link::LeftToKernel)) && ordinary.as_ref().is_some_and(|it| it.matters()) => {
                Some("links a change of a file to a request on a socket, a pipe or a timer")
            }
            _ => None,
        } {
            return Err(RecordError::Ring(what));
        }

        if std::mem::replace(&mut ring.follows_drain, entry.flags & DRAIN != 0) || entry.flags & DRAIN != 0 {
            ring.drained = self.flights.next;
        }
        ring.changed.push((number, place, entry));
        let chain_from =
            if let Some(Link::Made(first) | Link::Broken(first)) = link { first } else { self.flights.next };
        let follows = Follows { all_before: ring.drained, chain_from };
        let request = |length| MadeRequest { ring: open.clone(), place, entry, chain_from, length, opens };
        // A time-out for a request that is over is cancelled too.
        let is_cancelled =
            matches!((link, entry.operation), (Some(Link::Broken(_)), _) | (Some(Link::Made(_)), LINK_TIMEOUT));
        match (link, ordinary) {
            _ if is_cancelled => {
                self.flights.start(task, Queue::Ring(open.inode), follows, None);
                self.finish_request(task, &request(None), failure(Errno::ECANCELED));
                let keeps_link = entry.flags & (LINK | HARD_LINK) != 0;
                self.rings.entry(open.inode).and_modify(|ring| ring.link = link.filter(|_| keeps_link));
                Ok(None)
            }
            (Some(Link::LeftToKernel), _) | (_, None) => {
                ring.link = (entry.flags & (LINK | HARD_LINK) != 0).then_some(Link::LeftToKernel);
                self.has_real_timers |= matches!(entry.operation, TIMEOUT | LINK_TIMEOUT) || target == Target::Stored;
                // A ring that has skipped a completion refuses drains. Ours are all done, and are now told.
                open.memory.set_entry(place, entry.with_flags(entry.flags & !DRAIN));
                _ = (matches!(link, Some(Link::Made(_))) || entry.flags & DRAIN != 0) && self.deliver_all();
                Ok(None)
            }
            (_, Some(ordinary)) => {
                slot.filter(|_| closes_slot).map(|slot| ring.slots.remove(&slot));
                self.flights.start(task, Queue::Ring(open.inode), follows, ordinary.range);
                if ordinary.changes {
                    self.flights.end_earlier_syncs(task, builder);
                }
                Ok(Some((ordinary.call, Purpose::Ring(RingStep::Request(request(ordinary.length).into())))))
            }
        }
    }

    fn finish_request(&mut self, task: Task, request: &MadeRequest, mut result: i64) {
        let MadeRequest { ring: open, place, entry, chain_from, length, opens } = request;
        let Some(ring) = self.rings.get_mut(&open.inode) else { return };
        if *opens && entry.slot != 0 && result >= 0 {
            ring.slots.insert(entry.slot - 1, std::mem::take(&mut result) as i32);
        }
        let has_failed = result < 0 || length.is_some_and(|length| length != result as u64);
        ring.link = match entry.flags & (LINK | HARD_LINK) {
            0 => None,
            LINK if has_failed => Some(Link::Broken(*chain_from)),
            _ => Some(Link::Made(*chain_from)),
        };
        // Zeros are a request that does nothing.
        open.memory.set_entry(*place, RingEntry::zeroed().with_flags(SKIP_SUCCESS));
        let to = match entry.flags & SKIP_SUCCESS != 0 && !has_failed {
            true => Recipient::Nobody,
            false => Recipient::Ring { ring: open.file.clone(), user_data: entry.user_data },
        };
        self.hold(task, result, to);
    }

    pub(super) fn after_ring_step(&mut self, task: Task, step: RingStep, value: i64) -> Result<Next, RecordError> {
        Ok(match step {
            RingStep::SetUp(parameters) if value >= 0 => {
                let layout = bytemuck::pod_read_unaligned(&task.read(parameters, size_of::<RingLayout>())?);
                let (changed, slots) = (Vec::new(), FxHashMap::default());
                let ring = Ring { layout, examined: 0, changed, slots, drained: 0, follows_drain: false, link: None };
                self.rings.insert(task.status(value as i32)?.st_ino, ring);
                Next::Answer(value)
            }
            RingStep::Hide { ring, slot, next } if value >= 0 => {
                self.rings.entry(ring).and_modify(|ring| _ = ring.slots.insert(slot, value as i32));
                self.go_on(task, next)
            }
            RingStep::SetUp(_) | RingStep::Hide { .. } => Next::Answer(value),
            RingStep::Request(request) => {
                self.finish_request(task, &request, value);
                Next::Again
            }
            RingStep::Submit { ring: open, count, waits } => {
                self.rings.entry(open.inode).and_modify(|ring| ring.end_submission(&open.memory));
                if waits && value == i64::from(count) { self.go_on(task, value) } else { Next::Answer(value) }
            }
        })
    }
}

impl Ring {
    /// No chain goes on into the next call. A program may submit an entry again as it is.
    fn end_submission(&mut self, memory: &RingMemory) {
        self.link = None;
        let is_taken = |(number, ..): &mut (u32, _, _)| (memory.head().wrapping_sub(*number) as i32).is_positive();
        self.changed.extract_if(.., is_taken).for_each(|(_, place, entry)| memory.set_entry(place, entry));
    }
}
