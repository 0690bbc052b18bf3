//! The machine's adapters, each opened once and on first use.

use super::adapter::{Adapter, adapters};
use super::card::Gpu;
use crate::search::{JudgeError, Note};
use parking_lot::Mutex;
use rayon::prelude::*;
use std::sync::{Arc, OnceLock, Weak};

#[derive(Default)]
pub struct Gpus {
    adapters: OnceLock<Vec<Adapter>>,
    gpus: OnceLock<Vec<Result<Arc<Gpu>, JudgeError>>>,
}

impl Gpus {
    /// One set for all who hold it at a time. It closes when the last lets go.
    pub fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Gpus>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock();
        let cards = shared.upgrade().unwrap_or_default();
        *shared = Arc::downgrade(&cards);
        cards
    }

    pub fn adapters(&self) -> &[Adapter] {
        self.adapters.get_or_init(adapters)
    }

    pub fn has_hardware(&self) -> bool {
        self.adapters().iter().any(|adapter| adapter.hardware)
    }

    /// Every hardware adapter that opens, or else one software adapter. Adds a note for each that does not open.
    pub fn open(&self, notes: &mut Vec<Note>) -> Result<Vec<Arc<Gpu>>, JudgeError> {
        let opened = self.gpus.get_or_init(|| {
            let wanted = self.adapters().iter().enumerate().filter(|(rank, adapter)| adapter.hardware || *rank == 0);
            wanted.collect::<Vec<_>>().par_iter().map(|(_, adapter)| Gpu::new(adapter).map(Arc::new)).collect()
        });
        let none = || JudgeError::Fatal("no Vulkan adapter was found; `tearline doctor` says more".into());
        let first = opened.first().ok_or_else(none)?;
        let gpus: Vec<_> = opened.iter().flatten().cloned().collect();
        if gpus.is_empty() {
            first.clone()?;
        }
        let failures = opened.iter().filter_map(|gpu| gpu.as_ref().err());
        notes.extend(failures.map(|error| format!("One adapter is left out: {error}.").into()));
        Ok(gpus)
    }
}
