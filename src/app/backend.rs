//! Chooses the judge of a pool stream.

use crate::{
    judge::{
        Judge,
        gpu::{self, Gpu, GpuJudge},
        reference::Reference,
    },
    model::{Count, Plan},
    pool::Promises,
};
use anyhow::{Context, Result};
use std::sync::{Arc, OnceLock};

/// A card enumerates this many states in some minutes. Past it, classes are the quicker way.
const MOST_TO_ENUMERATE: u64 = 1 << 38;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    /// A hardware GPU, or else the reference
    #[default]
    Auto,
    /// The shader, on a software adapter if there is no other
    Gpu,
    /// The pool's own recovery, on the CPU
    Reference,
}

/// Opens the GPU once, for every stream of a run.
#[derive(Default)]
pub struct PoolJudges {
    adapters: OnceLock<Vec<gpu::Adapter>>,
    gpu: OnceLock<Result<Arc<Gpu>, crate::judge::JudgeError>>,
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
        let best = || self.adapters.get_or_init(gpu::adapters).first();
        let adapter = match backend {
            Backend::Reference => None,
            Backend::Gpu => Some(best().context("no Vulkan adapter was found; `tearline doctor` says more")?),
            Backend::Auto if request.classes && plan.states > Count::from(MOST_TO_ENUMERATE) => {
                notes.push("Too many states to enumerate, so the CPU reference judges them by classes.".into());
                None
            }
            Backend::Auto => best().filter(|adapter| adapter.hardware).or_else(|| {
                notes.push("No hardware GPU was found, so the CPU reference judges instead.".into());
                None
            }),
        };
        Ok(match adapter {
            Some(adapter) => {
                let gpu = self.gpu.get_or_init(|| Gpu::new(adapter).map(Arc::new)).clone()?;
                Arc::new(GpuJudge::new(gpu, promises)?)
            }
            None => Arc::new(Reference::new(promises, request.classes, request.jobs)),
        })
    }
}
