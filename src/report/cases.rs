//! What CI is told of each stream of a suite, whatever the format.

use super::json::NOT_REACHED;
use crate::explain::explanation::{Explanation, Finding};
use crate::model::Conclusion;
use crate::pipeline::Snapshot;
use crate::store::Status;

pub struct Case<'a> {
    pub name: &'a str,
    pub status: Option<&'a Status>,
    error: Option<&'a str>,
    /// Of a stream that has red states.
    explanation: Option<&'a Explanation>,
}

pub(super) enum Problem {
    Failure(String),
    Error(String),
}

/// `names` are all the streams that were asked for.
pub fn cases<'a>(names: &'a [String], snapshot: &'a Snapshot, explanations: &'a [Explanation]) -> Vec<Case<'a>> {
    let case = |name: &'a String| {
        let (status, error) = snapshot.of(name);
        Case { name, status, error, explanation: explanations.iter().find(|it| it.name == *name) }
    };
    names.iter().map(case).collect()
}

impl Case<'_> {
    pub(super) fn problem(&self) -> Option<Problem> {
        match (self.error, self.status.map(|status| status.entry.conclusion())) {
            (Some(message), _) => Some(Problem::Error(message.into())),
            (_, Some(Conclusion::Green | Conclusion::Bounded | Conclusion::Accepted)) => None,
            (_, Some(Conclusion::Red)) => {
                let open: Vec<_> =
                    self.findings().iter().filter(|it| it.accepted.is_none()).map(Finding::summary).collect();
                Some(Problem::Failure(if open.is_empty() { "some states are red".into() } else { open.join("; ") }))
            }
            (_, Some(Conclusion::Incomplete)) => Some(Problem::Error("some states are unjudged".into())),
            (_, None) => Some(Problem::Error(NOT_REACHED.into())),
        }
    }

    pub(super) fn findings(&self) -> &[Finding] {
        self.explanation.map_or(&[], |explanation| &explanation.findings)
    }

    /// A finding in full, with its advice.
    pub(super) fn lines_of(&self, at: usize) -> Vec<String> {
        let Some(Explanation { findings, advice, .. }) = self.explanation else { return Vec::new() };
        let advice = findings[at].advice.iter().flat_map(|own| advice[*own].lines(own + 1));
        findings[at].lines(at + 1).into_iter().skip(1).chain(advice).map(|line| line.text).collect()
    }
}

/// A finding's lines of source, each as a path and a number. The first is where it parts from what overtakes it.
pub(super) fn places(finding: &Finding) -> Vec<(&str, u32)> {
    let frames = finding.culprit.iter().flat_map(|step| &step.site).flat_map(|site| site.own_frames());
    let mut places: Vec<_> = frames.filter_map(|frame| frame.file.as_deref().zip(frame.line)).collect();
    places.reverse();
    places
}
