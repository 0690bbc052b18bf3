//! Joins the causes that the same code repeats into findings, and puts each in a sentence.

use super::json::{AskedState, CauseName, Explanation, Finding, Proof, Rerun};
use super::steps::EventView;
use crate::explain::causes::{self, Cause, CauseKind, Diagnosis, Example, ExplainError, Verdicts};
use crate::inspect::VerdictView;
use crate::model::decimal::amount;
use crate::model::{Colour, Count, Diagram, Digest, Event, Exit, Fate, Leaf, Recovery, Tear, Verdict};
use crate::search::{FLAKY, Stop};
use crate::store::StoredStream;
use crate::text::words;
use anyhow::Result;
use std::collections::BTreeMap;

/// How many operations of a list a sentence names.
const NAMED: usize = 2;

/// The causes of one finding, by their indices.
struct Group {
    key: Digest,
    causes: Vec<usize>,
    places: usize,
}

impl Verdicts for StoredStream {
    fn has_red(&self, segment: usize) -> bool {
        self.status.tallies[segment].first_red.is_some()
    }

    fn diagram(&self, segment: usize) -> Result<Diagram, ExplainError> {
        self.diagram(&self.plan.segments[segment]).map_err(|error| ExplainError::Unreadable(error.to_string()))
    }
}

impl StoredStream {
    /// The findings of the stream, or that of one state, with advice that is not yet proved.
    pub fn explain(&self, state: Option<&Count>, stop: &Stop) -> Result<Explanation> {
        let ask =
            |state: &Count| self.state(state).map(|it| AskedState { state: it.state, verdict: it.verdict.verdict });
        let asked = state.map(ask).transpose()?;
        let entry = &self.status.entry;
        let diagnosis = match &asked {
            Some(asked) if asked.verdict != Colour::Red => Diagnosis::default(),
            _ => causes::diagnose(self, &self.plan, state, stop)?,
        };
        let findings = self.groups(&diagnosis).into_iter().filter_map(|group| {
            let example = match &diagnosis.asked {
                Some((cause, example)) => group.causes.contains(cause).then_some(example)?,
                None => &diagnosis.causes[group.causes[0]].example,
            };
            Some(self.finding(&diagnosis, &group, example, stop))
        });
        let findings: Vec<_> = findings.collect();
        let refusal = self.judge_kind().err();
        let flaky = findings.iter().any(|finding| matches!(finding.rerun, Rerun::Flaky(_)));
        let proof = match refusal {
            Some(refusal) => Proof::Unproved { reason: format!("{refusal:#}") },
            None if flaky => {
                Proof::Unproved { reason: format!("{FLAKY}, or has changed, so its green would prove nothing") }
            }
            None => Proof::Untried,
        };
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

    fn groups(&self, diagnosis: &Diagnosis) -> Vec<Group> {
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
            if let CauseKind::CrashFree { operations, opens, until, .. } = kind {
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
                None => groups.push(Group { key, causes: vec![at], places: 1 }),
            }
        }
        groups.sort_by_key(|group| diagnosis.causes[group.causes[0]].example.crash_after);
        groups
    }

    fn nothing_between(&self, event: usize, later: Option<usize>) -> bool {
        (event + 1..=later.unwrap_or(0)).all(|at| !matches!(self.plan.stream.events[at], Event::Operation(_)))
    }

    fn finding(
        &self,
        diagnosis: &Diagnosis,
        Group { causes: group, places, .. }: &Group,
        example: &Example,
        stop: &Stop,
    ) -> Finding {
        let causes = || group.iter().map(|at| &diagnosis.causes[*at]);
        let digits = self.plan.digits(&self.plan.segments[example.segment]);
        let step = |event: &usize| {
            let pending = digits.operations.iter().find(|pending| pending.event == *event);
            let mask = &example.mask;
            EventView {
                fate: pending.map(|it| it.fate(mask)),
                tear: pending.and_then(|it| it.tear(mask)),
                ..self.step(*event)
            }
        };
        let entry = &self.status.entry;
        let cause = cause(&diagnosis.causes[group[0]].kind);
        let curable = causes().filter(|_| cause == CauseName::MissingBarrier);
        let fixes = curable.flat_map(|cause| diagnosis.fixes_for(&self.plan, &cause.example));
        let until = causes().find_map(|cause| match &cause.kind {
            CauseKind::CrashFree { until, .. } => *until,
            _ => None,
        });
        let failed = match example.verdict.recoveries[0] {
            Recovery::Commands { check, dump, .. } => failure(check)
                .map(|exit| format!("--check {exit}"))
                .or(failure(dump).map(|exit| format!("--dump {exit}"))),
            _ => None,
        };
        let (rerun, output) = self.rerun(&example.state, stop);
        let pending = &self.plan.segments[example.segment].pending;
        let order_unknown = cause != CauseName::TornWrite && pending.iter().any(|event| self.may_be_misplaced(*event));
        let mut by_bit = BTreeMap::<_, Count>::new();
        for (bit, count) in causes().flat_map(|cause| &cause.by_bit) {
            *by_bit.entry(entry.profile.bits[*bit].name.clone()).or_default() += count;
        }
        let mut finding = Finding {
            cause,
            order_unknown,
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
            until: until.map(|event| self.step(event)),
            rerun,
            output,
            failed,
            advice: Vec::new(),
            gone: (cause != CauseName::MissingBarrier && !order_unknown).then_some(false),
            fixes: fixes.map(|at| diagnosis.fixes[at].clone()).collect(),
        };
        let broke = match finding.acknowledged_early {
            true => "the dump lacks a change that was acknowledged before it was written".into(),
            false => self.what_broke(&example.verdict, &finding.oracle_bits),
        };
        finding.sentence = format!("{}, so {broke} ({}).", self.what_landed(&finding), finding.oracle_bits.join(", "));
        if let Recovery::Shader { .. } = example.verdict.recoveries[0] {
            finding.mixed = mixed(&finding, &by_bit);
        }
        finding
    }

