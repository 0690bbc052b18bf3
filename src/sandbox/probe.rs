//! Finds out which kind of namespaces works on this machine.

use super::environment::Environment;
use super::init::Isolation;
use super::job::{Job, UNTRACED};
use super::overlay::SharedPaths;
use crate::model::{Exit, Image, Inode};
use std::sync::LazyLock;
use std::time::Duration;

/// Whether commands get namespaces of their own here, and if not, why.
pub fn namespaces_available() -> Result<(), String> {
    Isolation::in_namespaces().map(drop)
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
            job.confine(&SharedPaths::default())?;
            job.run(UNTRACED, "test -w /tmp", &Environment::new(), Duration::from_secs(60), &|| false)
        };
        let image = Image::new(Inode::devices(Vec::new()));
        match Job::new(self, &image).and_then(run).map_err(|error| error.to_string())?.exit {
            Exit::SUCCESS => Ok(()),
            _ => Err("overlay mounts are refused".into()),
        }
    }
}
