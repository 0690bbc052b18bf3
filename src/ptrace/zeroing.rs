//! `FALLOC_FL_ZERO_RANGE`, which the scratch space lacks. The task allocates the range, and we then punch it out.

use super::handler::Call;
use super::task::Task;
use nix::fcntl::{FallocateFlags, fallocate};
use std::io;

/// What a task is to call in place of a `fallocate` that zeroes. It fails as that would, and leaves the same size.
pub fn allocation(call: &Call) -> Option<Call> {
    let zeroes =
        call.number == libc::SYS_fallocate && call.int(1) & !libc::FALLOC_FL_KEEP_SIZE == libc::FALLOC_FL_ZERO_RANGE;
    let mut plain = *call;
    plain.arguments[1] &= libc::FALLOC_FL_KEEP_SIZE as u64;
    zeroes.then_some(plain)
}

/// Does the rest, once that has succeeded. Any other call needs nothing.
pub fn finish(task: Task, call: &Call) -> io::Result<()> {
    if allocation(call).is_some() {
        // The file's mode may no longer let us open it.
        let file = task.process()?.borrow_descriptor(call.int(0))?;
        let punch = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        fallocate(file, punch, call.arguments[2] as i64, call.arguments[3] as i64)?;
    }
    Ok(())
}
