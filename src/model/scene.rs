//! A segment made ready for judging: its digits, and the image under any mask.

use super::{
    Diagram, Effect, Event, Image, Landing, Leaf, Plan, Radices, Segment,
    digits::{self, When},
};
use rustc_hash::FxHashSet;
use std::sync::Arc;

#[derive(Debug)]
pub struct Scene {
    pub plan: Arc<Plan>,
    index: usize,
    pub radices: Radices,
    /// One for each pending operation, in issue order.
    pub landings: Vec<Landing>,
    /// What every state starts from.
    pub start: Image,
    /// What follows `start`, in issue order: the pending operations, and the durable ones that
    /// came after a pending one on the same inode.
    pub effects: Vec<Effect>,
}

impl Scene {
    pub fn new(plan: Arc<Plan>, index: usize) -> Self {
        let segment = &plan.segments[index];
        let (radices, landings) = plan.digits(&segment.pending);
        let from = segment.pending.first().copied().unwrap_or(segment.cut);
        let mut start = plan.crash_free(from);
        let (mut effects, mut unsettled) = (Vec::new(), FxHashSet::default());
        let mut waiting = landings.iter().peekable();
        for at in from..segment.cut {
            let Event::Operation(operation) = &plan.stream.events[at] else { continue };
            let own = match waiting.next_if(|landing| landing.event == at) {
                Some(landing) => landing.effects(plan.model, &operation.change),
                None => digits::whole(&operation.change, When::Always),
            };
            for effect in own {
                if effect.when.digit().is_some() || unsettled.contains(&effect.file) {
                    unsettled.insert(effect.file);
                    effects.push(effect);
                } else {
                    start.apply(effect.file, &effect.action);
                }
            }
        }
        Self { plan, index, radices, landings, start, effects }
    }

    pub fn segment(&self) -> &Segment {
        &self.plan.segments[self.index]
    }

    pub fn image(&self, mask: &[u32]) -> Image {
        let mut image = self.start.clone();
        for effect in self.effects.iter().filter(|effect| effect.when.holds(mask)) {
            image.apply(effect.file, &effect.action);
        }
        image
    }
}

impl Plan {
    /// A segment's diagram before any judging.
    pub fn blank_diagram(&self, segment: &Segment) -> Diagram {
        let radices = self.digits(&segment.pending).0;
        if segment.leaves_out_last {
            Diagram::of_state(&radices, &radices.all_persisted(), Leaf::LeftOut)
        } else {
            Diagram::new(&radices)
        }
    }
}
