//! A file under every mask of a segment, as the prelude reads it.
//!
//! Spans tile the file. Each has layers, newest first, and shows the first that holds under the mask; the
//! last always holds. What is zero in every version has no bytes. Each inode that the path may name has
//! its own part of one address space.

use super::file::JudgedFile;
use crate::gpu::layout::{Layout, shared};
use crate::gpu::unjudged;
use crate::model::{Action, Contents, Effect, FileId, Image, SizeDigit, When};
use crate::search::JudgeError;
use bytes::Bytes;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::ops::Range;

/// In place of an offset into the bytes.
pub const ZEROS: u32 = u32::MAX;
/// In place of an inode.
pub const NOWHERE: u32 = u32::MAX;
/// An address is an inode's index, above this many bits of offset.
pub const FILE_SHIFT: u32 = 52;
const FILE_END: u64 = 1 << FILE_SHIFT;
const MOST_FILES: usize = 1 << 11;
const MOST_LAYERS: usize = 1 << 22;
/// Zeros are told from data in aligned runs of this many bytes.
const GRAIN: u64 = 16;
const MOST_SIGNPOSTS: u64 = 1 << 16;

shared! {
    struct Setting {
        marks: u32,
        canary: u32,
        signpost_shift: u32,
        last_signpost: u32,
        links: u32,
        sizings: u32,
        depth: u32,
        /// Whether the stream changes the size and the name. Set only for vetting.
        resized: u32,
        renamed: u32,
    }

    /// It holds when its digit is from `least` to `most`, or is `also`.
    struct Condition {
        digit: u32,
        least: u32,
        most: u32,
        also: u32,
    }

    struct Span {
        first_layer: u32,
        /// Whether the stream changes it. Set only for vetting.
        watched: u32,
    }

    struct Layer {
        condition: Condition,
        /// Where its bytes start.
        data: u32,
    }

    /// What one component of the path names in one directory: a directory, or at the last, a file's index.
    struct Link {
        condition: Condition,
        depth: u32,
        directory: u32,
        leads_to: u32,
    }

    /// A file is at least this long. If `exact`, nothing older counts.
    struct Sizing {
        condition: Condition,
        file: u32,
        low: u32,
        high: u32,
        exact: u32,
    }
}

pub fn wgsl() -> String {
    OWN.iter().map(Layout::wgsl).collect()
}

#[derive(Default)]
pub struct FileTables {
    /// The address at which each span starts, and one more at which the last ends.
    pub starts: Vec<u64>,
    pub spans: Vec<Span>,
    /// The spans at evenly spaced addresses, and then the last span. They narrow the search for an address.
    pub signposts: Vec<u32>,
    pub signpost_shift: u32,
    pub layers: Vec<Layer>,
    pub links: Vec<Link>,
    pub sizings: Vec<Sizing>,
    pub words: Vec<u32>,
    /// Where each distinct run of bytes is.
    known: FxHashMap<Bytes, u32>,
    most_bytes: u64,
}

impl Condition {
    fn between(digit: usize, least: u32, most: u32) -> Self {
        Self { digit: digit as u32, least, most, also: least }
    }

    /// One of these holds wherever `when` does.
    fn any_of(when: &When) -> Vec<Self> {
        let (digit, radix) = match when {
            When::Always => return vec![Self::between(0, 0, u32::MAX)],
            When::AtLeast { digit, value } => return vec![Self::between(*digit, *value, u32::MAX)],
            When::Ranked { digit, ranks, .. } => (*digit, ranks.len() as u32),
        };
        let mut conditions: Vec<Self> = Vec::new();
        for value in (0..radix).filter(|value| when.holds_at(*value)) {
            match conditions.last_mut() {
                Some(last) if last.most + 1 == value => last.most = value,
                Some(last) if last.also == last.least => last.also = value,
                _ => conditions.push(Self::between(digit, value, value)),
            }
        }
        conditions
    }
}

impl FileTables {
    /// With `watch`, spans tell whether the stream changes them.
    pub fn new(
        start: &Image,
        (effects, sizes): (&[Effect], &[SizeDigit]),
        judged_file: &JudgedFile,
        watch: bool,
        most_bytes: u64,
    ) -> Result<Self, JudgeError> {
        let mut tables = Self { most_bytes, ..Self::default() };
        let files = tables.add_links(start, effects, judged_file);
        if files.len() > MOST_FILES {
            return Err(unjudged(format!("{judged_file} may be any of more than {MOST_FILES} files")));
        }
        for (index, (file, contents)) in (0..).zip(files) {
            let effects: Vec<_> = effects.iter().filter(|effect| effect.file == file).collect();
            let watched = judged_file.changed.get(&file).filter(|_| watch).map_or(&[][..], Vec::as_slice);
            tables.add_sizings(index, contents, &effects, sizes.iter().find(|it| it.file == file))?;
            tables.add_spans(index, contents, &effects, watched)?;
        }
        tables.add_signposts();
        tables.starts.push(u64::MAX);
        // A read takes three words, wherever it ends.
        tables.words.extend([0; 3]);
        Ok(tables)
    }

