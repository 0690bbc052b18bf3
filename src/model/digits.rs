//! Gives a segment its digits, and each pending operation the conditions under which its pieces land.

use super::crash_model::{CrashModel, Tear};
use super::effect::{SizeDigit, When};
use super::history::History;
use super::image::FileId;
use super::mask::Radices;
use super::operation_digits::{Fragment, FragmentKind, OperationDigits};
use super::page::Page;
use super::parts::{Form, Role, WritePart};
use super::stream::{Change, Operation, Stream, WriteKind};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;

#[derive(Debug)]
pub struct Digits {
    pub radices: Radices,
    /// One for each pending operation, in issue order.
    pub operations: Vec<OperationDigits>,
    pub sizes: Vec<SizeDigit>,
}

/// What one digit stands for. An operation goes by its place among the pending ones.
enum DigitMeaning<'a> {
    /// Changes that land whole and in order. Its value counts those that did.
    Chain(Vec<usize>),
    /// Bytes of a write that is not split into parts. They are absent, torn at `middle` in either way, absent though the
    /// file has grown for them, or persisted.
    Bytes {
        operation: usize,
        bytes: Range<u64>,
        middle: Option<u64>,
        zeros: bool,
    },
    Part(usize, &'a WritePart),
    Page(Vec<(usize, &'a WritePart)>),
    Size(FileId, Vec<usize>),
    /// Whether the times of these writes, which change no size, are all on disk or none is.
    Times(Vec<usize>),
}

/// The operations that are pending before an event.
pub(super) struct Cut<'a> {
    pub stream: &'a Stream,
    pub model: CrashModel,
    pub history: &'a History,
    pub pending: &'a [usize],
    pub at: usize,
}

impl<'a> Cut<'a> {
    pub fn radices(&self) -> Radices {
        Radices(self.units().iter().map(|unit| self.radix(unit)).collect())
    }

    pub fn digits(&self) -> Digits {
        let pending = |&event: &usize| {
            let change = &self.stream.operation(event).change;
            OperationDigits::new(
                event,
                self.model,
                change,
                self.history.sizes.of(event).is_some(),
                self.durable_pieces(event),
            )
        };
        let operations = self.pending.iter().map(pending).collect();
        let mut digits = Digits { radices: Radices::default(), operations, sizes: Vec::new() };
        self.units().into_iter().for_each(|unit| self.add(unit, &mut digits));
        digits
    }

    /// In the order of their first operations. A size goes with its last, since a diagram tests later digits first and
    /// a size hides the pages past it.
    fn units(&self) -> Vec<DigitMeaning<'a>> {
        let mut units = Vec::new();
        let mut chain = None;
        let (mut pages, mut sizes) = (FxHashMap::default(), FxHashMap::default());
        for (operation, &event) in self.pending.iter().enumerate() {
            let change = &self.stream.operation(event).change;
            let mut add = |unit: DigitMeaning<'a>| {
                units.push(Some(unit));
                units.len() - 1
            };
            match change {
                _ if self.model.chains(change) => {
                    let place = *chain.get_or_insert_with(|| add(DigitMeaning::Chain(Vec::new())));
                    if let Some(DigitMeaning::Chain(links)) = &mut units[place] {
                        links.push(operation);
                    }
                }
                _ if self.model.splits() && !change.is_journaled() => {
                    for part in self.history.parts.of(event).iter().filter(|part| part.until >= self.at) {
                        let page = (change.inode(), part.bytes.start / self.model.page_bytes());
                        match (&part.form, pages.get(&page).and_then(|place: &usize| units[*place].as_mut())) {
                            (Form::Alone { .. }, _) => units.push(Some(DigitMeaning::Part(operation, part))),
                            (_, Some(DigitMeaning::Page(parts))) => parts.push((operation, part)),
                            _ => {
                                pages.insert(page, units.len());
                                units.push(Some(DigitMeaning::Page(vec![(operation, part)])));
                            }
                        }
                    }
                    if self.history.sizes.of(event).is_some_and(|it| it.pending(self.at).next().is_some()) {
                        let earlier = sizes.insert(change.inode(), units.len()).and_then(|place| units[place].take());
                        let mut operations =
                            if let Some(DigitMeaning::Size(_, all)) = earlier { all } else { Vec::new() };
                        operations.push(operation);
                        units.push(Some(DigitMeaning::Size(change.inode(), operations)));
                    }
                }
                Change::Write { offset, data, kind, .. } if self.model.tear != Tear::None => {
                    let bytes = *offset..offset + data.length();
                    let zeros = self.history.grows(event);
                    units.extend(self.unsplit(operation, bytes, *kind, zeros).into_iter().map(Some));
                }
                _ => _ = add(DigitMeaning::Chain(vec![operation])),
            }
        }
        let is_overwrite = |operation: &usize| {
            let event = self.pending[*operation];
            let is_dated_write =
                matches!(self.stream.operation(event), Operation { change: Change::Write { .. }, time: Some(_), .. });
            self.model.splits() && is_dated_write && self.history.sizes.of(event).is_none()
        };
        let overwrites: Vec<_> = (0..self.pending.len()).filter(is_overwrite).collect();
        // Most checks ask for a time and make nothing of it. A diagram has least to repeat if it tests this digit last.
        let times = (!overwrites.is_empty()).then_some(DigitMeaning::Times(overwrites));
        times.into_iter().chain(units.into_iter().flatten()).collect()
    }

    /// The digits of a write under `half`, and under the `sectors` of format 1, where the last has the zeros.
    fn unsplit(&self, operation: usize, bytes: Range<u64>, kind: WriteKind, zeros: bool) -> Vec<DigitMeaning<'a>> {
        let size = u64::from(self.model.sector_bytes);
        let first = bytes.start / size;
        let count = bytes.end.div_ceil(size) - bytes.start / size;
        if self.model.tear == Tear::Sectors && count > 1 {
            let unit = |own: Range<u64>| DigitMeaning::Bytes {
                operation,
                middle: None,
                zeros: zeros && own.end == bytes.end,
                bytes: own,
            };
            return self.model.sectors(bytes.clone()).map(unit).collect();
        }
        let middle = (count > 1 && kind != WriteKind::Checksummed).then_some((first + count / 2) * size);
        vec![DigitMeaning::Bytes { operation, bytes, middle, zeros }]
    }

    fn radix(&self, unit: &DigitMeaning) -> u32 {
        match unit {
            DigitMeaning::Chain(links) => links.len() as u32 + 1,
            DigitMeaning::Times(_) => 2,
            DigitMeaning::Bytes { middle, zeros, .. } => 2 + 2 * u32::from(middle.is_some()) + u32::from(*zeros),
            DigitMeaning::Part(_, part) => 2 + 2 * u32::from(matches!(part.form, Form::Alone { middle: Some(_) })),
            // Most pages have one part, and a long stream carries them through many segments.
            DigitMeaning::Page(parts) if parts.len() == 1 => 2 + 2 * u32::from(parts[0].1.changes().len() > 1),
            DigitMeaning::Page(parts) => self.page(parts).values.len() as u32,
            DigitMeaning::Size(_, operations) => {
                1 + operations.iter().map(|it| self.sizes(*it).count() as u32).sum::<u32>()
            }
        }
    }

    fn add(&self, unit: DigitMeaning, Digits { radices, operations, sizes }: &mut Digits) {
        let digit = radices.len();
        let radix = self.radix(&unit);
        radices.0.push(radix);
        let at_least = |value| When::AtLeast { digit, value };
        match unit {
            DigitMeaning::Chain(links) => {
                for (value, operation) in (1..).zip(links) {
                    operations[operation].add(at_least(value), FragmentKind::Whole);
                }
            }
            DigitMeaning::Bytes { operation, bytes, middle, .. } => {
                let pending = &mut operations[operation];
                pending.add(at_least(1), FragmentKind::Size(pending.bytes.end));
                halves(digit, radix, bytes, middle)
                    .for_each(|(when, bytes)| pending.add(when, FragmentKind::Bytes(bytes)));
            }
            DigitMeaning::Part(operation, part) => {
                let middle = if let Form::Alone { middle } = part.form { middle } else { None };
                for (when, bytes) in halves(digit, radix, part.bytes.clone(), middle) {
                    operations[operation].add(when, what(part, bytes));
                }
            }
            DigitMeaning::Times(writes) => {
                operations[writes[0]].add(at_least(1), FragmentKind::Times);
                writes.into_iter().for_each(|write| operations[write].dated = at_least(1));
            }
            DigitMeaning::Page(parts) => self.add_page(digit, &parts, operations),
            DigitMeaning::Size(file, resizes) => {
                let first = self.history.sizes.of(self.pending[resizes[0]]);
                let mut all = Vec::from_iter(first.map(|it| it.durable(self.at).unwrap_or(it.from)));
                for operation in resizes {
                    for size in self.sizes(operation) {
                        operations[operation].add(at_least(all.len() as u32), FragmentKind::Size(size));
                        all.push(size);
                    }
                }
                sizes.push(SizeDigit { file, digit, sizes: all });
            }
        }
    }

    fn add_page(&self, digit: usize, parts: &[(usize, &WritePart)], operations: &mut [OperationDigits]) {
        let Page { sectors, values } = self.page(parts);
        let mut ranks: Vec<Arc<[u32]>> = Vec::new();
        for sector in 0..sectors.len() {
            let own: Arc<[u32]> = values.iter().map(|reach| reach[sector]).collect();
            ranks.push(ranks.last().filter(|last| **last == own).cloned().unwrap_or(own));
        }
        let ranks_at =
            |byte: u64| &ranks[sectors.partition_point(|it| *it < byte / u64::from(self.model.sector_bytes))];
        for (least, (operation, part)) in (1..).zip(parts) {
            let runs = part.changes().chunk_by(|one, next| {
                one.bytes.end == next.bytes.start && Arc::ptr_eq(ranks_at(one.bytes.start), ranks_at(next.bytes.start))
            });
            for run in runs {
                let bytes = run[0].bytes.start..run[run.len() - 1].bytes.end;
                let when = When::Ranked { digit, ranks: ranks_at(bytes.start).clone(), least };
                operations[*operation].add(when, what(part, bytes));
            }
        }
    }

    /// What barriers for a range have already made durable of an operation.
    fn durable_pieces(&self, event: usize) -> Vec<Fragment> {
        let size = self.history.sizes.of(event).filter(|_| self.model.splits()).and_then(|it| it.durable(self.at));
        let parts = self.history.parts.of(event).iter().filter(|part| part.until < self.at && part.role == Role::Write);
        let whats = size.map(FragmentKind::Size).into_iter().chain(parts.map(|part| what(part, part.bytes.clone())));
        whats.map(|what| Fragment { when: When::Always, what }).collect()
    }

    fn page(&self, parts: &[(usize, &WritePart)]) -> Page {
        Page::new(&parts.iter().map(|(_, part)| *part).collect::<Vec<_>>(), self.model.sector_bytes.into())
    }

    fn sizes(&self, operation: usize) -> impl Iterator<Item = u64> {
        self.history.sizes.of(self.pending[operation]).into_iter().flat_map(|it| it.pending(self.at))
    }
}

fn what(part: &WritePart, bytes: Range<u64>) -> FragmentKind {
    if let Role::Write | Role::Discard = part.role { FragmentKind::Bytes(bytes) } else { FragmentKind::Zeros(bytes) }
}

/// Value 1 has only the first half, value 2 only the second, and the highest has both.
fn halves(
    digit: usize,
    radix: u32,
    bytes: Range<u64>,
    middle: Option<u64>,
) -> impl Iterator<Item = (When, Range<u64>)> {
    let half = |own: u32| {
        let ranks = (0..radix).map(|value| u32::from(value == own || value == radix - 1)).collect();
        When::Ranked { digit, ranks, least: 1 }
    };
    match middle {
        Some(middle) => vec![(half(1), bytes.start..middle), (half(2), middle..bytes.end)],
        None => vec![(When::AtLeast { digit, value: radix - 1 }, bytes)],
    }
    .into_iter()
}
