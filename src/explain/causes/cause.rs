//! One reason for red, and the states that it accounts for.

use super::fix::Fix;
use super::pending::{PendingOperations, WantedFate};
use super::states::States;
use crate::model::{Count, Diagram, Exit, Fate, Mask, OperationDigits, Recovery, Verdict};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug)]
pub struct Cause {
    pub kind: CauseKind,
    /// The red states that it accounts for, and no earlier cause does.
    pub red: Count,
    /// How many of those states have each red bit.
    pub by_bit: BTreeMap<usize, Count>,
    /// Each way in which recovery, check and dump ended on them.
    pub exits: BTreeSet<[Option<Exit>; 3]>,
    /// One at its earliest crash point, with the fewest operations missing.
    pub example: Example,
}

#[derive(Clone, Debug)]
pub enum CauseKind {
    /// The program itself passes through red states, part way through these operations.
    CrashFree {
        segment: usize,
        operations: Vec<usize>,
        /// Whether the state before the first of them lies outside the run, and whether that after the last does.
        opens: bool,
        closes: bool,
        /// The operation after which its state is known to be green again.
        until: Option<usize>,
    },
    /// This write is red when torn, though all before it landed.
    Torn(usize),
    /// The state is red because this discard left old bytes, which no barrier prevents.
    Discard(usize),
    /// The state is red because this write is missing, which a failed sync has given up on.
    Abandoned(usize),
    /// An operation or a mark overtakes the operation `missing`, which this barrier would prevent.
    Overtaken { missing: usize, fix: Fix },
}

/// A red state, told by the operations that matter.
#[derive(Clone, Debug)]
pub struct Example {
    pub segment: usize,
    pub mask: Mask,
    pub state: Count,
    pub verdict: Verdict,
    /// The last operation or mark before the crash.
    pub crash_after: Option<usize>,
    /// The operations before the crash that are not persisted, but for those that follow another in a chain.
    pub missing: Vec<usize>,
    /// The persisted operations without any one of which the state is green.
    pub landed: Vec<usize>,
}

impl Cause {
    /// The operation that is to blame. Where nothing is lost, the last event before the crash.
    pub fn culprit(&self) -> Option<usize> {
        match self.kind {
            CauseKind::CrashFree { .. } => self.example.crash_after,
            CauseKind::Torn(event)
            | CauseKind::Discard(event)
            | CauseKind::Abandoned(event)
            | CauseKind::Overtaken { missing: event, .. } => Some(event),
        }
    }

    pub(super) fn count(&mut self, verdict: &Verdict, states: &Count) {
        for bit in (0..128).filter(|bit| verdict.bits.has(*bit)) {
            *self.by_bit.entry(bit).or_default() += states;
        }
        if let Recovery::Commands { recover, check, dump, .. } = verdict.recoveries[0] {
            self.exits.insert([recover, check, dump]);
        }
    }

    /// The states of a segment that show this cause, red or not.
    pub(super) fn shown_by(&self, pending: &PendingOperations) -> Option<States> {
        match &self.kind {
            CauseKind::CrashFree { segment, operations, opens, closes, .. } => {
                let whole = *opens && *closes && operations.iter().all(|event| pending.has(*event));
                (whole || pending.segment.index == *segment).then(|| {
                    let ends = [(opens, WantedFate::Absent), (closes, WantedFate::Persisted)]
                        .into_iter()
                        .filter(|(is, _)| **is);
                    let none = States::none(&pending.radices);
                    ends.fold(none, |ends, (_, want)| ends.or(&pending.all(operations, want))).complement()
                })
            }
            CauseKind::Torn(event) => pending.has(*event).then(|| {
                pending
                    .all(&[*event], WantedFate::Absent)
                    .or(&pending.all(&[*event], WantedFate::Persisted))
                    .complement()
            }),
            CauseKind::Discard(event) | CauseKind::Abandoned(event) => {
                pending.has(*event).then(|| pending.all(&[*event], WantedFate::Persisted).complement())
            }
            CauseKind::Overtaken { fix, .. } => fix.removes(pending).map(|removed| match pending.has(fix.before) {
                true => removed.without(&pending.all(&[fix.before], WantedFate::Absent)),
                false => removed,
            }),
        }
    }
}

impl Example {
    /// None unless the state is judged.
    pub(super) fn new(pending: &PendingOperations, verdicts: &Diagram, mask: Mask, point: usize) -> Option<Self> {
        let issued = pending.operations().iter().take_while(|it| it.event < point);
        let (landed, missing): (Vec<_>, Vec<_>) = issued.partition(|it| it.fate(&mask) == Fate::Persisted);
        let matters = |it| verdicts.get(&pending.without(&mask, it)).verdict().is_some_and(|it| !it.is_red());
        // The links of a chain share a digit, and only those at the break matter: the rest follow from them.
        let is_first = |seen: &mut bool, it: &OperationDigits| !it.is_chained || !std::mem::replace(seen, true);
        let (mut broken, mut reached) = (false, false);
        let missing = missing.iter().filter(|it| is_first(&mut broken, it));
        let landed = landed.iter().rev().filter(|it| matters(**it) && is_first(&mut reached, it));
        let mut landed: Vec<_> = landed.map(|it| it.event).collect();
        landed.reverse();
        Some(Self {
            segment: pending.segment.index,
            state: pending.radices.offset(&mask) + &pending.segment.first,
            verdict: *verdicts.get(&mask).verdict()?,
            crash_after: point.checked_sub(1),
            missing: missing.map(|it| it.event).collect(),
            landed,
            mask,
        })
    }
}
