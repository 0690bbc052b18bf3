//! Scheduled runs, and the results of races.

use super::{CHUNK_BYTES, Problem, Result, Store, database::Write};
use crate::{
    model::{Conclusion, Digest},
    record::Recording,
    trace::scheduler::Run,
};
use rocksdb::WriteBatch;
use serde::{Deserialize, Serialize};
use std::{ffi::OsString, time::Duration};

/// What a listing needs of a run, and what a replay needs besides the run itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunEntry {
    pub id: Digest,
    pub name: String,
    /// It follows the words "the program".
    pub outcome: String,
    pub failed: bool,
    pub steps: u64,
    pub preemptions: usize,
    /// The shell command that makes it again.
    pub command: String,
    pub patience: Duration,
    /// The variables whose values a replay takes from its own environment.
    pub withheld: Vec<OsString>,
    /// Its stream, if that was judged.
    pub stream: Option<Digest>,
    /// The passing run of a failing one, and the reverse.
    pub peer: Option<Digest>,
    pub recording: Digest,
    pub imported: bool,
    /// The store has a copy of each file that it read.
    pub packed: bool,
}

/// The latest race under a name. It is entered as incomplete when the race starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RaceEntry {
    pub name: String,
    pub verdict: Conclusion,
    pub schedules: u64,
    pub failing: u64,
    pub passing_run: Option<Digest>,
    pub failing_run: Option<Digest>,
}

impl Store {
    /// Enters a run, as the latest one of its stream.
    pub fn keep_run(&self, entry: &RunEntry, run: &Run, recording: &Recording) -> Result<()> {
        let (mut batch, id) = (WriteBatch::default(), entry.id);
        self.put_recording(&mut batch, entry.recording, recording)?;
        self.visit(&format!("steps/{id}/"), |key, _| {
            batch.delete(key);
            Ok(())
        })?;
        for (at, chunk) in self.pack(run)?.chunks(CHUNK_BYTES).enumerate() {
            batch.put(format!("steps/{id}/{at:08}"), chunk);
        }
        batch.put(format!("run/{id}"), self.encode(entry)?);
        if let Some(stream) = entry.stream {
            batch.put(format!("ran/{stream}"), self.encode(&id)?);
        }
        self.write(batch, Write::Progress)
    }

    pub fn run_entries(&self) -> Result<Vec<RunEntry>> {
        self.scan("run/")?.iter().map(|(id, value)| self.decode(id, value)).collect()
    }

    pub fn run_entry(&self, id: Digest) -> Result<Option<RunEntry>> {
        let key = format!("run/{id}");
        self.get(&key)?.map(|bytes| self.decode(&key, &bytes)).transpose()
    }

    /// The latest run that gave a stream.
    pub fn run_of(&self, stream: Digest) -> Result<Option<RunEntry>> {
        let key = format!("ran/{stream}");
        self.get(&key)?.map_or(Ok(None), |bytes| self.run_entry(self.decode(&key, &bytes)?))
    }

    pub fn run(&self, id: Digest) -> Result<Run> {
        let bytes: Vec<u8> = self.scan(&format!("steps/{id}/"))?.into_iter().flat_map(|(_, chunk)| chunk).collect();
        postcard::from_bytes(&bytes).map_err(|_| self.fail(Problem::Damaged(format!("run {id}"))))
    }

    pub fn keep_race(&self, race: &RaceEntry) -> Result<()> {
        let mut batch = WriteBatch::default();
        batch.put(format!("race/{}", race.name), self.encode(race)?);
        self.write(batch, Write::Turn)
    }

    /// In order of name.
    pub fn races(&self) -> Result<Vec<RaceEntry>> {
        self.scan("race/")?.iter().map(|(name, value)| self.decode(name, value)).collect()
    }
}
