//! Starts processes without copying the address space, which `fork` does at a cost that grows with it.
//!
//! Between `clone` and `execve` a child runs in our memory while its calling thread sleeps. There
//! it makes system calls only: it does not allocate, lock or unwind.

use super::error::{TraceError, cannot};
use crate::model::Exit;
use libc::{c_char, c_int, c_void};
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::unistd::{self, Pid};
use std::cell::Cell;
use std::ffi::{CStr, CString};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr;
use std::sync::OnceLock;

const STACK_BYTES: usize = 64 << 10;

/// Our limit on descriptors as we were given it, once it is raised. Children get it back.
static DESCRIPTOR_LIMIT: OnceLock<(u64, u64)> = OnceLock::new();

/// Each lane of a judge holds dozens, and the usual limit is 1,024.
pub fn raise_descriptor_limit() -> nix::Result<()> {
    let given = getrlimit(Resource::RLIMIT_NOFILE)?;
    let (_, hard) = *DESCRIPTOR_LIMIT.get_or_init(|| given);
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard)
}

/// The step at which a child failed. It is plain data, so that a child can make one.
#[derive(Clone, Copy)]
pub struct ChildFailure(&'static str, Errno);

pub fn step<T>(doing: &'static str, result: nix::Result<T>) -> Result<T, ChildFailure> {
    result.map_err(|errno| ChildFailure(doing, errno))
}

/// A program and its surroundings, made ready before the clone.
pub struct Launch<'a> {
    pub arguments: &'a [&'a CStr],
    pub environment: &'a [CString],
    pub input: BorrowedFd<'a>,
    pub output: BorrowedFd<'a>,
    pub errors: BorrowedFd<'a>,
    pub placement: Placement<'a>,
    /// The child's last step before `execve`. It keeps to the rule at the top of this file.
    pub prepare: &'a dyn Fn() -> Result<(), ChildFailure>,
}

#[derive(Clone, Copy)]
pub enum Placement<'a> {
    Here,
    /// In new namespaces, given as `CLONE_NEW*` flags.
    New(c_int),
    /// In the namespaces `joined` of another process, and then in the `new` ones.
    Beside {
        other: &'a Process,
        joined: c_int,
        new: c_int,
    },
}

/// A child that leads its own session. It is not reaped until dropped, so its id cannot be reused.
pub struct Process {
    pub id: Pid,
    handle: OwnedFd,
}

impl Launch<'_> {
    pub fn start(&self) -> Result<Process, TraceError> {
        let (child, result) = self.spawn(&|_| Ok(()));
        let process = child.map(Process::adopt);
        result.and_then(|()| process.unwrap_or_else(|| Err(cannot("create a process")(Errno::ESRCH))))
    }

    /// Gives the child, which may exist even after a failure. It runs `last` with its id as we know it.
    pub fn spawn(&self, last: &dyn Fn(Pid) -> Result<(), ChildFailure>) -> (Option<Pid>, Result<(), TraceError>) {
        let terminated = |strings: Vec<*const c_char>| [strings, vec![ptr::null()]].concat();
        let arguments = terminated(self.arguments.iter().map(|text| text.as_ptr()).collect());
        let environment = terminated(self.environment.iter().map(|text| text.as_ptr()).collect());
        spawn(self.placement, &|id| {
            self.settle().and_then(|()| last(id))?;
            step("unblock signals", SigSet::empty().thread_set_mask())?;
            // SAFETY: both arrays end in a null pointer, and their strings outlive the call.
            unsafe { libc::execve(arguments[0], arguments.as_ptr(), environment.as_ptr()) };
            Err(ChildFailure("start a program", Errno::last()))
        })
    }

    /// Runs in the child.
    fn settle(&self) -> Result<(), ChildFailure> {
        // Without our terminal, it neither draws over the explorer nor hears Ctrl-C.
        step("start a session", unistd::setsid())?;
        step("redirect input", unistd::dup2_stdin(self.input))?;
        step("redirect output", unistd::dup2_stdout(self.output).and(unistd::dup2_stderr(self.errors)))?;
        // SAFETY: no pointer is passed, and the tables of descriptors and handlers are the child's own.
        unsafe {
            // This fails before Linux 5.11, and then only descriptors that we inherited are passed on.
            libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, libc::CLOSE_RANGE_CLOEXEC);
            for signal in 1..=libc::SIGRTMAX() {
                // Ignoring it first discards a Ctrl-C that came before `setsid`.
                libc::signal(signal, libc::SIG_IGN);
                libc::signal(signal, libc::SIG_DFL);
            }
        }
        (self.prepare)()?;
        let limit = DESCRIPTOR_LIMIT.get().map(|(soft, hard)| setrlimit(Resource::RLIMIT_NOFILE, *soft, *hard));
        step("limit descriptors", limit.unwrap_or(Ok(())))
    }
}

