//! What a command judge's verdicts rest on, besides the state.
//!
//! Nothing here sees which files a command opens. So the version takes in every file that a word
//! of a command could name: one too many costs a second judging, and one too few a stale green.

use super::Commands;
use crate::{
    model::Digest,
    trace::{Environment, Isolation},
};
use regex::{Captures, Regex};
use std::{
    collections::BTreeMap,
    env,
    ffi::OsStr,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::LazyLock,
};

/// These differ between two shells of one user. Commands do not get them, so no verdict rests on them.
const SHELL_VARIABLES: &str = "_ OLDPWD PWD SHLVL COLUMNS LINES WINDOWID WINDOW STY TMUX TMUX_PANE GPG_TTY \
    SSH_AGENT_PID SSH_AUTH_SOCK SSH_CLIENT SSH_CONNECTION SSH_TTY TERM_SESSION_ID XDG_SESSION_ID \
    GNOME_TERMINAL_SCREEN GNOME_TERMINAL_SERVICE INVOCATION_ID JOURNAL_STREAM";

/// These are set for each job, and never inherited.
const JOB_VARIABLES: [&str; 3] = ["TEARLINE_IMAGE", "TEARLINE_MARKS", "TEARLINE_JOB"];

/// Where the shell looks for programs when `PATH` is not set.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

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
    let path = environment.get(OsStr::new("PATH")).map_or(OsStr::new(DEFAULT_PATH), |path| path);
    let folders: Vec<_> = env::split_paths(path).chain([PathBuf::new()]).map(|at| commands.root.join(at)).collect();
    let mut files = BTreeMap::new();
    for word in commands.steps().flat_map(|(_, command)| words(command)) {
        let word = expand(&word, environment);
        // Joining an absolute word gives that word.
        for file in folders.iter().map(|folder| folder.join(&word)) {
            if !["/proc", "/sys", "/dev"].iter().any(|volatile| file.starts_with(volatile))
                && let Ok(found) = fs::metadata(&file)
                && found.is_file()
            {
                let times = [found.mtime(), found.mtime_nsec(), found.ctime(), found.ctime_nsec()];
                files.insert(file.into_os_string(), (found.size(), times));
            }
        }
    }
    // The root is in the environment.
    let Commands { recover, check, timeout, root: _ } = commands;
    Digest::of(&(env!("TEARLINE_COMMAND_SOURCE"), recover, check, timeout, environment, isolation, files))
}

/// The words as the shell quotes them, and their pieces, as in `--rules=FILE`, `a;b` and `sh -c 'a b'`.
fn words(command: &str) -> Vec<String> {
    let is_operator = |letter: char| ";&|<>()`=".contains(letter);
    let quoted = shlex::split(command).unwrap_or_default();
    let parts = quoted.iter().flat_map(|word| word.split(is_operator));
    let bare = command.replace(['"', '\''], "");
    let pieces = bare.split(|letter: char| is_operator(letter) || letter.is_whitespace() || ",:".contains(letter));
    quoted.iter().map(String::as_str).chain(parts).chain(pieces).map(str::to_owned).collect()
}

/// Replaces `$NAME`, `${NAME}` and a leading `~`.
fn expand(word: &str, environment: &Environment) -> String {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^~|\$(\w+)|\$\{(\w+)\}").expect("the pattern is valid"));
    let value = |found: &Captures| {
        let name = found.get(1).or(found.get(2)).map_or("HOME", |name| name.as_str());
        environment.get(OsStr::new(name)).map_or(found[0].into(), |value| value.to_string_lossy().into_owned())
    };
    VARIABLE.replace_all(word, value).into_owned()
}
