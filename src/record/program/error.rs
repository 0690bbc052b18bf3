//! Why a program could not be set up or recorded.

use super::recorder::{RecordError, quoted};
use crate::model::Exit;
use crate::ptrace::TraceError;
use crate::sandbox::Output;
use crate::scheduler::Ending;
use crate::vm::VmError;
use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum ProgramError {
    #[error("no program was given")]
    NoProgram,
    #[error("cannot find the program {0} on $PATH")]
    NotOnPath(PathBuf),
    #[error("cannot run {path}: {error}")]
    NotRunnable { path: PathBuf, error: io::Error },
    #[error("cannot copy the folder {path}: {error}")]
    Folder { path: PathBuf, error: io::Error },
    #[error("cannot record {folder:?} with --also: {why}")]
    Also { folder: PathBuf, why: &'static str },
    #[error("no line that the program printed matches --mark {0:?}, so no promise would be tested")]
    Unmatched(String),
    #[error("--mark and --no-marks cannot go together")]
    MarksAndNone,
    #[error("bad --ignore: {0}")]
    Glob(globset::Error),
    #[error("bad --mark: {0}")]
    Pattern(regex::Error),
    #[error("programs cannot be recorded here, for lack of ptrace: {0}")]
    NoPtrace(String),
    #[error("programs cannot be scheduled here, for lack of namespaces: {0}")]
    NoNamespaces(String),
    #[error("the program {ending} under the scheduler. --free-running records it without a schedule{stacks}")]
    Stuck { ending: Ending, stacks: String },
    #[error("there is no step {step}: the run ends after {steps}")]
    NoSuchStep { step: u64, steps: u64 },
    #[error("--setup {exit}{}", quoted(output))]
    Setup { exit: Exit, output: Output },
    #[error(
        "the program changed nothing in its working folder{0}. Only that folder is recorded, \
         so give the program relative paths, and its files with --dir or --setup; or record another with --also DIR"
    )]
    NoOperation(String),
    #[error("a preemption within a step needs --vm")]
    NeedsVm,
    #[error("it {0} once in the VM, and not when that schedule is played again")]
    Unrepeated(Ending),
    #[error(transparent)]
    Vm(VmError),
    #[error(transparent)]
    Record(RecordError),
    #[error(transparent)]
    Trace(#[from] TraceError),
}

impl From<RecordError> for ProgramError {
    fn from(error: RecordError) -> Self {
        match error {
            RecordError::Trace(error) => Self::Trace(error),
            error => Self::Record(error),
        }
    }
}

impl From<VmError> for ProgramError {
    fn from(error: VmError) -> Self {
        if let VmError::Stopped = error { Self::Trace(TraceError::Stopped) } else { Self::Vm(error) }
    }
}
