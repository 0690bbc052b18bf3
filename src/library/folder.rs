//! A small file system.

use super::file::File;
use super::session::{Caller, Session, Storage};
use crate::model::{Binding, Body, Change, FileId, Name, Query, SpaceUse, WriteKind};
use std::fmt;
use std::io::{self, ErrorKind, Read, Write};
use std::panic::Location;
use std::path::{Component, Path};

const MAX_NAME_BYTES: usize = 255;

/// A file system in memory, with the crash model of `tearline run`. A clone is the same file system.
///
/// Paths start at its root, with or without a `/` at either end. Names are UTF-8, and `..` is refused.
/// The methods do what those of [`std::fs`] do.
#[derive(Clone)]
pub struct Folder(pub(super) Session);

/// Where a path leads.
struct Place {
    shown: String,
    /// The directories on the way, from the root.
    way: Vec<FileId>,
    /// None for the root.
    name: Option<Name>,
    file: Option<FileId>,
}

impl Folder {
    /// Opens a file that exists, to read and write.
    #[track_caller]
    pub fn open(&self, path: impl AsRef<Path>) -> io::Result<File> {
        let mut storage = self.0.lock()?;
        let place = Place::of(&mut storage, path.as_ref())?;
        let file = self.opened(&storage, &place, place.existing()?)?;
        storage.call(|| format!("open {}", place.shown), SpaceUse::None, Location::caller()).map(|()| file)
    }

    /// Opens a file, and makes it if it is missing.
    #[track_caller]
    pub fn open_or_create(&self, path: impl AsRef<Path>) -> io::Result<File> {
        let mut storage = self.0.lock()?;
        let place = Place::of(&mut storage, path.as_ref())?;
        let file = match place.file {
            Some(file) => file,
            None => place.make(&mut storage, "create", Body::File(Default::default()), Location::caller())?,
        };
        self.opened(&storage, &place, file)
    }

    /// The same, and empties it.
    #[track_caller]
    pub fn create(&self, path: impl AsRef<Path>) -> io::Result<File> {
        let existed = self.exists(&path)?;
        let file = self.open_or_create(path)?;
        if existed {
            file.set_len(0)?;
        }
        Ok(file)
    }

    /// All of a file.
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(path)?.read_to_end(&mut bytes).map(|_| bytes)
    }

    /// The same, as text.
    #[track_caller]
    pub fn read_to_string(&self, path: impl AsRef<Path>) -> io::Result<String> {
        io::read_to_string(self.open(path)?)
    }

    /// [Creates](Self::create) a file and writes to it, with no sync.
    #[track_caller]
    pub fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.create(path)?.write_all(bytes.as_ref())
    }

    /// Whether a path leads to a file or a directory.
    pub fn exists(&self, path: impl AsRef<Path>) -> io::Result<bool> {
        match Place::of(&mut *self.0.lock()?, path.as_ref()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            place => Ok(place?.file.is_some()),
        }
    }

    /// The names in a directory, sorted.
    #[track_caller]
    pub fn read_dir(&self, path: impl AsRef<Path>) -> io::Result<Vec<String>> {
        let mut storage = self.0.lock()?;
        let place = Place::of(&mut storage, path.as_ref())?;
        let names = names_in(&mut storage, place.existing()?)?;
        storage.call(|| format!("list {}", place.shown), SpaceUse::None, Location::caller()).map(|()| names)
    }

    /// Makes one directory.
    #[track_caller]
    pub fn create_dir(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let mut storage = self.0.lock()?;
        let place = Place::of(&mut storage, path.as_ref())?.vacant()?;
        place.make(&mut storage, "mkdir", Body::Directory(Default::default()), Location::caller()).map(drop)
    }

    /// Removes a file or an empty directory.
    #[track_caller]
    pub fn remove(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let mut storage = self.0.lock()?;
        let place = Place::of(&mut storage, path.as_ref())?;
        let verb = if is_directory(&storage, place.existing()?) { "rmdir" } else { "unlink" };
        ensure_empty(&mut storage, place.existing()?)?;
        let what = (format!("{verb} {}", place.shown), SpaceUse::None, Location::caller());
        bind(&mut storage, vec![place.bound_to(None)?], false, what)
    }

    /// Gives a file a further name.
    #[track_caller]
    pub fn hard_link(&self, from: impl AsRef<Path>, to: impl AsRef<Path>) -> io::Result<()> {
        let mut storage = self.0.lock()?;
        let (from, to) = (Place::of(&mut storage, from.as_ref())?, Place::of(&mut storage, to.as_ref())?.vacant()?);
        self.opened(&storage, &from, from.existing()?)?;
        let what = (format!("link {} -> {}", from.shown, to.shown), SpaceUse::Usual, Location::caller());
        bind(&mut storage, vec![to.bound_to(from.file)?], false, what)
    }

    /// Moves a file or a directory in one step, over whatever of its kind is there.
    #[track_caller]
    pub fn rename(&self, from: impl AsRef<Path>, to: impl AsRef<Path>) -> io::Result<()> {
        let mut storage = self.0.lock()?;
        let (from, to) = (Place::of(&mut storage, from.as_ref())?, Place::of(&mut storage, to.as_ref())?);
        let file = from.existing()?;
        let moves_directory = is_directory(&storage, file);
        match to.file {
            Some(old) if old == file => return Ok(()),
            _ if to.way.contains(&file) => return Err(ErrorKind::InvalidInput.into()),
            Some(old) if is_directory(&storage, old) == moves_directory => ensure_empty(&mut storage, old)?,
            Some(_) if moves_directory => return Err(ErrorKind::NotADirectory.into()),
            Some(_) => return Err(ErrorKind::IsADirectory.into()),
            None => {}
        }
        let what = (format!("rename {} -> {}", from.shown, to.shown), SpaceUse::Rare, Location::caller());
        bind(&mut storage, vec![from.bound_to(None)?, to.bound_to(Some(file))?], moves_directory, what)
    }

    /// Makes the names in a directory durable, as its `fsync` does. The root is `"."`.
    #[track_caller]
    pub fn sync_dir(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let mut storage = self.0.lock()?;
        let place = Place::of(&mut storage, path.as_ref())?;
        match place.existing()? {
            file if is_directory(&storage, file) => storage.sync(file, &place.shown, Location::caller()),
            _ => Err(ErrorKind::NotADirectory.into()),
        }
    }

    /// Promises that all so far will outlast a crash, as a reply to a client does. Only a workload's marks count.
    #[track_caller]
    pub fn mark(&self, text: impl AsRef<str>) {
        self.0.mark(text.as_ref(), Location::caller());
    }

    /// For a check: the marks that the workload had made before the crash.
    pub fn marks(&self) -> Vec<String> {
        self.0.marks()
    }

    fn opened(&self, storage: &Storage, place: &Place, file: FileId) -> io::Result<File> {
        match is_directory(storage, file) {
            true => Err(ErrorKind::IsADirectory.into()),
            false => Ok(File::new(self.0.clone(), file, place.shown.as_str().into(), WriteKind::Cached)),
        }
    }
}

