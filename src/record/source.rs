//! What every source offers.

use super::program::{EarlierSetUp, SetUpKey};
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

    fn record(&self, model: CrashModel, earlier: Option<EarlierSetUp>, stop: &Stop) -> Result<Take>;

    /// Whether recording it again gives the same stream.
    fn repeats(&self) -> bool {
        true
    }

    /// False if a path that it names leads nowhere, as a mistyped one does.
    fn has_its_files(&self) -> bool;

    fn demands(&self) -> Demands {
        Demands::default()
    }

    fn usual_model(&self) -> CrashModel {
        CrashModel::new(Tear::Pages)
    }
}

/// A recording, with what a program gives besides.
pub struct Take {
    pub recording: Recording,
    /// If the program was scheduled.
    pub run: Option<Run>,
    pub set_up: Option<SetUpKey>,
}

impl From<Recording> for Take {
    fn from(recording: Recording) -> Self {
        Self { recording, run: None, set_up: None }
    }
}

/// A source's options that change what is asked of it, as they are typed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Demands {
    /// Each asks less.
    pub waived: BTreeSet<String>,
    /// Each asks more.
    pub required: BTreeSet<String>,
    /// The suite file that asks it. Two files may give one name to different streams.
    #[serde(default)]
    pub suite: Option<String>,
}

/// A file's path as a name. Bytes that are not UTF-8 stay distinct, and can be typed.
pub fn name_of(path: &Path) -> String {
    let chunks = path.strip_prefix(".").unwrap_or(path).as_os_str().as_encoded_bytes().utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}
