//! A segment made ready for judging: its digits, and the image under any mask.

use super::diagram::{Diagram, Leaf};
use super::effect::{Action, Effect, SizeDigit, When};
use super::history::Growth;
use super::image::Image;
use super::mask::Radices;
use super::plan::{Plan, Segment};
use super::stream::Event;
use rustc_hash::FxHashSet;
use std::sync::Arc;

#[derive(Debug)]
pub struct PreparedSegment {
    pub plan: Arc<Plan>,
    index: usize,
    pub radices: Radices,
    /// What every state starts from.
    pub start: Image,
    /// What follows `start`, in issue order: the pending operations, and the durable ones that
    /// came after a pending one on the same inode.
    pub effects: Vec<Effect>,
    /// These come last.
    pub sizes: Vec<SizeDigit>,
}

impl PreparedSegment {
    pub fn new(plan: Arc<Plan>, index: usize) -> Self {
        let segment = &plan.segments[index];
        let digits = plan.digits(segment);
        let from = segment.pending.first().copied().unwrap_or(segment.cut);
        let mut start = plan.crash_free(from);
        let (mut effects, mut unsettled) = (Vec::new(), FxHashSet::default());
        let mut waiting = digits.operations.iter().peekable();
        let growth = &plan.history.growth[..plan.history.growth.partition_point(|it| it.barrier < segment.cut)];
        let mut growth: Vec<_> = growth.iter().rev().take_while(|it| it.barrier > from).collect();
        for at in from..segment.cut {
            let grown = growth.extract_if(.., |it| it.called_after == at);
            let grow = |it: &Growth| Effect { when: When::Always, file: it.file, action: Action::Grow(it.size) };
            let mut own: Vec<_> = grown.map(grow).collect();
            if let Event::Operation(operation) = &plan.stream.events[at] {
                let pending = waiting.next_if(|pending| pending.event == at);
                own.extend(pending.map_or_else(|| operation.effects(), |pending| pending.effects(operation)));
            }
            for effect in own {
                if effect.when.digit().is_some() || unsettled.contains(&effect.file) {
                    unsettled.insert(effect.file);
                    effects.push(effect);
                } else {
                    start.apply(effect.file, &effect.action);
                }
            }
        }
        Self { radices: digits.radices.clone(), sizes: digits.sizes.clone(), plan, index, start, effects }
    }

    pub fn segment(&self) -> &Segment {
        &self.plan.segments[self.index]
    }

    pub fn image(&self, mask: &[u32]) -> Image {
        let mut image = self.start.clone();
        for effect in self.effects.iter().filter(|effect| effect.when.holds(mask)) {
            image.apply(effect.file, &effect.action);
        }
        self.sizes.iter().for_each(|it| image.apply(it.file, &Action::Resize(it.sizes[mask[it.digit] as usize])));
        image
    }
}

impl Plan {
    /// A segment's diagram before any judging.
    pub fn blank_diagram(&self, segment: &Segment) -> Diagram {
        let radices = &self.digits(segment).radices;
        if segment.leaves_out_last {
            Diagram::of_state(radices, &radices.all_persisted(), Leaf::LeftOut)
        } else {
            Diagram::new(radices)
        }
    }
}
