//! Has a task make another call in the place of its own, which all who trace it take for one of the task's.

use super::handler::Call;
use super::stops::{SYSCALL_BYTES, set_call};
use super::task::Task;
use libc::user_regs_struct;
use nix::sys::ptrace;

/// Code may keep data this far below its stack pointer.
const RED_ZONE_BYTES: u64 = 128;

/// The registers with which the task was entering its own call.
pub struct Detour(Box<user_regs_struct>);

impl Detour {
    pub fn start(task: Task, call: &Call) -> nix::Result<Self> {
        set_call(task, call).map(|own| Self(own.into()))
    }

    /// The other call has returned, and the task goes back to make its own.
    pub fn try_again(self, task: Task) -> nix::Result<()> {
        let own = *self.0;
        let rip = own.rip - SYSCALL_BYTES;
        ptrace::setregs(task.0, user_regs_struct { rip, rax: own.orig_rax, orig_rax: u64::MAX, ..own })
    }

    /// The other call has returned, and the task goes on as if its own had returned `value`.
    pub fn answer(self, task: Task, value: i64) -> nix::Result<()> {
        ptrace::setregs(task.0, user_regs_struct { rax: value as u64, orig_rax: u64::MAX, ..*self.0 })
    }
}

impl Task {
    /// What the call that it has just made returned.
    pub fn returned(self) -> nix::Result<i64> {
        ptrace::getregs(self.0).map(|registers| registers.rax as i64)
    }

    /// Puts two words on its stack, for the call that it is entering, and gives their address.
    pub fn lend_words(self, words: [u64; 2]) -> nix::Result<u64> {
        let address = ptrace::getregs(self.0)?.rsp.wrapping_sub(RED_ZONE_BYTES + size_of_val(&words) as u64);
        self.write(address, bytemuck::bytes_of(&words)).map(|()| address)
    }
}
