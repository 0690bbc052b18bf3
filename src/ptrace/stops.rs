//! The tracer's thread: waits for a task to stop, tells the handler, and lets the task go on.

use super::filter::{NATIVE_ARCHITECTURE, X32_BIT};
use super::guard::WriteGuard;
use super::handler::{Call, CallAction, Handler, TaskDriver};
use super::task::Task;
use super::template::{Prefix, Template};
use crate::model::Exit;
use libc::{c_int, c_uint};
use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::sync::Arc;

/// The highest error that a call returns, negated.
const MAX_ERRNO: i64 = 4095;

/// The length of the instruction that makes a call.
pub(super) const SYSCALL_BYTES: u64 = 2;

/// The tasks that have not been seen to end. Another thread wakes the tracer by killing them.
#[derive(Clone, Default)]
pub struct LiveTasks(Arc<Mutex<TaskSet>>);

#[derive(Default)]
pub struct TaskSet {
    pub tasks: FxHashSet<Task>,
    /// Those of templates, which never run.
    parked: Vec<Task>,
    /// A task that appears from now on is killed too.
    doomed: bool,
}

impl LiveTasks {
    pub fn lock(&self) -> MutexGuard<'_, TaskSet> {
        self.0.lock()
    }

    pub fn kill_all(&self) {
        let mut living = self.lock();
        living.doomed = true;
        living.tasks.iter().chain(&living.parked).for_each(|task| _ = kill(task.0, Signal::SIGKILL));
    }

    pub fn is_doomed(&self) -> bool {
        self.lock().doomed
    }

    /// Its children are traced too.
    pub fn seize(&self, task: Task, more: Options) -> nix::Result<()> {
        let children = Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK | Options::PTRACE_O_TRACECLONE;
        let calls = Options::PTRACE_O_TRACESECCOMP | Options::PTRACE_O_TRACESYSGOOD;
        let life = Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_EXITKILL;
        ptrace::seize(task.0, children | calls | life | more).map(|()| _ = self.add(task))
    }

    pub(super) fn park(&self, task: Task) {
        self.remove(task);
        self.lock().parked.push(task);
    }

    fn remove(&self, task: Task) {
        let mut living = self.lock();
        living.tasks.remove(&task);
        living.parked.retain(|parked| *parked != task);
    }

    /// Says whether it is new.
    pub fn add(&self, task: Task) -> bool {
        let mut living = self.lock();
        let is_new = living.tasks.insert(task);
        if is_new && living.doomed {
            let _ = kill(task.0, Signal::SIGKILL);
        }
        is_new
    }
}

enum Awaited<Pending> {
    Call(Call, Pending),
    /// Another call runs in the place of this one.
    Instead(Call, Pending),
    /// The registers with which a task makes its own call, after one of the handler's.
    Interjected(Box<libc::user_regs_struct>),
    /// The registers with which a task whose call was replaced goes on.
    Replaced(Box<libc::user_regs_struct>),
}

pub(super) struct Stops<H: Handler> {
    pub handler: H,
    guard: Option<Arc<WriteGuard>>,
    live: LiveTasks,
    awaited: FxHashMap<Task, Awaited<H::Pending>>,
    /// The task whose call runs alone, and those that stopped at a call meanwhile.
    alone: Option<Task>,
    held: VecDeque<Task>,
    /// How many more tasks their parents have told of than have been seen. Either report may come first.
    unseen: isize,
    /// The next program is to be paused at the first call that its copies cannot share.
    pub wants_template: bool,
    /// That program, which until then stops at every call.
    prefix: Option<Prefix>,
}

impl<H: Handler> TaskDriver for Stops<H> {
    type Outcome = H;

    fn seize(&mut self, task: Task) -> nix::Result<()> {
        self.prefix = std::mem::take(&mut self.wants_template).then(|| Prefix::new(task));
        self.live.seize(task, Options::PTRACE_O_TRACEEXIT)
    }

