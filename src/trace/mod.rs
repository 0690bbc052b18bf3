//! Runs users' commands on a private copy of an image, and leaves nothing of them behind.

#![allow(unsafe_code)]

mod attributes;
mod bench;
mod capture;
mod filter;
mod handler;
mod job;
mod keeper;
mod lane;
mod listing;
mod maps;
mod namespaces;
mod observer;
mod output;
mod path;
pub mod recorder;
pub mod scheduler;
mod sight;
pub mod sources;
mod spawn;
mod stacks;
mod stops;
mod task;
mod threads;
mod tracer;
mod tree;
mod watch;
mod zeroing;

pub use bench::Bench;
pub use job::{Environment, Job, Ran, inherited_environment, is_secret_of_ours};
pub use keeper::Isolation;
pub use output::Output;
pub use sight::{Sight, Use};
pub use tree::write_tree;

use crate::model::{Exit, Image, Inode};
use std::{io, sync::LazyLock, time::Duration};

/// A failure of tearline's own, which says nothing about a command or a state.
#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error("cannot {doing}: {error}")]
    System { doing: &'static str, error: io::Error },
    #[error("the scratch space is full")]
    ScratchFull,
    #[error("the process that keeps the scratch space was killed")]
    KeeperKilled,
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
        let run = |mut job: Job| job.run("exit 0", &Environment::new(), Duration::from_secs(60), &|| false);
        let image = Image::new(Inode::devices(Vec::new()));
        match Job::unobserved(self, &image).and_then(run).map_err(|error| error.to_string())?.exit {
            Exit::SUCCESS => Ok(()),
            exit => Err(format!("an empty command {exit}")),
        }
    }
}
