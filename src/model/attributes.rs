//! What an inode has besides its body: a mode, an owner, extended attributes and a time.

use super::{Digest, Inode};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt, time::Duration};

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

impl Inode {
    pub fn set(&mut self, attribute: &Attribute) {
        match attribute.clone() {
            Attribute::Permissions(permissions) => self.permissions = permissions,
            Attribute::Owner(owner) => self.attributes.owner = owner,
            Attribute::Group(group) => self.attributes.group = group,
            Attribute::Extended { name, value: Some(value) } => _ = self.attributes.extended.insert(name, value),
            Attribute::Extended { name, value: None } => _ = self.attributes.extended.remove(&name),
            Attribute::Modified(time) => self.attributes.modified = Some(time),
        }
    }

    pub fn has(&self, attribute: &Attribute) -> bool {
        match attribute {
            Attribute::Permissions(permissions) => self.permissions == *permissions,
            Attribute::Owner(owner) => self.attributes.owner == *owner,
            Attribute::Group(group) => self.attributes.group == *group,
            Attribute::Extended { name, value } => self.attributes.extended.get(name) == value.as_ref(),
            Attribute::Modified(time) => self.attributes.modified == Some(*time),
        }
    }

    /// What must be set to give it the mode, the owner and the extended attributes of another.
    pub fn access_changes(&self, wanted: &Self) -> Vec<Attribute> {
        let Attributes { owner, group, extended, .. } = &wanted.attributes;
        let plain = [Attribute::Permissions(wanted.permissions), Attribute::Owner(*owner), Attribute::Group(*group)];
        let names = extended.keys().chain(self.attributes.extended.keys().filter(|name| !extended.contains_key(*name)));
        let extended = names.map(|name| Attribute::Extended { name: name.clone(), value: extended.get(name).cloned() });
        plain.into_iter().chain(extended).filter(|attribute| !self.has(attribute)).collect()
    }

    /// The same inode with no time.
    pub fn undated(&self) -> Self {
        Self { attributes: Attributes { modified: None, steady_time: None, ..self.attributes.clone() }, ..self.clone() }
    }
}
