//! A finding in words: its headline, and the sentence that says what landed and what broke.

use super::json::{CauseName, Finding};
use super::steps::EventView;
use crate::inspect::breakage;
use crate::judge::command::{HANGS_NAME, UNREPAIRED_NAME, UNSAFE_RECOVERY_NAME};
use crate::model::decimal::amount;
use crate::model::{Count, Fate, Tear};
use crate::record::guest::Timing;
use crate::store::StoredStream;
use crate::text::words;
use std::collections::BTreeMap;

/// How many operations of a list a sentence names.
const NAMED: usize = 2;

impl StoredStream {
    pub(super) fn headline(&self, finding: &Finding) -> String {
        let named = |step: &Option<EventView>| match step {
            Some(step) if step.is_mark => step.what.clone(),
            Some(step) => format!("`{}`", words::short_hashes(&step.what)),
            None => "the start".into(),
        };
        let (culprit, last) = (named(&finding.culprit), named(&finding.crash_after));
        let stop = if self.origin.is_program() { "a kill after" } else { "a crash right after" };
        let crash = match finding.cause {
            CauseName::CrashFree | CauseName::FailedCall => format!("{stop} {last}"),
            CauseName::TornWrite => format!("a torn {culprit}"),
            CauseName::LeftOnDisk => format!("a power cut {}", self.on_disk(finding).0),
            CauseName::MissingBarrier | CauseName::Discard | CauseName::FailedSync => format!("the loss of {culprit}"),
        };
        let trouble = match finding.cause {
            _ if finding.has_bit(UNREPAIRED_NAME) => {
                format!("--then goes wrong after the recovery from {crash}")
            }
            _ if finding.has_bit(UNSAFE_RECOVERY_NAME) => format!("a crash breaks the recovery from {crash}"),
            _ if finding.acknowledged_early => format!("{last} comes before its change is written"),
            CauseName::MissingBarrier => format!("{culprit} is not synced before {last}"),
            CauseName::TornWrite => format!("{culprit} is not safe to tear"),
            CauseName::Discard => format!("{culprit} may leave the old bytes"),
            CauseName::FailedSync => format!("{culprit} is taken as safe after its sync has failed"),
            CauseName::FailedCall => finding.failed_call.clone().unwrap_or(format!("a call fails after {last}")),
            CauseName::CrashFree | CauseName::LeftOnDisk => format!("{crash} is enough"),
        };
        format!("{}: {trouble}", finding.oracle_bits.first().map_or("red", String::as_str))
    }

    pub(super) fn what_broke(&self, finding: &Finding) -> String {
        let meaning = || {
            let mut meaning =
                finding.oracle_bits.first().map_or("", |bit| self.status.entry.profile.meaning(bit)).chars();
            meaning.next().into_iter().flat_map(char::to_lowercase).chain(meaning).collect()
        };
        match finding.acknowledged_early {
            true => "the dump lacks a change that was acknowledged before it was written".into(),
            false => breakage::what_broke(finding.ending, &finding.oracle_bits).unwrap_or_else(meaning),
        }
    }

    pub(super) fn sentence(&self, finding: &Finding) -> String {
        if finding.cause == CauseName::FailedCall {
            let call = finding.failed_call.as_deref().unwrap_or("its next call fails");
            let ending = if finding.has_bit(HANGS_NAME) { "never ends" } else { "goes on to a state that is red" };
            return format!("If {call}, the program {ending}.");
        }
        let bits = finding.oracle_bits.join(", ");
        if finding.cause == CauseName::LeftOnDisk {
            let (moment, timing) = self.on_disk(finding);
            return format!(
                "With {timing}, a power cut {moment} leaves a disk that mounts, but {} ({bits}).",
                finding.broke
            );
        }
        let timing = self.origin.guest_facts().map(|_| format!(" This is with {}.", self.on_disk(finding).1));
        format!("{}, so {} ({bits}).{}", self.what_landed(finding), finding.broke, timing.unwrap_or_default())
    }

    /// Where a guest's program stood at the crash, and on what; and the timing of that run.
    fn on_disk(&self, finding: &Finding) -> (String, Timing) {
        let facts = self.origin.guest_facts();
        let name = facts.map_or("", |facts| &facts.file_system);
        let moment = facts.zip(finding.crash_after.as_ref()).and_then(|(facts, last)| facts.moment_of(last.event));
        let (words, timing) = moment.map_or(("at the start", Timing::Natural), |it| (&it.words, it.timing));
        (format!("on {name} {}", words::short_hashes(words)), timing)
    }

    fn what_landed(&self, Finding { crash_after, missing, landed, .. }: &Finding) -> String {
        let Some(last) = crash_after else { return "Nothing has happened yet".into() };

        let not_landed = |step: &EventView| match step.fate {
            _ if self.plan.lingers(step.event) && !self.plan.is_abandoned(step.event) => {
                format!("`{}` left old bytes", step.what)
            }
            Some(Fate::Torn) if let (Tear::Pages, Some(tear)) = (self.plan.model.tear, &step.tear) => {
                format!("`{}` {tear}", step.what)
            }
            Some(Fate::Torn) => format!("`{}` tore", step.what),
            Some(Fate::Zeros) => format!("`{}` left only zeros", step.what),
            _ => format!("`{}` did not land", step.what),
        };
        let earlier: Vec<_> = missing.iter().filter(|step| step.event != last.event).map(not_landed).collect();
        let is_torn = earlier.len() < missing.len();
        match (earlier.is_empty(), is_torn, last.is_mark) {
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
}

/// A cause is found among all red states, so a mild bit in its example could hide a grave one.
pub(super) fn mixed(Finding { red, oracle_bits, .. }: &Finding, by_bit: &BTreeMap<String, Count>) -> Vec<String> {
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

fn list(mut items: Vec<String>) -> String {
    if items.len() > NAMED {
        let more = items.split_off(NAMED).len();
        return format!("{} and {more} more", items.join(", "));
    }
    items.join(" and ")
}
