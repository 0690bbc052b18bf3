//! What a command judge's verdicts rest on, besides the state and the outside files that it is seen to use.

use super::settings::Commands;
use crate::model::Digest;
use crate::ptrace::ptrace_available;
use crate::sandbox::{Environment, Isolation, inherited_environment, put_on_path, umask};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::time::SystemTime;

/// These are set for each job, and never inherited.
const JOB_VARIABLES: [&str; 3] = ["TEARLINE_IMAGE", "TEARLINE_MARKS", "TEARLINE_JOB"];

/// Every machine has this environment to give.
const MINIMAL: [(&str, &str); 2] =
    [("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"), ("HOME", "/nonexistent")];

/// A version is the hash of these. Each has the name by which a user is told that it differs.
pub(super) type VersionParts = BTreeMap<String, Digest>;

/// The environment that every command starts from.
pub(super) fn environment(commands: &Commands) -> Environment {
    let mut environment = inherited_environment();
    if let Some(names) = &commands.variables {
        environment.retain(|name, _| name.to_str().is_some_and(|name| names.contains(name)));
        environment = MINIMAL.map(|(name, value)| (name.into(), value.into())).into_iter().chain(environment).collect();
    }
    for name in JOB_VARIABLES {
        environment.remove(OsStr::new(name));
    }
    put_on_path(&mut environment, &commands.packages);
    environment.insert("TEARLINE_ROOT".into(), commands.root.clone().into());
    environment
}

/// With a fixed environment, the starting folder counts by the files that are used in it, and not by its path.
pub(super) fn parts(commands: &Commands, environment: &Environment, isolation: Isolation) -> VersionParts {
    let (mut commands, mut environment) = (commands.clone(), environment.clone());
    if commands.variables.is_some() {
        commands.root.clear();
        environment.remove(OsStr::new("TEARLINE_ROOT"));
    }
    // Untraced commands may have read any file, so their verdicts serve one run only.
    let once = ptrace_available().is_err().then(SystemTime::now);
    let parts = [
        ("the umask", Digest::of(&umask())),
        ("tearline's build", Digest::of(&env!("TEARLINE_JUDGE_SOURCE"))),
        ("the commands", Digest::of(&commands)),
        ("the values of the --env variables", Digest::of(&environment)),
        ("the kind of namespaces (root's, a user's or none)", Digest::of(&isolation)),
        ("ptrace, without which no two judges are the same", Digest::of(&once)),
    ];
    parts.map(|(name, digest)| (name.into(), digest)).into()
}
