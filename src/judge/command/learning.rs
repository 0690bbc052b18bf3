//! Runs the commands on the crash-free image at every mark, or recalls what an earlier run found there.

use super::legal::LegalVersion;
use super::runner::{Execution, ExecutionError};
use super::{CommandJudge, hidden_failures};
use crate::judge::outside::changed_file;
use crate::model::Digest;
use crate::ptrace::TraceError;
use crate::search::{Evidence, Stop};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Instant;

/// A run learns this many versions whatever its budget.
const LEAST_PROGRESS: usize = 4;

#[derive(Clone, Copy, Default)]
pub struct Learning<'a> {
    /// What an earlier judge had learned. It is passed over unless that was this very judge, of this very stream.
    pub earlier: &'a [u8],
    /// The end of the budget.
    pub deadline: Option<Instant>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Learned {
    /// Of the judge and the stream.
    key: Digest,
    pub versions: BTreeMap<usize, TriedVersion>,
    /// The outside files that their executions used.
    pub evidence: Evidence,
}

#[derive(Serialize, Deserialize)]
pub(super) struct TriedVersion {
    version: LegalVersion,
    pub observes_an_operation: bool,
    pub fingerprint: Digest,
}

impl CommandJudge {
    /// Learns the first `count` versions, or as many as there is time for. `end` is the execution on the final image.
    pub(super) fn learn_versions(
        &self,
        count: usize,
        end: &Execution,
        Learning { earlier, deadline }: Learning,
        stop: &Stop,
    ) -> Result<Learned, ExecutionError> {
        let key = Digest::of(&(&self.parts, self.plan.identity, self.runner.surroundings(), end.ending().shown));
        let still_holds =
            |it: &Learned| it.key == key && changed_file(&it.evidence, &self.runner.commands.root).is_none();
        let earlier = postcard::from_bytes(earlier).ok().filter(still_holds);
        let learned = earlier.unwrap_or(Learned { key, versions: BTreeMap::new(), evidence: Evidence::default() });
        learned.versions.iter().for_each(|(index, tried)| _ = self.versions.set(*index, || tried.version.clone()));

        let missing: Vec<_> = (0..count).filter(|index| !learned.versions.contains_key(index)).collect();
        let learned = Mutex::new(learned);
        let next = AtomicUsize::new(0);
        let timed = stop.child(deadline);
        let lane = || {
            while let at = next.fetch_add(1, Ordering::Relaxed)
                && let Some(&index) = missing.get(at)
            {
                let execution = match self.run_version(index, if at < LEAST_PROGRESS { stop } else { &timed }) {
                    Err(ExecutionError::Trace(TraceError::Stopped)) if !stop.requested() => break,
                    execution => execution.inspect_err(|_| timed.request())?,
                };
                let tried = self.try_version(index, &execution);
                let mut learned = learned.lock();
                learned.evidence.outside.extend(execution.outside);
                learned.versions.insert(index, tried);
                stop.tell(Some(format!("learning the legal versions: {} of {}", learned.versions.len(), count + 1)));
            }
            Ok(())
        };
        let ended = thread::scope(|scope| {
            let lanes: Vec<_> = (0..self.profile.lanes.min(missing.len())).map(|_| scope.spawn(lane)).collect();
            lanes.into_iter().try_for_each(|lane| lane.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        stop.tell(None);
        ended.map(|()| learned.into_inner())
    }

    fn try_version(&self, index: usize, execution: &Execution) -> TriedVersion {
        self.learn(&self.first, execution, &self.plan.crash_free(self.versions.events[index]), index);
        TriedVersion {
            version: self.versions.learn(index, execution).clone(),
            observes_an_operation: self.observes_an_operation(execution),
            fingerprint: hidden_failures::fingerprint(execution),
        }
    }
}
