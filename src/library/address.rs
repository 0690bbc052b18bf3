//! The way to a state: the failed call and the crashes before it, and then its number.

use crate::model::{Mask, Plan};
use std::fmt;
use std::sync::Arc;

#[derive(Clone, Default)]
pub(super) struct Address {
    /// Each step is followed by a slash.
    pub steps: Arc<str>,
    /// With the index of its segment. It is numbered only when it is shown.
    pub state: Option<(Arc<Plan>, usize, Mask)>,
}

impl Address {
    /// The stream that follows this state's power cut, which may come after fewer marks than its segment has.
    pub fn after_power_cut(&self, earlier_marks: Option<usize>) -> Self {
        let marks = earlier_marks.map(|marks| format!("-mark-{marks}")).unwrap_or_default();
        Self { steps: format!("{self}{marks}/").into(), state: None }
    }

    pub fn after(&self, step: impl fmt::Display) -> Self {
        Self { steps: format!("{}{step}/", self.steps).into(), state: None }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((plan, index, mask)) = &self.state else { return f.write_str(self.steps.trim_end_matches('/')) };
        let segment = &plan.segments[*index];
        write!(f, "{}{}", self.steps, plan.digits(segment).radices.offset(mask) + &segment.first)
    }
}
