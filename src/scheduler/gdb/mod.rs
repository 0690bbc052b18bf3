//! Serves a run to gdb from one step on, over its remote protocol. The scheduler stays in charge, so that continuing
//! follows the run's schedule. gdb sees one process: the one that takes that step.

mod packets;
mod queries;
mod registers;
mod traps;

use crate::model::Exit;
use crate::scheduler::control::TaskStop;
use crate::scheduler::thread::State;
use crate::scheduler::{Halt, Scheduler, StreamHandler};
use packets::{Connection, number};
use std::fs::File;
use std::os::unix::net::UnixListener;
use std::sync::mpsc::Sender;
use traps::Traps;

/// gdb's numbers for signals.
const INTERRUPT: u8 = 2;
const TRAP: u8 = 5;

pub struct Debugger {
    /// The run stops just before the step with this index.
    pub step: u64,
    pub listener: UnixListener,
    /// Is told when it has, and gdb may connect.
    pub reached: Sender<()>,
}

pub struct Stub {
    debugger: Debugger,
    session: Option<GdbSession>,
}

struct GdbSession {
    connection: Connection,
    process: usize,
    /// The thread whose registers gdb asks about, and the one that is to take a single instruction.
    selected: usize,
    stepping: Option<usize>,
    passes_signal: bool,
    last_stop: String,
    traps: Traps,
    files: Vec<File>,
}

impl Stub {
    pub fn new(debugger: Debugger) -> Self {
        Self { debugger, session: None }
    }
}

fn gdb_signal(signal: i32) -> u8 {
    match signal {
        libc::SIGBUS => 10,
        libc::SIGUSR1 => 30,
        libc::SIGUSR2 => 31,
        libc::SIGSYS => 12,
        same => same as u8,
    }
}

impl<H: StreamHandler> Scheduler<H> {
    fn session(&mut self) -> Option<&mut GdbSession> {
        self.stub.as_mut()?.session.as_mut()
    }

    fn session_of(&mut self, index: usize) -> Option<&mut GdbSession> {
        let process = self.threads[index].process;
        self.session().filter(|session| session.process == process)
    }

    pub(super) fn debug_before(&mut self, index: usize) -> Result<(), Halt> {
        if self.session_of(index).is_some_and(|session| session.connection.is_interrupted()) {
            return self.report(index, INTERRUPT, "");
        }
        let Some(stub) = self.stub.as_mut().filter(|stub| stub.debugger.step == self.journal.count) else {
            return Ok(());
        };
        stub.debugger.reached.send(()).map_err(|_| Halt::Stopped)?;
        stub.session = Some(GdbSession {
            connection: Connection::new(stub.debugger.listener.accept()?.0),
            process: self.threads[index].process,
            selected: index,
            stepping: None,
            passes_signal: false,
            last_stop: format!("T{TRAP:02x}thread:{:x};", index + 1),
            traps: Traps::default(),
            files: Vec::new(),
        });
        self.serve()
    }

    /// Traps are in place only meanwhile, so that neither the scheduler nor a new process ever sees one.
    pub(super) fn run_own_code(&mut self, index: usize, mut signal: i32) -> Result<TaskStop, Halt> {
        let task = self.threads[index].task;
        loop {
            let is_counting = self.interrupts.as_ref().is_some_and(|it| it.is_counting());
            let Some(session) = self.session_of(index) else {
                let how = if self.handler.watches_memory() { libc::PTRACE_SYSCALL } else { libc::PTRACE_CONT };
                return self.go_on(index, how, signal);
            };
            let stepping = session.stepping == Some(index);
            let armed = session.traps.arm(task)?;
            let how = if stepping || is_counting { libc::PTRACE_SINGLESTEP } else { libc::PTRACE_CONT };
            let stop = self.go_on(index, how, std::mem::take(&mut signal));
            let hit = armed.disarm(task);
            match (stop?, hit?) {
                (TaskStop::Signal(libc::SIGTRAP), Some(reason)) => self.report(index, TRAP, &reason)?,
                (TaskStop::Signal(libc::SIGTRAP), None) if stepping => self.report(index, TRAP, "")?,
                (TaskStop::Signal(libc::SIGTRAP), None) if is_counting => {}
                (stop, _) => return Ok(stop),
            }
        }
    }

    /// Whether a fault is to be delivered. gdb holds back the one by which its call of a function returns.
    pub(super) fn debug_signal(&mut self, index: usize, signal: i32) -> Result<bool, Halt> {
        if self.session_of(index).is_some() {
            self.report(index, gdb_signal(signal), "")?;
        }
        Ok(self.session_of(index).is_none_or(|session| session.passes_signal))
    }

    pub(super) fn debug_exec(&mut self, index: usize) -> Result<(), Halt> {
        let task = self.threads[index].task;
        let Some(session) = self.session_of(index) else { return Ok(()) };
        session.traps = Traps::default();
        self.report(index, TRAP, &format!("exec:{};", hex::encode(queries::executable(task))))
    }