impl Place {
    fn of(storage: &mut Storage, path: &Path) -> io::Result<Self> {
        let mut place = Self { shown: String::new(), way: Vec::new(), name: None, file: Some(FileId::ROOT) };
        let mut names = Vec::new();
        for component in path.components().filter(|it| !matches!(it, Component::RootDir | Component::CurDir)) {
            let text = if let Component::Normal(name) = component { name.to_str() } else { None };
            let text = text.filter(|text| text.len() <= MAX_NAME_BYTES && !text.contains('\0'));
            let text =
                text.ok_or_else(|| io::Error::new(ErrorKind::InvalidInput, format!("{component:?} is no name")))?;
            let (directory, name) = (place.existing()?, Name::copy_from_slice(text.as_bytes()));
            if !is_directory(storage, directory) {
                return Err(ErrorKind::NotADirectory.into());
            }
            names.push(text);
            place.way.push(directory);
            (place.file, place.name, place.shown) = (storage.occupant(directory, &name), Some(name), names.join("/"));
        }
        Ok(if names.is_empty() { Self { shown: ".".into(), ..place } } else { place })
    }

    fn existing(&self) -> io::Result<FileId> {
        self.file.ok_or_else(|| io::Error::new(ErrorKind::NotFound, format!("there is no {}", self.shown)))
    }

    fn vacant(self) -> io::Result<Self> {
        if self.file.is_none() { Ok(self) } else { Err(ErrorKind::AlreadyExists.into()) }
    }

    fn bound_to(&self, target: Option<FileId>) -> io::Result<Binding> {
        let (directory, name) = self.way.last().copied().zip(self.name.clone()).ok_or(ErrorKind::InvalidInput)?;
        Ok(Binding { directory, name, target })
    }

    fn make(&self, storage: &mut Storage, verb: &str, body: Body, caller: Caller) -> io::Result<FileId> {
        let file = storage.make(body);
        let what = (format!("{verb} {}", self.shown), SpaceUse::Usual, caller);
        bind(storage, vec![self.bound_to(Some(file))?], false, what).map(|()| file)
    }
}

fn bind(
    storage: &mut Storage,
    bindings: Vec<Binding>,
    moves_directory: bool,
    (what, space, caller): (String, SpaceUse, Caller),
) -> io::Result<()> {
    storage.call(|| what.clone(), space, caller)?;
    storage.operate(Change::Names { bindings, moves_directory }, || what, caller);
    Ok(())
}

fn is_directory(storage: &Storage, file: FileId) -> bool {
    matches!(storage.body(file), Body::Directory(_))
}

fn names_in(storage: &mut Storage, directory: FileId) -> io::Result<Vec<String>> {
    storage.ask(Query::Listing(directory), "read_dir");
    let Body::Directory(entries) = storage.body(directory) else { return Err(ErrorKind::NotADirectory.into()) };
    Ok(entries.keys().map(|name| String::from_utf8_lossy(name).into()).collect())
}

/// A file counts as empty.
fn ensure_empty(storage: &mut Storage, file: FileId) -> io::Result<()> {
    let has_names = is_directory(storage, file) && !names_in(storage, file)?.is_empty();
    if has_names { Err(ErrorKind::DirectoryNotEmpty.into()) } else { Ok(()) }
}

impl fmt::Debug for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Folder").finish_non_exhaustive()
    }
}
