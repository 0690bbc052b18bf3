//! One stored run: its steps by name, its bookmarks, and consent to its program.

use super::Store;
use super::folder::{Bookmark, BookmarkPlace};
use super::run_names::require_run;
use super::runs::RunEntry;
use crate::model::{Digest, decimal};
use crate::record::Recording;
use crate::scheduler::{Run, RunStep, shown_variables};
use crate::text::words::quote;
use anyhow::{Context, Result, ensure};
use std::sync::Arc;

pub struct StoredRun {
    pub store: Arc<Store>,
    pub entry: RunEntry,
    pub run: Run,
    pub recording: Recording,
}

impl StoredRun {
    pub fn new(store: Arc<Store>, entry: RunEntry) -> Result<Self> {
        Ok(Self { run: store.run(entry.id)?, recording: store.recording(entry.recording)?, store, entry })
    }

    pub fn find(store: Arc<Store>, wanted: &str) -> Result<Self> {
        let entry = require_run(&store, wanted)?;
        Self::new(store, entry)
    }

    /// The passing run of a failing one, and the reverse.
    pub fn peer(&self) -> Result<Option<Self>> {
        let role = if self.entry.failed { "passing" } else { "failing" };
        let name = format!("{}/{role}", self.entry.race_name().unwrap_or_default());
        let entry = self.entry.peer.map(|id| self.store.run_as(id, &name)).transpose()?.flatten();
        entry.map(|entry| Self::new(self.store.clone(), entry)).transpose()
    }

    /// Reads a step number as people type it, or `last`, or `difference` for the first that is not the peer's.
    pub fn parse_step(&self, text: &str) -> Result<usize> {
        let name = &self.entry.name;
        let steps = self.run.steps.len();
        let step = match text.trim().to_lowercase().as_str() {
            "last" => steps.saturating_sub(1),
            "difference" => {
                let step = self.peer()?.and_then(|peer| self.run.first_difference(&peer.run));
                step.with_context(|| format!("{name} has no other run to differ from"))?.min(steps.saturating_sub(1))
            }
            _ => {
                let step = decimal::parse(text)
                    .with_context(|| format!("{text:?} is not a step number, last or difference"))?;
                step.try_into().unwrap_or(usize::MAX)
            }
        };
        ensure!(step < steps, "there is no step {}: {name} has steps 0 to {}", text.trim(), steps.saturating_sub(1));
        Ok(step)
    }

    pub fn step(&self, at: usize) -> Result<&RunStep> {
        self.run.steps.get(at).with_context(|| format!("there is no step {at}"))
    }

    /// In order of step.
    pub fn bookmarks(&self) -> Result<Vec<Bookmark>> {
        Ok(self.store.bookmarks(self.entry.id)?)
    }

    /// Adds a bookmark, or replaces its note.
    pub fn bookmark(&self, step: usize, note: &str) -> Result<()> {
        self.step(step)?;
        Ok(self.store.put_bookmark(self.entry.id, BookmarkPlace::Step(step), note)?)
    }

    /// Returns whether there was one.
    pub fn unbookmark(&self, step: usize) -> Result<bool> {
        Ok(self.store.remove_bookmark(self.entry.id, &BookmarkPlace::Step(step))?)
    }

    /// What a replay starts: the variables that have values, and then the program.
    pub fn command_lines(&self) -> Vec<String> {
        let command = &self.run.command;
        let variables =
            shown_variables(&command.environment).map(|(name, value)| format!("{}={}", quote(name), quote(value)));
        variables.chain([command.arguments.iter().map(quote).collect::<Vec<_>>().join(" ")]).collect()
    }

    /// False for an imported run whose program the user has not agreed to.
    pub fn may_run(&self) -> bool {
        !self.entry.imported || self.store.has_consent(run_terms(&self.entry, &self.run))
    }

    /// Gives or withdraws consent to what [`Self::command_lines`] shows, for the peer too if it has the same.
    pub fn allow(&self, allowed: bool) -> Result<()> {
        ensure!(self.entry.imported, "{} has no imported commands", self.entry.name);
        let peer = self.peer()?.filter(|peer| peer.entry.imported && peer.run.command == self.run.command);
        peer.iter()
            .chain([self])
            .try_for_each(|it| Ok(self.store.set_consent(run_terms(&it.entry, &it.run), allowed)?))
    }
}

/// What consent is to. It covers the inputs and the folder, which hold the program.
pub fn run_terms(entry: &RunEntry, run: &Run) -> Digest {
    Digest::of(&("run", entry.id, entry.recording, &run.command, &run.inputs, &entry.withheld))
}
