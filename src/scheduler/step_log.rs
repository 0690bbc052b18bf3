//! The trace: a hash of every step, and if they are kept, the steps in words.

use super::control::RESTART;
use super::run::{Phase, RunStep};
use super::thread::State;
use super::{Scheduler, StreamHandler, signatures};
use crate::model::Digest;
use crate::ptrace::{Call, Task, outcome};
use sha2::{Digest as _, Sha256};
use std::fmt::Write;

/// A step shows so much of its data, and its hash covers so much.
const SHOWN_BYTES: usize = 32;
const HASHED_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct StepLog {
    pub steps: Vec<RunStep>,
    pub count: u64,
    pub last_call: libc::c_long,
    /// How many steps in a row have done nothing but read the clock or yield.
    pub idle_steps: u32,
    preemptions_seen: usize,
    /// Of the step in hand, and of all.
    hash: Sha256,
    whole: Sha256,
}

impl StepLog {
    /// Brings the hashes up to date. A thread may die at any point of its step, so this is done after each part.
    pub fn seal(&mut self, index: usize, value: i64) {
        self.hash.update(value.to_le_bytes());
        let hash = self.hash.clone().finalize();
        self.whole.update(index.to_le_bytes());
        self.whole.update(hash);
        if let Some(step) = self.steps.last_mut() {
            step.hash = bytemuck::pod_read_unaligned(&hash[..8]);
        }
    }

    pub fn trace(&self) -> Digest {
        Digest(self.whole.clone().finalize().into())
    }
}

impl<H: StreamHandler> Scheduler<H> {
    pub(super) fn open_step(&mut self, index: usize, call: Option<&Call>, phase: Phase) {
        let task = self.threads[index].task;
        let number = call.map_or(-1, |call| call.number);
        self.journal.count += 1;
        self.journal.last_call = number;
        self.journal.hash = Sha256::new_with_prefix([phase as u8]);
        let mut words = Vec::new();
        for (at, letter) in signatures::letters(number).bytes().enumerate() {
            let Some(&Call { arguments, .. }) = call else { break };
            let argument = arguments[at];
            let next = arguments.get(at + 1).copied().unwrap_or(0);
            let bytes = match letter {
                b'p' => task.read_string(argument).unwrap_or_default(),
                b'b' => task.read(argument, next.min(HASHED_BYTES) as usize).unwrap_or_default(),
                b'v' => gather(task, argument, next),
                b'f' | b'd' => (argument as i32).to_le_bytes().into(),
                b'i' | b'x' => argument.to_le_bytes().into(),
                _ => continue,
            };
            self.journal.hash.update(bytes.len().to_le_bytes());
            self.journal.hash.update(&bytes);
            words.push(match letter {
                _ if !self.options.steps => continue,
                b'd' if argument as i32 == libc::AT_FDCWD => continue,
                b'f' | b'd' => self.describe(task, argument as i32),
                b'p' if bytes.is_empty() => continue,
                b'p' => String::from_utf8_lossy(&bytes).into(),
                b'b' | b'v' => quoted(&bytes),
                b'i' if number == libc::SYS_futex => futex_command(argument as i32).into(),
                // A negative `int` need not be extended to the whole register.
                b'i' if argument >> 31 == 1 => (argument as i32).to_string(),
                b'i' => (argument as i64).to_string(),
                _ => format!("{argument:#x}"),
            });
        }
        if self.options.steps {
            let seen = std::mem::replace(&mut self.journal.preemptions_seen, self.preemptions.len());
            self.journal.steps.push(RunStep {
                thread: index as u32 + 1,
                call: call.map_or("start".into(), |call| signatures::name(call.number)),
                phase,
                detail: words.join(", "),
                hash: 0,
                events: self.handler.events(),
                site: self.threads[index].site,
                preemptions: seen..self.preemptions.len(),
            });
        }
        self.journal.seal(index, number);
    }

