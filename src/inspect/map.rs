//! A segment's states as a grid of cells, each of which opens into a grid of its own.

use super::counts::ColourCounts;
use crate::model::{Count, Diagram, Radices};
use crate::store::StoredStream;
use anyhow::Result;
use num_integer::Integer;
use num_traits::ToPrimitive;
use std::ops::Range;

/// The largest grid, which fits a terminal of 80 by 24.
const COLUMNS: usize = 64;
const ROWS: usize = 8;

#[derive(Clone, Debug)]
pub struct StateMap {
    /// How many times a cell was opened to get here.
    pub depth: usize,
    pub columns: usize,
    /// In number order, row by row.
    pub cells: Vec<MapCell>,
    pub whole: ColourCounts,
}

#[derive(Clone, Debug)]
pub struct MapCell {
    pub states: Range<Count>,
    pub split: ColourCounts,
}

impl StoredStream {
    /// The map of a state's segment, zoomed towards that state `depth` times or until a cell is one state.
    pub fn state_map(&self, state: &Count, depth: usize) -> Result<StateMap> {
        let segment = self.locate(state)?;
        let states = segment.first.clone()..&segment.first + &segment.states;
        Ok(StateMap::of(&self.diagram(segment)?, states, state, depth))
    }
}

impl StateMap {
    /// `states` are the numbers of the diagram's states, and hold `towards`.
    pub fn of(diagram: &Diagram, states: Range<Count>, towards: &Count, most_depth: usize) -> Self {
        let places = places(diagram.radices());
        let mut shown = Count::ZERO..&states.end - &states.start;
        let mut depth = 0;
        let (size, columns) = loop {
            let (size, columns) = grid(&places, &(&shown.end - &shown.start));
            if depth == most_depth || size == Count::ONE {
                break (size, columns);
            }
            shown.start += (towards - &states.start - &shown.start) / &size * &size;
            shown.end = shown.end.min(&shown.start + size);
            depth += 1;
        };
        let starts = std::iter::successors(Some(shown.start), |start| Some(start + &size));
        let edges: Vec<_> = starts.take_while(|start| *start < shown.end).chain([shown.end.clone()]).collect();
        let before = ColourCounts::each(|wanted| diagram.counts_before(&edges, wanted));
        let cell = |at: usize| MapCell {
            states: &states.start + &edges[at - 1]..&states.start + &edges[at],
            split: before[at].without(&before[at - 1]),
        };
        let whole = before[edges.len() - 1].without(&before[0]);
        Self { depth, columns, cells: (1..edges.len()).map(cell).collect(), whole }
    }

    pub fn cell_of(&self, state: &Count) -> Option<usize> {
        self.cells.iter().position(|cell| cell.states.contains(state))
    }

    /// Whether each cell is one state.
    pub fn is_finest(&self) -> bool {
        self.cells.iter().all(|cell| cell.split.states() == Count::ONE)
    }
}

/// What a step of each digit is worth.
fn places(radices: &Radices) -> Vec<Count> {
    let worth = |place: &mut Count, radix: &u32| Some(std::mem::replace(place, &*place * radix));
    radices.iter().scan(Count::ONE, worth).collect()
}

/// The states in a cell, and the cells in a row. Both are whole digits where that fits, so that an
/// operation that decides the verdict shows as stripes.
fn grid(places: &[Count], states: &Count) -> (Count, usize) {
    let places = &places[..places.partition_point(|place| place < states)];
    let cells = |size: &Count| states.div_ceil(size).to_usize().unwrap_or(usize::MAX);
    let aligned = |digit: usize| {
        let size = &places[digit];
        let widths = places[digit..].iter().map(|place| (place / size).to_usize().unwrap_or(usize::MAX));
        let columns = widths.chain([cells(size)]).take_while(|width| *width <= COLUMNS).last()?;
        (cells(size).div_ceil(columns) <= ROWS).then(|| (size.clone(), columns))
    };
    let few_enough = (0..places.len()).rev().take_while(|digit| cells(&places[*digit]) <= COLUMNS * ROWS);
    few_enough.filter_map(aligned).last().unwrap_or_else(|| {
        let size = states.div_ceil(&(COLUMNS * ROWS).into());
        let columns = cells(&size).min(COLUMNS);
        (size, columns)
    })
}
