//! Calls that take a path. Every name on the way is a query.

use super::read_set::FileUse;
use super::{AfterCall, CallDecision, Observer, StateFile};
use crate::model::{Name, Query};
use crate::ptrace::{CallAction, KnownFolders, OpenedPath, Resolved, Task};
use nix::errno::Errno;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// A path in a task's memory, and the descriptor from which it starts.
#[derive(Clone, Copy)]
pub(super) struct PathArgument {
    pub from: i32,
    pub address: u64,
    /// That descriptor stands for the root too.
    pub is_root: bool,
}

/// What a call does with a symbolic link in last place.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LastLink {
    Follow,
    Keep,
}

/// Where a path led.
pub(super) struct Destination {
    pub found: Option<OpenedPath>,
    pub state_file: Option<StateFile>,
    entry: Option<(OpenedPath, Vec<u8>)>,
    /// Whether it passed through the state.
    in_state: bool,
    /// For a place outside the scratch space: the path by which to check it later, and the one without links.
    pub outside: Option<(PathBuf, PathBuf)>,
}

impl Destination {
    /// Whether the directory that would hold it exists.
    pub fn can_exist(&self) -> bool {
        self.entry.is_some()
    }

    /// The layer may not take it.
    fn change(&self) -> CallAction<AfterCall> {
        if self.in_state { self.entry() } else { CallAction::Await(AfterCall::None) }
    }

    pub fn entry(&self) -> CallAction<AfterCall> {
        if self.in_state { CallAction::Alone(AfterCall::None) } else { CallAction::Run }
    }
}

impl Observer {
    pub(super) fn text(task: Task, path: PathArgument) -> io::Result<Vec<u8>> {
        // Some calls take a null path for an empty one.
        Ok(if path.address == 0 { Vec::new() } else { task.read_string(path.address)? })
    }

    pub(super) fn find(&mut self, task: Task, path: PathArgument, last: LastLink) -> io::Result<Destination> {
        self.walk_within(task, path.is_root.then_some(path.from), path.from, &Self::text(task, path)?, last)
    }

    pub(super) fn walk(&mut self, task: Task, from: i32, text: &[u8], last: LastLink) -> io::Result<Destination> {
        self.walk_within(task, None, from, text, last)
    }