    fn follow(&mut self, first: Option<Task>) -> nix::Result<Option<Exit>> {
        loop {
            while self.alone.is_none()
                && let Some(task) = self.held.pop_front()
            {
                unless_killed(self.enter(task))?;
            }
            let Some((task, status)) = next_report()? else { return Ok(None) };
            // A held task reports again only if it was killed.
            self.held.retain(|held| *held != task);
            if libc::WIFSTOPPED(status) {
                self.unseen -= isize::from(self.live.add(task));
                if self.ends_prefix(task, status) {
                    return Ok(None);
                }
                unless_killed(self.stopped(task, libc::WSTOPSIG(status), status >> 16))?;
                continue;
            }
            let exit = exit_of(status);
            self.live.remove(task);
            self.prefix.take_if(|prefix| prefix.task == task);
            self.abandon(task);
            self.handler.ended(task, exit, first == Some(task));
            if first == Some(task) {
                return Ok(Some(exit));
            }
        }
    }

    fn finish(self) -> H {
        self.handler
    }
}

impl<H: Handler> Stops<H> {
    pub fn new(handler: H, guard: Option<Arc<WriteGuard>>, live: LiveTasks) -> Self {
        let (awaited, held) = (FxHashMap::default(), VecDeque::new());
        Self { handler, guard, live, awaited, alone: None, held, unseen: 0, wants_template: false, prefix: None }
    }

    fn has_one_task(&self) -> bool {
        self.unseen == 0 && self.live.lock().tasks.len() == 1
    }

    /// Whether a program that is to become a template is entering the first call that its copies must make themselves.
    fn ends_prefix(&mut self, task: Task, status: c_int) -> bool {
        let Some(prefix) = self.prefix.as_mut().filter(|prefix| prefix.task == task) else { return false };
        let is_call = libc::WSTOPSIG(status) == libc::SIGTRAP | 0x80;
        if !is_call && status >> 16 == 0 {
            // Its copies would not get this signal.
            self.prefix = None;
            return false;
        }
        let Some(call) = is_call.then(|| entered_call(task)).flatten() else { return false };
        let is_shared = self.handler.can_share(task, &call);
        prefix.note(&call);
        !is_shared
    }

    /// Makes a template of the program that is paused.
    pub fn park(&mut self) -> nix::Result<Template> {
        self.prefix.take().filter(|_| self.handler.becomes_template()).ok_or(Errno::ENOTSUP)?.park(&self.live)
    }

    /// Starts a copy of a template, on the tracer's own cores.
    pub fn start_copy(&mut self, template: &Template, id: i32) -> nix::Result<Task> {
        template.task().set_cores(&Task::CALLER.cores()?)?;
        let task = template.copy(id, &self.live)?;
        self.handler.copied(task);
        self.resume(task, 0).map(|()| task)
    }

    fn stopped(&mut self, task: Task, signal: c_int, event: c_int) -> nix::Result<()> {
        let other = || ptrace::getevent(task.0).map(|id| Task(Pid::from_raw(id as i32)));
        match event {
            0 if signal == libc::SIGTRAP | 0x80 && H::SEES_EVERY_CALL && is_entering(task)? => {
                if let Some(call) = self.handler.before_any_call(task, false) {
                    self.awaited.insert(task, Awaited::Interjected(Box::new(interject(task, &call)?)));
                } else if let Some(call) = entered_call(task) {
                    self.handler.divert(task, &call);
                }
            }
            0 if signal == libc::SIGTRAP | 0x80 => {
                self.exit(task)?;
                self.handler.after_any_call(task);
            }
            0 => return self.resume(task, signal),
            libc::PTRACE_EVENT_SECCOMP => {
                self.held.push_back(task);
                return Ok(());
            }
            // A group-stop, which lasts until SIGCONT.
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => return request(libc::PTRACE_LISTEN, task, 0),
            libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE => {
                self.unseen += 1;
                self.handler.spawned(task, other()?);
            }
            libc::PTRACE_EVENT_EXEC => {
                let former = other()?;
                if former != task {
                    self.live.lock().tasks.remove(&former);
                    self.abandon(task);
                    self.alone.take_if(|alone| *alone == former);
                    if let Some(call) = self.awaited.remove(&former) {
                        self.awaited.insert(task, call);
                    }
                }
                self.handler.executed(task);
            }
            libc::PTRACE_EVENT_EXIT => {
                self.abandon(task);
                self.handler.exiting(task);
            }
            _ => {}
        }
        self.resume(task, 0)
    }

