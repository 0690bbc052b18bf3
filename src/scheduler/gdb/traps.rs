//! Breakpoints, as `int3` instructions, and watchpoints, in the processor's debug registers.

use super::packets::numbers;
use crate::ptrace::Task;
use nix::sys::ptrace;
use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;

const INT3: u8 = 0xcc;

/// The debug registers: four addresses, then the status and the control.
const WATCH_SLOTS: usize = 4;
const STATUS: usize = 6;
const CONTROL: usize = 7;

/// gdb's kinds of trap.
const ACCESS: u64 = 4;
const WRITE: u64 = 2;

#[derive(Default)]
pub(super) struct Traps {
    breakpoints: BTreeSet<u64>,
    watches: Vec<Watchpoint>,
}

/// An aligned piece of what gdb watches.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Watchpoint {
    kind: u64,
    address: u64,
    length: u64,
}

pub(super) struct Armed {
    memory: File,
    /// The bytes that the breakpoints cover.
    covered: Vec<(u64, u8)>,
    watches: Vec<Watchpoint>,
}

/// Unlike a system call, this file can write to code.
fn memory(task: Task) -> io::Result<File> {
    File::options().read(true).write(true).open(task.proc("mem"))
}

/// `ADDRESS,LENGTH`
pub(super) fn peek(task: Task, range: &str) -> Option<Vec<u8>> {
    let [address, length] = numbers(range)?;
    let mut bytes = vec![0; length.min(1 << 16) as usize];
    let read = memory(task).ok()?.read_at(&mut bytes, address).ok().filter(|read| *read > 0)?;
    Some(bytes[..read].into())
}

/// `ADDRESS,LENGTH:BYTES`
pub(super) fn poke(task: Task, request: &str) -> Option<()> {
    let (range, bytes) = request.split_once(':')?;
    memory(task).ok()?.write_all_at(&hex::decode(bytes).ok()?, numbers::<2>(range)?[0]).ok()
}

fn pieces([kind, mut address, length]: [u64; 3]) -> impl Iterator<Item = Watchpoint> {
    let end = address.saturating_add(length);
    std::iter::from_fn(move || {
        let length = [8, 4, 2, 1].into_iter().find(|length| address % length == 0 && *length <= end - address)?;
        address += length;
        Some(Watchpoint { kind, address: address - length, length })
    })
}

fn debug_register(number: usize) -> ptrace::AddressType {
    (offset_of!(libc::user, u_debugreg) + 8 * number) as ptrace::AddressType
}

impl Traps {
    /// `KIND,ADDRESS,LENGTH`. The processor cannot watch for reads alone, and gdb then asks for every access.
    pub fn insert(&mut self, task: Task, trap: &str) -> Option<()> {
        match numbers(trap)? {
            [0 | 1, address, _] => task.read(address, 1).ok().map(|_| _ = self.breakpoints.insert(address)),
            watch @ [WRITE | ACCESS, ..] => {
                let pieces: Vec<_> = pieces(watch).take(WATCH_SLOTS + 1).collect();
                (self.watches.len() + pieces.len() <= WATCH_SLOTS).then(|| self.watches.extend(pieces))
            }
            _ => None,
        }
    }

    pub fn remove(&mut self, trap: &str) -> Option<()> {
        match numbers(trap)? {
            [0 | 1, address, _] => _ = self.breakpoints.remove(&address),
            watch => {
                for piece in pieces(watch).take(WATCH_SLOTS) {
                    self.watches.remove(self.watches.iter().position(|known| *known == piece)?);
                }
            }
        }
        Some(())
    }

    pub fn arm(&self, task: Task) -> io::Result<Armed> {
        let memory = memory(task)?;
        let mut covered = Vec::new();
        let mut control = 0;
        for &address in &self.breakpoints {
            let mut own = [0];
            // Its library may have been unloaded.
            if memory.read_exact_at(&mut own, address).and_then(|()| memory.write_all_at(&[INT3], address)).is_ok() {
                covered.push((address, own[0]));
            }
        }
        for (slot, Watchpoint { kind, address, length }) in self.watches.iter().enumerate() {
            ptrace::write_user(task.0, debug_register(slot), *address as i64)?;
            let access = if *kind == WRITE { 1 } else { 3 };
            let size = [0, 1, 3, 2][length.ilog2() as usize];
            control |= 1 << (2 * slot) | (access | size << 2) << (16 + 4 * slot);
        }
        if control != 0 {
            ptrace::write_user(task.0, debug_register(STATUS), 0)?;
            ptrace::write_user(task.0, debug_register(CONTROL), control)?;
        }
        Ok(Armed { memory, covered, watches: self.watches.clone() })
    }
}

impl Armed {
    /// Says, in the words of a stop reply, which trap the task has hit. It is set back to the start of a breakpoint.
    pub fn disarm(self, task: Task) -> io::Result<Option<String>> {
        self.covered.iter().try_for_each(|(address, own)| self.memory.write_all_at(&[*own], *address))?;
        if !self.watches.is_empty() {
            let status = ptrace::read_user(task.0, debug_register(STATUS))?;
            ptrace::write_user(task.0, debug_register(CONTROL), 0)?;
            if let Some(hit) =
                (0..self.watches.len()).find(|slot| status & 1 << slot != 0).map(|slot| self.watches[slot])
            {
                return Ok(Some(format!("{}:{:x};", if hit.kind == WRITE { "watch" } else { "awatch" }, hit.address)));
            }
        }
        let (registers, signal) = (ptrace::getregs(task.0)?, ptrace::getsiginfo(task.0)?);
        let rip = registers.rip.wrapping_sub(1);
        if (signal.si_signo, signal.si_code) != (libc::SIGTRAP, libc::SI_KERNEL)
            || self.covered.iter().all(|(at, _)| *at != rip)
        {
            return Ok(None);
        }
        ptrace::setregs(task.0, libc::user_regs_struct { rip, ..registers })?;
        Ok(Some("swbreak:;".into()))
    }
}
