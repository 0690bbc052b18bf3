//! Scheduled runs, and the results of races.

use super::Store;
use super::chunks::CHUNK_BYTES;
use super::database::WriteImportance;
use super::entries::StreamEntry;
use super::error::Result;
use super::reds::{Latest, Strictness};
use crate::model::{Conclusion, Digest};
use crate::record::Recording;
use crate::scheduler::{Input, Run, RunOptions};
use rocksdb::WriteBatch;
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::time::Duration;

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

/// The latest race under a name. It is entered as incomplete once its first schedule has run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RaceEntry {
    pub name: String,
    pub verdict: Conclusion,
    pub schedules: u64,
    pub failing: u64,
    pub passing_run: Option<Digest>,
    pub failing_run: Option<Digest>,
    /// None in format 1.
    pub strictness: Option<Strictness>,
}

impl RunEntry {
    /// One with no name, command, stream or recording yet.
    pub fn of(run: &Run) -> Self {
        Self {
            id: run.id,
            name: String::new(),
            outcome: run.ending.to_string(),
            failed: !run.passed(),
            steps: run.step_count,
            preemptions: run.preemptions.len(),
            command: String::new(),
            patience: RunOptions::default().patience,
            withheld: Vec::new(),
            stream: None,
            peer: None,
            recording: Digest([0; 32]),
            imported: false,
            packed: false,
        }
    }

    /// The race of `NAME/failing` and `NAME/passing`.
    pub fn race_name(&self) -> Option<&str> {
        self.name.strip_suffix("/failing").or(self.name.strip_suffix("/passing"))
    }

    /// One run can have several names, each with its own judge and so with its own outcome.
    fn labelled(self, label: Self) -> Self {
        let Self { name, outcome, failed, command, stream, peer, .. } = label;
        Self { name, outcome, failed, command, stream, peer, ..self }
    }
}

impl Store {
    /// Enters a run, as the latest one under its name and of its stream.
    pub fn keep_run(&self, entry: &RunEntry, run: &Run, recording: &Recording) -> Result<()> {
        self.put_run(entry, run, recording, true)
    }

    /// The same for a run from a file, which never takes a name from one that was made here.
    pub fn adopt_run(&self, entry: &RunEntry, run: &Run, recording: &Recording) -> Result<()> {
        let is_free = self.run_named(&entry.name)?.is_none_or(|holder| holder.imported);
        self.put_run(entry, run, recording, entry.imported && is_free)
    }

    fn put_run(&self, entry: &RunEntry, run: &Run, recording: &Recording, takes_name: bool) -> Result<()> {
        let mut batch = WriteBatch::default();
        let id = entry.id;
        // An id goes on standing for a failure until the race that found it says otherwise.
        let by_id = match self.run_entry(id)? {
            Some(known) if known.failed && !entry.failed && known.race_name() != entry.race_name() => {
                entry.clone().labelled(known)
            }
            known => RunEntry { peer: entry.peer.or(known.and_then(|known| known.peer)), ..entry.clone() },
        };
        self.put_recording(&mut batch, entry.recording, recording)?;
        self.visit(&format!("steps/{id}/"), |key, _| {
            batch.delete(key);
            Ok(())
        })?;
        for (at, chunk) in self.pack(run)?.chunks(CHUNK_BYTES).enumerate() {
            batch.put(format!("steps/{id}/{at:08}"), chunk);
        }
        batch.put(format!("run/{id}"), self.encode(&by_id)?);
        if takes_name {
            batch.put(format!("label/{}", entry.name), self.encode(entry)?);
        }
        if let Some(stream) = entry.stream {
            batch.put(format!("ran/{stream}"), self.encode(&id)?);
        }
        self.write(batch, WriteImportance::Progress)
    }

    pub fn run_entries(&self) -> Result<Vec<RunEntry>> {
        self.scan("run/")?.iter().map(|(id, value)| self.decode(id, value)).collect()
    }

    pub fn run_entry(&self, id: Digest) -> Result<Option<RunEntry>> {
        let key = format!("run/{id}");
        self.get(&key)?.map(|bytes| self.decode(&key, &bytes)).transpose()
    }

    /// The latest run under a name, as it was entered there.
    pub fn run_named(&self, name: &str) -> Result<Option<RunEntry>> {
        let key = format!("label/{name}");
        let Some(bytes) = self.get(&key)? else { return Ok(None) };
        let label: RunEntry = self.decode(&key, &bytes)?;
        Ok(self.run_entry(label.id)?.map(|entry| entry.labelled(label)))
    }

    /// A run as a name has it, or else as its id does.
    pub fn run_as(&self, id: Digest, name: &str) -> Result<Option<RunEntry>> {
        self.run_named(name)?.filter(|entry| entry.id == id).map_or_else(|| self.run_entry(id), |entry| Ok(Some(entry)))
    }

    /// The run that gave a stream under the name that it has in `stream`. Many programs can give one stream.
    pub fn run_under(&self, stream: &StreamEntry) -> Result<Option<RunEntry>> {
        let name = &stream.name;
        let latest = self.run_of(stream.id)?;
        let gave_it = |entry: &RunEntry| entry.stream == Some(stream.id);
        let raced = self.races()?.into_iter().find(|race| race.name == *name).map(|race| self.runs_of_race(&race));
        let raced = raced.transpose()?.into_iter().flatten().find(gave_it);
        // Where a race and a `run` share the name, the later one has it.
        let mut own: Vec<_> = self.run_named(name)?.filter(gave_it).into_iter().chain(raced).collect();
        own.sort_by_key(|entry| latest.as_ref().is_none_or(|latest| latest.id != entry.id));
        Ok(own.into_iter().next().or(latest))
    }

    /// The failing one is first.
    pub fn runs_of_race(&self, race: &RaceEntry) -> Result<Vec<RunEntry>> {
        let roles = [("failing", race.failing_run), ("passing", race.passing_run)];
        let entry = |(role, id): (_, Option<Digest>)| self.run_as(id?, &format!("{}/{role}", race.name)).transpose();
        roles.into_iter().filter_map(entry).collect()
    }

    /// The latest run that gave a stream, under any name.
    pub fn run_of(&self, stream: Digest) -> Result<Option<RunEntry>> {
        let key = format!("ran/{stream}");
        self.get(&key)?.map_or(Ok(None), |bytes| self.run_entry(self.decode(&key, &bytes)?))
    }

    pub fn run(&self, id: Digest) -> Result<Run> {
        self.unpack_chunks("steps", id)
    }

    pub fn keep_race(&self, race: &RaceEntry) -> Result<()> {
        let mut batch = WriteBatch::default();
        let key = format!("race/{}", race.name);
        if let Some(bytes) = self.get(&key)? {
            self.displace(&mut batch, &Latest::of_race(&self.decode(&key, &bytes)?))?;
        }
        batch.put(key, self.encode(race)?);
        self.write(batch, WriteImportance::Turn)
    }

    /// In order of name.
    pub fn races(&self) -> Result<Vec<RaceEntry>> {
        self.scan("race/")?.iter().map(|(name, value)| self.decode(name, value)).collect()
    }
}

/// What a race's name has after its program's, so that `run` and `race` never hide each other's result.
pub const SUFFIX: &str = "+race";
pub const VM_SUFFIX: &str = "-vm";

pub fn input_files(run: &Run) -> impl Iterator<Item = (&OsStr, Digest)> {
    run.inputs.iter().filter_map(|(path, input)| match input {
        Input::File { contents, .. } => Some((path.as_os_str(), (*contents)?)),
        _ => None,
    })
}
