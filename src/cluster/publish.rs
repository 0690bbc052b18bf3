//! What a coordinator publishes of a stream: its recording, and how to make its judge.

use super::coordinator::ClusterExecutor;
use super::server::Server;
use super::wire::JudgedPlan;
use crate::export::{Sections, read_diagram};
use crate::judge::JudgeKind;
use crate::judge::command::Commands;
use crate::model::{Bound, CrashModel, Digest};
use crate::pipeline::{Executor, StreamJob};
use crate::search::{Adapters, JudgeOptions, WorkUnit};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

pub(super) const JUDGE: &str = "judge";
pub(super) const RECORDING: &str = "recording";

/// It has the names of the commands' variables and a hash of their values, and never the values.
#[derive(Serialize, Deserialize)]
pub(super) struct PublishedJudge {
    pub model: CrashModel,
    pub bound: Bound,
    pub commands: Option<Commands>,
    pub on_gpu: bool,
    pub hardware: bool,
    pub classes: bool,
    pub cross_check: bool,
    pub version: Digest,
    /// What a command judge's version is made of, so that a worker can say where it differs.
    pub parts: BTreeMap<String, Digest>,
    pub identity: Digest,
}

pub(super) fn case(job: &StreamJob) -> JudgedPlan {
    let root = job.commands.as_ref().map(|commands| commands.root.clone()).unwrap_or_default();
    JudgedPlan { plan: job.plan.clone(), judge: job.judge.clone(), bound: job.limits.bound, root, read_diagram }
}

/// The executor that has a job judged by a server's workers.
pub fn publish(server: Server, kind: &JudgeKind, options: JudgeOptions, job: &StreamJob) -> Result<Arc<dyn Executor>> {
    let case = case(job);
    let profile = job.judge.profile();
    let terms = PublishedJudge {
        model: job.plan.model,
        bound: job.limits.bound,
        commands: job.commands.clone().map(Commands::for_elsewhere),
        on_gpu: matches!(profile.backend.as_str(), "gpu" | "shader"),
        hardware: options.adapters == Adapters::OnWorkers { hardware: true },
        classes: if job.commands.is_some() { options.classes } else { profile.unit == WorkUnit::Segment },
        cross_check: matches!(kind, JudgeKind::Pool { cross_check: true, .. }),
        version: profile.version,
        parts: job.judge.parts(),
        identity: case.identity(),
    };
    let sections = [(JUDGE, serde_json::to_vec(&terms)?), (RECORDING, postcard::to_stdvec(&job.recording())?)];
    let object = Sections(sections.map(|(name, bytes)| (name.into(), bytes)).into()).pack()?;
    Ok(Arc::new(ClusterExecutor::start(server, job.name.clone(), case, object)?))
}
