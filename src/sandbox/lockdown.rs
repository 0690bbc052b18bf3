//! Keeps commands from changing the machine's files where they have neither a layer nor a tracer.

use crate::ptrace::calls::ATTRIBUTE_CALLS;
use crate::ptrace::{ChildFailure, Filter, TraceError, cannot, step};
use landlock::{ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};
use nix::errno::Errno;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;

/// The first that covers truncation, from Linux 6.2.
const LANDLOCK: ABI = ABI::V3;

const DEVICES: [&str; 4] = ["/dev/null", "/dev/zero", "/dev/full", "/proc"];

pub(super) struct Lockdown {
    rules: OwnedFd,
    /// Landlock leaves modes, owners and times alone, so no file's can be changed.
    filter: Filter,
}

impl Lockdown {
    /// All below `open` may be written.
    pub fn new(open: &[PathBuf]) -> Result<Self, TraceError> {
        let writes = AccessFs::from_write(LANDLOCK);
        let paths = open.iter().cloned().chain(DEVICES.map(Into::into));
        let rules = Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(writes);
        let rules = rules.and_then(|rules| rules.create()?.add_rules(path_beneath_rules(paths, writes)));
        let rules = rules.map_err(io::Error::other).and_then(|it| Option::from(it).ok_or(Errno::ENOSYS.into()));
        let doing = "protect your files with no namespaces, ptrace or Landlock (--share / does without)";
        Ok(Self { rules: rules.map_err(cannot(doing))?, filter: Filter::refusing(ATTRIBUTE_CALLS) })
    }

    /// Runs in the child.
    pub fn enter(&self) -> Result<(), ChildFailure> {
        step("install a seccomp filter", self.filter.install())?;
        // SAFETY: no pointer is passed.
        let restricted = unsafe { libc::syscall(libc::SYS_landlock_restrict_self, self.rules.as_raw_fd(), 0) };
        step("enter a Landlock domain", Errno::result(restricted)).map(drop)
    }
}