    pub(super) fn debug_exit(&mut self, process: usize, exit: Exit) -> Result<(), Halt> {
        let Some(session) = self.session().filter(|session| session.process == process) else { return Ok(()) };
        let reply = match exit {
            Exit::Signal(signal) => format!("X{:02x}", gdb_signal(signal)),
            Exit::Code(code) => format!("W{code:02x}"),
            Exit::TimedOut => "X09".into(),
        };
        session.connection.send(reply.as_bytes()).and(Err(Halt::Stopped))
    }

    /// A run that can go no further stays open to inspection until gdb leaves it.
    pub(super) fn debug_halt(&mut self, halt: &Halt) {
        let words = match halt {
            Halt::Deadlock => "The program is deadlocked.\n",
            Halt::Spin => "The program spins with no system call.\n",
            Halt::Endless => "The program has reached the limit of steps.\n",
            _ => return,
        };
        let current = self.current;
        let threads = self.debugged_threads();
        let Some(&index) = threads.iter().find(|index| **index == current).or(threads.first()) else { return };
        while let Some(session) = self.session()
            && session.connection.send(format!("O{}", hex::encode(words)).as_bytes()).is_ok()
            && self.report(index, INTERRUPT, "").is_ok()
        {}
    }

    fn debugged_threads(&self) -> Vec<usize> {
        let process = self.stub.as_ref().and_then(|stub| stub.session.as_ref()).map(|session| session.process);
        let is_shown = |index: &usize| {
            Some(self.threads[*index].process) == process && !matches!(self.threads[*index].state, State::Zombie)
        };
        self.living.iter().copied().filter(is_shown).collect()
    }

    fn report(&mut self, index: usize, signal: u8, reason: &str) -> Result<(), Halt> {
        let session = self.session().ok_or(Halt::Stopped)?;
        (session.selected, session.last_stop) = (index, format!("T{signal:02x}{reason}thread:{:x};", index + 1));
        session.connection.send(session.last_stop.as_bytes())?;
        self.serve()
    }

    /// Answers gdb until it lets the program go on.
    fn serve(&mut self) -> Result<(), Halt> {
        loop {
            let threads = self.debugged_threads();
            let session = self.stub.as_mut().and_then(|stub| stub.session.as_mut()).ok_or(Halt::Stopped)?;
            let packet = session.connection.receive()?;
            let thread =
                |id: &str| number(id).and_then(|id| (id as usize).checked_sub(1)).filter(|it| threads.contains(it));
            let (task, is_in_own_code) = {
                let selected = &self.threads[session.selected];
                (selected.task, matches!(selected.state, State::Running | State::Interrupted))
            };
            let done = |succeeded: Option<()>| succeeded.map_or("E01", |()| "OK").into();
            let reply: Vec<u8> = match packet.split_at_checked(1).unwrap_or_default() {
                ("v", "Cont?") => "vCont;c;C;s;S".into(),
                ("v", actions) if actions.starts_with("Cont;") => {
                    let step = actions.split(';').find(|action| action.starts_with(['s', 'S']));
                    let named = |action: &str| action.split_once(':').and_then(|(_, id)| thread(id));
                    session.stepping = step.map(|action| named(action).unwrap_or(session.selected));
                    session.passes_signal = actions.split(';').skip(1).any(|action| action.starts_with(['C', 'S']));
                    return Ok(());
                }
                ("k" | "D", _) => return session.connection.send(b"OK").and(Err(Halt::Stopped)),
                ("?", _) => session.last_stop.clone().into(),
                ("H", choice) => {
                    session.selected = choice.strip_prefix('g').and_then(thread).unwrap_or(session.selected);
                    "OK".into()
                }
                ("T", id) => done(thread(id).map(drop)),
                ("g", _) => registers::read(task).map_or("E01".into(), |bytes| hex::encode(bytes).into()),
                // A thread that stands in a call has registers that are the scheduler's business.
                ("G", bytes) => {
                    done(hex::decode(bytes).ok().filter(|_| is_in_own_code).and_then(|it| registers::write(task, &it)))
                }
                ("m", range) => traps::peek(task, range).map_or("E01".into(), |bytes| hex::encode(bytes).into()),
                ("M", rest) => done(traps::poke(task, rest)),
                ("Z", trap) => done(session.traps.insert(task, trap)),
                ("z", trap) => done(session.traps.remove(trap)),
                _ => {
                    let names = threads.iter().map(|index| (index + 1, self.threads[*index].name.as_str()));
                    queries::answer(&packet, task, &mut session.files, names)
                }
            };
            session.connection.send(&reply)?;
            if packet.starts_with("vKill") {
                return Err(Halt::Stopped);
            }
        }
    }
}
