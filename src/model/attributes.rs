//! What an inode has besides its body: a mode, an owner, extended attributes and a time.

use super::digest::Digest;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

const NANOSECONDS: i128 = 1_000_000_000;

/// A moment, counted from 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time {
    pub seconds: i64,
    pub nanoseconds: u32,
}

/// The default is a file of the user's own, of no known time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attributes {
    /// None for the user and the group that tearline runs as, so that a stream is the same for everyone.
    pub owner: Option<u32>,
    pub group: Option<u32>,
    pub extended: BTreeMap<Bytes, Bytes>,
    pub modified: Option<Time>,
    /// Takes the place of `modified` in identities, where that differs between two recordings of one command.
    pub steady_time: Option<Digest>,
}

/// The new value of one attribute.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Attribute {
    Permissions(u32),
    Owner(Option<u32>),
    Group(Option<u32>),
    Extended { name: Bytes, value: Option<Bytes> },
    Modified(Time),
}

impl Time {
    pub fn from_nanoseconds(nanoseconds: i128) -> Self {
        let seconds = nanoseconds.div_euclid(NANOSECONDS).clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        Self { seconds, nanoseconds: nanoseconds.rem_euclid(NANOSECONDS) as u32 }
    }

    pub fn in_nanoseconds(self) -> i128 {
        i128::from(self.seconds) * NANOSECONDS + i128::from(self.nanoseconds)
    }
}

impl From<Duration> for Time {
    fn from(since_1970: Duration) -> Self {
        Self::from_nanoseconds(since_1970.as_nanos() as i128)
    }
}

impl Attribute {
    /// Whether two are values of the same attribute.
    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Extended { name, .. }, Self::Extended { name: other, .. }) => name == other,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

impl fmt::Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Permissions(permissions) => write!(f, "mode {permissions:o}"),
            Self::Owner(Some(owner)) => write!(f, "owner {owner}"),
            Self::Group(Some(group)) => write!(f, "group {group}"),
            Self::Owner(None) => f.write_str("your user as owner"),
            Self::Group(None) => f.write_str("your group"),
            Self::Extended { name, value: Some(_) } => write!(f, "attribute {}", String::from_utf8_lossy(name)),
            Self::Extended { name, value: None } => write!(f, "no attribute {}", String::from_utf8_lossy(name)),
            Self::Modified(time) => write!(f, "time {}", time.seconds),
        }
    }
}
