//! Finds the digits on which a query's answer rests, in one state of a segment.
//!
//! Every mask that agrees with the observations gives the same answer. Values that give the same
//! bytes, size or inode are kept together, so a class is wider than its digits alone would make it.

use crate::model::{Action, Attribute, Contents, Effect, FileId, Observation, PreparedSegment, Query, SizeDigit, When};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;

pub struct Resolver {
    prepared: Arc<PreparedSegment>,
    /// Each inode's effects, as indices into the segment's, the newest first.
    effects: FxHashMap<FileId, Vec<usize>>,
    /// The same for the size digits.
    sizes: FxHashMap<FileId, usize>,
}

/// The effects that an answer needs to have happened, or not to have.
struct Needs<'a> {
    mask: &'a [u32],
    effects: Vec<&'a When>,
}

/// What one layer holds in a piece of a file.
#[derive(Clone, Copy)]
enum Layer<'a> {
    Zeros,
    Bytes(&'a [u8]),
    Start(&'a Contents),
}

impl Resolver {
    pub fn new(prepared: Arc<PreparedSegment>) -> Self {
        let mut effects = FxHashMap::<_, Vec<_>>::default();
        prepared.effects.iter().enumerate().rev().for_each(|(at, it)| effects.entry(it.file).or_default().push(at));
        let sizes = prepared.sizes.iter().enumerate().map(|(at, it)| (it.file, at)).collect();
        Self { prepared, effects, sizes }
    }

    /// Takes a query that [`super::VaryingRanges::narrow`] gave. Any other rests on every digit.
    pub fn observe(&self, mask: &[u32], query: &Query) -> Vec<Observation> {
        let radices = &self.prepared.radices;
        let mut needs = Needs { mask, effects: Vec::new() };
        let mut observations = Vec::new();
        match query {
            Query::Bytes { file, range } | Query::Size { file, within: range }
                if let Some(at) = self.sizes.get(file) =>
            {
                let SizeDigit { digit, sizes, .. } = &self.prepared.sizes[*at];
                let end = |value: u32| sizes[value as usize].min(range.end).max(range.start);
                observations.push(Observation::new(radices, *digit, |value| end(value) == end(mask[*digit])));
                if let Query::Bytes { .. } = query {
                    self.bytes(*file, &(range.start..end(mask[*digit])), &mut needs);
                }
            }
            Query::Bytes { file, range } => self.bytes(*file, range, &mut needs),
            Query::Size { file, within } => self.size(*file, within, &mut needs),
            Query::Access(file) => self.attributes(*file, false, &mut needs),
            Query::Time(file) => self.attributes(*file, true, &mut needs),
            Query::Name { directory, name } => {
                let bound = self.effects(*directory).filter_map(|effect| match &effect.action {
                    Action::Bind { name: bound, target } if bound == name => Some((&effect.when, *target)),
                    _ => None,
                });
                let start = (&When::Always, self.prepared.start.entries(*directory).get(name).copied());
                needs.top_of(&bound.chain([start]).collect::<Vec<_>>(), |a, b| a == b);
            }
            // They are the same throughout a segment.
            Query::Marks => {}
            Query::Listing(_) | Query::Links(_) | Query::Everything => return Observation::exactly(radices, mask),
        }
        observations.extend(Observation::of_conditions(radices, needs.effects.iter().map(|it| (*it, it.holds(mask)))));
        observations
    }

    /// The time, or else all the others.
    fn attributes<'a>(&'a self, file: FileId, time: bool, needs: &mut Needs<'a>) {
        let mut stacks: Vec<Vec<(&When, Option<&Attribute>)>> = Vec::new();
        for effect in self.effects(file) {
            let Action::Set(value) = &effect.action else { continue };
            if matches!(value, Attribute::Modified(_)) == time {
                match stacks.iter_mut().find(|stack| stack[0].1.is_some_and(|other| other.is_like(value))) {
                    Some(stack) => stack.push((&effect.when, Some(value))),
                    None => stacks.push(vec![(&effect.when, Some(value))]),
                }
            }
        }
        for mut stack in stacks {
            stack.push((&When::Always, None));
            needs.top_of(&stack, |one, other| match (one, other) {
                (Some(value), None) | (None, Some(value)) => self.prepared.start.inode(file).has(value),
                _ => one == other,
            });
        }
    }

    fn effects(&self, file: FileId) -> impl Iterator<Item = &Effect> {
        self.effects.get(&file).into_iter().flatten().map(|at| &self.prepared.effects[*at])
    }

    /// Cuts the range wherever an effect starts or ends, so that each covers a piece whole or not at all.
    fn bytes<'a>(&'a self, file: FileId, range: &Range<u64>, needs: &mut Needs<'a>) {
        let Some(start) = self.prepared.start.contents(file) else { return };
        let covering = self.effects(file).filter_map(|effect| {
            let covers = effect.action.bytes();
            Some((effect, covers.start.max(range.start)..covers.end.min(range.end))).filter(|(_, it)| !it.is_empty())
        });
        let covering: Vec<_> = covering.collect();
        let mut cuts: Vec<u64> = covering.iter().flat_map(|(_, covers)| [covers.start, covers.end]).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let mut stacks = vec![Vec::new(); cuts.len()];
        for (effect, covers) in covering {
            for at in cuts.partition_point(|cut| *cut < covers.start)..cuts.partition_point(|cut| *cut < covers.end) {
                let layer = match &effect.action {
                    Action::Put { offset, data } => {
                        Layer::Bytes(&data[(cuts[at] - offset) as usize..(cuts[at + 1] - offset) as usize])
                    }
                    _ => Layer::Zeros,
                };
                stacks[at].push((&effect.when, layer));
            }
        }
        for (piece, mut stack) in cuts.windows(2).zip(stacks) {
            stack.push((&When::Always, Layer::Start(start)));
            needs.top_of(&stack, |a, b| a.equals(*b, piece[0]..piece[1]));
        }
    }

    /// A size is that of the last truncation that landed, or of a later write that went further.
    fn size<'a>(&'a self, file: FileId, within: &Range<u64>, needs: &mut Needs<'a>) {
        let Some(start) = self.prepared.start.contents(file) else { return };
        // Each is when it happens, the size that it gives, and whether it also lowers to that.
        let steps = self.effects(file).filter_map(|effect| match effect.action {
            Action::Grow(size) => Some((&effect.when, size, false)),
            Action::Resize(size) => Some((&effect.when, size, true)),
            _ => None,
        });
        let steps = steps.chain([(&When::Always, start.size(), true)]);
        let steps: Vec<_> =
            steps.map(|(when, size, sets)| (when, size.min(within.end).max(within.start), sets)).collect();
        let mask = needs.mask;
        let last_set = steps.iter().position(|(when, _, sets)| *sets && when.holds(mask)).unwrap_or(steps.len() - 1);
        let landed = || steps[..=last_set].iter().enumerate().filter(|(_, (when, ..))| when.holds(mask));
        let size = landed().map(|(_, (_, size, _))| *size).max().unwrap_or(0);

        // Nothing may leave it higher.
        let mut higher: Vec<_> = steps[..last_set].iter().filter(|step| step.1 > size).collect();
        higher.sort_by_key(|step| std::cmp::Reverse(step.1));
        needs.effects.extend(higher.iter().map(|step| step.0));
        if steps[last_set..].iter().any(|step| step.1 > size) {
            needs.effects.push(steps[last_set].0);
        }
        // Something must raise it this far, with no truncation below that afterwards.
        let certain = steps.iter().position(|(when, reached, _)| when.digit().is_none() && *reached >= size);
        let lowers = |step: &&(&When, u64, bool)| step.2 && step.1 < size;
        let certain = certain.filter(|at| !steps[..*at].iter().filter(lowers).any(|step| step.0.holds(mask)));
        let witness = certain.or(landed().find(|(_, step)| step.1 == size).map(|(at, _)| at)).unwrap_or(last_set);
        needs.effects.extend(steps[..witness].iter().filter(lowers).chain([&steps[witness]]).map(|step| step.0));
    }
}

