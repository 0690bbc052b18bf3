//! What a judge says of one state. Stored by position, like the types of a stream.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::{BitOr, BitOrAssign};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Verdict {
    /// A judge may recover a state in two ways, such as with and without `--recover`.
    pub recoveries: [Recovery; 2],
    /// The oracle bits that are set. Any makes the state red.
    pub bits: Bits,
    /// Bits that are set, and that the user allows.
    pub allowed: Bits,
}

impl Verdict {
    /// The verdict of a check that runs no recovery.
    pub fn of_bits(bits: Bits) -> Self {
        Self { recoveries: [Recovery::NotRun; 2], bits, allowed: Bits::NONE }
    }

    /// Joins the verdicts of two checks of one state, of which at most one ran each recovery.
    pub fn join(self, other: Self) -> Self {
        let either = |at: usize| match self.recoveries[at] {
            Recovery::NotRun => other.recoveries[at],
            ran => ran,
        };
        Self { recoveries: [either(0), either(1)], bits: self.bits | other.bits, allowed: self.allowed | other.allowed }
    }

    pub fn is_red(&self) -> bool {
        self.bits != Bits::NONE
    }
}

/// A set of oracle bits. The judge names them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Bits(pub u128);

impl Bits {
    pub const NONE: Self = Self(0);

    pub const fn only(index: usize) -> Self {
        Self(1 << index)
    }

    pub fn has(self, index: usize) -> bool {
        self.0 >> index & 1 == 1
    }
}

/// What one oracle bit is called, and what it means when set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BitName {
    pub name: String,
    pub meaning: String,
}

impl BitOr for Bits {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Bits {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Recovery {
    /// Left until someone looks.
    NotRun,
    NoRoot,
    WalkFailed {
        root: u32,
    },
    /// `contents` sums the checksums of every inode and data block.
    Walked {
        root: u32,
        files: u32,
        contents: u32,
    },
    Commands {
        recover: Option<Exit>,
        check: Option<Exit>,
        dump: Option<Exit>,
        version: Option<u32>,
    },
    /// What a user's shader returned.
    Shader {
        outcome: u8,
    },
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut,
}

impl Exit {
    pub const SUCCESS: Self = Self::Code(0);

    /// Its key under `by_status`.
    pub fn key(self) -> String {
        match self {
            Self::Code(code) => code.to_string(),
            Self::Signal(signal) => format!("signal {signal}"),
            Self::TimedOut => "timeout".into(),
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exits {code}"),
            Self::Signal(signal) => write!(f, "dies of signal {signal}"),
            Self::TimedOut => f.write_str("times out"),
        }
    }
}

impl fmt::Display for Recovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::NotRun => f.write_str("not run"),
            Self::Shader { outcome } => write!(f, "outcome {outcome}"),
            Self::NoRoot => f.write_str("no root"),
            Self::WalkFailed { root } => write!(f, "root {root}, walk fails"),
            Self::Walked { root, files, contents } => {
                write!(f, "root {root}, {files} file{}, sum {contents:08x}", if files == 1 { "" } else { "s" })
            }
            Self::Commands { recover, check, dump, version } => {
                let steps = [("recover", recover), ("check", check), ("dump", dump)];
                let mut parts: Vec<_> =
                    steps.iter().filter_map(|(name, exit)| Some(format!("{name} {}", (*exit)?))).collect();
                if dump.is_some() {
                    parts.push(version.map_or("no legal version".into(), |version| format!("version {version}")));
                }
                f.write_str(&parts.join(", "))
            }
        }
    }
}
