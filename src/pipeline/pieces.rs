//! Cuts an open segment into pieces for an executor, and folds their findings in.

use super::piece::{Piece, PieceError, PieceResult, SLICE};
use crate::model::{Block, Cube, Diagram, Leaf, Segment};
use crate::search::{FLAKY, JudgeError, Order, Region, SegmentSearch, Span, WorkUnit, claims, dispute, keep_output};
use std::sync::Arc;

/// How many states a range has. It grows until the quickest worker needs half a slice for one.
pub struct RangeSize(u32);

impl Default for RangeSize {
    fn default() -> Self {
        Self(256)
    }
}

/// A piece that is out.
pub struct PieceOut {
    pub piece: Arc<Piece>,
    extent: Extent,
}

enum Extent {
    Range(Block),
    Subtree(Region),
    Segment,
}

pub fn next_piece(search: &mut SegmentSearch, segment: usize, unit: WorkUnit, size: &RangeSize) -> Option<PieceOut> {
    let radices = search.diagram.radices();
    let (inside, extent) = match &mut search.order {
        Order::Classes(frontier) => {
            let (_, part) = frontier.next_at_its_depth(&search.diagram)?;
            (Diagram::of_cube(radices, &part.cube(), Leaf::LeftOut), Extent::Subtree(part))
        }
        Order::Ranges(spans) => {
            let (block, rest) = spans.pop()?.split(&search.diagram, size.0)?;
            if unit == WorkUnit::Segment {
                (Diagram::of_cube(radices, &Cube::default(), Leaf::LeftOut), Extent::Segment)
            } else {
                spans.extend(rest);
                (Diagram::of_block(radices, &block, |diagram| diagram.leaf(Leaf::LeftOut)), Extent::Range(block))
            }
        }
    };
    let mut wanted = inside.mapped(|leaf| if *leaf == Leaf::Open { Leaf::LeftOut } else { Leaf::Open });
    wanted.fill(&search.diagram);
    let wanted = wanted.mapped(|leaf| if *leaf == Leaf::Open { Leaf::Open } else { Leaf::LeftOut });
    let block_states = if let Extent::Range(block) = &extent { block.states } else { 1 };
    search.in_flight += 1;
    Some(PieceOut { piece: Arc::new(Piece { segment, wanted, block_states }), extent })
}

/// Takes in what became of a piece, and returns whether it has a red state.
pub fn take_piece(
    search: &mut SegmentSearch,
    PieceOut { piece, extent }: PieceOut,
    result: Result<PieceResult, PieceError>,
    size: &mut RangeSize,
) -> Result<bool, JudgeError> {
    search.in_flight -= 1;
    let found = match result {
        Ok(found) => found,
        Err(PieceError::Fatal(problem)) => return Err(JudgeError::Fatal(problem)),
        Err(failure) => {
            let is_lost = |leaf: &Leaf| *leaf == Leaf::Open || matches!(failure, PieceError::Segment(_));
            let leaf = |leaf: &Leaf| if is_lost(leaf) { Leaf::Unjudged(failure.to_string()) } else { Leaf::Open };
            search.diagram.fill(&piece.wanted.mapped(leaf));
            return Ok(false);
        }
    };
    search.diagram.fill(&found.verdicts);
    search.evidence.add(&found.evidence);
    search.counts.executions += found.executions;
    found.outputs.into_iter().for_each(|output| keep_output(&mut search.outputs, Some(output)));
    match (&mut search.order, extent) {
        (Order::Classes(frontier), Extent::Subtree(part)) => {
            search.counts.classes += found.classes;
            frontier.count(found.classes.saturating_sub(1));
            search.counts.add_branches(frontier.split(part, &found.observations), &found.causes);
        }
        (Order::Ranges(spans), Extent::Range(block)) => {
            let growth = SLICE.as_secs_f64() / 2.0 / found.seconds;
            size.0 = size.0.max((f64::from(block.states) * growth.min(8.0)) as u32);
            spans.extend(Span::rest_of(block, &search.diagram));
        }
        _ => {}
    }
    Ok(found.verdicts.leaves().any(Leaf::is_red))
}

/// Holds a second result to the first. States on which they differ lose their verdict for good.
pub fn compare(search: &mut SegmentSearch, verdicts: &Diagram, segment: &Segment) -> Result<(), JudgeError> {
    let Some((state, [first, second])) = dispute([&search.diagram, verdicts], segment) else { return Ok(()) };
    search.diagram.withdraw(&claims(verdicts), &format!("{FLAKY}: workers gave two different verdicts"));
    Err(JudgeError::Fatal(format!("workers gave state {state} two different verdicts: {first}, and then {second}")))
}
