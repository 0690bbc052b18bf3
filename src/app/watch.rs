//! Notices that a program, or a file that its command names, has changed.

use crate::judge::contents_of;
use crate::model::Digest;
use crate::request::Request;
use crate::store::StoredStream;
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

/// How often it looks. A change counts once nothing has changed for this long, so that a build can end first.
const PAUSE: Duration = Duration::from_millis(300);

pub struct Watcher {
    pub name: String,
    /// A build that gives the same bytes is no change, so a set-up that builds the program starts no further run.
    contents: BTreeMap<PathBuf, Option<Digest>>,
    /// When the latest run was started.
    since: SystemTime,
    /// A run may write these itself, and would then start the next.
    shared: Vec<PathBuf>,
    is_changing: bool,
    looked: Instant,
}

impl Watcher {
    pub fn of(request: &Request) -> Self {
        let mut watcher = Self {
            name: request.name(),
            contents: BTreeMap::new(),
            since: SystemTime::now(),
            shared: Vec::new(),
            is_changing: false,
            looked: Instant::now(),
        };
        if let (Some(program), Some(commands)) = (request.source.program(), request.judge.commands()) {
            let root = &program.root;
            watcher.shared.extend(program.share.iter().map(|path| root.join(path)));
            let scripts = [&program.setup, &commands.recover, &commands.check, &commands.dump, &commands.then]
                .into_iter()
                .flatten();
            let lines = program.arguments.iter().filter_map(|word| word.to_str()).chain(scripts.map(String::as_str));
            let words = lines.flat_map(|line| shlex::split(line).unwrap_or_default().into_iter().chain([line.into()]));
            let folders: Vec<_> = program.dir.iter().map(|dir| root.join(dir)).chain([root.clone()]).collect();
            for word in words {
                let word = word.trim_end_matches(';').replace("${TEARLINE_ROOT}", ".").replace("$TEARLINE_ROOT", ".");
                watcher.add(folders.iter().map(|folder| folder.join(&word)));
            }
            let options = commands.file_system.iter().flat_map(|it| it.options());
            watcher.add(options.map(|(_, value)| root.join(value.trim_start_matches("fuse."))));
            watcher.add(program.arguments.first().and_then(|name| which::which(name).ok()));
        }
        watcher
    }

    /// Takes those that are files now. One that was written since the run started may be newer than what it read.
    pub fn add(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        let is_own = |path: &PathBuf| path.is_file() && !self.shared.iter().any(|shared| path.starts_with(shared));
        for path in paths.into_iter().filter(is_own) {
            self.contents.entry(path).or_insert_with_key(|path| {
                let written = fs::metadata(path).and_then(|it| it.modified());
                self.is_changing |= written.is_ok_and(|time| (self.since..SystemTime::now()).contains(&time));
                contents_of(path)
            });
        }
    }

    /// True once for each change. It may be asked at any rate.
    pub fn has_changed(&mut self) -> bool {
        if self.looked.elapsed() < PAUSE {
            return false;
        }
        let was_changing = std::mem::take(&mut self.is_changing);
        let has_settled = !self.is_behind() && was_changing;
        if has_settled {
            self.since = SystemTime::now();
        }
        has_settled
    }

    /// Looks now, and says whether there is a change that has not been told.
    pub fn is_behind(&mut self) -> bool {
        for (path, known) in &mut self.contents {
            let now = contents_of(path);
            self.is_changing |= std::mem::replace(known, now) != now;
        }
        self.looked = Instant::now();
        self.is_changing
    }
}

/// The files outside the state that a stream's program and judges used. Of a free run, only those on its stacks are known.
pub fn files_behind(stream: &StoredStream) -> Result<BTreeSet<PathBuf>> {
    let entry = &stream.status.entry;
    let frames = stream.plan.stream.sites.distinct.iter().flat_map(|site| &site.frames).filter(|it| !it.is_runtime());
    let mut files: BTreeSet<_> =
        frames.filter_map(|it| it.module.as_ref().or(it.file.as_ref())).map(PathBuf::from).collect();
    if let Some(run) = stream.store.run_under(entry)? {
        files.extend(stream.store.run(run.id)?.inputs.into_keys().map(PathBuf::from));
    }
    let judged_with = stream.status.tallies.iter().flat_map(|tally| &tally.evidence.outside);
    files.extend(judged_with.map(|file| entry.root().join(file.path())));
    files.retain(|path| !["/proc", "/sys", "/dev"].iter().any(|folder| path.starts_with(folder)));
    Ok(files)
}
