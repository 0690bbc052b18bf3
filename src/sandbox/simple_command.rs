//! Has the shell become a lone program, and not wait for it. That saves a process, and lets the program be a template.

use super::environment::Environment;
use regex::Regex;
use std::borrow::Cow;
use std::ffi::OsStr;
use std::sync::LazyLock;

/// These are programs too, but the shell has its own.
const BUILT_IN: &str = "alias bg cd command echo false fc fg getopts hash jobs kill printf pwd read test time true type \
    ulimit umask unalias wait";

/// Words and redirections, with no operator, command substitution or comment. The first word is captured.
static SIMPLE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let variable = r"\$\w+|\$\{\w+\}";
    let path = format!(r#"(?:[\w./+"-]|{variable})+"#);
    let piece = format!(r#"[\w./+,:=@%*?~<>\- \t]|>&\d|{variable}|'[^']*'|"(?:[^"\\`$]|\\.|{variable})*""#);
    Regex::new(&format!(r"\A\s*({path})(?:[ \t](?:{piece})*)?\s*\z")).ok()
});

/// The command with `exec` before it, where that changes nothing else.
pub fn in_place_of_shell<'a>(command: &'a str, environment: &Environment) -> Cow<'a, str> {
    let program = SIMPLE.as_ref().and_then(|simple| simple.captures(command)?.get(1)).map(|it| it.as_str());
    let is_on_path = |name| {
        which::which_in_global(name, environment.get(OsStr::new("PATH"))).is_ok_and(|mut it| it.next().is_some())
    };
    let is_program = |name: &str| {
        name.contains('/') || !BUILT_IN.split_whitespace().any(|it| it == name) && is_on_path(name.to_owned())
    };
    // `setsid` would see that it leads a group, and so not wait for its own command.
    match program
        .filter(|name| name.matches('"').count() % 2 == 0 && !command.contains("setsid"))
        .is_some_and(is_program)
    {
        true => format!("exec {}", command.trim()).into(),
        false => command.into(),
    }
}
