//! Notices that a program, or a file that its command names, has changed.

use crate::record::Source;
use crate::request::Request;
use crate::store::StoredStream;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// How often it looks. A change counts once nothing has changed for this long, so that a build can end first.
const PAUSE: Duration = Duration::from_millis(300);

/// The inode, the size and the time of the last change. None if there is no file.
type Stamp = Option<(u64, u64, i64, i64)>;

pub struct Watcher {
    pub name: String,
    stamps: BTreeMap<PathBuf, Stamp>,
    /// A run may write these itself, and would then start the next.
    shared: Vec<PathBuf>,
    is_changing: bool,
    looked: Instant,
}

impl Watcher {
    pub fn of(request: &Request) -> Self {
        let mut watcher = Self {
            name: request.name(),
            stamps: BTreeMap::new(),
            shared: Vec::new(),
            is_changing: false,
            looked: Instant::now(),
        };
        if let (Source::Program(program), Some(commands)) = (&request.source, request.judge.commands()) {
            let root = &program.root;
            watcher.shared.extend(program.share.iter().map(|path| root.join(path)));
            let scripts = [&program.setup, &commands.recover, &commands.check, &commands.dump].into_iter().flatten();
            let lines = program.arguments.iter().filter_map(|word| word.to_str()).chain(scripts.map(String::as_str));
            let words = lines.flat_map(|line| shlex::split(line).unwrap_or_default().into_iter().chain([line.into()]));
            let folders: Vec<_> = program.dir.iter().map(|dir| root.join(dir)).chain([root.clone()]).collect();
            for word in words {
                let word = word.trim_end_matches(';').replace("${TEARLINE_ROOT}", ".").replace("$TEARLINE_ROOT", ".");
                watcher.add(folders.iter().map(|folder| folder.join(&word)));
            }
            watcher.add(program.arguments.first().and_then(|name| which::which(name).ok()));
        }
        watcher
    }

    /// Takes those that are files now.
    pub fn add(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        let is_own = |path: &PathBuf| path.is_file() && !self.shared.iter().any(|shared| path.starts_with(shared));
        for path in paths.into_iter().filter(is_own) {
            self.stamps.entry(path).or_insert_with_key(|path| stamp(path));
        }
    }

    /// True once for each change. It may be asked at any rate.
    pub fn has_changed(&mut self) -> bool {
        if self.looked.elapsed() < PAUSE {
            return false;
        }
        self.looked = Instant::now();
        let was_changing = std::mem::take(&mut self.is_changing);
        for (path, known) in &mut self.stamps {
            let now = stamp(path);
            self.is_changing |= std::mem::replace(known, now) != now;
        }
        was_changing && !self.is_changing
    }
}

/// The programs, libraries and scripts that are on the stacks of a stream's events, other than runtimes.
pub fn files_behind(stream: &StoredStream) -> BTreeSet<PathBuf> {
    let frames = stream.plan.stream.sites.distinct.iter().flat_map(|site| &site.frames).filter(|it| !it.is_runtime());
    frames.filter_map(|frame| frame.module.as_ref().or(frame.file.as_ref())).map(PathBuf::from).collect()
}

fn stamp(path: &Path) -> Stamp {
    fs::metadata(path).ok().map(|it| (it.ino(), it.size(), it.ctime(), it.ctime_nsec()))
}
