//! Makes a stream's findings from its verdicts, and runs their examples again.

use super::groups::{Group, cause};
use super::json::{AskedState, CauseName, Explanation, Finding, Proof, Rerun};
use super::sentences::mixed;
use super::steps::EventView;
use crate::explain::causes::{self, CauseKind, Diagnosis, Example, ExplainError, Verdicts};
use crate::inspect::VerdictView;
use crate::inspect::breakage::{self, failure};
use crate::judge::command::{Commands, HANGS_NAME, MISHANDLED_NAME, SequelStep};
use crate::model::{Colour, Count, Diagram, Leaf, Recovery};
use crate::search::{FLAKY, Stop};
use crate::store::StoredStream;
use crate::text::words;
use anyhow::Result;
use std::collections::BTreeMap;

impl Verdicts for StoredStream {
    fn has_red(&self, segment: usize) -> bool {
        self.status.tallies[segment].first_red.is_some()
    }

    fn is_all_judged(&self) -> bool {
        self.status.entry.totals.unjudged() == Count::ZERO
    }

    fn diagram(&self, segment: usize) -> Result<Diagram, ExplainError> {
        self.diagram(&self.plan.segments[segment]).map_err(|error| ExplainError::Unreadable(error.to_string()))
    }
}

impl StoredStream {
    /// The findings of the stream, or that of one state, with advice that is not yet proved.
    pub fn explain(&self, state: Option<&Count>, stop: &Stop) -> Result<Explanation> {
        let mut explanation = self.findings(state, stop)?;
        explanation.findings.iter_mut().for_each(|finding| self.run_again(finding, stop));
        if explanation.needs_proof() && explanation.findings.iter().any(|it| matches!(it.rerun, Rerun::Flaky(_))) {
            let reason = format!("{FLAKY}, or has changed, so its green would prove nothing");
            explanation.proof = Some(Proof::Unproved { reason });
        }
        Ok(explanation)
    }

    /// The same from the store alone, with no command run.
    pub fn findings(&self, state: Option<&Count>, stop: &Stop) -> Result<Explanation> {
        let ask =
            |state: &Count| self.state(state).map(|it| AskedState { state: it.state, verdict: it.verdict.verdict });
        let asked = state.map(ask).transpose()?;
        let entry = &self.status.entry;
        let mut diagnosis = match &asked {
            Some(asked) if asked.verdict != Colour::Red => Diagnosis::default(),
            _ => causes::diagnose(self, &self.plan, state, stop)?,
        };
        // A barrier would only spare the recovery the states that it gets wrong, and no program can add a flush to a kernel.
        if diagnosis
            .causes
            .iter()
            .all(|cause| self.blames_a_sequel(&cause.example) || self.is_left_on_disk(&cause.example))
        {
            diagnosis.fixes.clear();
        }
        let findings = self.groups(&diagnosis).into_iter().filter_map(|group| {
            let example = match &diagnosis.asked {
                Some((cause, example)) => group.causes.contains(cause).then_some(example)?,
                None => &diagnosis.causes[group.causes[0]].example,
            };
            Some(self.finding(&diagnosis, &group, example))
        });
        let mut findings: Vec<_> = findings.collect();
        let mut sightings = self.store.sightings(entry.id)?;
        findings.iter_mut().for_each(|finding| finding.seen = sightings.remove(&finding.id).unwrap_or_default());
        let refusal = self.judge_kind().err();
        let proof = refusal.map_or(Proof::Untried, |refusal| Proof::Unproved { reason: format!("{refusal:#}") });
        let mut explanation = Explanation {
            stream: entry.id.to_string(),
            name: entry.name.clone(),
            verdict: entry.conclusion(),
            model: entry.model,
            states: entry.totals.states.clone(),
            red: entry.totals.red.clone(),
            unjudged: entry.totals.unjudged(),
            asked,
            findings,
            advice: Vec::new(),
            proof: (!diagnosis.fixes.is_empty()).then_some(proof),
            fixes: diagnosis.fixes,
        };
        self.advise(&mut explanation);
        Ok(explanation)
    }

