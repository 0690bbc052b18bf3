//! Adds to sites that a guest has named what only the host has: debug files, and sources.

use super::symbols::Symbols;
use super::{source_files, sources};
use crate::model::{Digest, Frame, Sites};
use rustc_hash::FxHashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// `debug_folders` are searched by build id. A source that is not at its own path may be one of `candidates`.
pub fn complete(sites: &mut Sites, debug_folders: &[PathBuf], candidates: &[&Path]) {
    let mut symbols = FxHashMap::default();
    for site in &mut sites.distinct {
        let name = |frame: Frame| {
            let Some(module) = frame.module.clone().filter(|_| frame.line.is_none()) else { return vec![frame] };
            let find = |module: &String| Symbols::by_build_id(module, sites.build_ids.get(module)?, debug_folders);
            let named = symbols.entry(module).or_insert_with_key(find).as_ref().map(|it| it.frames(frame.address));
            named.filter(|frames| frames.iter().any(|it| it.function.is_some())).unwrap_or(vec![frame])
        };
        site.frames = std::mem::take(&mut site.frames).into_iter().flat_map(name).collect();
    }
    for file in source_files(sites) {
        if sites.texts.contains_key(&file) {
            continue;
        } else if let Some(text) = nearest(Path::new(&file), candidates).and_then(|path| sources::read(path).ok()) {
            sites.note_lines(&file, &text);
            sites.texts.insert(file, text);
        } else if let Ok(text) = sources::read(Path::new(&file)) {
            sites.note_lines(&file, &text);
            sites.digests.insert(file, Digest::of(&text));
        }
    }
}

/// The one whose path ends most like the file's, if there is just one. A file of the store has a hash before its name.
fn nearest<'a>(file: &Path, candidates: &[&'a Path]) -> Option<&'a Path> {
    let is_alike = |(ours, theirs): &(&OsStr, &OsStr)| {
        let start = theirs.as_encoded_bytes().strip_suffix(ours.as_encoded_bytes());
        start.is_some_and(|start| start.is_empty() || start.len() == 33 && start.ends_with(b"-"))
    };
    let likeness = |path: &Path| file.iter().rev().zip(path.iter().rev()).take_while(is_alike).count();
    let best = candidates.iter().map(|path| likeness(path)).max().filter(|best| *best > 0)?;
    let mut found = candidates.iter().filter(|path| likeness(path) == best);
    found.next().copied().filter(|_| found.next().is_none())
}
