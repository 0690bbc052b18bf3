//! A program that is stopped for good at some call, and of which any number of copies go on from there.
//!
//! A copy is a `fork` with the program's own process id, session and descriptors. So the program may so far have done
//! only what `fork` carries over, which its handler decides, and what is put back here.

use super::handler::Call;
use super::stops::{LiveTasks, SYSCALL_BYTES, outcome, request, wait_for};
use super::task::Task;
use libc::user_regs_struct;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::fstat;
use nix::unistd::{Pid, Whence, lseek};
use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};

/// A program that may yet become a template, and what it has told the kernel that `fork` forgets.
#[derive(Clone, Copy)]
pub(super) struct Prefix {
    pub task: Task,
    id_address: u64,
    robust_list: Option<Call>,
}

pub struct Template {
    parked: Prefix,
    /// With these the program makes the call at which it was stopped.
    registers: user_regs_struct,
    descriptors: Vec<SharedDescriptor>,
}

/// Copies share an open file with their template, so each may move its offset or change its flags.
struct SharedDescriptor {
    file: OwnedFd,
    offset: Option<i64>,
    flags: OFlag,
    capacity: Option<i32>,
}

impl SharedDescriptor {
    /// Whether it has no lock or lease, which the template would keep alive, and is a pipe of the same size, if one.
    fn is_as_parked(&self) -> bool {
        let facts = fs::read_to_string(format!("/proc/self/fdinfo/{}", self.file.as_raw_fd()));
        facts.is_ok_and(|facts| !facts.contains("lock:")) && capacity(&self.file) == self.capacity
    }
}

fn capacity(pipe: &OwnedFd) -> Option<i32> {
    fcntl(pipe, FcntlArg::F_GETPIPE_SZ).ok()
}

impl Prefix {
    pub fn new(task: Task) -> Self {
        Self { task, id_address: 0, robust_list: None }
    }

    pub fn note(&mut self, call: &Call) {
        match call.number {
            libc::SYS_set_tid_address => self.id_address = call.arguments[0],
            libc::SYS_set_robust_list => self.robust_list = Some(*call),
            _ => {}
        }
    }

    /// It fails if one of them is a socket, whose state cannot be put back.
    fn descriptors(&self) -> nix::Result<Vec<SharedDescriptor>> {
        let entries = fs::read_dir(self.task.proc("fd")).map_err(|_| Errno::ESRCH)?;
        let shared = |entry: std::io::Result<fs::DirEntry>| {
            let number = entry.ok().and_then(|entry| entry.file_name().to_str()?.parse().ok()).ok_or(Errno::EBADF)?;
            let file = self.task.borrow_descriptor(number)?;
            if fstat(&file)?.st_mode & libc::S_IFMT == libc::S_IFSOCK {
                return Err(Errno::EISCONN);
            }
            let flags = OFlag::from_bits_retain(fcntl(&file, FcntlArg::F_GETFL)?);
            Ok(SharedDescriptor {
                offset: lseek(&file, 0, Whence::SeekCur).ok(),
                flags,
                capacity: capacity(&file),
                file,
            })
        };
        entries.map(shared).collect()
    }

    /// The program is entering a call. A fork of it takes its place, and it ends, which frees its id for copies.
    pub fn park(self, live: &LiveTasks) -> nix::Result<Template> {
        let descriptors = self.descriptors()?;
        let own = ptrace::getregs(self.task.0)?;
        let registers = user_regs_struct { rip: own.rip - SYSCALL_BYTES, rax: own.orig_rax, orig_rax: u64::MAX, ..own };
        let fork = self.fork();
        ptrace::setregs(self.task.0, user_regs_struct { orig_rax: fork.number as u64, ..with_call(own, &fork) })?;
        let (_, task) = settle(finish_call(self.task, true, live)?, &registers, live)?;
        live.park(task);
        kill(self.task.0, Signal::SIGKILL)?;
        while wait_for(self.task, live)?.is_some() {
            request(libc::PTRACE_CONT, self.task, 0)?;
        }
        Ok(Template { parked: Self { task, ..self }, registers, descriptors })
    }

    /// Our own child, as the program was.
    fn fork(&self) -> Call {
        let flags = libc::CLONE_PARENT | libc::CLONE_CHILD_CLEARTID | libc::SIGCHLD;
        Call { number: libc::SYS_clone, arguments: [flags as u64, 0, 0, self.id_address, 0, 0] }
    }
}

impl Template {
    pub(super) fn task(&self) -> Task {
        self.parked.task
    }

    /// False if a copy has done to a shared file what cannot be put back, and may itself have seen the difference.
    pub fn is_as_parked(&self) -> bool {
        self.descriptors.iter().all(SharedDescriptor::is_as_parked)
    }

    /// Gives a stopped copy, which must come to have `id` in its namespace.
    pub(super) fn copy(&self, id: i32, live: &LiveTasks) -> nix::Result<Task> {
        for SharedDescriptor { file, offset, flags, .. } in &self.descriptors {
            offset.map(|offset| lseek(file, offset, Whence::SeekSet)).transpose()?;
            if !flags.contains(OFlag::O_PATH) {
                fcntl(file, FcntlArg::F_SETFL(*flags))?;
            }
        }
        let forked = make_call(self.parked.task, &self.registers, &self.parked.fork(), live)?;
        let (own_id, task) = settle(forked, &self.registers, live)?;
        if own_id != id as u64 {
            return Err(Errno::EEXIST);
        }
        self.parked.robust_list.map(|call| make_call(task, &self.registers, &call, live)).transpose()?;
        ptrace::setregs(task.0, self.registers).map(|()| task)
    }
}

/// What a call returned, and the task that it made.
type Returned = (u64, Option<Task>);

/// Waits for a new task's first stop, and gives it a session of its own.
fn settle((id, child): Returned, site: &user_regs_struct, live: &LiveTasks) -> nix::Result<(u64, Task)> {
    let task = child.ok_or(Errno::ECHILD)?;
    wait_for(task, live)?.ok_or(Errno::ESRCH)?;
    make_call(task, site, &Call { number: libc::SYS_setsid, arguments: [0; 6] }, live).map(|_| (id, task))
}

/// Has a task that is stopped between calls make one, with the instruction at `site`.
fn make_call(task: Task, site: &user_regs_struct, call: &Call, live: &LiveTasks) -> nix::Result<Returned> {
    ptrace::setregs(task.0, with_call(*site, call))?;
    finish_call(task, false, live)
}

fn finish_call(task: Task, mut has_entered: bool, live: &LiveTasks) -> nix::Result<Returned> {
    let mut child = None;
    loop {
        request(libc::PTRACE_SYSCALL, task, 0)?;
        let status = wait_for(task, live)?.ok_or(Errno::ESRCH)?;
        match (libc::WSTOPSIG(status) == libc::SIGTRAP | 0x80, status >> 16) {
            (true, _) if has_entered => return Ok((outcome(ptrace::getregs(task.0)?.rax as i64)?, child)),
            (true, _) => has_entered = true,
            (_, libc::PTRACE_EVENT_SECCOMP) => {}
            (_, libc::PTRACE_EVENT_FORK) => {
                live.add(*child.insert(Task(Pid::from_raw(ptrace::getevent(task.0)? as i32))));
            }
            // Someone has sent it a signal.
            _ => return Err(Errno::EINTR),
        }
    }
}

fn with_call(registers: user_regs_struct, call: &Call) -> user_regs_struct {
    let [rdi, rsi, rdx, r10, r8, r9] = call.arguments;
    user_regs_struct { rax: call.number as u64, rdi, rsi, rdx, r10, r8, r9, ..registers }
}
