//! The ways in which pending operations can land: their digits, and what each value does.
//!
//! Every tear rule lives here. Images, judges and reports see only the resulting effects.

use super::{Change, CrashModel, Data, FileId, Name, NameModel, Radices, Stream, Tear};
use bytes::Bytes;
use serde::Serialize;
use std::{collections::BTreeSet, ops::Range};

/// The smallest change to an inode.
#[derive(Clone, Debug)]
pub enum Action {
    /// Always follows a `Grow` that covers it, so sizes depend on `Grow` and `Resize` alone.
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
}

/// The masks under which an action happens.
#[derive(Clone, Copy, Debug)]
pub enum When {
    Always,
    AtLeast { digit: usize, value: u32 },
    Either { digit: usize, values: [u32; 2] },
}

impl When {
    pub fn digit(self) -> Option<usize> {
        match self {
            Self::Always => None,
            Self::AtLeast { digit, .. } | Self::Either { digit, .. } => Some(digit),
        }
    }

    pub fn holds(self, mask: &[u32]) -> bool {
        self.digit().is_none_or(|digit| self.holds_at(mask[digit]))
    }

    /// Whether it holds where its own digit has this value.
    pub fn holds_at(self, own: u32) -> bool {
        match self {
            Self::Always => true,
            Self::AtLeast { value, .. } => own >= value,
            Self::Either { values, .. } => values.contains(&own),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Effect {
    pub when: When,
    pub file: FileId,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Absent,
    Torn,
    /// The file has its new size, and none of the new bytes.
    Zeros,
    Persisted,
}

/// One pending operation's place among the digits.
#[derive(Clone, Debug)]
pub struct Landing {
    /// Its index among the stream's events.
    pub event: usize,
    pub digits: Range<usize>,
    form: Form,
}

#[derive(Clone, Copy, Debug)]
enum Form {
    /// Lands whole, once its digit reaches `at`. That is 1 except in a chain of names.
    Atomic { at: u32 },
    /// Absent, first half, second half, zeros if it extends the file, persisted.
    Halves { zeros: bool },
    /// A digit for each piece: absent or persisted. The last has zeros between, if it extends.
    Pieces { zeros: bool },
}

/// Gives digits to `pending`, in issue order. `extending` holds the writes that grew their file.
pub(super) fn assign(
    stream: &Stream,
    model: CrashModel,
    extending: &BTreeSet<usize>,
    pending: &[usize],
) -> (Radices, Vec<Landing>) {
    let mut radices = Vec::new();
    let mut chain = None;
    let landing = |&event: &usize| {
        let first = radices.len();
        let form = match &stream.operation(event).change {
            Change::Write { offset, data, tear_is_absence, .. } if model.tear != Tear::None => {
                let sectors = sectors(model, *offset, data).count();
                let zeros = extending.contains(&event);
                if model.tear == Tear::Half && sectors > 1 && !tear_is_absence {
                    radices.push(4 + u32::from(zeros));
                    Form::Halves { zeros }
                } else {
                    let pieces = if model.tear == Tear::Sectors { sectors.max(1) } else { 1 };
                    radices.resize(first + pieces - 1, 2);
                    radices.push(2 + u32::from(zeros));
                    Form::Pieces { zeros }
                }
            }
            change if in_chain(model, change) => {
                let digit = *chain.get_or_insert_with(|| {
                    radices.push(1);
                    first
                });
                radices[digit] += 1;
                let form = Form::Atomic { at: radices[digit] - 1 };
                return Landing { event, digits: digit..digit + 1, form };
            }
            _ => {
                radices.push(2);
                Form::Atomic { at: 1 }
            }
        };
        Landing { event, digits: first..radices.len(), form }
    };
    let landings = pending.iter().map(landing).collect();
    (Radices(radices), landings)
}

/// Whether a change is one of those that land in program order.
pub(super) fn in_chain(model: CrashModel, change: &Change) -> bool {
    matches!(change, Change::Names { moves_directory, .. }
        if *moves_directory || model.names == NameModel::Ordered)
}

/// The numbers of the sectors that a write touches.
fn sectors(model: CrashModel, offset: u64, data: &Data) -> Range<u64> {
    let size = u64::from(model.sector_bytes);
    offset / size..(offset + data.length()).div_ceil(size)
}

/// What a change does when it lands whole.
pub(super) fn whole(change: &Change, when: When) -> Vec<Effect> {
    let effect = |file: &FileId, action| Effect { when, file: *file, action };
    match change {
        Change::Write { file, offset, data, .. } => {
            let end = offset + data.length();
            vec![effect(file, Action::Grow(end)), effect(file, part(*offset, data, *offset..end))]
        }
        Change::Resize { file, size } => vec![effect(file, Action::Resize(*size))],
        Change::Extend { file, size } => vec![effect(file, Action::Grow(*size))],
        Change::Names { bindings, .. } => bindings
            .iter()
            .map(|b| effect(&b.directory, Action::Bind { name: b.name.clone(), target: b.target }))
            .collect(),
    }
}

fn part(offset: u64, data: &Data, range: Range<u64>) -> Action {
    match data {
        Data::Zeros(_) => Action::Clear(range),
        Data::Bytes(bytes) => Action::Put {
            offset: range.start,
            data: bytes.slice((range.start - offset) as usize..(range.end - offset) as usize),
        },
    }
}

impl Landing {
    pub(super) fn effects(&self, model: CrashModel, change: &Change) -> Vec<Effect> {
        let digit = self.digits.start;
        let (file, offset, data) = match (self.form, change) {
            (Form::Atomic { at }, _) => return whole(change, When::AtLeast { digit, value: at }),
            (_, Change::Write { file, offset, data, .. }) => (*file, *offset, data),
            _ => unreachable!("only writes tear"),
        };
        let (end, sectors) = (offset + data.length(), sectors(model, offset, data));
        let boundary = |sector: u64| ((sectors.start + sector) * u64::from(model.sector_bytes)).clamp(offset, end);
        let grow = |digit| Effect { when: When::AtLeast { digit, value: 1 }, file, action: Action::Grow(end) };
        let put = |when, range| Effect { when, file, action: part(offset, data, range) };
        if let Form::Halves { zeros } = self.form {
            let middle = boundary((sectors.end - sectors.start) / 2);
            let half = |value| When::Either { digit, values: [value, 3 + u32::from(zeros)] };
            return vec![grow(digit), put(half(1), offset..middle), put(half(2), middle..end)];
        }
        let piece = |(index, digit): (u64, usize)| {
            let stop = if digit + 1 == self.digits.end { end } else { boundary(index + 1) };
            [grow(digit), put(When::AtLeast { digit, value: self.persisted(digit) }, boundary(index)..stop)]
        };
        (0..).zip(self.digits.clone()).flat_map(piece).collect()
    }

    /// The least value of one of its digits at which that digit's part is on disk.
    pub fn persisted(&self, digit: usize) -> u32 {
        match self.form {
            Form::Atomic { at } => at,
            Form::Halves { zeros } => 3 + u32::from(zeros),
            Form::Pieces { zeros } => 1 + u32::from(zeros && digit + 1 == self.digits.end),
        }
    }

    /// Its fate under a mask, and for a tear, which part is new.
    pub fn fate(&self, mask: &[u32]) -> (Fate, Option<String>) {
        let landed = |digit: usize| mask[digit] >= self.persisted(digit);
        if self.digits.clone().all(landed) {
            return (Fate::Persisted, None);
        }
        match (self.form, mask[self.digits.end - 1]) {
            (Form::Halves { .. }, 1) => (Fate::Torn, Some("first half new".into())),
            (Form::Halves { .. }, 2) => (Fate::Torn, Some("second half new".into())),
            _ if self.digits.clone().any(landed) => {
                let new = self.digits.clone().map(|digit| if landed(digit) { '1' } else { '0' });
                (Fate::Torn, Some(format!("new sectors {}", new.collect::<String>())))
            }
            (Form::Atomic { .. }, _) | (_, 0) => (Fate::Absent, None),
            _ => (Fate::Zeros, None),
        }
    }
}
