//! Which file a shader judges, and what the stream changes in it.

use crate::model::{Change, Event, FileId, Image, Name, Plan};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;

pub struct JudgedFile {
    /// From the top of the state. The inode that it names may differ between states.
    pub path: Vec<Name>,
    /// The bytes that the stream writes or cuts off, in each inode.
    pub changed: BTreeMap<FileId, Vec<Range<u64>>>,
    /// The stream changes the file's size, and its name.
    pub resized: bool,
    pub renamed: bool,
    /// The other files that the stream writes.
    others: Vec<String>,
}

type NamePath = Vec<Name>;

impl JudgedFile {
    pub fn find(plan: &Plan, given: Option<&str>) -> Result<Self, String> {
        let first = plan.crash_free(0);
        let last = plan.crash_free(plan.stream.events.len());
        let mut changed = BTreeMap::<_, Vec<_>>::new();
        let mut grown = BTreeSet::new();
        let [at_first, at_last] = [&first, &last].map(paths);
        // Every inode that a name has stood for, and the names that change.
        let mut named: BTreeSet<_> = at_first.iter().chain(&at_last).cloned().collect();
        let mut rebound = BTreeSet::new();
        for event in &plan.stream.events {
            let Event::Operation(operation) = event else { continue };
            let (file, range) = match &operation.change {
                Change::Write { file, offset, data, .. } => (*file, *offset..offset + data.length()),
                Change::Resize { file, size } => (*file, *size..u64::MAX),
                Change::Extend { file, size } => (*file, *size..*size),
                Change::Attributes { .. } => continue,
                Change::Names { bindings, .. } => {
                    for binding in bindings {
                        let places = named.range((binding.directory, NamePath::new())..);
                        let places = places.take_while(|(file, _)| *file == binding.directory);
                        let places: Vec<_> = places.map(|(_, path)| child(path, &binding.name)).collect();
                        named
                            .extend(binding.target.iter().flat_map(|file| places.iter().map(|it| (*file, it.clone()))));
                        rebound.extend(places);
                    }
                    continue;
                }
            };
            grown.extend(first.contents(file).is_some_and(|contents| range.end > contents.size()).then_some(file));
            changed.entry(file).or_default().push(range);
        }

        let written = || named.iter().filter(|(file, _)| changed.contains_key(file));
        let holds_all = |path: &&NamePath| changed.keys().all(|file| named.contains(&(*file, (*path).clone())));
        let mut only = at_last.iter().filter(|(file, _)| changed.contains_key(file)).map(|(_, path)| path);
        let path = match given {
            Some(given) => {
                let parts = given.split('/').filter(|part| !["", "."].contains(part));
                parts.map(|part| Name::copy_from_slice(part.as_bytes())).collect()
            }
            None => only.find(holds_all).cloned().ok_or_else(|| {
                let names = list(written().map(|(_, path)| path));
                format!("a shader judges one file, and the stream writes {names}; name the one with --shader-file")
            })?,
        };
        let is_it = |file: FileId| named.contains(&(file, path.clone()));
        if !named.iter().any(|(file, known)| *known == path && first.contents(*file).is_some()) {
            let given = given.unwrap_or_default();
            let names = list(written().map(|(_, path)| path));
            return Err(format!("--shader-file {given}: no state has such a file; the stream writes {names}"));
        }
        let others: BTreeSet<_> = written().filter(|(file, _)| !is_it(*file)).map(|(_, path)| shown(path)).collect();
        let renamed = rebound.iter().any(|changing| path.starts_with(changing));
        let resized = renamed || grown.into_iter().any(is_it);
        Ok(Self { others: others.into_iter().collect(), renamed, resized, path, changed })
    }

    pub fn note(&self) -> Option<String> {
        (!self.others.is_empty()).then(|| format!("Written, and not read by the shader: {}.", self.others.join(", ")))
    }
}

impl fmt::Display for JudgedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shown(&self.path))
    }
}

fn child(path: &[Name], name: &Name) -> NamePath {
    path.iter().chain([name]).cloned().collect()
}

/// Every name in an image, with its inode. A directory is entered once.
fn paths(image: &Image) -> Vec<(FileId, NamePath)> {
    let mut found = vec![(FileId::ROOT, NamePath::new())];
    let mut entered = BTreeSet::new();
    let mut at = 0;
    while let Some((directory, path)) = found.get(at).cloned() {
        if entered.insert(directory) {
            found.extend(image.entries(directory).iter().map(|(name, file)| (*file, child(&path, name))));
        }
        at += 1;
    }
    found
}

fn shown(path: &[Name]) -> String {
    path.iter().map(|name| String::from_utf8_lossy(name)).collect::<Vec<_>>().join("/")
}

fn list<'a>(paths: impl Iterator<Item = &'a NamePath>) -> String {
    let names: BTreeSet<_> = paths.map(|path| shown(path)).collect();
    let more = if names.len() > 8 { " and more" } else { "" };
    if names.is_empty() { "none".into() } else { names.into_iter().take(8).collect::<Vec<_>>().join(", ") + more }
}
