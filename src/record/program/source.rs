//! A program as a source.

use super::recorder::RecordError;
use super::settings::Program;
use super::{ProgramError, record_run};
use crate::model::{CrashModel, Digest};
use crate::record::program::EarlierSetUp;
use crate::record::source::Recordable;
use crate::record::{Demands, Take};
use crate::sandbox::Isolation;
use crate::scheduler::RunOptions;
use crate::search::Stop;
use anyhow::{Result, bail};
use std::path::Path;

impl Recordable for Program {
    fn name(&self) -> String {
        let file = self.arguments.first().and_then(|program| Path::new(program).file_name()).unwrap_or_default();
        let dir = self.dir.as_ref().map(|dir| dir.as_os_str());
        format!("{}-{}", file.display(), &Digest::of(&(&self.arguments, dir, &self.setup)).short()[..6])
    }

    fn record(&self, _: CrashModel, earlier: Option<EarlierSetUp>, stop: &Stop) -> Result<Take> {
        let options = RunOptions { progress: stop.clone(), ..RunOptions::default() };
        let take = record_run(self, &options, earlier, &|| stop.requested());
        stop.tell(None);
        if let Err(error @ ProgramError::Record(RecordError::Failed { errors, .. })) = &take
            && let Some(file) = self.unreached(errors)
        {
            let word = format!("$TEARLINE_ROOT/{file}");
            bail!("{error}\nThe program starts in a private folder. To reach your own {file}, give it as '{word}'.");
        }
        Ok(take?)
    }

    fn repeats(&self) -> bool {
        !self.runs_freely(Isolation::in_namespaces().unwrap_or(Isolation::Folder)) && self.share.is_empty()
    }

    fn has_its_files(&self) -> bool {
        self.dir.iter().all(|dir| self.root.join(dir).is_dir())
    }

    /// A pattern for marks leaves out lines of standard output, and adds those of standard error.
    fn demands(&self) -> Demands {
        let mark = self.mark.iter().map(|pattern| format!("--mark {pattern:?}"));
        let ignored = self.ignore.iter().map(|glob| format!("--ignore {glob:?}"));
        Demands {
            waived: mark.clone().chain(self.no_marks.then(|| "--no-marks".into())).chain(ignored).collect(),
            required: mark
                .chain(self.also.iter().map(|folder| format!("--also {folder:?}")))
                .chain(self.in_vm.then(|| "--vm".into()))
                .collect(),
            suite: None,
        }
    }
}
