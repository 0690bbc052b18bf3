//! What a source gives: a stream, and what its judge must know of where it came from.

use super::exact::MachineFacts;
use super::guest::GuestFacts;
use crate::model::Stream;
use crate::pool::Promises;
use crate::search::Note;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// What a source gives. Stored by position, like the types of a stream.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recording {
    pub stream: Stream,
    pub origin: Origin,
    /// What a reader of the verdicts should know about the recording, a sentence each.
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Origin {
    Pool(Promises),
    /// The root directory names one file, the device.
    BlockLog,
    /// A program, as format 1 has it.
    Program,
    /// A block log with marks of its own, which are these, counting from 1. The kernel logs a mark at once, ahead of
    /// earlier writes that no flush has covered.
    MarkedLog(BTreeSet<usize>),
    /// A program that ran in a sandbox.
    Enclosed(Box<ProgramFacts>),
    /// The disk under a program that ran in a guest, once for each timing. The root directory names the present one.
    Guest(Arc<GuestFacts>),
    /// A program that ran in an exact machine.
    Exact(Box<ProgramFacts>, MachineFacts),
}

impl Origin {
    pub fn is_program(&self) -> bool {
        matches!(self, Self::Program) || self.program_facts().is_some()
    }

    pub fn program_facts(&self) -> Option<&ProgramFacts> {
        if let Self::Enclosed(facts) | Self::Exact(facts, _) = self { Some(facts) } else { None }
    }

    pub fn machine_facts(&self) -> Option<&MachineFacts> {
        if let Self::Exact(_, facts) = self { Some(facts) } else { None }
    }

    /// The same for a stream with events added. `now` maps a count of the old events to one of the new.
    pub fn moved(&self, now: impl Fn(usize) -> usize) -> Self {
        let mut origin = self.clone();
        if let Self::Pool(promises) = &mut origin {
            for after in promises.versions.iter_mut().flat_map(|it| [&mut it.published_after, &mut it.marked_after]) {
                *after = now(*after);
            }
        }
        if let Self::Guest(facts) = &mut origin {
            Arc::make_mut(facts).moments.iter_mut().for_each(|moment| moment.from = now(moment.from));
        }
        origin
    }

    pub fn guest_facts(&self) -> Option<&Arc<GuestFacts>> {
        if let Self::Guest(facts) = self { Some(facts) } else { None }
    }

    /// Whether a state is one file, the image of a disk.
    pub fn is_log(&self) -> bool {
        matches!(self, Self::BlockLog | Self::MarkedLog(_) | Self::Guest(_))
    }
}

/// What a judge must know of a program's run besides its stream.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProgramFacts {
    /// The folders that were recorded in place, beside the working one.
    pub also: Vec<OsString>,
    /// What it changed outside those: the paths that may outlast a power cut, and those that would not.
    pub untested: BTreeSet<OsString>,
    pub gone: BTreeSet<OsString>,
    /// The recorded paths onto which a rename from another device failed, with where from.
    pub crossings: BTreeMap<String, String>,
    /// The user has said which lines are promises.
    pub has_declared_marks: bool,
    /// When it started by its own clock, since 1970, and if that is the real clock, when it ended.
    pub start: Duration,
    pub end: Duration,
}

impl ProgramFacts {
    pub fn also_folders(&self) -> Vec<PathBuf> {
        self.also.iter().map(PathBuf::from).collect()
    }
}
