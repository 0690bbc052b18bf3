//! The two halves of a recording in a guest: the set-up on the host, and the program on a real file system.

use super::recorder::{DiskWatcher, Recorder, read_tree};
use super::{Program, ProgramError, ensure_operation, new_recorder, recording};
use crate::model::{Image, Inode};
use crate::record::Recording;
use crate::sandbox::{Isolation, Job, SharedPaths};
use crate::scheduler::{Dates, ProgramCommand};
use std::ops::Range;
use std::path::Path;

impl Program {
    /// Runs the set-up by the real clock, and gives the command with the files that it is to start from.
    pub fn set_up_files(&self, stopped: &dyn Fn() -> bool) -> Result<(ProgramCommand, Vec<Inode>), ProgramError> {
        let isolation = Isolation::in_namespaces().unwrap_or(Isolation::Folder);
        let (job, recorder, _) = Self { free_running: true, ..self.clone() }.prepare(isolation, stopped)?;
        Ok((recorder.command, read_tree(&job.state_from_outside(), Path::new(""))?))
    }
}

/// Lets a command run freely in a real folder. Also gives what the watcher said of each event. It takes root.
pub fn record_on_disk(
    mut command: ProgramCommand,
    (folder, dates): (&Path, Dates),
    disk: DiskWatcher,
) -> Result<(Recording, Vec<Range<usize>>), ProgramError> {
    let mut job = Job::new(Isolation::Privileged, &Image::new(Inode::devices(Vec::new())))?;
    command.environment.insert("PWD".into(), job.state().into());
    let recorder = new_recorder(command, dates, SharedPaths::with_state_in(folder.into()))?;
    let mut recorded = Recorder { disk: Some(disk), ..recorder.clone() }.record(&mut job, &|| false)?;
    ensure_operation(&recorded)?;
    let spans = std::mem::take(&mut recorded.disk_spans);
    Ok((recording(&recorder, recorded, None), spans))
}
