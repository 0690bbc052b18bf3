//! Cuts an open segment into pieces for an executor, and folds their findings in.

use super::{
    frontier::Part,
    piece::{Failure, Findings, Piece, SLICE},
    segment::{OpenSegment, Search, count_branches, keep_output},
};
use crate::judge::{FLAKY, Grain, JudgeError, claims, dispute};
use crate::model::{Block, Cube, Diagram, Leaf, Mask, Segment};
use crate::store::Effort;
use std::sync::Arc;

/// How many states a range has. It grows until the quickest worker needs half a slice for one.
pub struct RangeSize(u32);

impl Default for RangeSize {
    fn default() -> Self {
        Self(256)
    }
}

/// States that are in no piece yet: from a mask on, for as long as only its lowest digits change.
pub struct Span {
    cursor: Mask,
    free_digits: usize,
    most_states: u32,
}

impl Span {
    pub fn whole(digits: usize) -> Self {
        Self { cursor: vec![0; digits], free_digits: digits, most_states: u32::MAX }
    }

    fn holds(&self, mask: &[u32]) -> bool {
        mask[self.free_digits..] == self.cursor[self.free_digits..]
    }

    /// The next range with an open state, and what follows it.
    fn split(self, diagram: &Diagram, size: &RangeSize) -> Option<(Block, Option<Self>)> {
        let radices = diagram.radices();
        let mask = diagram.next(&self.cursor, |leaf| *leaf == Leaf::Open).filter(|mask| self.holds(mask))?;
        let mut block = radices.block_around(mask.clone(), size.0.min(self.most_states));
        // Ranges grow, and a larger one must not reach back into those that are out.
        while block.first.iter().rev().lt(self.cursor.iter().rev()) {
            block = radices.block_around(mask.clone(), block.states - 1);
        }
        let mut cursor = block.first.clone();
        let goes_on = radices.step(&mut cursor, block.free_digits) && self.holds(&cursor);
        Some((block, goes_on.then_some(Self { cursor, ..self })))
    }
}

/// A piece that is out.
pub struct Handed {
    pub piece: Arc<Piece>,
    extent: Extent,
}

enum Extent {
    Range(Block),
    Subtree(Part),
    Segment,
}

impl OpenSegment {
    pub fn next_piece(&mut self, segment: usize, grain: Grain, size: &RangeSize) -> Option<Handed> {
        let radices = self.diagram.radices();
        let (inside, extent) = match &mut self.search {
            Search::Classes(frontier) => {
                let (_, part) = frontier.next(&self.diagram)?;
                (Diagram::of_cube(radices, &part.cube(), Leaf::LeftOut), Extent::Subtree(part))
            }
            Search::Spans(spans) => {
                let (block, rest) = spans.pop()?.split(&self.diagram, size)?;
                if grain == Grain::Segment {
                    (Diagram::of_cube(radices, &Cube::default(), Leaf::LeftOut), Extent::Segment)
                } else {
                    spans.extend(rest);
                    (Diagram::of_block(radices, &block, |diagram| diagram.leaf(Leaf::LeftOut)), Extent::Range(block))
                }
            }
            Search::Blocks(_) => unreachable!("a job with an executor is searched by spans"),
        };
        let mut wanted = inside.mapped(|leaf| if *leaf == Leaf::Open { Leaf::LeftOut } else { Leaf::Open });
        wanted.fill(&self.diagram);
        let wanted = wanted.mapped(|leaf| if *leaf == Leaf::Open { Leaf::Open } else { Leaf::LeftOut });
        let block_states = if let Extent::Range(block) = &extent { block.states } else { 1 };
        self.in_flight += 1;
        Some(Handed { piece: Arc::new(Piece { segment, wanted, block_states }), extent })
    }

    /// Takes in what became of a piece, and returns whether it has a red state.
    pub fn take_piece(
        &mut self,
        Handed { piece, extent }: Handed,
        result: Result<Findings, Failure>,
        size: &mut RangeSize,
        effort: &mut Effort,
    ) -> Result<bool, JudgeError> {
        self.in_flight -= 1;
        self.dirty = true;
        let found = match result {
            Ok(found) => found,
            Err(Failure::Fatal(problem)) => return Err(JudgeError::Fatal(problem)),
            Err(failure) => {
                let is_lost = |leaf: &Leaf| *leaf == Leaf::Open || matches!(failure, Failure::Segment(_));
                let leaf = |leaf: &Leaf| if is_lost(leaf) { Leaf::Unjudged(failure.to_string()) } else { Leaf::Open };
                self.diagram.fill(&piece.wanted.mapped(leaf));
                return Ok(false);
            }
        };
        self.diagram.fill(&found.verdicts);
        self.evidence.add(&found.evidence);
        effort.executions += found.executions;
        found.outputs.into_iter().for_each(|output| keep_output(&mut self.outputs, Some(output)));
        match (&mut self.search, extent) {
            (Search::Classes(frontier), Extent::Subtree(part)) => {
                effort.classes += found.classes;
                frontier.count(found.classes.saturating_sub(1));
                count_branches(effort, frontier.split(part, &found.observations), &found.causes);
            }
            (Search::Spans(spans), Extent::Range(Block { first, free_digits, states })) => {
                let growth = SLICE.as_secs_f64() / 2.0 / found.seconds;
                size.0 = size.0.max((f64::from(states) * growth.min(8.0)) as u32);
                let rest = Span { cursor: first, free_digits, most_states: (states / 4).max(1) };
                let open = self.diagram.next(&rest.cursor, |leaf| *leaf == Leaf::Open);
                spans.extend(open.is_some_and(|mask| rest.holds(&mask)).then_some(rest));
            }
            _ => {}
        }
        Ok(found.verdicts.leaves().any(Leaf::is_red))
    }

    /// Holds a second result to the first. States on which they differ lose their verdict for good.
    pub fn compare(&mut self, verdicts: &Diagram, segment: &Segment) -> Result<(), JudgeError> {
        let Some((state, [first, second])) = dispute([&self.diagram, verdicts], segment) else { return Ok(()) };
        self.diagram.withdraw(&claims(verdicts), &format!("{FLAKY}: workers gave two different verdicts"));
        self.dirty = true;
        Err(JudgeError::Fatal(format!("workers gave state {state} two different verdicts: {first}, and then {second}")))
    }
}
