//! Takes stopped threads' stacks as bare addresses, and names them once the program has ended.

mod elf;
mod elsewhere;
mod go;
mod module;
mod python;
pub mod sources;
mod symbols;
mod unwind;

pub use elsewhere::complete;
pub use go::GoTable;

use crate::files::path_of_open;
use crate::model::{Digest, Frame, Site, SiteId, Sites};
use crate::ptrace::{Mapping, Task};
use module::Module;
use nix::sys::ptrace;
use python::{Interpreters, ScriptLine};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use symbols::Symbols;
use unwind::Cursor;

/// Deeper frames are left out, so that runaway recursion costs nothing more.
const MAX_FRAMES: usize = 64;

#[derive(Default)]
pub struct Stacks {
    modules: Vec<Module>,
    /// By path and inode. A file that is no ELF file has none.
    by_file: FxHashMap<(String, u64), Option<usize>>,
    code: FxHashMap<Task, Vec<MappedRegion>>,
    interpreters: Interpreters,
    distinct: FxHashMap<Stack, SiteId>,
    /// Set in a machine whose files all go when it does. Its sources are then read from the program's root, and kept.
    pub keeps_sources: bool,
    root: Option<File>,
}

/// Executable memory.
struct MappedRegion {
    addresses: Range<u64>,
    /// With the offset in its file at which the region starts.
    module: Option<(usize, u64)>,
}

#[derive(PartialEq, Eq, Hash)]
struct Stack {
    thread: u32,
    name: String,
    calls: Vec<CodeAddress>,
    /// How many of the calls lie within the innermost of an interpreter's, and the script's lines that go there.
    script: Option<(usize, Vec<ScriptLine>)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct CodeAddress {
    module: Option<usize>,
    address: u64,
}

/// The job's files, which go when it does.
pub struct Scratch<'a> {
    pub inside: &'a Path,
    pub outside: &'a Path,
}

impl Scratch<'_> {
    fn holds(&self, path: &Path) -> Option<PathBuf> {
        path.strip_prefix(self.inside).ok().map(|rest| self.outside.join(rest))
    }

    /// How we reach a path that the program knows.
    fn reach(&self, path: &Path) -> PathBuf {
        self.holds(path).unwrap_or_else(|| path.to_owned())
    }
}

impl Stacks {
    /// To be called when any task maps code.
    pub fn code_changed(&mut self) {
        self.code.clear();
    }

    /// To be called when a task starts another program or ends.
    pub fn program_ended(&mut self, task: Task) {
        self.code_changed();
        self.interpreters.forget(task);
    }

    /// `in_call` says that it stands just past the instruction of a system call.
    pub fn take(&mut self, task: Task, thread: u32, in_call: bool) -> Option<SiteId> {
        let registers = ptrace::getregs(task.0).ok()?;
        let mut cursor = Cursor::new(task, &registers, in_call);
        let mut calls = Vec::new();
        let mut fresh = false;
        while calls.len() < MAX_FRAMES {
            let mut found = self.locate(task, cursor.address());
            if found.is_none() && !std::mem::replace(&mut fresh, true) {
                self.read_regions(task);
                found = self.locate(task, cursor.address());
            }
            let Some(location) = found else { break };
            calls.push(location);
            let rule = location.module.and_then(|module| self.modules[module].rule(location.address));
            if cursor.ascend(rule).is_none() {
                break;
            }
        }
        let next = SiteId(self.distinct.len() as u32);
        let script = self.script(task, registers.fs_base, &calls);
        Some(*self.distinct.entry(Stack { thread, name: task.name().ok()?, calls, script }).or_insert(next))
    }

    fn script(&mut self, task: Task, thread_pointer: u64, calls: &[CodeAddress]) -> Option<(usize, Vec<ScriptLine>)> {
        let evaluators = |call: &CodeAddress| call.module.map_or(&[][..], |module| &self.modules[module].evaluators);
        let innermost = calls.iter().position(|call| !evaluators(call).is_empty())?;
        let is_evaluating = calls.iter().any(|call| evaluators(call).iter().any(|it| it.contains(&call.address)));
        Some((innermost, self.interpreters.lines(task, thread_pointer, is_evaluating)?))
    }

    fn locate(&self, task: Task, address: u64) -> Option<CodeAddress> {
        let region = self.code.get(&task)?.iter().find(|region| region.addresses.contains(&address))?;
        let within = region.module.and_then(|(module, offset)| {
            let address = self.modules[module].address_of(offset + (address - region.addresses.start))?;
            Some(CodeAddress { module: Some(module), address })
        });
        within.or(Some(CodeAddress { module: None, address }))
    }

    fn read_regions(&mut self, task: Task) {
        if self.keeps_sources && self.root.is_none() {
            self.root = File::open(task.proc("root")).ok();
        }
        let code = task.mappings().unwrap_or_default().into_iter().filter(|mapping| mapping.is_code);
        let regions = code.map(|mapping| self.region(task, mapping)).collect();
        self.code.insert(task, regions);
    }

    fn region(&mut self, task: Task, Mapping { addresses, offset, key, path, .. }: Mapping) -> MappedRegion {
        let path = String::from_utf8_lossy(&path);
        let module = *self.by_file.entry((path.to_string(), key.inode)).or_insert_with(|| {
            self.modules.push(Module::open(&path, &task.proc(format_args!("root{path}")))?);
            Some(self.modules.len() - 1)
        });
        MappedRegion { addresses, module: module.map(|module| (module, offset)) }
    }

    /// The sites, by the ids that [`Self::take`] gave.
    pub fn name(self, scratch: &Scratch) -> Sites {
        let mut stacks: Vec<_> = self.distinct.into_iter().collect();
        stacks.sort_by_key(|(_, id)| id.0);
        let mut symbols = FxHashMap::default();
        let mut named = FxHashMap::<CodeAddress, Vec<Frame>>::default();
        let mut look_up = |CodeAddress { module, address }| match module {
            Some(index) => {
                symbols.entry(index).or_insert_with(|| Symbols::find(&self.modules[index], scratch)).frames(address)
            }
            None => vec![Frame { address, ..Frame::default() }],
        };
        let mut sites = Sites::default();
        for (Stack { thread, name, calls, script }, _) in stacks {
            let of_call = |call| named.entry(call).or_insert_with(|| look_up(call)).clone();
            let mut frames: Vec<_> = calls.into_iter().map(of_call).collect();
            if let Some((at, lines)) = script {
                let frame = |ScriptLine { function, file, line }| Frame {
                    function: Some(function),
                    file: Some(file),
                    line,
                    ..Frame::default()
                };
                frames.insert(at, lines.into_iter().map(frame).collect());
            }
            sites.add(Site { thread, thread_name: name, frames: frames.concat() });
        }
        let used = symbols.keys().map(|index| &self.modules[*index]);
        sites.build_ids = used.filter_map(|module| Some((module.path.clone(), module.build_id.clone()?))).collect();
        for file in source_files(&sites) {
            let in_root = self.root.as_ref().map(|root| path_of_open(root).join(file.trim_start_matches('/')));
            let Ok(text) = sources::read(&in_root.unwrap_or_else(|| scratch.reach(Path::new(&file)))) else { continue };
            sites.note_lines(&file, &text);
            if self.keeps_sources || scratch.holds(Path::new(&file)).is_some() {
                sites.texts.insert(file, text);
            } else {
                sites.digests.insert(file, Digest::of(&text));
            }
        }
        sites
    }
}

fn source_files(sites: &Sites) -> BTreeSet<String> {
    sites.distinct.iter().flat_map(|site| &site.frames).filter_map(|frame| frame.file.clone()).collect()
}
