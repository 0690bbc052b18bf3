//! A program or library, held open from its first appearance, since it may be deleted or replaced.

use super::elf::{Elf, exported_functions};
use super::python::EVALUATORS;
use super::unwind::{Rule, UnwindTables};
use crate::files::path_of_open;
use crate::log::OrLog;
use object::{Object, ObjectSection, ObjectSegment, ReadCache};
use rustc_hash::FxHashMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub(super) struct Module {
    /// As the program knows it.
    pub path: String,
    pub build_id: Option<String>,
    /// The addresses of the functions that run Python code. Only an interpreter has any.
    pub evaluators: Vec<Range<u64>>,
    file: File,
    /// Ranges of the file, each with the address at which it starts.
    segments: Vec<(Range<u64>, u64)>,
    tables: UnwindTables,
    rules: FxHashMap<u64, Option<Rule>>,
}

impl Module {
    pub fn open(path: &str, reached_by: &Path) -> Option<Self> {
        let file = File::open(reached_by.is_file().then_some(reached_by)?).ok()?;
        let cache = ReadCache::new(file.try_clone().ok()?);
        let elf = Elf::parse(&cache).or_log("read a mapped program")?;
        let section = |name| elf.section_by_name(name).and_then(|it| Some((it.address(), it.data().ok()?.to_vec())));
        let segments = elf.segments().map(|segment| {
            let (offset, length) = segment.file_range();
            (offset..offset.saturating_add(length), segment.address())
        });
        let evaluators =
            exported_functions(&elf).filter(|(_, name)| EVALUATORS.iter().any(|it| it.as_bytes() == *name));
        Some(Self {
            evaluators: evaluators.map(|(addresses, _)| addresses).collect(),
            path: path.into(),
            build_id: elf.build_id().ok().flatten().map(hex::encode),
            segments: segments.collect(),
            tables: UnwindTables { frames: section(".eh_frame").unwrap_or_default(), index: section(".eh_frame_hdr") },
            rules: FxHashMap::default(),
            file,
        })
    }

    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let (offsets, address) = self.segments.iter().find(|(offsets, _)| offsets.contains(&offset))?;
        address.checked_add(offset - offsets.start)
    }

    pub fn rule(&mut self, address: u64) -> Option<&Rule> {
        self.rules.entry(address).or_insert_with(|| self.tables.rule(address)).as_ref()
    }

    pub fn handle(&self) -> PathBuf {
        path_of_open(&self.file)
    }
}
