//! State 0 of a segment may have been on disk, with nothing pending, while marks were given. If the commands read the
//! marks, it must also pass with each earlier set of them, and so must the recovery from it.

use super::SequelStep;
use super::runner::{ExecutionError, StateRunner};
use super::segment::{CommandSegment, passes, with_sequel};
use crate::model::{Leaf, Query};
use crate::search::{Evidence, NamedQuery};
use std::sync::atomic::Ordering;

/// How it fails with an earlier set.
pub(super) struct Earlier {
    pub leaf: Leaf,
    pub output: String,
    /// Set if it is the recovery that has a red state.
    pub sequel: Option<SequelStep>,
}

pub(super) fn asks_for_marks(queries: &[NamedQuery]) -> bool {
    queries.iter().any(|(query, _)| matches!(query, Query::Marks | Query::Everything))
}

impl CommandSegment {
    /// What takes the place of `latest`, which is state 0's leaf with the segment's own marks: the first red. If there is
    /// none, the first that is unjudged, unless that would hide a red or work that is still to do.
    pub(super) fn earlier(
        &self,
        latest: &Leaf,
        queries: &[NamedQuery],
        own: &mut StateRunner,
        evidence: &mut Evidence,
    ) -> Result<Option<Earlier>, ExecutionError> {
        let (judge, prepared) = (&self.judge, &self.prepared);
        let matters = *latest != Leaf::Open
            && self.course.sequel.is_none()
            && judge.reads_marks.load(Ordering::Relaxed)
            && asks_for_marks(queries);
        let (first, mut unjudged) = (vec![0; prepared.radices.len()], None);
        for marks in prepared.segment().earlier_marks().filter(|_| matters) {
            let file = judge.plan.stream.marks_file(marks);
            let mut runner = judge.runner(prepared.image(&first), &file, own.stop);
            let (cached, mut queries) = judge.recall_or_run(&self.course, &mut runner, marks)?;
            let leaf = judge.confirmed(&cached, marks, &mut runner)?;
            let recovery = match passes(latest) {
                true => self.after_power_cut((&first, marks), &leaf, &mut queries, &mut runner, evidence),
                false => Ok(None),
            };
            let (leaf, red) = with_sequel(&leaf, recovery)?;
            own.executions += runner.executions;
            evidence.add(&cached.evidence);
            if !passes(&leaf) {
                let (sequel, said) = red.map_or((None, cached.output.clone()), |red| (Some(red.step), red.output));
                let output = format!("This image was on disk before mark {} too, and then:\n{said}", marks + 1);
                if leaf.is_red() {
                    return Ok(Some(Earlier { leaf, output, sequel }));
                }
                unjudged.get_or_insert(Earlier { leaf, output, sequel });
            }
        }
        Ok(unjudged.filter(|_| passes(latest)))
    }
}
