//! One of several shares of a stream's states, for machines that never talk to each other.
//!
//! A share follows from the plan alone, so the shares are disjoint and leave nothing out.

use crate::model::{Block, BoundedStates, Count, Cube, Diagram, Leaf, Plan, Radices};
use crate::search::WorkUnit;
use crate::store::Shard;

/// The reason of the states that a shard leaves alone.
const ELSEWHERE: &str = "in another shard";

/// A segment goes whole to one shard, unless it is more than one in this many of a shard's states.
/// Cutting has a price: a class that crosses a cut is run on both sides.
const WHOLE_UP_TO: u32 = 16;

pub struct ShardStates {
    shard: Shard,
    /// Each segment's place by size. Shards take turns in this order.
    ranks: Vec<usize>,
    /// None if the judge takes only whole segments.
    most_whole: Option<Count>,
}

impl ShardStates {
    pub fn new(shard: Shard, plan: &Plan, unit: WorkUnit) -> Self {
        let mut by_size: Vec<_> = plan.segments.iter().collect();
        by_size.sort_by_key(|segment| &segment.states);
        let mut ranks = vec![0; by_size.len()];
        by_size.iter().enumerate().for_each(|(rank, segment)| ranks[segment.index] = rank);
        Self { shard, ranks, most_whole: (unit != WorkUnit::Segment).then(|| &plan.states / shard.count / WHOLE_UP_TO) }
    }

    /// Open for this shard's states of a segment, and unjudged for the others.
    pub fn fence(&self, plan: &Plan, index: usize, radices: &Radices) -> Diagram {
        let states = &plan.segments[index].states;
        let count = self.shard.count as usize;
        let turn = (self.ranks[index] + self.shard.index as usize) % count;
        let (from, to) = if self.most_whole.as_ref().is_some_and(|most| states > most) {
            (states * turn / count, states * (turn + 1) / count)
        } else {
            (Count::ZERO, if turn == 0 { states.clone() } else { Count::ZERO })
        };
        let elsewhere = || Leaf::Unjudged(ELSEWHERE.into());
        let mut fence = cut(radices, &from, elsewhere(), Leaf::Open);
        fence.fill(&cut(radices, &to, Leaf::Open, elsewhere()));
        fence
    }
}

/// Whether each of these states has a verdict, or is another shard's.
pub fn has_judged_its_share(states: &BoundedStates, diagram: &Diagram) -> bool {
    let is_owed = |leaf: &Leaf| *leaf == Leaf::Open || matches!(leaf, Leaf::Unjudged(why) if why != ELSEWHERE);
    states.find(diagram, &Cube::default(), is_owed).is_none()
}

/// One leaf for the masks before an offset, and another for the rest.
fn cut(radices: &Radices, offset: &Count, before: Leaf, rest: Leaf) -> Diagram {
    let whole = Block { first: Vec::new(), free_digits: radices.len(), states: 0 };
    Diagram::of_block(radices, &whole, |diagram| {
        let (before, rest) = (diagram.leaf(before), diagram.leaf(rest));
        if *offset >= radices.product() {
            return before;
        }
        radices.mask(offset).into_iter().enumerate().fold(rest, |equal, (digit, at)| {
            let child = |value| if value == at { equal } else { [rest, before][usize::from(value < at)] };
            diagram.fold(digit, (0..radices[digit]).map(child).collect())
        })
    })
}
