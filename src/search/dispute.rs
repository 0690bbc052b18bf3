//! Two opinions on the same states: where they differ, and what stands if one is missing.

use crate::model::{Diagram, Leaf, Segment, decimal};

/// How a reason starts when a red did not repeat. Such states are not tried again, or enough tries would make them green.
pub const FLAKY: &str = "the judge is flaky";

pub fn is_flaky(leaf: &Leaf) -> bool {
    matches!(leaf, Leaf::Unjudged(reason) if reason.starts_with(FLAKY))
}

/// What a diagram says for good. A state on which a judge was flaky was red once, so that is a claim too.
pub fn claims(diagram: &Diagram) -> Diagram {
    diagram.mapped(|leaf| match leaf {
        Leaf::Judged(_) => leaf.clone(),
        _ if is_flaky(leaf) => Leaf::Unjudged(FLAKY.into()),
        _ => Leaf::Open,
    })
}

/// The first state on which the claims of two diagrams differ, and each one's claim, in words.
pub fn dispute(diagrams: [&Diagram; 2], segment: &Segment) -> Option<(String, [String; 2])> {
    let mask = claims(diagrams[0]).first_difference(&claims(diagrams[1]))?;
    let word = |diagram: &Diagram| match diagram.get(&mask).verdict() {
        Some(verdict) => format!("{} ({})", if verdict.is_red() { "red" } else { "green" }, verdict.recoveries[0]),
        None => "flaky".into(),
    };
    Some((decimal::grouped(&(diagrams[0].radices().offset(&mask) + &segment.first)), diagrams.map(word)))
}

/// Takes away each verdict on which a second opinion has none.
pub fn keep_cross_checked(verdicts: &mut Diagram, opinion: &Diagram) {
    verdicts.join(&opinion.mapped(|leaf| match leaf {
        Leaf::Judged(_) => Leaf::Open,
        _ if is_flaky(leaf) => leaf.clone(),
        Leaf::Unjudged(reason) => Leaf::Unjudged(format!("not cross-checked: {reason}")),
        Leaf::Open | Leaf::LeftOut => Leaf::Unjudged("not cross-checked: stopped first".into()),
    }));
}