    fn walk_within(
        &mut self,
        task: Task,
        root: Option<i32>,
        from: i32,
        text: &[u8],
        last: LastLink,
    ) -> io::Result<Destination> {
        let mut in_state = false;
        let mut missing = None;
        let mut links = Vec::new();
        let mut known = self.known.take().filter(|_| self.log.doubt.is_none());
        let resolved = task.resolve_within(
            (root, known.as_mut()),
            from,
            text,
            last == LastLink::Follow,
            &mut |directory, name, found| {
                if let Some(StateFile::Directory(directory)) = self.state_file(&directory.status) {
                    in_state = true;
                    self.log.ask(Query::Access(directory));
                    // The names that led to a directory also say what its parent is.
                    if !matches!(name, b"." | b"..") {
                        self.log.ask(Query::Name { directory, name: Name::copy_from_slice(name) });
                    }
                } else if found.is_none() {
                    missing = Some(directory.path().map(|path| path.join(OsStr::from_bytes(name))));
                } else if let Some(link) = found.filter(|found| found.kind() == libc::S_IFLNK) {
                    links.push(link.path());
                }
            },
        );
        self.known = known;
        for link in links {
            self.outside.passed(&link?);
        }
        let Resolved { entry, found } = match resolved {
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES | Errno::ELOOP | Errno::ENAMETOOLONG) => {
                Resolved { entry: None, found: None }
            }
            other => other?,
        };
        let state_file = found.as_ref().and_then(|node| self.state_file(&node.status));
        if let Some(file) = state_file.and_then(StateFile::inode) {
            self.log.ask(Query::Access(file));
        }
        let given = std::path::Path::new(OsStr::from_bytes(text));
        let real = match &found {
            _ if state_file.is_some() || text.is_empty() => None,
            Some(node) => Some(node.path()?),
            None => missing.transpose()?.or_else(|| (!in_state).then(|| given.into())),
        };
        let outside = real.filter(|real| self.outside.covers(real)).map(|real| {
            (if !in_state && root.is_none() && self.outside.covers(given) { given.into() } else { real.clone() }, real)
        });
        Ok(Destination { found, state_file, entry, in_state, outside })
    }

    /// Finds a path for a call that learns whether it exists.
    pub(super) fn find_existing(&mut self, task: Task, path: PathArgument, last: LastLink) -> io::Result<Destination> {
        let place = self.find(task, path, last)?;
        self.outside.note(&place, FileUse::Looked);
        Ok(place)
    }

    pub(super) fn look(&mut self, task: Task, path: PathArgument, last: LastLink) -> CallDecision {
        Ok(self.find_existing(task, path, last)?.entry())
    }

    /// It runs alone, so that no walk learns the old folder meanwhile.
    pub(super) fn changes_folder(&mut self) -> CallAction<AfterCall> {
        self.known.iter_mut().for_each(KnownFolders::forget_working_folders);
        CallAction::Alone(AfterCall::None)
    }

    pub(super) fn unlink(&mut self, task: Task, path: PathArgument) -> CallDecision {
        let place = self.find_existing(task, path, LastLink::Keep)?;
        self.may_change(place.found.as_ref());
        Ok(place.entry())
    }

    /// A call is about to move or remove it, or to change who may pass through it.
    pub(super) fn may_change(&mut self, node: Option<&OpenedPath>) {
        self.known.take_if(|_| node.is_some_and(OpenedPath::leads_on));
    }

    pub(super) fn open(&mut self, task: Task, path: PathArgument, flags: i32) -> CallDecision {
        let flags = if flags & libc::O_PATH == 0 { flags } else { flags & (libc::O_PATH | libc::O_NOFOLLOW) };
        let has = |wanted| flags & wanted == wanted;
        let keeps = has(libc::O_NOFOLLOW) || has(libc::O_CREAT | libc::O_EXCL);
        let place = self.find(task, path, if keeps { LastLink::Keep } else { LastLink::Follow })?;
        let kind = place.found.as_ref().map(OpenedPath::kind);
        let only_writes = flags & libc::O_ACCMODE == libc::O_WRONLY;
        if kind == Some(libc::S_IFREG) && flags & libc::O_ACCMODE != libc::O_RDONLY {
            self.outside.writes(&place);
            // The kernel's settings are such files too.
            self.side_effects.changed_the_job |= place.found.iter().any(|node| node.status.st_dev != self.job.device);
        }
        match kind {
            None if has(libc::O_CREAT) => {
                // It would have read, or tripped over, a file that was there.
                if has(libc::O_EXCL) || !only_writes && !has(libc::O_TRUNC) {
                    place.outside.iter().for_each(|(_, real)| self.outside.reach(real, FileUse::Read));
                }
                return Ok(self.creation(place));
            }
            _ if has(libc::O_PATH) => self.outside.note(&place, FileUse::Looked),
            Some(libc::S_IFREG) if has(libc::O_TRUNC) => self.outside.emptied(&place),
            Some(libc::S_IFREG) if only_writes => {}
            Some(libc::S_IFREG) => self.outside.note(&place, FileUse::Read),
            Some(libc::S_IFBLK) => return self.doubt("opening a block device"),
            Some(libc::S_IFIFO) if self.outside.is_foreign(&place) => return self.doubt("a FIFO outside the job"),
            // Opening these may wait for another task.
            Some(libc::S_IFIFO | libc::S_IFCHR) => return Ok(CallAction::Run),
            _ => self.outside.note(&place, FileUse::Looked),
        }
        Ok(match place.state_file {
            Some(StateFile::File(file)) if has(libc::O_TRUNC) => CallAction::Alone(AfterCall::Truncate(file, 0)),
            _ if flags & libc::O_ACCMODE != libc::O_RDONLY => place.change(),
            _ => place.entry(),
        })
    }

    /// `how` is the address of a `struct open_how`.
    pub(super) fn open_how(&mut self, task: Task, path: PathArgument, how: u64) -> CallDecision {
        let (flags, is_root) = task.read_open_how(how)?;
        self.open(task, PathArgument { is_root, ..path }, flags)
    }

    pub(super) fn truncate_at(&mut self, task: Task, path: PathArgument, size: u64) -> CallDecision {
        let place = self.find_existing(task, path, LastLink::Follow)?;
        self.outside.writes(&place);
        Ok(match place.state_file {
            Some(StateFile::File(file)) => CallAction::Alone(AfterCall::Truncate(file, size)),
            _ => place.entry(),
        })
    }

    pub(super) fn create(&mut self, task: Task, path: PathArgument) -> CallDecision {
        let place = self.find(task, path, LastLink::Keep)?;
        Ok(self.creation(place))
    }

    fn creation(&mut self, place: Destination) -> CallAction<AfterCall> {
        self.outside.create(&place);
        match place {
            Destination { found: None, entry: Some((directory, name)), .. }
                if directory.status.st_dev == self.job.device =>
            {
                CallAction::Alone(AfterCall::Create(Box::new(directory), name))
            }
            place => place.change(),
        }
    }

    pub(super) fn link(&mut self, task: Task, old: PathArgument, last: LastLink, new: PathArgument) -> CallDecision {
        let (old, new) = (self.find(task, old, last)?, self.find(task, new, LastLink::Keep)?);
        // It can be read under its new name from now on.
        self.outside.note(&old, FileUse::Read);
        self.outside.create(&new);
        Ok(CallAction::Alone(AfterCall::None))
    }

    pub(super) fn rename(&mut self, task: Task, old: PathArgument, new: PathArgument) -> CallDecision {
        let (old, new) = (self.find(task, old, LastLink::Keep)?, self.find(task, new, LastLink::Keep)?);
        [&old, &new].into_iter().for_each(|place| self.may_change(place.found.as_ref()));
        if old.found.as_ref().is_some_and(|node| node.kind() == libc::S_IFDIR) {
            self.ask_if_empty(&new);
            old.outside.iter().for_each(|(_, real)| self.outside.reach(real, FileUse::Read));
        }
        self.outside.note(&old, FileUse::Read);
        if old.found.is_some() {
            self.outside.writes(&old);
            self.outside.emptied(&new);
        }
        Ok(CallAction::Alone(AfterCall::None))
    }

    pub(super) fn remove(&mut self, task: Task, path: PathArgument) -> CallDecision {
        let place = self.find_existing(task, path, LastLink::Keep)?;
        self.may_change(place.found.as_ref());
        self.outside.writes(&place);
        self.ask_if_empty(&place);
        Ok(place.entry())
    }

    fn ask_if_empty(&mut self, place: &Destination) {
        if let Some(StateFile::Directory(directory)) = place.state_file {
            self.log.ask(Query::Listing(directory));
        }
    }
}
