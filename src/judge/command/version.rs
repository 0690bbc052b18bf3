//! What a command judge's verdicts rest on, besides the state and the outside files that it is seen to use.

use super::Commands;
use crate::{
    model::Digest,
    trace::{Environment, Isolation, ptrace_available},
};
use std::{env, ffi::OsStr, path::Path, time::SystemTime};

/// These differ between two shells of one user. Commands do not get them, so no verdict rests on them.
const SHELL_VARIABLES: &str = "_ OLDPWD PWD SHLVL COLUMNS LINES WINDOWID WINDOW STY TMUX TMUX_PANE GPG_TTY \
    SSH_AGENT_PID SSH_AUTH_SOCK SSH_CLIENT SSH_CONNECTION SSH_TTY TERM_SESSION_ID XDG_SESSION_ID \
    GNOME_TERMINAL_SCREEN GNOME_TERMINAL_SERVICE INVOCATION_ID JOURNAL_STREAM";

/// These are set for each job, and never inherited.
const JOB_VARIABLES: [&str; 3] = ["TEARLINE_IMAGE", "TEARLINE_MARKS", "TEARLINE_JOB"];

/// The environment that every command starts from.
pub(super) fn environment(root: &Path) -> Environment {
    let mut environment: Environment = env::vars_os().collect();
    for name in SHELL_VARIABLES.split(' ').chain(JOB_VARIABLES) {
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
