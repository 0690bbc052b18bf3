//! Finds a check that passes over the failure of one of its own programs, as `gzip -t f | cat` does.

use super::runner::Execution;
use crate::model::Digest;
use crate::search::Note;
use std::collections::BTreeSet;

/// What the programs of the check and the dump do with no crash.
#[derive(Default)]
pub(super) struct CrashFreeBehaviour {
    /// Those that only succeed on the final image.
    succeed: BTreeSet<String>,
    /// The courses of the crash-free executions. A check may well try the new contents, fail, and try the old.
    usual: BTreeSet<Digest>,
}

fn programs(execution: &Execution, failed: bool) -> BTreeSet<String> {
    let is_judged = |command: usize| execution.steps.get(command).is_some_and(|(step, _)| !step.is_recovery());
    let ended = execution.read_set.ended.iter().filter(|it| it.failed == failed && is_judged(it.command));
    ended.map(|it| it.name.clone()).collect()
}

/// What it asked, what it printed, and which programs failed.
pub(super) fn fingerprint(execution: &Execution) -> Digest {
    let asked: BTreeSet<_> = execution.read_set.queries.iter().map(|(query, _)| format!("{query:?}")).collect();
    Digest::of(&(asked, execution.transcript(), programs(execution, true)))
}

impl CrashFreeBehaviour {
    pub fn new(end: &Execution, usual: BTreeSet<Digest>) -> Self {
        Self { succeed: &programs(end, false) - &programs(end, true), usual }
    }

    /// A sentence for each program whose failure is worth telling, should the state pass.
    pub fn suspicions(&self, execution: &Execution) -> BTreeSet<Note> {
        let failed = &programs(execution, true) & &self.succeed;
        let is_unusual = !failed.is_empty() && !self.usual.contains(&fingerprint(execution));
        let sentence =
            |name| Note::HiddenFailure(format!("{name:?} succeeds with no crash, and fails on states that passed"));
        failed.into_iter().filter(|_| is_unusual).map(sentence).collect()
    }
}
