//! A store that stays in use between runs, and is locked for writing only while one needs it.

use super::{
    attempts,
    backend::{Backend, PoolJudges},
    inspect::Opened,
    request::{Request, Subject},
};
use crate::judge::{Adapters, Evidence, Grain, Judge, Stop};
use crate::pipeline::{Limits, PendingJob, Pipeline, StreamJob};
use crate::record::Origin;
use crate::store::{Attempt, Store};
use anyhow::{Result, ensure};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub struct Session {
    path: PathBuf,
    /// Kept until nobody else has it, so that it is closed here and never while it is being opened again.
    writer: Option<Arc<Store>>,
    judges: Arc<PoolJudges>,
}

impl Session {
    pub fn new(path: PathBuf) -> Self {
        Self { path, writer: None, judges: Arc::default() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The store as it is now, for reading.
    pub fn read(&self) -> Result<Arc<Store>> {
        Ok(Arc::new(Store::read(&self.path)?))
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
        attempts::sources(requests, &self.judges, &self.path)
    }

    /// Goes on with a stored recording, so its program does not run again.
    pub fn resume(&self, opened: Opened) -> Result<PendingJob> {
        let (entry, judges) = (&opened.status.entry, self.judges.clone());
        let is_whole = entry.bound_covered || entry.totals.judged() == entry.totals.states;
        ensure!(!is_whole, "{} has nothing left to judge", entry.name);
        ensure!(!entry.imported, "{} is imported; only its own command can judge the rest", entry.name);
        let name = entry.name.clone();
        // Entering it again would make it the latest under its name.
        let is_attempted = Attempt::stands_for_stream(&self.path, &name)?;
        let is_latest = !is_attempted && self.read()?.names()?.contains(&(name.clone(), entry.id));
        ensure!(is_latest, "a later run has the name {name}; only its own command can judge the rest of this one");
        let record = move |stop: &Stop| rest_of(&opened, &judges, stop).map_err(|error| format!("{error:#}"));
        Ok(PendingJob { name, record: Box::new(record) })
    }
}

fn rest_of(opened: &Opened, judges: &PoolJudges, stop: &Stop) -> Result<StreamJob> {
    let (entry, plan) = (&opened.status.entry, opened.plan.clone());
    let backend = if entry.profile.backend == "gpu" { Backend::Gpu } else { Backend::Reference };
    let usual = Request::new(Subject::Pool { script: PathBuf::new(), fault: None, backend });
    let request = Request { classes: !matches!(entry.profile.grain, Grain::Block(_)), ..usual };
    let judge: Arc<dyn Judge> = match &opened.origin {
        Origin::Pool(promises) => {
            judges.choose(backend, &request, &plan, Arc::new(promises.clone()), &mut Vec::new())?
        }
        origin => {
            let commands = opened.commands()?;
            let classes = request.classes || commands.shader.is_some();
            commands.vetted(Adapters::Here, &plan, origin, request.jobs, classes, stop)?.judge
        }
    };
    let changed = "its judge is not the same here and now (another build, environment or outside file, or a \
                   cross-check), so give its command again";
    ensure!(judge.profile().version == entry.profile.version, changed);

    // The run will make its remarks anew.
    let mut evidence = Evidence::default();
    opened.status.tallies.iter().for_each(|tally| evidence.add(&tally.evidence));
    let remarks = judge.remarks(&evidence, false);
    Ok(StreamJob {
        name: entry.name.clone(),
        notes: entry.notes.iter().filter(|note| !remarks.contains(note)).cloned().collect(),
        versions: entry.versions.clone(),
        commands: entry.commands.clone(),
        demands: entry.demands.clone(),
        is_demo: opened.store.is_demo(&entry.name)?,
        limits: Limits { bound: entry.bound, ..Limits::default() },
        ..StreamJob::new(plan, opened.origin.clone(), judge)
    })
}
