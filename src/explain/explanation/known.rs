//! Findings by their ids: those that a suite accepts, and those that went between two runs.

use super::json::Finding;
use super::lines::{Line, Tone};
use crate::model::Conclusion;
use crate::search::Stop;
use crate::store::{Acceptance, AcceptedFinding, StoredStream};
use crate::text::words;
use anyhow::Result;
use std::collections::BTreeMap;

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

    /// Which of an earlier run's findings this stream no longer has, which remain, and which are new.
    pub fn changes_since(&self, earlier: &[Finding], stop: &Stop) -> Result<Vec<Line>> {
        let now = self.findings(None, stop)?.findings;
        let has = |findings: &[Finding], finding: &Finding| findings.iter().any(|it| it.id == finding.id);
        let entry = &self.status.entry;
        let gone = earlier.iter().filter(|finding| !has(&now, finding)).map(|finding| match entry.is_finished() {
            true => Tone::Green.line(format!("✓ gone: {}", finding.headline)),
            false => Tone::Unjudged.line(format!("? not seen so far: {}", finding.headline)),
        });
        let new = now.iter().filter(|it| !has(earlier, it)).map(|it| Tone::Red.line(format!("✗ new: {}", it.headline)));
        let (sign, word) = words::conclusion(entry.conclusion());
        let (kept, all) = (now.iter().filter(|it| has(earlier, it)).count(), words::count(earlier.len(), "finding"));
        let tone = if entry.conclusion() == Conclusion::Red { Tone::Red } else { Tone::Heading };
        let heading = tone.line(format!("{sign} {} is now {word}, with {kept} of its {all} left", entry.name));
        Ok([heading].into_iter().chain(gone).chain(new).collect())
    }
}