    fn finding(
        &self,
        diagnosis: &Diagnosis,
        Group { causes: group, places, id, .. }: &Group,
        example: &Example,
    ) -> Finding {
        let causes = || group.iter().map(|at| &diagnosis.causes[*at]);
        let digits = self.plan.digits(&self.plan.segments[example.segment]);
        let first = &diagnosis.causes[group[0]];
        let culprit =
            if example.state == first.example.state { first.culprit() } else { example.missing.last().copied() };
        let culprit = culprit.or(example.crash_after);
        let ends = Vec::from_iter(culprit.into_iter().chain(example.crash_after));
        let step = |event: &usize| {
            let pending = digits.operations.iter().find(|pending| pending.event == *event);
            let mask = &example.mask;
            EventView {
                fate: pending.map(|it| it.fate(mask)),
                tear: pending.and_then(|it| it.tear(mask)),
                ..self.step(*event, &ends)
            }
        };
        let entry = &self.status.entry;
        let bits = entry.profile.names(example.verdict.bits);
        let is_failure =
            self.blames_a_sequel(example) && bits.iter().any(|it| [MISHANDLED_NAME, HANGS_NAME].contains(it));
        let cause = match self.is_left_on_disk(example) {
            true => CauseName::LeftOnDisk,
            false if is_failure => CauseName::FailedCall,
            false => cause(&first.kind),
        };
        let curable = causes().filter(|_| cause == CauseName::MissingBarrier);
        let fixes = curable.flat_map(|cause| diagnosis.fixes_for(&self.plan, &cause.example));
        let until = causes().find_map(|cause| match &cause.kind {
            CauseKind::CrashFree { until, .. } => *until,
            _ => None,
        });
        let pending = &self.plan.segments[example.segment].pending;
        let order_unknown = cause != CauseName::TornWrite && pending.iter().any(|event| self.may_be_misplaced(*event));
        let mut by_bit = BTreeMap::<_, Count>::new();
        for (bit, count) in causes().flat_map(|cause| &cause.by_bit) {
            *by_bit.entry(entry.profile.bits[*bit].name.clone()).or_default() += count;
        }
        let mut finding = Finding {
            id: id.clone(),
            cause,
            order_unknown,
            headline: String::new(),
            accepted: entry.acceptance.reason_for(id),
            culprit: culprit.as_ref().map(step),
            broke: String::new(),
            sentence: String::new(),
            red: causes().map(|cause| &cause.red).sum(),
            places: *places,
            example: example.state.clone(),
            segment: example.segment,
            crash_after: example.crash_after.as_ref().map(step),
            missing: example.missing.iter().map(step).collect(),
            landed: example.landed.iter().map(step).collect(),
            oracle_bits: VerdictView::new(&Leaf::Judged(example.verdict), entry, &entry.profile.bits).oracle_bits,
            by_oracle_bit: by_bit.iter().map(|(name, count)| (name.clone(), count.to_string())).collect(),
            mixed: Vec::new(),
            acknowledged_early: self.lacks_a_promised_change(example),
            copied_from: self.copied_from(example),
            until: until.filter(|_| !is_failure).map(|event| self.step(event, &ends)),
            rerun: Rerun::NotRun("it has not had its turn".into()),
            output: self.state(&example.state).ok().and_then(|it| it.output),
            diff: None,
            recovery: None,
            failed_call: None,
            sequel: None,
            ending: example.verdict.recoveries[0],
            advice: Vec::new(),
            seen: Vec::new(),
            gone: (cause != CauseName::MissingBarrier && !order_unknown).then_some(false),
            fixes: fixes.map(|at| diagnosis.fixes[at].clone()).collect(),
        };
        if is_failure {
            finding.landed.clear();
        } else if cause == CauseName::LeftOnDisk {
            (finding.culprit, finding.until) = (finding.crash_after.clone(), None);
            finding.landed.clear();
        }
        finding.broke = self.what_broke(&finding);
        (finding.headline, finding.sentence) = (self.headline(&finding), self.sentence(&finding));
        if let Recovery::Shader { .. } = example.verdict.recoveries[0] {
            finding.mixed = mixed(&finding, &by_bit);
        }
        finding
    }