impl<'a> Needs<'a> {
    /// `layers` are newest first, and end with one that is always there. The top one that landed gives the value.
    fn top_of<T>(&mut self, layers: &[(&'a When, T)], equal: impl Fn(&T, &T) -> bool) {
        let bottom = layers.iter().position(|(when, _)| when.digit().is_none()).unwrap_or(layers.len() - 1);
        let top = layers.iter().position(|(when, _)| when.holds(self.mask)).unwrap_or(bottom);
        let differs = |layer: &&(&When, T)| !equal(&layer.1, &layers[top].1);
        self.effects.extend(layers[..top].iter().filter(differs).map(|(when, _)| *when));
        if layers[top..=bottom].iter().skip(1).any(|layer| differs(&layer)) {
            self.effects.push(layers[top].0);
        }
    }
}

impl Layer<'_> {
    fn equals(self, other: Self, piece: Range<u64>) -> bool {
        let zeros = |bytes: &[u8]| bytes.iter().all(|byte| *byte == 0);
        match (self, other) {
            (Self::Zeros, Self::Zeros) | (Self::Start(_), Self::Start(_)) => true,
            (Self::Bytes(a), Self::Bytes(b)) => a == b,
            (Self::Bytes(bytes), Self::Zeros) => zeros(bytes),
            (Self::Start(start), Self::Zeros) => start.extents(piece).all(|(_, bytes)| zeros(&bytes)),
            (Self::Start(start), Self::Bytes(bytes)) => start.read(piece) == bytes,
            _ => other.equals(self, piece),
        }
    }
}
