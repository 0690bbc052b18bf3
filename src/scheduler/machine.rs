//! The machine that a scheduled program sees: its processors, its random numbers and its addresses.

use super::step::{Emulated, value};
use super::{Scheduler, StreamHandler};
use crate::ptrace::{Call, ChildFailure, step};
use nix::errno::Errno;
use nix::sys::resource::{Resource, setrlimit};
use std::mem::offset_of;

/// With one, thread pools would shrink to a single worker.
const PROCESSORS: u32 = 4;

/// The kernel's files that programs size or seed themselves by, with what they hold in every run.
pub(super) const FIXED_FILES: [(&str, &str); 7] = [
    ("/sys/devices/system/cpu/online", "0-3\n"),
    ("/sys/devices/system/cpu/possible", "0-3\n"),
    ("/sys/devices/system/cpu/present", "0-3\n"),
    ("/sys/fs/cgroup/cpu.max", "max 100000\n"),
    ("/proc/sys/kernel/random/boot_id", "7ea211fe-0000-4000-8000-000000000000\n"),
    ("/proc/loadavg", "0.00 0.00 0.00 1/1 1\n"),
    ("/proc/uptime", "1000.00 1000.00\n"),
];

/// The most that one `getrandom` gives.
const MOST_RANDOM_BYTES: u64 = (1 << 25) - 1;

/// The calls of the second futex interface. Programs that try them fall back on the first.
const NEWER_FUTEX_CALLS: [libc::c_long; 4] = [libc::SYS_futex_waitv, 454, 455, 456];

/// Runs in the child. Each setting outlasts `execve`, and is inherited.
pub fn prepare_child() -> Result<(), ChildFailure> {
    // SAFETY: no pointer is passed.
    step("turn off address randomisation", Errno::result(unsafe { libc::personality(libc::ADDR_NO_RANDOMIZE as _) }))?;
    // A core file would appear in the folder with no call to record.
    step("turn off core files", setrlimit(Resource::RLIMIT_CORE, 0, 0))?;
    // SAFETY: no pointer is passed.
    step("trap the time stamp counter", Errno::result(unsafe { libc::prctl(libc::PR_SET_TSC, libc::PR_TSC_SIGSEGV) }))
        .map(drop)
}

impl<H: StreamHandler> Scheduler<H> {
    pub(super) fn machine_call(&mut self, index: usize, call: &Call) -> Emulated {
        let thread = &mut self.threads[index];
        let [first, second, third, ..] = call.arguments;
        match call.number {
            libc::SYS_getrandom => {
                let bytes = thread.dice.bytes(second.min(MOST_RANDOM_BYTES) as usize);
                thread.task.write(first, &bytes).and(value(bytes.len() as i64))
            }
            libc::SYS_sched_getaffinity if second >= 8 => {
                thread.task.write(third, &((1u64 << PROCESSORS) - 1).to_ne_bytes()).and(value(8))
            }
            libc::SYS_sched_setaffinity => value(0),
            libc::SYS_getcpu => [first, second]
                .iter()
                .filter(|at| **at != 0)
                .try_for_each(|at| thread.task.write(*at, &[0; 4]))
                .and(value(0)),
            // With it the kernel would keep the real processor's number in the program's memory.
            libc::SYS_rseq => Err(Errno::ENOSYS),
            number if NEWER_FUTEX_CALLS.contains(&number) => Err(Errno::ENOSYS),
            _ => Ok(None),
        }
    }

    pub(super) fn amend_machine(&mut self, index: usize, call: &Call, value: i64) -> nix::Result<()> {
        let uptime = self.uptime().as_secs();
        let thread = &mut self.threads[index];
        let task = thread.task;
        let [first, second, third, fourth, fifth, _] = call.arguments;
        let no_usage = |at| if at == 0 { Ok(()) } else { task.write(at, &[0; size_of::<libc::rusage>()]) };
        let is_random = || {
            let devices = [libc::makedev(1, 8), libc::makedev(1, 9)];
            task.status(call.int(0))
                .is_ok_and(|it| it.st_mode & libc::S_IFMT == libc::S_IFCHR && devices.contains(&it.st_rdev))
        };
        match call.number {
            libc::SYS_read | libc::SYS_pread64 if is_random() => task.write(second, &thread.dice.bytes(value as usize)),
            libc::SYS_readv | libc::SYS_preadv | libc::SYS_preadv2 if is_random() => {
                let buffers = task.read_vectors(second, third)?;
                buffers.iter().try_for_each(|it| task.write(it.start, &thread.dice.bytes((it.end - it.start) as usize)))
            }
            libc::SYS_wait4 if value > 0 => no_usage(fourth),
            libc::SYS_waitid => no_usage(fifth),
            libc::SYS_sysinfo => {
                let total = task.read_word(first + offset_of!(libc::sysinfo, totalram) as u64)?;
                // Uptime, three loads, memory in all, free, shared and in buffers, swap in all and free, processes.
                task.write(first, bytemuck::bytes_of(&[uptime, 0, 0, 0, total, total, 0, 0, 0, 0, 1]))
            }
            libc::SYS_prctl if call.int(0) == libc::PR_SET_NAME => {
                thread.name = task.name().unwrap_or_default();
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Hides the vDSO, whose clock needs no call, and replaces the random bytes that a new program is given.
    pub(super) fn fix_auxiliary_vector(&mut self, index: usize) -> nix::Result<()> {
        let thread = &mut self.threads[index];
        let task = thread.task;
        task.hide_vdso()?;
        let mut entries = task.auxiliary_vector()?.into_iter().filter(|(_, kind)| *kind == libc::AT_RANDOM);
        entries.try_for_each(|(entry, _)| task.write(task.read_word(entry + 8)?, &thread.dice.bytes(16)))
    }
}
