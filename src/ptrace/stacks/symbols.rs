//! Names addresses from Go's own table, from DWARF wherever it is kept, or else from symbol tables.

use super::Scratch;
use super::elf::{self, Elf};
use super::go::GoTable;
use super::module::Module;
use super::sources::fetch;
use crate::log::OrLog;
use crate::model::Frame;
use addr2line::{Loader, demangle_auto};
use object::{Object, ReadCache};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const DEBUG_FOLDER: &str = "/usr/lib/debug";

pub(super) struct Symbols {
    module: String,
    dwarf: Option<Loader>,
    go: Option<GoTable>,
    functions: Vec<(Range<u64>, String)>,
}

impl Symbols {
    pub fn find(module: &Module, scratch: &Scratch) -> Self {
        let own = module.handle();
        // The C library is in every stack, its lines help nobody, and its DWARF takes longer to load than most runs.
        if (Frame { module: Some(module.path.clone()), ..Frame::default() }).is_runtime() {
            let files = module.build_id.as_deref().and_then(installed).into_iter().chain([own]);
            let functions = files.filter_map(|path| with_elf(&path, functions)).flatten().collect();
            return Self { module: module.path.clone(), dwarf: None, go: None, functions };
        }
        let go = with_elf(&own, |elf| GoTable::read(elf));
        let has_dwarf = with_elf(&own, |elf| Some(elf.has_debug_symbols())) == Some(true);
        let separate = if has_dwarf { None } else { separate_file(module, scratch) };
        let functions = separate.iter().chain([&own]).filter_map(|path| with_elf(path, functions)).flatten().collect();
        let dwarf = separate.or(has_dwarf.then_some(own));
        let dwarf =
            dwarf.and_then(|path| Loader::new_with_sup(&path, shared_file(&path)).or_log("load debug information"));
        Self { module: module.path.clone(), dwarf, go, functions }
    }

    /// For a module that is not on this machine, from a debug file alone: an installed one, one below `folders`, or a server's.
    pub fn by_build_id(module: &str, build_id: &str, folders: &[PathBuf]) -> Option<Self> {
        let is_runtime = (Frame { module: Some(module.into()), ..Frame::default() }).is_runtime();
        let file = installed(build_id).or_else(|| folders.iter().find_map(|folder| below(folder, build_id)));
        let file = file.or_else(|| (!is_runtime).then(|| fetch("debuginfo", build_id, None))?)?;
        let dwarf =
            (!is_runtime).then(|| Loader::new_with_sup(&file, shared_file(&file)).or_log("load debug information"));
        Some(Self { module: module.into(), dwarf: dwarf.flatten(), go: None, functions: with_elf(&file, functions)? })
    }

    /// The function that holds an address, after those that were inlined there.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        let bare = Frame { module: Some(self.module.clone()), address, inlined: true, ..Frame::default() };
        if let Some(frames) = self.go.as_ref().and_then(|go| go.frames(&bare)) {
            return frames;
        }
        let mut frames = Vec::new();
        let mut found = self.dwarf.as_ref().and_then(|dwarf| dwarf.find_frames(address).ok());
        while let Some(frame) = found.as_mut().and_then(|found| found.next().ok()?) {
            let (file, line) = frame.location.map_or((None, None), |it| (it.file.map(String::from), it.line));
            let function = frame.function.and_then(|name| Some(name.demangle().ok()?.into_owned()));
            frames.push(Frame { function, file, line, ..bare.clone() });
        }
        let mut outermost = frames.pop().unwrap_or(bare);
        outermost.inlined = false;
        outermost.function = outermost.function.or_else(|| {
            let names = self.functions.iter().filter(|(range, _)| range.contains(&address)).map(|(_, name)| name);
            // Of a function's aliases, the shortest is the one that people call.
            names.min_by_key(|name| name.len()).map(|name| demangle_auto(name.into(), None).into_owned())
        });
        frames.push(outermost);
        frames
    }
}

fn with_elf<T>(path: &Path, look: impl FnOnce(&Elf) -> Option<T>) -> Option<T> {
    let cache = ReadCache::new(File::open(path.is_file().then_some(path)?).ok()?);
    look(&Elf::parse(&cache).ok()?)
}

fn functions(elf: &Elf) -> Option<Vec<(Range<u64>, String)>> {
    Some(elf::functions(elf).map(|(addresses, name)| (addresses, String::from_utf8_lossy(name).into())).collect())
}

/// The places that gdb searches. A file from another build is passed over, since its lines would be wrong.
fn separate_file(module: &Module, scratch: &Scratch) -> Option<PathBuf> {
    let linked = || {
        let (name, checksum) = with_elf(&module.handle(), |elf| {
            elf.gnu_debuglink().ok()?.map(|(name, checksum)| (PathBuf::from(OsStr::from_bytes(name)), checksum))
        })?;
        let folder = Path::new(&module.path).parent()?;
        let folders =
            [folder.into(), folder.join(".debug"), Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").ok()?)];
        let matches = |bytes: Vec<u8>| {
            let mut sum = flate2::Crc::new();
            sum.update(&bytes);
            sum.sum() == checksum
        };
        let mut paths = folders.into_iter().map(|folder: PathBuf| scratch.reach(&folder.join(&name)));
        paths.find(|path| path.is_file() && fs::read(path).is_ok_and(matches))
    };
    let id = module.build_id.as_deref();
    id.and_then(installed).or_else(linked).or_else(|| fetch("debuginfo", id?, None))
}

fn installed(build_id: &str) -> Option<PathBuf> {
    below(Path::new(DEBUG_FOLDER), build_id)
}

fn below(folder: &Path, build_id: &str) -> Option<PathBuf> {
    let (first, rest) = build_id.split_at_checked(2)?;
    Some(folder.join(format!(".build-id/{first}/{rest}.debug"))).filter(|path| path.is_file())
}

/// The file into which `dwz` has moved what several debug files have in common.
fn shared_file(debug_file: &Path) -> Option<PathBuf> {
    let (name, id) = with_elf(debug_file, |elf| {
        elf.gnu_debugaltlink().ok()?.map(|(name, id)| (PathBuf::from(OsStr::from_bytes(name)), hex::encode(id)))
    })?;
    let named = fs::canonicalize(debug_file).ok().map(|path| path.with_file_name(name)).filter(|path| path.is_file());
    named.or_else(|| installed(&id)).or_else(|| fetch("debuginfo", &id, None))
}
