//! What this machine offers tearline, and what to do about what it lacks.

use crate::{
    judge::gpu,
    store::{Problem, Store},
    trace,
};
use serde::Serialize;
use std::path::Path;

#[derive(Serialize)]
pub struct Finding {
    pub subject: &'static str,
    pub level: Level,
    pub detail: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    /// tearline works another way.
    Warning,
    Error,
}

pub fn examine(store: &Path) -> Vec<Finding> {
    let finding = |subject, (level, detail)| Finding { subject, level, detail };
    vec![
        finding("gpu", adapters()),
        finding("namespaces", namespaces()),
        finding("ptrace", ptrace()),
        finding("store", store_health(store)),
    ]
}

fn adapters() -> (Level, String) {
    let adapters = gpu::adapters();
    let names = adapters.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    match adapters.first() {
        Some(best) if best.hardware => (Level::Ok, names),
        Some(_) => (
            Level::Warning,
            format!("only {names}, so `--backend auto` uses the CPU reference, and `--shader` is slow"),
        ),
        None => {
            let advice = "no Vulkan adapter, so `--backend auto` uses the CPU reference and `--shader` cannot run; \
                          install libvulkan1 and the card's Vulkan driver";
            (Level::Warning, advice.into())
        }
    }
}

fn namespaces() -> (Level, String) {
    match trace::namespaces_available() {
        Ok(()) => (Level::Ok, "commands run isolated, at one fixed path".into()),
        Err(why) => (Level::Warning, format!("{why}; commands run in a temporary folder and share the network")),
    }
}

fn ptrace() -> (Level, String) {
    match trace::ptrace_available() {
        Ok(()) => (Level::Ok, "programs can be recorded, and checks observed".into()),
        Err(why) => (Level::Warning, format!("{why}; `run` cannot work, and block logs are judged state by state")),
    }
}

fn store_health(path: &Path) -> (Level, String) {
    match Store::read(path).and_then(|store| store.entries()) {
        Ok(entries) => {
            (Level::Ok, format!("{} holds {}", path.display(), super::words::count(entries.len(), "stream")))
        }
        Err(error) if matches!(error.problem, Problem::Empty) => (Level::Ok, format!("{} is empty", path.display())),
        Err(error) => (Level::Error, error.to_string()),
    }
}
