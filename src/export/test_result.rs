//! The export that a crash test of the library writes.

use super::packing::{OUTPUTS, Sections, VERDICTS, ensure_free};
use crate::model::{BitName, Bound, CrashModel, Diagram, Stream};
use crate::search::Outputs;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::{fs, io};

pub(super) const TEST: &str = "test";

/// The section that stands for a stream's heading, recording and bookmarks. It is stored by position.
#[derive(Serialize, Deserialize)]
pub struct TestResult {
    pub name: String,
    pub model: CrashModel,
    pub bound: Bound,
    pub bits: Vec<BitName>,
    pub notes: Vec<String>,
    pub stream: Stream,
}

impl TestResult {
    pub fn write(&self, verdicts: &[Diagram], outputs: &[Outputs], path: &Path) -> io::Result<()> {
        let encoded = [postcard::to_stdvec(self), postcard::to_stdvec(verdicts), postcard::to_stdvec(outputs)];
        let named = [TEST, VERDICTS, OUTPUTS].into_iter().zip(encoded).map(|(name, bytes)| Ok((name.into(), bytes?)));
        let sections = Sections(named.collect::<postcard::Result<_>>().map_err(io::Error::other)?);
        ensure_free(path)?;
        fs::write(path, sections.pack()?)
    }
}