    pub(super) fn blames_a_sequel(&self, example: &Example) -> bool {
        let names = self.status.entry.profile.names(example.verdict.bits);
        self.status.entry.commands.as_ref().is_some_and(Commands::has_sequels)
            && breakage::blames_a_sequel(&Vec::from_iter(names.into_iter().map(String::from)))
    }

    /// Whether a guest's file system has recovered, and it is the program's judge that fails.
    pub(super) fn is_left_on_disk(&self, example: &Example) -> bool {
        let bits = self.status.entry.profile.names(example.verdict.bits);
        self.origin.guest_facts().is_some() && !breakage::blames_the_file_system(&bits)
    }

    /// It is lost, though it shows the very version of its last mark.
    fn lacks_a_promised_change(&self, example: &Example) -> bool {
        let marks = self.plan.segments[example.segment].marks as u32;
        matches!(example.verdict.recoveries[0], Recovery::Commands { check, version: Some(version), .. }
            if version == marks && failure(check).is_none())
            && !self.blames_a_sequel(example)
            && self.lineage.is_none()
            && self.origin.guest_facts().is_none()
    }

    /// Where a file that is pending in the example came from, if it was copied because it could not be moved.
    fn copied_from(&self, example: &Example) -> Option<String> {
        let pending = &self.plan.segments[example.segment].pending;
        let is_written = |to: &str| {
            pending
                .iter()
                .any(|event| format!("{} ", self.plan.stream.operation(*event).purpose).contains(&format!(" {to} ")))
        };
        self.origin.program_facts()?.crossings.iter().find(|(to, _)| is_written(to)).map(|(_, from)| from.clone())
    }

    /// Judges a finding's example again, for what the commands print and to see that they still agree.
    pub fn run_again(&self, finding: &mut Finding, stop: &Stop) {
        let again = match self.rejudge(&finding.example, stop) {
            Ok(again) => again,
            Err(error) => return finding.rerun = Rerun::NotRun(format!("{error:#}")),
        };
        let VerdictView { verdict, reason, recoveries: [now, _], .. } = again.fresh.verdict;
        finding.rerun = match reason {
            _ if again.agrees => Rerun::Same,
            Some(reason) if reason.starts_with(FLAKY) => Rerun::Flaky(reason),
            Some(reason) => Rerun::NotRun(reason),
            None => Rerun::Flaky(format!(
                "{FLAKY}, or has changed: the example was red ({}), and is now {} ({})",
                again.stored.recoveries[0].outcome,
                words::colour(verdict).1,
                now.outcome
            )),
        };
        (finding.output, finding.diff) = (again.fresh.output, again.fresh.diff);
        (finding.recovery, finding.sequel) = (again.fresh.recovery, again.fresh.sequel);
        if again.fresh.failed_call.is_some() {
            finding.failed_call = again.fresh.failed_call;
            (finding.headline, finding.sentence) = (self.headline(finding), self.sentence(finding));
        }
        // One state stands for every moment that has its image.
        let moment = match finding.sequel {
            Some(SequelStep::Kill(events)) => Some(events),
            Some(SequelStep::PowerCut(_, Some(marks))) => self.plan.stream.mark_events().nth(marks),
            _ => None,
        };
        if let Some(events) = moment {
            let last = events.checked_sub(1).map(|event| self.step(event, &[]));
            (finding.culprit, finding.crash_after) = (last.clone(), last);
            (finding.cause, finding.until) = (CauseName::CrashFree, None);
            finding.missing.clear();
            finding.landed.clear();
            (finding.headline, finding.sentence) = (self.headline(finding), self.sentence(finding));
        }
    }
}
