//! This machine as a worker. A published stream is someone else's, and is checked as an import is.

use super::dossier::{self, JUDGE, RECORDING, Terms};
use crate::app::{
    Backend, PoolJudges, Request, Subject,
    sharing::{Sections, read_plan},
};
use crate::cluster::{self, Access, Host, Server, wire::Case};
use crate::judge::{Stop, command::Commands, gpu::Cards};
use crate::record::Origin;
use anyhow::{Context, Result, bail, ensure};
use std::{env, fs, path::PathBuf, process, sync::Arc, thread};

/// A refusal names at most this many of the parts that differ.
const PARTS_SHOWN: usize = 5;

pub struct WorkerOptions {
    pub access: Access,
    pub name: Option<String>,
    pub jobs: Option<usize>,
    pub allow_commands: bool,
    /// The most that a stream may unpack to. It limits the work of planning it as well.
    pub limit_mebibytes: u32,
}

struct Machine {
    options: WorkerOptions,
    name: String,
    root: PathBuf,
    /// These keep the adapters open from one run to the next.
    judges: PoolJudges,
    _cards: Arc<Cards>,
    log: Box<dyn Fn(&str) + Send + Sync>,
}

/// Serves every coordinator of a server until it is stopped.
pub fn work(options: WorkerOptions, log: impl Fn(&str) + Send + Sync + 'static, stop: &Stop) -> Result<()> {
    let (server, root) =
        (Server::connect(&options.access)?, env::current_dir().context("cannot find the current folder")?);
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    let name = options.name.clone().unwrap_or_else(|| format!("{}:{}", host.trim(), process::id()));
    let machine =
        Machine { options, name, root, judges: PoolJudges::default(), _cards: Cards::shared(), log: Box::new(log) };
    Ok(cluster::serve(server, machine, stop)?)
}

impl Host for Machine {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn jobs(&self) -> usize {
        self.options.jobs.unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from))
    }

    fn admit(&self, object: &[u8], stop: &Stop) -> Result<Case, String> {
        self.case(object, stop).map_err(|error| format!("{error:#}"))
    }

    fn log(&self, line: &str) {
        (self.log)(line);
    }
}

impl Machine {
    fn case(&self, object: &[u8], stop: &Stop) -> Result<Case> {
        let (limit, unsound) = (self.options.limit_mebibytes, "it cannot take the published stream");
        let mut sections = Sections::unpack(object, limit).context(unsound)?;
        let terms: Terms = serde_json::from_slice(&sections.take(JUDGE)?).context(unsound)?;
        let (plan, origin) = read_plan(&sections.take(RECORDING)?, terms.model, limit).context(unsound)?;
        let subject = self.subject(&terms, &origin)?;
        let mut request = Request::new(subject);
        (request.model, request.limits.bound, request.jobs) = (terms.model, terms.bound, self.jobs());
        (request.classes, request.cross_check) = (terms.classes, terms.cross_check);
        let job = request.job_of(Arc::new(plan), origin, Vec::new(), &self.judges, stop)?;
        if job.judge.profile().version != terms.version {
            let mut parts = Case::differences(&job.judge.parts(), &terms.parts);
            parts.truncate(PARTS_SHOWN);
            bail!(
                "its judge version differs, in {}",
                if parts.is_empty() { "tearline's build".into() } else { parts.join("; ") }
            );
        }
        let case = dossier::case(&job);
        ensure!(case.identity() == terms.identity, "its judge version differs, in what --dump prints with no crash");
        Ok(case)
    }

    /// Only the judge of a subject is used, since the recording is made already.
    fn subject(&self, terms: &Terms, origin: &Origin) -> Result<Subject> {
        if terms.on_gpu && self.judges.has_hardware() != terms.hardware {
            let wanted = if terms.hardware {
                "a hardware GPU, unless it is given --software-workers"
            } else {
                "a software adapter"
            };
            bail!("its judge version differs, in the adapter: the coordinator takes {wanted}");
        }
        match (&terms.commands, origin) {
            (None, Origin::Pool(_)) => {
                let backend = if terms.on_gpu { Backend::Gpu } else { Backend::Reference };
                Ok(Subject::Pool { script: PathBuf::new(), fault: None, backend })
            }
            (Some(commands), Origin::BlockLog | Origin::MarkedLog(_) | Origin::Program | Origin::Enclosed(_)) => {
                let runs_commands = commands.shader.as_ref().is_none_or(|shader| shader.cross_check);
                ensure!(self.options.allow_commands || !runs_commands, "it runs commands only with --allow-commands");
                ensure!(commands.variables.is_some(), "the published commands ask for its whole environment");
                ensure!(commands.timeout.as_secs() < 1 << 32, "the published time-out is out of range");
                commands.validate()?;
                let commands = Commands { root: self.root.clone(), ..commands.clone() };
                Ok(Subject::BlockLog {
                    log: PathBuf::new(),
                    base: PathBuf::new(),
                    reading: Default::default(),
                    commands,
                })
            }
            _ => bail!("the published judge does not fit its recording"),
        }
    }
}
