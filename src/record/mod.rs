//! Sources. Each gives a stream.

pub mod blocklog;
mod describer;
pub mod exact;
pub mod guest;
mod memory_limit;
mod pool;
pub mod program;
mod recording;
mod source;

pub use describer::{Describer, EventKind};
pub use pool::{PoolScript, record_script};
pub use recording::{Origin, ProgramFacts, Recording};
pub use source::{Demands, Take};

use blocklog::BlockLog;
use guest::GuestProgram;
use program::Program;
use source::Recordable;

/// Every source. Each does its own work through [`Recordable`].
#[derive(Clone, Debug)]
pub enum Source {
    Pool(PoolScript),
    BlockLog(BlockLog),
    Program(Program),
    Guest(GuestProgram),
}

impl Source {
    pub fn program(&self) -> Option<&Program> {
        match self {
            Self::Program(program) | Self::Guest(GuestProgram { program, .. }) => Some(program),
            _ => None,
        }
    }
}

impl std::ops::Deref for Source {
    type Target = dyn Recordable;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Pool(script) => script,
            Self::BlockLog(log) => log,
            Self::Program(program) => program,
            Self::Guest(program) => program,
        }
    }
}
