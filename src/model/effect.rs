//! What operations do to an image, and under which masks.
//!
//! Images, judges and shaders see only effects, and know nothing of how a write can tear.

use super::attributes::Attribute;
use super::image::{FileId, Name};
use super::stream::{Change, Data, Operation};
use bytes::Bytes;
use std::ops::Range;
use std::sync::Arc;

/// The smallest change to an inode.
#[derive(Clone, Debug)]
pub enum Action {
    /// It never decides a size: a `Grow` covers it, or the file has a [`SizeDigit`].
    Put {
        offset: u64,
        data: Bytes,
    },
    Clear(Range<u64>),
    Grow(u64),
    Resize(u64),
    Bind {
        name: Name,
        target: Option<FileId>,
    },
    Set(Attribute),
}

/// The masks under which an action happens.
#[derive(Clone, Debug)]
pub enum When {
    Always,
    AtLeast {
        digit: usize,
        value: u32,
    },
    /// `ranks` has a number for each value of the digit. The writes to one sector share it.
    Ranked {
        digit: usize,
        ranks: Arc<[u32]>,
        least: u32,
    },
}

#[derive(Clone, Debug)]
pub struct Effect {
    pub when: When,
    pub file: FileId,
    pub action: Action,
}

/// A digit that says where a file ends, whatever its effects have written.
#[derive(Clone, Debug)]
pub struct SizeDigit {
    pub file: FileId,
    pub digit: usize,
    /// One for each value.
    pub sizes: Vec<u64>,
}

impl When {
    pub fn digit(&self) -> Option<usize> {
        match self {
            Self::Always => None,
            Self::AtLeast { digit, .. } | Self::Ranked { digit, .. } => Some(*digit),
        }
    }

    pub fn holds(&self, mask: &[u32]) -> bool {
        self.digit().is_none_or(|digit| self.holds_at(mask[digit]))
    }

    /// Whether it holds where its own digit has this value.
    pub fn holds_at(&self, own: u32) -> bool {
        match self {
            Self::Always => true,
            Self::AtLeast { value, .. } => own >= *value,
            Self::Ranked { ranks, least, .. } => ranks[own as usize] >= *least,
        }
    }
}

impl Action {
    /// The bytes that it changes. Growth changes none, since zeros are read past the end too.
    pub fn bytes(&self) -> Range<u64> {
        match self {
            Self::Put { offset, data } => *offset..offset + data.len() as u64,
            Self::Clear(range) => range.clone(),
            Self::Resize(size) => *size..u64::MAX,
            Self::Grow(_) | Self::Bind { .. } | Self::Set(_) => 0..0,
        }
    }

    /// Writes the part of `data` that lies in `range`, if all of it would start at `offset`.
    pub(super) fn write(offset: u64, data: &Data, range: Range<u64>) -> Self {
        match data {
            Data::Zeros(_) => Self::Clear(range),
            Data::Bytes(bytes) => Self::Put {
                offset: range.start,
                data: bytes.slice((range.start - offset) as usize..(range.end - offset) as usize),
            },
        }
    }
}

impl Change {
    /// What it does when it lands whole.
    pub fn effects(&self, when: &When) -> Vec<Effect> {
        let effect = |file: &FileId, action| Effect { when: when.clone(), file: *file, action };
        match self {
            Self::Write { file, offset, data, .. } => {
                let end = offset + data.length();
                vec![effect(file, Action::Grow(end)), effect(file, Action::write(*offset, data, *offset..end))]
            }
            Self::Resize { file, size } => vec![effect(file, Action::Resize(*size))],
            Self::Extend { file, size } => vec![effect(file, Action::Grow(*size))],
            Self::Names { bindings, .. } => bindings
                .iter()
                .map(|it| effect(&it.directory, Action::Bind { name: it.name.clone(), target: it.target }))
                .collect(),
            Self::Attributes { file, set } => set.iter().map(|it| effect(file, Action::Set(it.clone()))).collect(),
        }
    }
}

impl Operation {
    /// What it does when it lands whole.
    pub fn effects(&self) -> Vec<Effect> {
        let mut effects = self.change.effects(&When::Always);
        effects.extend(self.time_effects(&When::Always));
        effects
    }

    /// Gives its time to the file whose data it changes, or to the directories whose names it does.
    pub(super) fn time_effects(&self, when: &When) -> Vec<Effect> {
        let Some(time) = self.time else { return Vec::new() };
        let effect = |file| Effect { when: when.clone(), file, action: Action::Set(Attribute::Modified(time)) };
        match &self.change {
            Change::Names { bindings, .. } => bindings.iter().map(|binding| effect(binding.directory)).collect(),
            Change::Attributes { .. } => Vec::new(),
            change => vec![effect(change.inode())],
        }
    }
}
