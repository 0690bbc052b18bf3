//! No pass that was not earned, and no harm to the user's files. Each fault stands beside its correct twin.

#![cfg(test)]

mod checks;
mod gate;
mod promises;
mod sandbox;
mod timeline;

use crate::harness::{BINARY, Ended, Project};
use serde_json::Value;
use std::process::Command;

const GREEN: i32 = 0;
const RED: i32 = 1;
const INCOMPLETE: i32 = 3;

/// Replaces `f`, which holds `old`, so that no crash can break it.
const SAFE_SAVE: &str = "echo new > t; sync t; mv t f; sync .";

/// Each user namespace has limits of its own, so this binds only what follows.
const NO_NAMESPACES: &str = r#"unshare -Ur sh -c 'echo 0 > /proc/sys/user/max_mnt_namespaces && exec "$@"' sh"#;
pub const ORDINARY_USER: &str = "unshare -U --map-user 1000 --map-group 1000";

/// Runs tearline behind other commands.
pub fn behind(wrapper: &str, project: &Project, line: &str) -> Ended {
    let words = shlex::split(wrapper).unwrap().into_iter().chain([BINARY.into()]).chain(shlex::split(line).unwrap());
    Ended::of(Command::new("env").args(words).current_dir(project.path("")))
}

fn reasons(report: &Value) -> String {
    report["unjudged_by_reason"].as_object().unwrap().keys().cloned().collect()
}
