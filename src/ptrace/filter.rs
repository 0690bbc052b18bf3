//! The seccomp program that decides which calls stop for the tracer.

use libc::{c_long, sock_filter};
use nix::errno::Errno;

/// `AUDIT_ARCH_X86_64`.
pub(super) const NATIVE_ARCHITECTURE: u32 = 0xc000_003e;

/// The bit that marks a call's number as one of the x32 ABI.
pub(super) const X32_BIT: u32 = 0x4000_0000;

/// Offsets into `struct seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const FIRST_ARGUMENT: u32 = 16;
const FOURTH_ARGUMENT: u32 = 40;

/// These do input and output with no call to stop at, and only a recorder follows them. Programs that try them do
/// well without.
const REFUSED: [c_long; 4] =
    [libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register, libc::SYS_io_setup];

/// The calls at which a handler wants to stop. An anonymous `mmap` stops only with `MAP_FIXED`.
#[derive(Clone, Copy)]
pub enum Calls {
    Only(&'static [c_long]),
    AllBut(&'static [c_long]),
}

impl Calls {
    pub fn has(self, number: c_long) -> bool {
        match self {
            Self::Only(listed) => listed.contains(&number),
            Self::AllBut(listed) => !listed.contains(&number),
        }
    }
}

pub struct Filter(Vec<sock_filter>);

impl Filter {
    /// For a recorder's tasks that are scheduled.
    pub fn new(calls: Calls) -> Self {
        Self::build(calls, libc::SECCOMP_RET_TRACE, false, &[])
    }

    /// For tasks that run freely, which stop for no futex without a time-out, and no clock but the date's.
    pub fn sparing(calls: Calls, is_recorded: bool) -> Self {
        Self::build(calls, libc::SECCOMP_RET_TRACE, true, if is_recorded { &[] } else { &REFUSED })
    }

    /// For tasks with no tracer.
    pub fn refusing(calls: &'static [c_long]) -> Self {
        Self::build(Calls::Only(calls), libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, false, &REFUSED)
    }

    fn build(calls: Calls, stop: u32, is_sparing: bool, refused: &[c_long]) -> Self {
        let instruction = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
        let load = |offset| instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
        let jump = |test, value, if_so, if_not| instruction(libc::BPF_JMP | test, value, if_so, if_not);
        let give = |action| instruction(libc::BPF_RET, action, 0, 0);
        let stop = give(stop);
        let allow = give(libc::SECCOMP_RET_ALLOW);
        let refuse = give(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32);
        let on = |number: c_long, action| [jump(libc::BPF_JEQ, number as u32, 0, 1), action];

        let mut program = vec![load(ARCHITECTURE), jump(libc::BPF_JEQ, NATIVE_ARCHITECTURE, 1, 0), stop];
        program.extend([load(NUMBER), jump(libc::BPF_JSET, X32_BIT, 0, 1), stop]);
        program.extend(refused.iter().flat_map(|number| on(*number, refuse)));
        program.extend([
            jump(libc::BPF_JEQ, libc::SYS_mmap as u32, 0, 5),
            load(FOURTH_ARGUMENT),
            jump(libc::BPF_JSET, libc::MAP_FIXED as u32, 2, 0),
            jump(libc::BPF_JSET, libc::MAP_ANONYMOUS as u32, 0, 1),
            allow,
            load(NUMBER),
        ]);
        if is_sparing {
            program.extend([
                jump(libc::BPF_JEQ, libc::SYS_futex as u32, 0, 6),
                load(FOURTH_ARGUMENT),
                jump(libc::BPF_JEQ, 0, 0, 3),
                load(FOURTH_ARGUMENT + 4),
                jump(libc::BPF_JEQ, 0, 0, 1),
                allow,
                load(NUMBER),
                jump(libc::BPF_JEQ, libc::SYS_clock_gettime as u32, 0, 6),
                load(FIRST_ARGUMENT),
                jump(libc::BPF_JEQ, libc::CLOCK_REALTIME as u32, 3, 0),
                jump(libc::BPF_JEQ, libc::CLOCK_REALTIME_COARSE as u32, 2, 0),
                jump(libc::BPF_JEQ, libc::CLOCK_TAI as u32, 1, 0),
                allow,
                load(NUMBER),
            ]);
        }
        let (listed, action, otherwise) = match calls {
            Calls::Only(listed) => (listed, stop, allow),
            Calls::AllBut(listed) => (listed, allow, stop),
        };
        program.extend(listed.iter().flat_map(|number| on(*number, action)));
        program.push(otherwise);
        Self(program)
    }

    /// Runs in the child, and does not allocate.
    pub fn install(&self) -> nix::Result<()> {
        nix::sys::prctl::set_no_new_privs()?;
        let program = libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        // Before Linux 5.16 a filter also slows the program's speculation, unless this flag is given.
        let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: the kernel only reads the program, which outlives the call.
        Errno::result(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) })
            .map(drop)
    }
}
