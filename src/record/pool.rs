//! A script on the built-in pool as a source.

use super::recording::{Origin, Recording};
use super::source::{Recordable, name_of};
use crate::model::{CrashModel, Tear};
use crate::pool::format::SECTOR_BYTES;
use crate::pool::{BUILT_IN, BuiltIn, Fault, Script, ScriptError, run_script};
use crate::record::Take;
use crate::record::program::EarlierSetUp;
use crate::search::Stop;
use anyhow::{Context, Result, bail, ensure};
use std::fs;
use std::path::PathBuf;

#[derive(Clone, Debug)]
pub struct PoolScript {
    /// A built-in's name, or else a file.
    pub script: PathBuf,
    pub fault: Option<Fault>,
    /// It is the built-in, even if a file has its name.
    pub is_built_in: bool,
}

pub fn record_script(script: &Script, fault: Option<Fault>) -> Result<Recording, ScriptError> {
    let written = run_script(script, fault)?;
    Ok(Recording { stream: written.stream, origin: Origin::Pool(written.promises), notes: written.notes })
}

impl PoolScript {
    pub fn new(script: PathBuf, fault: Option<Fault>) -> Self {
        Self { script, fault, is_built_in: false }
    }

    fn text(&self) -> Result<String> {
        let script = self.script.display();
        if let Some(built_in) = self.script.to_str().and_then(BuiltIn::named) {
            ensure!(
                self.is_built_in || !self.script.is_file(),
                "{script} is both a file here and a built-in script; give the file as ./{script}, or rename it"
            );
            return Ok(built_in.text.into());
        }
        match fs::read(&self.script) {
            Ok(bytes) => Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned()),
            Err(error) => {
                let names: Vec<_> = BUILT_IN.iter().map(|script| script.name).collect();
                bail!("cannot read script {script}: {error}; the built-in scripts are {}", names.join(", "))
            }
        }
    }
}

impl Recordable for PoolScript {
    fn name(&self) -> String {
        name_of(&self.script) + &self.fault.map(|fault| format!("+{}", fault.name())).unwrap_or_default()
    }

    fn record(&self, model: CrashModel, _: Option<EarlierSetUp>, _: &Stop) -> Result<Take> {
        let whole_sectors = (model.sector_bytes as usize).is_multiple_of(SECTOR_BYTES);
        ensure!(whole_sectors, "the pool needs a --sector that is a multiple of {SECTOR_BYTES}");
        let name = self.script.display().to_string();
        let script = Script::parse(&self.text()?).map(|it| Script { name: name.clone(), ..it });
        Ok(script.and_then(|it| record_script(&it, self.fault)).context(name)?.into())
    }

    fn has_its_files(&self) -> bool {
        self.text().is_ok()
    }

    /// The pool has no page cache, and `half` knows which of its tears equal an absence.
    fn usual_model(&self) -> CrashModel {
        CrashModel::new(Tear::Half)
    }
}
