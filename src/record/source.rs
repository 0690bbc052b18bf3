//! What every source offers.

use super::recording::Recording;
use crate::model::{CrashModel, Tear};
use crate::scheduler::Run;
use crate::search::Stop;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::Path;

pub trait Recordable {
    /// The stream's name, if the user gives none. Two sources must not share one, or a result would hide another.
    fn name(&self) -> String;

    /// A program that was scheduled gives its run too.
    fn record(&self, model: CrashModel, stop: &Stop) -> Result<(Recording, Option<Run>)>;

    /// False if a path that it names leads nowhere, as a mistyped one does.
    fn has_its_files(&self) -> bool;

    fn demands(&self) -> Demands {
        Demands::default()
    }

    fn usual_model(&self) -> CrashModel {
        CrashModel::new(Tear::Pages)
    }
}

/// A source's options that change what is asked of it, as they are typed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Demands {
    /// Each asks less.
    pub waived: BTreeSet<String>,
    /// Each asks more.
    pub required: BTreeSet<String>,
}

/// A file's path as a name. Bytes that are not UTF-8 stay distinct, and can be typed.
pub fn name_of(path: &Path) -> String {
    let chunks = path.strip_prefix(".").unwrap_or(path).as_os_str().as_encoded_bytes().utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}
