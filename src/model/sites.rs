//! Where a stream's events came from.
//!
//! Sites lie beside the events and not in them, so no verdict, identity or stream id can depend on one.

use super::digest::Digest;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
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
    /// What the other sources held when the stream was recorded.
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

/// Where distributions keep their libraries.
const SYSTEM_MODULES: [&str; 5] = ["/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", "/nix/store/"];

/// The starts of the names of C and C++ runtimes, wherever they are kept.
const RUNTIME_MODULES: [&str; 8] =
    ["libc.so", "libc-", "ld-", "libpthread", "libstdc++", "libc++", "libgcc_s", "libstd-"];

/// Parts of the paths of the runtimes' sources, which are inlined or linked into programs.
const RUNTIME_SOURCES: [&str; 9] = [
    "/usr/include/",
    "/usr/lib/",
    "/include/c++/",
    "/sysdeps/",
    "/libio/",
    "/rustc/",
    "/lib/rustlib/",
    "/usr/local/go/src/",
    "/libexec/src/",
];

impl Sites {
    pub fn get(&self, id: SiteId) -> Option<&Site> {
        self.distinct.get(id.0 as usize)
    }

    pub fn of(&self, event: usize) -> Option<&Site> {
        self.get(*self.of_events.get(&event)?)
    }

    pub fn add(&mut self, site: Site) -> SiteId {
        self.distinct.push(site);
        SiteId(self.distinct.len() as u32 - 1)
    }
}

impl Site {
    /// The index of the frame to show: the innermost with a line of the user's own, or else the nearest thing.
    pub fn focus(&self) -> Option<usize> {
        let rank = |frame: &Frame| match (frame.is_runtime(), frame.is_system(), frame.line) {
            (false, false, Some(_)) => 0,
            (false, ..) => 1,
            (true, ..) => 2,
        };
        (0..self.frames.len()).min_by_key(|index| rank(&self.frames[*index]))
    }

    pub fn frame(&self) -> Option<&Frame> {
        self.focus().map(|index| &self.frames[index])
    }

    /// The frame to show, in a few words.
    pub fn place(&self) -> Option<String> {
        self.frame().map(Frame::place)
    }
}

impl Frame {
    fn is_system(&self) -> bool {
        self.module.iter().any(|path| SYSTEM_MODULES.iter().any(|folder| path.starts_with(folder)))
    }

    /// Whether it is part of a language's runtime or standard library.
    pub fn is_runtime(&self) -> bool {
        let Some(module) = &self.module else { return self.file.is_none() };
        RUNTIME_MODULES.iter().any(|start| base_name(module).starts_with(start))
            || self.file.iter().any(|file| RUNTIME_SOURCES.iter().any(|part| file.contains(part)))
    }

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

fn base_name(path: &str) -> &str {
    Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or(path)
}
