//! Joins the causes that the same code repeats into findings, and orders them.

use super::json::CauseName;
use crate::explain::causes::{Cause, CauseKind, Diagnosis};
use crate::inspect::breakage::failure;
use crate::model::{Digest, Event, Recovery};
use crate::search::VaryingRanges;
use crate::store::StoredStream;
use std::collections::BTreeMap;

/// The causes of one finding, by their indices.
pub(super) struct Group {
    key: Digest,
    pub id: String,
    pub causes: Vec<usize>,
    pub places: usize,
}

impl StoredStream {
    /// The worst is first.
    pub(super) fn groups(&self, diagnosis: &Diagnosis) -> Vec<Group> {
        let mut groups: Vec<Group> = Vec::new();
        // The latest run of red states that the program passes through, and how far it reaches.
        let mut passing: Option<(Digest, usize)> = None;
        for (at, Cause { kind, example, .. }) in diagnosis.causes.iter().enumerate() {
            let overtaken = match kind {
                CauseKind::Overtaken { missing, .. } if self.origin.is_program() => Some(self.shape(*missing)),
                _ => None,
            };
            let breakage = match example.verdict.recoveries[0] {
                Recovery::Commands { check, .. } => Some((example.verdict.bits, check)),
                Recovery::Shader { .. } => Some((example.verdict.bits, None)),
                _ => None,
            };
            let last = example.crash_after.map(|event| self.shape(event));
            let mut key = Digest::of(&(cause(kind), last, overtaken, breakage));
            let mut is_new_place = true;
            if self.origin.guest_facts().is_some() {
                // Blocks say nothing of the code behind them, and every timing repeats the others.
                let kind = (!self.is_left_on_disk(example)).then(|| cause(kind));
                (key, is_new_place) = (Digest::of(&(kind, example.verdict.bits, breakage)), false);
            } else if let CauseKind::CrashFree { operations, opens, until, .. } = kind {
                let goes_on = passing.filter(|(_, reach)| !opens && self.nothing_between(*reach, example.crash_after));
                (key, is_new_place) = goes_on.map_or((key, true), |(key, _)| (key, false));
                let reach = operations.last().copied().or(example.crash_after).unwrap_or(0);
                passing = until.is_none().then_some((key, reach));
            }
            match groups.iter_mut().find(|group| group.key == key) {
                Some(group) => {
                    group.causes.push(at);
                    group.places += usize::from(is_new_place);
                }
                None => groups.push(Group { key, id: String::new(), causes: vec![at], places: 1 }),
            }
        }
        groups.sort_by_key(|group| diagnosis.causes[group.causes[0]].example.crash_after);
        let names = VaryingRanges::new(&self.plan.stream);
        let mut taken = BTreeMap::<_, usize>::new();
        for group in &mut groups {
            let id = self.id(group.causes.iter().map(|at| &diagnosis.causes[*at]), &names);
            let count = taken.entry(id.clone()).or_default();
            *count += 1;
            group.id = if *count > 1 { format!("{id}-{count}") } else { id };
        }
        groups.sort_by_key(|group| self.mildness(&diagnosis.causes[group.causes[0]]));
        groups
    }

    fn nothing_between(&self, event: usize, later: Option<usize>) -> bool {
        (event + 1..=later.unwrap_or(0)).all(|at| !matches!(self.plan.stream.events[at], Event::Operation(_)))
    }

    /// Damage is worse than an older version that is whole, and what a kill shows is worse than what needs a power cut.
    fn mildness(&self, Cause { kind, example, .. }: &Cause) -> (bool, bool) {
        let is_only_lost = matches!(example.verdict.recoveries[0], Recovery::Commands { check, version: Some(_), .. }
            if failure(check).is_none());
        (is_only_lost, cause(kind) != CauseName::CrashFree)
    }
}

pub(super) fn cause(kind: &CauseKind) -> CauseName {
    match kind {
        CauseKind::CrashFree { .. } => CauseName::CrashFree,
        CauseKind::Torn(_) => CauseName::TornWrite,
        CauseKind::Discard(_) => CauseName::Discard,
        CauseKind::Abandoned(_) => CauseName::FailedSync,
        CauseKind::Overtaken { .. } => CauseName::MissingBarrier,
    }
}
