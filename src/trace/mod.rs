//! Runs users' commands on a private copy of an image, and leaves nothing of them behind.

#![allow(unsafe_code)]

mod attributes;
mod bench;
mod capture;
mod filter;
mod folders;
mod guard;
mod handler;
mod job;
mod keeper;
mod lane;
mod listing;
mod lockdown;
mod maps;
mod namespaces;
mod observer;
mod output;
mod path;
pub mod recorder;
mod rehearsal;
mod sandbox;
pub mod scheduler;
mod sight;
pub mod sources;
mod spawn;
mod stacks;
mod stops;
mod task;
mod threads;
mod timeline;
mod tracer;
mod tree;
mod watch;
mod zeroing;

pub use bench::Bench;
pub use folders::place_of_also;
pub use job::{Environment, Job, Ran, inherited_environment, is_secret_of_ours};
pub use keeper::Isolation;
pub use output::Output;
pub use sandbox::{Sandbox, without_links};
pub use sight::{Ended, Sight, Use};
pub use timeline::{Shift, Timeline};
pub use tree::write_tree;

use crate::model::{Exit, Image, Inode};
use std::{io, path::PathBuf, sync::LazyLock, time::Duration};

/// A failure of tearline's own, which says nothing about a command or a state.
#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error("cannot {doing}: {error}")]
    System { doing: &'static str, error: io::Error },
    #[error("the scratch space is full")]
    ScratchFull,
    #[error("the process that keeps the scratch space was killed")]
    KeeperKilled,
    #[error(transparent)]
    Refused(guard::Refusal),
    #[error(
        "a command would change {0:?}, which the sandbox cannot copy: it is another owner's or group's, or lies beside a \
         mount. Start tearline in its folder, record that with --also, or let the write through with --share"
    )]
    Unlayered(PathBuf),
    #[error("cannot share {0:?}: {1}")]
    Unshared(PathBuf, io::Error),
    #[error("stopped")]
    Stopped,
}

/// Names the step at which a system call failed.
fn cannot<E: Into<io::Error>>(doing: &'static str) -> impl FnOnce(E) -> TraceError {
    move |error| TraceError::System { doing, error: error.into() }
}

/// Whether commands get namespaces of their own here, and if not, why.
pub fn namespaces_available() -> Result<(), String> {
    Isolation::in_namespaces().map(drop)
}

/// Whether programs can be traced here, and if not, why. It is tried once.
pub fn ptrace_available() -> Result<(), String> {
    static FOUND: LazyLock<Result<(), String>> = LazyLock::new(|| match tracer::probe() {
        Ok(Some(Exit::SUCCESS)) => Ok(()),
        Ok(_) => Err("an empty command fails when it is traced".into()),
        Err(error) => Err(error.to_string()),
    });
    FOUND.clone()
}

impl Isolation {
    /// The first kind of namespaces in which a command runs here. They are tried once.
    pub fn in_namespaces() -> Result<Self, String> {
        static FOUND: LazyLock<Result<Isolation, String>> = LazyLock::new(|| {
            if nix::unistd::geteuid().is_root() && Isolation::Privileged.probe().is_ok() {
                return Ok(Isolation::Privileged);
            }
            Isolation::Unprivileged.probe().map(|()| Isolation::Unprivileged)
        });
        FOUND.clone()
    }

    fn probe(self) -> Result<(), String> {
        let run = |mut job: Job| {
            job.confine(&Sandbox::default())?;
            job.run("test -w /tmp", &Environment::new(), Duration::from_secs(60), &|| false)
        };
        let image = Image::new(Inode::devices(Vec::new()));
        match Job::unobserved(self, &image).and_then(run).map_err(|error| error.to_string())?.exit {
            Exit::SUCCESS => Ok(()),
            _ => Err("overlay mounts are refused".into()),
        }
    }
}
