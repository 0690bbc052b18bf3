//! A block log as a source.

use super::{Entries, LogOptions, read_block_log};
use crate::model::CrashModel;
use crate::record::program::EarlierSetUp;
use crate::record::source::name_of;
use crate::record::{Demands, Recordable, Take};
use crate::search::Stop;
use anyhow::Result;
use std::path::PathBuf;

#[derive(Clone, Debug)]
pub struct BlockLog {
    pub log: PathBuf,
    /// The image that the log starts from.
    pub base: PathBuf,
    pub options: LogOptions,
}

impl Recordable for BlockLog {
    fn name(&self) -> String {
        name_of(&self.log).trim_end_matches(".log").into()
    }

    fn record(&self, _: CrashModel, _: Option<EarlierSetUp>, _: &Stop) -> Result<Take> {
        Ok(read_block_log(&self.log, &self.base, &self.options)?.into())
    }

    fn has_its_files(&self) -> bool {
        [&self.log, &self.base].into_iter().chain(&self.options.marks).all(|it| it.exists())
    }

    fn demands(&self) -> Demands {
        let mut demands = Demands::default();
        demands.waived.extend(self.options.no_marks.then(|| "--no-marks".into()));
        if let Some(Entries::Count(count)) = self.options.entries {
            demands.waived.insert(format!("--entries {count}"));
        }
        demands.required.extend(self.options.marks.as_ref().map(|_| "--marks".into()));
        demands
    }
}
