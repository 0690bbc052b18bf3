//! Where a stream's events came from.
//!
//! Sites lie beside the events and not in them, so no verdict, identity or stream id can depend on one.

use super::digest::Digest;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SiteId(pub u32);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sites {
    /// Each distinct site, by its id.
    pub distinct: Vec<Site>,
    /// By index among the events. A block log's events have none, nor has a store to a mapping.
    pub of_events: BTreeMap<usize, SiteId>,
    /// By module, in hexadecimal.
    pub build_ids: BTreeMap<String, String>,
    /// The sources that exist nowhere else afterwards, by a frame's `file`.
    pub texts: BTreeMap<String, String>,
    /// What the other sources held when the stream was recorded, and under `FILE:LINE` what each frame's line said.
    pub digests: BTreeMap<String, Digest>,
}

/// A thread and its stack, or a line of a script.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    /// Threads and processes are numbered together from 1, as they are created. A script's is 0.
    pub thread: u32,
    pub thread_name: String,
    /// The innermost is first.
    pub frames: Vec<Frame>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    pub function: Option<String>,
    /// The path of the program or library.
    pub module: Option<String>,
    /// As the module's own file counts it, and within the calling instruction.
    pub address: u64,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// Its code is part of the next frame's.
    pub inlined: bool,
}

impl Sites {
    pub fn get(&self, id: SiteId) -> Option<&Site> {
        self.distinct.get(id.0 as usize)
    }

    pub fn of(&self, event: usize) -> Option<&Site> {
        self.get(*self.of_events.get(&event)?)
    }

    /// Notes what a source says at the lines of its frames, apart from spaces.
    pub fn note_lines(&mut self, file: &str, text: &str) {
        let lines: Vec<_> = text.lines().collect();
        let frames = self.distinct.iter().flat_map(|site| &site.frames);
        let own = frames.filter(|frame| frame.file.as_deref() == Some(file) && !frame.is_runtime());
        for number in own.filter_map(|frame| frame.line) {
            let said = lines.get((number as usize).wrapping_sub(1)).map(|line| line.replace(char::is_whitespace, ""));
            self.digests.extend(said.map(|said| (format!("{file}:{number}"), Digest::of(&said))));
        }
    }

    pub fn noted_line(&self, frame: &Frame) -> Option<Digest> {
        self.digests.get(&format!("{}:{}", frame.file.as_ref()?, frame.line?)).copied()
    }

    /// The distinct sites of some events.
    pub fn of_each(&self, events: &[usize]) -> Vec<&Site> {
        let ids: BTreeSet<_> = events.iter().filter_map(|event| Some(self.of_events.get(event)?.0)).collect();
        ids.into_iter().filter_map(|id| self.get(SiteId(id))).collect()
    }

    pub fn add(&mut self, site: Site) -> SiteId {
        self.distinct.push(site);
        SiteId(self.distinct.len() as u32 - 1)
    }
}

impl Site {
    /// The index of the frame to show: the innermost with a line of the user's own, or else the nearest thing.
    pub fn focus(&self) -> Option<usize> {
        (0..self.frames.len()).min_by_key(|index| self.frames[*index].owner())
    }

    /// The frame to show, in a few words.
    pub fn place(&self) -> Option<String> {
        self.focus().map(|index| self.frames[index].place())
    }

    /// The frame to show, unless all of them are a runtime's.
    pub fn own_frame(&self) -> Option<&Frame> {
        self.focus().map(|index| &self.frames[index]).filter(|frame| !frame.is_runtime())
    }

    /// The indices of the frame to show and of its callers, as far as they have lines and are of the same owner.
    pub fn own_lines(&self) -> Vec<usize> {
        let Some(owner) = self.own_frame().filter(|frame| frame.line.is_some()).map(Frame::owner) else {
            return Vec::new();
        };
        (0..self.frames.len())
            .filter(|at| self.frames[*at].owner() == owner && self.frames[*at].line.is_some())
            .collect()
    }

    /// The indices of the callers of the frame to show, out to the function in which this stack parts from all others.
    /// With no other to part from, a wrapper cannot be told from its callers, so all are given.
    pub fn callers<'a>(&self, others: impl IntoIterator<Item = &'a Site>) -> Vec<usize> {
        fn from_outside(site: &Site) -> Vec<(&Option<String>, Option<u32>)> {
            site.own_lines().into_iter().rev().map(|at| (&site.frames[at].file, site.frames[at].line)).collect()
        }
        let ours = from_outside(self);
        let others = others.into_iter().map(from_outside).filter(|theirs| !theirs.is_empty() && *theirs != ours);
        let shared = others.map(|theirs| ours.iter().zip(&theirs).take_while(|(a, b)| a == b).count()).min();
        self.own_lines().into_iter().take(ours.len() - shared.unwrap_or(0)).skip(1).collect()
    }
}

impl Frame {
    /// `save.c:12`, or without a line `sqlite3_step in libsqlite3.so.0`, or `sed+0x9f31`.
    pub fn place(&self) -> String {
        match (&self.file, self.line, &self.function, self.module.as_deref().map(base_name)) {
            (Some(file), Some(line), ..) => format!("{}:{line}", base_name(file)),
            (.., Some(function), Some(module)) => format!("{function} in {module}"),
            (.., Some(module)) => format!("{module}+{:#x}", self.address),
            _ => format!("{:#x}", self.address),
        }
    }
}

/// A line of a stack.
impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.function, &self.file, self.line) {
            (Some(function), Some(file), Some(line)) => write!(f, "{function} at {file}:{line}")?,
            (None, Some(file), Some(line)) => write!(f, "{file}:{line}")?,
            _ => f.write_str(&self.place())?,
        }
        f.write_str(if self.inlined { " (inlined)" } else { "" })
    }
}

pub(super) fn base_name(path: &str) -> &str {
    Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or(path)
}
