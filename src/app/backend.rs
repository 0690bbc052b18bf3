//! Chooses the judge of a pool stream.

use super::request::Request;
use crate::judge::{
    Adapters, Judge,
    gpu::{Adapter, Cards, Fleet, Gpu, GpuJudge},
    reference::Reference,
};
use crate::model::{Count, Plan};
use crate::pool::Promises;
use anyhow::Result;
use std::sync::Arc;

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
    cards: Cards,
}

impl PoolJudges {
    /// Adds a note when `auto` does not take a GPU.
    pub(super) fn choose(
        &self,
        backend: Backend,
        request: &Request,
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
            Backend::Auto if request.spread.access.url.is_some() => {
                notes.push("The workers judge with the CPU reference; --backend gpu would take their GPUs.".into());
                false
            }
            Backend::Auto if !self.has_hardware() => {
                notes.push("No hardware GPU was found, so the CPU reference judges instead.".into());
                false
            }
            Backend::Auto => true,
        };
        Ok(if on_gpu && let Adapters::OnWorkers { hardware } = request.spread.adapters() {
            Arc::new(GpuJudge::absent(promises, hardware))
        } else if on_gpu {
            Arc::new(Fleet::new(&self.gpus(notes)?, &promises)?)
        } else {
            Arc::new(Reference::new(promises, request.classes, request.jobs))
        })
    }

    pub(super) fn adapters(&self) -> &[Adapter] {
        self.cards.adapters()
    }

    pub(super) fn has_hardware(&self) -> bool {
        self.adapters().iter().any(|adapter| adapter.hardware)
    }

    pub(super) fn gpus(&self, notes: &mut Vec<String>) -> Result<Vec<Arc<Gpu>>> {
        Ok(self.cards.gpus(notes)?)
    }
}
