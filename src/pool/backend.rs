//! Chooses the judge of a pool stream.

use super::cross_check::CrossCheck;
use super::gpu::PoolGpuJudge;
use super::promise::Promises;
use super::reference::ReferenceJudge;
use crate::gpu::Gpus;
use crate::model::{Count, Plan};
use crate::search::{Adapters, Judge, JudgeError, JudgeOptions, ReadyJudge};
use std::sync::Arc;

/// A card enumerates this many states in some minutes. Past it, classes are the quicker way.
const MOST_TO_ENUMERATE: u64 = 1 << 38;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Backend {
    /// Every hardware GPU, or else the reference
    #[default]
    Auto,
    /// The shader, on a software adapter if there is no other
    Gpu,
    /// The pool's own recovery, on the CPU
    Reference,
}

impl Backend {
    /// It has a note when `auto` does not take a GPU.
    pub fn judge(self, plan: &Plan, promises: &Promises, options: JudgeOptions) -> Result<ReadyJudge, JudgeError> {
        let gpus = Gpus::shared();
        let promises = Arc::new(promises.clone());
        let why_not_gpu = match self {
            Self::Reference | Self::Gpu => None,
            Self::Auto if options.classes && plan.states > Count::from(MOST_TO_ENUMERATE) => {
                Some("Too many states to enumerate, so the CPU reference judges them by classes.")
            }
            Self::Auto if options.adapters != Adapters::Here => {
                Some("The workers judge with the CPU reference; --backend gpu would take their GPUs.")
            }
            Self::Auto => {
                (!gpus.has_hardware()).then_some("No hardware GPU was found, so the CPU reference judges instead.")
            }
        };
        let mut notes = Vec::from_iter(why_not_gpu.map(Into::into));
        let judge: Arc<dyn Judge> = match options.adapters {
            _ if self == Self::Reference || why_not_gpu.is_some() => {
                Arc::new(ReferenceJudge::new(promises, options.classes, options.jobs))
            }
            Adapters::OnWorkers { hardware } => Arc::new(PoolGpuJudge::remote(promises, hardware)),
            Adapters::Here => Arc::new(PoolGpuJudge::on_all(&gpus.open(&mut notes)?, &promises)?),
        };
        Ok(ReadyJudge::new(judge, notes))
    }

    /// Enumerates every state, and holds each verdict to that of the reference by classes.
    pub fn cross_checked(
        self,
        plan: &Plan,
        promises: &Promises,
        options: JudgeOptions,
    ) -> Result<ReadyJudge, JudgeError> {
        let mut first = self.judge(plan, promises, JudgeOptions { classes: false, ..options })?;
        let second = ReferenceJudge::new(Arc::new(promises.clone()), true, options.jobs);
        first.notes.push("A state counts as judged only if the reference by classes gives the same verdict.".into());
        Ok(ReadyJudge { judge: Arc::new(CrossCheck::new(first.judge, Arc::new(second))), ..first })
    }
}
