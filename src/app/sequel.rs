//! Opens a further stream by its address, such as `STREAM/STATE`, `STREAM/kill-4` or `STREAM/fail-3-eio`, to any depth.
//!
//! A store keeps only whether that had a red state, so this records and judges it again, in a store of its own.

use crate::judge::JudgeKind;
use crate::judge::command::SequelStep;
use crate::model::Plan;
use crate::pipeline::{Limits, Pipeline, StreamJob};
use crate::record::Origin;
use crate::search::{JudgeOptions, Stop};
use crate::store::{self, Store, StoredStream};
use anyhow::{Context, Result};
use std::sync::Arc;

/// A stream by its name or id, or a further one by its address.
pub fn open_address(store: &Arc<Store>, address: &str, stop: &dyn Fn() -> Result<Stop>) -> Result<StoredStream> {
    let crash = address.rsplit_once('/').and_then(|(stream, step)| Some((stream, SequelStep::parse(step)?)));
    match (store::find(store, address), crash) {
        (Err(_), Some((stream, step))) => open_sequel(&open_address(store, stream, stop)?, &step, &stop()?),
        (status, _) => StoredStream::new(store.clone(), Arc::new(status?)),
    }
}

pub fn open_sequel(crashed: &StoredStream, step: &SequelStep, stop: &Stop) -> Result<StoredStream> {
    let kind = crashed.judge_kind()?;
    let (stream, lineage) = kind.sequel(&crashed.plan, &crashed.origin, step, stop)?;
    let commands = kind.commands().context("only commands have a recovery")?.clone();
    let limits = Limits { bound: commands.later_bound, ..Limits::default() };
    let plan = Arc::new(Plan::new(stream, crashed.plan.model)?);
    let kind = JudgeKind::Sequel(commands, lineage.clone());
    let job = StreamJob::new(plan.clone(), Origin::Program, &kind, JudgeOptions::default(), limits, &[], stop)?;
    let folder = tempfile::tempdir()?;
    let store = Arc::new(Store::open(&folder.path().join("store"))?);
    let name = format!("{}/{step}", crashed.status.entry.name);
    let notes = lineage.story().map(|story| story.replace('\n', " ").into()).into_iter().collect();
    let status = Pipeline::judge_one(store.clone(), StreamJob { name, notes, memory: None, ..job }, stop)?;
    Ok(StoredStream { store, status, plan, origin: Origin::Program, lineage: Some((lineage, Arc::new(folder))) })
}
