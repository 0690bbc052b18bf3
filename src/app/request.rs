//! A stream that a user asks to have judged, and how it becomes a job for the pipeline.

use super::{Backend, PoolJudges};
use crate::{
    judge::{
        Judge, Stop,
        command::{CommandJudge, Commands},
    },
    model::{CrashModel, Plan},
    pipeline::{Job, Limits, Source},
    pool::{BUILT_IN, BuiltIn, Fault, Script, format::SECTOR_BYTES},
    record::{self, Origin, Recording},
};
use anyhow::{Context, Result, bail, ensure};
use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::Duration,
};

const COMMAND_BUDGET: Duration = Duration::from_secs(600);

#[derive(Clone, Debug)]
pub struct Request {
    pub name: Option<String>,
    pub subject: Subject,
    pub model: CrashModel,
    pub classes: bool,
    pub jobs: usize,
    pub limits: Limits,
}

#[derive(Clone, Debug)]
pub enum Subject {
    /// The script is a built-in's name, or else a file.
    Pool {
        script: PathBuf,
        fault: Option<Fault>,
        backend: Backend,
    },
    BlockLog {
        log: PathBuf,
        base: PathBuf,
        marks: Option<PathBuf>,
        commands: Commands,
    },
}

impl Request {
    pub fn new(subject: Subject) -> Self {
        let jobs = thread::available_parallelism().map_or(1, usize::from);
        let budget = (!matches!(subject, Subject::Pool { .. })).then_some(COMMAND_BUDGET);
        let limits = Limits { budget, fail_fast: false };
        Self { name: None, subject, model: CrashModel::default(), classes: true, jobs, limits }
    }

    /// A file's folder is part of the name, so that two files' results never hide each other.
    pub fn name(&self) -> String {
        let of = |path: &Path| path.strip_prefix(".").unwrap_or(path).to_string_lossy().into_owned();
        self.name.clone().unwrap_or_else(|| match &self.subject {
            Subject::Pool { script, fault: None, .. } => of(script),
            Subject::Pool { script, fault: Some(fault), .. } => format!("{}+{}", of(script), fault.name()),
            Subject::BlockLog { log, .. } => of(log).trim_end_matches(".log").into(),
        })
    }

    /// Records the stream, and makes its judge. Nothing here touches a store.
    pub fn prepare(&self, judges: &PoolJudges, stop: &Stop) -> Result<Job> {
        let Recording { stream, origin, mut notes } = self.record()?;
        let plan = Arc::new(Plan::new(stream, self.model)?);
        let (judge, commands): (Arc<dyn Judge>, _) = match (&self.subject, &origin) {
            (Subject::Pool { backend, .. }, Origin::Pool(promises)) => {
                (judges.choose(*backend, self, &plan, Arc::new(promises.clone()), &mut notes)?, None)
            }
            (Subject::Pool { .. }, _) => unreachable!("a script's recording has promises"),
            (Subject::BlockLog { commands, .. }, _) => {
                let judge = CommandJudge::new(commands.clone(), plan.clone(), &origin, self.jobs)?;
                judge.vet(stop)?;
                notes.extend(judge.notes());
                (Arc::new(judge), Some(commands.clone()))
            }
        };
        Ok(Job { name: self.name(), plan, origin, notes, judge, commands, limits: self.limits })
    }

    /// The same, for the pipeline to do when its turn comes.
    pub fn source(self, judges: Arc<PoolJudges>) -> Source {
        Box::new(move |stop| self.prepare(&judges, stop).map_err(|error| format!("{}: {error:#}", self.name())))
    }

    fn record(&self) -> Result<Recording> {
        match &self.subject {
            Subject::Pool { script, fault, .. } => {
                let whole_sectors = (self.model.sector_bytes as usize).is_multiple_of(SECTOR_BYTES);
                ensure!(whole_sectors, "the pool needs a --sector that is a multiple of {SECTOR_BYTES}");
                let recording = Script::parse(&script_text(script)?).and_then(|it| record::pool::record(&it, *fault));
                recording.with_context(|| script.display().to_string())
            }
            Subject::BlockLog { log, base, marks, .. } => Ok(record::blocklog::record(log, base, marks.as_deref())?),
        }
    }
}

fn script_text(script: &Path) -> Result<String> {
    if let Some(built_in) = script.to_str().and_then(BuiltIn::named) {
        return Ok(built_in.text.into());
    }
    match fs::read(script) {
        Ok(bytes) => Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned()),
        Err(error) => {
            let names: Vec<_> = BUILT_IN.iter().map(|script| script.name).collect();
            bail!("cannot read script {}: {error}; the built-in scripts are {}", script.display(), names.join(", "))
        }
    }
}

/// What the explorer judges on an empty store: something red at once, then ever larger streams.
pub fn demo() -> Vec<Request> {
    let streams = [
        ("tiny", None),
        ("tiny", Some(Fault::MissingBarrier)),
        ("tiny", Some(Fault::OverwriteInPlace)),
        ("first-write", None),
        ("first-write", Some(Fault::RootWithoutFua)),
        ("to-rollback", None),
        ("full", None),
    ];
    let pool = |(script, fault): (&str, _)| Subject::Pool { script: script.into(), fault, backend: Backend::Auto };
    streams.map(pool).map(Request::new).into()
}