    fn enter(&mut self, task: Task) -> nix::Result<()> {
        let Some(call) = native_call(task)? else {
            self.handler.foreign(task);
            if let Some(guard) = &self.guard {
                guard.refuse_foreign();
                skip(task, -i64::from(libc::ENOSYS))?;
            }
            return self.resume(task, 0);
        };
        let is_allowed = self.guard.as_ref().is_none_or(|guard| guard.allows(task, &call));
        match if is_allowed { self.handler.enter(task, &call) } else { CallAction::Refuse(Errno::EROFS) } {
            CallAction::Run => {}
            CallAction::Refuse(errno) => skip(task, -(errno as i64))?,
            CallAction::Answer(value) => skip(task, value as i64)?,
            CallAction::Alone(pending) if self.has_one_task() && !self.handler.needs_result(&call, &pending) => {}
            CallAction::Await(pending) => _ = self.awaited.insert(task, Awaited::Call(call, pending)),
            CallAction::Alone(pending) => {
                self.awaited.insert(task, Awaited::Call(call, pending));
                self.alone = Some(task);
            }
            CallAction::Instead(with, pending) => {
                set_call(task, &with)?;
                self.awaited.insert(task, Awaited::Instead(call, pending));
                self.alone = Some(task);
            }
            CallAction::Replace { with, result } => {
                let own = set_call(task, &with)?;
                self.awaited.insert(task, Awaited::Replaced(Box::new(libc::user_regs_struct { rax: result, ..own })));
                self.alone = Some(task);
            }
        }
        self.resume(task, 0)
    }

    fn exit(&mut self, task: Task) -> nix::Result<()> {
        let registers = ptrace::getregs(task.0)?;
        let value = registers.rax as i64;
        self.alone.take_if(|alone| *alone == task);
        match self.awaited.remove(&task) {
            Some(Awaited::Call(call, pending)) => {
                let amended = self.handler.amend(task, &call, value);
                self.handler.exit(task, &call, pending, outcome(amended));
                if amended != value {
                    ptrace::setregs(task.0, libc::user_regs_struct { rax: amended as u64, ..registers })?;
                }
            }
            Some(Awaited::Instead(call, pending)) => {
                set_call(task, &call)?;
                self.handler.exit(task, &call, pending, outcome(value));
            }
            Some(Awaited::Interjected(own)) => ptrace::setregs(task.0, *own)?,
            Some(Awaited::Replaced(own)) => {
                let rax = if outcome(value).is_err() { value as u64 } else { own.rax };
                ptrace::setregs(task.0, libc::user_regs_struct { rax, ..*own })?;
            }
            None => {}
        }
        Ok(())
    }

    fn abandon(&mut self, task: Task) {
        self.alone.take_if(|alone| *alone == task);
        if let Some(Awaited::Call(call, pending) | Awaited::Instead(call, pending)) = self.awaited.remove(&task) {
            self.handler.abandoned(task, &call, pending);
        }
    }

    fn resume(&self, task: Task, signal: c_int) -> nix::Result<()> {
        // A thread may be waiting, out of our reach, when another maps a file. So each stops at every call from its start.
        request(
            if H::SEES_EVERY_CALL || self.awaited.contains_key(&task) || self.prefix.is_some_and(|it| it.task == task) {
                libc::PTRACE_SYSCALL
            } else {
                libc::PTRACE_CONT
            },
            task,
            signal,
        )
    }
}

/// The kernel skips call number -1, and returns what is in `rax`.
fn skip(task: Task, value: i64) -> nix::Result<()> {
    let registers = ptrace::getregs(task.0)?;
    ptrace::setregs(task.0, libc::user_regs_struct { orig_rax: u64::MAX, rax: value as u64, ..registers })
}

/// A stopped task can be killed at any moment. Its end is then the next thing that it reports.
fn unless_killed(result: nix::Result<()>) -> nix::Result<()> {
    if result == Err(Errno::ESRCH) { Ok(()) } else { result }
}

pub fn request(request: c_uint, task: Task, signal: c_int) -> nix::Result<()> {
    // SAFETY: the requests that restart a task take no pointer.
    Errno::result(unsafe { libc::ptrace(request, task.0.as_raw(), 0usize, signal as usize) }).map(drop)
}

/// The next task of this thread's to stop or end, with its status. Nothing, if none is left.
pub fn next_report() -> nix::Result<Option<(Task, c_int)>> {
    report_of(-1)
}

