//! A running guest. Its first process is tearline itself, the agent, which takes orders from the host.

use super::channel::{receive, send};
use super::error::{VmError, cannot};
use super::machine::Machine;
use super::qemu::Qemu;
use super::snapshot::START_LIMIT;
use crate::log::OrLog;
use crate::search::Stop;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::env;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

pub const BUSYBOX_INSIDE: &str = "/dev/tearline/busybox";

/// Both ends must be one build, and the file may have been replaced since this process started.
pub(super) const BUILD: &str = env!("TEARLINE_JUDGE_SOURCE");

static AGENT: OnceLock<PathBuf> = OnceLock::new();

/// Names tearline's program, in a process that is another.
pub fn use_agent(program: impl Into<PathBuf>) {
    AGENT.get_or_init(|| program.into());
}

pub(super) fn agent() -> Result<PathBuf, VmError> {
    AGENT.get().cloned().map_or_else(env::current_exe, Ok).map_err(cannot("find tearline's program"))
}

/// An agent does to its machine what no one wants done to their own.
pub(super) fn ensure_inside() -> io::Result<()> {
    let is_inside = std::process::id() == 1 && fs::exists(BUSYBOX_INSIDE)?;
    is_inside.then_some(()).ok_or_else(|| io::Error::other("this command is only for tearline's own guests"))
}

/// The host's end. The guest goes with it. It keeps what it has read of the host's files, and does not see them change.
pub struct Guest(Qemu);

impl Guest {
    pub fn start(machine: &Machine, stop: &Stop) -> Result<Self, VmError> {
        let agent = agent()?;
        let libraries = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let lines = [agent.into(), libraries, machine.kernel.modules.clone().unwrap_or_default().into()];
        let lines = lines.map(|line| [line.as_encoded_bytes(), b"\n"].concat()).concat();
        let (mut qemu, snapshot) = machine.restore(stop)?;
        let greeting = qemu.talk(
            |it| &it.channel,
            (START_LIMIT, stop),
            |it| it.write_all(&lines).and_then(|()| receive::<String>(it)),
        );
        match greeting {
            Ok(build) if build == BUILD => Ok(Self(qemu)),
            Ok(_) => Err(VmError::Lacking("tearline's program has changed since it started; start it again".into())),
            Err(VmError::Stopped) => Err(VmError::Stopped),
            Err(error) => {
                // It may be damaged, and the next try then boots afresh.
                fs::remove_dir_all(snapshot).or_log("drop a snapshot");
                Err(error)
            }
        }
    }

    /// After any error but [`VmError::Refused`] the guest is gone.
    pub fn ask<T: DeserializeOwned>(
        &mut self,
        order: &impl Serialize,
        limit: Duration,
        stop: &Stop,
    ) -> Result<T, VmError> {
        let answer: Result<T, String> = self.0.talk(
            |it| &it.channel,
            (limit, stop),
            |channel| send(channel, order).and_then(|()| receive(channel)),
        )?;
        answer.map_err(VmError::Refused)
    }
}

/// The agent's end.
pub struct Host(File);

impl Host {
    pub fn greet() -> io::Result<Self> {
        ensure_inside()?;
        let mut channel = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        send(&mut channel, &BUILD).map(|()| Self(channel))
    }

    pub fn order<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        receive(&mut self.0)
    }

    pub fn answer(&mut self, answer: anyhow::Result<impl Serialize>) -> io::Result<()> {
        send(&mut self.0, &answer.map_err(|error| format!("{error:#}")))
    }
}
