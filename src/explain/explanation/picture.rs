//! The few events that explain a finding, as lanes.

use super::json::Finding;
use crate::inspect::{Lanes, MissingSync};
use crate::model::{Count, Event};
use crate::search::Stop;
use crate::store::StoredStream;
use anyhow::Result;
use std::collections::BTreeSet;

/// Of each kind of deciding event, only the last few are drawn.
const OF_A_KIND: usize = 2;

/// A finding that spans no more events than this has all of them drawn.
const ALL_DRAWN: usize = 6;

impl StoredStream {
    pub fn picture(&self, finding: &Finding) -> Result<Lanes> {
        let missing = syncs(finding);
        let last = finding.crash_after.as_ref().map_or(0, |step| step.event);
        let deciding = finding.landed.iter().rev().take(OF_A_KIND).chain(&finding.culprit).map(|step| step.event);
        let around_syncs = finding
            .fixes
            .iter()
            .take(OF_A_KIND)
            .flat_map(|fix| [fix.after, fix.before].into_iter().chain(self.near_miss(fix)));
        let mut events: BTreeSet<_> =
            deciding.chain(around_syncs).chain([last]).filter(|event| *event <= last).collect();
        let span = events.first().copied().unwrap_or(last)..last;
        let files: Vec<_> = events.iter().map(|event| self.file_of(*event)).collect();
        let is_sync_here = |at: &usize| {
            matches!(self.plan.stream.events[*at], Event::Barrier(_)) && files.contains(&self.file_of(*at))
        };
        events.extend(span.clone().rev().filter(is_sync_here).take(OF_A_KIND));
        events.extend(span.clone().filter(|_| span.len() < ALL_DRAWN));
        events.retain(|event| *event < self.plan.stream.events.len());
        self.lanes(&finding.example, &Vec::from_iter(events), &missing)
    }

    /// The syncs that would remove a state's finding.
    pub fn missing_syncs(&self, state: &Count, stop: &Stop) -> Result<Vec<MissingSync>> {
        Ok(self.findings(Some(state), stop)?.findings.iter().flat_map(syncs).collect())
    }
}

fn syncs(finding: &Finding) -> Vec<MissingSync> {
    finding.fixes.iter().map(|fix| (fix.file, fix.before)).collect()
}
