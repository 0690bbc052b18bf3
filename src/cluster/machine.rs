//! This machine as a worker. A published stream is someone else's, and is checked as an import is.

use super::access::ServerAccess;
use super::publish::{self, JUDGE, PublishedJudge, RECORDING};
use super::server::Server;
use super::wire::JudgedPlan;
use super::worker::{self, Host};
use crate::export::{Sections, read_plan};
use crate::gpu::Gpus;
use crate::judge::JudgeKind;
use crate::judge::command::Commands;
use crate::pipeline::{Limits, StreamJob};
use crate::pool::Backend;
use crate::search::{self, Adapters, JudgeOptions, Stop};
use anyhow::{Context, Result, bail, ensure};
use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fs, process};

/// A refusal names at most this many of the parts that differ.
const PARTS_SHOWN: usize = 5;

pub struct WorkerOptions {
    pub access: ServerAccess,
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
    /// Held so that the adapters stay open from one run to the next.
    gpus: Arc<Gpus>,
    log: Box<dyn Fn(&str) + Send + Sync>,
}

/// Serves every coordinator of a server until it is stopped.
pub fn work(options: WorkerOptions, log: impl Fn(&str) + Send + Sync + 'static, stop: &Stop) -> Result<()> {
    let server = Server::connect(&options.access)?;
    let root = env::current_dir().context("cannot find the current folder")?;
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    let name = options.name.clone().unwrap_or_else(|| format!("{}:{}", host.trim(), process::id()));
    let machine = Machine { options, name, root, gpus: Gpus::shared(), log: Box::new(log) };
    Ok(worker::serve(server, machine, stop)?)
}

impl Host for Machine {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn jobs(&self) -> usize {
        self.options.jobs.unwrap_or_else(search::all_cores)
    }

    fn admit(&self, object: &[u8], stop: &Stop) -> Result<JudgedPlan, String> {
        self.case(object, stop).map_err(|error| format!("{error:#}"))
    }

    fn log(&self, line: &str) {
        (self.log)(line);
    }
}

impl Machine {
    fn case(&self, object: &[u8], stop: &Stop) -> Result<JudgedPlan> {
        let limit = self.options.limit_mebibytes;
        let unsound = "it cannot take the published stream";
        let mut sections = Sections::unpack(object, limit).context(unsound)?;
        let terms: PublishedJudge = serde_json::from_slice(&sections.take(JUDGE)?).context(unsound)?;
        let (plan, origin) = read_plan(&sections.take(RECORDING)?, terms.model, limit).context(unsound)?;
        let options = JudgeOptions { classes: terms.classes, jobs: self.jobs(), adapters: Adapters::Here };
        let limits = Limits { bound: terms.bound, ..Limits::default() };
        let job = StreamJob::new(Arc::new(plan), origin, &self.judge_kind(&terms)?, options, limits, &[], stop)?;
        if job.judge.profile().version != terms.version {
            let mut parts = JudgedPlan::differences(&job.judge.parts(), &terms.parts);
            parts.truncate(PARTS_SHOWN);
            bail!(
                "its judge version differs, in {}",
                if parts.is_empty() { "tearline's build".into() } else { parts.join("; ") }
            );
        }
        let case = publish::case(&job);
        ensure!(case.identity() == terms.identity, "its judge version differs, in what --dump prints with no crash");
        Ok(case)
    }

    fn judge_kind(&self, terms: &PublishedJudge) -> Result<JudgeKind> {
        if terms.on_gpu && self.gpus.has_hardware() != terms.hardware {
            let wanted = if terms.hardware {
                "a hardware GPU, unless it is given --software-workers"
            } else {
                "a software adapter"
            };
            bail!("its judge version differs, in the adapter: the coordinator takes {wanted}");
        }
        let Some(commands) = &terms.commands else {
            let backend = if terms.on_gpu { Backend::Gpu } else { Backend::Reference };
            return Ok(JudgeKind::Pool { backend, cross_check: terms.cross_check });
        };
        let runs_commands = commands.shader.as_ref().is_none_or(|shader| shader.cross_check);
        ensure!(self.options.allow_commands || !runs_commands, "it runs commands only with --allow-commands");
        ensure!(commands.variables.is_some(), "the published commands ask for its whole environment");
        ensure!(commands.timeout.as_secs() < 1 << 32, "the published time-out is out of range");
        commands.validate()?;
        Ok(JudgeKind::Commands(Commands { root: self.root.clone(), ..commands.clone() }))
    }
}