impl Placement<'_> {
    /// Runs `body` there to its end, in a child that keeps to the rule at the top of this file.
    pub fn run(self, body: &dyn Fn() -> Result<(), ChildFailure>) -> Result<(), TraceError> {
        let (child, result) = spawn(self, &|_| body());
        child.into_iter().for_each(reap);
        result
    }
}

/// Gives the child, which may exist even after a failure. It runs `body` with its id as we know it.
fn spawn(
    placement: Placement,
    body: &dyn Fn(Pid) -> Result<(), ChildFailure>,
) -> (Option<Pid>, Result<(), TraceError>) {
    let child = Cell::new(0);
    let failure = Cell::new(None);
    let attempt = |result: Result<(), ChildFailure>| failure.set(failure.get().or(result.err()));
    let create = |flags| vfork(flags, &|| attempt(body(Pid::from_raw(child.get()))), &child).map(drop);

    // No handler of ours may run in a child.
    let mask = match SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK) {
        Ok(mask) => mask,
        Err(errno) => return (None, Err(cannot("block signals")(errno))),
    };
    attempt(match placement {
        Placement::Here => step("create a process", create(0)),
        Placement::New(flags) => step("create namespaces", create(flags)),
        // A thread cannot change its user namespace, and only later children enter a joined
        // process namespace. So a go-between joins, and makes the child as its own sibling.
        Placement::Beside { other, joined, new } => {
            let flags = nix::sched::CloneFlags::from_bits_retain(joined);
            let join = || {
                let joined = step("join namespaces", nix::sched::setns(other, flags));
                attempt(joined.and_then(|()| step("create a process", create(libc::CLONE_PARENT | new))));
            };
            step("create a process", vfork(0, &join, &Cell::new(0))).map(reap)
        }
    });
    attempt(step("unblock signals", mask.thread_set_mask()));
    let result = failure.get().map_or(Ok(()), |ChildFailure(doing, errno)| Err(cannot(doing)(errno)));
    ((child.get() != 0).then(|| Pid::from_raw(child.get())), result)
}

/// Runs `body` in a child that shares our memory, and returns once that has called `execve` or ended.
/// The kernel sets `id` before the child runs.
fn vfork(flags: c_int, mut body: &dyn Fn(), id: &Cell<libc::pid_t>) -> nix::Result<Pid> {
    extern "C" fn enter(body: *mut c_void) -> c_int {
        // SAFETY: this is the pointer that `vfork` passed, to a local of a thread that now sleeps.
        unsafe { (*body.cast::<&dyn Fn()>())() };
        127
    }
    // Its elements give it the 16-byte alignment of a stack.
    let mut stack = [MaybeUninit::<u128>::uninit(); STACK_BYTES / size_of::<u128>()];
    let flags = flags | libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_PARENT_SETTID | libc::SIGCHLD;
    // SAFETY: CLONE_VFORK suspends this thread while the child uses `stack`, `body` and our
    // thread-locals. Signals are blocked, and each body keeps to the rule at the top of this file.
    let id =
        unsafe { libc::clone(enter, stack.as_mut_ptr_range().end.cast(), flags, (&raw mut body).cast(), id.as_ptr()) };
    Errno::result(id).map(Pid::from_raw)
}

pub(super) fn reap(id: Pid) {
    // SAFETY: a null status pointer is allowed.
    while Errno::result(unsafe { libc::waitpid(id.as_raw(), ptr::null_mut(), 0) }) == Err(Errno::EINTR) {}
}

pub(super) fn end(id: Pid) {
    // The only failure is that nothing is left to kill.
    let _ = kill(Pid::from_raw(-id.as_raw()), Signal::SIGKILL);
    let _ = kill(id, Signal::SIGKILL);
}

impl Process {
    fn adopt(id: Pid) -> Result<Self, TraceError> {
        // SAFETY: no pointer is passed.
        let handle = Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, id.as_raw(), 0) });
        let handle = handle.map_err(cannot("watch a process")).inspect_err(|_| {
            end(id);
            reap(id);
        })?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        Ok(Self { id, handle: unsafe { OwnedFd::from_raw_fd(handle as c_int) } })
    }

    /// How it ended, if it has. nix's `waitid` cannot report a real-time signal.
    pub fn exit(&self) -> Result<Option<Exit>, TraceError> {
        let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
        // SAFETY: zeros are a valid `siginfo_t`, and `waitid` fills it as for SIGCHLD or leaves it zero.
        let (result, code, status) = unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let result = libc::waitid(libc::P_PID, self.id.as_raw() as libc::id_t, &mut info, options);
            (result, info.si_code, info.si_status())
        };
        Errno::result(result).map_err(cannot("wait for a process"))?;
        Ok(match code {
            libc::CLD_EXITED => Some(Exit::Code(status)),
            libc::CLD_KILLED | libc::CLD_DUMPED => Some(Exit::Signal(status)),
            _ => None,
        })
    }

    /// Kills it and its process group.
    pub fn end(&self) {
        end(self.id);
    }
}

/// It is readable once the process has ended.
impl AsFd for Process {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
        reap(self.id);
    }
}
