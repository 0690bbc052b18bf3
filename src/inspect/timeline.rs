//! A stream's events in order, with a row for each segment at its cut.

use super::lanes::{Lanes, MissingSync};
use super::window::Window;
use crate::model::{Conclusion, Count, Fate, Segment};
use crate::record::{Describer, EventKind};
use crate::store::StoredStream;
use anyhow::Result;

#[derive(Clone, Debug)]
pub struct EventList {
    pub rows: Window<Moment>,
    /// Of the events in `rows`.
    pub lanes: Lanes,
    /// The row of the state's own segment.
    pub crash: usize,
    /// Every segment's row and conclusion.
    pub segments: Vec<(usize, Conclusion)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Moment {
    /// `fate` is what became of it, if it is pending in the state.
    Event { event: usize, kind: EventKind, text: String, fate: Option<Fate> },
    /// The crash point of the segment with this index.
    Cut(usize),
}

impl EventList {
    /// The first segment whose crash comes at or after a row.
    pub fn segment_at(&self, row: usize) -> usize {
        self.segments.partition_point(|(cut, _)| *cut < row)
    }
}

impl StoredStream {
    /// The rows around `row`, or else around the state's segment. For a red state, around the last event before its crash.
    pub fn timeline(&self, state: &Count, row: Option<usize>, missing: &[MissingSync]) -> Result<EventList> {
        let (own, diagram, mask) = self.look_up(state)?;
        let is_red = diagram.get(&mask).is_red();
        let (segments, events) = (&self.plan.segments, &self.plan.stream.events);
        let digits = self.plan.digits(own);
        let row_of = |segment: &Segment| segment.cut + segment.index;
        let mut describer = Describer::of(self);
        let moment = |row: usize| match segments.binary_search_by_key(&row, row_of) {
            Ok(index) => Moment::Cut(index),
            Err(cuts) => {
                let event = row - cuts;
                let fate = own.pending.binary_search(&event).ok().map(|at| digits.operations[at].fate(&mask));
                let (kind, text) = describer.describe(event);
                Moment::Event { event, kind, text, fate }
            }
        };
        let crash = row_of(own);
        let length = events.len() + segments.len();
        let conclusions = self.status.tallies.iter().map(|tally| tally.totals.conclusion());
        let last_event = self.plan.crash_point(own, &mask).checked_sub(1).filter(|_| is_red);
        let last_row = last_event.map(|event| event + segments.partition_point(|segment| segment.cut <= event));
        let rows = Window::around(row.or(last_row).unwrap_or(crash), length, |rows| rows.map(moment).collect());
        let shown =
            rows.rows.iter().filter_map(|row| if let Moment::Event { event, .. } = row { Some(*event) } else { None });
        Ok(EventList {
            lanes: self.lanes(state, &Vec::from_iter(shown), missing)?,
            rows,
            segments: segments.iter().map(row_of).zip(conclusions).collect(),
            crash,
        })
    }
}

impl<'a> Describer<'a> {
    pub fn of(opened: &'a StoredStream) -> Self {
        Self::new(&opened.plan.stream, if opened.status.entry.is_program { "sync" } else { "flush" })
    }
}
