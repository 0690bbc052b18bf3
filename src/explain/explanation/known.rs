//! Findings by their ids: those that a suite accepts, and those that went between two runs.

use super::json::Finding;
use super::lines::{Line, Tone};
use crate::search::Stop;
use crate::store::{Acceptance, AcceptedFinding, StoredStream, Strictness};
use crate::text::words;
use anyhow::Result;
use std::collections::BTreeMap;

/// What is kept of a run, to set the next against.
pub struct EarlierRun {
    strictness: Strictness,
    findings: Vec<Finding>,
}

impl StoredStream {
    /// `reasons` are by the ids of the findings to accept.
    pub fn acceptance(&self, reasons: &BTreeMap<String, String>, stop: &Stop) -> Result<Acceptance> {
        let findings = self.findings(None, stop)?.findings;
        let accept = |(id, reason): (&String, &String)| AcceptedFinding {
            id: id.clone(),
            reason: reason.clone(),
            headline: findings.iter().find(|finding| finding.id == *id).map(|finding| finding.headline.clone()),
        };
        let accepted = findings.iter().filter(|finding| reasons.contains_key(&finding.id));
        Ok(Acceptance {
            red: accepted.map(|finding| &finding.red).sum(),
            findings: reasons.iter().map(accept).collect(),
        })
    }

    pub fn as_earlier_run(&self, stop: &Stop) -> Result<EarlierRun> {
        Ok(EarlierRun { strictness: Strictness::of(&self.status.entry), findings: self.findings(None, stop)?.findings })
    }

    /// Which of an earlier run's findings this stream no longer has, which remain, and which are new.
    pub fn changes_since(
        &self,
        EarlierRun { strictness, findings: earlier }: &EarlierRun,
        stop: &Stop,
    ) -> Result<Vec<Line>> {
        let now = self.findings(None, stop)?.findings;
        let has = |findings: &[Finding], one: &Finding| {
            findings.iter().any(|it| it.id == one.id || it.headline == one.headline)
        };
        let entry = &self.status.entry;
        let shortfall = Strictness::of(entry).shortfall(strictness).filter(|_| !earlier.is_empty());
        let gone = earlier.iter().filter(|finding| !has(&now, finding)).map(|finding| {
            match entry.is_finished() && shortfall.is_none() {
                true => Tone::Green.line(format!("✓ gone: {}", finding.headline)),
                false => Tone::Unjudged.line(format!("? not seen: {}", finding.headline)),
            }
        });
        let new = now.iter().filter(|it| !has(earlier, it)).map(|it| Tone::Red.line(format!("✗ new: {}", it.headline)));
        let (sign, word) = words::conclusion(entry.conclusion());
        let kept = earlier.iter().filter(|it| has(&now, it)).count();
        let heading = match (&shortfall, earlier.len()) {
            (Some(shortfall), _) => Tone::Unjudged.line(format!("? {} is {word}, but now {shortfall}", entry.name)),
            (None, 0) => Tone::Heading.line(format!("{sign} {} is now {word}", entry.name)),
            (None, all) => {
                let all = words::count(all, "finding");
                Tone::Heading.line(format!("{sign} {} is now {word}, with {kept} of its {all} left", entry.name))
            }
        };
        Ok([heading].into_iter().chain(gone).chain(new).collect())
    }
}
