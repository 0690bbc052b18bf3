//! A store that stays in use between runs, and is locked for writing only while one needs it.

use crate::gpu::Gpus;
use crate::judge::JudgeKind;
use crate::pipeline::{Limits, PendingJob, Pipeline, StreamJob};
use crate::pool::Backend;
use crate::request::{self, Request};
use crate::search::{JudgeOptions, Note, Stop, WorkUnit};
use crate::store::{Attempt, Store, StoredStream};
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Session {
    path: PathBuf,
    /// Kept until nobody else has it, so that it is closed here and never while it is being opened again.
    writer: Option<Arc<Store>>,
    /// Held so that the adapters stay open from one stream to the next.
    _gpus: Arc<Gpus>,
}

impl Session {
    pub fn new(path: PathBuf) -> Self {
        Self { path, writer: None, _gpus: Gpus::shared() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The store as it is now, for reading.
    pub fn read(&self) -> Result<Arc<Store>> {
        Ok(Arc::new(Store::read(&self.path)?))
    }

    /// Waits until no other tearline is writing to the store, and locks it for [`Self::start`].
    pub fn wait_for_turn(&mut self, stop: &Stop) -> Result<()> {
        self.writer = Some(Arc::new(Store::open_in_turn(&self.path, stop)?));
        Ok(())
    }

    /// The store that it returns shows the run's results as they come.
    pub fn start(&mut self, sources: Vec<PendingJob>) -> Result<(Arc<Store>, Pipeline)> {
        let store = self.writer.take().map_or_else(|| Store::open(&self.path).map(Arc::new), Ok)?;
        self.writer = Some(store.clone());
        Ok((store.clone(), Pipeline::start(store, sources)?))
    }

    /// Unlocks the store if nothing uses it any more. Returns whether it is unlocked.
    pub fn release(&mut self) -> bool {
        self.writer.take_if(|store| Arc::strong_count(store) == 1);
        self.writer.is_none()
    }

    /// From now on the gate waits for each of them.
    pub fn sources(&self, requests: Vec<Request>) -> Vec<PendingJob> {
        request::pending_jobs(requests, &self.path)
    }

    /// Goes on with a stored recording, so its program does not run again.
    pub fn resume(&self, opened: StoredStream) -> Result<PendingJob> {
        let entry = &opened.status.entry;
        let is_whole = entry.bound_covered || entry.totals.judged() == entry.totals.states;
        ensure!(!is_whole, "{} has nothing left to judge", entry.name);
        ensure!(!entry.imported, "{} is imported; only its own command can judge the rest", entry.name);
        let name = entry.name.clone();
        // Entering it again would make it the latest under its name.
        let is_attempted = Attempt::stands_for_stream(&self.path, &name)?;
        let is_latest = !is_attempted && self.read()?.names()?.contains(&(name.clone(), entry.id));
        ensure!(is_latest, "a later run has the name {name}; only its own command can judge the rest of this one");
        let record = move |stop: &Stop| rest_of(&opened, stop).map_err(|error| format!("{error:#}"));
        Ok(PendingJob { name, record: Box::new(record) })
    }
}

fn rest_of(opened: &StoredStream, stop: &Stop) -> Result<StreamJob> {
    let entry = &opened.status.entry;
    let kind = if entry.profile.backend == "gpu" { JudgeKind::pool(Backend::Gpu) } else { opened.judge_kind()? };
    let has_shader = kind.commands().is_some_and(|commands| commands.shader.is_some());
    let classes = has_shader || !matches!(entry.profile.unit, WorkUnit::Block(_));
    let options = JudgeOptions { classes, ..JudgeOptions::default() };
    let limits = Limits { bound: entry.bound, ..Limits::default() };
    let earlier = opened.store.memory(&entry.name)?.map(|(memory, _)| memory).unwrap_or_default();
    let job =
        StreamJob::new(opened.plan.clone(), opened.origin.clone(), &kind, options, limits, &earlier.learned, stop)?;
    let changed = "its judge is not the same here and now (another build, environment or outside file, or a \
                   cross-check), so give its command again";
    ensure!(job.judge.profile().version == entry.profile.version, changed);
    Ok(StreamJob {
        name: entry.name.clone(),
        // The judge makes the other kinds anew.
        notes: entry.notes.iter().filter(|note| matches!(note, Note::Other(_))).cloned().collect(),
        demands: entry.demands.clone(),
        memory: None,
        accept: entry.acceptance.findings.iter().map(|it| (it.id.clone(), it.reason.clone())).collect(),
        typed: opened.store.typed(&entry.name)?,
        is_demo: opened.store.is_demo(&entry.name)?,
        ..job
    })
}
