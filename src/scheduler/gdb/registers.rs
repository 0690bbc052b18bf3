//! A thread's registers, laid out as gdb expects of x86-64 Linux.

use crate::ptrace::Task;
use nix::sys::ptrace::regset::NT_PRFPREG;
use nix::sys::ptrace::{self};

/// Where the vector registers start: after 17 wide registers, 7 narrow ones, and those of the x87.
const VECTORS: usize = 17 * 8 + 7 * 4 + 8 * 10 + 8 * 4;

#[rustfmt::skip]
fn wide(r: &mut libc::user_regs_struct) -> [&mut u64; 17] {
    [&mut r.rax, &mut r.rbx, &mut r.rcx, &mut r.rdx, &mut r.rsi, &mut r.rdi, &mut r.rbp, &mut r.rsp, &mut r.r8,
     &mut r.r9, &mut r.r10, &mut r.r11, &mut r.r12, &mut r.r13, &mut r.r14, &mut r.r15, &mut r.rip]
}

pub(super) fn read(task: Task) -> nix::Result<Vec<u8>> {
    let (mut r, f) = (ptrace::getregs(task.0)?, ptrace::getregset::<NT_PRFPREG>(task.0)?);
    let mut bytes: Vec<_> = wide(&mut r).iter().flat_map(|register| register.to_le_bytes()).collect();
    bytes.extend(
        [r.eflags, r.cs, r.ss, r.ds, r.es, r.fs, r.gs].iter().flat_map(|register| (*register as u32).to_le_bytes()),
    );
    bytes.extend(bytemuck::bytes_of(&f.st_space).chunks(16).flat_map(|register| &register[..10]));
    bytes.extend(bytemuck::bytes_of(&[f.cwd, f.swd, u16::MAX, 0, 0, 0, 0, f.fop].map(u32::from)));
    bytes.extend(bytemuck::bytes_of(&f.xmm_space));
    bytes.extend(f.mxcsr.to_le_bytes());
    bytes.extend(bytemuck::bytes_of(&[r.orig_rax, r.fs_base, r.gs_base]));
    Ok(bytes)
}

/// Sets those that a call of one of the program's functions needs.
pub(super) fn write(task: Task, bytes: &[u8]) -> Option<()> {
    let (mut r, mut f) = (ptrace::getregs(task.0).ok()?, ptrace::getregset::<NT_PRFPREG>(task.0).ok()?);
    let vectors = bytemuck::bytes_of_mut(&mut f.xmm_space);
    vectors.copy_from_slice(bytes.get(VECTORS..VECTORS + vectors.len())?);
    for (register, value) in wide(&mut r).into_iter().zip(bytes.chunks(8)) {
        *register = bytemuck::pod_read_unaligned(value);
    }
    r.eflags = bytemuck::pod_read_unaligned::<u32>(&bytes[17 * 8..][..4]).into();
    ptrace::setregs(task.0, r).and(ptrace::setregset::<NT_PRFPREG>(task.0, f)).ok()
}
