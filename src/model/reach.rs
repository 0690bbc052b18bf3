//! Which of a segment's states are of a special kind: few writes missing, no crash at all, or
//! possible on a file system that orders its names.

use super::{Change, Cube, Event, Landing, Mask, NameModel, Observation, Plan, Radices, Scope, Segment};

/// How many operations each value of each digit leaves short of persisted. Under `sectors` it counts sectors.
#[derive(Clone, Debug)]
pub struct Missing(pub Vec<Vec<u32>>);

impl Missing {
    pub fn new(radices: &Radices, landings: &[Landing]) -> Self {
        let mut counts: Vec<_> = radices.iter().map(|radix| vec![0; *radix as usize]).collect();
        for landing in landings {
            for digit in landing.digits.clone() {
                counts[digit][..landing.persisted(digit) as usize].iter_mut().for_each(|count| *count += 1);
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
    /// Masks whose image the program itself passed through.
    pub fn crash_free_masks(&self, segment: &Segment) -> Vec<Mask> {
        let radices = self.digits(&segment.pending).0;
        let since = &self.stream.events[segment.pending.first().copied().unwrap_or(segment.cut)..segment.cut];
        let all_pending =
            since.iter().filter(|event| matches!(event, Event::Operation(_))).count() == segment.pending.len();
        std::iter::once(radices.all_persisted()).chain(all_pending.then(|| vec![0; radices.len()])).collect()
    }

    /// The states of a segment that the `ordered` model has too, as a cube for each number of
    /// names landed. None where the models do not differ.
    pub fn ordered_cubes(&self, segment: &Segment) -> Option<impl Iterator<Item = Cube>> {
        let (radices, mut names) = self.digits(&segment.pending);
        names.retain(|landing| matches!(self.stream.operation(landing.event).change, Change::Names { .. }));
        let first = names.first().filter(|_| self.model.names == NameModel::Posix)?.event;
        let syncs = self.stream.events[first..segment.cut].iter().filter_map(|event| match event {
            Event::Barrier(barrier) if !matches!(barrier.scope, Scope::Operation(_)) => Some(barrier.called_after),
            _ => None,
        });
        let committed = syncs.max().unwrap_or(0);
        let counts = names.partition_point(|landing| landing.event < committed)..=names.len();
        Some(counts.map(move |landed| {
            let fate = |(at, landing): (usize, &Landing)| {
                let digit = landing.digits.start;
                Observation::new(&radices, digit, |value| (value >= landing.persisted(digit)) == (at < landed))
            };
            Cube::of(&names.iter().enumerate().map(fate).collect::<Vec<_>>())
        }))
    }
}
