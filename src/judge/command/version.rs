//! What a command judge's verdicts rest on, besides the state and the outside files that it is seen to use.

use super::Commands;
use crate::{
    model::Digest,
    trace::{Environment, Isolation, inherited_environment, ptrace_available},
};
use std::{ffi::OsStr, path::Path, time::SystemTime};

/// These are set for each job, and never inherited.
const JOB_VARIABLES: [&str; 3] = ["TEARLINE_IMAGE", "TEARLINE_MARKS", "TEARLINE_JOB"];

/// The environment that every command starts from.
pub(super) fn environment(root: &Path) -> Environment {
    let mut environment = inherited_environment();
    for name in JOB_VARIABLES {
        environment.remove(OsStr::new(name));
    }
    environment.insert("TEARLINE_ROOT".into(), root.into());
    environment
}

pub(super) fn version(commands: &Commands, environment: &Environment, isolation: Isolation) -> Digest {
    // Untraced commands may have read any file, so their verdicts serve one run only.
    let once = ptrace_available().is_err().then(SystemTime::now);
    Digest::of(&(env!("TEARLINE_COMMAND_SOURCE"), commands, environment, isolation, once))
}
