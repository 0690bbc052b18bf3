//! The GPU and the reference side by side on the same states, and where a whole stream's time goes.

mod log;

pub use log::{LogBench, bench_log};

use crate::gpu::{Gpu, GpuTimes, Gpus};
use crate::judge::JudgeKind;
use crate::model::{Block, Count, Diagram, PreparedSegment, decimal};
use crate::pipeline::{Pipeline, StreamJob};
use crate::pool::gpu::PoolGpuJudge;
use crate::pool::reference::ReferenceJudge;
use crate::pool::{Backend, Fault};
use crate::record::{Origin, PoolScript, Recording, Source};
use crate::request::Request;
use crate::search::{Judge, JudgeError, Note, Stop, WorkUnit};
use crate::store::{Status, Store};
use anyhow::{Context, Result, bail, ensure};
use num_traits::ToPrimitive;
use rayon::prelude::*;
use serde::Serialize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

/// The range is at most this many of the reference's blocks, which one thread judges in a few seconds.
const RANGE_BLOCKS: u32 = 64;
/// A software adapter gets the whole stream only if it has no more states than this.
const MOST_FOR_SOFTWARE: u32 = 1 << 20;

#[derive(Serialize)]
pub struct PoolBench {
    pub name: String,
    pub segment: usize,
    #[serde(with = "decimal")]
    pub first_state: Count,
    #[serde(with = "decimal")]
    pub states: Count,
    /// They agree on every state of the range.
    pub judges: Vec<Timed>,
    pub stream: Option<WholeStream>,
    pub notes: Vec<Note>,
}

#[derive(Serialize)]
pub struct Timed {
    /// `gpu`, `software` or `reference`.
    pub kind: &'static str,
    pub adapter: String,
    pub seconds: f64,
    pub states_per_second: f64,
}

#[derive(Serialize)]
pub struct WholeStream {
    #[serde(flatten)]
    pub timed: Timed,
    #[serde(with = "decimal")]
    pub states: Count,
    #[serde(with = "decimal")]
    pub red: Count,
    /// It includes the masks that segments leave out.
    #[serde(with = "decimal")]
    pub audited: Count,
    /// How many locations the judge looks up for a state, from a sample of one state in 128.
    pub look_ups_a_state: f64,
    pub stages: Vec<StageTime>,
}

/// Stages overlap, so they do not add up to the whole. A kernel has no time where the adapter has no timestamps.
#[derive(Serialize)]
pub struct StageTime {
    pub name: &'static str,
    pub seconds: Option<f64>,
}

/// Fails if the judges differ on any state, or leave one unjudged.
pub fn bench(script: PathBuf, fault: Option<Fault>, stop: &Stop) -> Result<PoolBench> {
    let request = Request::new(Source::Pool(PoolScript::new(script, fault)), JudgeKind::pool(Backend::Reference));
    let adapters = Gpus::shared();
    let (job, record_seconds) = timed(|| request.prepare(stop))?;
    let Origin::Pool(promises) = &job.origin else { bail!("only the pool has a benchmark") };
    let promises = Arc::new(promises.clone());
    let mut notes = Vec::new();
    let reference = |threads| -> Arc<dyn Judge> { Arc::new(ReferenceJudge::new(promises.clone(), false, threads)) };

    let segment = job.plan.segments.iter().max_by_key(|it| &it.states).context("the script leaves no state")?;
    let prepared = Arc::new(PreparedSegment::new(job.plan.clone(), segment.index));
    let middle = prepared.radices.mask(&(&segment.states / 2u32));
    let range = prepared.radices.block_around(middle, block_states(&*reference(1)) * RANGE_BLOCKS);

    let mut contenders = vec![("reference", reference(1))];
    contenders.extend((request.options.jobs > 1).then(|| ("reference", reference(request.options.jobs))));
    let kind = if adapters.has_hardware() { "gpu" } else { "software" };
    let mut gpus = Vec::new();
    if adapters.adapters().is_empty() {
        notes.push("No Vulkan adapter was found, so only the reference is timed.".into());
    } else {
        gpus = adapters.open(&mut notes)?;
        contenders.insert(0, (kind, Arc::new(PoolGpuJudge::on_all(&gpus, &promises)?)));
    }

    let mut rows = Vec::<Timed>::new();
    let mut agreed = None;
    for (kind, judge) in &contenders {
        let (verdicts, seconds) = judge_range(judge, &prepared, &range, stop)?;
        ensure!(!stop.requested(), "interrupted");
        let row = Timed::new(kind, &**judge, range.states.into(), seconds);
        if let Some(mask) = agreed.get_or_insert_with(|| verdicts.clone()).first_difference(&verdicts) {
            let state = &segment.first + prepared.radices.offset(&mask);
            bail!("{} and {} differ on state {state}", rows[0].adapter, row.adapter);
        }
        rows.push(row);
    }

    let mut bench = PoolBench {
        name: job.name.clone(),
        segment: segment.index,
        first_state: &segment.first + prepared.radices.offset(&range.first),
        states: range.states.into(),
        judges: rows,
        stream: None,
        notes,
    };
    if adapters.has_hardware() || !gpus.is_empty() && job.plan.states <= MOST_FOR_SOFTWARE.into() {
        let job = StreamJob { judge: contenders.swap_remove(0).1, ..job };
        bench.stream = Some(whole_stream(job, kind, &gpus, record_seconds, stop)?);
    } else {
        bench.notes.push("No hardware GPU was found, so the whole stream is not timed.".into());
    }
    Ok(bench)
}

