//! Keeps secrets out of a stored run's environment. A value's length moves the stack, and so is always kept.

use crate::sandbox::Environment;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

/// Most programs read some of these, and they say where things are and not how to get in. `LC_*` is kept too.
const PLAIN: &str = "PATH HOME PWD USER LOGNAME SHELL TMPDIR TERM TZ LANG LANGUAGE PAGER GIT_PAGER TEARLINE_ROOT \
                     LD_LIBRARY_PATH LD_PRELOAD PYTHONPATH";

const FILLER: u8 = b'x';

fn is_plain(name: &OsStr) -> bool {
    name.as_bytes().starts_with(b"LC_") || PLAIN.split(' ').any(|plain| name == plain)
}

/// Puts filler in the place of every value that is neither plain nor `needed`. Returns those names.
pub fn withhold(environment: &mut Environment, needed: &[OsString]) -> Vec<OsString> {
    let secret = environment.iter_mut().filter(|(name, _)| !is_plain(name) && !needed.contains(name));
    let fill = |(name, value): (&OsString, &mut OsString)| {
        *value = OsStr::from_bytes(&vec![FILLER; value.len()]).into();
        name.clone()
    };
    secret.map(fill).collect()
}

/// Takes withheld values from tearline's own environment. Returns the names that are unset there, or have changed length.
pub fn restore(environment: &mut Environment, withheld: &[OsString]) -> Vec<OsString> {
    let mut lacking = Vec::new();
    for (name, value) in environment.iter_mut().filter(|(name, _)| withheld.contains(name)) {
        match env::var_os(name).filter(|here| here.len() == value.len()) {
            Some(here) => *value = here,
            None => lacking.push(name.clone()),
        }
    }
    lacking
}

/// The variables that have a value of their own.
pub fn shown_variables(environment: &Environment) -> impl Iterator<Item = (&OsString, &OsString)> {
    environment.iter().filter(|(_, value)| value.as_bytes().iter().any(|byte| *byte != FILLER))
}