    /// It is lost, though it shows the very version of its last mark.
    fn lacks_a_promised_change(&self, example: &Example) -> bool {
        let marks = self.plan.segments[example.segment].marks as u32;
        matches!(example.verdict.recoveries[0], Recovery::Commands { check, version: Some(version), .. }
            if version == marks && failure(check).is_none())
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

    fn rerun(&self, state: &Count, stop: &Stop) -> (Rerun, Option<String>) {
        let again = match self.rejudge(state, stop) {
            Ok(again) => again,
            Err(error) => {
                return (Rerun::NotRun(format!("{error:#}")), self.state(state).ok().and_then(|it| it.output));
            }
        };
        let VerdictView { verdict, reason, recoveries: [now, _], .. } = again.fresh.verdict;
        let rerun = match reason {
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
        (rerun, again.fresh.output)
    }

    fn what_landed(&self, Finding { crash_after, missing, landed, .. }: &Finding) -> String {
        let Some(last) = crash_after else { return "Nothing has happened yet".into() };
        let is_mark = matches!(self.plan.stream.events[last.event], Event::Mark(_));
        let not_landed = |step: &EventView| match step.fate {
            _ if self.plan.lingers(step.event) => format!("`{}` left old bytes", step.what),
            Some(Fate::Torn) if let (Tear::Pages, Some(tear)) = (self.plan.model.tear, &step.tear) => {
                format!("`{}` {tear}", step.what)
            }
            Some(Fate::Torn) => format!("`{}` tore", step.what),
            Some(Fate::Zeros) => format!("`{}` left only zeros", step.what),
            _ => format!("`{}` did not land", step.what),
        };
        let earlier: Vec<_> = missing.iter().filter(|step| step.event != last.event).map(not_landed).collect();
        let is_torn = earlier.len() < missing.len();
        match (earlier.is_empty(), is_torn, is_mark) {
            (true, true, _) => format!("All before it landed, but {}", not_landed(last)),
            (true, false, true) => format!("All before {} landed, and the crash came right after", last.what),
            (true, false, false) => format!("All up to `{}` landed, and the crash came right after", last.what),
            (false, _, true) => format!("The crash came after {}, but {}", last.what, list(earlier)),
            (false, true, _) => format!("`{}` landed in part, but {}", last.what, list(earlier)),
            (false, false, _) => {
                let others = landed.iter().rev().filter(|step| step.event != last.event);
                let landed = [last].into_iter().chain(others).map(|step| format!("`{}`", step.what));
                format!("{} landed, but {}", list(landed.collect()), list(earlier))
            }
        }
    }

    fn what_broke(&self, verdict: &Verdict, bits: &[String]) -> String {
        let Recovery::Commands { recover, check, dump, version } = verdict.recoveries[0] else {
            let mut meaning = bits.first().map_or("", |bit| self.status.entry.profile.meaning(bit)).chars();
            return meaning.next().into_iter().flat_map(char::to_lowercase).chain(meaning).collect();
        };
        match (recover, failure(check), failure(dump), version) {
            (Some(Exit::TimedOut), ..) => "recovery times out".into(),
            (_, Some(exit), ..) => format!("the check {exit}"),
            (_, _, Some(exit), None) => format!("the dump {exit}"),
            (.., None) => "the dump shows no legal version".into(),
            (.., Some(_)) => "the dump shows an older version than was promised".into(),
        }
    }
}

/// A cause is found among all red states, so a mild bit in its example could hide a grave one.
fn mixed(Finding { red, oracle_bits, .. }: &Finding, by_bit: &BTreeMap<String, Count>) -> Vec<String> {
    if by_bit.values().all(|count| count == red) {
        return Vec::new();
    }
    let counts: Vec<_> = by_bit.iter().map(|(name, count)| format!("{} {name}", amount(count))).collect();
    let hides = by_bit.keys().any(|name| !oracle_bits.contains(name));
    let allow = if hides { oracle_bits.join(" --allow ") } else { "BIT".into() };
    vec![
        format!("Its states are not all red for the same reason: {}.", counts.join(", ")),
        format!("Other bits may have other causes and cures. To explain them alone, judge with --allow {allow}."),
    ]
}

fn failure(exit: Option<Exit>) -> Option<Exit> {
    exit.filter(|exit| *exit != Exit::SUCCESS)
}

fn cause(kind: &CauseKind) -> CauseName {
    match kind {
        CauseKind::CrashFree { .. } => CauseName::CrashFree,
        CauseKind::Torn(_) => CauseName::TornWrite,
        CauseKind::Discard(_) => CauseName::Discard,
        CauseKind::Overtaken { .. } => CauseName::MissingBarrier,
    }
}

fn list(mut items: Vec<String>) -> String {
    if items.len() > NAMED {
        let more = items.split_off(NAMED).len();
        return format!("{} and {more} more", items.join(", "));
    }
    items.join(" and ")
}