    /// For a thread that was stopped in its own code. The hash covers where.
    pub(super) fn open_rest_of_step(&mut self, index: usize) -> nix::Result<()> {
        let address = nix::sys::ptrace::getregs(self.threads[index].task.0)?.rip;
        self.unresumed.retain(|stopped| stopped.thread != index as u32 + 1);
        self.open_step(index, None, Phase::Whole);
        self.journal.steps.last_mut().into_iter().for_each(|step| step.call = RunStep::RESUME.into());
        self.journal.seal(index, address as i64);
        Ok(())
    }

    pub(super) fn leave_step_waiting(&mut self, index: usize) {
        if !matches!(self.threads[index].state, State::Zombie) {
            self.journal.steps.last_mut().into_iter().for_each(|step| step.phase = Phase::Waits);
        }
        self.journal.seal(index, RESTART);
    }

    pub(super) fn close_step(&mut self, index: usize, call: &Call, value: i64) {
        let task = self.threads[index].task;
        let fills = signatures::letters(call.number).starts_with("fo") && value > 0;
        // What the kernel says of itself, down to the number of our terminal, may differ between runs to no effect.
        let varies = matches!(call.number, libc::SYS_readlink | libc::SYS_readlinkat) && value > 0
            || fills && task.path(call.int(0)).is_ok_and(|path| path.starts_with("/proc") || path.starts_with("/sys"));
        let data =
            (fills && !varies).then(|| task.read(call.arguments[1], (value as u64).min(HASHED_BYTES) as usize).ok());
        let data = data.flatten().unwrap_or_default();
        self.journal.hash.update(&data);
        self.journal.seal(index, if varies { 1 } else { value });
        if let Some(RunStep { detail, .. }) = self.journal.steps.last_mut() {
            let gap = if detail.is_empty() { "" } else { " " };
            // Writing to a string cannot fail.
            let _ = match outcome(value) {
                Err(_) if value <= RESTART => write!(detail, "{gap}= interrupted"),
                Err(errno) => write!(detail, "{gap}= {errno:?}"),
                Ok(address) if matches!(call.number, libc::SYS_mmap | libc::SYS_mremap) => {
                    write!(detail, "{gap}= {address:#x}")
                }
                Ok(_) if data.is_empty() => write!(detail, "{gap}= {value}"),
                Ok(_) => write!(detail, "{gap}= {value} {}", quoted(&data)),
            };
        }
    }

    /// A descriptor's file, with nothing in it that differs between runs.
    fn describe(&self, task: Task, descriptor: i32) -> String {
        let (Ok(path), Ok(status)) = (task.path(descriptor), task.status(descriptor)) else {
            return descriptor.to_string();
        };
        match (
            self.surroundings.console.iter().position(|key| *key == (&status).into()),
            path.strip_prefix(self.surroundings.folders.working()),
        ) {
            (Some(at), _) => ["stdout", "stderr"][at].into(),
            (_, Ok(inside)) if inside.as_os_str().is_empty() => ".".into(),
            (_, Ok(inside)) => inside.display().to_string(),
            _ if path.is_absolute() => path.display().to_string(),
            _ => {
                let kind = path.to_string_lossy().replace("anon_inode:", "");
                format!("{} {descriptor}", kind.split(':').next().unwrap_or_default().trim_matches(['[', ']']))
            }
        }
    }
}

fn gather(task: Task, vectors: u64, count: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    for buffer in task.read_vectors(vectors, count).unwrap_or_default() {
        let length = (buffer.end - buffer.start).min(HASHED_BYTES - bytes.len() as u64);
        bytes.extend(task.read(buffer.start, length as usize).unwrap_or_default());
    }
    bytes
}

fn quoted(bytes: &[u8]) -> String {
    let more = if bytes.len() > SHOWN_BYTES { "…" } else { "" };
    format!("\"{}\"{more}", bytes[..bytes.len().min(SHOWN_BYTES)].escape_ascii())
}

fn futex_command(operation: i32) -> &'static str {
    match operation & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME) {
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => "wait",
        libc::FUTEX_LOCK_PI | libc::FUTEX_LOCK_PI2 | libc::FUTEX_TRYLOCK_PI => "lock",
        libc::FUTEX_UNLOCK_PI => "unlock",
        _ => "wake",
    }
}
