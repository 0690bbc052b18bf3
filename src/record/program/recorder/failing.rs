//! Lists the calls on the recorded folders that can fail, and makes them fail.
//!
//! A call that fails has no effect, with two exceptions. A `close` closes, and a sync gives up on its pages. A write
//! that syncs is made, and its sync is what fails with `EIO`.

use super::handler::{PendingCall, RecordingHandler, WriteThrough};
use crate::files::InodeKey;
use crate::model::{CallFault, Event, FallibleCall, FaultKind, FileId, Scope, SpaceUse, WriteKind};
use crate::ptrace::calls::WriteSource;
use crate::ptrace::{Call, CallAction, Task};
use nix::errno::Errno;
use rustc_hash::FxHashMap;

/// What `O_DIRECT` accepts on any device.
const DIRECT_BYTES: u64 = 4096;

#[derive(Clone, Default)]
pub struct FailingCalls {
    /// With how much its call writes, if that is to be short. None only lists the calls.
    fault: Option<(CallFault, Option<u64>)>,
    pub calls: Vec<FallibleCall>,
    /// How many events preceded the first failure.
    pub failed_at: Option<usize>,
    running: FxHashMap<Task, RunningCall>,
}

#[derive(Clone)]
struct RunningCall {
    place: usize,
    /// What it is to return though it succeeds, and what it really returned.
    errno: Option<Errno>,
    value: Option<u64>,
}

/// The fault, as it meets one call.
struct Strike {
    fault: CallFault,
    /// Whether the call writes only `half`, and gives no error.
    shortens: bool,
    half: Option<u64>,
}

impl FailingCalls {
    pub fn with(fault: CallFault, call: &FallibleCall) -> Self {
        Self { fault: Some((fault, call.half)), ..Self::default() }
    }

    /// Notes a call that can fail, and says whether it does.
    fn list(&mut self, call: FallibleCall) -> Option<Strike> {
        let events = call.events;
        self.calls.push(call);
        let number = self.calls.len();
        let (fault, half) = self.fault.filter(|(fault, _)| fault.strikes(number, |call| self.calls[call - 1].space))?;
        self.failed_at.get_or_insert(events);
        Some(Strike { fault, shortens: fault.shortens(number), half })
    }

    /// What a call returns to the program.
    pub(super) fn amend(&mut self, task: Task, value: i64) -> i64 {
        let Some(running) = self.running.get_mut(&task).filter(|_| value >= 0) else { return value };
        running.value = Some(value as u64);
        running.errno.map_or(value, |errno| -(errno as i64))
    }

    /// What a call has really returned.
    pub(super) fn returned(&mut self, task: Task, call: &Call, pending: &PendingCall) -> Option<u64> {
        let RunningCall { place, value, .. } = self.running.remove(&task)?;
        let listed = &mut self.calls[place];
        listed.has_succeeded = value.is_some();
        if let (PendingCall::Write { kind, .. }, Some(written)) = (pending, value) {
            let unit = if *kind == WriteKind::Direct { DIRECT_BYTES } else { 1 };
            let half = written / 2 / unit * unit;
            listed.half = shortened(call, pending, half).map(|_| half);
        }
        value
    }

    /// A mark has been put in where the stream had so many events.
    pub(super) fn make_room(&mut self, at: usize) {
        let places = self.calls.iter_mut().map(|call| &mut call.events).chain(&mut self.failed_at);
        places.for_each(|events| *events += usize::from(*events >= at));
    }
}

impl RecordingHandler {
    /// What becomes of a call in place of `action`.
    pub(super) fn fail(&mut self, task: Task, call: &Call, action: CallAction<PendingCall>) -> CallAction<PendingCall> {
        let Some((what, space)) = self.failing.as_ref().and_then(|_| self.describe(task, call, &action)) else {
            return action;
        };
        let site = self.attributes.then(|| self.stacks.take(task, self.threads.number(task), true)).flatten();
        let events = self.builder.position();
        let listed = FallibleCall { events, what, site, space, half: None, has_succeeded: false };
        let (action, errno) = match self.failing.as_mut().and_then(|failing| failing.list(listed)) {
            Some(strike) => self.struck(task, call, action, strike),
            None => (awaited(action), None),
        };
        if let Some(failing) = self.failing.as_mut().filter(|_| !matches!(action, CallAction::Refuse(_))) {
            failing.running.insert(task, RunningCall { place: failing.calls.len() - 1, errno, value: None });
        }
        action
    }

    /// What becomes of a call that is to fail, and what it is to return if it is made all the same.
    fn struck(
        &mut self,
        task: Task,
        call: &Call,
        action: CallAction<PendingCall>,
        Strike { fault, shortens, half }: Strike,
    ) -> (CallAction<PendingCall>, Option<Errno>) {
        let errno = if fault.kind == FaultKind::Io { Errno::EIO } else { Errno::ENOSPC };
        match awaited(self.prepare_writeback(task, call).unwrap_or(action)) {
            CallAction::Alone(pending) | CallAction::Await(pending) if shortens => {
                let with = half.and_then(|half| shortened(call, &pending, half));
                (CallAction::Instead(with.unwrap_or(*call), pending), None)
            }
            action if call.number == libc::SYS_close => (action, Some(errno)),
            CallAction::Await(PendingCall::Barriers { mut barriers, .. }) => {
                if let (true, Ok(ignored)) = (barriers.is_empty(), task.status(call.int(0))) {
                    self.outsiders.never_synced(InodeKey::from(&ignored));
                }
                barriers.iter_mut().for_each(|it| it.scope = failed(&it.scope, self.builder.events()));
                (CallAction::Await(PendingCall::Barriers { barriers, outside: None }), Some(errno))
            }
            mut action => match &mut action {
                CallAction::Alone(PendingCall::Write { through, .. })
                    if *through != WriteThrough::Nothing && errno == Errno::EIO =>
                {
                    *through = WriteThrough::Fails;
                    (action, Some(errno))
                }
                _ => (CallAction::Refuse(errno), None),
            },
        }
    }

