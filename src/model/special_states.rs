//! Which of a segment's states are of a special kind: few writes missing, no crash at all, or
//! possible on a file system that orders its names.

use super::crash_model::NameModel;
use super::cube::{Cube, Observation};
use super::digits::Digits;
use super::effect::When;
use super::mask::Mask;
use super::operation_digits::{Fate, OperationDigits};
use super::plan::{Plan, Segment};
use super::stream::{Barrier, Event, Scope};

/// How many operations each value of each digit leaves short of persisted. One with several digits counts at each.
#[derive(Clone, Debug)]
pub struct MissingCounts(pub Vec<Vec<u32>>);

impl MissingCounts {
    pub fn new(Digits { radices, operations, .. }: &Digits) -> Self {
        let mut counts: Vec<_> = radices.iter().map(|radix| vec![0; *radix as usize]).collect();
        // How many operations are persisted from each value on. A size or a chain may have thousands.
        let mut thresholds = counts.clone();
        for (digit, share) in operations.iter().flat_map(OperationDigits::shares) {
            let least = |when: &When| if let When::AtLeast { value, .. } = when { Some(*value) } else { None };
            match share.conditions().try_fold(0, |most, when| Some(most.max(least(when)?))) {
                Some(value) => thresholds[digit][value as usize] += 1,
                None => (0..).zip(&mut counts[digit]).for_each(|(value, count)| {
                    *count += u32::from(share.fate(value) != Fate::Persisted);
                }),
            }
        }
        for (counts, thresholds) in counts.iter_mut().zip(thresholds) {
            let mut above = 0;
            for (count, threshold) in counts.iter_mut().zip(thresholds).rev() {
                *count += above;
                above += threshold;
            }
        }
        Self(counts)
    }

    pub fn at(&self, digit: usize, value: u32) -> u32 {
        self.0[digit][value as usize]
    }

    pub fn of(&self, mask: &[u32]) -> u32 {
        mask.iter().enumerate().map(|(digit, value)| self.at(digit, *value)).sum()
    }
}

impl Plan {
    /// The mask of a segment that the program itself was in after so many events.
    pub fn moment(&self, segment: &Segment, events: usize) -> Mask {
        let Digits { radices, operations, .. } = &*self.digits(segment);
        let conditions = operations.iter().flat_map(|it| it.conditions().map(move |when| (when, it.event < events)));
        let mut mask = vec![0; radices.len()];
        for Observation { digit, same } in Observation::of_conditions(radices, conditions) {
            mask[digit] = same.iter().position(|same| *same).expect("each digit has the value of every moment") as u32;
        }
        mask
    }

    /// The state that has the program's own image after so many events, with the index of its segment.
    pub fn state_after(&self, events: usize) -> (usize, Mask) {
        let segment = &self.segments[self.segments.partition_point(|segment| segment.cut < events)];
        let mask = self.moment(segment, events);
        if segment.leaves_out_last && mask == self.digits(segment).radices.all_persisted() {
            return (segment.index + 1, vec![0; self.digits(&self.segments[segment.index + 1]).radices.len()]);
        }
        (segment.index, mask)
    }

    /// Each moment at which a kill leaves something pending, as a count of events, with the state of this segment that
    /// has its image. Every such moment of the stream is in exactly one segment's list.
    pub fn kills(&self, segment: &Segment) -> Vec<(usize, Mask)> {
        let moments = |of: &Segment| {
            let first = of.index.checked_sub(1).map_or(0, |before| self.segments[before].cut + 1);
            let follows_change = |at: usize| {
                matches!(
                    self.stream.events[at - 1],
                    Event::Operation(_) | Event::Barrier(Barrier { scope: Scope::Failed(..), .. })
                )
            };
            let has_pending = |at: &usize| of.pending.first().is_some_and(|event| event < at);
            let moments = (first..=of.cut).filter(has_pending).filter(|at| *at == first || follows_change(*at));
            let last = of.leaves_out_last.then(|| self.digits(of).radices.all_persisted());
            let with_masks = moments.map(|at| (at, self.moment(of, at)));
            with_masks.partition::<Vec<_>, _>(|(_, mask)| Some(mask) != last.as_ref())
        };
        let left_out = segment.index.checked_sub(1).into_iter().flat_map(|before| moments(&self.segments[before]).1);
        let digits = self.digits(segment).radices.len();
        left_out.map(|(at, _)| (at, vec![0; digits])).chain(moments(segment).0).collect()
    }

    /// Masks whose image the program itself passed through.
    pub fn crash_free_masks(&self, segment: &Segment) -> Vec<Mask> {
        let Digits { radices, operations, .. } = &*self.digits(segment);
        let since = &self.stream.events[segment.pending.first().copied().unwrap_or(segment.cut)..segment.cut];
        let all_pending = since.iter().filter(|event| matches!(event, Event::Operation(_))).count() == operations.len()
            && !operations.iter().any(OperationDigits::is_partly_durable);
        std::iter::once(radices.all_persisted()).chain(all_pending.then(|| vec![0; radices.len()])).collect()
    }

    /// The states of a segment that the `ordered` model has too, as a cube for each number of
    /// names and attributes landed. None where the models do not differ.
    pub fn ordered_cubes(&self, segment: &Segment) -> Option<impl Iterator<Item = Cube>> {
        let digits = self.digits(segment);
        let links = digits.operations.iter().filter(|it| self.stream.operation(it.event).change.is_journaled());
        let links: Vec<_> = links.cloned().collect();
        let first = links.first().filter(|_| self.model.names == NameModel::Posix)?.event;
        let commits = self.stream.events[first..segment.cut].iter().filter_map(|event| match event {
            Event::Barrier(barrier) => Some(self.coverage(barrier).commits),
            _ => None,
        });
        let committed = commits.max().unwrap_or(0);
        let counts = links.partition_point(|pending| pending.event < committed)..=links.len();
        Some(counts.map(move |landed| {
            let fates =
                links.iter().enumerate().flat_map(|(at, it)| it.conditions().map(move |when| (when, at < landed)));
            Cube::of(&Observation::of_conditions(&digits.radices, fates))
        }))
    }
}
