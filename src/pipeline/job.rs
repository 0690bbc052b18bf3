//! A recorded stream with its judge, as the pipeline takes it.

use super::piece::Executor;
use crate::judge::JudgeKind;
use crate::judge::command::{Commands, Learning};
use crate::model::{Bound, Plan, Tear};
use crate::record::{Demands, Origin, Recording};
use crate::scheduler::Run;
use crate::search::{Judge, JudgeOptions, Note, ReadyJudge, Stop};
use crate::store::{Attempt, RunEntry, RunMemory, Shard, TypedCommand};
use crate::text::words;
use anyhow::ensure;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A recorded stream with its judge.
pub struct StreamJob {
    pub name: String,
    pub plan: Arc<Plan>,
    pub origin: Origin,
    pub notes: Vec<Note>,
    /// The legal versions of a dump, a line each.
    pub versions: Vec<String>,
    pub judge: Arc<dyn Judge>,
    pub commands: Option<Commands>,
    pub limits: Limits,
    /// Set if other machines judge. The judge here then only says what they must be.
    pub executor: Option<Arc<dyn Executor>>,
    /// The scheduled run that gave the stream. Its entry has no stream or recording yet.
    pub run: Option<Arc<(RunEntry, Run)>>,
    /// What entering the stream clears.
    pub attempt: Option<Attempt>,
    pub demands: Option<Demands>,
    /// How long trying its commands took, which counts in the budget.
    pub spent: Duration,
    /// What the next run under its name can go on from.
    pub memory: Option<RunMemory>,
    /// The reasons for accepting known findings, by their ids.
    pub accept: BTreeMap<String, String>,
    pub typed: Option<TypedCommand>,
    /// It never counts in the gate.
    pub is_demo: bool,
}

impl StreamJob {
    /// Makes the judge, with what an `earlier` one learned. The job has no name, and is to be judged on this machine.
    pub fn new(
        plan: Arc<Plan>,
        origin: Origin,
        kind: &JudgeKind,
        options: JudgeOptions,
        limits: Limits,
        earlier: &[u8],
        stop: &Stop,
    ) -> anyhow::Result<Self> {
        check_bound(limits.bound, &plan, kind)?;
        let started = Instant::now();
        let learning = Learning { earlier, deadline: limits.budget.and_then(|budget| started.checked_add(budget)) };
        let ReadyJudge { judge, notes, versions, learned } = kind.build(options, &plan, &origin, learning, stop)?;
        Ok(Self {
            name: String::new(),
            plan,
            origin,
            notes,
            versions,
            judge,
            commands: kind.commands().cloned(),
            limits,
            executor: None,
            run: None,
            attempt: None,
            demands: None,
            spent: if kind.runs_commands() { started.elapsed() } else { Duration::ZERO },
            memory: kind.runs_commands().then_some(RunMemory { learned, set_up: None }),
            accept: BTreeMap::new(),
            typed: None,
            is_demo: false,
        })
    }

    /// As it is stored, with its notes left to the entry.
    pub fn recording(&self) -> Recording {
        Recording { stream: self.plan.stream.clone(), origin: self.origin.clone(), notes: Vec::new() }
    }
}

fn check_bound(bound: Bound, plan: &Plan, kind: &JudgeKind) -> anyhow::Result<()> {
    ensure!(!bound.is_set() || kind.commands().is_some(), "the pool is always judged whole, with no bound");
    let has_shader = kind.commands().is_some_and(|commands| commands.shader.is_some());
    ensure!(!bound.is_set() || !has_shader, "a shader judges every state, with no bound");
    let by_sector = bound.max_missing.is_some() && plan.model.tear == Tear::Sectors;
    ensure!(!by_sector, "--max-missing counts whole operations, so it cannot go with --tear sectors");
    let marks = plan.stream.marks().count();
    let known = bound.from_mark.max(bound.to_mark) <= Some(marks) && plan.segments.iter().any(|it| bound.has(it));
    ensure!(known, "there are no {bound}: the stream has {}", words::count(marks, "mark"));
    Ok(())
}

/// When to stop judging a stream that still has open states.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub budget: Option<Duration>,
    pub fail_fast: bool,
    pub bound: Bound,
    pub shard: Option<Shard>,
}

/// Records a stream, when its turn comes. Its error is the message for the user.
pub struct PendingJob {
    pub name: String,
    pub record: Box<Record>,
}

type Record = dyn FnOnce(&Stop) -> Result<StreamJob, String> + Send;

impl From<StreamJob> for PendingJob {
    fn from(job: StreamJob) -> Self {
        Self { name: job.name.clone(), record: Box::new(|_| Ok(job)) }
    }
}