    /// A call that can fail in words, with its use of space.
    fn describe(&self, task: Task, call: &Call, action: &CallAction<PendingCall>) -> Option<(String, SpaceUse)> {
        let recorded = match action {
            CallAction::Await(pending) | CallAction::Alone(pending) | CallAction::Instead(_, pending) => {
                self.describe_recorded(call, pending)
            }
            CallAction::Run => None,
            _ => return None,
        };
        recorded.or_else(|| self.describe_unrecorded(task, call))
    }

    fn describe_recorded(&self, call: &Call, pending: &PendingCall) -> Option<(String, SpaceUse)> {
        let of = |verb: &str, file: FileId| format!("{verb} {}", self.builder.label(file));
        Some(match pending {
            PendingCall::Write { target, .. } => (of("write", target.file), SpaceUse::Usual),
            PendingCall::Allocate { target, .. } => (of("allocate", target.file), SpaceUse::Usual),
            PendingCall::Resize(target, _) => (of("truncate", target.file), SpaceUse::None),
            PendingCall::Attributes(target, _) => {
                let stores = matches!(call.number, libc::SYS_setxattr | libc::SYS_lsetxattr | libc::SYS_fsetxattr);
                (of("change the attributes of", target.file), if stores { SpaceUse::Usual } else { SpaceUse::None })
            }
            PendingCall::Unnamed { modelled: true } => ("create a file with no name".into(), SpaceUse::Usual),
            PendingCall::Make(place) => {
                (format!("create {}", self.builder.path(place.slot.as_ref()?)), SpaceUse::Usual)
            }
            PendingCall::Link(place) => (format!("link {}", self.builder.path(place.slot.as_ref()?)), SpaceUse::Usual),
            PendingCall::Remove(place) => {
                (format!("remove {}", self.builder.path(place.slot.as_ref()?)), SpaceUse::None)
            }
            PendingCall::Rename { places, .. } if places.iter().any(|place| place.slot.is_some()) => {
                (format!("rename {} -> {}", places[0].path.display(), places[1].path.display()), SpaceUse::Rare)
            }
            PendingCall::Barriers { barriers, .. } if call.number != libc::SYS_sync => {
                match failed(&barriers.first()?.scope, self.builder.events()) {
                    Scope::Failed(Some(file), _) => (of("sync", file), SpaceUse::Rare),
                    _ => ("sync everything".into(), SpaceUse::Rare),
                }
            }
            _ => return None,
        })
    }
}

/// The same, and the handler hears the result.
fn awaited(action: CallAction<PendingCall>) -> CallAction<PendingCall> {
    if let CallAction::Run = action { CallAction::Await(PendingCall::Nothing) } else { action }
}

/// The scope of a barrier once it has failed.
fn failed(scope: &Scope, events: &[Event]) -> Scope {
    let file = match scope {
        Scope::Range(file, bytes) => return Scope::Failed(Some(*file), bytes.clone()),
        Scope::File(file) | Scope::Data(file) => Some(*file),
        Scope::Operation(only) | Scope::OperationAndAttributes(only) => match &events[*only] {
            Event::Operation(operation) => Some(operation.change.inode()),
            _ => None,
        },
        Scope::Everything | Scope::Failed(..) => None,
    };
    Scope::Failed(file, 0..u64::MAX)
}

/// The same write of at most `most` bytes, and of more than none.
fn shortened(call: &Call, pending: &PendingCall, most: u64) -> Option<Call> {
    let PendingCall::Write { source, .. } = pending else { return None };
    let mut short = *call;
    match (call.number, source) {
        _ if most == 0 => return None,
        (libc::SYS_write | libc::SYS_pwrite64, _) => short.arguments[2] = most,
        (libc::SYS_sendfile, _) => short.arguments[3] = most,
        (_, WriteSource::Descriptor(_)) => short.arguments[4] = most,
        (_, WriteSource::Memory(buffers)) => {
            let lengths = buffers.iter().map(|buffer| buffer.end - buffer.start);
            let first = lengths.clone().position(|length| length > 0)?;
            // The vector is the program's own memory, so it is cut between two buffers, or else left out.
            if lengths.skip(first + 1).any(|length| length > 0) {
                short.arguments[2] = first as u64 + 1;
            } else if call.number == libc::SYS_pwritev2 && call.int(5) & libc::RWF_APPEND != 0 {
                return None;
            } else {
                let has_offset = call.number != libc::SYS_writev && call.arguments[3] as i64 != -1;
                short.number = if has_offset { libc::SYS_pwrite64 } else { libc::SYS_write };
                short.arguments[1..3].copy_from_slice(&[buffers[first].start, most]);
            }
        }
    }
    Some(short)
}