    /// They cover the first file's data, which is nearly always all there is.
    fn add_signposts(&mut self) {
        let end = self.starts.iter().rfind(|start| **start < FILE_END).map_or(0, |start| start + GRAIN);
        let spacing = end.div_ceil(MOST_SIGNPOSTS).next_power_of_two().max(GRAIN / 2);
        let addresses = (0..=end / spacing).map(|number| number * spacing).chain([u64::MAX]);
        let span_at = |address| self.starts.partition_point(|start| *start <= address).saturating_sub(1) as u32;
        self.signposts = addresses.map(span_at).collect();
        self.signpost_shift = spacing.ilog2();
    }

    /// Gives the files that the path may name.
    fn add_links<'a>(
        &mut self,
        start: &'a Image,
        effects: &[Effect],
        judged_file: &JudgedFile,
    ) -> Vec<(FileId, &'a Contents)> {
        let mut directories = BTreeSet::from([FileId::ROOT]);
        let mut files = Vec::new();
        for (depth, name) in (0..).zip(&judged_file.path) {
            for directory in std::mem::take(&mut directories) {
                let pending = effects.iter().rev().filter_map(|effect| match &effect.action {
                    Action::Bind { name: bound, target } if effect.file == directory && bound == name => {
                        Some((&effect.when, *target))
                    }
                    _ => None,
                });
                for (when, target) in pending.chain([(&When::Always, start.entries(directory).get(name).copied())]) {
                    let leads_to = if depth as usize + 1 < judged_file.path.len() {
                        directories.extend(target);
                        target.map(|directory| directory.0)
                    } else {
                        target.and_then(|file| Some((file, start.contents(file)?))).map(|(file, contents)| {
                            files.iter().position(|(known, _)| *known == file).unwrap_or_else(|| {
                                files.push((file, contents));
                                files.len() - 1
                            }) as u32
                        })
                    };
                    let directory = directory.0;
                    let leads_to = leads_to.unwrap_or(NOWHERE);
                    let link = |condition| Link { condition, depth, directory, leads_to };
                    self.links.extend(Condition::any_of(when).into_iter().map(link));
                }
            }
        }
        files
    }

    fn add_sizings(
        &mut self,
        file: u32,
        start: &Contents,
        effects: &[&Effect],
        digit: Option<&SizeDigit>,
    ) -> Result<(), JudgeError> {
        let mut sizes = vec![(When::Always, start.size(), true)];
        let mut least = start.size();
        for effect in effects {
            match effect.action {
                Action::Grow(size) if size > least => sizes.push((effect.when.clone(), size, false)),
                Action::Resize(size) => {
                    least = least.min(size);
                    sizes.push((effect.when.clone(), size, true));
                }
                _ => {}
            }
        }
        if let Some(SizeDigit { digit, sizes: all, .. }) = digit {
            sizes = (0..).zip(all).map(|(value, size)| (When::AtLeast { digit: *digit, value }, *size, true)).collect();
        }
        for (when, size, exact) in sizes.into_iter().rev() {
            if size >= FILE_END {
                return Err(unjudged(format!("the file may be 2^{FILE_SHIFT} bytes long or more")));
            }
            let low = size as u32;
            let high = (size >> 32) as u32;
            let sizing = |condition| Sizing { condition, file, low, high, exact: exact.into() };
            self.sizings.extend(Condition::any_of(&when).into_iter().map(sizing));
        }
        Ok(())
    }

    fn add_spans(
        &mut self,
        file: u32,
        start: &Contents,
        effects: &[&Effect],
        watched: &[Range<u64>],
    ) -> Result<(), JudgeError> {
        let puts = effects.iter().filter_map(|effect| match &effect.action {
            Action::Put { offset, data } => Some((*offset, data.clone())),
            _ => None,
        });
        let live =
            merged(start.extents(0..start.size()).chain(puts).flat_map(|(at, data)| data_runs(at, &data)).collect());
        let (ranges, watched): (Vec<_>, _) =
            (effects.iter().map(|it| it.action.bytes()).collect(), merged(watched.to_vec()));
        let inner = ranges.iter().flat_map(|range| [range.start, range.end]).filter(|at| covers(&live, *at));
        let edges = live.iter().chain(&watched).flat_map(|range| [range.start, range.end]).chain(inner);
        let edges = Vec::from_iter(edges.chain([0, FILE_END]).map(|at| at.min(FILE_END)).collect::<BTreeSet<_>>());

        // The effects on each span that has data in some version, oldest first.
        let mut over = vec![Vec::new(); edges.len()];
        let mut count = edges.len();
        for (effect, range) in effects.iter().zip(&ranges) {
            let [from, to] = [range.start, range.end].map(|at| edges.partition_point(|edge| *edge < at));
            let layers = Condition::any_of(&effect.when).len();
            for span in (from..to).filter(|span| covers(&live, edges[*span])) {
                over[span].push(*effect);
                count += layers;
            }
            if self.layers.len() + count > MOST_LAYERS {
                break;
            }
        }
        if self.layers.len() + count > MOST_LAYERS {
            return Err(unjudged(format!("the file's runs of data have more than {MOST_LAYERS} versions in all")));
        }

        for (span, effects) in edges.windows(2).zip(over) {
            let (from, to) = (span[0], span[1]);
            let has_data = start.extents(from..to).next().is_some() && covers(&live, from);
            self.make_room(if has_data { to - from } else { 0 })?;
            let mut layers =
                vec![(&When::Always, if has_data { self.place(start.read(from..to).into())? } else { ZEROS })];
            for effect in effects {
                let data = match &effect.action {
                    Action::Put { offset, data } => {
                        self.place(data.slice((from - offset) as usize..(to - offset) as usize))?
                    }
                    _ => ZEROS,
                };
                if effect.when.digit().is_none() {
                    layers.clear();
                }
                if !matches!(layers[..], [(_, only)] if only == data) {
                    layers.push((&effect.when, data));
                }
            }
            self.starts.push(u64::from(file) << FILE_SHIFT | from);
            self.spans.push(Span { first_layer: self.layers.len() as u32, watched: covers(&watched, from).into() });
            for (when, data) in layers.into_iter().rev() {
                self.layers.extend(Condition::any_of(when).into_iter().map(|condition| Layer { condition, data }));
            }
        }
        Ok(())
    }

    fn make_room(&self, bytes: u64) -> Result<(), JudgeError> {
        let most = self.most_bytes;
        let fits = self.words.len() as u64 * 4 + bytes <= most;
        fits.then_some(())
            .ok_or_else(|| unjudged(format!("the file's data, in all its versions, is more than {most} bytes")))
    }

    fn place(&mut self, bytes: Bytes) -> Result<u32, JudgeError> {
        if bytes.iter().all(|byte| *byte == 0) {
            return Ok(ZEROS);
        }
        if let Some(known) = self.known.get(&bytes) {
            return Ok(*known);
        }
        self.make_room(bytes.len() as u64)?;
        let at = self.words.len();
        self.words.resize(at + bytes.len().div_ceil(4), 0);
        bytemuck::cast_slice_mut(&mut self.words[at..])[..bytes.len()].copy_from_slice(&bytes);
        self.known.insert(bytes, at as u32 * 4);
        Ok(at as u32 * 4)
    }
}

/// The runs of `data` that are not zeros, widened to the unit.
fn data_runs(offset: u64, data: &[u8]) -> Vec<Range<u64>> {
    let (head, rest) = data.split_at(data.len().min((offset.next_multiple_of(GRAIN) - offset) as usize));
    let grains = [head].into_iter().filter(|head| !head.is_empty()).chain(rest.chunks(GRAIN as usize));
    let mut runs: Vec<Range<u64>> = Vec::new();
    for (at, _) in (offset / GRAIN..).zip(grains).filter(|(_, unit)| **unit != [0; GRAIN as usize][..unit.len()]) {
        match runs.last_mut().filter(|run| run.end == at * GRAIN) {
            Some(run) => run.end += GRAIN,
            None => runs.push(at * GRAIN..(at + 1) * GRAIN),
        }
    }
    runs
}

/// The same bytes, as ranges in order that do not touch.
fn merged(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        kept.end = if touches { kept.end.max(next.end) } else { kept.end };
        touches
    });
    ranges
}

fn covers(merged: &[Range<u64>], at: u64) -> bool {
    merged.get(merged.partition_point(|range| range.end <= at)).is_some_and(|range| range.start <= at)
}