fn report_of(id: libc::pid_t) -> nix::Result<Option<(Task, c_int)>> {
    loop {
        let mut status = 0;
        // SAFETY: `status` outlives the call. nix's `waitpid` cannot report a real-time signal.
        match Errno::result(unsafe { libc::waitpid(id, &mut status, libc::__WALL | libc::__WNOTHREAD) }) {
            Err(Errno::EINTR) => {}
            Err(Errno::ECHILD) => return Ok(None),
            id => return Ok(Some((Task(Pid::from_raw(id?)), status))),
        }
    }
}

/// The status of a task's next stop. None if it has ended.
pub(super) fn wait_for(task: Task, live: &LiveTasks) -> nix::Result<Option<c_int>> {
    let (_, status) = report_of(task.0.as_raw())?.ok_or(Errno::ECHILD)?;
    if !libc::WIFSTOPPED(status) {
        live.remove(task);
    }
    Ok(libc::WIFSTOPPED(status).then_some(status))
}

pub fn exit_of(status: c_int) -> Exit {
    if libc::WIFEXITED(status) { Exit::Code(libc::WEXITSTATUS(status)) } else { Exit::Signal(libc::WTERMSIG(status)) }
}

/// What a call's return value means.
pub fn outcome(value: i64) -> Result<u64, Errno> {
    if (-MAX_ERRNO..0).contains(&value) { Err(Errno::from_raw(-value as i32)) } else { Ok(value as u64) }
}

/// The call at whose entry a task has stopped, unless it is of another ABI.
pub fn native_call(task: Task) -> nix::Result<Option<Call>> {
    let info = call_info(task)?;
    if info.op != libc::PTRACE_SYSCALL_INFO_SECCOMP {
        // It has been killed since, and has another stop to report.
        return Err(Errno::ESRCH);
    }
    // SAFETY: `op` says which member the kernel filled.
    let entry = unsafe { info.u.seccomp };
    let is_native = info.arch == NATIVE_ARCHITECTURE && entry.nr as u32 & X32_BIT == 0;
    Ok(is_native.then(|| Call { number: (entry.nr as i32).into(), arguments: entry.args }))
}

/// Whether a task that `PTRACE_SYSCALL` has stopped is at the entry of a native call.
pub fn is_entering(task: Task) -> nix::Result<bool> {
    call_info(task).map(|info| info.op == libc::PTRACE_SYSCALL_INFO_ENTRY && info.arch == NATIVE_ARCHITECTURE)
}

/// That call.
fn entered_call(task: Task) -> Option<Call> {
    let info =
        call_info(task).ok().filter(|it| it.op == libc::PTRACE_SYSCALL_INFO_ENTRY && it.arch == NATIVE_ARCHITECTURE)?;
    // SAFETY: `op` says which member the kernel filled.
    let entry = unsafe { info.u.entry };
    Some(Call { number: (entry.nr as i32).into(), arguments: entry.args })
}

/// Changes the call that a task is at, and gives its registers from before.
pub fn set_call(task: Task, call: &Call) -> nix::Result<libc::user_regs_struct> {
    let own = ptrace::getregs(task.0)?;
    let [rdi, rsi, rdx, r10, r8, r9] = call.arguments;
    let registers = libc::user_regs_struct { orig_rax: call.number as u64, rdi, rsi, rdx, r10, r8, r9, ..own };
    ptrace::setregs(task.0, registers).map(|()| own)
}

/// Has a task that is entering a call make another. Gives the registers with which it then goes back to make its own.
pub fn interject(task: Task, call: &Call) -> nix::Result<libc::user_regs_struct> {
    set_call(task, call).map(|own| libc::user_regs_struct { rip: own.rip - SYSCALL_BYTES, rax: own.orig_rax, ..own })
}

fn call_info(task: Task) -> nix::Result<libc::ptrace_syscall_info> {
    // SAFETY: zeros are a valid value, and the kernel writes no more than the size that it is given.
    unsafe {
        let mut info: libc::ptrace_syscall_info = std::mem::zeroed();
        let result = libc::ptrace(libc::PTRACE_GET_SYSCALL_INFO, task.0.as_raw(), size_of_val(&info), &raw mut info);
        Errno::result(result).map(|_| info)
    }
}
