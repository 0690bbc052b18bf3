//! Chooses the judge of a pool stream.

use crate::{
    judge::{
        Judge,
        gpu::{self, Fleet, Gpu},
        reference::Reference,
    },
    model::{Count, Plan},
    pool::Promises,
};
use anyhow::{Context, Result};
use rayon::prelude::*;
use std::sync::{Arc, OnceLock};

/// A card enumerates this many states in some minutes. Past it, classes are the quicker way.
const MOST_TO_ENUMERATE: u64 = 1 << 38;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    /// Every hardware GPU, or else the reference
    #[default]
    Auto,
    /// The shader, on a software adapter if there is no other
    Gpu,
    /// The pool's own recovery, on the CPU
    Reference,
}

/// Opens the GPUs once, for every stream of a run.
#[derive(Default)]
pub struct PoolJudges {
    adapters: OnceLock<Vec<gpu::Adapter>>,
    gpus: OnceLock<Vec<Result<Arc<Gpu>, crate::judge::JudgeError>>>,
}

impl PoolJudges {
    /// Adds a note when `auto` does not take a GPU.
    pub(super) fn choose(
        &self,
        backend: Backend,
        request: &super::Request,
        plan: &Plan,
        promises: Arc<Promises>,
        notes: &mut Vec<String>,
    ) -> Result<Arc<dyn Judge>> {
        let on_gpu = match backend {
            Backend::Reference => false,
            Backend::Gpu => true,
            Backend::Auto if request.classes && plan.states > Count::from(MOST_TO_ENUMERATE) => {
                notes.push("Too many states to enumerate, so the CPU reference judges them by classes.".into());
                false
            }
            Backend::Auto if !self.has_hardware() => {
                notes.push("No hardware GPU was found, so the CPU reference judges instead.".into());
                false
            }
            Backend::Auto => true,
        };
        Ok(if on_gpu {
            Arc::new(Fleet::new(&self.gpus(notes)?, &promises)?)
        } else {
            Arc::new(Reference::new(promises, request.classes, request.jobs))
        })
    }

    pub(super) fn adapters(&self) -> &[gpu::Adapter] {
        self.adapters.get_or_init(gpu::adapters)
    }

    pub(super) fn has_hardware(&self) -> bool {
        self.adapters().iter().any(|adapter| adapter.hardware)
    }

    /// Every hardware adapter that opens, or else one software adapter. Adds a note for each that does not open.
    pub(super) fn gpus(&self, notes: &mut Vec<String>) -> Result<Vec<Arc<Gpu>>> {
        let opened = self.gpus.get_or_init(|| {
            let wanted = self.adapters().iter().enumerate().filter(|(rank, adapter)| adapter.hardware || *rank == 0);
            wanted.collect::<Vec<_>>().par_iter().map(|(_, adapter)| Gpu::new(adapter).map(Arc::new)).collect()
        });
        let first = opened.first().context("no Vulkan adapter was found; `tearline doctor` says more")?;
        let gpus: Vec<_> = opened.iter().flatten().cloned().collect();
        if gpus.is_empty() {
            first.clone()?;
        }
        let failures = opened.iter().filter_map(|gpu| gpu.as_ref().err());
        notes.extend(failures.map(|error| format!("One adapter is left out: {error}.")));
        Ok(gpus)
    }
}
