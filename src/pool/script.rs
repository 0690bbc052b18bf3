//! The script language: plain text, a step a line.

use super::format::{NAME_BYTES, RECORD_UNITS};
use crate::spelling::unknown;
use std::ops::RangeInclusive;

/// The largest file. One commit of more would pass the limit on pending writes.
pub const MAX_FILE_BYTES: u32 = 16 << 20;
pub const MAX_SLOTS: u32 = 1 << 18;

/// A script that ships in the binary. Its first line is a comment that says what it does.
pub struct BuiltIn {
    pub name: &'static str,
    pub text: &'static str,
}

macro_rules! built_in {
    ($($name:literal)*) => {
        &[$(BuiltIn { name: $name, text: include_str!(concat!("../../assets/scripts/", $name, ".pool")) }),*]
    };
}

pub const BUILT_IN: &[BuiltIn] =
    built_in!("tiny" "mirrored" "first-write" "to-rollback" "full" "splits" "long-commits" "ring-wrap");

impl BuiltIn {
    pub fn named(name: &str) -> Option<&'static Self> {
        BUILT_IN.iter().find(|script| script.name == name)
    }

    pub fn summary(&self) -> &'static str {
        self.text.lines().next().unwrap_or_default().trim_start_matches("# ")
    }
}

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct ScriptError {
    pub line: usize,
    pub problem: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolOptions {
    pub devices: u32,
    pub roots: u32,
    /// The least size of the journal ring, in records. It grows to hold two of the largest commit.
    pub journal: u32,
    /// The least number of unit slots. It grows to hold the script.
    pub slots: u32,
    /// The most entries in a node, where its width allows as many.
    pub fanout: u32,
    /// The most units that one journal record names.
    pub record: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ScriptStep {
    Create(String),
    Write { file: String, bytes: u32 },
    Overwrite { file: String, offset: u32, bytes: u32 },
    Truncate { file: String, size: u32 },
    Delete(String),
    Commit,
    Label(String),
    Rollback(String),
    Remount,
    Floor(Option<String>),
    Unmount,
}

#[derive(Clone, Debug)]
pub struct Script {
    /// What its lines are shown under.
    pub name: String,
    /// With plain line ends.
    pub text: String,
    pub options: PoolOptions,
    /// Each with its line number.
    pub steps: Vec<(usize, ScriptStep)>,
}

const USAGE: [&str; 12] = [
    "pool OPTION=NUMBER...",
    "create FILE",
    "write FILE BYTES",
    "overwrite FILE OFFSET BYTES",
    "truncate FILE SIZE",
    "delete FILE",
    "commit",
    "label NAME",
    "rollback LABEL",
    "remount",
    "floor [LABEL]",
    "unmount",
];

impl Script {
    pub fn parse(text: &str) -> Result<Self, ScriptError> {
        let options = PoolOptions { devices: 2, roots: 8, journal: 16, slots: 256, fanout: 60, record: 16 };
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let mut script = Self { name: "script".into(), text: text.clone(), options, steps: Vec::new() };
        for (line, text) in (1..).zip(text.lines()) {
            script.add(line, text).map_err(|problem| ScriptError { line, problem })?;
        }
        Ok(script)
    }

    fn add(&mut self, line: usize, text: &str) -> Result<(), String> {
        let words = shlex::split(&text.replace(char::is_whitespace, " ")).ok_or("a quote is not closed")?;
        let Some((verb, arguments)) = words.split_first() else { return Ok(()) };
        let step = match (verb.to_lowercase().as_str(), arguments) {
            ("pool", _) if !self.steps.is_empty() => return Err("`pool` must come before every step".into()),
            ("pool", options) => return options.iter().try_for_each(|option| self.options.set(option)),
            ("create", [file]) if !(1..=NAME_BYTES).contains(&file.len()) || file.contains('\0') => {
                return Err(format!("a file name is 1 to {NAME_BYTES} bytes, none of them zero"));
            }
            ("create", [file]) => ScriptStep::Create(file.clone()),
            ("write", [file, bytes]) => ScriptStep::Write { file: file.clone(), bytes: size(bytes)? },
            ("overwrite", [file, offset, bytes]) => {
                ScriptStep::Overwrite { file: file.clone(), offset: size(offset)?, bytes: size(bytes)? }
            }
            ("truncate", [file, to]) => ScriptStep::Truncate { file: file.clone(), size: size(to)? },
            ("delete", [file]) => ScriptStep::Delete(file.clone()),
            ("commit", []) => ScriptStep::Commit,
            ("label", [name]) => ScriptStep::Label(name.clone()),
            ("rollback", [label]) => ScriptStep::Rollback(label.clone()),
            ("remount", []) => ScriptStep::Remount,
            ("floor", [] | [_]) => ScriptStep::Floor(arguments.first().cloned()),
            ("unmount", []) => ScriptStep::Unmount,
            (verb, _) => {
                let verbs = USAGE.map(|usage| usage.split(' ').next().unwrap_or(usage));
                return Err(match verbs.iter().position(|known| *known == verb) {
                    Some(at) => format!("expected `{}`", USAGE[at]),
                    None => format!("{} of {}", unknown("step", verb, verbs), verbs.join(", ")),
                });
            }
        };
        self.steps.push((line, step));
        Ok(())
    }
}

impl PoolOptions {
    fn set(&mut self, option: &str) -> Result<(), String> {
        let (name, value) = option.split_once('=').ok_or(format!("expected OPTION=NUMBER, not {option:?}"))?;
        let (field, range): (_, RangeInclusive<u32>) = match name.to_lowercase().as_str() {
            "devices" => (&mut self.devices, 1..=2),
            "roots" => (&mut self.roots, 3..=32),
            "journal" => (&mut self.journal, 4..=1024),
            "slots" => (&mut self.slots, 32..=MAX_SLOTS),
            "fanout" => (&mut self.fanout, 4..=60),
            "record" => (&mut self.record, 1..=RECORD_UNITS as u32),
            _ => {
                let known = ["devices", "roots", "journal", "slots", "fanout", "record"];
                return Err(format!("{} of {}", unknown("option", name, known), known.join(", ")));
            }
        };
        let value = value.parse().ok().filter(|value| range.contains(value));
        *field = value.ok_or(format!("{name} is a number from {} to {}", range.start(), range.end()))?;
        Ok(())
    }
}

/// A number of bytes, as in `3000`, `3,000`, `4k` or `1MiB`.
fn size(word: &str) -> Result<u32, String> {
    let plain = word.replace([',', '_'], "").to_lowercase();
    let (digits, unit) = plain.split_at(plain.find(|c: char| !c.is_ascii_digit()).unwrap_or(plain.len()));
    let scale = match unit {
        _ if digits.is_empty() => None,
        "" | "b" => Some(1),
        "k" | "kb" | "kib" => Some(1 << 10),
        "m" | "mb" | "mib" => Some(1 << 20),
        _ => None,
    };
    let scale = scale.ok_or(format!("{word:?} is not a size; write a whole number, such as 3000, 4k or 1M"))?;
    let bytes = digits.parse::<u32>().ok().and_then(|count| count.checked_mul(scale));
    bytes.filter(|bytes| *bytes <= MAX_FILE_BYTES).ok_or(format!("{word} is past the largest file, 16M"))
}
