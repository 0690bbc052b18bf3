//! The missing barriers in a user's terms, and their proof.

use super::json::{Advice, CauseName, Explanation, Proof, ProofTotals, Repeat, SyncTarget};
use crate::explain::causes::{Fix, FixedStream, ProofAttempt, Proved};
use crate::judge::changed_file;
use crate::model::{Change, Conclusion, Count, Event, Plan, Rules};
use crate::record::Origin;
use crate::record::program::recorder::MAPPED_WRITE;
use crate::search::{JudgeOptions, Stop};
use crate::store::StoredStream;
use anyhow::Result;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

impl StoredStream {
    /// Judges the stream with the advised barriers added, and changes nothing in the store. Where states were
    /// unjudged, this can find that more barriers are needed.
    pub fn prove(&self, explanation: &mut Explanation, budget: Duration, jobs: usize, stop: &Stop) -> Result<()> {
        if !explanation.needs_proof() {
            return Ok(());
        }
        let kind = self.judge_kind()?.without_failed_calls();
        let stop = &stop.child(Instant::now().checked_add(budget));
        let judge_of = &|plan: &Arc<Plan>, fixed: &FixedStream| {
            let origin = self.origin.moved(|events| fixed.events_now(events));
            Ok(kind
                .build(JudgeOptions { jobs, ..JudgeOptions::default() }, plan, &origin, Default::default(), stop)?
                .judge)
        };
        let trial = ProofAttempt {
            plan: &self.plan,
            judge_of,
            partial: explanation.unjudged != Count::ZERO,
            bound: Default::default(),
            stop,
        };
        let Proved { fixes, totals, settled, executions, version } = match trial.prove(explanation.fixes.clone()) {
            Ok(proved) => proved,
            Err(error) => {
                explanation.proof = Some(Proof::Unproved { reason: error.to_string() });
                return Ok(());
            }
        };
        let (verdict, unjudged) = (totals.conclusion(), totals.unjudged());
        let reasons = totals.by_reason.into_keys().collect();
        let judged = ProofTotals { states: totals.states, red: totals.red, unjudged, reasons, settled, executions };
        let entry = &self.status.entry;
        let same_judge = version == Some(entry.profile.version)
            && self.status.tallies.iter().all(|it| changed_file(&it.evidence, entry.root()).is_none());
        let doubt = if fixes.iter().any(|fix| self.precedes_mapped_write(fix.before)) {
            Some("a barrier stands ahead of a store to a shared mapping, and when that store was made is unknown")
        } else if self.lineage.is_none() && entry.commands.as_ref().is_some_and(|commands| commands.fail_calls) {
            Some("no call has failed in it. Add them to the program, and run it again")
        } else {
            (version.is_some() && !same_judge && entry.commands.is_some() && !entry.imported).then_some(
                "the judge is not the one that judged the stream (another environment, outside file or build)",
            )
        };
        let settled = settled && doubt.is_none();
        explanation.proof = Some(match verdict {
            Conclusion::Green if let Some(doubt) = doubt => {
                Proof::Unproved { reason: format!("with the barriers added every state is green, but {doubt}") }
            }
            Conclusion::Green => Proof::Green(judged),
            Conclusion::Red | Conclusion::Accepted => Proof::Red(judged),
            Conclusion::Bounded | Conclusion::Incomplete => Proof::Incomplete(judged),
        });
        for finding in explanation.findings.iter_mut().filter(|finding| finding.cause == CauseName::MissingBarrier) {
            finding.gone = settled.then_some(true);
        }
        explanation.fixes = fixes;
        self.advise(explanation);
        Ok(())
    }

    /// Whether a store to a mapping that is recorded from this event on, before the next cut, may have come before it.
    fn precedes_mapped_write(&self, event: usize) -> bool {
        let events = &self.plan.stream.events;
        let mut operations = (event..events.len()).take_while(|at| matches!(events[*at], Event::Operation(_)));
        operations.any(|at| self.may_be_misplaced(at) && (at == event || self.plan.model.rules == Rules::Format1))
    }