impl Timed {
    fn new(kind: &'static str, judge: &dyn Judge, states: f64, seconds: f64) -> Self {
        Self { kind, adapter: judge.profile().adapter.clone(), seconds, states_per_second: states / seconds }
    }
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let started = Instant::now();
    Ok((work()?, started.elapsed().as_secs_f64()))
}

fn block_states(judge: &dyn Judge) -> u32 {
    if let WorkUnit::Block(states) = judge.profile().unit { states } else { 1 }
}

/// The time leaves out opening the segment, which one state judged beforehand completes.
fn judge_range(
    judge: &Arc<dyn Judge>,
    prepared: &Arc<PreparedSegment>,
    range: &Block,
    stop: &Stop,
) -> Result<(Diagram, f64)> {
    let radices = &prepared.radices;
    let open = judge.clone().open(prepared.clone())?;
    open.judge(&radices.block_around(range.first.clone(), 1), stop)?;
    let mut block = radices.block_around(range.first.clone(), block_states(&**judge).min(range.states));
    let mut blocks = Vec::new();
    for _ in 0..range.states / block.states {
        blocks.push(block.clone());
        radices.step(&mut block.first, block.free_digits);
    }
    let lanes = rayon::ThreadPoolBuilder::new().num_threads(judge.profile().lanes).build()?;
    let judge_all = || blocks.par_iter().map(|block| open.judge(block, stop)).collect::<Result<Vec<_>, JudgeError>>();
    let (rulings, seconds) = timed(|| Ok(lanes.install(judge_all)?))?;
    let mut verdicts = Diagram::new(radices);
    rulings.iter().for_each(|judged| verdicts.fill(&judged.verdicts));
    Ok((verdicts, seconds))
}

/// Takes one job through the pipeline.
fn run(store: &Arc<Store>, job: StreamJob, stop: &Stop) -> Result<Arc<Status>> {
    let status = Pipeline::judge_one(store.clone(), job, stop);
    ensure!(!stop.requested(), "interrupted");
    status
}

fn whole_stream(
    job: StreamJob,
    kind: &'static str,
    gpus: &[Arc<Gpu>],
    record: f64,
    stop: &Stop,
) -> Result<WholeStream> {
    let take_spent = || {
        let mut spent = GpuTimes::default();
        gpus.iter().for_each(|gpu| spent.add(gpu.take_spent()));
        spent
    };
    let shader_build = take_spent().shader_build;
    let judge = job.judge.clone();
    let recording = job.recording();
    let folder = tempfile::tempdir().context("cannot make a temporary store")?;
    let store = Arc::new(Store::open(&folder.path().join("judged"))?);
    let status = &run(&store, job, stop)?;
    let totals = &status.entry.totals;
    let spent = take_spent();
    let reason = totals.by_reason.keys().next().map(|reason| format!(": {reason}")).unwrap_or_default();
    ensure!(totals.unjudged() == Count::ZERO, "{} states are unjudged{reason}", totals.unjudged());

    let kernel = |at: usize| spent.kernels.map(|kernels| kernels[at]);
    let stages = [
        ("record", Some(record)),
        ("tables", Some(spent.tables)),
        ("shader build", Some(shader_build)),
        ("judge kernel", kernel(0)),
        ("audit kernel", kernel(1)),
        ("reduce kernels", kernel(2)),
        ("read-back", Some(spent.read_back)),
        ("store", Some(store_again(&store, &Store::open(&folder.path().join("copy"))?, status, &recording)?)),
    ];
    Ok(WholeStream {
        timed: Timed::new(kind, &*judge, totals.states.to_f64().unwrap_or(f64::MAX), status.entry.effort.seconds),
        states: totals.states.clone(),
        red: totals.red.clone(),
        audited: spent.audited.into(),
        look_ups_a_state: spent.look_ups as f64 / spent.sampled.max(1) as f64,
        stages: stages.map(|(name, seconds)| StageTime { name, seconds }).into(),
    })
}

/// The seconds that it takes to write a stream and all its verdicts to an empty store.
fn store_again(from: &Store, to: &Store, status: &Status, recording: &Recording) -> Result<f64> {
    let diagrams = status.outlines.iter().map(|outline| from.diagram(outline)).collect::<Result<Vec<_>, _>>()?;
    let no_outputs = Default::default();
    let write = || {
        to.admit(status.entry.clone(), status.outlines.clone(), recording, false)?;
        Ok(to.save(status, diagrams.iter().enumerate().filter_map(|(at, it)| Some((at, it.as_ref()?, &no_outputs))))?)
    };
    Ok(timed(write)?.1)
}
