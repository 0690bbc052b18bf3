//! The variables that commands start with.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

pub type Environment = BTreeMap<OsString, OsString>;

/// These differ between two shells of one user. Commands do not get them, so no verdict or run rests on them.
const SHELL_VARIABLES: &str = "_ OLDPWD PWD SHLVL COLUMNS LINES WINDOWID WINDOW STY TMUX TMUX_PANE GPG_TTY \
    SSH_AGENT_PID SSH_AUTH_SOCK SSH_CLIENT SSH_CONNECTION SSH_TTY TERM_SESSION_ID XDG_SESSION_ID \
    GNOME_TERMINAL_SCREEN GNOME_TERMINAL_SERVICE INVOCATION_ID JOURNAL_STREAM TEARLINE_LOG";

/// What commands get of our own environment.
pub fn inherited_environment() -> Environment {
    let is_dropped = |name: &OsStr| is_secret_of_ours(name) || SHELL_VARIABLES.split(' ').any(|it| name == it);
    std::env::vars_os().filter(|(name, _)| !is_dropped(name)).collect()
}

/// Puts the programs of these packages first.
pub fn put_on_path(environment: &mut Environment, packages: &[String]) {
    for package in packages.iter().rev() {
        let path = environment.entry("PATH".into()).or_insert("/usr/bin:/bin".into());
        *path = [OsStr::new(package), OsStr::new("/bin:"), path].into_iter().collect();
    }
}

/// Whether a variable is one of those that let tearline into a NATS server.
pub fn is_secret_of_ours(name: &OsStr) -> bool {
    name.as_bytes().starts_with(b"TEARLINE_NATS_")
}

/// The line of our status that has the mask. The call that reads it would also set it.
pub fn umask() -> Option<String> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find(|line| line.starts_with("Umask:")).map(Into::into)
}