    /// The stores between two calls stand in address order. In format 1, any store may be earlier than it stands.
    pub(super) fn may_be_misplaced(&self, event: usize) -> bool {
        let is_store = |at: usize| matches!(&self.plan.stream.events[at], Event::Operation(it) if it.purpose.starts_with(MAPPED_WRITE));
        is_store(event) && (self.plan.model.rules == Rules::Format1 || event.checked_sub(1).is_some_and(is_store))
    }

    /// A sync that the program already makes near a missing one, and that may have been meant as it.
    pub(super) fn near_miss(&self, fix: &Fix) -> Option<usize> {
        let events = &self.plan.stream.events;
        let is_sync = |at: &usize| matches!(events[*at], Event::Barrier(_));
        if self.is_directory(fix.file) {
            return (fix.after..fix.before)
                .filter(is_sync)
                .find(|at| self.file_of(*at).is_some_and(|it| it != fix.file));
        }
        let is_own = |at: &usize| self.file_of(*at) == Some(fix.file);
        let is_write = matches!(self.plan.stream.operation(fix.after).change, Change::Write { .. });
        (0..fix.after).rev().take_while(is_own).find(is_sync).filter(|_| is_write)
    }

    fn note_on(&self, fix: &Fix, target: SyncTarget) -> Option<String> {
        let sync = self.step(self.near_miss(fix).filter(|_| target != SyncTarget::Device)?, &[fix.after]);
        let at = sync
            .site
            .as_ref()
            .filter(|site| site.is_named())
            .map(|site| format!(" at {}", site.place))
            .unwrap_or_default();
        Some(match target {
            SyncTarget::Directory => format!("`{}`{at} does not cover the names in this directory.", sync.what),
            _ => format!("The sync{at} comes before this write. If the data was in a buffer then, flush that first."),
        })
    }

    /// Words the barriers, joining those that one change to the code would add, and tells each finding its own.
    pub(super) fn advise(&self, Explanation { fixes, advice, findings, .. }: &mut Explanation) {
        let (mut keys, mut places) = (Vec::new(), Vec::new());
        advice.clear();
        for fix in fixes.iter() {
            let (target, subject) = match self.origin {
                _ if self.origin.is_program() && self.is_directory(fix.file) => {
                    (SyncTarget::Directory, "fsync the directory")
                }
                _ if self.origin.is_program() => (SyncTarget::File, "fsync the file"),
                _ => (SyncTarget::Device, "flush"),
            };
            // A log's entries say nothing of the code behind them.
            let alike = match self.origin {
                Origin::Program | Origin::Enclosed(_) | Origin::Exact(..) => (Some(self.shape(fix.after)), None, None),
                Origin::Pool(_) => (None, Some(fix.file), None),
                Origin::BlockLog | Origin::MarkedLog(_) | Origin::Guest(_) => (None, None, Some(fix.before)),
            };
            let key = (target, self.shape(fix.before), alike);
            let path = self.path_at(fix.file, fix.before);
            let at = keys.iter().position(|known| *known == key).unwrap_or(keys.len());
            places.push((fix, at));
            if let Some(first) = advice.get_mut(at) {
                first.repeats.push(Repeat { path, after: fix.after, before: fix.before });
                continue;
            }
            let (after, before) = (self.step(fix.after, &[fix.before]), self.step(fix.before, &[fix.after]));
            let quote = if before.is_mark { "" } else { "`" };
            let sentence =
                format!("{subject} `{path}` after `{}` and before {quote}{}{quote}", after.what, before.what);
            keys.push(key);
            advice.push(Advice {
                sentence,
                target,
                path,
                after,
                before,
                note: self.note_on(fix, target),
                repeats: Vec::new(),
            });
        }
        for finding in findings {
            let own = places.iter().filter(|(fix, _)| finding.fixes.iter().any(|own| fix.does_for(own)));
            let own = own.map(|(_, at)| *at);
            finding.advice = own.collect::<BTreeSet<_>>().into_iter().collect();
            let file = finding.culprit.as_ref().and_then(|culprit| self.file_of(culprit.event));
            finding.advice.sort_by_key(|at| self.file_of(advice[*at].after.event) != file);
        }
    }
}
