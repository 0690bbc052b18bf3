//! The known findings that a suite has accepted. They go with a name, and last until its next run.

use super::Store;
use super::database::WriteImportance;
use super::entries::StreamEntry;
use super::error::Result;
use crate::model::{Count, Digest, decimal};
use rocksdb::WriteBatch;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Acceptance {
    /// How many red states the findings account for.
    #[serde(with = "decimal")]
    pub red: Count,
    pub findings: Vec<AcceptedFinding>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AcceptedFinding {
    pub id: String,
    pub reason: String,
    /// None if the stream has no such finding.
    pub headline: Option<String>,
}

/// Another run can change a stream's verdicts, since segments are shared, so the totals are kept to tell.
#[derive(Serialize, Deserialize)]
struct Kept {
    stream: Digest,
    #[serde(with = "decimal")]
    red: Count,
    acceptance: Acceptance,
}

impl Acceptance {
    pub fn reason_for(&self, id: &str) -> Option<String> {
        self.findings.iter().find(|finding| finding.id == id).map(|finding| finding.reason.clone())
    }
}

impl Store {
    pub fn keep_acceptance(&self, entry: &StreamEntry) -> Result<()> {
        let kept = Kept { stream: entry.id, red: entry.totals.red.clone(), acceptance: entry.acceptance.clone() };
        let mut batch = WriteBatch::default();
        batch.put(format!("accepted/{}", entry.name), self.encode(&kept)?);
        self.write(batch, WriteImportance::Turn)
    }

    /// Gives an entry one of its names, and what was accepted under it.
    pub(super) fn give_name(&self, entry: &mut StreamEntry, name: String) -> Result<()> {
        let key = format!("accepted/{name}");
        let kept = self.get(&key)?.map(|bytes| self.decode::<Kept>(&key, &bytes)).transpose()?;
        let kept = kept.filter(|kept| kept.stream == entry.id && kept.red == entry.totals.red);
        (entry.name, entry.acceptance) = (name, kept.map(|kept| kept.acceptance).unwrap_or_default());
        Ok(())
    }
}
